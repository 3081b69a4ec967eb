"""The data stage: each dataset's splits as Parquet, with a record of exactly what they are."""

import warnings
from collections import Counter
from collections.abc import Callable
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from datasets import Dataset, DatasetDict, concatenate_datasets

from carakit.cara.concept import Concept
from carakit.data.rows import (
    checksum,
    column,
    has_pairs,
    label_names,
    places_of,
    read_rows,
    renamed,
    sample,
    take,
    write_rows,
)
from carakit.data.sources import folder_of, source_of
from carakit.data.tables.reader import read, read_splits
from carakit.errors import DataError, SettingsError
from carakit.runs.files import read_json, write_json
from carakit.settings import unknown
from carakit.study.params import Bias
from carakit.study.study import Study

ENOUGH_ROWS = 100
"""Held-out rows with a concept. Fewer can give an interval wider than 10 points each way."""
_RESERVED = "reserved"


def prepare(study: Study, loaded_splits: Callable[..., DatasetDict] | None = None) -> pd.DataFrame:
    """Write the stage's output. Returns a row for each split."""
    about: dict[str, dict[str, Any]] = {}
    study.use(loaded_splits=loaded_splits)
    with study.writing("data") as folder:
        for name, params in study.params.data.items():
            with warnings.catch_warnings(action="ignore"):  # the check stage has shown them
                own = read_own(study, name) if params.path else None
            splits, about[name] = study.work("loaded_splits")(name, study.raw, own, params.dev_share), {}
            origins = {s: ", ".join(Path(path).name for path in paths) for s, paths in params.files().items()}
            (folder / name).mkdir(parents=True)
            if (biases := study.params.natural(name)) and (first := splits.get(params.splits[0])):
                source, before = splits["train"].info.description, len(splits["train"])
                splits["train"], more = reserved(splits["train"], first, params.eval_rows, biases)
                splits["train"].info.description = source
                write_rows(more, folder / name / f"{_RESERVED}.parquet")
            for split in ("train", *params.splits):
                if split not in splits:
                    raise DataError(
                        f"the public {name} has no labelled {split} split; take it out of data.{name}.splits, "
                        f"or put your own copy of every split in {folder_of(name, study.raw)}"
                    )
                whole = splits[split]
                used = whole if split == "train" else sample(whole, params.eval_rows)
                write_rows(used, folder / name / f"{split}.parquet")
                about[name][split] = {
                    "source": origins.get(split, f"cut from {origins['train']}") if own else whole.info.description,
                    "rows": len(whole),
                    "official_rows": None if params.path else source_of(name).splits[split].official_rows,
                    "rows_kept": len(used),
                    "sha256": checksum(whole),
                    "most_words": max(len(text.split()) for text in column(used, "text")),
                }
            if biases:
                moved = before - len(splits["train"])  # the others in `more` were held out already
                about[name]["train"] |= {_RESERVED: moved, f"{_RESERVED}_sha256": checksum(more)}
        write_json(folder / "splits.json", about)
    return pd.DataFrame({(name, split): row for name in about for split, row in about[name].items()}).T


def read_own(study: Study, dataset: str) -> DatasetDict:
    """The user's files, as they are."""
    files = study.own_files(dataset)
    for file in (file for paths in files.values() for file in paths if not file.exists()):
        raise DataError(f"there is no file {file}; in params.yaml, {study.profile}.data.{dataset} must name your data")
    reading = study.params.data[dataset].reading()
    if reading["annotator"] or reading["item"]:  # only the training files need have them
        read(files["train"], **reading)
    splits = read_splits(files, **{key: reading[key] for key in reading.keys() - {"annotator", "item"}})
    splits = splits.select_columns(["text", "label", *["context"] * has_pairs(splits["train"])])
    names, known = study.params.data[dataset].names, label_names(splits["train"])
    key, called = f"params.yaml: {study.profile}.data.{dataset}.names", [names.get(name, name) for name in known]
    for label in (label for label in names if label not in known):
        raise SettingsError(f"{key}: {unknown('label', label, known)}")
    if len(set(called)) < len(called):
        raise SettingsError(f"{key}: two classes would have one name, in {', '.join(called)}")
    return DatasetDict({split: renamed(rows, called) for split, rows in splits.items()})


def reserved(
    train: Dataset, split: Dataset, most: int | None, biases: list[Bias], spared: float = 1 / 3
) -> tuple[Dataset, Dataset]:
    """The training rows that are left, and more held-out rows for the concepts that a split's sample has too few of.

    They are the split's other rows with the concept, and then up to the `spared` share of the training rows with it.
    """
    sampled, spare, moved = set(column(sample(split, most), "text")), [], np.zeros(len(train), dtype=bool)
    for bias in biases:
        assert bias.concept
        concept = Concept.of(train, **bias.concept.model_dump())
        bases = (column(take(rows, places_of(rows, bias.base)), "text") for rows in (split, train))
        held, own = (list(compress(texts, concept.marks(texts))) for texts in bases)
        lacking = max(0, ENOUGH_ROWS - sum(text in sampled for text in held))
        spare += (found := [text for text in held if text not in sampled][:lacking])
        room, copies, drawn = min(lacking - len(found), int(spared * len(own))), list(Counter(own).items()), []
        for text, count in (copies[place] for place in np.random.default_rng(0).permutation(len(copies))):
            if count <= room:  # a text's duplicates go with it
                drawn.append(text)
                room -= count
        moved |= pd.Series(column(train, "text")).isin(drawn).to_numpy()
    more = [
        take(split, np.flatnonzero(pd.Series(column(split, "text")).isin(spare))),
        take(train, np.flatnonzero(moved)),
    ]
    return take(train, np.flatnonzero(~moved)), concatenate_datasets(more)


def with_reserved(study: Study, dataset: str) -> Dataset:
    """The first held-out split, and the rows that were set aside for `natural`."""
    return concatenate_datasets([rows(study, dataset), rows(study, dataset, _RESERVED)])


def training_spec(study: Study, dataset: str, most: int | None) -> dict[str, Any]:
    """What a store key needs to know of the rows that `training_rows` gives."""
    train = described(study)[dataset]["train"]
    return {"train": train["sha256"], "rows": min(most or train["rows"], train["rows"])}


def training_rows(study: Study, dataset: str, most: int | None) -> Dataset:
    return sample(rows(study, dataset, "train"), most)


def described(study: Study) -> dict[str, dict[str, Any]]:
    """Each split's source, row counts and checksum, by dataset."""
    return read_json(study.input("data", "splits.json"))


def path(study: Study, dataset: str, split: str) -> Path:
    return study.input("data", dataset, f"{split}.parquet")


def rows(study: Study, dataset: str, split: str | None = None) -> Dataset:
    """A split as the stage wrote it. The default is the dataset's first held-out one."""
    return read_rows(path(study, dataset, split or study.params.data[dataset].splits[0]))
