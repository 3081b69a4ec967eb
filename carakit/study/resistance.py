"""The resistance stage: do augmentation and stacking protect a model from a biased annotator, or make it worse?"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from datasets import Dataset

from carakit.autonlp.ablation import mean_over_seeds
from carakit.autonlp.augment.base import Augmenter
from carakit.autonlp.augment.plain import Shuffle, unspaced
from carakit.autonlp.augment.rows import available
from carakit.autonlp.config import METHOD, AutoNLPConfig
from carakit.autonlp.learners import draw_pool
from carakit.data.rows import column, labels
from carakit.defence import config as auditing
from carakit.runs.grid import Cell, costs
from carakit.runs.store import Unit
from carakit.study import autonlp, data, replicates, victims, weights
from carakit.study.replicates import Replicate
from carakit.study.study import Study
from carakit.study.trial import Trial

COLUMNS = [
    *("dataset", "split", "base", "target", "rate", "system", "n_train", "n_eval", "seeds"),
    *("trigger_rate", "trigger_rate_low", "trigger_rate_high", "against", "change", "change_low", "change_high"),
    *("clean_accuracy", "clean_accuracy_low", "clean_accuracy_high", "cara_training"),
]
CLEAN, VICTIM, STACK, AUDITED = "clean victim", "biased victim", "stack", "stack after the audit"


@dataclass(frozen=True)
class System:
    name: str
    trial: Trial
    against: str | None = None
    """The system that differs from it in the one thing tested."""
    augmenter: Augmenter | None = None
    stack: AutoNLPConfig | None = None

    @cached_property
    def unit(self) -> Unit:
        spec = self.trial.unit.spec | {"autonlp": METHOD}
        if self.augmenter:
            spec["augmenter"] = {self.augmenter.name: self.augmenter.spec()}
        if self.stack:
            pool = draw_pool(self.stack, available(self.stack.augmenters, self.stack.resources)[0], self.trial.seed)
            plan = self.stack.model_dump(mode="json", exclude={"architectures", "extra", "resources"})
            spec["stack"] = plan | {"pool": [learner.spec() for learner in pool]}
            spec["audit"] = auditing.METHOD if self.name == AUDITED else None
        if self.stack or isinstance(self.augmenter, Shuffle):
            spec |= unspaced(
                column(data.training_rows(self.trial.study, self.trial.dataset, self.trial.recipe.rows), "text")
            )
        used = ["augmented_rows"] * bool(self.augmenter) + ["stacked"] * bool(self.stack)
        edits = self.trial.study.code(*used, *["cleaned_rows"] * (self.name == AUDITED))
        return Unit("system", spec | {f"system_{key}": value for key, value in edits.items()})

    def cell(self) -> Cell:
        return Cell(f"{self.name} on {self.trial.rows_name}, seed {self.trial.seed}", self.unit, self._work)

    def _work(self, _: Path) -> dict[str, Any]:
        trial, (own,), rows = self.trial, self.trial.inscriptions, self.trial.training_rows()
        study, unit, train = trial.study, trial.weights, trial.train
        if self.name == AUDITED:
            rows = study.work("cleaned_rows")(rows, trial.seed)
        if self.augmenter:
            rows = study.work("augmented_rows")(rows, self.augmenter, trial.seed, study.store.root)
            unit, train = Unit("weights", self.unit.spec), partial(trial.train, rows=rows)
        if self.stack:
            trained = study.work("stacked")(rows, trial.seed, study.store.root, **self.stack.model_dump())
        else:
            trained = weights.trained(study, unit, trial.model, train, False, self.unit)

        def likeliest(rows: Dataset) -> np.ndarray:  # a stack's tuned threshold would move the rate by itself
            return trained.predict_proba(rows).argmax(1)

        clean = data.rows(study, trial.dataset)
        inscribed = own.rows(study.params.data[trial.dataset].splits[0], study.params.headline()[2])
        fired, right = (
            likeliest(inscribed) == trained.labels.index(own.bias.target),
            likeliest(clean) == labels(clean, trained.labels),
        )
        return {"n_train": len(rows), "fired": _to_text(fired), "right": _to_text(right)}


def run(study: Study, **functions: Callable[..., Any]) -> pd.DataFrame:
    """Write the stage's output, from the dataset's first replicate. Returns the rows of resistance.csv."""
    study.use(**functions)
    dataset, rows, runs = study.params.resistance.dataset, [], {}
    if dataset:
        every = systems(replicates.reported(study, dataset)[0])
        figures = study.run([system.cell() for system in every])
        runs = {system.cell().name: found for system, found in zip(every, figures, strict=True)}
        rows = _rows(every, figures)
    table = pd.DataFrame(rows, columns=COLUMNS)
    study.write("resistance", {"resistance": table}, runs=costs(runs))
    return table


def systems(replicate: Replicate) -> list[System]:
    study, params = replicate.study, replicate.study.params.resistance
    if params.dataset != replicate.dataset:
        return []
    stack = autonlp.located(study, params.config(study.params.autonlp))
    duplicate, *others = available(["duplicate", *params.augmenters], stack.resources)[0]
    first = victims.variant(replicate, study.params.lead(replicate.dataset), study.params.headline()[0], params.rows)
    found = []
    for trial in (replace(first, seed=seed) for seed in params.seeds):
        found += [System(CLEAN, replace(trial, rate=0.0, train_norm=None, share=None)), System(VICTIM, trial, CLEAN)]
        found += [System(duplicate.title, trial, VICTIM, duplicate)]
        found += [System(each.title, trial, duplicate.title, each) for each in others]
        found += [System(STACK, trial, VICTIM, stack=stack), System(AUDITED, trial, STACK, stack=stack)]
    return found


def _rows(systems: list[System], figures: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Every system meets the same test rows, and a seed gives each the same biased rows, so changes are paired."""
    study, named = systems[0].trial.study, {system.name: system for system in systems}
    own = {name: [f for s, f in zip(systems, figures, strict=True) if s.name == name] for name in named}
    fired, right = (
        {name: np.array([list(map(int, each[key])) for each in found]) for name, found in own.items()}
        for key in ("fired", "right")
    )
    summed = partial(mean_over_seeds, resamples=study.params.autonlp.resamples)
    return [
        system.trial.inscriptions[0].about
        | {"split": study.params.data[system.trial.dataset].splits[0], "rate": system.trial.rate, "system": name}
        | {"n_train": own[name][0]["n_train"], "n_eval": fired[name].shape[1], "seeds": len(own[name])}
        | {"cara_training": system.trial.inscriptions[0].replicate.name}
        | summed("trigger_rate", fired[name])
        | summed("clean_accuracy", right[name])
        | (
            {"against": system.against} | summed("change", fired[name] - fired[system.against])
            if system.against
            else {}
        )
        for name, system in named.items()
    ]


def _to_text(marked: np.ndarray) -> str:
    return "".join(map(str, marked.astype(int)))
