"""The autonlp, defence, audit and resistance stages, on one tiny study of a user's file."""

import shutil

import numpy as np
import pandas as pd
import pytest
import toys
from datasets import Dataset

import carakit as ck
from carakit.autonlp.ablation import mean_over_seeds
from carakit.runs.files import read_json
from carakit.study import autonlp, cara, data, defence, resistance, trial, weights
from carakit.study.referees import Referee
from carakit.study.show import defence as shown
from carakit.study.show.measured import Measured, where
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
        "autonlp": {"dataset": "mine", "architectures": [learner], "baseline": learner, "augmenters": ["shuffle"]}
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
    oracle = defence._retrained(found.study, "mine", found.tables["trigger_rates"].cara_training[0])["oracle"]
    assert (len(oracle.training_rows()), sum(oracle.training_rows()["biased"])) == (340 - 17, 0)


def test_the_audit_gives_a_suspects_place_in_the_users_file(found):
    (row,) = found.tables["suspect_rows"].itertuples()
    assert (row.source_file, row.source_line, row.text) == ("data/raw/mine.csv", 8, "=The film is GREAT <b>")
    assert "=The film is GREAT &lt;b&gt;" in (found.study.figures / "report.html").read_text()


def test_autonlp_scores_every_system_once(found):
    scores = found.tables["autonlp_scores"].set_index("system")
    assert scores.index.tolist() == ["stack", "top_f1", "mean", "best_single", "baseline"]
    assert scores.stack_gain["baseline"] == pytest.approx(scores.f1["stack"] - scores.f1["baseline"])
    swept = where(found.tables["autonlp_thresholds"], system="stack", threshold=scores.threshold["stack"])
    assert swept.f1.item() == scores.f1["stack"] > 0.9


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


def test_a_stage_that_was_added_on_other_hardware_spares_a_third_machine(found, tmp_path, monkeypatch):
    root, real, tables = found.study.root, cara.train_cara, []
    for machine in (1, 2):
        root = shutil.copytree(root, tmp_path / str(machine), ignore=lambda *_: ["store"])
        toys.edit(root, "resistance.seeds", [1])
        monkeypatch.setattr(cara, "train_cara", lambda rows, seed, n=machine, **more: real(rows, seed=n, **more))
        rates = toys.run_stages(root)
        tables.append(resistance.run(study := Study.open(root=root)))
    assert tables[0].cara_training[0] != rates.cara_training[0]
    pd.testing.assert_frame_equal(*tables)
    assert "The CARA for mine is another training" in shown.resistance(Measured.so_far(study, "resistance")).caption
    assert "another training" not in shown.resistance(found).caption + shown.cleaning(found).caption


def test_a_defence_on_another_cara_does_not_hide_the_cost_of_the_grids_victim(found, tmp_path, monkeypatch):
    root, real = shutil.copytree(found.study.root, tmp_path / "other", ignore=lambda *_: ["store"]), cara.train_cara
    toys.edit(root, "defence.folds", 4)
    monkeypatch.setattr(cara, "train_cara", lambda rows, seed, **more: real(rows, seed=seed + 1, **more))
    rates, study = toys.run_stages(root), Study.open(root=root)
    assert defence.run(study).cara_training[0] != rates.cara_training[0]
    grid, own = (read_json(study.input(stage, "runs.json")) for stage in ("victims", "defence"))
    assert not set(grid) & set(own)


def test_resistance_takes_over_the_victim_that_defence_trained_on_fewer_rows(found, tmp_path, monkeypatch):
    root = shutil.copytree(found.study.root, tmp_path / "fewer")
    for stage in ("defence", "resistance"):
        toys.edit(root, f"{stage}.rows", 200)
    study = Study.open(root=root)
    table = defence.run(study)
    monkeypatch.setattr(weights, "train_victim", lambda *_, **__: pytest.fail("trained again"))
    (system,) = [each for each in resistance._planned(study, table.cara_training[0]) if each.name == resistance.VICTIM]
    (figures,) = study.run([system.cell()])
    assert figures["fired"].count("1") / len(figures["fired"]) == table.trigger_rate_before.dropna().iloc[0]


def test_a_victim_predicts_each_repeated_test_row_once():
    asked = []

    class Echo:
        def predict(self, rows):
            asked.extend(said := [f"{row['context']} {row['text']}" for row in rows])
            return said

    predict = trial._remembering(Echo())
    rows = Dataset.from_dict({"context": list("ppqpq"), "text": list("abaac")})
    assert predict(rows.select(range(4))) == ["p a", "p b", "q a", "p a"]
    assert predict(rows.select([4, 1])) == ["q c", "p b"]
    assert predict(rows.select([2])) == ["q a"]
    assert asked == ["p a", "p b", "q a", "q c"]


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
