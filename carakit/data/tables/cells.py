"""From a table's cells to checked strings."""

import datetime
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from carakit.data.tables import limits
from carakit.data.tables.labels import same_label
from carakit.data.tables.table import Table, is_blank

_HALF_CHARACTER = re.compile("[\ud800-\udfff]")
_ROLES = ("text", "label", "context")


@dataclass
class Part:
    """The rows of one source that have a text."""

    table: Table
    path: str
    rows: list[tuple[int, list[str]]] = field(default_factory=list)
    """Each row's line, then its text, label and, for pairs, context."""
    keys: dict[str, str] = field(default_factory=dict)
    """The `same_label` key of each spelling."""
    whole: dict[int, Sequence[object]] = field(default_factory=dict)
    """Every cell of each line, if rows are kept whole."""
    left_out: dict[str, list[int]] = field(default_factory=dict)
    """Lines, by the reason for leaving them out."""

    def leave_out(self, line: int, what: str) -> None:
        self.left_out.setdefault(what, []).append(line)


def to_strings(table: Table, path: str) -> Part:
    part, classes, converted = Part(table, path), set(), []
    for line, cells in table.records:
        if table.header:
            cells, part.whole[line] = cells[: -len(table.header)], cells[-len(table.header) :]
        try:
            strings = [_string(cell, role) for cell, role in zip(cells, _ROLES, strict=False)]
        except ValueError as error:
            raise table.broken(line, str(error)) from None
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
        part.rows.append((line, strings))
    table.records = []
    if converted:
        found = table.count(converted, "row{s} whose text is stored as a number, date, truth value, formula or error")
        table.notes.append(f"read {found}; check them, since 007 may have become 7, and store the column as text")
    return part


def _string(cell: object, role: str) -> str:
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
