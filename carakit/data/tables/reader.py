"""`read` and `read_splits`: a user's own files or frames, as rows."""

import gc
import os
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias, TypedDict, Unpack

import pandas as pd
from datasets import Dataset, DatasetDict

from carakit.data.rows import check, column
from carakit.data.tables import files, limits
from carakit.data.tables.cells import strings
from carakit.data.tables.columns import Columns
from carakit.data.tables.delimited import read_delimited
from carakit.data.tables.excel import read_excel
from carakit.data.tables.frames import read_frame, read_parquet, typed
from carakit.data.tables.grid import filled
from carakit.data.tables.joined import joined, name_annotators
from carakit.data.tables.labels import class_names, is_several, same_label, unlabelled
from carakit.data.tables.lines import read_lines
from carakit.data.tables.objects import looks_like_json, read_json
from carakit.data.tables.parts import Part, part_of
from carakit.data.tables.table import Table, listed
from carakit.errors import DataError, SettingsError
from carakit.settings import unknown

Source: TypeAlias = str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | pd.DataFrame | Dataset
Texts: TypeAlias = Dataset | pd.DataFrame | Iterable[str] | Iterable[tuple[str, str]] | os.PathLike[str]
"""Rows, a table, texts, (context, text) pairs, or a file. A string is one text, unless it ends as a file's name."""

_FILE = re.compile(r".+\.(csv|tsv|txt|json|jsonl|ndjson|parquet|xlsx|xlsm|gz)", re.IGNORECASE)
# `str.splitlines` would also split at form feeds and other characters that belong to the text.
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")


class Options(TypedDict, total=False):
    text: str | int | None  # a column's name, or its number from 0
    label: str | int | Sequence[str | int] | None  # several are a column for each annotator
    context: str | int | None  # the first text of a pair
    annotator: str | int | None
    item: str | int | None
    team: str | int | None
    sheet: str | None
    encoding: str | None
    delimiter: str | None
    places: bool  # adds `source_file` and `source_line`
    keep: bool  # adds `as_read`, each whole row as the source has it, as any id does too


def read(source: Source, **options: Unpack[Options]) -> Dataset:
    """A row for each label in a file, files, a DataFrame or a `Dataset`. The `Options` not given are guessed."""
    return _read({"train": source}, dict(options))["train"]


def read_splits(sources: Mapping[str, Source], **options: Unpack[Options]) -> DatasetDict:
    """`read` for several splits, which get one set of class names. No split may have a class that "train" lacks."""
    if not isinstance(sources, Mapping) or not sources:
        raise DataError("expected each split's source by name, such as {'train': 'a.csv', 'dev': 'b.csv'}")
    return _read(sources, dict(options))


def texts_to_label(given: Texts, pairs: bool) -> Dataset:
    """Rows for a trained classifier, one for each text, even an empty one. `pairs` is what it was trained on."""
    columns = Columns(labelled=False)
    if isinstance(given, os.PathLike | pd.DataFrame) or (isinstance(given, str) and _FILE.fullmatch(given)):
        table = table_of(given, columns)
    elif isinstance(given, Iterable) and not isinstance(given, Dataset | Mapping):
        every = [given] if isinstance(given, str) else given
        rows = [one if isinstance(one, tuple | list) and len(one) == 2 else [one] for one in every]
        if len(sizes := set(map(len, rows))) > 1:
            raise DataError("give either texts or (context, text) pairs, not some of each")
        table = Table("the texts").of_rows(["context", "text"][2 not in sizes :], list(enumerate(rows, 1)))
    else:
        check(given, labelled=False, pairs=pairs)
        return given
    roles = {role: places[0] for role, places in columns.choose(table)[1].items() if places}
    cells = pd.DataFrame({role: table.cells(place) for role, place in roles.items()}, table.lines, dtype=object)
    if table.unit == "line":  # an empty line is no text
        cells = cells.loc[[filled(row) > 0 for row in zip(*map(table.cells, range(len(table.header))), strict=True)]]
    found = Dataset.from_dict({role: strings(table, cells[role], role) for role in roles})
    check(found, labelled=False, pairs=pairs)
    return found


