"""`read` and `read_splits`: a user's own files or frames, as rows."""

import os
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import pandas as pd
from datasets import Dataset, DatasetDict

from carakit.data.rows import check, make_rows, with_columns
from carakit.data.tables import files, limits
from carakit.data.tables.cells import Part, kept, spelled, to_strings
from carakit.data.tables.columns import Columns
from carakit.data.tables.delimited import read_delimited
from carakit.data.tables.excel import read_excel
from carakit.data.tables.frames import read_dataset, read_frame, read_parquet
from carakit.data.tables.labels import class_names, same_label, unlabelled
from carakit.data.tables.lines import read_lines
from carakit.data.tables.objects import looks_like_json, read_json
from carakit.data.tables.table import Table, listed
from carakit.errors import DataError, SettingsError

__all__ = ["Source", "read", "read_splits", "same_label"]

Source: TypeAlias = str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | pd.DataFrame | Dataset
Column: TypeAlias = str | int | None
Texts: TypeAlias = Dataset | pd.DataFrame | Iterable[str] | Iterable[tuple[str, str]] | os.PathLike[str]
"""Rows, a table, texts, (context, text) pairs, or a file. A string is one text, unless it ends as a file's name."""

_FILE = re.compile(r".+\.(csv|tsv|txt|json|jsonl|ndjson|parquet|xlsx|xlsm|gz)", re.IGNORECASE)
# `str.splitlines` would also split at form feeds and other characters that belong to the text.
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")


def read(
    source: Source,
    *,
    text: Column = None,
    label: Column = None,
    context: Column = None,
    annotator: Column = None,
    item: Column = None,
    sheet: str | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    places: bool = False,
    keep: bool = False,
) -> Dataset:
    """Rows from a file, a list of files, a DataFrame or a `Dataset`. Columns that are not named are guessed.

    Files are CSV, TSV, JSON, JSON Lines, Parquet, Excel, fastText or Markdown, gzipped or not. A column is a name,
    or a number from 0. `context` names the first text of a pair. `places` adds `source_file` and `source_line`,
    which say where each row came from. `annotator` and `item` become string columns of those names, unasked for an
    annotation tool's export. They, or `keep`, add `as_read`: each whole row as the source has it.
    """
    options = _Options.of(keep, text, label, context, annotator, item, sheet, encoding, delimiter)
    return _read({"train": source}, options, places)["train"]


def read_splits(
    sources: Mapping[str, Source],
    *,
    text: Column = None,
    label: Column = None,
    context: Column = None,
    annotator: Column = None,
    item: Column = None,
    sheet: str | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    places: bool = False,
    keep: bool = False,
) -> DatasetDict:
    """`read` for several splits, which get one set of class names. No split may have a class that "train" lacks."""
    if not isinstance(sources, Mapping) or not sources:
        raise DataError("expected each split's source by name, such as {'train': 'a.csv', 'dev': 'b.csv'}")
    return _read(sources, _Options.of(keep, text, label, context, annotator, item, sheet, encoding, delimiter), places)


def texts_to_label(given: Texts, pairs: bool) -> Dataset:
    """Rows for a trained classifier, one for each text, even an empty one. `pairs` is what it was trained on."""
    if isinstance(given, os.PathLike) or (isinstance(given, str) and _FILE.fullmatch(given)):
        table = _read_file(os.fsdecode(given), _Options(Columns(labelled=False)))
    elif isinstance(given, pd.DataFrame):
        table = read_frame(given, Table("the DataFrame"), Columns(labelled=False))
    elif isinstance(given, Iterable) and not isinstance(given, Dataset | Mapping):
        each = enumerate([given] if isinstance(given, str) else given, 1)
        rows = [
            (n, (one[1], None, one[0]) if isinstance(one, tuple | list) and len(one) == 2 else (one,))
            for n, one in each
        ]
        table = Table("the texts", records=[*rows])
    else:
        check(given, labelled=False, pairs=pairs)
        return given
    texts = [
        spelled(table, line, cells[: len(cells) - len(table.header)])[::2] for line, cells in table.records if cells
    ]
    if len({len(each) for each in texts}) > 1:
        raise DataError("give either texts or (context, text) pairs, not some of each")
    found = Dataset.from_dict(dict(zip(["text", "context"], map(list, zip(*texts, strict=True)), strict=False)))
    check(found, labelled=False, pairs=pairs)
    return found


@dataclass
class _Options:
    columns: Columns
    sheet: str | None = None
    encoding: str | None = None
    delimiter: str | None = None

    @classmethod
    def of(cls, keep: bool, *given: object) -> "_Options":
        # A column or a sheet may be called 2024, which YAML and pandas give as a number.
        if bad := [value for value in given if not isinstance(value, str | int | None)]:
            raise SettingsError(f"a column, sheet, encoding or delimiter is named by one string (got {bad[0]!r})")
        text, label, context, annotator, item, *rest = (None if value is None else str(value) for value in given)
        return cls(Columns(text, label, context, annotator, item, keep or (annotator, item) != (None, None)), *rest)


