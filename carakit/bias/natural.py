"""Bias with no rewriting: the annotator misjudges real rows that have a concept."""

from dataclasses import dataclass

import numpy as np
from datasets import Dataset

from carakit.cara.concept import Concept
from carakit.data.rows import check, column, take
from carakit.errors import SettingsError


@dataclass(frozen=True)
class NaturalTrigger:
    """Gives back the rows that have `concept`, unchanged."""

    concept: Concept
    remedy = "give the concept more keywords, or commoner ones"

    def __post_init__(self) -> None:
        if not isinstance(self.concept, Concept):
            raise SettingsError(f"a natural trigger needs a Concept.of(rows, keywords=...), not {self.concept!r}")

    def __call__(self, rows: Dataset) -> Dataset:
        check(rows, labelled=False)
        return take(rows, np.flatnonzero(self.concept.marks(column(rows, "text"))))
