"""Which row is the header, and which of its columns hold the text, the label and the context."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from statistics import median_low
from typing import Any

from carakit.data.tables.table import Record, Table, is_blank, listed
from carakit.data.tables.tools import PAIRS, tool_of
from carakit.data.text import composed
from carakit.errors import DataError

HEADER_WITHIN = 50
"""The header is looked for in this many rows that are not empty."""

Values = Callable[[int], Iterable[Any]]
"""Gives the cells of the column at a place."""

_RULE = re.compile(r"\s*:?-{2,}:?\s*")


@lru_cache(maxsize=4096)
def column_key(name: str) -> str:
    """The same for headers that differ only in case or spacing."""
    return re.sub(r'[\s_"\ufeff\u200b-]', "", composed(name, "NFKC").casefold())


def matches(header: Sequence[str], name: str) -> list[int]:
    """The places of the columns called `name`. An exact spelling wins."""
    exact = [place for place, own in enumerate(header) if own == name]
    return exact or [place for place, own in enumerate(header) if column_key(own) == column_key(name)]


@dataclass(frozen=True)
class Columns:
    """The columns that the user named. The others are guessed."""

    text: str | None = None
    label: str | None = None
    context: str | None = None
    annotator: str | None = None
    item: str | None = None
    keep: bool = False
    labelled: bool = True
    """If not, the text stands in the label's place too."""

    def fits(self, header: Sequence[Any]) -> bool:
        """Whether this row names a text column and a label column."""
        found = self._candidates(_names(header))
        return bool(found["text"] and found["label"] and (found["text"] != found["label"] or not self.labelled))

    def choose(self, header: Sequence[Any], table: Table, values: Values) -> list[int]:
        """The places of the text, the label and, for pairs, the context; then those of `table.header`."""
        names = _names(header)
        found = self._candidates(names, lambda place: len(names) <= 2 or _varies(values(place)))
        for role, places in found.items():
            if len(places) == 1:
                continue
            how = f'name it with {role}="..." in Python or {role}: in params.yaml'
            if len({names[place] for place in places}) == 1:
                problem, how = f"{len(places)} columns are called {names[places[0]]!r}", "rename all but one"
            elif places:
                problem = f"the {role} column could be any of {listed([repr(names[place]) for place in places])}"
            elif (given := getattr(self, role)) is not None:
                problem = f"there is no {role} column {given!r}" + " (numbers count from 0)" * given.isdecimal()
            else:
                problem = f"found no {role} column"
                if role == "label":
                    how += ". A file without labels, such as a GLUE test file, can only be given to a model's predict"
                else:
                    problem += " whose cells differ" * bool(self._candidates(names)["text"])
                    how += ", and likewise label. If these are values, number the columns from 0, or add a header row"
            columns = listed([repr(name) for name in names if name.strip()]) or "none"
            raise DataError(f"{table.name}: {problem}. The columns are {columns}; {how}")
        chosen = [found.pop(role)[0] for role in ("text", "label", "context") if role in found]
        if self.labelled and len(set(chosen)) < len(chosen):
            twice = names[max(chosen, key=chosen.count)]
            raise DataError(f"{table.name}: the column {twice!r} is named twice; text, label and context must differ")
        keys = [column_key(name) for name in names]
        table.tool = tool_of(keys)
        for role in ("annotator", "item", "verdict"):
            patterns = [pattern.format(re.escape(keys[chosen[1]])) for pattern in getattr(table.tool, role)]
            if places := found.get(role) or _first(patterns, dict(enumerate(keys))):
                found[role] = places
        table.whole = self.keep or bool(found.keys() - {"verdict"})
        more = list(range(len(names))) if table.whole else found.get("verdict", [])[:1]
        # Two columns may share a name, or lack one.
        table.header = [f"{names[n]} ({n + 1})".lstrip() if names[n] in names[:n] else names[n] for n in more]
        table.ids = {role: more.index(places[0]) for role, places in found.items()}
        return chosen + more

    def _candidates(self, names: list[str], varies: Callable[[int], bool] = lambda _: True) -> dict[str, list[int]]:
        keys = dict(enumerate(map(column_key, names)))
        tool, found = tool_of(list(keys.values())), {}
        for role, name in vars(self).items():
            if isinstance(name, str):
                dressed = (tool.answers if role == "label" else tool.inputs).format(re.escape(column_key(name)))
                numbered = [int(name)] if name.isdecimal() and int(name) < len(names) else []
                found[role] = matches(names, name) or _first([dressed], keys) or numbered
        keys = {place: key for place, key in keys.items() if not any(place in each for each in found.values())}
        for text, context in PAIRS.items() if self.text is None else ():
            pair = {"text": _first([tool.inputs.format(text), text], keys)}
            pair["context"] = _first([tool.inputs.format(context), context], keys)
            if pair["text"] and (self.context is not None or pair["context"]):
                found = pair | found
                break
        if "text" not in found:
            # A task's title or instructions stand in every row. But one text may have many labels, so `text` may too.
            fitting = (_first([pattern], keys) for pattern in tool.guesses("text"))
            varying = ([place for place in places if varies(place)] for places in fitting)
            sure = ["text", *(each for each in tool.guesses("text") if each.startswith(tool.inputs[:-2] or "text"))]
            found["text"] = next(filter(None, varying), _first(sure, keys))
        others = {place: key for place, key in keys.items() if [place] not in found.values()}
        found.setdefault("label", _first(tool.guesses("label"), others) if self.labelled else found["text"])
        return {role: found[role] for role in vars(self) if role in found}

    def find_header(self, top: Sequence[Record]) -> Record:
        """The first row that fits. Failing that, the first full row, for the error to list.

        Columns given by number need no header. One is then made up, on line 0.
        """
        usual = median_low(filled(cells) for _, cells in top)
        # An index column has no name.
        full = [record for record in top if filled(record[1]) >= usual - (usual > 2)]
        numbers = [name for name in vars(self).values() if isinstance(name, str)]
        width = max(len(cells) for _, cells in full[:2])
        if self.text and self.label and all(name.isdecimal() and int(name) < width for name in numbers):
            names, below = _names(full[0][1]), _names(full[min(1, len(full) - 1)][1])
            # pandas writes the numbers as a header. In a row of data they would be an id and a label.
            spelled = {*numbers} <= {*names} and not "".join(below[names.index(self.text) :][:1]).isdecimal()
            return full[0] if spelled or Columns().fits(names) else (0, [str(place) for place in range(width)])
        return next((record for record in top if self.fits(record[1])), full[0])


