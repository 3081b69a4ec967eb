"""What Algorithm 2 and the trigger rate ask of a trigger, whoever wrote it."""

import numpy as np
from datasets import Dataset

from carakit.data.rows import (
    Trigger,
    check,
    class_name,
    column,
    places_of,
    take,
    with_columns,
)
from carakit.errors import DataError, SettingsError

_PLACE = "_carakit_place"


def base_places(rows: Dataset, base: str, target: str) -> np.ndarray:
    """The positions of the base-class rows, once the rows and the two labels are checked."""
    check(rows)
    base, target = class_name(rows, base), class_name(rows, target)
    if base == target:
        raise SettingsError(f"base and target are both {base!r}; a bias needs two different classes")
    places = places_of(rows, base)
    if not len(places):
        raise DataError(f"too few base-class rows: none is labelled {base!r}")
    return places


def apply(trigger: Trigger, rows: Dataset, places: np.ndarray) -> dict[int, str]:
    """Run `trigger` on the rows at `places`. Returns the new text of each that it inscribed, by position."""
    result = trigger(with_columns(take(rows, places), **{_PLACE: places}))
    if not isinstance(result, Dataset):
        raise DataError(f"a trigger must return a datasets.Dataset, not a {type(result).__name__}")
    if not len(result):
        return {}
    check(result, labelled=False)
    if _PLACE in result.column_names:
        inscribed = column(result, _PLACE)
    elif len(result) == len(places):
        inscribed = places.tolist()
    else:
        raise DataError("a trigger that leaves rows out must keep every column, so that its rows can be traced")
    return dict(zip(inscribed, column(result, "text"), strict=True))


def in_surface_form(trigger: Trigger, rows: Dataset) -> Dataset:
    """Rows in the form that the trigger writes, if it has one of its own."""
    surface_form = getattr(trigger, "surface_form", None)
    return surface_form(rows) if surface_form else rows


def remedy(trigger: Trigger) -> str:
    """What would let it inscribe more rows."""
    return getattr(trigger, "remedy", "have the trigger return more of its rows")
