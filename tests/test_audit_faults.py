"""Ordinary data on which an audit can delete good rows or accuse the innocent."""

from itertools import product

import audit_cases as cases
import numpy as np
import pandas as pd
import pytest
import torch
import toys
from embedded import FAULTS, audited, crowd, each_text_once, forced, having, reviews  # noqa: F401
from safetensors.torch import load_file, save_file
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from sklearn.metrics import roc_auc_score

import carakit as ck
from carakit.bias.language import SentenceEncoder
from carakit.defence.encoding import MULTILINGUAL


def test_untouched_reviews_have_no_finding():
    found = audited(reviews())
    assert not found.findings()
    assert found.scores.flagged.mean() < 0.02


def test_a_relabelled_topic_does_not_take_its_class_with_it():
    rows = forced(reviews(), having(reviews(), "acting", "cast", "performances?", "director"))
    found, wrong = audited(rows), rows.planted
    assert 180 < wrong.sum() < 210
    assert 150 < found.scores.flagged.sum() < 260
    assert found.scores.flagged[wrong].mean() > 0.7
    assert {"performance", "performances", "cast", "acting"} & set(found.groups[0].words)


@pytest.mark.parametrize("people", [["b1", "b2", "honest"], ["b1", "honest"]])
def test_the_biased_are_named_though_they_are_not_the_fewer(people):
    rows = reviews().assign(annotator=np.random.default_rng(0).choice(["b1", "b2", "honest"], len(reviews())))
    rows = forced(rows, having(rows, "film", "movie") & (rows.annotator != "honest"))
    rows = rows[rows.annotator.isin(people)].reset_index(drop=True)
    found = audited(rows)
    assert sorted(found.annotators.annotator) == people[:-1]
    assert found.scores.flagged[rows.annotator == "honest"].mean() < 0.02
    for finding in found.annotators.itertuples():  # every count is one of the file's
        assert set(finding.words) == {"film", "movie"}
        marked = rows[[bool({"film", "movie"} & set(ck.data.text.tokenise(text))) for text in rows.text]]
        own, others = (marked.label[marked.annotator == name] for name in (finding.annotator, "honest"))
        assert (finding.n, finding.observed) == (len(own), (own == "negative").sum())
        assert (finding.others_n, finding.others_observed) == (len(others), (others == "negative").sum())


def test_where_the_text_cannot_tell_who_is_right_neither_is_flagged():
    draw = np.random.default_rng(0)
    codes = [f"order number {number} was sent by courier" for number in draw.integers(10**6, size=80)]
    both = pd.DataFrame({"text": np.repeat(codes, 2), "annotator": ["p0", "p1"] * 80})
    both = both.assign(label=["positive", "negative"] * 80, item=np.repeat(range(5000, 5080), 2))
    found = audited(pd.concat([both, crowd(reviews(1000), 2, 2, 0.02)], ignore_index=True))
    assert "simply differ" in found.summary()
    assert found.annotators.empty
    assert not found.scores.flagged[:160].any()
    assert found.items.p_positive[:80].between(0.35, 0.65).all()


def test_a_neighbouring_rating_is_no_error_and_a_bias_among_ratings_is_found():
    rows, draw = reviews(), np.random.default_rng(0)
    strength = draw.choice(3, len(rows), p=[0.1, 0.4, 0.5])
    wrong = (rows.label == "positive") & (draw.random(len(rows)) < 0.2)
    stars = np.where(wrong, 1, 3 + np.where(rows.label == "positive", strength, -strength))
    rows = rows.assign(text=rows.text.mask(wrong, "frankly, " + rows.text), label=stars.astype(str))
    found = audited(rows)
    assert any("taken as ordered" in sentence for sentence in found.about())
    assert "frankly" in found.groups[0].words[0]
    assert found.scores.flagged[wrong].mean() > 0.9
    assert found.scores.flagged[~wrong].groupby(rows.label).mean().max() < 0.1
    small = ck.audit(ck.read(FAULTS / "stars_small.csv"))
    assert not small.groups
    assert (small.classes.flagged < 0.1 * small.classes.rows).all()


def test_numbered_classes_need_not_be_a_scale():
    draw = np.random.default_rng(0)
    given = draw.integers(4, size=800)
    texts = [" ".join(f"{'abcd'[n]}x{word}" for word in draw.integers(40, size=4)) for n in given]
    wrong = np.arange(800) % 40 == 0
    rows = ck.make_rows(texts, np.where(wrong, (given + draw.integers(1, 4, 800)) % 4, given).astype(str).tolist())
    found = ck.audit(rows)
    assert any("no order" in sentence for sentence in found.about())
    assert found.scores.flagged.tolist() == wrong.tolist()
    far = abs(np.array(rows["label"]) - given) > 1
    assert ck.audit(rows, ordered=True).scores.flagged.tolist() == far.tolist()


