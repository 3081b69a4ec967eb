"""`audit`: score and flag every row of a labelled dataset."""

from typing import Any

import numpy as np
import pandas as pd
from datasets import Dataset

from carakit.data.rows import check, check_classes, column, label_names, labels, take, text_columns
from carakit.defence.config import AuditConfig
from carakit.defence.detectors import BY_NAME
from carakit.defence.evidence import Detector, Evidence, Verdict
from carakit.defence.findings import Audit
from carakit.errors import DataError, SettingsError
from carakit.runs.checkpoint import Checkpoint
from carakit.settings import Seed, checked, unknown

_FEWEST = 30


def audit(
    rows: Dataset,
    detector: str | Detector = "combined",
    *,
    seed: int = 0,
    checkpoint: Checkpoint | None = None,
    **settings: Any,
) -> Audit:
    """Look for biased and mislabelled rows. Only the texts and the labels are read, and `rows` is not changed.

    `detector` is a name or a function of your own. `checkpoint` is for the victim that some detectors train.
    Any other keyword is a setting of `AuditConfig`.
    """
    return Auditor(rows, AuditConfig.parse(settings), seed, checkpoint).run(detector)


class Auditor:
    """Runs any number of detectors on one set of rows. They share their models."""

    def __init__(self, rows: Dataset, config: AuditConfig, seed: int = 0, checkpoint: Checkpoint | None = None) -> None:
        check(rows)
        check_classes(rows)
        if len(rows) < _FEWEST:
            raise DataError(f"an audit compares rows with each other, and needs {_FEWEST}; there are {len(rows)}")
        # Detectors get the rows sorted, and copies share one verdict, so the order that they came in cannot matter.
        keys = list(zip(*(column(rows, name) for name in text_columns(rows)), labels(rows).tolist(), strict=True))
        order = sorted(range(len(rows)), key=keys.__getitem__)
        first = {keys[place]: rank for rank, place in reversed(list(enumerate(order)))}
        self._rows, self._ranks = rows, np.array([first[key] for key in keys])
        read = take(rows.select_columns([*text_columns(rows), "label"]), order)
        self._evidence = Evidence(read, config, checked("seed", seed, Seed), checkpoint)

    def run(self, detector: str | Detector) -> Audit:
        if not callable(detector):
            if detector not in BY_NAME:
                raise SettingsError(unknown("detector", detector, list(BY_NAME)))
            detector = BY_NAME[detector]
        verdict, ranks = detector(self._evidence), self._ranks
        if not isinstance(verdict, Verdict) or {np.shape(verdict.score), np.shape(verdict.flagged)} != {ranks.shape}:
            raise DataError("a detector must return a carakit.Verdict, with one score and one flag for each row")
        flagged = np.asarray(verdict.flagged, dtype=bool)[ranks]
        group = np.full(len(ranks), -1) if verdict.group is None else _largest_first(verdict.group[ranks])
        ungrouped = "suspect" if verdict.group is None else "noise"
        names = np.array(label_names(self._rows), dtype=object)
        scores = {
            "score": np.asarray(verdict.score, dtype=float)[ranks],
            "flagged": flagged,
            "finding": np.select([group >= 0, flagged], ["bias", ungrouped], ""),
            "group": group,
            "reads_like": None if verdict.likely is None else names[verdict.likely[ranks]],
        }
        return Audit(self._rows, pd.DataFrame(scores), verdict.group is not None)


def _largest_first(group: np.ndarray) -> np.ndarray:
    numbers = pd.Series(group[group >= 0]).value_counts().sort_index().sort_values(ascending=False, kind="stable").index
    return numbers.get_indexer(group)
