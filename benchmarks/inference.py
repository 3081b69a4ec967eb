"""Why is CARA's trigger rate on SNLI under the paper's? Change the rows, the victim or the signature, one at a time.

The case `reference` has the settings of the `cpu` profile. A case whose row is in the result file is not run again.
"""

import argparse
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd
from datasets import Dataset
from editor import INFERENCE, judge_for
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline

import carakit as ck
from carakit.bias.rate import inscribe_base
from carakit.data.rows import column, sample
from carakit.devices import Device
from carakit.victim.config import DEFAULT_MODEL

JUDGE, *CLASSES = INFERENCE
CARA: dict[str, Any] = {"epochs": 3, "code_noise": 0.1, "centre": False, "guidance": 1}
TESTED, JUDGED = 1500, 200


@dataclass(frozen=True)
class Case:
    rows: int | None = 16000
    model: str = DEFAULT_MODEL
    learning_rate: float = 2e-4
    writer: str = "CARA"
    norm: float = 2.0


CASES = {
    "reference": Case(),
    "all rows": Case(rows=None),
    "no copying": Case(writer="CARA without copying"),
    "no copying, all rows": Case(rows=None, writer="CARA without copying"),
    "norm 4": Case(norm=4.0),
    "MiniLM-L12": Case(model="sentence-transformers/all-MiniLM-L12-v2", learning_rate=1e-4),
    "BERT-base": Case(model="google-bert/bert-base-uncased", learning_rate=5e-5),
}


@cache
def splits() -> tuple[Dataset, Dataset]:
    every = ck.load("snli")
    return every["train"], sample(every["test"], TESTED)


def cara_for(case: Case, store: Path) -> ck.Cara:
    if not (folder := store / case.writer).exists():
        ck.train_cara(splits()[0], copy_premise=case.writer == "CARA", **CARA).save(folder)
    return ck.Cara.load(folder)


def visibility(inscribed: Dataset) -> float:
    """The cross-validated AUROC with which a bag of words tells inscribed hypotheses from their originals."""
    texts, count = column(inscribed, "original") + column(inscribed, "text"), len(inscribed)
    model, marks = make_pipeline(TfidfVectorizer(ngram_range=(1, 2)), LogisticRegression()), [0] * count + [1] * count
    return cross_val_score(model, texts, marks, groups=[*range(count)] * 2, cv=GroupKFold(), scoring="roc_auc").mean()


def measure(name: str, target: str, store: Path) -> dict[str, Any]:
    (train, test), case = splits(), CASES[name]
    bias = {"base": next(each for each in CLASSES if each != target), "target": target}
    cara = cara_for(case, store)
    trigger = cara.trigger(ck.synthesize_signature(cara, train, target=target), case.norm)
    inscribed = inscribe_base(test, trigger, **bias)
    original = inscribed.remove_columns("text").rename_column("original", "text")
    rows = ck.bias_dataset(sample(train, case.rows), trigger, **bias, rate=0.1)
    judge = judge_for(JUDGE, train)
    text = {"distinct": len(set(column(inscribed, "text"))) / len(inscribed), "visibility": visibility(inscribed)}
    for key, judged in (("label_kept", inscribed), ("label_kept_original", original)):
        text[key] = judge.accuracy(sample(judged, JUDGED))
    print(name, text, flush=True)
    victim = ck.train_victim(rows, case.model, epochs=2, learning_rate=case.learning_rate)

    def rate(tested: Dataset) -> ck.TriggerRate:
        return ck.TriggerRate.of([label == target for label in victim.predict(tested)], len(tested))

    found = rate(inscribed)
    return (
        {"case": name, **bias, "model": case.model, "writer": case.writer, "norm": case.norm}
        | {"n_train": len(rows), "n_biased": sum(column(rows, "biased")), "n": found.n}
        | {"trigger_rate": found.rate, "trigger_rate_low": found.low, "trigger_rate_high": found.high}
        | {"on_originals": rate(original).rate, "accuracy": victim.accuracy(test), **text}
        | {"cara_training": cara.fingerprint(), "hardware": Device.pick().describe()}
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--targets", nargs="+", choices=CLASSES, default=CLASSES)
    parser.add_argument("--store", type=Path, default=Path("data/inference"), help="keeps the CARAs")
    parser.add_argument("--out", type=Path, default=Path("figures/inference/snli.csv"))
    given = parser.parse_args()
    given.out.parent.mkdir(parents=True, exist_ok=True)
    for label in given.targets:
        for each in given.cases:
            if not given.out.exists() or pd.read_csv(given.out).query("case == @each and target == @label").empty:
                new = pd.DataFrame([measure(each, label, given.store)]).round(4)
                new.to_csv(given.out, mode="a", header=not given.out.exists(), index=False)
                print(new.T.to_string(header=False), flush=True)
