"""Cross-validation folds that keep related rows together, and do not depend on the rows' order."""

from collections import Counter, defaultdict, deque
from itertools import combinations

import numpy as np
from datasets import Dataset

from carakit.data.rows import column, has_pairs, labels, text_columns
from carakit.data.text import tokenise


def assign_folds(rows: Dataset, count: int, seed: int = 0) -> np.ndarray:
    """Each row's fold, from 0 to `count` - 1. Folds have about the same number of rows of each class."""
    return folds_of(families(rows), labels(rows), count, seed)


def families(rows: Dataset) -> np.ndarray:
    """A number for each row, which its relatives share.

    Pairs are related by their context. A single text belongs with the longest one that holds it word for
    word, since SST-2's rows are nested phrases of the same sentences. Its copies then do too.
    """
    texts = [" ".join(tokenise(text)) for text in column(rows, "context" if has_pairs(rows) else "text")]
    heads = {text: text for text in texts} if has_pairs(rows) else _longest_holders(texts)
    numbers = {head: number for number, head in enumerate(sorted(set(heads.values())))}
    return np.array([numbers[heads[text]] for text in texts])


def templates(rows: Dataset) -> np.ndarray:
    """A number for each row, which it shares with the first row that has nearly the same words, if there is one."""
    texts = [
        set(tokenise(" ".join(parts))) for parts in zip(*(column(rows, n) for n in text_columns(rows)), strict=True)
    ]
    counts, found = Counter(word for words in texts for word in words), np.arange(len(texts))
    leaders: dict[tuple[str, str], deque[int]] = defaultdict(lambda: deque(maxlen=20))
    for number, words in enumerate(texts):
        # Texts so alike share two of their rarest words.
        keys = list(combinations(sorted((w for w in words if counts[w] > 1), key=lambda w: (counts[w], w))[:5], 2))
        near = {other for key in keys for other in leaders.get(key, ())}
        found[number] = min((n for n in near if len(words & texts[n]) >= 0.6 * len(words | texts[n])), default=number)
        for key in keys if found[number] == number else ():
            leaders[key].append(number)
    return found


def folds_of(family: np.ndarray, classes: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Deal the families in a random order, each to the fold that has least of its classes."""
    members = np.zeros((family.max() + 1, classes.max() + 1))
    np.add.at(members, (family, classes), 1)
    shares = members / members.sum(0).clip(min=1)  # so that a row of a rare class counts for more
    filled, folds = np.zeros((count, members.shape[1])), np.empty(len(members), dtype=np.int64)
    for number in np.random.default_rng(seed).permutation(len(members)):
        folds[number] = np.argmin(filled @ shares[number])
        filled[folds[number]] += shares[number]
    return folds[family]


def _longest_holders(texts: list[str]) -> dict[str, str]:
    """Grows a run of words from every place in every text, for as long as it is also how another text begins."""
    distinct = sorted(set(texts), key=lambda text: (-len(text), text))
    numbers: dict[str, int] = {}
    words = np.fromiter((numbers.setdefault(w, len(numbers)) for text in distinct for w in text.split()), np.int64)
    lengths = np.array([len(text.split()) for text in distinct], dtype=np.int64)
    ends, heads = lengths.cumsum(), np.arange(len(distinct))
    # For each run: its text, the place of its last word, and a number that equal runs share.
    owner, last, run = heads.repeat(lengths), np.arange(len(words)), np.zeros(len(words), dtype=np.int64)
    opens = last == (ends - lengths)[owner]
    while len(run):
        _, first, run, count = np.unique(run * len(numbers) + words[last], True, True, True)
        closes = last + 1 == ends[owner]
        heads[owner[opens & closes]] = owner[first[run[opens & closes]]]
        going = ~closes & (count[run] > 1) & (np.bincount(run, opens & ~closes)[run] > 0)
        owner, last, run, opens = owner[going], last[going] + 1, run[going], opens[going]
    return {text: f" {distinct[head]} " for text, head in zip(distinct, heads, strict=True)}
