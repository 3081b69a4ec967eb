from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from carakit.data.holdout import cut_holdout
from carakit.data.rows import label_names, make_rows, with_columns
from carakit.errors import DataError, SettingsError


def distinct(**sizes):
    labels = [name for name, size in sizes.items() for _ in range(size)]
    return make_rows([f"row {n}" for n in range(len(labels))], labels)


def sizes(rows):
    return Counter(label_names(rows)[number] for number in rows["label"])


def test_each_class_gives_its_share_and_keeps_a_training_row():
    rest, holdout = cut_holdout(distinct(common=1000, some=40, two=2, one=1))
    assert sizes(holdout) == {"common": 150, "some": 6, "two": 1}
    assert sizes(rest) == {"common": 850, "some": 34, "two": 1, "one": 1}
    assert sizes(cut_holdout(distinct(a=3, b=3), share=0.99)[0]) == {"a": 1, "b": 1}


def test_order_and_columns_are_kept_and_the_seed_decides():
    rows = with_columns(distinct(a=50, b=50), place=range(100))
    rest, holdout = cut_holdout(rows, seed=1)
    assert rest.features == holdout.features == rows.features
    assert list(holdout["place"]) == sorted(holdout["place"])
    assert list(rest["place"]) == sorted(set(range(100)) - set(holdout["place"]))
    assert holdout.to_dict() == cut_holdout(rows, seed=1)[1].to_dict() != cut_holdout(rows, seed=2)[1].to_dict()


def test_duplicates_stay_together_whatever_their_spelling_or_label():
    texts = [form.format(n) for n in range(100) for form in ("It's late, {}!", "it 's  LATE , {} !")]
    rest, holdout = cut_holdout(make_rows(texts, ["a", "b"] * 100))
    assert sizes(holdout) == {"a": 15, "b": 15}
    held = {texts.index(text) // 2 for text in holdout["text"]}
    assert held.isdisjoint(texts.index(text) // 2 for text in rest["text"])


def test_pairs_are_duplicates_only_if_both_texts_are():
    contexts = [f"premise {n // 2}" for n in range(40)]
    rest, holdout = cut_holdout(make_rows(["same"] * 40, ["a"] * 40, context=contexts), share=0.5)
    assert len(holdout) == 20
    assert set(holdout["context"]).isdisjoint(rest["context"])


@pytest.mark.parametrize("seed", range(5))
def test_a_text_repeated_very_often_does_not_swamp_the_holdout(seed):
    rows = make_rows(["thanks"] * 80 + [f"row {n}" for n in range(20)], ["a"] * 100)
    assert len(cut_holdout(rows, seed=seed)[1]) == 15


@settings(derandomize=True, database=None, deadline=None, max_examples=100)
@given(st.lists(st.tuples(st.integers(0, 15), st.sampled_from("aaaabbcde")), max_size=40), st.floats(0.01, 0.99))
def test_the_guarantees_hold_for_any_rows(drawn, share):
    drawn = [*drawn, (98, "z"), (99, "z")]
    rest, holdout = cut_holdout(make_rows([str(n) for n, _ in drawn], [label for _, label in drawn]), share)
    assert sizes(rest) + sizes(holdout) == Counter(label for _, label in drawn)
    assert set(rest["text"]).isdisjoint(holdout["text"])
    assert set(sizes(rest)) == {label for _, label in drawn}
    for name in set(sizes(rest)) - set(sizes(holdout)):
        texts = {n for n, label in drawn if label == name}
        shared = {n for n, label in drawn if label != name}
        assert len(texts) == 1 or texts <= shared


def test_too_few_distinct_rows():
    with pytest.raises(DataError, match=r"too few distinct rows \(2\).*dev file"):
        cut_holdout(make_rows(["Yes", "yes", "no"], ["a", "a", "b"]))


@pytest.mark.parametrize("option", [{"share": 0}, {"share": 15}, {"share": float("nan")}, {"seed": -1}])
def test_bad_arguments_are_named(option):
    with pytest.raises(SettingsError, match=next(iter(option))):
        cut_holdout(distinct(a=5, b=5), **option)
