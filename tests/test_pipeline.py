"""`dvc repro` on a tiny profile, through the real dvc.yaml and notebooks."""

import json
import shutil

import nbformat
import pandas as pd
import pytest
import toys
from toys import run, stages_run

import carakit as ck
from carakit.study import audit, data
from carakit.study.check import STAGES, write_fingerprints
from carakit.study.study import Study

COLUMNS = (
    "dataset split model trigger base target rate train_norm test_norm seed n_train n_biased n_eval coverage "
    "trigger_rate novel_trigger_rate clean_accuracy"
)


def change_notebook(path, change):
    notebook = nbformat.read(path, 4)
    change(notebook.cells)
    nbformat.write(notebook, path)


def test_dvc_repro(tmp_path):
    root = toys.make_study(tmp_path / "a study", with_pairs=True)
    params = (root / "params.yaml").rename(tmp_path / "params.yaml")
    shutil.rmtree(root / "notebooks")
    run(root, "python", "-c", "import carakit.cli; carakit.cli.main()", "new", ".")
    params.replace(root / "params.yaml")

    toys.edit(root, "victims.rates", [10])
    output = run(root, "dvc", "repro", fails=True)
    assert stages_run(output) == ["check"]
    assert "tiny.victims.rates[0]: must be a fraction" in output
    assert "Traceback" not in output

    toys.edit(root, "victims.rates", [0, 0.1])
    output = run(root, "dvc", "repro")
    assert stages_run(output) == ["check", *STAGES]
    assert "0 of 4 cells done, 4 to run" in output
    assert "encrypt" not in output
    figures = root / "figures/tiny"
    rates = pd.read_csv(figures / "trigger_rates.csv")
    assert " ".join(rates.columns).startswith(COLUMNS)
    assert len(rates) == 3 * 2 * 2  # splits, victims and test norms
    assert rates.groupby(["dataset", "rate"]).n_biased.max().tolist() == [0, 8, 0, 12]
    assert (figures / "trigger_rates.png").read_bytes().startswith(b"\x89PNG")
    train = json.loads((figures / "manifest.json").read_text())["data"]["sst2"]["train"]
    assert (train["rows"], len(train["sha256"])) == (240, 64)
    assert "sst2.biased_victim_trigger_rate" in run(root, "dvc", "metrics", "show")
    assert "trigger rate" in json.loads(run(root, "dvc", "plots", "show", "--json"))["data"]
    assert "is not the official split" in " ".join(run(root, "python", "-m", "carakit.study", "headline").split())
    assert not [path for path in figures.rglob("*.*") if str(tmp_path).encode() in path.read_bytes()]

    shutil.copy(figures / "notebooks/02_cara.ipynb", executed := tmp_path / "executed.ipynb")
    outputs = nbformat.read(executed, 4).cells[-2].outputs
    change_notebook(root / "notebooks/02_cara.ipynb", lambda cells: cells[-2].update(outputs=outputs))
    assert stages_run(run(root, "dvc", "repro")) == ["check"]

    toys.rewrite(root, "04_victims", "rate=rate, seed=seed)", "rate=2 * rate, seed=seed)")
    output = run(root, "dvc", "repro")
    assert not {"data", "cara", "inscribe", "autonlp"} & {*stages_run(output)}
    rates = pd.read_csv(figures / "trigger_rates.csv")
    assert rates.groupby(["dataset", "rate"]).n_biased.max().tolist() == [0, 16, 0, 24]
    assert pd.read_parquet(root / "data/tiny/export/sst2/benchmark/train.parquet").biased.sum() == 24

    toys.edit(root, "controls.resamples", 2)
    error = nbformat.v4.new_code_cell("raise RuntimeError('a broken cell')")
    change_notebook(root / "notebooks/10_results.ipynb", lambda cells: cells.insert(0, error))
    output = run(root, "dvc", "repro", fails=True)
    assert stages_run(output) == ["check", "controls", "results"]
    assert "The cause:\nRuntimeError: a broken cell" in output
    assert "Traceback" not in output
    pd.testing.assert_frame_equal(pd.read_csv(figures / "trigger_rates.csv"), rates)


def test_a_change_to_the_users_data_reaches_the_stages_that_read_it(root):
    def fingerprints():
        write_fingerprints(Study.open(root=root))
        return {stage: (root / f"data/tiny/check/{stage}.json").read_text() for stage in STAGES}

    before = fingerprints()
    toys.write_split(root / "data/raw/sst2/dev.jsonl.gz", toys.reviews(10))
    assert [stage for stage, now in fingerprints().items() if now != before[stage]] == ["data", "audit"]


@pytest.mark.parametrize("change", ["a setting", "the file"])
def test_a_stage_writes_nothing_if_its_inputs_changed_after_the_check(root, monkeypatch, change):
    frame = toys.reviews(100).to_pandas().replace({"label": {0: "negative", 1: "positive"}})
    frame.to_csv(root / "mine.csv", index=False)
    toys.edit(root, "data", {"mine": {"path": "mine.csv", "dev_share": 0.2}})
    toys.edit(root, "inscribe.biases", {"mine": [{"base": "positive", "target": "negative"}]})
    write_fingerprints(study := Study.open(root=root))
    monkeypatch.setenv("DVC_STAGE", "any")
    data.prepare(study)
    if change == "a setting":
        toys.edit(root, "data.mine.dev_share", 0.3)
    else:
        frame.to_csv(root / "mine.csv", index=False, header=False, mode="a")
    for opened in (study, Study.open(root=root)):  # the change came during the stage, or just before it
        for stage in (data.prepare, audit.run):
            with pytest.raises(ck.CarakitError, match="of the data stage changed after the check"):
                stage(opened)
    assert len(data.rows(study, "mine")) == 20
    assert not study.output("audit").exists()