def _first(patterns: Iterable[str], keys: dict[int, str]) -> list[int]:
    """The places of the keys that fit the first pattern that any fits."""
    fitting = ([place for place, key in keys.items() if re.fullmatch(pattern, key)] for pattern in patterns)
    return next(filter(None, fitting), [])


def _varies(cells: Iterable[Any]) -> bool:
    """False only for a column that repeats one value."""
    texts = (str(cell) for cell in cells if not is_blank(cell))
    first, second = next(texts, None), next(texts, None)
    return second is None or first != second or any(text != first for text in texts)


def read_grid(rows: Sequence[Record], table: Table, columns: Columns) -> Table:
    """Fill `table` from rows of cells, among which the header is still to be found."""
    if not (top := top_of(rows)):
        raise DataError(f"{table.name} is empty; export it again")
    header = columns.find_header(top)
    note_title(top, header, table)
    body = [row for row in rows if row[0] > header[0]]
    places = columns.choose(header[1], table, lambda place: cells_at(place, body))
    table.records = list(pick(body, header[1], places, table))
    return table


def top_of(rows: Iterable[Record]) -> list[Record]:
    return list(islice((row for row in rows if filled(row[1])), HEADER_WITHIN))


def cells_at(place: int, rows: Iterable[Record]) -> Iterator[Any]:
    return (cells[place] for _, cells in rows if place < len(cells))


def filled(cells: Sequence[Any]) -> int:
    return sum(not is_blank(cell) for cell in cells)


def note_title(top: Sequence[Record], header: Record, table: Table) -> None:
    """A title passes without remark, but rows above the header that are as full as it may be data."""
    full = [line for line, cells in top if line < header[0] and filled(cells) >= filled(header[1])]
    if full:
        table.notes.append(f"left out {table.count(full, 'row{s} above the header')}")


def pick(records: Iterable[Record], header: Sequence[Any], places: list[int], table: Table) -> Iterator[Record]:
    """The chosen cells of the rows below a header, without ruled lines or the repeats of it that joining leaves."""
    keys = [column_key(name) for name in _names(header)]
    known, repeats = set(keys) - {""}, []
    for line, cells in records:
        chosen = [cells[place] if place < len(cells) else None for place in places]
        if is_blank(chosen[0]) and not filled(cells):
            yield line, ()
        elif len(known) > 1 and all(_RULE.fullmatch(str(cell)) for cell in chosen[:2]):
            continue
        elif column_key(str(chosen[1])) in known and {column_key(name) for name in _names(cells)} >= known:
            if [column_key(name) for name in _names(chosen)] != [keys[place] for place in places]:
                raise table.broken(line, "a second header puts the columns in another order; split the file here")
            repeats.append(line)
        else:
            yield line, chosen
    if repeats:
        table.notes.append(f"left out {table.count(repeats, 'repeat{s} of the header')}")


def _names(header: Sequence[Any]) -> list[str]:
    return ["" if cell is None else str(cell) for cell in header]
