"""What each release stored, and the study folder that it made, on today's package. See released/make.py."""

import json
import tarfile
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
import pytest
import toys
from ruamel.yaml import YAML

import carakit as ck

ARCHIVES = sorted(Path(__file__).parent.glob("released/*.tar.xz"))


@pytest.fixture(scope="module", params=ARCHIVES, ids=lambda path: path.name)
def released(request, tmp_path_factory):
    with tarfile.open(request.param) as packed:
        packed.extraction_filter = getattr(tarfile, "data_filter", None)
        packed.extractall(folder := tmp_path_factory.mktemp("released"))
    return folder


def test_its_names_and_saved_models_answer_as_they_did(released):
    answers = json.loads((released / "saved/answers.json").read_text())
    assert set(answers["names"]) <= set(ck.__all__)
    rows = datasets.Dataset.from_dict({"text": answers["texts"]})
    for name, kind in {"victim": ck.Victim, "linear": ck.LinearClassifier, "autonlp": ck.AutoNLP}.items():
        np.testing.assert_allclose(kind.load(released / "saved" / name).predict_proba(rows), answers[name], atol=1e-4)
    np.testing.assert_allclose(ck.Cara.load(released / "saved/cara").encode(rows), answers["cara"], atol=1e-4)


def test_its_study_runs_from_its_store_with_its_own_notebooks(released):
    root = released / "study"
    toys.run(root, "git", "init", "--quiet")
    toys.run(root, "dvc", "init", "--quiet")
    before = set(root.glob("data/store/*-*"))
    output = toys.run(root, "dvc", "repro")
    assert len(toys.stages_run(output)) == 12
    assert set(root.glob("data/store/*-*")) == before

    results = YAML().load(root / "dvc.yaml")["stages"]["results"]
    listed = [next(iter(each)).replace("${profile}", "tiny") for each in (*results["outs"], *results["metrics"])]
    assert len(listed) > 90
    assert [name for name in listed if not (root / name).is_file()] == []
    for table in (released / "saved").glob("*.csv"):
        old = pd.read_csv(table)
        pd.testing.assert_frame_equal(pd.read_csv(root / "figures/tiny" / table.name)[old.columns], old)
    benchmarks = (released / "saved/benchmark", root / "data/tiny/export/sst2/benchmark")
    then, now = (pd.read_parquet(folder / "train.parquet").drop(columns="text") for folder in benchmarks)
    pd.testing.assert_frame_equal(now, then)
    toys.run(root, "papermill", "notebooks/explore.ipynb", "explored.ipynb")
    assert "nothing to explore" not in (root / "explored.ipynb").read_text()
