"""Sources whose columns have names and types: Parquet, a DataFrame and a `Dataset`."""

import re
from collections.abc import Iterable, Sequence
from functools import cache, partial
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from datasets import ClassLabel, Dataset, Features

from carakit.data.rows import column
from carakit.data.tables.columns import Columns
from carakit.data.tables.limits import MAX_PACKED_ROWS, check_size
from carakit.data.tables.nested import may_nest
from carakit.data.tables.objects import read_objects
from carakit.data.tables.table import Table
from carakit.errors import DataError


def read_parquet(data: bytes, table: Table, columns: Columns) -> Table:
    try:
        schema, cells = pq.read_schema(pa.BufferReader(data)), cache(partial(_column, data, table=table))
        if _nests(schema):
            return _objects(zip(*map(cells, schema.names), strict=True), schema.names, table, columns)
        places = columns.choose(schema.names, table, lambda place: cells(schema.names[place]))
        names = [schema.names[place] for place in places]
        _measure(data, list(dict.fromkeys(names)), table)
        values = list(map(cells, names))
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise DataError(f"{table.name} cannot be read as Parquet ({error}); copy or export it again") from None
    try:
        feature = Features.from_arrow_schema(pa.schema([schema.field(names[1])], schema.metadata))[names[1]]
    except (ValueError, TypeError, KeyError):
        feature = None  # Written by a version of `datasets` with types that this one lacks.
    return _fill(table, values, feature)


def _measure(data: bytes, names: list[str], table: Table) -> None:
    """Refuse columns that are too large. A repeated value is stored once, so the file's size says nothing."""
    about = pq.read_metadata(pa.BufferReader(data))
    if about.num_rows > MAX_PACKED_ROWS:
        raise DataError(f"{table.name} is over the limit of {MAX_PACKED_ROWS:,} rows; keep a sample of them")
    groups = [about.row_group(number) for number in range(about.num_row_groups)]
    chunks = [group.column(place) for group in groups for place in range(about.num_columns)]
    chunks = [c for c in chunks if any(f"{c.path_in_schema}.".startswith(f"{name}.") for name in names)]
    check_size(table.name, sum(chunk.total_uncompressed_size for chunk in chunks), unzipped=True)
    listed = {c.path_in_schema for c in chunks} - {c.path_in_schema for c in chunks if "DELTA" in str(c.encodings)}
    size = 0
    for batch in pq.ParquetFile(pa.BufferReader(data), read_dictionary=list(listed)).iter_batches(1024, columns=names):
        size += sum(map(_size, batch.columns))
        check_size(table.name, size, unzipped=True)


def _size(cells: pa.Array) -> int:
    """The bytes of an array once its dictionary is spelled out."""
    if isinstance(cells, pa.StructArray):
        return sum(map(_size, cells.flatten()))
    if isinstance(cells, pa.ListArray | pa.LargeListArray):
        return _size(cells.flatten())
    if isinstance(cells, pa.DictionaryArray) and re.search("string|binary", str(cells.type.value_type)):
        used = pc.value_counts(cells.indices.drop_null())
        lengths = pc.binary_length(cells.dictionary.take(used.field("values")))
        return pc.sum(pc.multiply(lengths.cast(pa.int64()), used.field("counts"))).as_py() or 0
    return cells.nbytes


def _column(data: bytes, name: str, table: Table) -> list[Any]:
    _measure(data, [name], table)
    return pq.ParquetFile(pa.BufferReader(data)).read([name]).column(name).to_pylist()


def _nests(schema: pa.Schema) -> bool:
    """Whether a table may be a nested export. One with a `ClassLabel` is not, and would lose its names."""
    plain = b"ClassLabel" in (schema.metadata or {}).get(b"huggingface", b"")
    return may_nest(schema.names) and not plain and any(pa.types.is_nested(kind) for kind in schema.types)


def _objects(rows: Iterable[Sequence[Any]], names: list[str], table: Table, columns: Columns) -> Table:
    return read_objects([(n, dict(zip(names, row, strict=True))) for n, row in enumerate(rows, 1)], table, columns)


def read_frame(frame: pd.DataFrame, table: Table, columns: Columns) -> Table:
    def cells(place: int) -> list[Any]:
        return frame.iloc[:, place].astype(object).where(frame.iloc[:, place].notna(), None).tolist()

    if may_nest(frame.columns):
        every = zip(*map(cells, range(frame.shape[1])), strict=True)
        return _objects(every, list(map(str, frame.columns)), table, columns)
    return _fill(table, [cells(place) for place in columns.choose(list(frame.columns), table, cells)])


def read_dataset(rows: Dataset, table: Table, columns: Columns) -> Table:
    every = rows.column_names
    if _nests(rows.features.arrow_schema):
        return _objects(zip(*(column(rows, name) for name in every), strict=True), every, table, columns)
    names = [every[place] for place in columns.choose(every, table, lambda place: column(rows, every[place]))]
    return _fill(table, [column(rows, name) for name in names], rows.features[names[1]])


def _fill(table: Table, values: list[list[Any]], feature: object = None) -> Table:
    if isinstance(feature, ClassLabel):
        table.classes = list(feature.names)
        values[1] = _named(values[1], table)
    table.records = list(enumerate(zip(*values, strict=True), 1))
    return table


def _named(numbers: Sequence[int | None], table: Table) -> list[str | None]:
    names: dict[int | None, str | None] = {None: None, -1: None, **dict(enumerate(table.classes))}
    for line, number in enumerate(numbers, 1):
        if number not in names:
            raise table.broken(line, f"the label {number} is not one of its {len(table.classes)} classes; correct it")
    return [names[number] for number in numbers]
