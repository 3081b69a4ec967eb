import itertools
import time

import numpy as np
import pandas as pd
import pytest
import torch
import toys
from scipy.stats import f_oneway, pearsonr
from sklearn.metrics import average_precision_score, f1_score

import carakit as ck
from carakit import progress
from carakit.autonlp.augment.rows import augmenter
from carakit.autonlp.capsule import CapsuleClassifier, route
from carakit.autonlp.config import Architecture
from carakit.autonlp.learners import Learner
from carakit.autonlp.scoring import Scoring
from carakit.autonlp.stack import Stack, mrmr
from carakit.autonlp.task import Task
from carakit.autonlp.vectors import load_vectors
from carakit.data.folds import assign_folds
from carakit.data.rows import labels, sample, skewed, with_columns
from carakit.runs.store import Store


@pytest.fixture(scope="module")
def small(bert):
    architectures = [{"name": bert, "learning_rate": 3e-3}, "capsule"]
    return {"architectures": architectures, "resources": {"vectors": bert}, "augmenters": ["shuffle"], "folds": 2}


def probabilities(answers, noise, seed):
    """Learners that share part of their errors."""
    draw = np.random.default_rng(seed)
    shared = draw.normal(size=(2, len(answers)))
    odds = [
        answers + draw.uniform(0, 1.5) * shared[n % 2] + draw.normal(0, s, len(answers)) for n, s in enumerate(noise)
    ]
    rare = 1 / (1 + np.exp(-np.array(odds)))
    return np.stack([1 - rare, rare], axis=2)


@pytest.mark.parametrize("seed", range(5))
def test_mrmr_agrees_with_the_definition(seed):
    answers = np.arange(400) % 4 // 3
    found = probabilities(answers, np.linspace(0.5, 2, 10), seed)
    columns, picked = found[..., 1], []

    def quotient(n):
        relevance = f_oneway(columns[n][answers == 0], columns[n][answers == 1]).statistic
        return relevance / np.mean([abs(pearsonr(columns[n], columns[m]).statistic) for m in picked] or [1])

    for _ in range(6):
        picked.append(max(set(range(10)) - set(picked), key=quotient))
    assert mrmr(found, answers, 6) == picked


def test_mrmr_passes_over_a_duplicate_and_a_constant():
    answers = np.arange(400) % 2
    found = probabilities(answers, [0.1, 3, 3], 0)
    best = mrmr(found, answers, 1)[0]
    assert sorted(mrmr(np.stack([*found, found[best], np.full_like(found[0], 0.5)]), answers, 5)) == [0, 1, 2]


def test_the_measures_agree_with_scikit_learn():
    draw = np.random.default_rng(0)
    for classes, average in ((2, "binary"), (4, "macro")):
        answers, found = np.sort(draw.integers(classes, size=300))[:-40], draw.dirichlet(np.ones(classes), 260)
        scoring = Scoring.of(answers, classes)
        expected = f1_score(answers, found.argmax(1), average=average)
        assert scoring.measure(answers, scoring.decide(found, scoring.likeliest))["f1"] == pytest.approx(expected)
        expected = np.mean([average_precision_score(answers == c, found[:, c]) for c in scoring.counted])
        assert scoring.average_precision(answers, found) == pytest.approx(expected)


