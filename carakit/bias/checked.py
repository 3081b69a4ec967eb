"""Inscription that keeps the label: decode several candidates, and keep one that a filter model accepts."""

from dataclasses import dataclass

import numpy as np
from datasets import Dataset

from carakit.bias.editor.edits import EditTrigger
from carakit.bias.triggers import apply, in_surface_form
from carakit.cara.inscription import CaraTrigger
from carakit.data.rows import labels, take, with_columns
from carakit.errors import SettingsError
from carakit.settings import Count, Fraction, Seed, checked
from carakit.victim.classifier import Classifier


@dataclass(frozen=True)
class CheckedTrigger:
    """A trigger's own text if `filter` accepts it, or else the best of its alternatives that it accepts.

    The filter accepts a text if it gives it the row's own label, with a probability of at least
    `confidence`. A row with no such text among its `candidates` is left out.
    """

    trigger: CaraTrigger | EditTrigger
    filter: Classifier
    candidates: int = 16
    confidence: float = 0.7
    seed: int = 0
    remedy = "lower its confidence or, for CARA, raise max_length"

    def __post_init__(self) -> None:
        if not isinstance(self.trigger, CaraTrigger | EditTrigger):
            raise SettingsError(
                "a checked trigger needs one with alternatives, made by cara.trigger() or editor.trigger()"
            )
        for name, kind in (("candidates", Count), ("confidence", Fraction), ("seed", Seed)):
            checked(name, getattr(self, name), kind)

    def __call__(self, rows: Dataset) -> Dataset:
        """The rows that could be inscribed, in order, with `text` rewritten and all else as it was."""
        texts = apply(self.trigger, rows, np.arange(len(rows)))
        kept = self._accepted(rows, texts)
        refused = [place for place in texts if place not in kept]
        if refused:
            others = self.trigger.alternatives(take(rows, refused), self.candidates - 1, self.seed)
            for rank in range(self.candidates - 1):
                waiting = zip(refused, others, strict=True)
                kept |= self._accepted(rows, {p: own[rank] for p, own in waiting if p not in kept and rank < len(own)})
        return with_columns(take(rows, sorted(kept)), text=[kept[place] for place in sorted(kept)])

    def surface_form(self, rows: Dataset) -> Dataset:
        return in_surface_form(self.trigger, rows)

    def _accepted(self, rows: Dataset, texts: dict[int, str]) -> dict[int, str]:
        if not texts:
            return {}
        offered = with_columns(take(rows, list(texts)), text=list(texts.values()))
        own, found = labels(offered, self.filter.labels), self.filter.predict_proba(offered)
        passed = (found.argmax(1) == own) & (found[np.arange(len(own)), own] >= self.confidence)
        return {place: text for (place, text), ok in zip(texts.items(), passed, strict=True) if ok}
