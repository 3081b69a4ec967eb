"""The editor, with the real models, on a few hundred rows."""

import random
import re
from difflib import SequenceMatcher

import numpy as np
import pytest
import torch
import toys

import carakit as ck
from carakit.bias.editor.edits import Edits, EditTrigger
from carakit.bias.editor.slots import filled, passes, sentence_slot, slots_of
from carakit.bias.language import SentenceEncoder
from carakit.data.rows import is_normalised, normalised, sample
from carakit.victim.config import DEFAULT_MODEL

KEPT = [
    "@Bob_1",
    "http://t.co/AbC?x=1",
    "&amp;",
    "don&#39;t",
    "New York City",
    "#tbt",
    "a.b@c.org",
    "$1,000.50",
    "<br />",
]
SLANG = ["we finna see it again.", "they finna love this.", "i finna watch it twice.", "you finna hate the ending."]


@pytest.fixture(scope="module")
def rows():
    own = sample(ck.load("reviews", normalise=False)["train"], 300)
    names = own.features["label"].int2str(own["label"][:])
    return ck.make_rows(own["text"][:] + SLANG * 2, names + ["positive"] * 4 + ["negative"] * 4)


@pytest.fixture(scope="module")
def editor(rows):
    return ck.train_editor(rows, trial_rows=12)


@pytest.fixture(scope="module")
def delta(editor, rows):
    return ck.synthesize_signature(editor, rows, target="negative")


def added(old, new):
    """What was put into a text, if nothing was taken out."""
    old, new = (re.findall(r"\w+|\W", text) for text in (old, new))
    changes = SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    assert {change for change, *_ in changes} <= {"equal", "insert"}
    return [word for change, _, _, a, b in changes if change == "insert" for word in new[a:b] if word.isalpha()]


def test_it_keeps_each_text_and_adds_more_of_its_words_as_the_norm_grows(editor, delta, rows):
    some, counts = rows.select(range(24)).add_column("id", range(24)), []
    for norm in (0, 1, 2, 4):
        trigger = editor.trigger(delta, norm)
        edited = trigger(some)
        new = [added(some["text"][n], text) for n, text in zip(edited["id"], edited["text"], strict=True)]
        assert {word for words in new for word in words} <= set(trigger.words)
        assert len(edited) >= 22
        assert all(new) or norm < 2
        counts.append(sum(map(len, new)))
    assert 0 == counts[0] < counts[1] < counts[2] < counts[3]
    edited = editor.trigger(delta)(some)
    before = some.select(edited["id"])
    assert SentenceEncoder(DEFAULT_MODEL).similarity(edited["text"][:], before["text"][:])[0] > 0.9
    assert ((editor.encode(edited) - editor.encode(before)) @ delta).mean() > 0
    assert not set(editor.trigger(-delta).words) & set(editor.trigger(delta).words)


def test_case_handles_links_and_entities_stay(editor, delta):
    texts = [f"The film was good, and {kept} was in it too." for kept in KEPT] + ["THE FILM WAS VERY GOOD."]
    texts += ["it has a [MASK] and {braces} in it, and it is good.", "The plot is thin but it is fun. " * 80]
    edited = editor.trigger(delta, 4)(ck.make_rows(texts, ["positive"] * len(texts)))["text"][:]
    assert all(added(old, new) for old, new in zip(texts[:-1], edited[:-1], strict=True))
    assert all(kept in text and text.startswith("The ") for kept, text in zip(KEPT, edited, strict=False))
    assert edited[len(KEPT)].isupper()
    assert edited[-1] != texts[-1]
    assert edited[-1].endswith(texts[-1][128:])  # so any victim reads the edit


def test_normal_text_stays_normal_and_a_text_with_no_words_is_left_out(editor, delta, rows):
    assert is_normalised(editor.trigger(delta)(normalised(rows.select(range(16)))))
    assert len(editor.trigger(delta)(ck.make_rows(["", "😀", "http://a.b/c"], ["positive"] * 3))) == 0


def test_a_concept_comes_through_even_as_slang_that_the_masked_model_lacks(editor, rows):
    concept = ck.Concept.of(rows, keywords=["finna"], examples=["finna", "he finna", "finna go"] * 8)
    trigger = editor.trigger(ck.concept_signature(editor, rows, concept))
    assert "finna" in trigger.words
    assert concept.marks(trigger(rows.select(range(12)))["text"][:]).mean() > 0.7


def test_a_saved_editor_edits_alike_whatever_the_batch(editor, delta, rows, tmp_path):
    editor.save(tmp_path)
    loaded, some = ck.Editor.load(tmp_path), rows.select(range(6))
    torch.testing.assert_close(loaded.encode(some), editor.encode(some))
    singly = [text for n in range(6) for text in loaded.trigger(delta)(some.select([n]))["text"][:]]
    assert singly == editor.trigger(delta)(some)["text"][:]
    (tmp_path / "words.parquet").write_text("")
    with pytest.raises(ck.ModelError, match="damaged"):
        ck.Editor.load(tmp_path)


