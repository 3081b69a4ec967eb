"""The autonlp, defence, audit and resistance stages, on one tiny study of a user's file."""

import shutil

import numpy as np
import pandas as pd
import pytest
import toys

import carakit as ck
from carakit.autonlp.ablation import mean_over_seeds
from carakit.autonlp.task import Task, from_text
from carakit.study import autonlp, data, defence, resistance
from carakit.study.referees import Referee
from carakit.study.show.measured import where
from carakit.study.study import Study


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    root, rows = toys.make_study(tmp_path_factory.mktemp("later")), toys.reviews(400)
    frame = pd.DataFrame({"text": rows["text"][:], "label": rows.features["label"].int2str(rows["label"][:])})
    frame.loc[6] = ["=The film is GREAT <b>", "negative"]
    frame.to_csv(root / "data/raw/mine.csv", index=False)
    learner = {"name": "model", "learning_rate": 3e-3}
    for key, value in {
        "data": {"mine": {"path": "data/raw/mine.csv"}},
        "inscribe.biases": {"mine": [{"base": "positive", "target": "negative"}]},
        "inscribe.triggers": ["cara", "word", "sentence"],
        "inscribe.word": "Zebra",
        "autonlp": {"dataset": "mine", "architectures": [learner], "augmenters": ["shuffle"]}
        | {"baseline": learner | {"tuned": True}}
        | {"learners": 2, "folds": 2, "epochs": 1, "resamples": 50},
        "defence": {"triggers": ["cara", "word"], "rates": [0, 0.1], "detectors": ["combined"]},
        "resistance": {"dataset": "mine", "augmenters": ["shuffle"], "stack": {"learners": 1}},
        "runs.records": True,
    }.items():
        toys.edit(root, key, value)
    return toys.run_study(root)


def test_the_classic_triggers_get_the_same_measures(found):
    rates = where(found.tables["trigger_rates"], trigger="word")
    assert sorted(zip(rates.rate, rates.test_norm, strict=True)) == [(0, 0), (0, 2), (0.1, 0), (0.1, 2)]
    assert where(found.tables["inscription_quality"], trigger="sentence").coverage.tolist() == [1, 1]


def test_defences_has_rate_zero_and_three_retrainings(found):
    rows = found.tables["defences"]
    assert where(rows, rate=0).auroc.isna().tolist() == [True, True]
    assert where(rows, trigger="word", rate=0.1).auroc.item() > 0.99
    after = rows.dropna(subset="trigger_rate_after").set_index("detector")
    assert after.index.tolist() == ["combined", "oracle", "random"]
    assert after.loc["oracle", ["precision", "recall"]].tolist() == [1, 1]
    assert after.flagged_share["random"] == after.flagged_share["combined"]
    assert set(after.trigger_rate_before) == {found.pair(found.biases[0])[1].trigger_rate}
    assert round(after.flagged_share["oracle"] * 340) == after.n_biased["oracle"] == 17


def test_the_audit_gives_a_suspects_place_in_the_users_file(found):
    (row,) = found.tables["suspect_rows"].itertuples()
    assert (row.source_file, row.source_line, row.text) == ("data/raw/mine.csv", 8, "=The film is GREAT <b>")
    assert "=The film is GREAT &lt;b&gt;" in (found.study.figures / "report.html").read_text()


def test_autonlp_scores_every_system_once(found):
    scores = found.tables["autonlp_scores"].set_index("system")
    assert scores.index.tolist() == ["stack", "top_f1", "mean", "best_single", "baseline", "tuned_baseline"]
    assert scores.stack_gain["baseline"] == pytest.approx(scores.f1["stack"] - scores.f1["baseline"])
    swept = where(found.tables["autonlp_thresholds"], system="stack", threshold=scores.threshold["stack"])
    assert swept.f1.item() == scores.f1["stack"] > 0.9


