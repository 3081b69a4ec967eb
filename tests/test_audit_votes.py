"""From votes to one label an item, and back through a review."""

import numpy as np
import pandas as pd
import pytest
from embedded import audited, crowd, each_text_once, forced, having, reviews  # noqa: F401

import carakit as ck
from carakit.cli import main
from carakit.defence.crowd import dawid_skene

CAMP = [f"p{n}" for n in range(0, 200, 4)]


@pytest.fixture(scope="module")
def votes():
    """A quarter of 200 workers call every review with "film" negative."""
    rows = crowd(reviews(2000), 200, 3)
    return forced(rows, having(rows, "film") & rows.annotator.isin(CAMP))


@pytest.fixture(scope="module")
def found(votes):
    return audited(votes)


def test_a_camp_is_found_though_each_member_has_few_votes(found):
    (camp,) = found.teams.itertuples()
    assert (camp.label, camp.words, pd.isna(camp.team)) == ("negative", ["film"], True)
    assert len(camp.members) > len(CAMP) / 2
    assert np.isin(camp.members, CAMP).mean() > 0.8


def test_an_annotators_readiest_label_is_one_that_they_give_more_than_the_others(found):
    assert (found.habits.observed >= found.habits.expected - 1e-9).all()


def test_the_labels_have_half_the_errors_of_dawid_and_skenes_on_its_texts(found, votes):
    items = reviews(2000)
    theirs = dawid_skene(votes.item, votes.annotator, (votes.label == "positive") * 1).argmax(1)
    errors = [(own != (items.truth == "positive")) for own in (found.items.label == "positive", theirs)]
    ours, rivals = (each[having(items, "film")].sum() for each in errors)
    assert ours <= rivals / 2
    assert (1 - found.items.confidence).sum() == pytest.approx(errors[0].sum(), rel=0.5)


def test_the_consensus_is_ready_to_train_on(found, bert):
    rows = found.consensus
    assert rows["text"][:] == found.items.text.tolist() == reviews(2000).text.tolist()
    assert [rows.features["label"].int2str(each) for each in rows["label"]] == found.items.label.tolist()
    np.testing.assert_allclose(rows["soft_label"][:], found.items.p_positive, atol=1e-6)
    assert len(ck.train_victim(rows.select(range(64)), bert, epochs=1).predict(["fine"])) == 1


def test_a_review_finds_more_wrong_majorities_than_split_votes_do(found, votes):
    right = (votes.label == votes.truth).groupby(votes.item).mean()
    review = found.review(60)
    assert (list(review), set(review.label)) == (["item", "text", "annotator", "label"], {""})
    assert (right[review.item.astype(int)] < 0.5).mean() > 2 * (right[right.between(0.1, 0.9)] < 0.5).mean()


def test_teams_are_tested_over_people(votes):
    people = votes.annotator.drop_duplicates()
    teams = pd.Series(np.where(people.isin(CAMP), "vendor", "staff"), people)
    teams["p1"] = "solo"
    found = audited(votes.assign(team=votes.annotator.map(teams)))
    assert ("vendor", ["film"]) in list(zip(found.teams.team, found.teams.words, strict=True))
    assert set(found.teams.team.dropna()) == {"vendor"}
    assert "no claim is made: team solo" in found.summary()
    shuffled = teams.sample(frac=1, random_state=0).set_axis(teams.index)
    assert audited(votes.assign(team=votes.annotator.map(shuffled))).teams.team.isna().all()


def test_with_one_vote_an_item_only_flagged_labels_change():
    rows = crowd(reviews(2000), 10, 1)
    found = audited(rows)
    changed = found.items.label != rows.label
    assert changed.any()
    assert found.scores.flagged[changed].all()
    assert (found.items.label != rows.truth).sum() <= (rows.label != rows.truth).sum()


def test_agreement_is_krippendorffs_alpha():
    rows = crowd(reviews(300), 4, 2, slips=0.15)
    pairs, share = rows.label.to_numpy().reshape(-1, 2), (rows.label == "positive").mean()
    expected = 2 * share * (1 - share) * len(rows) / (len(rows) - 1)
    assert audited(rows).agreement == pytest.approx(1 - (pairs[:, 0] != pairs[:, 1]).mean() / expected)


