"""`load`: the bundled reviews, and the papers' datasets from a folder or their public source."""

import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path

import pyarrow.parquet as pq
from datasets import Dataset, DatasetDict, DownloadManager

from carakit.data.dpm import load_dpm
from carakit.data.jsonl import Row, read_jsonl
from carakit.data.rows import make_rows, normalised
from carakit.data.sources import BUNDLED, Source, how_to_provide, local_files, source_of
from carakit.errors import DataError
from carakit.progress import say


def load(name: str, *, root: str | Path | None = None, normalise: bool = True) -> DatasetDict:
    """The splits of `reviews`, `sst2`, `yelp`, `snli`, `mnli` or `dpm`.

    All but the first are read from `<root>/<name>/` if that has any files. Otherwise all but `dpm` are downloaded.
    `root` defaults to `$CARAKIT_DATA`, then to data/raw. Text comes in the surface form that CARA
    writes; `normalise=False` gives it as published, which `dpm` always is.
    Each split's `info.description` says where it is from.
    """
    if name == "dpm":
        return load_dpm(root)
    source, files = source_of(name), local_files(name, root)
    splits = DatasetDict()
    for split, about in source.splits.items():
        if not source.url:
            origin, found = "bundled with carakit", _read_bundled(split)
        elif split in files:
            origin, found = f"local file {name}/{files[split].name}", read_jsonl(files[split], source)
        elif about.files:
            origin, found = source.url, _read_public(_download(name, about.files, root), source)
        else:
            continue
        rows = _labelled(found, source, f"{name} {split} ({origin})")
        splits[split] = normalised(rows) if normalise else rows
        splits[split].info.description = origin
    return splits


def _labelled(found: Iterable[Row], source: Source, what: str) -> Dataset:
    contexts, texts, labels, left_out = [], [], [], 0
    for context, text, label in found:
        if label is None or not text.strip():
            left_out += 1
            continue
        contexts.append(context)
        texts.append(text)
        labels.append(label)
    if not texts:
        raise DataError(f"{what} is empty: it has no labelled rows")
    if left_out:
        warnings.warn(f"{what}: left out {left_out} rows with no label or no text", stacklevel=3)
    return make_rows(texts, labels, context=contexts if source.pairs else None, names=source.labels)


def _read_bundled(wanted: str) -> Iterator[Row]:
    with BUNDLED.open(encoding="utf-8") as lines:
        for line in lines:
            _, split, label, text = line.rstrip("\n").split("\t")
            if split == wanted:
                yield "", text, label


def _download(name: str, files: tuple[str, ...], root: str | Path | None) -> list[Path]:
    paths = []
    for file in files:
        url = f"{source_of(name).url}/{file}"
        say(f"Fetching {url}")
        try:
            paths.append(Path(DownloadManager().download(url)))
        except Exception as error:  # each protocol's client has errors of its own
            raise DataError(
                f"{name} is not on this machine, and {url} could not be downloaded "
                f"({type(error).__name__}: {error}). {how_to_provide(name, root)}"
            ) from error
    return paths


def _read_public(paths: list[Path], source: Source) -> Iterator[Row]:
    try:
        if len(paths) > 1:
            for path, label in zip(paths, source.labels, strict=True):
                with path.open(encoding="utf-8") as lines:
                    yield from (("", line.strip(), label) for line in lines)
            return
        for record in pq.read_table(paths[0]).to_pylist():
            name = source.labels[record["label"]] if record["label"] >= 0 else None
            yield (record.get("premise", ""), record["hypothesis" if source.pairs else "sentence"].strip(), name)
    except (ValueError, KeyError, OSError) as error:
        files = ", ".join(map(str, paths))
        raise DataError(f"the download is damaged ({error}); delete {files} and try again") from error
