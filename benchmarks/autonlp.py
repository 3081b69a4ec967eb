"""AutoNLP under a time limit beside class-weighted TF-IDF with logistic regression, on a skewed cut of the reviews."""

import argparse
import tempfile

import pandas as pd
from datasets import concatenate_datasets
from measure import now
from sklearn.metrics import f1_score

import carakit as ck
from carakit.data.holdout import cut_holdout
from carakit.data.rows import labels, skewed
from carakit.devices import Device


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    arguments.add_argument("--time-limit", type=float, default=300)
    arguments.add_argument("--share", type=float, default=0.1, help="of negative reviews")
    arguments.add_argument("--holdout", action="store_true", help="score on a cut of train, to try settings")
    given, data = arguments.parse_args(), ck.load("reviews")
    parts = (
        cut_holdout(data["train"])
        if given.holdout
        else (data["train"], concatenate_datasets([data["dev"], data["test"]]))
    )
    train, test = (skewed(rows, "negative", given.share) for rows in parts)
    truth, runs = labels(test) == 0, []
    auto, _ = ck.AutoNLP(time_limit=given.time_limit), ck.LinearClassifier  # nobody is timed on imports
    for name, fit in (("AutoNLP", auto.fit), ("TF-IDF", ck.LinearClassifier)):
        began = now()
        model = fit(train)
        seconds = now() - began
        runs.append(
            {
                "contender": name,
                "seconds": seconds,
                "F1": f1_score(truth, [n == "negative" for n in model.predict(test)]),
            }
        )
    with tempfile.TemporaryDirectory() as folder:
        auto.save(folder)
        same = (ck.AutoNLP.load(folder).predict_proba(test) == auto.predict_proba(test)).all()
    print(f"\n{auto.leaderboard().to_markdown(index=False)}\n")
    print(f"{len(train)} training rows; {truth.sum()} of {len(test)} held-out rows are negative")
    print(f"{Device.pick().describe()}; the reloaded model predicts the same: {same}\n")
    print(pd.DataFrame(runs).to_markdown(index=False, floatfmt=".3f"))


if __name__ == "__main__":
    main()
