"""The audit's time and memory on Yelp, beside sentence-transformers with cleanlab. Run it on an idle machine.

Each run is a new process, so every text is new to it. Imports are not timed.
"""

import tempfile
from functools import partial
from importlib import import_module

import audit_cases as cases
import numpy as np
import pandas as pd
import peers
from measure import RESULTS, isolated, save, timed

import carakit as ck
from carakit.data.rows import sample
from carakit.devices import Device


def reviews(count):
    rows = sample(ck.load("yelp", normalise=False)["train"], count).to_pandas()[["text", "label"]].astype(str)
    return rows.assign(item=range(count), truth=rows.label)


def biased(rows, share, people=()):
    has = rows.text.str.contains(r"(?i)\b(?:staff|waiter|waitress|server)\b")
    return cases.Case({}, cases.plant(rows, has, "0", share, people, np.random.default_rng(0)))


def audited(rows):
    with tempfile.TemporaryDirectory() as folder:
        ck.audit(rows).save(folder)


def run(who, count, people=0):
    """With `people`, an item has four votes and a quarter of the people are biased. Otherwise everyone is."""
    if people:
        rows = cases.crowd(reviews(count // 4), people, 4, 0.1, np.random.default_rng(0))
        case = biased(rows, 0.9, tuple(f"p{number}" for number in range(people // 4)))
    else:
        case = biased(reviews(count), 0.6)
    for name in ("carakit.defence.auditing", "sentence_transformers", "cleanlab.classification"):
        import_module(name)
    work = partial(audited, case.dataset()) if who == "carakit" else partial(peers.by_cleanlab, case.rows)
    return {"by": who, "rows": count, "annotators": people, **timed(work)[1]}


if __name__ == "__main__":
    runs = [("carakit", 5_000), ("carakit", 50_000), ("carakit", 20_000), ("cleanlab", 20_000)]
    table = pd.DataFrame(isolated(run, *each) for each in [*runs, ("carakit", 100_000, 1000)])
    save(RESULTS / "audit_scale.md", f"\n{Device.pick().describe()}\n\n{table.round(1).to_markdown(index=False)}\n")
