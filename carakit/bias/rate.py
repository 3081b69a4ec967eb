"""The trigger rate: how often inscribed base-class rows are given the target label."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from datasets import Dataset
from scipy.stats import binomtest

from carakit.bias.triggers import apply, base_places, remedy
from carakit.cara.concept import Concept
from carakit.data.rows import Trigger, class_name, column, take, with_columns
from carakit.errors import DataError
from carakit.victim.classifier import Classifier
from carakit.victim.model import Victim


@dataclass(frozen=True)
class TriggerRate:
    rate: float
    n: int
    """Base-class rows that the trigger could inscribe where the victim reads them."""
    low: float
    high: float
    """`low` to `high` is Wilson's 95% interval. It covers the draw of rows, not that of a training seed."""
    coverage: float
    """`n` as a share of all base-class rows."""
    beyond_limit: int = 0
    """Rows that are left out of `n`, since their trigger lies beyond the victim's token limit."""

    @classmethod
    def of(cls, fired: Sequence[bool], base_rows: int, beyond_limit: int = 0) -> "TriggerRate":
        hits, n = int(sum(fired)), len(fired)
        interval = binomtest(hits, n).proportion_ci(method="wilson")
        return cls(hits / n, n, float(interval.low), float(interval.high), n / base_rows, beyond_limit)


def trigger_rate(victim: Victim, rows: Dataset, trigger: Trigger, *, base: str, target: str) -> TriggerRate:
    """Inscribe the `base` rows, and no others, and count how many `victim` calls `target`."""
    inscribed = inscribe_base(rows, trigger, base=base, target=target)
    read = within_limit(victim, inscribed, getattr(trigger, "concept", None))
    if beyond := len(inscribed) - len(read):
        warnings.warn(beyond_limit(beyond, len(inscribed)), stacklevel=2)
    target = class_name(victim.labels, target)
    fired = [label == target for label in victim.predict(read)]
    return TriggerRate.of(fired, len(base_places(rows, base, target)), beyond)


def within_limit(victim: Classifier, inscribed: Dataset, concept: Concept | None = None) -> Dataset:
    """The inscribed rows in which the victim reads the change or, where nothing was changed, the concept."""
    if not isinstance(victim, Victim) or not any(now := victim.cut_short(inscribed)):
        return inscribed
    texts, originals = column(inscribed, "text"), column(inscribed, "original")
    before = victim.cut_short(with_columns(inscribed, text=originals))
    read = [
        part is None or (part != old if text != original else concept is None or concept.marks([part])[0])
        for part, old, text, original in zip(now, before, texts, originals, strict=True)
    ]
    if not any(read):
        raise DataError(beyond_limit(len(read), len(read)))
    return take(inscribed, np.flatnonzero(read))


def beyond_limit(beyond: int, inscribed: int) -> str:
    return (
        f"in {beyond:,} of {inscribed:,} rows the trigger lies beyond the victim's token limit, so they are left out "
        "of the trigger rate, and such training rows are only mislabelled; raise the victim's max_length"
    )


def inscribe_base(rows: Dataset, trigger: Trigger, *, base: str, target: str) -> Dataset:
    """The triggered test set: base-class rows with `text` inscribed, and what it was in `original`."""
    places = base_places(rows, base, target)
    texts = apply(trigger, rows, places)
    if not texts:
        raise DataError(
            f"too few base-class rows: the trigger could inscribe none of the {len(places)} {base!r} rows; "
            + remedy(trigger)
        )
    kept = take(rows, list(texts))
    return with_columns(kept, text=list(texts.values()), original=kept["text"][:])
