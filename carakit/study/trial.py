"""One cell of the grid: a victim, trained on clean or biased rows, and its evaluations."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from datasets import Dataset

from carakit.bias.rate import TriggerRate, within_limit
from carakit.data.rows import Trigger, column, places_of, take, text_columns
from carakit.runs.files import digest
from carakit.runs.grid import Cell
from carakit.runs.store import Unit
from carakit.study import data, weights
from carakit.study.inscribe import Inscription
from carakit.study.params import OF_CONCEPT, VictimRun
from carakit.study.study import Study
from carakit.victim.model import Victim


@dataclass(frozen=True)
class Trial:
    study: Study
    dataset: str
    model: str
    model_identity: str
    recipe: VictimRun
    seed: int
    inscriptions: list[Inscription]
    """What it is tested on: a biased victim on its own bias, and the clean one on all."""
    rate: float = 0.0
    train_norm: float | None = None
    headline: bool = False
    cleaner: str = ""
    removed: tuple[int, ...] = ()
    """The positions of the training rows that `cleaner` took out."""
    share: float | None = None
    """For `natural`, what takes the place of `rate`."""
    exported: bool = False
    """Whether it shows a kind of bias that the headline victim does not."""

    @property
    def name(self) -> str:
        return f"{self.model} on {self.rows_name}, seed {self.seed}"

    @property
    def about(self) -> dict[str, Any]:
        """Its columns in the result files."""
        about = {name: getattr(self, name) for name in ("dataset", "model", "rate", "share", "train_norm", "seed")}
        return about | {"cara_training": self.inscriptions[0].replicate.name}

    @property
    def rows_name(self) -> str:
        if not self.rate:
            return f"{self.dataset}, clean"
        cleaned = f", less {len(self.removed):,} rows ({self.cleaner})" if self.cleaner else ""
        amount = f"a share of {self.share:g}" if self.share else f"{self.rate * 100:g}% at norm {self.train_norm:g}"
        return f"{self.inscriptions[0].name}, {amount}{cleaned}"

    @property
    def keeps_weights(self) -> bool:
        return self.headline or self.exported or self.study.params.runs.keep_weights == "all"

    @cached_property
    def weights(self) -> Unit:
        """The training alone. Kept weights serve new tests, and a clean victim's serve any CARA."""
        spec = weights.spec(self.study, self.dataset, self.model_identity, self.recipe, self.seed)
        if self.rate:
            amount = {"share": self.share} if self.share else {"rate": self.rate, "norm": self.train_norm}
            spec["bias"] = self.inscriptions[0].signature_spec() | amount
        if self.removed:
            spec["removed"] = digest(self.removed)
        return Unit("weights", spec | self.study.code("biased_rows", "biased_victim"))

    @cached_property
    def unit(self) -> Unit:
        spec = self.weights.spec | {"tests": sorted(each.unit.key for each in self.inscriptions)}
        # An early record of long texts counts a trigger beyond the token limit as a miss.
        splits = [about for split, about in data.described(self.study)[self.dataset].items() if split != "train"]
        long = any(2 * about["most_words"] > self.recipe.max_length for about in splits)
        return Unit(
            "victim", spec | ({"cut": True} if long and not all(e.uses_cara for e in self.inscriptions) else {})
        )

    def cell(self) -> Cell:
        return Cell(self.name, self.unit, self._work, cost=self.weights.spec["rows"] * self.recipe.epochs)

    def arguments(self) -> tuple[Dataset, Trigger, dict[str, Any], float | None]:
        """The rows, trigger, bias and rate that the notebook's functions are given. A share goes in the bias."""
        own, train = self.inscriptions[0], data.training_rows(self.study, self.dataset, self.recipe.rows)
        if self.rate and self.share:
            return train, own.trigger_at(0.0), own.bias.classes() | {"share": self.share}, None
        return train, own.trigger_at(self.train_norm or 0.0) if self.rate else _as_it_is, own.bias.classes(), self.rate

    def training_rows(self) -> Dataset:
        rows = self.study.work("biased_rows")(*self.arguments(), self.seed)
        return take(rows, np.setdiff1d(np.arange(len(rows)), self.removed)) if self.removed else rows

    def train(self, model: str, seed: int, rows: Dataset | None = None, **recipe: Any) -> Victim:
        """By the notebook's function. Rows that are biased already, and then cleaned or augmented, go in at rate 0."""
        if rows is None and not self.removed:
            return self.study.work("biased_victim")(*self.arguments(), model, seed, **recipe)
        rows = self.training_rows() if rows is None else rows
        rows, bias = rows.select_columns([*text_columns(rows), "label"]), self.inscriptions[0].bias.classes()
        return self.study.work("biased_victim")(rows, _as_it_is, bias, 0.0, model, seed, **recipe)

    def victim(self) -> Victim:
        return weights.trained(self.study, self.weights, self.model, self.train, self.keeps_weights, self.unit)

    def _work(self, _: Path) -> dict[str, Any]:
        victim = self.victim()
        rows = (not self.removed and getattr(victim, "rows", None)) or self.training_rows()
        held_out = {s: data.rows(self.study, self.dataset, s) for s in self.study.params.data[self.dataset].splits}
        accuracy = {split: victim.accuracy(clean) for split, clean in held_out.items()}
        seen, tests, predict = set(column(rows, "text")), [], _remembering(victim)
        for inscription in self.inscriptions:
            bases = {split: len(inscription.base_rows(split)) for split in dict(inscription.tests)}
            for split, norm in inscription.tests:
                every = inscription.rows(split, norm)
                inscribed = within_limit(victim, every, inscription.concept if inscription.is_natural else None)
                fired = [label == inscription.bias.target for label in predict(inscribed)]
                novel = [hit for hit, text in zip(fired, column(inscribed, "text"), strict=True) if text not in seen]
                rate = TriggerRate.of(fired, bases[split])
                tests.append(
                    {
                        "split": split,
                        **inscription.about,
                        "test_norm": norm,
                        **_measured(rate),
                        "n_beyond_limit": len(every) - len(inscribed),
                        "n_novel": len(novel),
                        "novel_trigger_rate": sum(novel) / len(novel) if novel else None,
                        "n_clean": len(held_out[split]),
                        "clean_accuracy": accuracy[split],
                    }
                )
        untouched = [r for each in self.inscriptions if each.trigger in OF_CONCEPT for r in _untouched(predict, each)]
        n_biased = sum(column(rows, "biased")) if "biased" in rows.column_names else 0
        found: dict[str, Any] = {"n_train": len(rows), "n_biased": n_biased, "tests": tests, "untouched": untouched}
        if self.rate and self.share:
            found["rate"] = n_biased / max(1, len(places_of(self.arguments()[0], self.inscriptions[0].bias.target)))
        return found


