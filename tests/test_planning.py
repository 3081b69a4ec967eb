"""Before a long run: the plan, the checks that `dvc repro` shares with it, the rehearsal and the GPU check."""

import shutil
import sys

import pytest
import torch
import toys

import carakit as ck
from carakit.cli import main
from carakit.planning.effort import H100
from carakit.planning.plan import plan
from carakit.planning.rehearsal import rehearse
from carakit.study import cara, data, victims
from carakit.study.study import Study


def counts(root):
    table = plan(Study.open(root=root)).table([H100]).set_index("stage")
    return {stage: (row["done"], row["to do"], row["optimiser steps"]) for stage, row in table.iterrows()}


def test_the_plan_counts_what_a_run_then_trains(root, trained):
    before, files = counts(root), set(root.rglob("*"))
    assert (trained(), set(root.rglob("*"))) == ([], files)
    toys.run_stages(root)
    study = Study.open(root=root)
    assert before["cara"] == (0, 1, str(len(cara.trained(study, "sst2").history)))
    assert before["victims"] == (0, 2, str(2 * len(victims.kept(study, "sst2").losses)))
    toys.edit(root, "victims.rates", [0, 0.05, 0.1])
    after = counts(root)
    assert [after[stage] for stage in ("cara", "inscribe", "victims")] == [(1, 0, "0"), (1, 0, "0"), (2, 1, "16")]


def test_autonlps_baselines_are_counted(root):
    toys.edit(
        root, "autonlp", {"dataset": "sst2", "architectures": ["model"], "augmenters": [], "folds": 3, "epochs": 2}
    )

    def cost(**baseline):
        toys.edit(root, "autonlp.baseline", {"name": "model", "batch_size": 1} | baseline)
        _, cells, steps = counts(root)["autonlp"]
        return cells, int(steps.replace(",", ""))

    (cells, steps), longer, tuned = cost(), cost(epochs=2), cost(tuned=True)
    epoch = longer[1] - steps
    assert epoch > 0
    assert tuned == (cells + 1, steps + 3 * 2 * epoch)


def test_it_names_all_that_is_missing_and_only_notes_what_is_optional(root, monkeypatch, capsys):
    monkeypatch.chdir(root)
    toys.edit(root, "autonlp.dataset", "dpm")
    main(["plan"])
    assert "AutoNLP is skipped: its files are absent" in capsys.readouterr().out
    shutil.copytree(root / "model", root / "hollow", ignore=shutil.ignore_patterns("*.safetensors"))
    toys.edit(root, "victims.models", ["model", "./absent"])
    toys.edit(root, "controls.sentence_encoder", "hollow")
    toys.edit(root, "data.mine", {"path": "nothing.csv"})
    toys.edit(root, "inscribe.biases.mine", [{"base": "a", "target": "b"}])
    monkeypatch.setenv("CARAKIT_DEVICE", "cuda:9")
    with pytest.raises(SystemExit) as stop:
        main(["plan"])
    for said in ("model ./absent", "hollow cannot be had: it has no file of weights", "nothing.csv", "cuda:9"):
        assert str(stop.value).count(said) >= 1


def test_under_dvc_a_later_stages_missing_model_stops_the_first_training(root, trained, monkeypatch):
    toys.edit(root, "controls.sentence_encoder", "./absent")
    data.prepare(study := Study.open(root=root))
    monkeypatch.setenv("DVC_STAGE", "cara")
    with pytest.raises(ck.CarakitError, match=r"(?s)has not begun training.*\./absent"):
        cara.train(study)
    assert trained() == []


def test_the_paper_profile_is_the_papers_grid_once(root):
    shutil.copy(toys.REPOSITORY / "params.yaml", root)
    study = Study.open("paper", root)
    for name, own in study.params.data.items():
        for split in ("train", *own.splits):
            toys.write_split(
                root / f"data/raw/{name}/{split}.jsonl.gz", (toys.pairs if "nli" in name else toys.reviews)(12)
            )
    data.prepare(study)
    trials = {name: victims.planned(study, name, "any") for name in study.params.data}
    assert {name: len(own) for name, own in trials.items()} == {"sst2": 33, "yelp": 15, "snli": 15, "mnli": 33}


def test_a_rehearsal_runs_every_stage_with_stand_ins_for_what_is_absent(root, tmp_path, monkeypatch):
    absent = "xlnet/xlnet-base-cased"
    monkeypatch.setattr("carakit.study.needs.why_unavailable", lambda name: "absent" * (name == absent))
    shutil.copy(toys.REPOSITORY / "dvc.yaml", root)
    toys.edit(root, "victims.models", ["model", absent])
    toys.edit(root, "defence.detectors", ["combined"])
    toys.edit(root, "autonlp", {"dataset": "sst2", "architectures": ["model"], "augmenters": [], "baseline": "model"})
    toys.edit(root, "autonlp.extra", [{"name": absent, "frozen_layers": 6}])
    toys.edit(root, "resistance.augmenters", ["shuffle"])
    (note,) = rehearse(Study.open(root=root), tmp_path / "try")
    assert note.startswith(f"{absent} cannot be had")
    found = toys.run_study(tmp_path / "try")
    assert set(found.tables["trigger_rates"].n_train) == {48}
    assert list(found.tables["autonlp_learners"].state) == ["cross-validated"] * 3
    assert not [
        name
        for name, rows in found.tables.items()
        if rows.empty and name in ("defences", "resistance", "autonlp_scores")
    ]
    with pytest.raises(ck.CarakitError, match="not empty"):
        rehearse(Study.open(root=root), root)


def test_the_gpu_checks_benchmarks_run_small_on_a_cpu(tmp_path):
    toys.run(toys.REPOSITORY, sys.executable, "benchmarks/gpu_check.py", "--small", "--out", tmp_path / "found.md")
    page = (tmp_path / "found.md").read_text()
    assert [page.count(f"| {name}") for name in ("carakit", "Trainer", "authors")] == [2, 2, 1]


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_without_a_gpu_the_check_says_so_and_fails():
    assert "needs a CUDA GPU" in toys.run(toys.REPOSITORY, sys.executable, "benchmarks/gpu_check.py", fails=True)