def test_a_stack_of_many_useless_learners_scores_at_chance():
    answers = np.arange(300) % 3
    found = np.random.default_rng(0).dirichlet(np.ones(3), (100, 300))
    assert Stack.fit(found, answers, np.arange(300) // 100, keep=8).cv_f1 < 0.41


def test_with_shuffled_labels_the_cross_validated_score_is_at_chance(tmp_path):
    """Every row is unique and can be memorised, so a copy that leaked into another fold would show."""
    rows = ck.make_rows(
        [f"w{n} x{n} y{n} z{n}" for n in range(300)], np.random.default_rng(0).permutation(list("aab") * 100).tolist()
    )
    settings = {"architectures": ["linear"], "augmenters": ["duplicate", "shuffle", "counterfactual"], "learners": 6}
    auto = ck.AutoNLP(None, **settings).fit(rows)
    assert auto.leaderboard().augmenters.str.contains("duplicate|shuffle").any()
    assert max(auto.cv_f1, auto.leaderboard().cv_f1.max()) < 0.56  # calling every row rare gives 0.5


def test_no_word_of_a_held_out_fold_reaches_training(tmp_path):
    rows = ck.make_rows([f"w{n} x{n} y{n}" for n in range(90)], list("aaaab") * 18)
    task = Task.of(rows, ck.AutoNLPConfig(), 0, Store(tmp_path))
    learner = Learner(1, Architecture(name="linear"), (augmenter("counterfactual"), augmenter("shuffle")), factor=2)
    for fold in range(3):
        train = task.training_rows(learner, fold)
        held = {f"w{n}" for n in np.flatnonzero(task.folds == fold)}
        assert not held & set(" ".join(train["text"]).split())
        assert np.bincount(labels(train)).tolist() == [24, 12 * 3]


def test_folds_keep_nested_phrases_and_shared_premises_together():
    texts = [text for n in range(30) for text in (f"a{n} b{n} c{n}.", f"B{n}  c{n}", f"a{n}")]
    folds = assign_folds(ck.make_rows(texts, list("xyx") * 30), 3).reshape(30, 3)
    assert (folds == folds[:, :1]).all()
    assert np.bincount(folds[:, 0]).tolist() == [10, 10, 10]
    pairs = toys.pairs(120)
    assert pd.Series(assign_folds(pairs, 3)).groupby(pairs["context"][:]).nunique().max() == 1


def test_routing_follows_agreement_and_ignores_padding():
    votes = torch.zeros(1, 5, 2, 2)
    votes[0, :4, 0, 0], votes[0, :4, 1, 0], votes[0, 4] = 0.5, torch.tensor([0.5, 0.5, 0.5, -0.5]), 9
    real = torch.tensor([[True] * 4 + [False]])
    once, often = route(votes, real, rounds=1).norm(dim=2)[0], route(votes, real).norm(dim=2)[0]
    assert often[0] > once[0] > once[1] > often[1]
    torch.testing.assert_close(route(votes, real), route(votes[:, :4], real[:, :4]))


def test_the_capsule_network_learns(reviews, bert):
    test = toys.reviews(60, seed=1)
    model = CapsuleClassifier.train(reviews, load_vectors(bert), Architecture(name="capsule"), 2, 0, test)
    assert model.accuracy(test) > 0.95
    np.testing.assert_allclose(model.validation_probabilities[-1, :1], model.predict_proba(test.select([0])), atol=1e-5)


@pytest.mark.parametrize("make", [lambda n, seed: skewed(toys.reviews(n, seed), "negative", 0.2), toys.pairs])
def test_fit_predict_save_and_load(make, small, tmp_path):
    train, test = make(300, 0), make(60, 1)
    auto = ck.AutoNLP(None, learners=2, epochs=2, store=tmp_path / "store", **small).fit(train)
    board = auto.leaderboard()
    assert board.state.tolist() == ["cross-validated"] * 3
    assert board.coefficient.notna().sum() >= 2
    assert auto.score(test)["f1"] > 0.9
    auto.save(tmp_path / "auto")
    loaded, unlabelled = ck.AutoNLP.load(tmp_path / "auto"), test.remove_columns("label")
    assert loaded.predict(unlabelled) == auto.predict(test)
    np.testing.assert_array_equal(loaded.predict_proba(unlabelled), auto.predict_proba(test))
    pd.testing.assert_frame_equal(loaded.leaderboard(), board)

    stored = sorted((tmp_path / "store").rglob("record.json"))
    times = [path.stat().st_mtime_ns for path in stored]
    ck.AutoNLP(None, learners=2, epochs=2, store=tmp_path / "store", **small).fit(train)
    assert [path.stat().st_mtime_ns for path in sorted((tmp_path / "store").rglob("record.json"))] == times


def test_an_architecture_can_have_fewer_epochs_than_the_rest(reviews, small, tmp_path):
    task = Task.of(sample(reviews, 60), ck.AutoNLP(**small).config, 0, Store(tmp_path))
    for own, expected in ((None, 2), (1, 1), (5, 2)):
        learner = Learner(1, Architecture(name="capsule", epochs=own), vectors=task.config.resources.vectors)
        assert len(task.validation(learner, 2, 0, None).work(tmp_path)["probabilities"]) == expected


def test_one_learners_failure_is_reported_and_the_rest_are_stacked(reviews, small, tmp_path):
    settings = small | {"architectures": [str(tmp_path), "capsule"], "learners": 2, "epochs": 1}
    auto = ck.AutoNLP(None, **settings).fit(sample(reviews, 200))
    assert sorted(state.split(":")[0] for state in auto.leaderboard().state) == [*["cross-validated"] * 2, "failed"]
    assert "cannot load the model" in auto.notes[0]
    assert auto.accuracy(reviews) > 0.95


def test_when_time_runs_out_what_has_finished_is_stacked(reviews, small, monkeypatch):
    start, ticks, check = time.time(), itertools.count(), progress._check_time
    now = [start]

    def tick():  # every step of every loop takes a second
        now[0] = start + next(ticks)
        check()

    monkeypatch.setattr(progress, "_check_time", tick)
    for module in ("progress", "autonlp.search", "autonlp.model", "autonlp.task"):
        monkeypatch.setattr(
            f"carakit.{module}.time", type("Clock", (), {"time": lambda: now[0], "monotonic": lambda: now[0]})
        )
    auto = ck.AutoNLP(200, learners=12, **small).fit(sample(reviews, 300))
    states = auto.leaderboard().state.value_counts()
    assert now[0] - start <= 220
    assert states["cross-validated"] >= 2
    assert states["no time to screen"] >= 2
    assert auto.accuracy(reviews) > 0.95


def test_bad_input_gets_a_clear_error(reviews):
    with pytest.raises(ck.DataError, match="training needs two classes"):
        ck.AutoNLP().fit(with_columns(reviews, label=[0] * len(reviews)))
    with pytest.raises(ck.DataError, match="'positive' has 2 rows, too few for 3 folds"):
        ck.AutoNLP().fit(with_columns(reviews, label=[1, 1] + [0] * (len(reviews) - 2)))
    with pytest.raises(ck.OutOfTime, match="too short for any learner"):
        ck.AutoNLP(time_limit=1e-9).fit(reviews)
    with pytest.raises(ck.ModelError, match="call fit"):
        ck.AutoNLP().predict(reviews)
    with pytest.raises(ck.SettingsError, match="epochs"):
        ck.AutoNLP(epochs=11)