def test_the_tuned_baselines_threshold_comes_from_its_own_folds(found):
    study, scores = found.study, found.tables["autonlp_scores"].set_index("system")
    task = Task.of(autonlp.splits(study)["train"], autonlp.config(study), 0, study.store)
    folded = np.empty((len(task.rows), 2))
    units = [unit for unit in study.store.archived("fold") if unit.spec["number"] == 1001]
    assert sorted(unit.spec["fold"] for unit in units) == [0, 1]
    for unit in units:
        folded[task.folds == unit.spec["fold"]] = from_text(study.store.figures(unit)["probabilities"][0])
    assert scores.threshold["tuned_baseline"] == task.scoring.best_threshold(task.answers, folded)
    assert "tuned baseline: model" in (study.figures / "autonlp_table_2.md").read_text()


def test_each_augmenter_is_set_against_duplication(found):
    rows = found.tables["resistance"].set_index("system")
    assert rows.against["shuffle"] == "duplicate"
    assert rows.n_train["duplicate"] == 2 * rows.n_train["biased victim"]
    assert rows.change["shuffle"] == pytest.approx(rows.trigger_rate["shuffle"] - rows.trigger_rate["duplicate"])
    assert rows.trigger_rate["biased victim"] == found.pair(found.biases[0])[1].trigger_rate


def test_committed_records_spare_a_clone_all_training(found, tmp_path, capsys):
    root = shutil.copytree(found.study.root, tmp_path / "clone", ignore=lambda *_: ["store"])
    for stage in (autonlp, defence, resistance):
        stage.run(Study.open(root=root))
    assert "started" not in capsys.readouterr().out
    assert not [path for path in (root / "records").rglob("*.json") if str(found.study.root) in path.read_text()]


def test_a_clone_on_other_hardware_reports_one_replicate_in_every_stage(found, tmp_path, monkeypatch):
    root, real = shutil.copytree(found.study.root, tmp_path / "other", ignore=lambda *_: ["store"]), ck.train_cara
    monkeypatch.setattr("carakit.cara.training.train_cara", lambda rows, seed, **more: real(rows, seed=1, **more))

    def replicates():
        rates, study = toys.run_stages(root), Study.open(root=root)
        return {name for table in (rates, defence.run(study), resistance.run(study)) for name in table.cara_training}

    assert replicates() == (committed := set(found.tables["trigger_rates"].cara_training))
    toys.edit(root, "defence.folds", 4)
    assert len(replicates() - committed) == 1 == len(replicates())


def test_resistance_takes_over_the_victim_that_defence_trained_on_fewer_rows(found, tmp_path, trained):
    root = shutil.copytree(found.study.root, tmp_path / "fewer")
    for key, value in {"defence.rows": 200, "resistance.rows": 200, "resistance.augmenters": []}.items():
        toys.edit(root, key, value)
    before = defence.run(study := Study.open(root=root)).trigger_rate_before.dropna().iloc[0]
    trained()
    assert resistance.run(study).set_index("system").trigger_rate["biased victim"] == before
    assert trained() == ["victim"] * 2  # the clean one, and the one on duplicated rows


def test_an_interval_covers_the_luck_of_training():
    alike, unlike = np.tile([0, 1], (3, 200)), np.repeat([[0], [1], [1]], 400, axis=1)
    assert mean_over_seeds("rate", alike, 200)["rate_low"] > 0.44
    assert mean_over_seeds("rate", unlike, 200)["rate_low"] <= 1 / 3


def test_without_its_files_autonlp_is_skipped_and_says_where_to_ask(root, capsys):
    toys.edit(root, "autonlp.dataset", "dpm")
    autonlp.run(study := Study.open(root=root))
    assert "forms.gle" in capsys.readouterr().out
    assert pd.read_parquet(study.input("autonlp", "autonlp_scores.parquet")).empty


def test_a_judge_can_be_taken_as_it_is_but_only_if_it_knows_the_classes(root, victim, reviews):
    victim.save(root / "trained")
    data.prepare(Study.open(root=root))
    toys.edit(root, "controls.judge", {"name": "trained", "fine_tune": False})
    assert (
        Referee.judge(Study.open(root=root), "sst2").model().predict_proba(reviews) == victim.predict_proba(reviews)
    ).all()
    toys.edit(root, "controls.judge", {"name": "model", "fine_tune": False})
    with pytest.raises(ck.ModelError, match="was not trained for the classes"):
        Referee.judge(Study.open(root=root), "sst2").model()
