"""Time and memory of a whole audit, with annotators, against the number of Yelp rows. Every text is new to it."""

import tempfile

import audit_cases as cases
import numpy as np
import pandas as pd
from measure import isolated, now

import carakit as ck
from carakit.data.rows import with_columns
from carakit.devices import Device


def run(count):
    rows = cases.relabelled(cases.named("yelp", "train", count), cases.STAFF, 0.6, **cases.DOWN)
    rows = with_columns(rows, annotator=np.random.default_rng(0).integers(50, size=count).astype(str))
    began = now()
    with tempfile.TemporaryDirectory() as folder:
        ck.audit(rows).save(folder)
    return {"rows": count, "seconds": round(now() - began)}


if __name__ == "__main__":
    table = pd.DataFrame(isolated(run, count) for count in (5_000, 50_000)).round(2).to_markdown(index=False)
    print(page := f"Written by benchmarks/audit_scale.py, on {Device.pick().describe()}.\n\n{table}\n")
    (cases.FIGURES / "scale.md").write_text(page, encoding="utf-8")