def _read(sources: Mapping[str, Source], options: _Options, places: bool) -> DatasetDict:
    splits = {split: list(_parts(source, options)) for split, source in sources.items()}
    parts = [part for each in splits.values() for part in each]
    leading = splits.get("train", parts)
    declared = [name for part in leading for name in part.table.classes]
    keys = {key for part in leading for key in part.keys.values()}
    markers, doubtful = unlabelled(keys, set(map(same_label, declared)))
    for part in parts:
        _drop_unlabelled(part, markers)
    _check_pairs(parts)

    spellings = Counter(cells[1] for part in leading for _, cells, _ in part.rows)
    names = class_names(spellings, declared)
    if len(names) > limits.MAX_CLASSES:
        raise limits.too_many_classes(listed([part.table.name for part in leading]))
    sizes: Counter[str] = Counter()
    for spelling, count in spellings.items():
        sizes[same_label(spelling)] += count
    for part in parts:
        _check_classes(part, names, sizes, doubtful)
    for part in parts:
        for note in part.table.notes:
            warnings.warn(f"{part.table.name}: {note}", stacklevel=3)
    return DatasetDict({split: _rows(each, names, places) for split, each in splits.items()})


def _parts(source: Source, options: _Options) -> Iterator[Part]:
    if isinstance(source, pd.DataFrame):
        yield to_strings(read_frame(source, Table("the DataFrame"), options.columns), "")
    elif isinstance(source, Dataset):
        yield to_strings(read_dataset(source, Table("the Dataset"), options.columns), "")
    elif isinstance(source, DatasetDict):
        raise DataError(f"expected one split, such as data['train'], but got all of them: {listed(list(source))}")
    else:
        paths: Sequence[Any] = source if isinstance(source, list | tuple) else [source]
        if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
            given = f"this {type(source).__name__}" if paths else "an empty list"
            raise DataError(f"cannot read {given}; give a path, a list of paths, a DataFrame or a Dataset")
        for path in map(os.fsdecode, paths):
            # Arrow refuses the stand-ins that Python uses for undecodable bytes in a name.
            yield to_strings(_read_file(path, options), os.fsencode(path).decode(errors="replace"))


def _read_file(path: str, options: _Options) -> Table:
    """The contents decide the format, since files are often misnamed."""
    data = files.load(path)
    if data.startswith(b"PAR1"):
        return read_parquet(data, Table(path), options.columns)
    if data.startswith(b"PK\x03\x04"):
        return read_excel(data, Table(path), options.columns, options.sheet)
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise DataError(f"{path} is an old .xls workbook, or has a password; save it as .xlsx without one, or as CSV")
    table = Table(path, "line")
    text = files.decode(data, table, options.encoding)
    del data
    if looks_like_json(text, path):
        return read_json(text, table, options.columns)
    lines = _LINE.findall(text)
    found = None if options.delimiter not in (None, "|") else read_lines(lines, table, options.columns)
    return found or read_delimited(lines, table, options.columns, options.delimiter)


def _drop_unlabelled(part: Part, markers: set[str]) -> None:
    table, rows = part.table, []
    for row in part.rows:
        if part.keys[row[1][1]] in markers:
            part.leave_out(row[0], "row{s} with no label")
        else:
            rows.append(row)
    part.rows = rows
    counts = ", ".join(table.count(lines, what) for what, lines in part.left_out.items())
    if not rows:
        raise DataError(
            f"{table.name} has no row with both a text and a label{counts and ', only ' + counts}; check the columns. "
            "A file without labels, such as a GLUE test file, cannot be used"
        )
    if counts:
        table.notes.append(f"left out {counts}")


def _check_pairs(parts: list[Part]) -> None:
    kinds = {len(part.rows[0][1]) == 3: part.table.name for part in parts}
    if len(kinds) > 1:
        raise DataError(
            f"{kinds[True]} has sentence pairs but {kinds[False]} has single texts; "
            "give both a context column, or name only the text column (text= in Python, text: in params.yaml)"
        )


def _check_classes(part: Part, names: dict[str, str], sizes: Counter[str], doubtful: set[str]) -> None:
    """Refuse a class with no training rows, and point out those that may not be meant as classes."""
    table = part.table
    first: dict[str, tuple[int, str]] = {}
    for line, cells, _ in part.rows:
        first.setdefault(part.keys[cells[1]], (line, cells[1]))
    for key, (line, spelling) in first.items():
        if key not in sizes:
            known = listed([repr(name) for each, name in names.items() if each in sizes])
            problem = f"the class {spelling!r} is not in the train split, which has {known}"
            raise table.broken(line, f"{problem}; correct the label, or add training rows that have it")
        if key in doubtful:
            table.notes.append(f"kept {names[key]!r} as a class; if it means 'no label', empty those cells")
    lone = [f"{names[key]!r} ({table.unit} {line})" for key, (line, _) in first.items() if sizes[key] == 1]
    # Among a handful of rows, a class of one is no surprise.
    if lone and sizes.total() >= 8:
        table.notes.append(f"classes with one training row may be typing slips or totals: {listed(lone, 5)}")


def _rows(parts: list[Part], names: dict[str, str], places: bool) -> Dataset:
    cells = [cells for part in parts for _, cells, _ in part.rows]
    rows = make_rows(
        [each[0] for each in cells],
        [names[part.keys[each[1]]] for part in parts for _, each, _ in part.rows],
        context=[each[2] for each in cells] if len(cells[0]) == 3 else None,
        names=list(names.values()),
    )
    if any(part.table.whole for part in parts):
        whole = [(part.table, [kept(cell) for cell in more]) for part in parts for _, _, more in part.rows]
        ids = {
            role: [(row[table.ids[role]] or "").strip() if role in table.ids else "" for table, row in whole]
            for role in ("annotator", "item")
            if any(role in part.table.ids for part in parts)
        }
        rows = with_columns(rows, **ids, as_read=[dict(zip(table.header, row, strict=True)) for table, row in whole])
    if not places:
        return rows
    paths = [part.path for part in parts for _ in part.rows]
    return with_columns(rows, source_file=paths, source_line=[line for part in parts for line, _, _ in part.rows])
