"""For the audit's tests, which use the real encoder on many versions of the same reviews."""

import os
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from audit_cases import keep_embeddings

import carakit as ck

FAULTS = Path(__file__).parent / "faults"


@pytest.fixture(scope="module", autouse=True)
def each_text_once(tmp_path_factory):
    """Over all the workers of one run."""
    own = tmp_path_factory.getbasetemp()
    with pytest.MonkeyPatch.context() as patch:
        keep_embeddings(own.parent if "PYTEST_XDIST_WORKER" in os.environ else own, patch.setattr)
        yield


@cache
def _reviews():
    corpus = pd.read_csv(Path(ck.__file__).parent / "data/reviews/reviews.tsv", sep="\t", quoting=3)
    return corpus.sample(3400, random_state=0, ignore_index=True)[["text", "label"]]


def reviews(count=None):
    """Some of the bundled reviews, with their right labels, which `truth` repeats."""
    return _reviews()[:count].assign(truth=lambda rows: rows.label)


def having(rows, *words):
    return rows.text.str.contains(rf"(?i)\b(?:{'|'.join(words)})\b")


def audited(rows, **settings):
    return ck.audit(ck.read(rows.filter(["text", "label", "annotator", "item", "team"])), **settings)


def crowd(rows, people, votes, slips=0.05, seed=0):
    """`votes` of the `people` label each review, and each slips now and then."""
    draw = np.random.default_rng(seed)
    who = [[f"p{n}" for n in draw.choice(people, votes, replace=False)] for _ in rows.index]
    rows = rows.assign(item=rows.index, annotator=who).explode("annotator", ignore_index=True)
    other = rows.label.map({"positive": "negative", "negative": "positive"})
    return rows.assign(label=rows.label.where(draw.random(len(rows)) > slips, other))


def forced(rows, where, label="negative"):
    return rows.assign(label=rows.label.where(~where, label), planted=where & (rows.truth != label))
