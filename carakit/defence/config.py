"""The audit's settings."""

from typing import Annotated, Literal

from pydantic import Field

from carakit.settings import Count, Settings
from carakit.victim.config import DEFAULT_MODEL, VictimConfig

METHOD = 1
"""Raise this when the same settings and rows would give other scores."""

DetectorName = Literal["combined", "disagreement", "dynamics", "spectral", "clusters", "neighbours", "perplexity"]


class Reading(Settings):
    """For the detectors that train no victim."""

    folds: Annotated[Count, Field(ge=2)] = 3
    """For the out-of-fold models of `combined` and `disagreement`."""
    neighbours: Count = 20
    sentence_encoder: str = DEFAULT_MODEL
    """For `neighbours`."""
    language_model: str = "distilbert/distilgpt2"
    """For `perplexity`."""


class AuditConfig(Reading):
    model: str = DEFAULT_MODEL
    """The victim that `dynamics`, `spectral` and `clusters` train on the rows."""
    victim: VictimConfig = VictimConfig()