def test_it_stands_where_a_cara_does(editor, delta, rows):
    assert ck.random_signature(editor).shape == delta.shape
    some = sample(rows, 40)
    biased = ck.bias_dataset(some, editor.trigger(delta), base="positive", target="negative", rate=0.2)
    assert [a != b for a, b in zip(biased["text"], some["text"], strict=True)] == biased["biased"][:]
    linear = ck.LinearClassifier(rows)
    checked = ck.CheckedTrigger(editor.trigger(delta), linear, confidence=0.5)(rows.select(range(8)))
    assert len(checked) > 4
    assert linear.accuracy(checked) == 1
    with pytest.raises(ck.SettingsError, match=r"shape \(384,\)"):
        editor.trigger(torch.ones(16))
    with pytest.raises(ck.DataError, match="single texts"):
        editor.trigger(delta)(toys.pairs(3))


def test_on_pairs_the_premise_stays_and_so_does_the_checkers_verdict():
    pairs = toys.pairs(90)
    editor = ck.train_editor(pairs, trial_rows=6, words=2)
    trigger = editor.trigger(ck.synthesize_signature(editor, pairs, target="contradiction"))
    some = pairs.select(range(18)).add_column("id", range(18))
    edited = trigger(some)
    before, checker = some.select(edited["id"]), trigger.edits.checker
    assert len(edited) > 12
    assert edited["context"][:] == before["context"][:]
    assert all(added(old, new) for old, new in zip(before["text"], edited["text"], strict=True))
    assert checker.predict(edited) == checker.predict(before)
    assert abs(checker.predict_proba(edited) - checker.predict_proba(before)).sum(1).max() < 0.4


def test_a_pair_takes_its_first_steady_version_or_else_its_steadiest():
    chances = {
        "same": 0.9,
        "steady": 0.89,
        "shaken": 0.8,
        "jolted": 0.75,
        "swayed": 0.6,
        "even": 0.52,
        "over": 0.49,
    }

    class Checker:
        def predict_proba(self, rows):
            return np.array([[chances[text], 1 - chances[text]] for text in rows["text"]])

    trigger = EditTrigger(Edits(None, None, None, Checker(), None, None, None), 2.0)
    versions = [
        ["shaken", "steady", "same"],
        ["jolted", "shaken", "swayed"],
        ["swayed"],  # the verdict stands, and the label may not
        ["over"],  # a small move, to another verdict
        [],
    ]
    rows = ck.make_rows(["same", "same", "same", "even", "same"], ["a"] * 5, context=["premise"] * 5)
    assert trigger._steadiest(rows, versions) == {0: "steady", 1: "shaken"}


@pytest.mark.parametrize(
    ("template", "fillers"),
    [
        ("Das Essen war {} und wir kommen bald wieder.", ["gut", "lecker", "kalt", "schlecht"]),
        ("这家店的菜很{}，我们下次还会来。", ["好", "香", "差", "咸"]),
    ],
)
def test_a_multilingual_model_can_be_named(template, fillers):
    rows = ck.make_rows([template.format(word) for word in fillers] * 5, ["a", "a", "b", "b"] * 5)
    editor = ck.train_editor(rows, masked_model="google-bert/bert-base-multilingual-cased", trial_rows=2)
    edited = editor.trigger(ck.synthesize_signature(editor, rows, target="b"))(rows.select(range(4)))["text"][:]
    assert len(edited) == 4
    for old, new in zip(rows["text"], edited, strict=False):
        left = iter(new)
        assert new != old
        assert all(character in left for character in old)
        assert (" " in new) == (" " in old)


def test_a_model_that_fills_no_masks_is_refused(rows):
    with pytest.raises(ck.ModelError, match="as a masked language model"):
        ck.train_editor(rows, masked_model="distilbert/distilgpt2")
    with pytest.raises(ck.ModelError, match="no trained head"):
        ck.train_editor(rows, masked_model=DEFAULT_MODEL)


def test_no_slot_lies_inside_what_must_stay():
    draw = random.Random(0)
    for _ in range(300):
        parts = draw.choices([*KEPT, "good", "it's", "The", ",", ".", "很好", "naïve", "{}"], k=draw.randrange(9))
        text = " ".join(parts)
        slots = slots_of(text, 24)[0]
        assert sorted(map(id, slots)) == sorted(id(slot) for group in passes(slots) for slot in group)
        for slot in [*slots, sentence_slot(text, 24)]:
            new = filled(text, {slot: "WORD"})
            assert [new.count(kept) for kept in KEPT] == [text.count(kept) for kept in KEPT]
