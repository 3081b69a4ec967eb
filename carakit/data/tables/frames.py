"""Sources whose columns have names and types: Parquet, a DataFrame and a `Dataset`."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from datasets import ClassLabel, Dataset, Features

from carakit.data.rows import column
from carakit.data.tables.columns import Columns
from carakit.data.tables.limits import check_size
from carakit.data.tables.table import Table
from carakit.errors import DataError


def read_parquet(data: bytes, table: Table, columns: Columns) -> Table:
    try:
        file = pq.ParquetFile(pa.BufferReader(data))
        schema = file.schema_arrow
        names = [schema.names[place] for place in columns.choose(schema.names, table)]
        values: list[list[Any]] = [[] for _ in names]
        size = 0
        # A repeated value is stored once, so only reading shows the real size.
        for batch in file.iter_batches(1024, columns=list(dict.fromkeys(names))):
            size += batch.nbytes
            check_size(table.name, size, unzipped=True)
            for cells, name in zip(values, names, strict=True):
                cells += batch.column(name).to_pylist()
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise DataError(f"{table.name} cannot be read as Parquet ({error}); copy or export it again") from None
    try:
        feature = Features.from_arrow_schema(pa.schema([schema.field(names[1])], schema.metadata))[names[1]]
    except (ValueError, TypeError, KeyError):
        feature = None  # Written by a version of `datasets` with types that this one lacks.
    return _fill(table, values, feature)


def read_frame(frame: pd.DataFrame, table: Table, columns: Columns) -> Table:
    chosen = [frame.iloc[:, place] for place in columns.choose(list(frame.columns), table)]
    return _fill(table, [series.astype(object).where(series.notna(), None).tolist() for series in chosen])


def read_dataset(rows: Dataset, table: Table, columns: Columns) -> Table:
    names = [rows.column_names[place] for place in columns.choose(rows.column_names, table)]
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
