"""Augmenters by name, and what they make of a dataset."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, get_args

import numpy as np
from datasets import Dataset, concatenate_datasets

from carakit.autonlp.augment.base import Augmenter, MissingResource
from carakit.autonlp.augment.checklist import CheckList
from carakit.autonlp.augment.plain import Counterfactual, Duplicate, Shuffle, unspaced
from carakit.autonlp.augment.swaps import EmbeddingSwap, WordNetSwap
from carakit.autonlp.augment.writers import BackTranslation, Paraphrase
from carakit.autonlp.config import METHOD, AugmenterName, Resources
from carakit.data.rows import check, checksum, column, label_index, label_names, labels, take, with_columns
from carakit.errors import DataError, SettingsError
from carakit.progress import say
from carakit.runs.files import digest, read_json, write_json
from carakit.runs.store import Store, Unit
from carakit.settings import Seed, checked, unknown


def augmenter(name: str, resources: Resources | None = None) -> Augmenter:
    given = resources or Resources()
    every = [
        BackTranslation(given.translate, given.translate_back, given.languages),
        CheckList(given.ner),
        WordNetSwap(given.share),
        EmbeddingSwap(given.counter_fitted or given.vectors, bool(given.counter_fitted), given.nearness, given.share),
        Counterfactual(),
        Shuffle(given.share),
        Paraphrase("parrot", given.parrot, given.beams, given.adequacy),
        Paraphrase("pegasus", given.pegasus, given.beams),
        Duplicate(),
    ]
    for each in every:
        if each.name == name:
            return each
    raise SettingsError(unknown("augmenter", name, list(get_args(AugmenterName))))


def available(names: Sequence[str], resources: Resources) -> tuple[list[Augmenter], list[str]]:
    """The augmenters that can run on this machine, and a note on each that cannot."""
    found, notes = [], []
    for each in (augmenter(name, resources) for name in dict.fromkeys(names)):
        try:
            each.spec()
            found.append(each)
        except MissingResource as error:
            notes.append(f"The augmenter {each.name} is left out: {error}.")
            say(notes[-1])
    return found, notes


def rare_classes(classes: np.ndarray) -> np.ndarray:
    """Those with under half the rows of the largest, or else the smallest."""
    present, counts = np.unique(classes, return_counts=True)
    return present[(counts < counts.max() / 2) | (np.arange(len(counts)) == counts.argmin())]


def augment(
    rows: Dataset,
    augmenters: Sequence[str | Augmenter],
    *,
    classes: Sequence[str] | None = None,
    seed: int = 0,
    cache: str | Path | None = None,
    **resources: Any,
) -> Dataset:
    """`rows`, followed by a changed copy of each row of `classes` from each augmenter. The default is the rare ones.

    Only `text` is changed, and `source` gives the position of each row's original. `cache` is a folder that keeps
    each augmenter's output. Any other keyword is a setting of `Resources`.
    """
    check(rows)
    if "source" in rows.column_names:
        raise DataError("the rows already have a 'source' column; remove or rename it first")
    given, seed, store = Resources.parse(resources), checked("seed", seed, Seed), Store(Path(cache)) if cache else None
    numbers = rare_classes(labels(rows)) if classes is None else [label_index(label_names(rows), c) for c in classes]
    parts = [with_columns(rows, source=np.arange(len(rows)))]
    for each in [augmenters] if isinstance(augmenters, str | Augmenter) else augmenters:
        own = each if isinstance(each, Augmenter) else augmenter(each, given)
        parts.append(copies(parts[0], own, np.asarray(numbers), np.zeros(len(rows), dtype=np.int64), seed, store)[0])
    return concatenate_datasets(parts)


def copies(
    rows: Dataset, own: Augmenter, classes: np.ndarray, folds: np.ndarray, seed: int, store: Store | None
) -> tuple[Dataset, np.ndarray]:
    """The changed copies of the rows of `classes`, and their originals' positions. Each is made within one fold."""
    texts, answers = np.array(column(rows, "text"), dtype=object), labels(rows)

    def make() -> list[str]:
        made = texts.copy()
        for fold in np.unique(folds):
            for label in classes:
                if len(places := np.flatnonzero((folds == fold) & (answers == label))):
                    others = texts[(folds == fold) & (answers != label)].tolist()
                    made[places] = own(texts[places].tolist(), seed, others)
        return made.tolist()

    if store is None:
        new = make()
    else:
        about = {"rows": checksum(rows), "classes": classes.tolist(), "folds": digest(folds.tolist()), "seed": seed}
        about |= unspaced(texts[np.isin(answers, classes)]) if isinstance(own, Shuffle) else {}
        unit = Unit("augmented", {"method": METHOD, "augmenter": own.name, "settings": own.spec(), **about})
        with store.lock(unit):
            if store.figures(unit, files=True) is None:
                with store.put(unit) as draft:
                    write_json(draft.folder / "texts.json", make())
        new = read_json(store.folder(unit) / "texts.json")
    changed = np.isin(answers, classes) if isinstance(own, Duplicate) else texts != np.array(new, dtype=object)
    if not len(places := np.flatnonzero(changed)):
        warnings.warn(f"the augmenter {own.name} changed no text, so it adds no rows", stacklevel=3)
    return with_columns(take(rows, places), text=[new[place] for place in places]), places
