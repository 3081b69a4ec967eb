"""Dawid and Skene's model of votes, with a prior from the text and with votes that a bias forces."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import logsumexp

_IMAGINED = 10  # votes like everyone's, with which each annotator's own record starts
_ROUNDS, _SETTLED = 40, 1e-3


@dataclass(frozen=True)
class Votes:
    """The first four have a value for each row. Rows with no annotator share one who has the name ""."""

    who: np.ndarray
    item: np.ndarray
    label: np.ndarray
    text: np.ndarray
    names: np.ndarray
    trusted: np.ndarray
    """For each annotator."""

    def among(self, kept: np.ndarray) -> "Votes":
        item = np.unique(self.item[kept], return_inverse=True)[1]
        return replace(self, who=self.who[kept], item=item, label=self.label[kept], text=self.text[kept])

    @cached_property
    def judged(self) -> np.ndarray:
        """For each annotator, whether they can be compared with others."""
        return (self.names != "") & ~self.trusted

    @cached_property
    def seat(self) -> np.ndarray:
        """An annotator's repeated votes on an item share a number, and the weight of one vote."""
        key = self.item * len(self.names) + self.who
        return pd.factorize(np.where(self.names[self.who] == "", -1 - np.arange(len(key)), key))[0]

    @cached_property
    def weight(self) -> np.ndarray:
        return 1 / np.bincount(self.seat)[self.seat]

    @cached_property
    def evidence(self) -> np.ndarray:
        """What a vote tells of its annotator. Their votes on the copies of a text count once."""
        key = pd.factorize(self.text * len(self.names) + self.who)[0]
        return 1 / np.bincount(key)[key]

    @cached_property
    def shared(self) -> np.ndarray:
        """Whether the vote's item has another's too."""
        return np.bincount(self.item, self.weight)[self.item] > 1.5

    @cached_property
    def first(self) -> np.ndarray:
        """For each item, one of its votes."""
        return np.unique(self.item, return_index=True)[1]


def summed(group: np.ndarray, values: np.ndarray, count: int = 0) -> np.ndarray:
    """`np.bincount` for the rows of a table."""
    size = len(group)
    return sparse.csc_array((np.ones(size), group, np.arange(size + 1)), (count or group.max() + 1, size)) @ values


def shares(values: np.ndarray) -> np.ndarray:
    return values / values.sum(-1, keepdims=True).clip(min=1e-300)


def believed(votes: Votes, prior: np.ndarray, likelihood: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """The chance of each class for each item, the same for each vote without its annotator, and the log-likelihood."""
    own = np.log(likelihood) * votes.weight[:, None]
    joint = np.log(prior.clip(min=1e-9)) + summed(votes.item, own)
    total = logsumexp(joint, axis=1, keepdims=True)
    without = joint[votes.item] - summed(votes.seat, own)[votes.seat]
    return np.exp(joint - total), shares(np.exp(without - without.max(1, keepdims=True))), float(total.sum())


class Crowd:
    """Each annotator gives each class its labels at their own rates, unless the vote is `forced`: (votes, classes).

    The rates are learnt from the `counted` votes, and start from those of the annotator's `sides`: (people, sides).
    The prior is never refitted here, and what everyone does is learnt from shared items alone. So where an item has
    one vote, nothing can drift from the labels.
    """

    def __init__(
        self, votes: Votes, prior: np.ndarray, forced: np.ndarray, sides: np.ndarray, counted: np.ndarray | bool = True
    ) -> None:
        self.votes, self.forced, self.sides, self.prior = votes, forced, sides, prior
        people, classes = len(votes.names), prior.shape[1]
        usual = shares(np.bincount(votes.label, votes.evidence, classes) + 1)
        careful, self.matrices = (
            0.995 * np.eye(classes) + 0.005 * usual,
            np.tile(0.9 * np.eye(classes) + 0.1 * usual, (people, 1, 1)),
        )
        self.matrices[votes.trusted] = np.eye(classes) + 1e-9
        self.chance, self.without, _ = believed(votes, prior, self.likelihood)
        for _ in range(_ROUNDS):
            free = 1 - forced[np.arange(len(forced)), votes.label, None] / self.likelihood
            seen = self.chance[votes.item] * free * (votes.evidence * counted)[:, None]
            own, compared = (
                _counts(votes, seen * kept[:, None])
                for kept in (votes.judged[votes.who], votes.shared & ~votes.trusted[votes.who])
            )
            self.pooled = shares(compared.sum(0) + careful * _IMAGINED / classes)
            alike = np.tensordot(sides, shares(np.tensordot(sides.T, compared, 1) + _IMAGINED * self.pooled), 1)
            self._records, self._own = own + _IMAGINED * alike, seen * votes.judged[votes.who, None]
            self.matrices[~votes.trusted] = shares(self._records)[~votes.trusted]
            self.prior, last = self._for_batches(prior, counted), self.chance
            self.chance, self.without, _ = believed(votes, self.prior, self.likelihood)
            if abs(self.chance - last).max() < _SETTLED:
                break

    @property
    def likelihood(self) -> np.ndarray:
        """(votes, classes): the chance of the vote if its item is of each class."""
        votes, forced = self.votes, self.forced
        free = (1 - forced.sum(1, keepdims=True)) * self.matrices[votes.who, :, votes.label]
        return free + forced[np.arange(len(forced)), votes.label, None]

    def expected(self, label: int) -> np.ndarray:
        """For each vote, the chance of this label, from the text, the other votes and the annotator's other votes."""
        who, given = self.votes.who, self.votes.label[:, None] == label
        rates = (self._records[who, :, label] - self._own * given) / (self._records.sum(2)[who] - self._own)
        free = (self.without * rates).sum(1)
        return ((1 - self.forced.sum(1)) * free + self.forced[:, label]).clip(1e-6, 1 - 1e-6)

    def _for_batches(self, prior: np.ndarray, counted: np.ndarray | bool) -> np.ndarray:
        """An annotator may have been given texts of other classes than the rest, which is no habit of theirs."""
        votes = self.votes
        weight = (votes.evidence * votes.judged[votes.who] * counted)[:, None]
        found, thought = (
            summed(votes.who, each[votes.item] * weight, len(votes.names)) + _IMAGINED for each in (self.chance, prior)
        )
        shift = summed(votes.item, np.log(found / thought)[votes.who]) / np.bincount(votes.item)[:, None]
        return shares(prior * np.exp(shift))


def _counts(votes: Votes, seen: np.ndarray) -> np.ndarray:
    """(annotators, classes, labels)."""
    people, classes = len(votes.names), seen.shape[1]
    return (
        summed(votes.who * classes + votes.label, seen, people * classes)
        .reshape(people, classes, classes)
        .swapaxes(1, 2)
    )


def dawid_skene(
    item: Sequence | np.ndarray, annotator: Sequence | np.ndarray, label: Sequence[int] | np.ndarray
) -> np.ndarray:
    """The method as published, for comparison: (items, classes), with the items in the order of their sorted ids."""
    (names, who), number = np.unique(annotator, return_inverse=True), np.unique(item, return_inverse=True)[1]
    votes = Votes(who, number, np.asarray(label), number, names, np.zeros(len(names), dtype=bool))
    chance = shares(summed(number, np.eye(votes.label.max() + 1)[votes.label]))
    for _ in range(100):
        matrices = shares(_counts(votes, chance[number]) + 1e-9)
        chance = believed(votes, chance.mean(0), matrices[who, :, votes.label])[0]
    return chance
