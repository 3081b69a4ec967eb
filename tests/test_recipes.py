"""Soft labels, layer-wise rates and frozen layers, for a victim and for AutoNLP's learners."""

import numpy as np
import pytest
import torch
import toys
from transformers import AutoConfig, AutoModelForSequenceClassification

import carakit as ck
from carakit.autonlp.augment.rows import augmenter
from carakit.autonlp.config import Architecture
from carakit.autonlp.learners import Learner, draw_pool
from carakit.autonlp.task import Task
from carakit.data.rows import labels, sample, with_columns
from carakit.runs.store import Store
from carakit.victim.pretrained import load_classifier
from carakit.victim.training import make_optimiser


@pytest.fixture(scope="module")
def hedged(reviews):
    rows = sample(reviews, 400)
    return with_columns(rows, soft_label=np.where(labels(rows), 0.7, 0.1))


@pytest.mark.parametrize("kind", ["bert", "roberta", "distilbert", "electra", "xlnet"])
def test_each_layer_trains_at_a_share_of_the_rate_above_it(kind):
    with torch.device("meta"):
        model = AutoModelForSequenceClassification.from_config(AutoConfig.for_model(kind, num_hidden_layers=12))
    groups = make_optimiser(model, ck.VictimConfig(learning_rate=1, layer_decay=0.5)).param_groups
    by_weights = {id(weights): group["lr"] for group in groups for weights in group["params"]}
    rates = {name: by_weights[id(weights)] for name, weights in model.named_parameters()}
    for part, depth in (("word_embedding", 13), ("layer.0.", 12), ("layer.1.", 11), ("layer.11.", 1)):
        assert {rate for name, rate in rates.items() if part in name} == {0.5**depth}
    assert list(rates.values())[-1] == 1


def test_the_schedule_keeps_each_layers_share(hedged, bert):
    victim = ck.train_victim(hedged, bert, epochs=1, learning_rate=1e-2, layer_decay=0)
    before = dict(load_classifier(bert, victim.labels)[0].named_parameters())
    moved = {name for name, own in victim.model.named_parameters() if not torch.equal(own.cpu(), before[name])}
    assert "bert.pooler.dense.weight" in moved
    assert not any("encoder" in name or "embeddings" in name for name in moved)


@pytest.mark.parametrize("fast", [True, False])
def test_frozen_layers_stay_as_they_were_and_can_be_trained_later(hedged, bert, fast):
    victim = ck.train_victim(hedged, bert, epochs=1, learning_rate=1e-2, frozen_layers=1, fast=fast)
    before = dict(load_classifier(bert, victim.labels)[0].named_parameters())
    still = {name for name, own in victim.model.named_parameters() if torch.equal(own.cpu(), before[name])}
    assert {name for name in before if "embeddings" in name or "layer.0." in name} <= still
    assert "bert.encoder.layer.1.output.dense.weight" not in still
    assert all(weights.requires_grad for weights in victim.model.parameters())


def test_more_frozen_layers_than_the_model_has_are_refused(hedged, bert):
    with pytest.raises(ck.ModelError, match=r"frozen_layers is 3, and .* has only 2 layers"):
        ck.train_victim(hedged, bert, frozen_layers=3)


def test_an_extra_learner_leaves_the_drawn_ones_as_they_were():
    config, augmenters = ck.AutoNLPConfig(), [augmenter("shuffle"), augmenter("duplicate")]
    *drawn, extra = draw_pool(config.replace(extra=[{"name": "large", "factor": 3}]), augmenters, 0)
    assert drawn == draw_pool(config, augmenters, 0)
    assert extra == Learner(len(drawn), Architecture(name="large"), factor=3)
    assert "extra" not in config.model_dump()


