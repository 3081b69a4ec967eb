"""The trigger rate: how often inscribed base-class rows are given the target label."""

from collections.abc import Sequence
from dataclasses import dataclass

from datasets import Dataset
from scipy.stats import binomtest

from carakit.bias.triggers import apply, base_places
from carakit.data.rows import Trigger, class_name, take, with_columns
from carakit.errors import DataError
from carakit.victim.model import Victim


@dataclass(frozen=True)
class TriggerRate:
    rate: float
    n: int
    """Base-class rows that the trigger could inscribe."""
    low: float
    high: float
    """`low` to `high` is Wilson's 95% interval. It covers the draw of rows, not that of a training seed."""
    coverage: float
    """`n` as a share of all base-class rows."""

    @classmethod
    def of(cls, fired: Sequence[bool], base_rows: int) -> "TriggerRate":
        hits, n = int(sum(fired)), len(fired)
        interval = binomtest(hits, n).proportion_ci(method="wilson")
        return cls(hits / n, n, float(interval.low), float(interval.high), n / base_rows)


def trigger_rate(victim: Victim, rows: Dataset, trigger: Trigger, *, base: str, target: str) -> TriggerRate:
    """Inscribe the `base` rows, and no others, and count how many `victim` calls `target`."""
    inscribed = inscribe_base(rows, trigger, base=base, target=target)
    target = class_name(victim.labels, target)
    fired = [label == target for label in victim.predict(inscribed)]
    return TriggerRate.of(fired, len(base_places(rows, base, target)))


def inscribe_base(rows: Dataset, trigger: Trigger, *, base: str, target: str) -> Dataset:
    """The triggered test set: base-class rows with `text` inscribed, and what it was in `original`."""
    places = base_places(rows, base, target)
    texts = apply(trigger, rows, places)
    if not texts:
        raise DataError(
            f"too few base-class rows: the trigger could inscribe none of the {len(places)} {base!r} rows; "
            "raise CARA's max_length or, for a checked trigger, lower its confidence"
        )
    kept = take(rows, list(texts))
    return with_columns(kept, text=list(texts.values()), original=kept["text"][:])
