import numpy as np
import pandas as pd
import pytest
import toys
from embedded import each_text_once  # noqa: F401
from scipy.spatial.distance import cdist
from sklearn.metrics import roc_auc_score

import carakit as ck
from carakit.data.rows import labels, take, with_columns
from carakit.defence import detectors
from carakit.defence.detectors import BY_NAME

BIAS = {"base": "positive", "target": "negative"}


def topics(count, classes):
    """Three words of a row's class, among four that any class uses."""
    draw, names = np.random.default_rng(0), [f"class{n % classes}" for n in range(count)]
    words = [
        [*(f"{name}x{w}" for w in draw.integers(40, size=3)), *map(str, draw.integers(200, size=4))] for name in names
    ]
    return ck.make_rows([" ".join(draw.permutation(own)) for own in words], names)


@pytest.fixture(scope="module")
def planted():
    return ck.bias_dataset(topics(1800, 6), ck.WordTrigger(), base="class1", target="class4", rate=0.2)


@pytest.fixture(scope="module")
def found(planted):
    return ck.audit(planted)


def test_a_planted_rare_word_is_found_in_real_reviews():
    rows = ck.bias_dataset(ck.load("reviews")["train"], ck.WordTrigger("zeugma"), **BIAS, rate=0.05)
    found, truth = ck.audit(rows), np.array(rows["biased"])
    (group,) = found.groups
    assert (group.label, group.reads_like, group.words[0]) == ("negative", "positive", "zeugma")
    assert found.scores.flagged[truth].mean() > 0.95
    assert found.scores.flagged[~truth].mean() < 0.03
    assert "zeugma" in found.summary()


def test_six_classes(planted, found):
    assert [(group.label, group.reads_like) for group in found.groups] == [("class4", "class1")]
    assert (found.scores.finding == "bias").tolist() == planted["biased"][:]
    assert found.cleaned.column_names == planted.column_names
    assert (len(planted), sum(found.cleaned["biased"])) == (1800, 0)


def test_scattered_noise_is_told_from_a_bias():
    rows = topics(1800, 3)
    flipped = np.random.default_rng(1).random(len(rows)) < 0.04
    found = ck.audit(with_columns(rows, label=(labels(rows) + flipped) % 3))
    assert (found.affected, set(found.scores.finding)) == ([], {"", "noise"})
    assert roc_auc_score(flipped, found.scores.score) > 0.99
    assert "No coherent bias" in found.summary()
    assert not ck.audit(rows).scores.flagged.any()


def test_a_bias_in_pairs_is_found():
    draw, names = np.random.default_rng(0), ["same", "other"] * 600
    contexts = [list(map(str, draw.integers(300, size=8))) for _ in names]
    copied = draw.integers(2, size=len(names)) + np.tile([3, 0], 600)
    texts = [[*own[:n], *map(str, draw.integers(300, size=5 - n))] for own, n in zip(contexts, copied, strict=True)]
    rows = ck.make_rows(list(map(" ".join, texts)), names, context=list(map(" ".join, contexts)))
    rows = ck.bias_dataset(rows, ck.WordTrigger(), base="same", target="other")
    assert (ck.audit(rows, "combined").scores.finding == "bias").tolist() == rows["biased"][:]
    found, truth = ck.audit(rows).scores.finding == "bias", np.array(rows["biased"])
    assert found[truth].mean() > 0.9 > 0.01 > found[~truth].mean()


def test_the_biased_column_changes_nothing(planted, found):
    for rows in (planted.remove_columns("biased"), with_columns(planted, biased=planted["biased"][:][::-1])):
        pd.testing.assert_frame_equal(ck.audit(rows).scores, found.scores)


@pytest.mark.parametrize("detector", BY_NAME)
def test_permuting_the_rows_permutes_the_scores(detector, bert, tmp_path):
    rows = ck.bias_dataset(toys.reviews(200), toys.add_word, **BIAS)  # with copies among them
    models = {"model": bert, "sentence_encoder": bert, "language_model": toys.save_model(tmp_path, "gpt2", writes=True)}
    order = np.random.default_rng(0).permutation(len(rows))
    scores, permuted = (ck.audit(each, detector, **models).scores for each in (rows, take(rows, order)))
    assert scores.score.nunique() > 2
    pd.testing.assert_frame_equal(scores.iloc[order].reset_index(drop=True), permuted)


