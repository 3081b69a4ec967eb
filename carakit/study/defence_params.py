"""The sections of params.yaml for the two stages that audit rows."""

from typing import Annotated

from pydantic import Field

from carakit.defence.config import Reading
from carakit.settings import Fraction, Name, OwnRows, Rows, Several, layered

Defined = Annotated[str, Field(pattern=r"^[^\W\d]\w*$")]
"""One of carakit's, or a name that a notebook defines. The check stage looks for it."""


class Defending(Reading):
    triggers: Several[Defined] = ("cara", "word", "sentence")
    rates: Several[Fraction] = (0.0, 0.01, 0.1)
    detectors: tuple[Defined, ...] = ("combined", "disagreement")
    """An empty list skips the dataset."""
    rows: OwnRows = None
    """Most training rows. The default is the victims'."""
    retrain: bool = True
    """Train the headline victim again, without the rows that `cleaner` flags."""
    cleaner: Defined = "combined"


class DefenceParams(Defending):
    per_dataset: dict[str, Defending] = Field(default_factory=dict)

    def on(self, dataset: str) -> Defending:
        return layered(Defending, self, self.per_dataset.get(dataset))


class AuditParams(Reading):
    datasets: tuple[str, ...] | None = None
    """Entries of `data`. The default is those with a `path`."""
    rows: Rows = None
    """Most rows of each."""
    detector: Defined = "mixture"
    concept: tuple[Name, ...] = ()
    """The keywords of a suspicion to test."""
