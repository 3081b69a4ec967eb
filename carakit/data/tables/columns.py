"""Which row is the header, and which of its columns hold the text, the label and the context."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from statistics import median_low
from typing import Any

from carakit.data.tables.table import Record, Table, is_blank, listed
from carakit.errors import DataError

HEADER_WITHIN = 50
"""The header is looked for in this many rows that are not empty."""

# Patterns over `column_key`s, best first. Two columns that fit the same pattern are not obvious.
_GUESSES = {
    "text": [
        "text",
        "(sentence|tweet|review|comment|message|utterance|document)s?|body|content|description|question|headline"
        "|(?!label|.*context).{0,12}text[eo]?|tekst|текст|文本|テキスト",
    ],
    "label": [
        "goldlabel",
        "labels?",
        "sentiment|polarity|target|intent|topic|tag|.{0,12}(label|class|category)"
        "|klasse|classe|clase|kategorie|cat[eé]gor[ií][ae]|etiqueta|[eé]tiquette|метка|标签|ラベル",
    ],
}
_PAIRS = {"hypothesis": "premise", "sentence2": "sentence1", "question2": "question1", "text2": "text1"}
_PAIRS |= {"textb": "texta", "sentenceb": "sentencea", "sentence": "question", "text": "context"}


@lru_cache(maxsize=4096)
def column_key(name: str) -> str:
    """The same for headers that differ only in case or spacing."""
    return re.sub(r'[\s_"\ufeff\u200b-]', "", unicodedata.normalize("NFKC", name).casefold())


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

    def fits(self, header: Sequence[Any]) -> bool:
        """Whether this row names a text column and a label column."""
        found = self._candidates(_names(header))
        return bool(found["text"] and found["label"] and found["text"] != found["label"])

    def choose(self, header: Sequence[Any], table: Table) -> list[int]:
        """The places of the text, the label and, for pairs, the context."""
        names = _names(header)
        found = self._candidates(names)
        for role, places in found.items():
            if len(places) == 1:
                continue
            how = f'name it with {role}="..." in Python or {role}: in params.yaml'
            if len({names[place] for place in places}) == 1:
                problem, how = f"{len(places)} columns are called {names[places[0]]!r}", "rename all but one"
            elif places:
                problem = f"the {role} column could be any of {listed([repr(names[place]) for place in places])}"
            elif (given := getattr(self, role)) is not None:
                problem = f"there is no {role} column {given!r}"
            else:
                problem = f"found no {role} column"
                if role == "label":
                    how += ". A file without labels, such as a GLUE test file, cannot be used: take the dev file"
                else:
                    how += ", and likewise label. If these are values, add a header row"
            columns = listed([repr(name) for name in names if name.strip()]) or "none"
            raise DataError(f"{table.name}: {problem}. The columns are {columns}; {how}")
        table.ids = {role: found.pop(role)[0] for role in ("annotator", "item") if role in found}
        chosen = [places[0] for places in found.values()]
        if len(set(chosen)) < len(chosen):
            twice = names[max(chosen, key=chosen.count)]
            raise DataError(f"{table.name}: the column {twice!r} is named twice; text, label and context must differ")
        table.header = names if self.keep else []
        return chosen + list(range(len(table.header)))

    def _candidates(self, names: list[str]) -> dict[str, list[int]]:
        found = {role: matches(names, name) for role, name in vars(self).items() if isinstance(name, str)}
        taken = {place for places in found.values() for place in places}
        keys = {place: column_key(name) for place, name in enumerate(names) if place not in taken}

        def fitting(pattern: str) -> list[int]:
            return [place for place, key in keys.items() if re.fullmatch(pattern, key)]

        for text, context in _PAIRS.items() if self.text is None else ():
            if fitting(text) and (self.context is not None or fitting(context)):
                found = {"text": fitting(text), "context": fitting(context)} | found
                break
        for role, patterns in _GUESSES.items():
            found.setdefault(role, next(filter(None, map(fitting, patterns)), []))
        return {role: found[role] for role in vars(self) if role in found}

    def find_header(self, top: Sequence[Record]) -> Record:
        """The first row that fits. Failing that, the first full row, for the error to list."""
        for record in top:
            if self.fits(record[1]):
                return record
        usual = median_low(filled(cells) for _, cells in top)
        return next(record for record in top if filled(record[1]) >= usual)


def filled(cells: Sequence[Any]) -> int:
    return sum(not is_blank(cell) for cell in cells)


def note_title(top: Sequence[Record], header: Record, table: Table) -> None:
    """A title passes without remark, but rows above the header that are as full as it may be data."""
    full = [line for line, cells in top if line < header[0] and filled(cells) >= filled(header[1])]
    if full:
        table.notes.append(f"left out {table.count(full, 'row{s} above the header')}")


def pick(records: Iterable[Record], header: Sequence[Any], places: list[int], table: Table) -> Iterator[Record]:
    """The chosen cells of the rows below a header, without the repeats of it that joining files leaves."""
    keys = [column_key(name) for name in _names(header)]
    known, repeats = set(keys) - {""}, []
    for line, cells in records:
        chosen = [cells[place] if place < len(cells) else None for place in places]
        if is_blank(chosen[0]) and not filled(cells):
            yield line, ()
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
