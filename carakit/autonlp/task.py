"""A dataset cut into folds, and each training on it as a cell of the run store."""

import time
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from datasets import Dataset, concatenate_datasets

from carakit.autonlp.augment.plain import unspaced
from carakit.autonlp.augment.rows import copies, rare_classes
from carakit.autonlp.config import METHOD, AutoNLPConfig
from carakit.autonlp.learners import Learner, Model, load_model
from carakit.autonlp.scoring import Scoring
from carakit.data.folds import assign_folds
from carakit.data.rows import (
    check,
    check_classes,
    checksum,
    column,
    label_names,
    labels,
    sample,
    take,
    text_columns,
    without_empty_classes,
)
from carakit.data.soft import SOFT_LABEL, soft_targets
from carakit.errors import DataError
from carakit.progress import until
from carakit.runs.checkpoint import Checkpoint
from carakit.runs.files import digest
from carakit.runs.grid import Cell, run_cell
from carakit.runs.store import Store, Unit

PREDICTING = 1 / 3
"""The cost of predicting a row, beside training on it."""


@dataclass(frozen=True)
class Task:
    rows: Dataset
    folds: np.ndarray
    config: AutoNLPConfig
    seed: int
    store: Store

    @classmethod
    def of(cls, rows: Dataset, config: AutoNLPConfig, seed: int, store: Store) -> "Task":
        check(rows)
        check_classes(rows)
        if any(each.soft_labels for each in config.every_architecture):
            soft_targets(rows)  # refuse them before anything trains
        read = [*text_columns(rows), "label", *{SOFT_LABEL} & {*rows.column_names}]
        rows = without_empty_classes(rows.select_columns(read))
        answers = labels(rows)
        folds = assign_folds(rows, config.folds, seed)
        for label, name in enumerate(label_names(rows)):
            if len(set(folds[answers == label])) < config.folds:
                raise DataError(
                    f"the class {name!r} has {(answers == label).sum()} rows, too few for {config.folds} folds, each "
                    "of which needs one that is no copy of another's; add rows, drop the class or lower `folds`"
                )
        return cls(rows, folds, config, seed, store)

    @cached_property
    def answers(self) -> np.ndarray:
        return labels(self.rows)

    @cached_property
    def scoring(self) -> Scoring:
        return Scoring.of(self.answers, len(label_names(self.rows)))

    def training_rows(self, learner: Learner, fold: int | None) -> Dataset:
        """The rows outside `fold`, sub-sampled, and the augmented copies of those that are kept."""
        kept = self._kept(learner, fold)
        parts = [take(self.rows, np.flatnonzero(kept))]
        for each in learner.augmenters:
            made, sources = copies(self.rows, each, self._augmented, self.folds, self.seed, self.store)
            parts.append(take(made, np.flatnonzero(kept[sources])))
        return concatenate_datasets(parts)

    def size(self, learner: Learner) -> int:
        """Most rows that it would train on, with no fold held out."""
        kept = self.answers[self._kept(learner, None)]
        return len(kept) + len(learner.augmenters) * int(np.isin(kept, self._augmented).sum())

    @cached_property
    def screened(self) -> np.ndarray:
        """The rows of the first fold that screening scores: as many of each class as there is room for."""
        each = max(1, 2 * self.config.screen_rows // len(self.scoring.shares))
        order = np.random.default_rng(self.seed).permutation(np.flatnonzero(self.folds == 0))
        return np.concatenate([order[self.answers[order] == label][:each] for label in np.unique(self.answers)])

    def screening(self, learner: Learner, deadline: float | None) -> Cell:
        unit = self._unit("screening", learner, rows=self.config.screen_rows)
        work = partial(self._validate, unit, learner, 1, 0, self.screened, self.config.screen_rows, deadline)
        return Cell(f"screening {learner.name}", unit, work)

    def validation(self, learner: Learner, epochs: int, fold: int, deadline: float | None) -> Cell:
        epochs = min(epochs, learner.architecture.epochs or epochs)
        unit, held = self._unit("fold", learner, epochs=epochs, fold=fold), np.flatnonzero(self.folds == fold)
        work = partial(self._validate, unit, learner, epochs, fold, held, None, deadline)
        return Cell(f"{learner.name}, fold {fold + 1}", unit, work, cost=self.size(learner) * epochs)

    def final(self, learner: Learner, epochs: int, deadline: float | None) -> Cell:
        """Its files are the model, trained on every fold."""
        unit = self._unit("learner", learner, epochs=epochs)
        work = partial(self._finish, unit, learner, epochs, deadline)
        return Cell(f"{learner.name}, all folds", unit, work, needs_files=True, cost=self.size(learner) * epochs)

    def model(self, learner: Learner, epochs: int) -> Model:
        """From the store, where it is put first if need be."""
        cell = self.final(learner, epochs, None)
        run_cell(cell, self.store)
        return load_model(self.store.folder(cell.unit), learner.kind)

    @cached_property
    def _augmented(self) -> np.ndarray:
        return rare_classes(self.answers) if self.config.augment == "rare" else np.unique(self.answers)

    @cached_property
    def _spec(self) -> dict[str, Any]:
        about = {"method": METHOD, "train": checksum(self.rows), "seed": self.seed}
        about |= unspaced(column(take(self.rows, np.flatnonzero(np.isin(self.answers, self._augmented))), "text"))
        return about | {"folds": self.config.folds, "augment": self.config.augment}

    @cached_property
    def _soft(self) -> np.ndarray:
        return soft_targets(self.rows)

    def _unit(self, kind: str, learner: Learner, **more: int) -> Unit:
        soft = {"soft_labels": digest(self._soft.tolist())} if learner.architecture.soft_labels else {}
        return Unit(kind, self._spec | learner.spec() | soft | more)

    def _kept(self, learner: Learner, fold: int | None) -> np.ndarray:
        order = np.random.default_rng([self.seed, learner.number]).permutation(np.flatnonzero(self.folds != fold))
        if learner.architecture.soft_labels:
            order = order[np.argsort(self._soft[order, self.answers[order]] == 1, kind="stable")]
        counts = np.bincount(self.answers[order])
        most, kept = max(counts.min(), round(counts.max() / learner.factor)), np.zeros(len(self.rows), dtype=bool)
        for label in range(len(counts)):
            kept[order[self.answers[order] == label][:most]] = True
        return kept

    def _train(
        self, unit: Unit, learner: Learner, rows: Dataset, epochs: int, held_out: Dataset | None
    ) -> tuple[Model, np.ndarray | None]:
        seed = (self.seed + learner.number) % 2**32
        return learner.train(rows, epochs, seed, held_out, Checkpoint(self.store.checkpoint(unit)))

    def _validate(
        self,
        unit: Unit,
        learner: Learner,
        epochs: int,
        fold: int,
        held: np.ndarray,
        most: int | None,
        deadline: float | None,
        _: Path,
    ) -> dict[str, Any]:
        with until(deadline):
            rows, began = sample(self.training_rows(learner, fold), most, self.seed), time.monotonic()
            found = self._train(unit, learner, rows, epochs, take(self.rows, held))[1]
        assert found is not None
        pace = (time.monotonic() - began) / (len(found) * (len(rows) + PREDICTING * len(held)))
        return {"probabilities": [to_text(each) for each in found], "pace": pace}

    def _finish(
        self, unit: Unit, learner: Learner, epochs: int, deadline: float | None, folder: Path
    ) -> dict[str, Any]:
        with until(deadline):
            rows = self.training_rows(learner, None)
            self._train(unit, learner, rows, epochs, None)[0].save(folder)
        return {"rows": len(rows)}


def to_text(found: np.ndarray) -> list[str]:
    """Probabilities as a line for each class but the first, which keeps a committed record small."""
    return [" ".join(f"{value:.4f}" for value in each) for each in found.T[1:]]


def from_text(lines: list[str]) -> np.ndarray:
    rest = np.array([line.split() for line in lines], dtype=float).T
    return np.column_stack([(1 - rest.sum(1)).clip(min=0), rest])
