"""The data stage: each dataset's splits as Parquet, with a record of exactly what they are."""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd
from datasets import Dataset, DatasetDict

from carakit.data.rows import checksum, has_pairs, read_rows, sample, write_rows
from carakit.data.sources import folder_of, source_of
from carakit.data.tables.reader import read, read_splits
from carakit.errors import DataError
from carakit.runs.files import read_json, write_json
from carakit.study.study import Study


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
                }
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
    return splits.select_columns(["text", "label", *["context"] * has_pairs(splits["train"])])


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
