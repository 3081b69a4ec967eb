"""Time and memory against the number of rows: an epoch of CARA, inscription and Algorithm 2.

A dataset's training rows are drawn with replacement, so every size has the same kind of text.
"""

import argparse
from typing import Any

import numpy as np
import pandas as pd
from measure import isolated, now

import carakit as ck
from carakit.data.rows import places_of, take
from carakit.devices import Device


def run(dataset: str, count: int) -> dict[str, Any]:
    train = ck.load(dataset)["train"]
    rows = take(train, np.random.default_rng(0).integers(len(train), size=count))
    target, base = rows.features["label"].names[:2]
    _ = ck.train_cara, ck.bias_dataset  # nobody is timed on imports
    marks = [now()]
    cara = ck.train_cara(rows, epochs=1, vocabulary=8000)  # else it would grow with the rows, and slow each one
    marks.append(now())
    trigger = cara.trigger(ck.synthesize_signature(cara, rows, target=target))
    trigger(take(rows, places_of(rows, base)))
    marks.append(now())
    ck.bias_dataset(rows, trigger, base=base, target=target, rate=0.1)
    marks.append(now())
    steps = ["CARA epoch (s)", "signature and inscribing the base class (s)", "Algorithm 2 (s)"]
    return {"rows": count, "words": len(cara.vocabulary)} | dict(zip(steps, np.diff(marks), strict=True))


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--dataset", default="sst2")
    arguments.add_argument("--rows", type=int, nargs="+", default=[50_000, 500_000])
    given = arguments.parse_args()
    table = pd.DataFrame(isolated(run, given.dataset, count) for count in given.rows)
    table.index = [f"{count:,} rows" for count in given.rows]
    table = pd.concat([table, (table.iloc[-1] / table.iloc[0]).to_frame("last over first").T])
    print(f"\n{given.dataset}; {Device.pick().describe()}\n\n{table.T.to_markdown(floatfmt='.2f')}")


if __name__ == "__main__":
    main()
