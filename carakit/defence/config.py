"""The audit's settings."""

from typing import Annotated, Any, Literal

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer

from carakit.settings import Count, Settings
from carakit.victim.config import DEFAULT_MODEL, PAIR_ENCODER, VictimConfig

METHOD = 1
"""Raise this when the same settings and rows would give other scores."""
MIXTURE_METHOD = 3
"""Likewise for `mixture` and an audit's labels alone, so that the other detectors' stored results stay valid."""

DetectorName = Literal[
    "mixture", "combined", "disagreement", "dynamics", "spectral", "clusters", "neighbours", "perplexity"
]


class Reading(Settings):
    """For the detectors that train no victim."""

    folds: Annotated[Count, Field(ge=2)] = 3
    """For the out-of-fold models of `combined` and `disagreement`."""
    neighbours: Count = 20
    sentence_encoder: str = DEFAULT_MODEL
    """For `mixture` and `neighbours`."""
    pair_encoder: str = PAIR_ENCODER
    """For `mixture` on sentence pairs: a sequence classifier that knows how two texts can relate."""
    language_model: str = "distilbert/distilgpt2"
    """For `perplexity`."""

    @model_serializer(mode="wrap")
    def _dump(self, plainly: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Stored results are keyed on dumps, so `pair_encoder` is in one only once it is changed."""
        return {key: value for key, value in plainly(self).items() if (key, value) != ("pair_encoder", PAIR_ENCODER)}


class AuditConfig(Reading):
    model: str = DEFAULT_MODEL
    """The victim that `dynamics`, `spectral` and `clusters` train on the rows."""
    victim: VictimConfig = VictimConfig()
