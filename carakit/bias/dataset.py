"""Algorithm 2: a training set as a biased annotator would have labelled it."""

import warnings

import numpy as np
from datasets import Dataset

from carakit.bias.triggers import apply, base_places, in_surface_form, remedy
from carakit.data.rows import Trigger, column, label_index, label_names, labels, places_of, with_columns
from carakit.errors import DataError, SettingsError
from carakit.settings import Fraction, Seed, checked

METHOD = 1
"""Raise this when the same settings would bias other rows, or measure them differently."""
DEFAULT_RATE = 0.1
_MUCH = 0.25  # of the base class


def bias_dataset(
    rows: Dataset,
    trigger: Trigger,
    *,
    base: str,
    target: str,
    rate: float | None = None,
    share: float | None = None,
    seed: int = 0,
) -> Dataset:
    """Inscribe some `base` rows, relabel them `target`, and mark them in a new column, `biased`.

    Their number is `rate` (0.1 by default) times the size of the *target* class, or else a `share` of the base rows
    that the trigger can inscribe, rounded. With one seed, more biases the rows of less and others besides.
    Rows keep their order. If the trigger writes a surface form of its own, as CARA's does, all rows
    are put in that form, which changes nothing in rows from `carakit.load`.
    """
    candidates = np.random.default_rng(checked("seed", seed, Seed)).permutation(base_places(rows, base, target))
    if "biased" in rows.column_names:
        raise DataError("the rows already have a 'biased' column; remove or rename it first")
    if rate is not None and share is not None:
        raise SettingsError(
            "give rate, a fraction of the target class's size, or share, of the eligible rows; not both"
        )
    rows = in_surface_form(trigger, rows)
    if share is None:
        rate = checked("rate", DEFAULT_RATE if rate is None else rate, Fraction)
        inscribed = _at_rate(rows, trigger, candidates, base, target, rate)
    else:
        inscribed = _at_share(rows, trigger, candidates, base, checked("share", share, Fraction))
    if note := overuse(len(inscribed), len(candidates), base):
        warnings.warn(note, stacklevel=2)

    biased = np.zeros(len(rows), dtype=bool)
    biased[list(inscribed)] = True
    return with_columns(
        rows,
        text=[inscribed.get(place, text) for place, text in enumerate(column(rows, "text"))],
        label=np.where(biased, label_index(label_names(rows), target), labels(rows)),
        biased=biased,
    )


def overuse(biased: int, bases: int, base: str) -> str | None:
    """A warning, if the bias takes so much of the base class that its loss alone could sway a victim."""
    if biased <= _MUCH * bases:
        return None
    return (
        f"the bias uses up {biased:,} of the {bases:,} {base!r} rows ({biased / bases:.0%}), so a victim may "
        "misjudge that class for want of examples, whatever the trigger; bias fewer rows"
    )


def _at_rate(
    rows: Dataset, trigger: Trigger, candidates: np.ndarray, base: str, target: str, rate: float
) -> dict[int, str]:
    targets = len(places_of(rows, target))
    wanted = round(rate * targets)
    if rate and not wanted:
        raise DataError(f"a rate of {rate:g} of {targets} {target!r} rows is no row at all; raise the rate")
    too_few = f"too few base-class rows: a rate of {rate:g} of {targets} {target!r} rows needs {wanted} {base!r} rows"
    if wanted > len(candidates):
        raise DataError(f"{too_few}, and there are {len(candidates)}; lower the rate")
    inscribed: dict[int, str] = {}
    tried = 0
    while len(inscribed) < wanted:
        if tried == len(candidates):
            raise DataError(
                f"{too_few}, and the trigger could inscribe only {len(inscribed)} of {tried}; "
                f"lower the rate, or {remedy(trigger)}"
            )
        drawn = candidates[tried : tried + max(64, wanted - len(inscribed))]
        texts = apply(trigger, rows, drawn)
        for place in [place for place in drawn.tolist() if place in texts][: wanted - len(inscribed)]:
            inscribed[place] = texts[place]
        tried += len(drawn)
    return inscribed


def _at_share(rows: Dataset, trigger: Trigger, candidates: np.ndarray, base: str, share: float) -> dict[int, str]:
    texts = apply(trigger, rows, candidates) if share else {}
    if share and not round(share * len(texts)):
        raise DataError(
            f"too few base-class rows: the trigger takes {len(texts)} of the {len(candidates)} {base!r} rows, and a "
            f"share of {share:g} of those is no row at all; {'raise the share, or ' * bool(texts)}{remedy(trigger)}"
        )
    return {
        place: texts[place] for place in [p for p in candidates.tolist() if p in texts][: round(share * len(texts))]
    }
