"""Coherent groups: rows of one class that share a way of writing, and otherwise read like another class.

A model that is trained on a common bias learns it, and so agrees with every biased label. The rows can
only be found as a group: first by what they share, and then by what a model that never saw them says.
Randomly mislabelled rows form no group, since nothing tells them from the class that they came from.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from carakit.defence.lexical import Lexicon

_SEEDS = 12  # marker terms tried in each class
_PURE = 0.85  # least share of the rows with a marker, or in a group's style, that have its class
_TYPICAL = 5.0  # nats by which naive Bayes must favour a group for a row to join it
_TRIED = 4  # candidates of each kind, over all classes, that get the slower tests
_LEANING = 0.35  # how far a group must lean to another class, as a share of how far that class's own rows do
_SMALLEST = 15
_INSIDE, _NEAR = -0.5, -2.0  # log-odds of a group's style


@dataclass(frozen=True)
class Found:
    label: int
    members: np.ndarray
    """Whether each row is in the group."""
    style: np.ndarray
    """Each row's log-odds of being written like the group, whatever its label."""

    @property
    def near(self) -> np.ndarray:
        return self.members | (self.style > _NEAR)


@dataclass(frozen=True)
class _Candidate:
    promise: float
    label: int
    members: np.ndarray
    marker: int | None = None


def find_groups(lexicon: Lexicon) -> list[Found]:
    labels = lexicon.labels
    doubt = 1 - lexicon.probabilities(np.ones(len(labels)), strength=0.3)[np.arange(len(labels)), labels]
    large = np.flatnonzero(np.bincount(labels) >= 2 * _SMALLEST).tolist()
    candidates = [each for label in large for each in _candidates(lexicon, label, doubt)]
    found: list[Found] = []
    by_kind: dict[bool, list[np.ndarray]] = {True: [], False: []}
    for each in sorted(candidates, key=lambda each: -each.promise):
        tried = by_kind[each.marker is None]
        known = any((each.members & group.near).sum() > each.members.sum() / 2 for group in found)
        if len(tried) == _TRIED or known or any(_alike(each.members, other) for other in tried):
            continue
        tried.append(each.members)
        if group := next((group for group in _sharpened(lexicon, each) if _is_foreign(lexicon, group, found)), None):
            found.append(group)
    return found


def _candidates(lexicon: Lexicon, label: int, doubt: np.ndarray) -> Iterator[_Candidate]:
    """The rows with each of a class's marker terms, and what naive Bayes grows from those and from doubted rows."""
    inside = lexicon.labels == label
    markers, seeds = _markers(lexicon, inside)
    grown = np.stack([*seeds, inside & (doubt > np.quantile(doubt[inside], 0.9))], axis=1)
    for _ in range(6):
        styled = lexicon.typical(grown, 0.1) - lexicon.typical(~grown, 1.0) > _TYPICAL
        grown = styled & inside[:, None]
    purity = grown.sum(0) / (styled.sum(0) + 5)
    for members, promise in zip(grown.T, purity * _foreign_share(lexicon, inside, styled), strict=True):
        if promise >= 0.05 and members.sum() >= _SMALLEST:
            yield _Candidate(promise, label, members)
    shares = _foreign_share(lexicon, inside, np.stack(seeds, axis=1)) if seeds else np.zeros(0)
    for marker, members, share in zip(markers, seeds, shares, strict=True):
        yield _Candidate(share / 2, label, members, marker)


def _markers(lexicon: Lexicon, inside: np.ndarray) -> tuple[list[int], list[np.ndarray]]:
    """The commonest terms that other classes hardly use, with the class's rows that hold each."""
    everywhere, here = (np.asarray(part.sum(0))[0] for part in (lexicon.holds, lexicon.holds[inside]))
    gain = (
        here
        * np.log((here + 1) / (everywhere * inside.mean() + 1))
        * (here >= np.maximum(_SMALLEST, _PURE * everywhere))
    )
    markers: list[int] = []
    seeds: list[np.ndarray] = []
    for term in np.argsort(-gain, kind="stable")[: min(80, (gain > 0).sum())].tolist():
        members = inside & _holders(lexicon, term)
        if len(seeds) < _SEEDS and not any(_alike(members, other) for other in seeds):
            markers.append(term)
            seeds.append(members)
    return markers, seeds


def _foreign_share(lexicon: Lexicon, inside: np.ndarray, styled: np.ndarray) -> np.ndarray:
    """The share of each group that naive Bayes puts outside the class, once it forgets the `styled` rows."""
    own = inside[:, None]
    foreign = lexicon.typical(~styled & ~own, 0.3) > lexicon.typical(~styled & own, 0.3)
    return (styled & own & foreign).sum(0) / ((styled & own).sum(0) + 10)


def _sharpened(lexicon: Lexicon, candidate: _Candidate) -> Iterator[Found]:
    """The part of a candidate that logistic regression can tell from every other row. A loose one withers."""
    inside, members = lexicon.labels == candidate.label, candidate.members
    if candidate.marker is not None:
        holders = _holders(lexicon, candidate.marker)
        if inside[holders].mean() >= 0.99:  # the term alone is the style, however few rows have it
            yield Found(candidate.label, members, np.where(holders, 6.0, -6.0))
    for _ in range(4):
        style = lexicon.log_odds(members, np.where(members, 5.0, 1.0), strength=10)
        members = inside & (style > _INSIDE)
        if members.sum() < _SMALLEST:
            return
    if members.sum() >= _PURE * (style > _INSIDE).sum():
        yield Found(candidate.label, members, style)


def _is_foreign(lexicon: Lexicon, group: Found, others: list[Found]) -> bool:
    """Whether a model that saw nothing in any group's style clearly prefers one other class for its rows."""
    if group.members.sum() > (lexicon.labels == group.label).sum() / 2:
        return False  # it is the class
    within, beyond = (np.asarray(lexicon.holds[side].mean(0))[0] for side in (group.members, ~group.members))
    shared = np.flatnonzero((within > 0.9) & (beyond < 0.3))  # its markers, which say nothing of its content
    trusted = ~np.any([each.near for each in (group, *others)], axis=0)
    found = lexicon.probabilities(trusted, hidden=shared).clip(min=1e-6)
    # A rare class loses to a common one on any text, so the classes' sizes are divided out.
    found /= np.bincount(lexicon.labels[trusted], minlength=lexicon.classes).clip(min=1)
    leaning = np.log(found / found[:, [group.label]])
    shares = (leaning[group.members] > 0).mean(0)
    other, error = int(shares.argmax()), 1 / np.sqrt(group.members.sum())  # two standard errors
    if shares[other] - error <= 0.5 or not (natives := trusted & (lexicon.labels == other)).any():
        return False
    # Rows that say nothing without their marker can all fall a little to one side.
    return bool(leaning[group.members, other].mean() > _LEANING * leaning[natives, other].mean())


def _holders(lexicon: Lexicon, term: int) -> np.ndarray:
    return lexicon.holds[:, term].toarray()[:, 0] > 0


def _alike(one: np.ndarray, other: np.ndarray) -> bool:
    return bool((one & other).sum() >= max(one.sum(), other.sum()) / 2)
