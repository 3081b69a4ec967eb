"""The second layer: mRMR picks learners by their out-of-fold probabilities, and logistic regression weighs them.

`found` is always (learners, rows, classes).
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import logit, softmax
from sklearn.feature_selection import f_classif
from sklearn.linear_model import LogisticRegression

from carakit.autonlp.scoring import Scoring

_STRENGTHS = (0.003, 0.03, 0.3, 3.0)
_SAME = 0.9999  # a correlation at which one learner repeats another

Selector = Callable[[np.ndarray, np.ndarray, int], list[int]]


def mrmr(found: np.ndarray, answers: np.ndarray, count: int) -> list[int]:
    """The FCQ variant: the F statistic over the mean absolute correlation with the learners already picked.

    With more than two classes, both are averaged over the classes. A copy of a picked learner is never picked.
    """
    columns = _informative(found).transpose(2, 0, 1)
    with warnings.catch_warnings(action="ignore"):  # a constant learner has neither
        relevance = np.mean([np.nan_to_num(f_classif(each.T, answers)[0], posinf=1e12) for each in columns], axis=0)
        alike = np.mean([np.abs(np.nan_to_num(np.atleast_2d(np.corrcoef(each)))) for each in columns], axis=0)
    picked = [int(relevance.argmax())]
    while len(picked) < count:
        allowed = (alike[picked].max(0) < _SAME) & (relevance > 0)
        if not allowed.any():
            break
        picked.append(int(np.where(allowed, relevance / alike[picked].mean(0).clip(min=1e-3), -1).argmax()))
    return picked


@dataclass(frozen=True)
class Stack:
    picked: list[int]
    weights: list[list[float]]
    """(outputs, features). Two classes have one output, and each learner then has one feature: its log-odds."""
    intercepts: list[float]
    strength: float
    threshold: float
    cv_f1: float

    @classmethod
    def fit(
        cls, found: np.ndarray, answers: np.ndarray, folds: np.ndarray, keep: int, select: Selector = mrmr
    ) -> "Stack":
        """`cv_f1` repeats the picking and the fitting for each fold, without that fold's labels."""
        scoring, places = Scoring.of(answers, found.shape[2]), np.arange(len(answers))
        held_out = {strength: np.zeros(found.shape[1:]) for strength in _STRENGTHS}
        for held in (folds == fold for fold in np.unique(folds)):
            features = _features(found[select(found[:, ~held], answers[~held], keep)])
            for strength, probabilities in held_out.items():
                model = LogisticRegression(C=strength, max_iter=1000).fit(features[~held], answers[~held])
                probabilities[np.ix_(held, model.classes_)] = model.predict_proba(features[held])
        strength = max(held_out, key=lambda each: np.log(held_out[each][places, answers].clip(min=1e-9)).sum())
        picked, best = select(found, answers, keep), held_out[strength]
        model = LogisticRegression(C=strength, max_iter=1000).fit(_features(found[picked]), answers)
        tuned = scoring.best_threshold(answers, best), scoring.cross_validated(answers, best, folds)
        return cls(picked, model.coef_.tolist(), model.intercept_.tolist(), strength, *tuned)

    def combine(self, found: np.ndarray) -> np.ndarray:
        """(rows, classes), from the picked learners alone and in their order."""
        odds = _features(found) @ np.transpose(self.weights) + self.intercepts
        return softmax(np.pad(odds, ((0, 0), (1, 0))) if odds.shape[1] == 1 else odds, axis=1)

    def coefficients(self) -> list[float]:
        """Each picked learner's weight. With more than two classes, its mean weight from a class to the same one."""
        blocks = np.split(np.array(self.weights), len(self.picked), axis=1)
        return [float(block.diagonal().mean()) for block in blocks]


def _informative(found: np.ndarray) -> np.ndarray:
    return found[..., 1:] if found.shape[2] == 2 else found


def _features(found: np.ndarray) -> np.ndarray:
    """Log-odds, in which sub-sampling is only a shift that the intercept takes up."""
    return np.concatenate(logit(_informative(found).astype(float).clip(1e-4, 1 - 1e-4)), axis=1)
