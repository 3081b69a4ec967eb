"""Soft labels: how far each row is of the second of two classes, such as the share of its annotators who said so."""

import numpy as np
import pandas as pd
from datasets import Dataset

from carakit.data.rows import column, label_names
from carakit.errors import DataError

SOFT_LABEL = "soft_label"


def soft_targets(rows: Dataset) -> np.ndarray:
    """(rows, 2): the probabilities that a model is trained towards."""
    names = label_names(rows)
    if len(names) != 2:
        raise DataError(f"soft_labels needs two classes, and the rows have {len(names)}; turn it off")
    wanted = f"the probability of {names[1]!r}, from 0 to 1"
    if SOFT_LABEL not in rows.column_names:
        raise DataError(f"soft_labels needs a column {SOFT_LABEL!r} with {wanted}; add it, or turn soft_labels off")
    given = column(rows, SOFT_LABEL)
    values = pd.to_numeric(pd.Series(given), errors="coerce").astype(np.float32)
    if len(wrong := np.flatnonzero(~values.between(0, 1))):
        raise DataError(f"row {wrong[0] + 1} has the {SOFT_LABEL} {given[wrong[0]]!r}; it must be {wanted}")
    return np.column_stack([1 - values, values])
