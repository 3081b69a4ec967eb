"""From a table's cells to checked strings."""

import datetime
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from carakit.data.tables import limits
from carakit.data.tables.labels import same_label
from carakit.data.tables.table import Table, is_blank

_HALF_CHARACTER = re.compile("[\ud800-\udfff]")
_ITEM = r"""'[^']*'|"[^"]*"|-?[0-9.]++|None"""
_PRINTED = re.compile(rf"\[(?:(?:{_ITEM}),?\s*)*+\]")
_ROLES = ("text", "label", "context")


@dataclass
class Part:
    """The rows of one source that have a text."""

    table: Table
    path: str
    rows: list[tuple[int, list[str], Sequence[object]]] = field(default_factory=list)
    """Each row's line; its text, label and, for pairs, context; and its cells of `table.header`."""
    keys: dict[str, str] = field(default_factory=dict)
    """The `same_label` key of each spelling."""
    left_out: dict[str, list[int]] = field(default_factory=dict)
    """Lines, by the reason for leaving them out."""

    def leave_out(self, line: int, what: str) -> None:
        self.left_out.setdefault(what, []).append(line)


def to_strings(table: Table, path: str) -> Part:
    part, classes, converted = Part(table, path), set(), []
    for line, cells, more in _annotations(part):
        strings = spelled(table, line, cells)
        if not strings or any(map(is_blank, strings[::2])):
            part.leave_out(line, "row{s} with no text" if "".join(strings).strip() else "empty row{s}")
            continue
        if not all(isinstance(cell, str | bytes) for cell in cells[::2]):
            converted.append(line)
        if (label := strings[1]) not in part.keys:
            part.keys[label] = same_label(label)
            classes.add(part.keys[label])
            # The exact count needs every source, but a column of ids or texts can be refused now.
            if len(classes) > 2 * limits.MAX_CLASSES:
                raise limits.too_many_classes(table.name)
        part.rows.append((line, strings, more))
    table.records = []
    if converted:
        found = table.count(converted, "row{s} whose text is stored as a number, date, truth value, formula or error")
        table.notes.append(f"read {found}; check them, since 007 may have become 7, and store the column as text")
    return part


def spelled(table: Table, line: int, cells: Sequence[object]) -> list[str]:
    try:
        return [_string(cell, role) for cell, role in zip(cells, _ROLES, strict=False)]
    except ValueError as error:
        raise table.broken(line, str(error)) from None


def _annotations(part: Part) -> Iterator[tuple[int, Sequence[object], Sequence[object]]]:
    """Each annotation that its tool lets stand: its line, its chosen cells, and those of `table.header`."""
    table = part.table
    for line, record in table.records:
        cut = len(record) - len(table.header)
        cells, more = (record[:cut], record[cut:]) if record else ((), ())
        for label, own in _each_annotator(cells[1], more, table) if cells else [(None, more)]:
            verdict = (kept(own[table.ids["verdict"]]) or "").strip().lower() if own and "verdict" in table.ids else ""
            # Where the verdict is the label, a rejection is a class.
            if verdict in table.tool.refused and not (
                verdict.startswith("reject") and own[table.ids["verdict"]] == label
            ):
                part.leave_out(line, "row{s} rejected, ignored or discarded in the annotation tool")
            else:
                yield line, cells and [cells[0], label, *cells[2:]], own


def _each_annotator(label: object, more: Sequence[object], table: Table) -> Iterator[tuple[object, Sequence[object]]]:
    if not (table.tool.lists and (labels := _items(label))):
        yield label, more
        return
    lists = {place: _items(cell) or [] for place, cell in enumerate(more) if ".responses" in table.header[place]}
    for number, own in enumerate(labels):
        same = {place: items[number] for place, items in lists.items() if len(items) == len(labels)}
        yield own, [same.get(place, cell) for place, cell in enumerate(more)]


def _items(cell: object) -> list[object] | None:
    """The items of a list, which a spreadsheet holds as Python prints it. None for any other cell."""
    if isinstance(cell, str) and cell.startswith("[") and _PRINTED.fullmatch(cell):
        return [
            item[1:-1] if item[0] in "'\"" else None if item == "None" else item for item in re.findall(_ITEM, cell)
        ]
    return list(cell) if isinstance(cell, list | tuple | np.ndarray) else None


def _string(cell: object, role: str) -> str:
    while role == "label" and (items := _items(cell)) is not None and len(items) < 2:
        cell = items[0] if items else None
    text = cell if isinstance(cell, str) else _spell(cell, role)
    if len(text) > limits.MAX_CHARACTERS:
        raise ValueError(
            f"the {role} has {len(text):,} characters, over the text length limit of {limits.MAX_CHARACTERS:,}; "
            "shorten or remove it"
        )
    if not text.isascii() and _HALF_CHARACTER.search(text):
        raise ValueError(f"the {role} holds half a character, as when an emoji is cut in two; remove that half")
    return text


def kept(cell: object) -> str | None:
    """A cell of any kind as a string, or None if it is missing."""
    if isinstance(cell, list | tuple | set | dict | np.ndarray | bytes):
        return str(cell)
    return None if cell is None else _HALF_CHARACTER.sub("\ufffd", _spell(cell, "cell"))


def _spell(cell: object, role: str) -> str:
    if cell is None or (isinstance(cell, float) and np.isnan(cell)):
        return ""
    if isinstance(cell, list | tuple | set | dict | np.ndarray):
        raise ValueError(f"the {role} is a {type(cell).__name__}; give each row one {role}, or name another column")
    if isinstance(cell, bytes):
        try:
            return cell.decode()
        except UnicodeDecodeError:
            raise ValueError(f"the {role} is bytes that are not UTF-8; store it as text") from None
    if isinstance(cell, bool | np.bool_):
        return str(cell).lower()
    if isinstance(cell, datetime.datetime):
        return str(cell).removesuffix(" 00:00:00")
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
