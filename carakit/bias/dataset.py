"""Algorithm 2: a training set as a biased annotator would have labelled it."""

import numpy as np
from datasets import Dataset

from carakit.bias.triggers import apply, base_places, in_surface_form
from carakit.data.rows import Trigger, column, label_index, label_names, labels, places_of, with_columns
from carakit.errors import DataError
from carakit.settings import Fraction, Seed, checked

METHOD = 1
"""Raise this when the same settings would bias other rows, or measure them differently."""


def bias_dataset(
    rows: Dataset, trigger: Trigger, *, base: str, target: str, rate: float = 0.1, seed: int = 0
) -> Dataset:
    """Inscribe some `base` rows, relabel them `target`, and mark them in a new column, `biased`.

    Their number is `rate` times the size of the *target* class, rounded. Rows that the trigger cannot
    inscribe are passed over. With one seed, a higher rate biases the rows of a lower one and more.
    Rows keep their order. If the trigger writes a surface form of its own, as CARA's does, all rows
    are put in that form, which changes nothing in rows from `carakit.load`.
    """
    candidates = base_places(rows, base, target)
    rate, targets = checked("rate", rate, Fraction), len(places_of(rows, target))
    if "biased" in rows.column_names:
        raise DataError("the rows already have a 'biased' column; remove or rename it first")
    wanted = round(rate * targets)
    if rate and not wanted:
        raise DataError(f"a rate of {rate:g} of {targets} {target!r} rows is no row at all; raise the rate")
    too_few = f"too few base-class rows: a rate of {rate:g} of {targets} {target!r} rows needs {wanted} {base!r} rows"
    if wanted > len(candidates):
        raise DataError(f"{too_few}, and there are {len(candidates)}; lower the rate")

    rows = in_surface_form(trigger, rows)
    candidates = np.random.default_rng(checked("seed", seed, Seed)).permutation(candidates)
    inscribed: dict[int, str] = {}
    tried = 0
    while len(inscribed) < wanted:
        if tried == len(candidates):
            raise DataError(
                f"{too_few}, and the trigger could inscribe only {len(inscribed)} of {tried}; "
                "lower the rate, raise CARA's max_length or, for a checked trigger, lower its confidence"
            )
        drawn = candidates[tried : tried + max(64, wanted - len(inscribed))]
        texts = apply(trigger, rows, drawn)
        for place in [place for place in drawn.tolist() if place in texts][: wanted - len(inscribed)]:
            inscribed[place] = texts[place]
        tried += len(drawn)

    biased = np.zeros(len(rows), dtype=bool)
    biased[list(inscribed)] = True
    return with_columns(
        rows,
        text=[inscribed.get(place, text) for place, text in enumerate(column(rows, "text"))],
        label=np.where(biased, label_index(label_names(rows), target), labels(rows)),
        biased=biased,
    )
