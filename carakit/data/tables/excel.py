"""Excel workbooks."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from typing import Any

import openpyxl

from carakit.data.tables.columns import HEADER_WITHIN, Columns, filled, matches, note_title, pick
from carakit.data.tables.limits import check_size
from carakit.data.tables.table import Record, Table, listed
from carakit.errors import CarakitError, DataError

# How a workbook stores the control characters that XML forbids or would change.
_ESCAPE = re.compile("_x(00[01][0-9A-F])_")


@dataclass
class _NotText:
    """An error such as #N/A, a formula with no stored result, or a number shown with leading zeros."""

    shown: str
    kind: str

    def __str__(self) -> str:
        return self.shown


def read_excel(data: bytes, table: Table, columns: Columns, sheet: str | None) -> Table:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            check_size(table.name, sum(part.file_size for part in archive.infolist()), unzipped=True)
        with warnings.catch_warnings():
            # openpyxl warns of styles and extensions that would be lost if it saved the workbook.
            warnings.filterwarnings("ignore", module="openpyxl")
            rows = _read_sheet(data, table, columns, sheet)
    except (CarakitError, MemoryError):
        raise
    except Exception as error:  # A damaged workbook fails in the zip, XML or cell parser, each in its own way.
        raise DataError(
            f"{table.name} cannot be read as an .xlsx workbook ({error}); unzip it, or save it again as .xlsx or CSV"
        ) from None
    if not (top := _top(rows)):
        raise DataError(f"{table.name} is empty; export it again")
    header = columns.find_header(top)
    note_title(top, header, table)
    places = columns.choose(header[1], table)
    # Formatting alone makes rows exist, often down to the end of the sheet.
    while not filled(rows[-1][1]):
        rows.pop()
    formulas = []
    for line, cells in pick(rows[header[0] :], header[1], places, table):
        if cells and isinstance(label := cells[1], _NotText):
            formulas += [line] * (label.kind == "f")
            cells = [cells[0], None if label.kind == "e" else label.shown, *cells[2:]]
        table.records.append((line, cells))
    if formulas:
        found = table.count(formulas, "label{s} from a formula with no stored result")
        table.notes.append(f"read {found} as typed; to get the results, open the workbook and save it")
    return table


def _read_sheet(data: bytes, table: Table, columns: Columns, sheet: str | None) -> list[Record]:
    with _open(data, results=False) as book:
        tops = {page.title: top for page in book.worksheets if (top := _top(_rows(page)))}
        title = _choose_sheet(tops, table, columns, sheet)
        rows = list(_rows(book[title]))
    table.name += f", sheet {title!r}"
    if any(_is_formula(cell) for _, cells in rows for cell in cells):
        # openpyxl gives formulas or their results, not both. A script stores any text that starts with "=" as a
        # formula with no result, so such a formula is kept as it was typed.
        with _open(data, results=True) as book:
            for (_, cells), results in zip(rows, _stored(book[title]), strict=True):
                for place, result in enumerate(results[: len(cells)]):
                    if _is_formula(cells[place]) and (result.value is not None or result.data_type != "n"):
                        cells[place] = _value(result)
    return list(rows)


def _choose_sheet(tops: dict[str, list[Record]], table: Table, columns: Columns, sheet: str | None) -> str:
    titles = list(tops)
    if not titles:
        raise DataError(f"{table.name} is empty; export it again")
    tables = [title for title in titles if any(filled(cells) > 1 for _, cells in tops[title])]
    if sheet is not None:
        found, problem = [titles[place] for place in matches(titles, sheet)], f"has no sheet {sheet!r} with data"
    else:
        fitting = [title for title in tables if any(columns.fits(cells) for _, cells in tops[title])]
        found, problem = fitting or tables or titles[:1], "has several sheets that could hold the rows"
    if len(found) != 1:
        raise DataError(
            f"{table.name} {problem}. The sheets are {listed([repr(title) for title in titles])}; "
            'name one with sheet="..." in Python or sheet: in params.yaml'
        )
    if sheet is None and (others := [repr(title) for title in tables if title != found[0]]):
        table.notes.append(f"left out the sheets without a text and a label column: {listed(others)}")
    return found[0]


def _open(data: bytes, results: bool) -> closing[Any]:
    return closing(openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=results))


def _stored(page: Any) -> Iterator[Any]:
    # Some programs record a wrong size, and the rows beyond it would be lost.
    page.reset_dimensions()
    return page.iter_rows()


def _rows(page: Any) -> Iterator[tuple[int, list[Any]]]:
    for line, row in enumerate(_stored(page), 1):
        cells = [_value(cell) for cell in row]
        # One formatted cell far to the right pads its row with thousands of empty ones.
        while cells and cells[-1] is None:
            cells.pop()
        yield line, cells


def _top(rows: Iterable[Record]) -> list[Record]:
    return list(islice((row for row in rows if filled(row[1])), HEADER_WITHIN))


def _is_formula(cell: object) -> bool:
    return isinstance(cell, _NotText) and cell.kind == "f"


def _value(cell: Any) -> Any:
    value = cell.value
    if value is not None and cell.data_type in ("e", "f"):
        return _NotText(str(getattr(value, "text", value)), cell.data_type)
    if isinstance(value, str):
        return _ESCAPE.sub(lambda match: chr(int(match[1], 16)), value)
    if type(value) is int and re.fullmatch("00+", cell.number_format):
        return _NotText(str(value).zfill(len(cell.number_format)), "n")
    return value