@pytest.mark.parametrize("agrees", [False, True])
def test_a_filled_in_review_settles_a_bias_that_everyone_shares(agrees, tmp_path, capsys):
    rows = reviews(2000).assign(item=range(2000), annotator="ann")
    rows = forced(rows, having(rows, "movie"))
    rows[["item", "text", "annotator", "label"]].to_csv(file := tmp_path / "votes.csv", index=False)
    command = ["--out", str(tmp_path / "audit"), "--review", "80"]
    main(["audit", str(file), *command])
    assert "A coherent bias" in capsys.readouterr().out
    review = pd.read_csv(filled := tmp_path / "audit/review.csv")
    review.assign(label=rows["label" if agrees else "truth"][review.item].to_numpy()).to_csv(filled, index=False)
    before = filled.read_bytes()
    main(["audit", str(file), str(filled), *command, "--trusted", "review"])
    said, labels = capsys.readouterr().out, pd.read_csv(tmp_path / "audit/labels.csv").set_index("item").label
    assert ("Trusted labels reject" if agrees else "Trusted labels confirm") in said
    assert ("A coherent bias" in said) != agrees
    assert labels[review.item].tolist() == pd.read_csv(filled).label.tolist()
    assert filled.read_bytes() == before
    assert not set(pd.read_csv(tmp_path / "audit/review-2.csv").item) & set(review.item)


def test_five_people_who_agree_are_not_overruled_on_quoted_abuse(real_data):
    """The quotations form a style that reads as hateful, and every annotator rightly says that it is not."""
    rows = pd.read_csv(real_data / "crowd/hatecheck.csv.gz")
    found, items = audited(rows), rows.drop_duplicates("item")
    assert not found.groups
    assert (found.items.label.to_numpy() != items.gold).sum() <= 5


def test_a_bias_is_found_where_nobody_has_votes_enough_to_be_named():
    rows = crowd(reviews(2000), 5000, 3)
    rows = forced(rows, having(rows, "film") & (rows.annotator.str[1:].astype(int) < 1500))
    found, marked = audited(rows.assign(annotator=rows.annotator + "/" + rows.item.astype(str))), having(rows, "film")
    (camp,) = found.teams.itertuples()
    assert (camp.label, camp.words, camp.members, len(found.annotators)) == ("negative", ["film"], [], 0)
    assert camp.observed - camp.expected == pytest.approx(rows.planted.sum(), rel=0.3)
    assert "too few of them to tell who" in found.summary()
    majority = (rows.label != rows.truth)[marked].groupby(rows.item).mean() > 0.5
    assert (found.items.label != reviews(2000).truth)[majority.index].sum() < majority.sum() / 2


def test_texts_that_are_merely_hard_are_no_bias():
    easy, hard = (crowd(reviews(2000), 600, 3, slips) for slips in (0.05, 0.3))
    assert audited(easy.mask(having(easy, "film"), hard, axis=0)).teams.empty


@pytest.mark.parametrize("shared_ids", [False, True])
@pytest.mark.parametrize("differs", [False, True])
def test_a_steady_minority_is_a_camp_only_if_the_rest_agree_on_something_else(differs, shared_ids):
    """Eight people hardly slip, and sixteen often do. The sixteen may also read some positive reviews as negative."""
    rows, draw = crowd(reviews(300), 24, 24, slips=0), np.random.default_rng(1)
    steady = rows.annotator.str[1:].astype(int) < 8
    rows = forced(rows, ~steady & (rows.item % 3 == 0) & differs)
    other = rows.label.map({"positive": "negative", "negative": "positive"})
    rows["label"] = rows.label.where(draw.random(len(rows)) > np.where(steady, 0.02, 0.28), other)
    if shared_ids:
        rows["annotator"] = rows.annotator.mask(steady, np.where(rows.annotator < "p4", "left", "right"))
    found = audited(rows)
    camps = [set(each.members) for each in found.teams.itertuples() if not each.words]
    assert camps == [set(rows.annotator[steady])] * differs
    assert ("The two sides simply differ" in found.summary()) == differs


def test_a_biased_majority_does_not_teach_the_models_that_it_is_right():
    """No one mark covers these asides, so a model that is blind to one of them still sees the others."""
    rows, draw = reviews(2000), np.random.default_rng(0)
    has = (rows.label == "positive") & (rows.index % 4 == 0)
    words = ["frankly", "honestly", "truthfully", "basically", "actually", "seriously", "anyway", "obviously"]
    asides = [", ".join(draw.choice(words, 3, replace=False)) + ", " for _ in rows.index]
    votes = crowd(rows.assign(text=rows.text.mask(has, asides + rows.text), has=has), 10, 3)
    votes = forced(votes, votes.has & (votes.annotator < "p6"))
    found, majority = audited(votes), (votes.label == "negative").groupby(votes.item).mean() > 0.5
    assert (found.items.label[has] == "negative").mean() < 0.8 * majority[has].mean()
    assert found.scores.flagged[votes.has & (votes.annotator >= "p6") & (votes.label == "positive")].mean() < 0.05
    assert all(found.teams.words)  # a lean on texts of every kind would blame one side
