"""Who departs from the other annotators, and on which words or topic."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit

from carakit.data.rows import column, label_names
from carakit.defence.corpus import Corpus
from carakit.defence.habits import LEVEL, Habits, Votes, described
from carakit.progress import track

COLUMNS = ["annotator", "label", "words", "n", "observed", "expected", "p_value", "examples"]
_FEWEST = 5  # of an annotator's texts with a mark, and of their labels beyond those expected
_EXACT = 30  # cells, for each label, that get the exact test
_MOST = 20  # findings


@dataclass(frozen=True)
class Departures:
    findings: pd.DataFrame
    habits: pd.DataFrame
    doubt: dict[tuple[str, int, int], float]
    """By annotator, text and label: the probability that a finding's bias gave that label."""


def departures(corpus: Corpus, votes: Votes) -> Departures:
    """Findings are taken out one at a time, or the others would be blamed for the opposite of each."""
    names, texts = label_names(corpus.rows), column(corpus.rows, "text")
    tested = np.flatnonzero(np.bincount(votes.label) >= 2 * _FEWEST).tolist()
    if len(votes.names) < 2 or len(tested) < 2:
        return Departures(pd.DataFrame(columns=COLUMNS), pd.DataFrame(), {})
    marked, used = corpus.marked.tocsr()[votes.text], np.ones(len(votes.who), dtype=bool)
    found = []
    doubt: dict[tuple[str, int, int], float] = {}
    for _ in track(_MOST, "comparing annotators"):
        habits = {t: Habits.fit(corpus, votes, t, used) for t in tested if len(set(votes.label[used] == t)) == 2}
        cells = [(*cell, t) for t, own in habits.items() for cell in _cells(marked, votes, t, expit(own.own), used)]
        p_value, who, mark, label = min(cells, default=(1.0, 0, 0, 0))
        if (p_value := p_value * len(tested)) >= LEVEL:
            break
        mine, given, odds = used & (votes.who == who), votes.label == label, habits[label].own
        terms, has = corpus.marks[mark].indices, marked[:, mark].toarray()[:, 0] > 0
        if len(
            kept := corpus.telling(terms, np.bincount(votes.text, mine * _gain(given, odds, mine & has), len(texts)))
        ):
            terms, has = kept, corpus.holding(kept)[votes.text]
        cell, chance = mine & has, expit(odds)
        others = used & has & ~mine
        chance = expit(odds + (given - chance)[others].sum() / ((chance * (1 - chance))[others].sum() + 1))
        forced = max(0, (given - chance)[cell].sum()) / (1 - chance)[cell].sum() * (1 - chance)
        shown = sorted(np.flatnonzero(cell & given), key=chance.__getitem__)
        doubt |= {(votes.names[who], votes.text[n], label): forced[n] / (forced[n] + chance[n]) for n in shown}
        counts = int(cell.sum()), int(given[cell].sum()), float(chance[cell].sum())
        words = corpus.lexicon.terms[terms].tolist()
        found.append(
            (votes.names[who], names[label], words, *counts, p_value, [texts[votes.text[n]] for n in shown[:5]])
        )
        used &= ~cell
    return Departures(pd.DataFrame(found, columns=COLUMNS), described(votes, habits, names, used), doubt)


def _gain(given: np.ndarray, odds: np.ndarray, cell: np.ndarray) -> np.ndarray:
    """For each vote, how much likelier it is, in nats, under the bias that the cell shows."""
    chance = expit(odds)
    share = np.clip((given - chance)[cell].sum() / (1 - chance)[cell].sum(), 0.1, 0.95)
    return np.log(1 - share + share * given / chance)


def _cells(
    marked: sparse.csr_matrix, votes: Votes, label: int, chance: np.ndarray, used: np.ndarray
) -> list[tuple[float, int, int]]:
    """The most surprising annotators and marks, each with a p-value that is adjusted for all that were looked at."""
    given = votes.label == label

    def summed(values: np.ndarray) -> sparse.csr_matrix:
        return sparse.csr_matrix((values * used, (votes.who, np.arange(len(used))))) @ marked

    counts = summed(np.ones(len(used))).tocoo()
    who, mark = (each[counts.data >= _FEWEST] for each in (counts.row, counts.col))
    if not len(who):
        return []
    parts = [summed(given - chance), summed(chance * (1 - chance))]
    (excess, variance), (all_excess, all_variance) = (
        [np.asarray(part[who, mark])[0] for part in parts],
        [np.asarray(part.sum(0))[0, mark] for part in parts],
    )
    beyond = excess - all_excess * variance / all_variance  # what everyone does with a mark is the model's error
    narrow = counts.data[counts.data >= _FEWEST] <= np.bincount(votes.who)[who] / 2
    score = beyond / np.sqrt(variance * (1 - variance / all_variance).clip(0) + 1) * narrow * (excess >= _FEWEST)
    best = [n for n in np.argsort(-score, kind="stable")[:_EXACT] if score[n] > 2]
    columns, found = marked[:, mark[best]].tocsc(), []
    for place, n in enumerate(best):
        rows = (rows := columns[:, [place]].indices)[used[rows]]
        found.append((_tail(chance[rows], given[rows], votes.who[rows] == who[n]) * len(who), who[n], mark[n]))
    return found


def _tail(chance: np.ndarray, given: np.ndarray, mine: np.ndarray) -> float:
    """The exact chance that the annotator has so many of the mark's labels, given how many all annotators gave it."""
    odds = np.log(chance / (1 - chance))
    for _ in range(20):  # Shifting all odds alike changes no answer, and keeps the sums below within range.
        chance = expit(odds)
        odds = odds + np.clip((given - chance).sum() / ((chance * (1 - chance)).sum() + 0.1), -1, 1)
    own, others, total = _counts(chance[mine]), _counts(chance[~mine]), given.sum()
    possible = np.arange(max(0, total - len(others) + 1), min(len(own) - 1, total) + 1)
    weights = own[possible] * others[total - possible]
    return float(weights[possible >= given[mine].sum()].sum() / weights.sum())


def _counts(chance: np.ndarray) -> np.ndarray:
    """The Poisson-binomial distribution: the chance of each number of successes."""
    if len(chance) < 2:
        return np.r_[1 - chance.sum(), chance]
    return np.convolve(_counts(chance[::2]), _counts(chance[1::2]))
