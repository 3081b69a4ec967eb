"""What every format is read into: the chosen cells of each row, and where the row was."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from carakit.data.tables.tools import Tool
from carakit.errors import DataError

Record = tuple[int, Sequence[Any]]
"""The 1-based line or row on which a row starts, and its cells."""


class BrokenRow(DataError):
    """A fault at a known line or row."""

    line = 0


@dataclass
class Table:
    name: str
    """What messages call the source."""
    unit: str = "row"
    """What the records' numbers count: "line" or "row"."""
    records: list[Record] = field(default_factory=list)
    """The cells are text, label and, for pairs, context. An empty row has none."""
    header: list[str] = field(default_factory=list)
    """The names of further cells, which follow the chosen ones."""
    whole: bool = False
    """Whether those are the whole row."""
    ids: dict[str, int] = field(default_factory=dict)
    """The places in `header` of the annotator, the item and the tool's verdict."""
    tool: Tool = field(default_factory=Tool)
    classes: list[str] = field(default_factory=list)
    """The names of a `ClassLabel`, if the source has one."""
    notes: list[str] = field(default_factory=list)
    """Warnings, held back until the whole source has been read."""

    def broken(self, line: int, problem: str) -> BrokenRow:
        error = BrokenRow(f"{self.name}, {self.unit} {line}: {problem}")
        error.line = line
        return error

    def count(self, lines: Sequence[int], what: str) -> str:
        """Such as "2 rows with no label (lines 4, 9)". `what` has "{s}" where a plural needs it."""
        s = "s" * (len(lines) != 1)
        return f"{len(lines):,} {what.format(s=s)} ({self.unit}{s} {listed([str(line) for line in lines[:6]], 5)})"


def listed(items: Sequence[str], most: int = 30) -> str:
    """A list short enough for a message."""
    shown = [item if len(item) <= 60 else item[:57] + "..." for item in items[:most]]
    return ", ".join(shown + ["..."] * (len(items) > most))


def is_blank(cell: object) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())
