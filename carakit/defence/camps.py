"""Annotators, one or many, who force a label on the texts that have some mark, where the others do not."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
from scipy import sparse
from scipy.special import expit, logit

from carakit.defence.corpus import Corpus
from carakit.defence.crowd import Crowd, Votes, believed, shares, summed
from carakit.defence.gates import LEVEL, SHARES, distinct, gains
from carakit.progress import track

NAMED = 0.75
"""How likely a member must be, to be named."""
_SIZES = np.array([0.01, 0.03, 0.1, 0.2, 0.3, 0.5, 0.7])  # shares of the annotators
_EVERYONES = np.r_[0.001, 0.02, 0.05, 0.1, SHARES]
_TRIED, _MOST = 4, 12  # marks that are judged for each finding, and findings
_FEWEST = 5  # labels beyond the others' rate
_AGREED = 1 / 3  # least share of the texts, for models to learn from those alone
_GUESSED = (0, 0.1, 0.25, 0.5)  # shares of the votes on texts that are merely hard


@dataclass(frozen=True)
class Camp:
    label: int
    members: np.ndarray
    """For each annotator, the chance that they belong."""
    texts: np.ndarray
    """Whether it bears on each text."""
    terms: Sequence[int] = ()
    """Those that mark its texts, or none for a lean on texts of every kind."""
    share: float = 0.0
    """Of its members' votes there, that are forced."""
    p_value: float = 1.0
    mistaken: bool = True
    """If not, its members only differ from the rest, and nothing tells who is right."""
    team: str | None = None
    known: bool = True
    """If not, the votes show that some force the label, and each has cast too few to tell who."""

    @property
    def likely(self) -> np.ndarray:
        return self.members > NAMED

    @property
    def named(self) -> np.ndarray:
        return self.likely & self.known


def forced_by(camps: Sequence[Camp], votes: Votes, classes: int) -> np.ndarray:
    """(votes, classes): the chance that a vote is forced to each."""
    forced = np.zeros((len(votes.who), classes))
    for camp in camps:
        own = camp.mistaken * camp.share * camp.members[votes.who] * camp.texts[votes.text]
        forced[:, camp.label] = np.maximum(forced[:, camp.label], own)
    return forced / (forced.sum(1, keepdims=True) / SHARES[-1]).clip(min=1)


def find_camps(corpus: Corpus, crowd: Crowd) -> list[Camp]:
    """A finding explains its texts' votes before the next is sought, or the rest would be blamed for its opposite."""
    votes, classes, camps = crowd.votes, len(corpus.names), list[Camp]()
    needed = np.log(corpus.tests / LEVEL)
    for _ in track(_MOST * (votes.judged.sum() > 1), "comparing annotators"):
        lists = (distinct(corpus, score, needed / 2, _TRIED) for score in _screened(corpus, crowd, camps))
        judged = (_grown(corpus, crowd, camps, *each) for each in dict.fromkeys(chain(*lists)))
        if not (camp := next((each for each in judged if each and each.p_value < LEVEL), None)):
            break
        camps.append(camp)
        prior = corpus.content(unmarked_by(camps, corpus)).expected[votes.text[votes.first]]
        crowd = Crowd(votes, prior, forced_by(camps, votes, classes), crowd.sides)
    return camps


def unmarked_by(camps: list[Camp], corpus: Corpus) -> np.ndarray:
    return np.all([corpus.everything, *(~camp.texts for camp in camps)], axis=0)


def _screened(corpus: Corpus, crowd: Crowd, camps: list[Camp]) -> np.ndarray:
    """(2, labels, marks): roughly, the evidence that only some force the label on the mark, and that any do."""
    votes, marked = crowd.votes, corpus.marks.marked[:, corpus.usable].tocsr()
    score, shape = np.zeros((2, len(corpus.names), len(corpus.usable))), (len(votes.names), len(corpus.labels))
    shared = marked.T @ np.bincount(votes.text, votes.shared - 0.5) > 0
    weight = votes.evidence * votes.judged[votes.who] * unmarked_by(camps, corpus)[votes.text]
    for label in np.flatnonzero(np.bincount(votes.label) >= _FEWEST).tolist():
        ratios = weight * gains(votes.label == label, crowd.expected(label), _EVERYONES[:, None])
        some = []
        for ratio in ratios[-5::3]:
            cells = sparse.csr_array((ratio, (votes.who, votes.text)), shape) @ marked
            some += [np.bincount(cells.indices, _mixed(cells.data, size), marked.shape[1]) for size in _SIZES[2::3]]
        best, alike = np.max(some, 0), (marked.T @ summed(votes.text, ratios.T)).max(1).clip(min=0)
        score[:, label, corpus.usable] = best - alike, best * shared
    return score


def _mixed(ratio: np.ndarray, size: np.ndarray | float) -> np.ndarray:
    """An annotator's log-likelihood ratio, if they are a member with this chance."""
    with np.errstate(divide="ignore"):
        return np.logaddexp(np.log(1 - size), np.log(size) + ratio)


