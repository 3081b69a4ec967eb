"""How large a table may be. Each limit is far above real use, so passing one suggests the wrong file or column."""

from carakit.errors import DataError

MAX_BYTES = 2_000_000_000
MAX_CHARACTERS = 1_000_000
MAX_CLASSES = 1_000
MAX_PACKED_ROWS = 20_000_000
"""In Parquet, which can hold any number of equal rows in a few bytes."""
MAX_CELLS = 100_000_000
"""In a sheet: its rows that hold a value, times its columns that do."""


def check_size(name: str, size: int, unzipped: bool = False) -> None:
    if size > MAX_BYTES:
        raise DataError(
            f"{name} is over the file size limit of {MAX_BYTES:,} bytes{' once unzipped' if unzipped else ''}; "
            "keep only the columns you need, or a sample of the rows"
        )


def too_many_classes(name: str) -> DataError:
    return DataError(
        f"{name} is over the limit of {MAX_CLASSES:,} classes; check that the label column holds classes, "
        "not ids, scores or texts (label= in Python, label: in params.yaml)"
    )