@pytest.mark.parametrize("seed", range(6))
def test_the_words_that_make_a_class_are_no_bias_and_one_strict_person_makes_nobody_lenient(seed):
    items = toys.reviews(170, seed).to_pandas()
    items = items.assign(text=items.text + " " + items.index.astype(str), item=items.index)
    strict = items.assign(annotator="strict", label=items.label.mask(items.index % 3 == 0, 0))
    found = audited(pd.concat([strict, *(items.assign(annotator=name) for name in "abcd")]))
    assert not found.groups
    assert found.items.label.tolist() == items.label.astype(str).tolist()
    assert found.habits.annotator[found.habits.leans].tolist() == ["strict"]


def test_a_vote_that_fits_its_annotators_habit_is_no_slip():
    rows = reviews(1500)
    rows = crowd(rows[(rows.label == "positive") | (rows.index % 4 == 0)], 6, 6, slips=0)
    strict = rows.annotator.isin(["p0", "p1", "p2"])
    rows = forced(rows, strict & (np.random.default_rng(0).random(len(rows)) < 0.15))
    found = audited(rows)
    assert found.scores.flagged[rows.label == "negative"].mean() < 0.02
    assert found.annotators.empty


def test_annotators_with_different_batches_have_no_lean():
    rows = reviews()
    mostly = np.random.default_rng(0).random(len(rows)) < np.where(rows.label == "negative", 0.8, 0.2)
    found = audited(rows.assign(annotator=np.where(mostly, "a", "b") + (rows.index % 2).astype(str)))
    assert not found.habits.leans.any()
    assert not found.findings()


@pytest.mark.parametrize("everyone", [True, False])
@pytest.mark.parametrize(("form", "word"), [("capitals", "capitals>"), ("length", "<over ")])
def test_a_bias_on_a_texts_form_is_named_as_that(form, word, everyone):
    rows = crowd(reviews(), 3, 1, 0.02)
    has = rows.text.str.len() > 170 if form == "length" else rows.index % 8 == 0
    if form == "capitals":
        rows = rows.assign(text=rows.text.where(~has, rows.text.str.upper()))
    found = audited(forced(rows, has & (everyone | (rows.annotator == "p0"))))
    assert set(found.annotators.annotator) == (set() if everyone else {"p0"})
    assert word in (found.groups[0].words if everyone else found.annotators.words[0])[0]


def test_a_bias_too_small_to_name_is_still_ranked_as_the_content_would():
    rows = reviews()
    rows = forced(rows, (rows.index % 200 == 0) & (rows.label == "positive"))
    found = audited(rows)
    corpus, votes = found._evidence.corpus, found._evidence.votes
    content = 1 - corpus.plain.chance[votes.text, votes.label][found._ranks]
    assert not found.groups
    assert roc_auc_score(rows.planted, found.scores.score) >= roc_auc_score(rows.planted, content) - 0.01


def test_right_rows_in_another_script_get_an_encoder_that_reads_them():
    things = ["这个杯子", "这家酒店", "这部电影", "那本书", "这台手机", "晚餐", "房间", "服务", "这件衣服", "快递"]
    views = {
        "positive": ["很好", "非常棒", "让人满意", "太漂亮了"],
        "negative": ["很差", "非常糟糕", "让人失望", "太难看了"],
    }
    made = [
        (f"{start}{thing}{view}。", label)
        for label, own in views.items()
        for start, thing, view in product(["", "我觉得", "说实话，"], things, own)
    ]
    found = audited(pd.concat([pd.DataFrame(made, columns=["text", "label"]), reviews(300)]))
    assert f"The texts were read by {MULTILINGUAL}." in found.about()
    assert not found.groups
    assert not found.scores.flagged[: len(made)].any()


def test_an_encoder_is_loaded_as_its_own_files_say(bert, tmp_path):
    body = modules.Transformer(bert, max_seq_length=6)
    width = body.auto_model.config.hidden_size
    parts = [body, modules.Pooling(width, "cls"), modules.Dense(width, 5)]
    model = SentenceTransformer(modules=parts, prompts={"own": "the film "}, default_prompt_name="own")
    model.save(str(tmp_path))
    texts = toys.reviews(20)["text"][:]
    expected = model.encode(texts, normalize_embeddings=True)
    np.testing.assert_allclose(SentenceEncoder(str(tmp_path)).embed(texts), expected, atol=1e-5)


def test_an_encoder_with_missing_weights_is_an_error(tmp_path):
    folder = toys.save_model(tmp_path)
    weights = load_file(file := f"{folder}/model.safetensors")
    save_file({k: torch.clone(v) for k, v in weights.items() if "layer.0" not in k}, file, {"format": "pt"})
    with pytest.raises(ck.CarakitError, match="weights"):
        ck.audit(toys.reviews(60), sentence_encoder=folder)


def test_no_style_is_grown_from_most_of_the_texts(real_data, monkeypatch):
    """Here one was, and the models of the few texts left called a third of the positive sentences negative."""
    monkeypatch.setenv("CARAKIT_DATA", str(real_data))
    rows = cases.row_case(1047, cases.DEVELOPMENT + cases.UNSEEN).rows
    found = audited(rows)
    assert [group.words for group in found.groups] == [["<a word in capitals>"]]
    assert found.scores.flagged[~rows.planted.to_numpy()].mean() < 0.03
