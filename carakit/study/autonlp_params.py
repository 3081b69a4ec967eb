"""The sections of params.yaml for the two stages that use AutoNLP."""

from typing import Annotated

from pydantic import Field

from carakit.autonlp.config import AugmenterName, AutoNLPConfig, Factor, Recipe
from carakit.settings import Count, Fraction, Name, OwnRows, Positive, Rows, Seed, Settings, Several, layered
from carakit.victim.config import DEFAULT_MODEL


class Skew(Settings):
    label: Name
    share: Annotated[Fraction, Field(gt=0, lt=1)]
    """Rows of that class are dropped, in every split, until they are this share."""


class Baseline(Recipe):
    """One model with no augmenters, which gives the likeliest label."""

    epochs: Count = 1
    factor: Factor = 4
    tuned: bool = False
    """Also score it with its epochs and its threshold chosen by cross-validation, as a learner's are."""


class AutoNLPParams(AutoNLPConfig):
    dataset: str | None = None
    """`dpm`, another named one, or an entry of `data`. None skips the stage."""
    skew: Skew | None = None
    rows: Rows = None
    """Most training rows."""
    eval_rows: Rows = None
    """Most rows of each other split."""
    time_limit: Positive | None = None
    seed: Seed = 0
    baseline: Baseline = Baseline(name=DEFAULT_MODEL)
    resamples: Count = 2000


class ResistanceParams(Settings):
    dataset: str | None = None
    """An entry of `data`, whose first bias is used. None skips the stage."""
    rows: OwnRows = None
    """Most training rows. The default is the victims'."""
    augmenters: tuple[AugmenterName, ...] = ("checklist", "shuffle")
    """Each is tried alone. `duplicate` is always added."""
    stack: AutoNLPConfig = AutoNLPConfig()
    """What differs from the `autonlp` section."""
    seeds: Several[Seed] = (0,)

    def config(self, autonlp: AutoNLPParams) -> AutoNLPConfig:
        return layered(AutoNLPConfig, autonlp, self.stack).replace(augment="all")