@contextmanager
def _uncollected() -> Iterator[None]:
    """A large table is millions of lists. Searching them for cycles, again and again, would be half of the work."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@_uncollected()
def _read(sources: Mapping[str, Source], options: dict[str, Any]) -> DatasetDict:
    places, keep = options.pop("places", False), options.pop("keep", False)
    named = {key: got for key, value in options.items() if value is not None and (got := _names(key, value))}
    how = {key: named.pop(key)[0] for key in ("sheet", "encoding", "delimiter") if key in named}
    columns, splits = Columns(named), {split: list[Part]() for split in sources}
    for split in sorted(sources, key=lambda split: split != "train"):
        for one in (each := _each(sources[split])):
            splits[split].append(part_of(table_of(one, columns, **how), columns, keep or len(each) > 1))
            columns = replace(columns, later=True)
        name_annotators(splits[split])
    parts = [part for own in splits.values() for part in own]
    leading = splits.get("train", parts)
    declared = [name for part in leading for name in part.classes]
    keys = {same_label(label) for part in leading for label in part.votes.label.unique()}
    markers, doubtful = unlabelled(keys, set(map(same_label, declared)))
    for own in splits.values():
        _drop_unlabelled(own, markers)
    if len(kinds := {"context" in part.used: part.table.name for part in parts}) > 1:
        remedy = "give both a context column, or name only the text column (text= in Python, text: in params.yaml)"
        raise DataError(f"{kinds[True]} has sentence pairs but {kinds[False]} has single texts; {remedy}")
    spellings = [label for part in leading for label in part.votes.label.tolist()]
    if len(names := class_names(spellings, declared)) > limits.MAX_CLASSES:
        remedy = "check that the label column holds no ids, scores or texts (label= in Python, label: in params.yaml)"
        raise DataError(f"{leading[0].table.name} is over the limit of {limits.MAX_CLASSES:,} classes; {remedy}")
    sizes = Counter(map(same_label, spellings))
    for table in [_check_classes(part, names, sizes, doubtful) for part in parts]:
        for note in table.notes:
            warnings.warn(f"{table.name}: {note}", stacklevel=4)
    return DatasetDict({split: joined(own, names, places, keep) for split, own in splits.items()})


def _names(key: str, given: Any) -> list[str]:
    if key not in Options.__annotations__:
        raise SettingsError(unknown("keyword", key, list(Options.__annotations__)))
    names = list(given) if key == "label" and pd.api.types.is_list_like(given) else [given]
    if not all(isinstance(name, str | int) for name in names):  # YAML and pandas give the name 2024 as a number
        raise SettingsError(f"a column, sheet, encoding or delimiter is named by one string (got {given!r})")
    return list(map(str, names))


def _each(source: Source) -> Sequence[Any]:
    if isinstance(source, DatasetDict):
        raise DataError(f"expected one split, such as data['train'], but got all of them: {listed(list(source))}")
    each: Sequence[Any] = source if isinstance(source, list | tuple) else [source]
    if not each or not all(isinstance(one, str | os.PathLike | pd.DataFrame | Dataset) for one in each):
        given = f"this {type(source).__name__}" if each else "an empty list"
        raise DataError(f"cannot read {given}; give a path, a list of paths, a DataFrame or a Dataset")
    return each


def table_of(source: Any, columns: Columns, **how: str) -> Table:
    """A file's contents decide its format, since files are often misnamed."""
    if isinstance(source, pd.DataFrame):
        return read_frame(source, Table("the DataFrame"))
    if isinstance(source, Dataset):
        return typed(Table("the Dataset"), source.column_names, len(source), partial(column, source), source.features)
    data = files.load(path := os.fsdecode(source))
    table = Table(path, path=os.fsencode(path).decode(errors="replace"))  # Arrow refuses a name's undecodable bytes
    if data.startswith(b"PAR1"):
        return read_parquet(data, table)
    if data.startswith(b"PK\x03\x04"):
        with warnings.catch_warnings(action="ignore"):  # openpyxl warns of what would be lost if it saved the workbook
            return read_excel(data, table, columns, how.get("sheet"))
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise DataError(f"{path} is an old .xls workbook, or has a password; save it as .xlsx without one, or as CSV")
    text = files.decode(data, table := replace(table, unit="line"), how.get("encoding"))
    if looks_like_json(text, path):
        return read_json(text, table, columns)
    lines, delimiter = _LINE.findall(text), how.get("delimiter")
    found = None if delimiter not in (None, "|") else read_lines(lines, table, columns)
    return found or read_delimited(lines, table, columns, delimiter)


def _drop_unlabelled(parts: list[Part], markers: set[str]) -> None:
    """A file may be left with no rows, as a review that nobody has begun is, but a split may not."""
    for part in parts:
        part.leave_out(part.votes.label.map(same_label).isin(markers), "row{s} with no label")
        if counts := ", ".join(part.table.count(lines, what) for what, lines in part.table.left_out.items()):
            part.table.notes.append(f"left out {counts}")
    if all(part.votes.empty for part in parts):
        problem = f"{part.table.name} has no row with both a text and a label{counts and ', only ' + counts}"
        raise DataError(f"{problem}; check the columns. A GLUE test file has no labels, and is only for predict")


def _check_classes(part: Part, names: dict[str, str], sizes: Counter[str], doubtful: set[str]) -> Table:
    """Refuse what cannot be a class, and point out what may not be meant as one."""
    table, labels = part.table, part.votes.label
    first = [(same_label(label), label, line) for line, label in labels[~labels.map(same_label).duplicated()].items()]
    for key, label, line in first:
        if not part.classes and is_several(label, sizes.keys()):
            remedy = "give each row one label, or export each annotator's labels apart"
            raise table.broken(line, f"{label[:60]!r} is several labels in a cell; {remedy}")
        if key not in sizes:
            known = listed([repr(name) for each, name in names.items() if each in sizes])
            problem = f"the class {label!r} is not in the train split, which has {known}"
            raise table.broken(line, f"{problem}; correct the label, or add training rows that have it")
        if key in doubtful:
            table.notes.append(f"kept {names[key]!r} as a class; if it means 'no label', empty those cells")
    lone = [f"{names[key]!r} ({table.unit} {line})" for key, _, line in first if sizes[key] == 1]
    if lone and sizes.total() >= 8:  # among a handful of rows, a class of one is no surprise
        table.notes.append(f"classes with one training row may be typing slips or totals: {listed(lone, 5)}")
    return table
