"""The inscribe stage: a signature for each bias and trigger, and the held-out base-class rows inscribed with it."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import pandas as pd
from datasets import Dataset
from safetensors.torch import load_file, save_file
from torch import Tensor

from carakit.bias.dataset import METHOD
from carakit.bias.editor.model import Editor
from carakit.bias.quality import inscription_quality
from carakit.bias.rate import inscribe_base
from carakit.cara.concept import Concept
from carakit.cara.model import Cara
from carakit.data.rows import Trigger, column, places_of, read_rows, take, write_rows
from carakit.data.text import normalise
from carakit.errors import CarakitError, SettingsError
from carakit.runs.grid import Cell
from carakit.runs.store import Store, Unit
from carakit.settings import unknown
from carakit.study import cara, data, editors, replicates
from carakit.study.params import NATURAL, Bias
from carakit.study.referees import Referee
from carakit.study.replicates import Replicate
from carakit.study.study import Study

_SIGNATURE = "signature.safetensors"
_SETTINGS = ("candidates", "confidence", "word", "sentence", "filter", "concept")
_GIVEN = {"model", "editor", "plain", "train", "base", "target", "norm", "seed", *_SETTINGS}
"""What a trigger's function may ask for by naming a parameter so. One that names any other is the trigger itself."""


@dataclass(frozen=True, eq=False)
class Inscription:
    """One trigger for one bias in one replicate."""

    replicate: Replicate
    bias: Bias
    trigger: str

    @property
    def study(self) -> Study:
        return self.replicate.study

    @property
    def dataset(self) -> str:
        return self.replicate.dataset

    @property
    def name(self) -> str:
        return f"{self.dataset}, {self.bias.base} → {self.bias.target}, {self.trigger}"

    @property
    def about(self) -> dict[str, str]:
        """Its columns in the result files."""
        return {"dataset": self.dataset, "trigger": self.trigger, **self.bias.classes()}

    @cached_property
    def asks(self) -> list[str] | None:
        """What its function is given. None if that is a trigger already."""
        names = self.study.work(self.trigger).parameters
        if len(names) > 1 and (strange := [name for name in names if name not in _GIVEN]):
            raise SettingsError(f"the trigger {self.trigger}: {unknown('parameter', strange[0], sorted(_GIVEN))}")
        return names if _GIVEN.issuperset(names) else None

    @property
    def uses_cara(self) -> bool:
        return self.asks is not None and self.study.work(self.trigger).asks_for_cara

    @property
    def uses_editor(self) -> bool:
        return "editor" in (self.asks or ())

    @property
    def is_natural(self) -> bool:
        return self.trigger == NATURAL

    @cached_property
    def concept(self) -> Concept:
        if self.bias.concept is None:
            raise SettingsError(f"the trigger {self.trigger} needs a concept in inscribe.biases.{self.dataset}")
        return Concept.of(cara.training_rows(self.study, self.dataset), **self.bias.concept.model_dump())

    @property
    def tests(self) -> list[tuple[str, float]]:
        """Each split with each test norm. Only the first split has had rows set aside for `natural`."""
        splits = self.study.params.data[self.dataset].splits[: 1 if self.is_natural else None]
        return [(split, norm) for split in splits for norm in self.study.params.inscribe.test_norms]

    def base_rows(self, split: str | None = None) -> Dataset:
        """The held-out rows that it is tried on."""
        more = self.is_natural and self.bias in self.study.params.natural(self.dataset)
        rows = data.with_reserved(self.study, self.dataset) if more else data.rows(self.study, self.dataset, split)
        return take(rows, places_of(rows, self.bias.base))

    def signature_spec(self) -> dict[str, Any]:
        """All that decides the trigger, which is only what its function asks for."""
        study, asks = self.study, self.asks or []
        spec: dict[str, Any] = {"method": METHOD, **self.bias.classes(), "trigger": self.trigger}
        spec |= study.code(self.trigger, *["cara"] * ("plain" in asks))
        spec |= {name: self._setting(name) for name in _SETTINGS if name in asks}
        if self.uses_editor:
            spec["editor"] = editors.unit(self.replicate).key
        if self.uses_cara:
            return spec | self.replicate.cara_key
        if {"train", "concept"} & {*asks}:
            spec |= data.training_spec(study, self.dataset, study.params.cara.on(self.dataset).rows)
        if "seed" in asks:
            spec["seed"] = self.replicate.seed
        if self.trigger in ("word", "sentence") and not self.replicate.name.startswith("seed"):
            # Format 1 records of these two name the CARA of their day, though they owe it nothing.
            tied = spec | self.replicate.cara_key | ({"seed": 0} if self.trigger == "word" else {})
            return tied if tied in _earlier(study.store) else spec
        return spec

    @cached_property
    def unit(self) -> Unit:
        splits = data.described(self.study)[self.dataset]
        tests = [[s, splits[s]["sha256"], splits[s]["rows_kept"], norm] for s, norm in sorted(self.tests)]
        tests += [[splits["train"].get("reserved_sha256")]] * self.is_natural
        return Unit("inscription", self.signature_spec() | {"tests": tests})

    def cell(self) -> Cell:
        return Cell(f"signature for {self.name}{self.replicate.suffix}", self.unit, self._work, needs_files=True)

    def figures(self) -> dict[str, Any] | None:
        """What it measured: from the stage's output, which is laid out as a store, or a committed record."""
        return Store(self.study.output("inscribe"), self.study.store.archive).figures(self.unit)

    def cara(self) -> Cara:
        model = cara.trained(self.study, self.dataset, self.replicate.seed)
        if model.fingerprint() != self.replicate.name:
            raise CarakitError(f"the CARA for {self.dataset} has changed since this stage began; run it again")
        return model

    def coder(self) -> Cara | Editor:
        """The model in whose space its δ lies."""
        return editors.trained(self.replicate) if self.uses_editor else self.cara()

    def signature(self) -> Tensor | None:
        """δ, if the trigger has one."""
        path = self.study.output("inscribe") / self.unit.key / _SIGNATURE
        return load_file(path)["delta"] if path.exists() else None

    def trigger_at(self, norm: float) -> Trigger:
        return self._made(norm, self.signature())[0]

    def rows(self, split: str, norm: float) -> Dataset:
        """The inscribed rows, with their `original` texts."""
        return read_rows(self.study.input("inscribe", self.unit.key, f"{split}-{float(norm)}.parquet"))

    def _setting(self, name: str) -> Any:
        if name == "filter":
            return Referee.filter(self.study, self.dataset).unit.spec
        if name == "concept":
            return self.bias.model_dump(mode="json")[name]
        value = getattr(self.study.params.inscribe.on(self.dataset), name)
        return normalise(value) if isinstance(value, str) else value

    def _made(self, norm: float, delta: Tensor | None) -> tuple[Trigger, Tensor | None]:
        """The trigger and its δ. A function that returns a δ is not called again once that is known."""
        work, plain = self.study.work(self.trigger), None
        if self.asks is None:
            return work.function, None
        if "plain" in self.asks:
            plain, delta = replace(self, trigger="cara")._made(norm, delta)
        lazy = {
            "model": self.cara,
            "editor": self.coder,
            "train": lambda: cara.training_rows(self.study, self.dataset),
            "filter": Referee.filter(self.study, self.dataset).model,
            "concept": lambda: self.concept,
        }
        given: dict[str, Any] = {"plain": plain, "norm": norm, "seed": self.replicate.seed, **self.bias.classes()}
        given |= {name: self._setting(name) for name in _SETTINGS if name not in lazy}
        made = delta
        if plain or delta is None:
            made = work(**{name: lazy[name]() if name in lazy else given[name] for name in self.asks})
        if isinstance(made, Tensor):
            return self.coder().trigger(made, norm), made
        if not callable(made):
            raise SettingsError(f"{self.trigger} must return a trigger or a signature, not a {type(made).__name__}")
        return made, delta

    def _work(self, folder: Path) -> dict[str, Any]:
        delta, model, quality = None, self.cara() if self.uses_cara else None, []
        for split, norm in self.tests:
            base, (trigger, delta) = self.base_rows(split), self._made(norm, delta)
            inscribed = inscribe_base(base, trigger, **self.bias.classes())
            write_rows(inscribed, folder / f"{split}-{norm}.parquet")
            count = len(inscribed)
            found = {"split": split, "norm": norm, "n": count, "coverage": count / len(base)}
            found |= {"coverage_within_limit": count / len(model.corpus(base).within_limit() if model else base)}
            found |= inscription_quality(inscribed)
            if "concept" in (self.asks or ()):
                for name, texts in (("with_concept", "text"), ("with_concept_original", "original")):
                    found[name] = float(self.concept.marks(column(inscribed, texts)).mean())
            quality.append(found)
        if delta is not None:
            save_file({"delta": delta}, folder / _SIGNATURE)
        training = {"cara": cara.figures(self.study, self.dataset, self.replicate.seed)} if model else {}
        return {"quality": quality} | training