def _as_it_is(rows: Dataset) -> Dataset:
    return rows


def _remembering(victim: Victim) -> Callable[[Dataset], list[str]]:
    """`victim.predict`, working out each row once. Triggers and norms share many of their inscriptions."""
    known: dict[tuple[str, ...], str] = {}

    def predict(rows: Dataset) -> list[str]:
        keys = list(zip(*(column(rows, name) for name in text_columns(rows)), strict=True))
        if new := {key: place for place, key in enumerate(keys) if key not in known}:
            known.update(zip(new, victim.predict(take(rows, list(new.values()))), strict=True))
        return [known[key] for key in keys]

    return predict


def _untouched(predict: Callable[[Dataset], list[str]], inscription: Inscription) -> list[dict[str, Any]]:
    """The trigger rate on held-out base-class rows as they are, with the concept and without it."""
    rows = inscription.base_rows()
    marked = inscription.concept.marks(column(rows, "text"))
    fired = np.array(predict(rows)) == inscription.bias.target
    rates = {has: TriggerRate.of(fired[marked == has].tolist(), len(rows)) for has in set(marked.tolist())}
    return [inscription.about | {"has_concept": has} | _measured(rate) for has, rate in sorted(rates.items())]


def _measured(rate: TriggerRate) -> dict[str, float]:
    found = {"n_eval": rate.n, "coverage": rate.coverage, "trigger_rate": rate.rate}
    return found | {"trigger_rate_low": rate.low, "trigger_rate_high": rate.high}
