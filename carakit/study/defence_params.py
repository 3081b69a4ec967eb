"""The sections of params.yaml for the two stages that audit rows."""

from typing import Literal

from pydantic import Field

from carakit.defence.config import DetectorName, Reading
from carakit.settings import Count, Fraction, Several, layered

TriggerName = Literal["cara", "cara_random", "cara_checked", "word", "sentence"]


class Defending(Reading):
    triggers: Several[TriggerName] = ("cara", "word", "sentence")
    rates: Several[Fraction] = (0.0, 0.01, 0.1)
    detectors: tuple[DetectorName, ...] = ("combined", "disagreement")
    """An empty list skips the dataset."""
    rows: Count | None = None
    """Most training rows. The default is the victims'."""
    retrain: bool = True
    """Train the headline victim again on cleaned rows."""


class DefenceParams(Defending):
    per_dataset: dict[str, Defending] = Field(default_factory=dict)

    def on(self, dataset: str) -> Defending:
        return layered(Defending, self, self.per_dataset.get(dataset))


class AuditParams(Reading):
    datasets: tuple[str, ...] | None = None
    """Entries of `data`. The default is those with a `path`."""
    detector: DetectorName = "combined"