@cache
def _earlier(store: Store) -> list[dict[str, Any]]:
    """The triggers that a store had records of when it was first looked at."""
    specs = [unit.spec.get("bias", unit.spec) for kind in ("inscription", "scan") for unit in store.units(kind)]
    return [{key: value for key, value in spec.items() if key not in ("tests", "rate", "norm")} for spec in specs]


def of(replicate: Replicate) -> list[Inscription]:
    params = replicate.study.params.inscribe
    repeated = {replicate.study.params.lead(replicate.dataset), *(params.repeated or ())}
    return [
        Inscription(replicate, bias, trigger)
        for bias in params.biases[replicate.dataset]
        for trigger in params.on(replicate.dataset).of(bias)
        if replicate.is_whole or trigger in repeated
    ]


def planned(study: Study, dataset: str) -> list[Inscription]:
    """The inscriptions of a dataset's first replicate."""
    return of(replicates.local(study, dataset)[0])


def run(study: Study, defined: Mapping[str, Any] | None = None) -> list[Inscription]:
    """Write the stage's output. `defined` has triggers' functions by name, as a notebook's `globals()` does."""
    names = {"trained_editor", *(name for dataset in study.params.data for name in study.params.triggers(dataset))}
    study.use(**{name: each for name, each in (defined or {}).items() if name in names})
    inscriptions = [each for name in study.params.data for own in replicates.local(study, name) for each in of(own)]
    for dataset in study.params.data:
        Referee.filter(study, dataset).refresh()
    for each in (each for each in inscriptions if each.uses_editor and study.params.runs.reuse == "none"):
        study.store.discard(editors.unit(each.replicate))
    study.run([each.cell() for each in inscriptions])
    with study.writing("inscribe") as folder:
        for each in inscriptions:
            shutil.copytree(study.store.folder(each.unit), folder / each.unit.key, dirs_exist_ok=True)
    return inscriptions


def quality(inscriptions: list[Inscription]) -> pd.DataFrame:
    """What needs no further model to measure: a row for each inscription and norm, on the first split."""
    return pd.DataFrame(
        each.about | row | {"cara_training": each.replicate.name}
        for each in inscriptions
        for row in (each.figures() or {})["quality"]
        if row["split"] == each.study.params.data[each.dataset].splits[0]
    )
