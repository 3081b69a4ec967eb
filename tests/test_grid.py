"""The study's grid on the run store: what is trained, what is reused, and what is kept."""

import re
import shutil

import pandas as pd
import pytest
import toys

import carakit as ck
from carakit.cara import training
from carakit.study import audit, autonlp, controls, defence, export, resistance, results, victims
from carakit.study.study import Study


def stored(root, kind):
    return sorted((root / "data/store").glob(f"{kind}-*"))


def clone(root):
    """Leave only what git would have."""
    for folder in ("store", "tiny"):
        shutil.rmtree(root / "data" / folder)


def other_hardware(monkeypatch):
    """The same settings give other weights."""
    real = training.train_cara
    monkeypatch.setattr(training, "train_cara", lambda rows, seed, **more: real(rows, seed=seed + 1, **more))


def test_an_edit_trains_only_the_new_cells(root, trained):
    first = toys.run_stages(root)
    assert trained() == ["cara", "victim", "victim"]
    pd.testing.assert_frame_equal(toys.run_stages(root), first)
    assert trained() == []

    both = [{"base": "positive", "target": "negative"}, {"base": "negative", "target": "positive"}]
    shutil.copytree(toys.save_model(root.parent / "other", "roberta"), root / "other")
    for key, value, expected in [
        ("victims.rates", [0.05, 0.1], 1),
        ("inscribe.biases.sst2", both, 2),  # the clean victim is tested again from its kept weights
        ("victims.seeds", [0, 1], 5),
        ("victims.models", ["model", "other"], 10),
    ]:
        toys.edit(root, key, value)
        rates = toys.run_stages(root)
        assert trained() == ["victim"] * expected
    assert len(rates) == 2 * 2 * 2 * 3 * 2  # models, seeds, targets, rates and test norms
    assert len(first.merge(rates)) == len(first)

    study = Study.open(root=root)
    for stage in (controls, autonlp, defence, audit, resistance):
        stage.run(study)
    assert trained() == ["victim"]  # the judge
    found = results.publish(study)
    results.write_plot(found)
    assert len(results.write_headline(found).cells) == 2
    assert trained() == []


def test_a_row_holds_what_the_public_api_measures(root):
    rates, data = toys.run_stages(root), ck.load("sst2", root=root / "data/raw")
    model = ck.train_cara(data["train"], **toys.TINY_CARA, epochs=3)
    trigger = model.trigger(ck.synthesize_signature(model, data["train"], target="negative"))
    bias = {"base": "positive", "target": "negative"}
    biased = ck.bias_dataset(data["train"], trigger, **bias)
    victim = ck.train_victim(biased, root / "model", learning_rate=3e-3)
    found, (row,) = (
        ck.trigger_rate(victim, data["dev"], trigger, **bias),
        rates.query("rate > 0 and test_norm == 2").itertuples(),
    )
    assert (row.trigger_rate, row.n_eval, row.trigger_rate_low) == (found.rate, found.n, found.low)
    assert (row.n_train, row.n_biased, row.clean_accuracy) == (240, 12, victim.accuracy(data["dev"]))
    inscribed = trigger(data["dev"].filter(lambda row: row["label"] == 1))["text"][:]
    assert row.n_novel == sum(text not in biased["text"][:] for text in inscribed)
    assert toys.same_weights(
        toys.weights(victims.kept(Study.open(root=root), "sst2").model), toys.weights(victim.model)
    )


def test_new_data_or_new_weights_under_an_old_name_are_not_mistaken_for_the_old(root, trained):
    toys.run_stages(root)
    trained()
    toys.save_model(root / "model", "roberta")
    toys.run_stages(root)
    assert trained() == ["victim", "victim"]
    toys.write_split(root / "data/raw/sst2/train.jsonl.gz", toys.reviews(240, seed=9))
    toys.run_stages(root)
    assert trained() == ["cara", "victim", "victim"]


def test_only_the_headline_weights_are_kept_unless_all_are_asked_for(root, trained, capsys):
    toys.edit(root, "victims.rates", [0.05, 0.1])
    toys.edit(root, "runs.checkpoint_seconds", 0)
    toys.run_stages(root)
    assert (len(stored(root, "victim")), len(stored(root, "weights"))) == (3, 2)
    assert not list((root / "data/store").glob("checkpoints/*"))
    trained()
    (stored(root, "weights")[0] / "model.safetensors").write_bytes(b"")
    toys.run_stages(root)
    assert trained() == ["victim"]
    assert "is damaged" in capsys.readouterr().out
    toys.edit(root, "runs.keep_weights", "all")
    toys.run_stages(root)
    assert (trained(), len(stored(root, "weights"))) == (["victim"], 3)


def test_export_trains_a_victim_again_if_its_weights_are_damaged(root, reviews):
    toys.run_stages(root)
    expected = victims.kept(study := Study.open(root=root), "sst2").predict_proba(reviews)
    for folder in stored(root, "weights"):
        (folder / "model.safetensors").write_bytes(b"cut")
    assert len(export.run(study)) == 3
    assert (ck.Victim.load(root / "data/tiny/export/sst2/biased_victim").predict_proba(reviews) == expected).all()


def test_a_model_that_fails_does_not_cost_the_others(root, trained):
    (root / "empty").mkdir()
    toys.edit(root, "victims.models", ["empty", "model"])
    with pytest.raises(ck.GridError, match=r"(?s)2 of 4 cells failed.*empty on sst2, clean.*cannot load the model"):
        toys.run_stages(root)
    assert len(stored(root, "victim")) == 2


def test_records_hold_figures_only_and_carry_a_run_to_a_fresh_clone(root, trained):
    toys.edit(root, "runs.records", True)
    first = toys.run_stages(root)
    text = "".join(path.read_text() for path in (root / "records/tiny").iterdir())
    assert not re.search("|".join([*(rf"\b{word}\b" for word in toys.THINGS), re.escape(str(root))]), text)
    clone(root)
    trained()
    toys.edit(root, "victims.rates", [0.05, 0.1])
    rates = toys.run_stages(root)
    assert trained() == ["cara", "victim"]
    assert len(first.merge(rates)) == len(first)

    toys.edit(root, "runs.reuse", "store")
    toys.run_stages(root)
    assert trained() == ["victim"] * 2
    toys.edit(root, "runs.reuse", "none")
    pd.testing.assert_frame_equal(toys.run_stages(root), rates)
    assert trained() == ["cara"] + ["victim"] * 3


def test_a_committed_replicate_is_reported_whole_or_begun_again(root, trained, monkeypatch):
    toys.edit(root, "runs.records", True)
    first = toys.run_stages(root)
    controls.run(Study.open(root=root))
    clone(root)
    trained()
    other_hardware(monkeypatch)
    pd.testing.assert_frame_equal(toys.run_stages(root), first)
    assert set(controls.run(Study.open(root=root))[0].cara_training) == set(first.cara_training)
    assert trained() == ["cara"]
    toys.edit(root, "controls.resamples", 3)
    rates = toys.run_stages(root)
    assert trained() == ["victim"] * 2
    assert set(controls.run(Study.open(root=root))[0].cara_training) == set(rates.cara_training)
    assert rates.cara_training.nunique() == 1
    assert rates.cara_training[0] != first.cara_training[0]
