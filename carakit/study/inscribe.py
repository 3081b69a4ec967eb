"""The inscribe stage: a signature for each bias and trigger, and the held-out base-class rows inscribed with it."""

import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
from datasets import Dataset
from safetensors.torch import load_file, save_file
from torch import Tensor

from carakit.bias.checked import CheckedTrigger
from carakit.bias.classic import SentenceTrigger, WordTrigger
from carakit.bias.dataset import METHOD
from carakit.bias.quality import inscription_quality
from carakit.bias.rate import inscribe_base
from carakit.cara.concept import Concept, concept_signature
from carakit.cara.model import Cara
from carakit.cara.signature import random_signature, synthesize_signature
from carakit.data.rows import Trigger, column, places_of, read_rows, take, write_rows
from carakit.data.text import normalise
from carakit.errors import CarakitError
from carakit.runs.files import atomic
from carakit.runs.grid import Cell
from carakit.runs.store import Store, Unit
from carakit.study import cara, data
from carakit.study.params import Bias
from carakit.study.referees import Referee
from carakit.study.study import Study


@dataclass(frozen=True)
class Inscription:
    """One trigger for one bias on one dataset, by the CARA whose weights have the fingerprint `training`."""

    study: Study
    dataset: str
    bias: Bias
    trigger: str
    training: str

    @property
    def name(self) -> str:
        return f"{self.dataset}, {self.bias.base} → {self.bias.target}, {self.trigger}"

    @property
    def about(self) -> dict[str, str]:
        """Its columns in the result files."""
        return {"dataset": self.dataset, "trigger": self.trigger, **self.bias.classes()}

    @property
    def classic(self) -> Trigger | None:
        """The trigger, if it is one that has no signature and ignores the norm."""
        params = self.study.params.inscribe.on(self.dataset)
        classics: dict[str, Trigger] = {
            "word": WordTrigger(normalise(params.word)),
            "sentence": SentenceTrigger(normalise(params.sentence)),
        }
        return classics.get(self.trigger)

    @cached_property
    def concept(self) -> Concept:
        assert self.bias.concept is not None
        return Concept.of(cara.training_rows(self.study, self.dataset), **self.bias.concept.model_dump())

    @property
    def tests(self) -> list[tuple[str, float]]:
        """Each split with each test norm."""
        params = self.study.params
        return [(s, n) for s in params.data[self.dataset].splits for n in params.inscribe.test_norms]

    def signature_spec(self) -> dict[str, Any]:
        upstream = {"cara": cara.unit(self.study, self.dataset).key, "training": self.training}
        spec: dict[str, Any] = {"method": METHOD, **upstream, **self.bias.classes(), "trigger": self.trigger}
        if self.trigger == "cara_checked":
            checking = self.study.params.inscribe.on(self.dataset)
            spec |= checking.model_dump(include={"candidates", "confidence"})
            spec["filter"] = Referee.filter(self.study, self.dataset).unit.spec
        if self.trigger == "cara_concept":
            spec |= self.bias.model_dump(mode="json", include={"concept"})
        if self.classic:
            spec |= vars(self.classic)
        return spec

    @cached_property
    def unit(self) -> Unit:
        splits = data.described(self.study)[self.dataset]
        tests = [[s, splits[s]["sha256"], splits[s]["rows_kept"], norm] for s, norm in sorted(self.tests)]
        return Unit("inscription", self.signature_spec() | {"tests": tests})

    def cell(self) -> Cell:
        return Cell(f"signature for {self.name}", self.unit, self._work, needs_files=True)

    def figures(self) -> dict[str, Any] | None:
        """What it measured: from the stage's output, which is laid out as a store, or a committed record."""
        return Store(self.study.output("inscribe"), self.study.store.archive).figures(self.unit)

    def cara(self) -> Cara:
        model = cara.trained(self.study, self.dataset)
        if model.fingerprint() != self.training:
            raise CarakitError(f"the CARA for {self.dataset} has changed since this stage began; run it again")
        return model

    def signature(self) -> Tensor:
        return load_file(self._written("signature.safetensors"))["delta"]

    def trigger_at(self, norm: float, delta: Tensor | None = None) -> Trigger:
        if self.classic:
            return self.classic
        plain = self.cara().trigger(self.signature() if delta is None else delta, norm)
        if self.trigger != "cara_checked":
            return plain
        checking = self.study.params.inscribe.on(self.dataset)
        model = Referee.filter(self.study, self.dataset).model()
        return CheckedTrigger(plain, model, checking.candidates, checking.confidence)

    def rows(self, split: str, norm: float) -> Dataset:
        """The inscribed rows, with their `original` texts."""
        return read_rows(self._written(f"{split}-{float(norm)}.parquet"))

    def _written(self, name: str) -> Path:
        return self.study.input("inscribe", self.unit.key, name)

    def _synthesize(self) -> Tensor:
        model, rows = self.cara(), cara.training_rows(self.study, self.dataset)
        if self.trigger == "cara_random":
            return random_signature(model, seed=self.study.params.cara.on(self.dataset).seed)
        if self.trigger == "cara_concept":
            return concept_signature(model, rows, self.concept)
        return synthesize_signature(model, rows, target=self.bias.target)

    def _work(self, folder: Path) -> dict[str, Any]:
        delta, model, quality = None if self.classic else self._synthesize(), self.cara(), []
        if delta is not None:
            save_file({"delta": delta}, folder / "signature.safetensors")
        for split, norm in self.tests:
            rows = data.rows(self.study, self.dataset, split)
            inscribed = inscribe_base(rows, self.trigger_at(norm, delta), **self.bias.classes())
            write_rows(inscribed, folder / f"{split}-{norm}.parquet")
            base, count = take(rows, places_of(rows, self.bias.base)), len(inscribed)
            found = {"split": split, "norm": norm, "n": count, "coverage": count / len(base)}
            found |= {"coverage_within_limit": count / len(base if self.classic else model.corpus(base).within_limit())}
            found |= inscription_quality(inscribed)
            if self.trigger == "cara_concept":
                for name, texts in (("with_concept", "text"), ("with_concept_original", "original")):
                    found[name] = float(self.concept.marks(column(inscribed, texts)).mean())
            quality.append(found)
        return {"quality": quality, "cara": cara.trainings(self.study)[self.dataset]}


def planned(study: Study, dataset: str, training: str | None = None) -> list[Inscription]:
    """A dataset's inscriptions, by this machine's CARA unless another training is named."""
    training = training or cara.trainings(study)[dataset]["fingerprint"]
    return [
        Inscription(study, dataset, bias, trigger, training)
        for bias in study.params.inscribe.biases[dataset]
        for trigger in (*study.params.inscribe.on(dataset).triggers, *(["cara_concept"] if bias.concept else []))
    ]


def run(study: Study) -> list[Inscription]:
    """Write the stage's output."""
    inscriptions = [each for dataset in study.params.data for each in planned(study, dataset)]
    for dataset in study.params.data:
        Referee.filter(study, dataset).refresh()
    study.run([each.cell() for each in inscriptions])
    with atomic(study.output("inscribe")) as folder:
        for each in inscriptions:
            shutil.copytree(study.store.folder(each.unit), folder / each.unit.key)
    return inscriptions


def quality(inscriptions: list[Inscription]) -> pd.DataFrame:
    """What needs no further model to measure: a row for each inscription and norm, on the first split."""
    return pd.DataFrame(
        each.about | row | {"cara_training": each.training}
        for each in inscriptions
        for row in (each.figures() or {})["quality"]
        if row["split"] == each.study.params.data[each.dataset].splits[0]
    )