def _grown(corpus: Corpus, crowd: Crowd, camps: list[Camp], mark: int, label: int) -> Camp | None:
    """The camp on a mark, and then on all the terms that its members treat so. Its test is on the mark alone."""
    votes, marks = crowd.votes, corpus.marks
    seen = unmarked = unmarked_by(camps, corpus)
    camp, blind = _judged(corpus, crowd, seen, marks.holding([mark]), label)
    if camp.p_value >= LEVEL:
        return None
    # The bias may reach beyond the mark, and there the larger side would teach the models that it is right.
    if (agreed := _agreed(camp, votes, len(corpus.names))).mean() > _AGREED:
        again, wiser = _judged(corpus, crowd, seen & agreed, camp.texts, label)
        if again.known:
            camp, blind, seen = replace(again, p_value=camp.p_value), wiser, seen & agreed
    blind.forced = forced_by([*camps, camp], votes, len(corpus.names))
    blind.without = believed(votes, blind.prior, blind.likelihood)[1]
    blind.forced = crowd.forced
    ratio = np.expm1(gains(votes.label == camp.label, blind.expected(camp.label), camp.share))
    gain, own = votes.evidence * np.log1p(camp.members[votes.who] * ratio), marks.sets[mark].indices.tolist()
    price = marks.kin(mark).clip(max=np.log(len(marks.terms) / LEVEL))
    terms = marks.telling(np.bincount(votes.text, gain) * unmarked, price) or own
    wider = _judged(corpus, crowd, seen, marks.holding(terms), camp.label)[0]
    if wider.p_value >= LEVEL:
        return replace(camp, terms=own)
    return replace(wider, terms=terms, p_value=camp.p_value)


def _agreed(camp: Camp, votes: Votes, classes: int) -> np.ndarray:
    """For each text, whether a camp and the rest both labelled it, and alike."""
    theirs, given = camp.named[votes.who, None], np.eye(classes)[votes.label]
    return (shares(summed(votes.text, given * theirs)) * shares(summed(votes.text, given * ~theirs))).sum(1) > 0.5


def _judged(corpus: Corpus, crowd: Crowd, seen: np.ndarray, has: np.ndarray, label: int) -> tuple[Camp, Crowd]:
    """If some give a label more, the rest give another more. Models blind to the mark say who is right.

    A camp shows in who gives the label. It also shows in votes that depart from the others on their items, all one way:
    on texts that are merely hard they would depart both ways. Then the mark is settled, and only its people are tested.
    """
    votes, inside = crowd.votes, has[crowd.votes.text]
    prior = corpus.content(seen & ~has).expected[votes.text[votes.first]]
    blind = Crowd(votes, prior, crowd.forced, crowd.sides, ~inside)
    some, prior = votes.among(inside), blind.prior[np.unique(votes.item[inside])]
    likelihood, given = blind.likelihood[inside], np.bincount(some.label, minlength=len(corpus.names))
    rivals = list(dict.fromkeys([label, *np.argsort(-given, kind="stable")[:3].tolist()]))
    fits = [_fitted(some, prior, likelihood, each, _SIZES, SHARES[1:]) for each in rivals]
    (best, members, share, label), (second, *_) = sorted(fits, key=lambda fit: -fit[0])[:2]
    alike = max(_fitted(some, prior, likelihood, each, np.ones(1), _EVERYONES)[0] for each in rivals)
    camp = Camp(label, members, has, (), share, 1.0, best - second > -np.log(LEVEL / 10))
    # The chance of a false finding is shared among the marks by their numbers of texts.
    tests = np.log(corpus.tests * corpus.marks.marked.getnnz(0)[corpus.usable].mean() / has.sum())
    apart = _stands_apart(camp, some)
    against = tests + alike if apart else best
    forced = share * members[some.who].mean()
    if camp.mistaken and some.shared.mean() > 0.5 and best > alike - 1 and forced > SHARES[0] / 2:
        guess = shares(np.bincount(votes.label))[some.label, None]
        honest, *hard = (
            _fitted(some, prior, likelihood + each * (guess - likelihood), label, np.ones(1), np.zeros(1))[0]
            for each in _GUESSED
        )
        against = min(against, max(tests + honest, *hard))
    p_value = float(np.exp(min(0, against - best)))
    return replace(camp, p_value=p_value, known=apart and alike - best < np.log(LEVEL)), blind


def _stands_apart(camp: Camp, votes: Votes) -> bool:
    """Whether its likely members give the label to enough more of these votes than the others do."""
    theirs = camp.likely[votes.who]
    if theirs.all() or not theirs.any():
        return False
    own, rest = (
        np.average(votes.label[side] == camp.label, weights=votes.evidence[side]) for side in (theirs, ~theirs)
    )
    return bool(own - rest >= max(SHARES[0] * (1 - rest), _FEWEST / votes.evidence[theirs].sum()))


def _fitted(
    votes: Votes, prior: np.ndarray, likelihood: np.ndarray, label: int, sizes: np.ndarray, strengths: np.ndarray
) -> tuple[float, np.ndarray, float, int]:
    """The log-likelihood, members, forced share and label of the best camp of these sizes, by belief propagation.

    The classes' shares among these texts are free, which cancels what the models get wrong about all of them.
    """
    given, judged, usual = votes.label == label, votes.judged[votes.who], prior.sum(0) + 0.1
    member, share, weight = np.zeros(len(given)), 0.0, votes.evidence * judged
    for _ in range(15):
        forced = (member * share)[:, None]
        chance, without, total = believed(votes, prior, (1 - forced) * likelihood + forced * given[:, None])
        expected = (without * likelihood).sum(1)
        ratios = gains(given, expected, strengths[:, None])
        each = summed(votes.who, (ratios * weight).T, len(votes.names))
        evidence = _mixed(each[:, None], sizes[:, None]).sum(0)
        size, strength = np.unravel_index(evidence.argmax(), evidence.shape)
        total += evidence.max() - votes.weight @ np.log(1 + member * share * (given / expected - 1))
        odds, share = logit(sizes[size]) + each[:, strength], float(strengths[strength])
        otherwise = judged * expit(odds[votes.who] - weight * ratios[strength])  # by their other votes
        member = (member + otherwise) / 2 if len(sizes) > 1 else 1.0 * judged
        prior = shares(prior * (chance.sum(0) + 0.1 * shares(usual)) / (prior.sum(0) + 0.1 * shares(usual)))
    return total, expit(odds) * votes.judged, share, label
