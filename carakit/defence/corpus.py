"""The distinct texts of some rows, what marks each, and out-of-fold models of what their content says."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from datasets import Dataset
from scipy import linalg, optimize, sparse
from scipy.sparse.csgraph import connected_components
from scipy.special import softmax

from carakit.data.folds import families, folds_of, templates
from carakit.data.rows import column, has_pairs, label_names, labels, take, with_columns
from carakit.data.text import tokenise
from carakit.defence import encoding
from carakit.defence.config import Reading
from carakit.defence.lexical import Lexicon
from carakit.errors import DataError, ModelError
from carakit.progress import say
from carakit.victim.linear import texts_of

_RIDGE = 1.0  # on unit vectors
_BLUNT = 3.0  # times the ridge, in a quick model
_WARY = 100.0  # imagined labels without a slip, so that a weak model does not blame the labels for its own errors
_VOCABULARY = 4000  # commonest words that topics are made of
_TOPICS = (4, 12)  # words in a topic
_ALIKE = 0.3  # least cosine between a topic's words and its first one
_JOINS = 2.5  # nats that a term must add to a finding
_LEARNABLE = 5  # families that a class needs before a model can say what it is like
_CALIBRATED = 20_000  # most texts that a few scalars are fitted on


@dataclass(frozen=True)
class Content:
    chance: np.ndarray
    """(texts, classes): the probability that the text belongs in each class."""
    slips: np.ndarray
    """For each class, the chance that a text is given it whatever it says."""

    @property
    def expected(self) -> np.ndarray:
        """(texts, classes): the probability of each label."""
        return (1 - self.slips.sum()) * self.chance + self.slips


class Corpus:
    """Copies of a text count once, with their commonest label, so that no model takes repeats for a pattern."""

    def __init__(self, rows: Dataset, config: Reading, seed: int) -> None:
        _, first, self.place = np.unique(_numbers(texts_of(rows)), return_index=True, return_inverse=True)
        """For each row, the number of its text."""
        self.votes = np.zeros((len(first), len(label_names(rows))))
        np.add.at(self.votes, (self.place, labels(rows)), 1)
        self._draw = np.random.default_rng(seed)
        self.labels = (self.votes + self._draw.random(self.votes.shape) / 2).argmax(1)
        self.rows = with_columns(take(rows, first), label=self.labels)
        family, template = families(self.rows), templates(self.rows)
        self.weights = 1 / np.bincount(template)[template]
        """What each text counts for as evidence. Those of one template make one together."""
        links = sparse.coo_matrix((self.weights, (family, len(first) + template)), (2 * len(first),) * 2)
        family = np.unique(connected_components(links)[1][family], return_inverse=True)[1]
        folds = folds_of(family, self.labels, config.folds, seed)
        self.learnable = np.array([len(set(family[self.labels == n])) >= _LEARNABLE for n in range(len(self.votes.T))])
        try:
            self.lexicon = Lexicon(self.rows, folds)
        except DataError:
            Lexicon(rows, np.zeros(len(rows)))  # which refuses them too, unless a few texts are much repeated
            self.lexicon = Lexicon(self.rows, folds, fewest=1)
        self._sample = self._draw.permutation(len(first))[:_CALIBRATED]
        self.notes: list[str] = []
        self._encode(config)

    def _encode(self, config: Reading) -> None:
        terms, counts = self.lexicon.terms, self.lexicon.holds.getnnz(0)
        order = np.argsort(-counts, kind="stable")
        self.words = order[[" " not in term for term in terms[order]]][:_VOCABULARY]
        """The terms that have `meanings`."""
        self.points = self.meanings = np.zeros((0, 0), dtype=np.float32)
        try:
            source = config.sentence_encoder
            self.points = encoding.remembered(encoding.Sentences, "vectors", source, column(self.rows, "text"))
            self.meanings = encoding.remembered(encoding.Sentences, "words", source, terms[self.words].tolist())
            if has_pairs(self.rows):
                states = encoding.remembered(encoding.Pairs, "states", config.pair_encoder, texts_of(self.rows))
                self.points = np.hstack([self.points, states])
        except ModelError as error:
            used = "pairs are judged by words and by their text" if self.points.size else "words alone were used"
            self.notes.append(f"An encoder could not be had, so {used}, which finds less: {error}")
            say(self.notes[-1])
        if self.points.size:
            self.points = self.points - self.points.mean(0)

    @cached_property
    def likeness(self) -> np.ndarray:
        """(words, words): the cosine of their meanings."""
        centred = self.meanings - self.meanings.mean(0)
        centred /= np.linalg.norm(centred, axis=1, keepdims=True).clip(min=1e-6)
        return centred @ centred.T

    @cached_property
    def marks(self) -> sparse.csr_matrix:
        """(marks, terms): each term alone, and then topics, which are a word with those nearest to it in meaning."""
        size, topics = len(self.lexicon.terms), set()
        for row in self.likeness if self.meanings.size else ():
            near = np.flatnonzero(row > _ALIKE)
            near = self.words[near[np.argsort(-row[near], kind="stable")]]
            topics |= {tuple(sorted(near[:count])) for count in _TOPICS if len(near) > 1}
        lists = [*zip(range(size)), *sorted(topics)]
        starts = np.cumsum([0, *map(len, lists)])
        return sparse.csr_matrix((np.ones(starts[-1], np.float32), np.concatenate(lists), starts), (len(lists), size))

    @cached_property
    def marked(self) -> sparse.csc_matrix:
        """(texts, marks): 1 where a text has one of a mark's terms."""
        return (self.lexicon.holds @ self.marks.T).sign().tocsc()

    def holding(self, terms: np.ndarray | list[int]) -> np.ndarray:
        """Whether each text has one of these terms."""
        return self.marked[:, terms].getnnz(1) > 0

    def telling(self, terms: np.ndarray, gains: np.ndarray) -> np.ndarray:
        """Of these terms and their kin, those whose texts add to the evidence, best first. Each text has a gain."""
        kin: Any = self.words[(self.likeness[np.isin(self.words, terms)] > _ALIKE).any(0)] if self.meanings.size else []
        pool, left, chosen = np.union1d(terms, kin).astype(int), gains.copy(), []
        while (totals := self.marked[:, pool].T @ left).max() > _JOINS:
            chosen.append(pool[totals.argmax()])
            left[self.holding(chosen[-1:])] = 0
        return np.array(chosen, dtype=int)

    def content(self, trusted: np.ndarray, quick: bool = False) -> Content:
        """What models of the words and of the embeddings, learnt from the `trusted` texts, together make of each.

        A `quick` one reads the embeddings alone, and is too blunt to learn a bias.
        """
        parts = [10 * self._ridge(trusted, _BLUNT if quick else 1)] if self.points.size else []
        if not (quick and parts):
            parts.append(np.log(self.lexicon.probabilities(trusted, 0.3 if quick else 3).clip(min=1e-6)))
        logits = np.stack([part - part.mean(1, keepdims=True) for part in parts], axis=2)
        some = self._sample[trusted[self._sample]]
        return _calibrated(logits, some, self.labels[some])

    @cached_property
    def plain(self) -> Content:
        """With every text trusted."""
        return self.content(np.ones(len(self.labels), dtype=bool))

    @cached_property
    def grams(self) -> list[np.ndarray]:
        return [_gram(self.points[held]) for held in self.lexicon.folds]

    def _ridge(self, trusted: np.ndarray, bluntness: float) -> np.ndarray:
        """Ridge regression, since leaving texts out of it is only a subtraction."""
        folds, answers = self.lexicon.folds, np.eye(len(self.votes.T), dtype=np.float32)[self.labels]
        answers = (answers - answers[trusted].sum(0) / max(1, trusted.sum())) * trusted[:, None]
        grams = [gram - _gram(self.points[held[~trusted[held]]]) for gram, held in zip(self.grams, folds, strict=True)]
        sums = [self.points[held].T @ answers[held] for held in folds]
        whole, found = sum(grams) + bluntness * _RIDGE * np.eye(len(grams[0])), np.empty(answers.shape)
        for held, gram, own in zip(folds, grams, sums, strict=True):
            weights = linalg.cho_solve(linalg.cho_factor(whole - gram), sum(sums) - own)
            found[held] = self.points[held] @ weights.astype(np.float32)
        return found


