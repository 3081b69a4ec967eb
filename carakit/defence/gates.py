"""Gates: features of a text that force one label on it, whatever the rest of it says.

A model that is trained on a bias learns it, so a feature is always judged by models that saw no text that has it.
A word that really means its class fails that test, since the texts that hold it mostly read like the class anyway.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from carakit.defence.corpus import Corpus
from carakit.defence.groups import find_groups
from carakit.progress import track

NEAR = 0.13
"""The odds of being forced, above which a text is within a gate's reach."""
_SHARES = np.array([0.15, 0.3, 0.5, 0.7, 0.9, 0.99])  # of the texts with a feature, that it may force
_MOST, _TRIED = 8, 4  # gates, and marks that get the slow test for each
_PROMISING, _STRONG = 10.0, 25.0  # nats, by a quick model that has seen the texts
_EVIDENCE, _EACH = 28.0, 0.22  # nats in all, and for each text with the feature
# The least texts that must clearly read otherwise, and their least share of all texts and of those with the feature.
_OVERRULED, _OF_ALL, _OF_OWN = 10, 0.0015, 0.06


@dataclass(frozen=True)
class Gate:
    label: int
    odds: np.ndarray
    """For each text, that the gate forces its label."""
    words: tuple[str, ...] = ()
    """Those that open it, unless it is a style."""
    loose: bool = False
    """Whether its words are only the plainest signs of something wider."""

    @property
    def near(self) -> np.ndarray:
        return self.odds > NEAR


def find_gates(corpus: Corpus) -> list[Gate]:
    """Styles that many words share, and then single words and topics, the best first."""
    gates: list[Gate] = []
    for group in find_groups(corpus.lexicon):
        trusted = outside(gates, corpus) & ~group.near
        if _forced(corpus, group.label, group.style > -0.5, corpus.content(trusted).expected):
            gates.append(Gate(group.label, np.exp(group.style.clip(max=20))))
    refused: list[np.ndarray] = []
    for _ in track(_MOST, "looking for biases"):
        trusted, found = outside(gates, corpus), None
        candidates = list(_promising(corpus, trusted, refused))
        for gain, label, terms in candidates:
            # The marks of one style each teach it, so a strong mark is tested without the strong ones that go with it.
            has = corpus.holding(terms)
            others = [corpus.holding(each) for own, of, each in candidates if of == label and min(own, gain) > _STRONG]
            hidden = np.any([has, *(each for each in others if each[has].mean() > 1.5 * each.mean())], axis=0)
            if found := _grown(corpus, label, terms, trusted, hidden):
                gates.append(found)
                break
            refused.append(has)
        if not found:
            break
    return gates


def outside(gates: list[Gate], corpus: Corpus) -> np.ndarray:
    """Whether each text is beyond the reach of every gate."""
    return ~np.any([np.zeros(len(corpus.labels), dtype=bool), *(gate.near for gate in gates)], axis=0)


def softened(corpus: Corpus, gates: list[Gate]) -> tuple[np.ndarray, np.ndarray]:
    """(texts, classes): the odds that a label is forced, by a gate or by words that go with one; and whom to trust."""
    hard = np.zeros(corpus.votes.shape)
    for gate in gates:
        hard[:, gate.label] = np.maximum(hard[:, gate.label], gate.odds)
    odds, trusted = hard.copy(), outside(gates, corpus)
    loose = {gate.label for gate in gates if gate.loose}
    for step in range(6 if loose else 3 * bool(gates)):
        content = corpus.content(trusted)
        for label in {gate.label for gate in gates}:
            inside, chance = corpus.labels == label, content.chance[:, label]
            # Beside a loose gate any doubted label counts at first, or little would be learnt but its own words.
            wrong = (odds[:, label] + (1 if label in loose and not step else content.slips[label])) * (1 - chance)
            weights = np.where(inside, wrong / (wrong + chance), 1.0)
            odds[:, label] = np.maximum(hard[:, label], np.exp(corpus.lexicon.sparse_odds(inside, weights)))
        trusted = outside(gates, corpus) & (odds.max(1) < (0.2 if loose else 0.5))
    return odds, trusted


def _ratios(corpus: Corpus, label: int, expected: np.ndarray) -> np.ndarray:
    """(texts, shares): how much likelier, in nats, each text's label is if that share is forced to `label`."""
    surprise = (corpus.labels == label) / expected[:, label]
    return corpus.weights[:, None] * np.log(1 - _SHARES + _SHARES * surprise[:, None])


def _promising(
    corpus: Corpus, trusted: np.ndarray, refused: list[np.ndarray]
) -> Iterator[tuple[float, int, np.ndarray]]:
    expected, best = corpus.content(trusted, quick=True).expected, []
    for label in np.flatnonzero(corpus.learnable).tolist():
        gains = (corpus.marked.T @ (_ratios(corpus, label, expected) * trusted[:, None])).max(1)
        best += [(gains[mark], label, mark) for mark in np.argsort(-gains, kind="stable")[:80]]
    tried: list[np.ndarray] = []
    for gain, label, mark in sorted(best, reverse=True):
        if gain < _PROMISING or len(tried) == _TRIED:
            return
        has = corpus.holding(terms := corpus.marks[mark].indices)
        if not any((has & other).sum() > (has | other).sum() / 3 for other in refused + tried):
            tried.append(has)
            yield gain, label, terms


def _grown(corpus: Corpus, label: int, terms: np.ndarray, trusted: np.ndarray, hidden: np.ndarray) -> Gate | None:
    """A mark as a gate, without its idle terms and with their kin. None if it is no gate."""
    loose = bool((hidden & ~corpus.holding(terms)).any())
    for _ in range(2):
        has = corpus.holding(terms) & trusted
        ratios = _ratios(corpus, label, corpus.content(trusted & ~has & ~hidden).expected) * trusted[:, None]
        if ratios[has].sum(0).max() < _EVIDENCE / 2:
            return None
        if not len(terms := corpus.telling(terms, ratios[:, ratios[has].sum(0).argmax()])):
            return None
    has = corpus.holding(terms)
    share = _forced(corpus, label, has & trusted, corpus.content(trusted & ~has & ~hidden).expected)
    return Gate(label, has * share / (1 - share), tuple(corpus.lexicon.terms[terms]), loose) if share else None


def _forced(corpus: Corpus, label: int, has: np.ndarray, expected: np.ndarray) -> float:
    """The share of these texts that a gate forces, or 0 if there is too little evidence of one."""
    inside, totals = corpus.labels == label, _ratios(corpus, label, expected)[has].sum(0)
    other = np.delete(expected, label, axis=1).max(1)
    clear = (expected[:, label] < inside.mean() / 2) & (other > np.clip(np.quantile(other, 0.9), 0.7, 0.9))
    overruled = corpus.weights @ (has & inside & clear)
    enough = (
        overruled >= max(_OVERRULED, _OF_ALL * len(has), _OF_OWN * corpus.weights @ has)
        and (has & inside).sum() <= inside.sum() / 2
    )
    passes = enough and totals.max() >= max(_EVIDENCE, _EACH * corpus.weights @ has)
    return float(_SHARES[totals.argmax()] * passes)
