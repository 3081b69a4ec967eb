"""F1, and the decision rule that is tuned for it. With two classes it is the rare one's F1; with more, macro F1."""

from dataclasses import dataclass

import numpy as np
from sklearn.metrics import average_precision_score


@dataclass(frozen=True)
class Scoring:
    shares: tuple[float, ...]
    """Each class's share of the training rows."""

    @classmethod
    def of(cls, answers: np.ndarray, classes: int) -> "Scoring":
        return cls(tuple((np.bincount(answers, minlength=classes) / len(answers)).tolist()))

    @property
    def counted(self) -> list[int]:
        """The classes whose F1 is averaged. Of two that are the same size, the second."""
        return [int(self.shares[1] <= self.shares[0])] if len(self.shares) == 2 else list(range(len(self.shares)))

    @property
    def thresholds(self) -> list[float]:
        return (np.arange(1, 100) / 100 if len(self.shares) == 2 else np.arange(11) / 10).tolist()

    @property
    def likeliest(self) -> float:
        """The threshold that simply gives the likeliest label."""
        return 0.5 if len(self.shares) == 2 else 0.0

    def measure(self, answers: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
        classes = len(self.shares)
        table = np.bincount(answers * classes + predicted, minlength=classes**2).reshape(classes, classes)
        hits, said, true = (counts[self.counted] for counts in (table.diagonal(), table.sum(0), table.sum(1)))
        ratios = {
            "precision": hits / said.clip(1),
            "recall": hits / true.clip(1),
            "f1": 2 * hits / (said + true).clip(1),
        }
        return {name: float(values.mean()) for name, values in ratios.items()}

    def average_precision(self, answers: np.ndarray, found: np.ndarray) -> float:
        """It needs no threshold, so it ranks learners and epochs more steadily than F1 does."""
        present = [label for label in self.counted if (answers == label).any()]
        return float(np.mean([average_precision_score(answers == label, found[:, label]) for label in present] or [0]))

    def decide(self, found: np.ndarray, threshold: float) -> np.ndarray:
        """With two classes, the rare one if its probability reaches `threshold`.

        With more, the likeliest once each probability is divided by its class's share to that power.
        """
        if len(self.shares) == 2:
            return np.where(found[:, self.counted[0]] >= threshold, self.counted[0], 1 - self.counted[0])
        return (found / np.maximum(self.shares, 1e-9) ** threshold).argmax(1)

    def best_threshold(self, answers: np.ndarray, found: np.ndarray) -> float:
        """The middle of the best stretch, since the single best point is mostly noise."""
        grid = np.array(self.thresholds)
        f1 = np.array([self.measure(answers, self.decide(found, value))["f1"] for value in grid])
        good = grid[f1 >= f1.max() - 0.005]
        return float(good[len(good) // 2])

    def cross_validated(self, answers: np.ndarray, found: np.ndarray, folds: np.ndarray) -> float:
        """The F1 of out-of-fold probabilities, with each fold's threshold chosen on the others."""
        predicted = np.empty_like(answers)
        for held in (folds == fold for fold in np.unique(folds)):
            predicted[held] = self.decide(found[held], self.best_threshold(answers[~held], found[~held]))
        return self.measure(answers, predicted)["f1"]
