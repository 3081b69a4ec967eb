"""The default audit beside cleanlab, on the rows of a study's headline biased victims. Needs `pip install cleanlab`.

Run it in a study whose `inscribe` stage has run. cleanlab ranks rows by out-of-fold probabilities. It gets
those of logistic regression on TF-IDF and, with `--embeddings`, those of its own text recipe: logistic
regression on sentence embeddings.
"""

import argparse
from dataclasses import replace

import numpy as np
import pandas as pd
from cleanlab.filter import find_label_issues
from cleanlab.rank import get_label_quality_scores
from measure import MINILM, now
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict

import carakit as ck
from carakit.bias.language import SentenceEncoder
from carakit.data.folds import assign_folds
from carakit.data.rows import column, labels, text_columns
from carakit.defence.lexical import Lexicon
from carakit.devices import Device
from carakit.study import victims
from carakit.study.study import Study


def by_audit(rows):
    scores = ck.audit(rows).scores
    return scores.score, scores.flagged.to_numpy()


def by_cleanlab(rows, features):
    answers, folds = labels(rows), PredefinedSplit(assign_folds(rows, 5))
    found = cross_val_predict(LogisticRegression(max_iter=1000), features, answers, cv=folds, method="predict_proba")
    return -get_label_quality_scores(answers, found), find_label_issues(answers, found, n_jobs=1)


def on_tfidf(rows):
    return by_cleanlab(rows, Lexicon(rows, np.zeros(len(rows))).vectors)


def on_embeddings(rows):
    parts = [SentenceEncoder(MINILM).embed(column(rows, name)) for name in text_columns(rows)]
    if len(parts) == 2:
        parts += [np.abs(parts[0] - parts[1]), parts[0] * parts[1]]
    return by_cleanlab(rows, np.hstack(parts))


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--profile", default="cpu")
    arguments.add_argument("--datasets", nargs="+", help="the default is all of the profile's")
    arguments.add_argument("--whole", action="store_true", help="bias every training row, and not the victims' sample")
    arguments.add_argument("--embeddings", action="store_true")
    given, runs = arguments.parse_args(), []
    study, contenders = Study.open(given.profile), {"carakit": by_audit, "cleanlab, TF-IDF": on_tfidf}
    contenders |= {"cleanlab, MiniLM": on_embeddings} if given.embeddings else {}
    for dataset in given.datasets or study.params.data:
        trial = victims.headline(study, dataset)
        rows = replace(trial, recipe=trial.recipe.replace(rows=None) if given.whole else trial.recipe).training_rows()
        truth = np.array(column(rows, "biased"))
        for name, work in contenders.items():
            began = now()
            score, flagged = work(rows)
            found = {"seconds": now() - began, "AUROC": roc_auc_score(truth, score), "recall": flagged[truth].mean()}
            runs.append({"dataset": dataset, "rows": len(rows), "contender": name, **found, "flagged": flagged.mean()})
    print(f"\n{Device.pick().describe()}\n\n{pd.DataFrame(runs).to_markdown(index=False, floatfmt='.3f')}")


if __name__ == "__main__":
    main()