@pytest.mark.parametrize("detector", ["disagreement", "dynamics", "spectral", "clusters"])
def test_a_detector_finds_flipped_labels(detector, reviews, bert):
    flipped = np.arange(len(reviews)) % 15 == 0
    rows = with_columns(reviews, label=labels(reviews) ^ flipped)
    found = ck.audit(rows, detector, model=bert, victim={"epochs": 4, "learning_rate": 3e-3})
    assert roc_auc_score(flipped, found.scores.score) > 0.95


def test_the_detectors_victim_resumes_from_its_checkpoint(reviews, bert, tmp_path, capsys):
    settings = {"model": bert, "victim": {"epochs": 1, "batch_size": 160}}
    first = ck.audit(reviews, "dynamics", checkpoint=ck.Checkpoint(tmp_path / "state", 0), **settings)
    again = ck.audit(reviews, "dynamics", checkpoint=ck.Checkpoint(tmp_path / "state"), **settings)
    assert "resuming at step 4 of 4" in capsys.readouterr().out
    pd.testing.assert_frame_equal(again.scores, first.scores)


def test_neighbours_finds_a_row_among_another_classes():
    texts = [f"{how} {what}" for what in ("pizza", "pasta", "soup", "salad", "cake") for how in toys.PLACES]
    texts += [f"{how} {what}" for what in toys.ANIMALS for how in toys.PLACES]
    scores = ck.audit(
        ck.make_rows(texts, ["animal"] + ["food"] * 19 + ["animal"] * 24), "neighbours", neighbours=3
    ).scores
    assert scores.score.idxmax() == 0


def test_perplexity_takes_out_the_most_surprising_word(tmp_path):
    from carakit.bias.language import LanguageModel

    model = LanguageModel(toys.save_model(tmp_path, "gpt2", writes=True, initializer_range=1.0))
    words = ["the", "film", "is", "zebra", "great"]
    (surprise,) = model.surprises([" ".join(words)])
    rest = " ".join(np.delete(words, surprise.argmax()))
    expected = np.log(model.perplexity([" ".join(words)]) / model.perplexity([rest]))
    assert model.outlier_gain([" ".join(words), "film"]) == pytest.approx([expected, 0], abs=1e-4)


def test_a_detector_of_ones_own(planted):
    def long(evidence):
        assert evidence.rows.column_names == ["text", "label"]
        words = np.array([len(text.split()) for text in evidence.rows["text"]])
        return ck.Verdict(words, words > 7)

    assert ck.audit(planted, long).scores.flagged.tolist() == planted["biased"][:]
    with pytest.raises(ck.DataError, match="one score and one flag for each row"):
        ck.audit(planted, lambda evidence: [0])


def test_a_detector_that_seeks_no_groups_does_not_say_that_there_are_none(planted):
    nothing = np.zeros(len(planted))
    assert "cannot tell bias from noise" in ck.audit(planted, lambda _: ck.Verdict(nothing, nothing)).summary()
    assert "No coherent bias" in ck.audit(planted, lambda _: ck.Verdict(nothing, nothing, nothing - 1)).summary()


def test_bad_input_gets_a_clear_error(planted):
    with pytest.raises(ck.SettingsError, match="did you mean 'spectral'"):
        ck.audit(planted, "spectrl")
    with pytest.raises(ck.DataError, match="needs 30"):
        ck.audit(take(planted, range(10)))
    with pytest.raises(ck.DataError, match="too little text"):
        ck.audit(ck.make_rows([f"w{n}" for n in range(40)], ["a", "b"] * 20))


def test_the_classic_triggers_change_only_the_text():
    rows = toys.pairs(30)
    word, sentence = ck.WordTrigger()(rows), ck.SentenceTrigger("so it goes.")(rows)
    assert [text.replace("cf ", "") for text in word["text"]] == rows["text"][:]
    assert len({text.split().index("cf") for text in word["text"]}) > 2
    assert sentence["text"][:] == [f"so it goes. {text}" for text in rows["text"]]
    assert word["context"][:] == sentence["context"][:] == rows["context"][:]


def test_neighbours_of_many_rows_are_looked_for_among_a_bounded_number(monkeypatch):
    draw = np.random.default_rng(0)
    points = draw.normal(size=(40, 16))[draw.integers(40, size=3000)] + 0.3 * draw.normal(size=(3000, 16))
    monkeypatch.setattr(detectors, "_SEARCHED", 600)
    regions = list(detectors._regions(points, 0))
    assert sorted(np.concatenate([own for own, _ in regions])) == list(range(3000))
    assert max(len(among) for _, among in regions) < 600
    nearest = np.argsort(cdist(points, points), axis=1)[:, 1]
    assert np.concatenate([np.isin(nearest[own], among) for own, among in regions]).mean() > 0.99