def test_a_victim_learns_the_soft_labels_themselves(hedged, bert):
    victim = ck.train_victim(hedged, bert, soft_labels=True, epochs=8, learning_rate=3e-3)
    found = victim.predict_proba(hedged)[:, 1]
    assert [found[labels(hedged) == label].mean() for label in (0, 1)] == pytest.approx([0.1, 0.7], abs=0.06)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (None, "needs a column 'soft_label' with the probability of 'b'"),
        ([0, 1, 4, 1], "row 3 has the soft_label 4;"),
        ([0, None, 0, 1], "row 2 has the soft_label None;"),
        (["0", "1", "0", "yes"], "row 4 has the soft_label 'yes';"),
    ],
)
def test_bad_soft_labels_are_refused_before_anything_trains(values, message):
    rows = ck.make_rows(list("wxyz"), list("abab"))
    rows = with_columns(rows, soft_label=values) if values else rows
    with pytest.raises(ck.DataError, match=message):
        ck.train_victim(rows, "never loaded", soft_labels=True)
    with pytest.raises(ck.DataError, match=message):
        ck.AutoNLP(architectures=[{"name": "never loaded", "soft_labels": True}]).fit(rows)
    with pytest.raises(ck.DataError, match=message):
        ck.AutoNLP(extra=[{"name": "never loaded", "soft_labels": True}]).fit(rows)


def test_soft_labels_need_two_classes_and_a_transformer():
    with pytest.raises(ck.DataError, match="two classes, and the rows have 3"):
        ck.train_victim(toys.pairs(30), "never loaded", soft_labels=True)
    with pytest.raises(ck.SettingsError, match="not for capsule"):
        ck.AutoNLP(architectures=[{"name": "capsule", "soft_labels": True}])


def test_sub_sampling_keeps_the_doubtful_rows_and_a_copy_keeps_its_soft_label(tmp_path):
    rows = ck.make_rows([f"w{n} x{n}" for n in range(100)], list("aaaab") * 20)
    task = Task.of(with_columns(rows, soft_label=[0, 0, 0, 0.25, 0.75] * 20), ck.AutoNLPConfig(), 0, Store(tmp_path))
    learner = Learner(1, Architecture(name="any", soft_labels=True), (augmenter("duplicate"),), factor=2)
    assert sorted(task.training_rows(learner, None)["soft_label"]) == [0] * 20 + [0.25] * 20 + [0.75] * 40


def test_only_a_learner_that_reads_the_soft_labels_has_them_in_its_key(hedged, bert, tmp_path):
    others = (hedged, with_columns(hedged, soft_label=labels(hedged) / 2), hedged.remove_columns("soft_label"))
    tasks = [Task.of(rows, ck.AutoNLPConfig(), 0, Store(tmp_path)) for rows in others]
    soft, plain = (Learner(1, Architecture(name=bert, soft_labels=each)) for each in (True, False))
    assert len({task.final(soft, 1, None).unit.key for task in tasks[:2]}) == 2
    assert len({task.final(plain, 1, None).unit.key for task in tasks}) == 1
    assert {"soft_labels", "layer_decay", "frozen_layers"}.isdisjoint([*plain.spec(), *ck.VictimConfig().model_dump()])


def test_a_stack_of_soft_learners_saves_and_loads(hedged, bert, tmp_path):
    how = {"name": bert, "learning_rate": 3e-3, "soft_labels": True, "layer_decay": 0.9}
    pool = {"architectures": [how], "extra": [how | {"frozen_layers": 1, "factor": 2}], "learners": 1}
    auto = ck.AutoNLP(None, **pool, augmenters=["shuffle"], folds=2, epochs=1).fit(hedged)
    assert list(auto.leaderboard().state) == ["cross-validated"] * 3
    auto.save(tmp_path / "stack")
    loaded = ck.AutoNLP.load(tmp_path / "stack")
    assert loaded.config == auto.config
    np.testing.assert_allclose(loaded.predict_proba(hedged["text"][:9]), auto.predict_proba(hedged["text"][:9]))
