"""What detectors read, each part worked out once and only if one of them asks, and what they answer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from datasets import Dataset

from carakit.data.folds import families, folds_of
from carakit.data.rows import labels
from carakit.defence.config import AuditConfig
from carakit.defence.corpus import Corpus
from carakit.defence.lexical import Lexicon
from carakit.runs.checkpoint import Checkpoint
from carakit.victim.model import Victim
from carakit.victim.training import train_victim


@dataclass(frozen=True)
class Verdict:
    """Each array has a value for each row."""

    score: np.ndarray
    """Higher is more suspect."""
    flagged: np.ndarray
    group: np.ndarray | None = None
    """From a detector that can tell bias from noise: the number of a flagged row's coherent group, or -1."""
    likely: np.ndarray | None = None
    """The number of the class that a row reads like."""
    words: Sequence[Sequence[str]] = ()
    """By the groups' numbers, the words that mark each, where the detector knows them."""
    notes: Sequence[str] = ()
    """What a reader of the findings should know."""


@dataclass(frozen=True)
class Evidence:
    rows: Dataset
    """Only `text`, `label` and any `context`, in an order that does not depend on how they came."""
    config: AuditConfig
    seed: int
    checkpoint: Checkpoint | None = None

    @cached_property
    def labels(self) -> np.ndarray:
        return labels(self.rows)

    @cached_property
    def classes(self) -> list[np.ndarray]:
        """The positions of each class's rows, for the classes that have any."""
        return [np.flatnonzero(self.labels == label) for label in np.unique(self.labels)]

    @cached_property
    def families(self) -> np.ndarray:
        return families(self.rows)

    @cached_property
    def lexicon(self) -> Lexicon:
        return Lexicon(self.rows, folds_of(self.families, self.labels, self.config.folds, self.seed))

    @cached_property
    def corpus(self) -> Corpus:
        return Corpus(self.rows, self.config, self.seed)

    @cached_property
    def victim(self) -> Victim:
        recipe = self.config.victim.model_dump()
        return train_victim(self.rows, self.config.model, seed=self.seed, checkpoint=self.checkpoint, **recipe)

    @cached_property
    def representations(self) -> np.ndarray:
        return self.victim.represent(self.rows)


Detector = Callable[[Evidence], Verdict]