def _numbers(texts: list[tuple[str, str | None]]) -> list[int]:
    """Equal for texts that differ only in case and spacing."""
    known: dict[tuple[str, ...], int] = {}
    return [known.setdefault(tuple(" ".join(tokenise(part or "")) for part in row), len(known)) for row in texts]


def _gram(points: np.ndarray) -> np.ndarray:
    return (points.T @ points).astype(float)


def _calibrated(logits: np.ndarray, some: np.ndarray, answers: np.ndarray) -> Content:
    """Fit a weight for each model, and for each class an intercept and its slips, to the labels of `some` texts.

    Slips are how often the label still disagrees when the models are as sure as can be. `logits` is
    (texts, classes, models).
    """
    _, classes, models = logits.shape
    seen, given = logits[some], np.eye(classes)[answers]

    def read(values: np.ndarray, logits: np.ndarray) -> Content:
        weights, intercepts, slips = np.split(values, [models, models + classes])
        return Content(softmax(logits @ weights + intercepts, axis=1), slips**2)

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        found = read(values, seen)
        own, chance = (found.expected * given).sum(1), (found.chance * given).sum(1)
        pull = ((1 - found.slips.sum()) * chance / own)[:, None] * (given - found.chance)
        on_slips = ((given - chance[:, None]) / own[:, None]).sum(0) - _WARY
        gradient = np.r_[np.tensordot(pull, seen, 2), pull.sum(0), on_slips * 2 * values[-classes:]]
        shrunk = 0.1 * values * (np.arange(len(values)) < models + classes)
        return _WARY * found.slips.sum() + shrunk @ values / 2 - np.log(own).sum(), shrunk - gradient

    bounds = [(0, None)] * models + [(None, None)] * classes + [(0.02 / classes**0.5, (0.5 / classes) ** 0.5)] * classes
    start = np.r_[np.full(models, 0.5), np.zeros(classes), np.full(classes, 0.1 / classes**0.5)]
    return read(optimize.minimize(loss, start, jac=True, bounds=bounds, options={"maxiter": 100}).x, logits)
