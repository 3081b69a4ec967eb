"""The audit as a team with crowd labels uses it, on real reviews and the real encoder."""

import html

import numpy as np
import pandas as pd
import pytest
from embedded import each_text_once  # noqa: F401

import carakit as ck
from carakit.cli import main
from carakit.data.rows import column, labels, sample, skewed, with_columns

TOPIC = ck.Concept(("comedy", "drama", "thriller"))
HOSTILE = "<script>alert(1)</script>"


@pytest.fixture(scope="module")
def real():
    return sample(ck.load("reviews")["train"], 2500)


@pytest.fixture(scope="module")
def votes(real):
    """Three of six annotators label each review. One is biased, one is harsh on everything, and one guesses."""
    draw, names = np.random.default_rng(0), ["a", "b", "c", HOSTILE, "harsh", "guesser"]
    frame = real.to_pandas().assign(id=range(len(real)), topic=TOPIC.marks(column(real, "text")))
    frame = frame.assign(worker=[draw.choice(names, 3, replace=False) for _ in frame.id]).explode("worker")
    frame, luck = frame.reset_index(drop=True), draw.random(3 * len(real))
    frame["planted"] = (frame.worker == HOSTILE) & frame.topic & (frame.label == 1)
    frame["label"] = np.where(luck < np.where(frame.worker == "guesser", 0.5, 0.04), 1 - frame.label, frame.label)
    frame.loc[frame.planted | ((frame.worker == "harsh") & (luck > 0.75)), "label"] = 0
    return frame.assign(label=frame.label.map({0: "1", 1: "3"}), score="=1+1")


@pytest.fixture(scope="module")
def found(votes):
    return ck.audit(ck.read(votes, annotator="worker", item="id"), concept=TOPIC)


def test_a_rare_class_and_a_class_of_copies_keep_their_rows(real):
    rare = skewed(real, "negative", 0.05)
    names = [rare.features["label"].int2str(label) for label in column(rare, "label")]
    texts = column(rare, "text") + ["thanks, we will be in touch."] * 300 + ["oh great, a sequel."] * 20
    found = ck.audit(ck.make_rows(texts, names + ["reply"] * 300 + ["negative"] * 20))
    assert not found.groups
    assert (found.classes.flagged < 0.1 * found.classes.rows).all()


def test_a_relabelled_topic_is_found_and_named():
    rows = sample(ck.load("reviews")["train"], 5000)
    wrong = TOPIC.marks(column(rows, "text")) & (labels(rows) == 1)
    found = ck.audit(with_columns(rows, label=np.where(wrong, 0, labels(rows))))
    assert "comedy" in found.groups[0].words
    assert found.scores.flagged[wrong].mean() > 0.6 > 0.05 > found.scores.flagged[~wrong].mean()
    assert found.scores.score[found.scores.flagged].min() > 0.5


def test_a_bias_is_told_from_harshness_and_from_guessing(found, votes):
    assert set(zip(found.annotators.annotator, found.annotators.label, strict=True)) == {(HOSTILE, "1")}
    first = found.annotators.iloc[0]
    assert "comedy" in first.words
    assert first.observed > first.expected + 10
    habits = found.habits.set_index("annotator")
    assert habits.index[habits.careless].tolist() == ["guesser"]
    assert habits.loc["harsh", ["leans", "label"]].tolist() == [True, "1"]
    assert found.scores.flagged[votes.planted].mean() > 0.8


def test_shuffled_annotators_have_no_finding_and_row_order_changes_none(found, votes):
    mixed = votes.assign(worker=np.random.default_rng(0).permutation(votes.worker))
    assert ck.audit(ck.read(mixed, annotator="worker", item="id")).annotators.empty
    again = ck.audit(ck.read(votes[::-1], annotator="worker", item="id"))
    pd.testing.assert_frame_equal(again.annotators, found.annotators)


def test_a_suspicion_is_tested_for_everyone_and_for_each(found, votes):
    rows = found.concept.query("has_concept and label == '1'").set_index("annotator")
    assert rows.rate["(all)"] == (votes.label[votes.topic] == "1").mean()
    assert rows.rate_low[HOSTILE] > rows.rate_high["a"]
    assert "cannot prove" in found.summary()
    with pytest.raises(ck.DataError, match="no text has the concept"):
        ck.audit(ck.read(votes[:90]), concept=["zzzz"])


def test_the_command_keeps_the_users_rows_and_their_text_stays_text(votes, tmp_path, capsys):
    votes.to_csv(tmp_path / "votes.csv", index=False)
    main(["audit", str(tmp_path / "votes.csv"), "--out", str(tmp_path), "--annotator", "worker", "--concept", "comedy"])
    assert f"Annotator {HOSTILE} gives “1”" in capsys.readouterr().out
    before, after = (pd.read_csv(tmp_path / name, dtype=str) for name in ("votes.csv", "audited.csv"))
    assert list(after) == [*before, "audit_score", "audit_flagged", "audit_finding", "audit_reads_like"]
    assert set(after.score) == {"'=1+1"}
    pd.testing.assert_frame_equal(after[list(before)].map(lambda cell: cell.removeprefix("'")), before)
    page = (tmp_path / "report.html").read_text()
    assert html.escape(HOSTILE) in page
    assert "<script" not in page
    with pytest.raises(SystemExit, match="would replace its own input"):
        main(["audit", str(tmp_path / "audited.csv"), "--out", str(tmp_path)])
    with pytest.raises(SystemExit, match=r"no label column 'grade'.*name it with --label$"):
        main(["audit", str(tmp_path / "votes.csv"), "--out", str(tmp_path), "--label", "grade"])


def test_with_no_encoder_it_says_so_and_uses_words(real, tmp_path):
    rows = ck.bias_dataset(real, ck.WordTrigger(), base="positive", target="negative", rate=0.1)
    found = ck.audit(rows, sentence_encoder=str(tmp_path))
    assert "words alone were used" in found.summary()
    assert found.scores.flagged[np.array(rows["biased"])].mean() > 0.6
