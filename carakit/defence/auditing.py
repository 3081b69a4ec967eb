"""`audit`: score and flag every row of a labelled dataset."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from datasets import Dataset

from carakit.cara.concept import Concept
from carakit.data.rows import check, check_classes, column, label_names, labels, take, text_columns
from carakit.data.tables.cells import kept
from carakit.defence.annotators import Departures, departures
from carakit.defence.config import AuditConfig
from carakit.defence.detectors import BY_NAME
from carakit.defence.evidence import Detector, Evidence, Verdict
from carakit.defence.findings import Audit
from carakit.defence.habits import Votes
from carakit.defence.mixture import mixture
from carakit.defence.suspicion import concept_table
from carakit.errors import DataError, SettingsError
from carakit.runs.checkpoint import Checkpoint
from carakit.settings import Seed, checked, unknown

_FEWEST = 30


def audit(
    rows: Dataset,
    detector: str | Detector = "mixture",
    *,
    concept: Concept | Sequence[str] | None = None,
    seed: int = 0,
    checkpoint: Checkpoint | None = None,
    **settings: Any,
) -> Audit:
    """Look for biased and mislabelled rows. Only texts, labels and any `annotator` and `item` columns are read.

    `detector` is a name or a function of your own. `checkpoint` is for the victim that some detectors train.
    `concept`, or a list of its keywords, is a suspicion to test. Any other keyword is a setting of `AuditConfig`.
    """
    return Auditor(rows, AuditConfig.parse(settings), seed, checkpoint).run(detector, concept)


class Auditor:
    """Runs any number of detectors on one set of rows. They share their models."""

    def __init__(self, rows: Dataset, config: AuditConfig, seed: int = 0, checkpoint: Checkpoint | None = None) -> None:
        check(rows)
        check_classes(rows)
        if len(rows) < _FEWEST:
            raise DataError(f"an audit compares rows with each other, and needs {_FEWEST}; there are {len(rows)}")
        # Detectors get the rows sorted, and copies share one verdict, so the order that they came in cannot matter.
        keys = list(zip(*(column(rows, name) for name in text_columns(rows)), labels(rows).tolist(), strict=True))
        ids = {name: _ids(rows, name) for name in ("annotator", "item") if name in rows.column_names}
        order = sorted(range(len(rows)), key=lambda place: (keys[place], *(each[place] for each in ids.values())))
        self._ids, self._own_ranks = {name: each[order] for name, each in ids.items()}, np.argsort(order)
        first = {keys[place]: rank for rank, place in reversed(list(enumerate(order)))}
        self._rows, self._ranks = rows, np.array([first[key] for key in keys])
        read = take(rows.select_columns([*text_columns(rows), "label"]), order)
        self._evidence = Evidence(read, config, checked("seed", seed, Seed), checkpoint)

    def run(self, detector: str | Detector = "mixture", concept: Concept | Sequence[str] | None = None) -> Audit:
        more: dict[str, Any] = {}
        if concept is not None:
            concept = concept if isinstance(concept, Concept) else Concept.of(self._rows, keywords=concept)
            table = concept_table(self._evidence.corpus, self._evidence.labels, self._ids.get("annotator"), concept)
            more = {"concept": table, "keywords": concept.keywords}
        if not callable(detector):
            if detector not in BY_NAME:
                raise SettingsError(unknown("detector", detector, list(BY_NAME)))
            detector = BY_NAME[detector]
        verdict, ranks = detector(self._evidence), self._ranks
        if not isinstance(verdict, Verdict) or {np.shape(verdict.score), np.shape(verdict.flagged)} != {ranks.shape}:
            raise DataError("a detector must return a carakit.Verdict, with one score and one flag for each row")
        score, flagged = np.asarray(verdict.score, dtype=float)[ranks], np.asarray(verdict.flagged, dtype=bool)[ranks]
        found = np.full(len(ranks), -1) if verdict.group is None else verdict.group[ranks]
        numbers = pd.Series(found[found >= 0]).value_counts().sort_index().sort_values(ascending=False, kind="stable")
        group, doubt = numbers.index.get_indexer(found), np.zeros(len(ranks))
        if "annotator" in self._ids:
            more |= {"annotators": self._departures.findings, "habits": self._departures.habits}
        if "annotator" in self._ids and detector is mixture:  # whose scores are probabilities too
            votes = zip(self._ids["annotator"], self._evidence.corpus.place, self._evidence.labels, strict=True)
            doubt = np.array([self._departures.doubt.get(vote, 0.0) for vote in votes])[self._own_ranks]
            score, flagged = np.maximum(score, doubt), flagged | (doubt > 0.5)
        ungrouped = "suspect" if verdict.group is None else "noise"
        names = np.array(label_names(self._rows), dtype=object)
        scores = {
            "score": score,
            "flagged": flagged,
            "finding": np.select([group >= 0, doubt > 0.5, flagged], ["bias", "annotator", ungrouped], ""),
            "group": group,
            "reads_like": None if verdict.likely is None else names[verdict.likely[ranks]],
        }
        more["markers"] = {n: verdict.words[own] for n, own in enumerate(numbers.index) if verdict.words}
        return Audit(self._rows, pd.DataFrame(scores), verdict.group is not None, tuple(verdict.notes), **more)

    @cached_property
    def _departures(self) -> Departures:
        corpus, ids = self._evidence.corpus, self._ids
        return departures(corpus, Votes.of(corpus, self._evidence.labels, ids["annotator"], ids.get("item")))


def _ids(rows: Dataset, name: str) -> np.ndarray:
    """As text, whatever their type. A missing one is empty."""
    return np.array([(kept(each) or "").strip() for each in column(rows, name)], dtype=object)
