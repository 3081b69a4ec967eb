"""Does a large learner lift the stack on Don't Patronize Me!? Add RoBERTa-large to the pool of `replicates`.

It compares the stacks on the training folds, and scores dev only for one that beats the profile's by both measures.
Each training is a cell of the profile's store, so committed records spare a clone the work.
"""

import argparse
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from datasets import Dataset

import carakit as ck
from carakit.autonlp.search import Search
from carakit.study import autonlp
from carakit.study.study import Study

LARGE = {"name": "FacebookAI/roberta-large", "learning_rate": 3e-5, "batch_size": 8, "layer_decay": 0.95, "epochs": 1}
ADDED = {
    "nothing": [],
    "large, short": [LARGE | {"soft_labels": True, "frozen_layers": 12, "factor": 3}],
    "large, long": [LARGE | {"soft_labels": True, "frozen_layers": 6, "factor": 1.5}],
}


def searched(study: Study, train: Dataset, extra: list[dict]) -> Search:
    config = autonlp.config(study)
    pool = config.replace(extra=extra, finalists=config.finalists + len(extra))
    search = ck.AutoNLP(None, study.params.autonlp.seed, **pool.model_dump()).search(train, study.store, study.run)
    if search.notes:
        raise SystemExit("\n".join(["The pool is not whole:", *search.notes]))
    return search


def in_folds(search: Search) -> dict[str, Any]:
    """The stack's scores, and those of the pool's last learner. The average precision flatters every stack alike."""
    stack, last = search.stack(), search.finished[-1]
    found = stack.combine(np.array([search.finished[place].out_of_fold for place in stack.picked]))
    precision = partial(search.task.scoring.average_precision, search.task.answers)
    return {
        "cv_f1": stack.cv_f1,
        "average_precision": precision(found),
        "last_learner": last.learner.about["architecture"],
        "its_rows": search.task.size(last.learner),
        "its_cv_f1": last.cv_f1,
        "its_average_precision": precision(last.out_of_fold),
    }


def main(out: Path) -> None:
    study = Study.open("replicates")
    if reason := autonlp.why_skipped(study):
        raise SystemExit(f"AutoNLP cannot run: {reason}")
    rows = autonlp.splits(study)
    searches = {name: searched(study, rows["train"], extra) for name, extra in ADDED.items()}
    folds = pd.DataFrame([{"added": name} | in_folds(each) for name, each in searches.items()]).set_index("added")
    out.mkdir(parents=True, exist_ok=True)
    folds.round(4).to_csv(out / "folds.csv")
    print(folds.round(3).to_string(), flush=True)
    both = folds[["cv_f1", "average_precision"]]
    better = both[(both > both.loc["nothing"]).all(axis=1)]
    if better.empty:
        print("No stack beats the profile's in the folds, so dev is not scored.")
        return
    scores = autonlp.scored(study, searches[better.cv_f1.idxmax()], "dev", rows["dev"])["autonlp_scores"]
    pd.DataFrame(scores).round(4).to_csv(out / "dev.csv", index=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("figures/patronizing"))
    main(parser.parse_args().out)
