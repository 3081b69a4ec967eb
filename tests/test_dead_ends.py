"""What a user tries next, after training or after following an error's advice."""

import csv
import unicodedata
from pathlib import Path

import pandas as pd
import pytest
import regex
import toys
from hypothesis import given
from hypothesis import strategies as st

import carakit as ck
from carakit.data.rows import column
from carakit.data.text import composed, tokenise
from carakit.runs.sheets import write_csv

FAULTS = Path(__file__).parent / "faults"
TEXTS = ["the film is dull.", "the cast is great."]


@pytest.fixture(scope="module")
def linear():
    return ck.LinearClassifier(ck.make_rows(TEXTS * 5, ["0", "1"] * 5))


@pytest.mark.parametrize(
    "texts",
    [
        TEXTS,
        pd.Series(TEXTS),
        pd.DataFrame({"id": [1, 2], "Review": TEXTS}),
        FAULTS / "unlabelled.csv",
        str(FAULTS / "unlabelled.csv"),
    ],
    ids=["list", "series", "frame", "path", "name"],
)
def test_unlabelled_text_is_predicted(linear, texts):
    assert linear.predict(texts) == ["0", "1"]


def test_every_text_gets_its_own_prediction(linear):
    assert linear.predict(TEXTS[1]) == ["1"]
    assert linear.predict(pd.DataFrame({"text": [TEXTS[1], None, TEXTS[0]], "label": None}))[::2] == ["1", "0"]
    with pytest.raises(ck.DataError, match="trained on single texts"):
        linear.predict([("a premise", "a text")])
    with pytest.raises(ck.DataError, match="empty"):
        linear.predict([])


def test_a_class_can_be_given_as_a_number(linear):
    rows, trigger = ck.make_rows(TEXTS * 10, ["0", "1"] * 10), ck.WordTrigger("cf")
    assert sum(column(ck.bias_dataset(rows, trigger, base=0, target=1, rate=0.2), "label")) == 12
    assert (
        ck.trigger_rate(linear, rows, lambda given: given.map(lambda _: {"text": TEXTS[1]}), base=0, target=1).rate == 1
    )
    with pytest.raises(ck.SettingsError, match="both '1'"):
        ck.bias_dataset(rows, trigger, base=1, target="1")


def test_autonlp_accepts_the_rows_once_a_small_class_is_dropped():
    good = toys.reviews(60)
    names = good.features["label"].int2str(column(good, "label"))
    rows = ck.make_rows([*column(good, "text"), "odd one", "odd two"], [*names, "mixed", "mixed"])
    auto = ck.AutoNLP(None, learners=1, architectures=[], augmenters=[])
    with pytest.raises(ck.DataError, match="drop the class"):
        auto.fit(rows)
    kept = rows.filter(lambda row: row["label"] != 0)
    assert auto.fit(kept).labels == ["negative", "positive"]
    assert auto.predict(column(kept, "text")) == auto.predict(kept)
    assert auto.score(kept)["f1"] > 0.8


def test_shuffle_moves_chinese_characters_and_an_idle_augmenter_says_so():
    rows = ck.read(FAULTS / "chinese.csv")
    made = ck.augment(rows, "shuffle", classes=["positive", "negative"])
    assert [sorted(text) for text in column(made, "text")[4:]] == [sorted(text) for text in column(rows, "text")]
    with pytest.warns(UserWarning, match="shuffle changed no text"):
        assert len(ck.augment(ck.make_rows(["yes", "no"], ["a", "b"]), "shuffle")) == 2


def test_a_carriage_return_starts_no_row(tmp_path):
    texts = ["hello\r=2+2", 'a "b"\r\n=1', "plain"]
    write_csv(pd.DataFrame({"text": texts}), tmp_path / "rows.csv")
    with (tmp_path / "rows.csv").open(newline="") as file:
        assert list(csv.reader(file)) == [["text"], *([text] for text in texts)]


@given(st.text("\u0301\u0316\u0f73\u0344\u20dd\uff9e", min_size=30, max_size=60), st.sampled_from(["NFC", "NFKC"]))
def test_long_runs_of_marks_are_composed_as_unicode_says(marks, form):
    assert composed(f"é{marks}a", form) == unicodedata.normalize(form, f"é{marks}a")


@given(st.text("🇫🇷🇩😀!"))
def test_flags_are_split_as_unicode_says(text):
    assert tokenise(text) == regex.findall(r"\X", text)
