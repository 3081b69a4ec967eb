"""Where a word can go in a text, so that all else stays as it was written."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Literal

import regex

from carakit.data.text import ENTITY, LINK, UNSPACED, is_unspaced

_LETTER = rf"[\p{{L}}\p{{M}}--[{UNSPACED}]]"
_PIECE = regex.compile(
    rf"(?P<fixed>{LINK}|[a-z]*+(?:{ENTITY}[a-z]*+)+|(?:\w[\w.+-]*+)?@\w[\w.-]*|#\w+|</?\w[^<>]{{0,200}}>|[a-z]*+\d[a-z\d]*(?:[-.,:/]\d[a-z\d]*)*)"
    rf"|(?P<word>{_LETTER}+(?:[-'’._]{_LETTER}+)*|[[{UNSPACED}]&&\p{{L}}]\p{{M}}*)"
    r"|(?P<stop>[.!?。！？]+)|(?P<pause>[,;:、，])|(?P<other>\S)",
    regex.V1 | regex.IGNORECASE,
)
_STRIDE = 4  # masks that are this many words apart hardly disturb each other


@dataclass(frozen=True)
class Slot:
    start: int
    end: int
    """The characters that go. There are none for an insertion."""
    frame: str
    """What is written in their place, with {} for the word."""
    place: int
    """How many words come before it."""
    kind: Literal["opening", "between", "closing", "replacement", "sentence"]
    beside: tuple[str, ...] = ()
    """The words that it would touch, in lower case."""


def filled(text: str, words: Mapping[Slot, str]) -> str:
    for slot in sorted(words, key=lambda slot: -slot.start):
        text = text[: slot.start] + slot.frame.format(words[slot]) + text[slot.end :]
    return text


def slots_of(text: str, reach: int) -> tuple[list[Slot], int]:
    """The slots among the first `reach` words and marks, and how many characters a model need read to judge them."""
    pieces = list(islice(_PIECE.finditer(text), reach + _STRIDE))
    shouted, slots = text.isupper(), []
    for place, piece in enumerate(pieces[:reach]):
        if piece.lastgroup != "word":
            continue
        before, after = pieces[place - 1] if place else None, next(iter(pieces[place + 1 :]), None)
        (start, end), unspaced = piece.span(), bool(is_unspaced(piece[0]))
        space, comma = ("", "，") if unspaced else (" ", ", ")
        apart = before is None or before.end() < start or unspaced
        opens, named = before is None or before.lastgroup == "stop", not shouted and piece[0] != piece[0].lower()
        word, last = piece[0].lower(), before[0].lower() if before else ""
        if apart and not named:  # so a sentence still starts with its capital, and a name stays whole
            if not opens:
                slots.append(Slot(start, start, "{}" + space, place, "between", (last, word)))
            elif before is None or ".." not in before[0]:
                slots.append(Slot(start, start, "{}" + comma, place, "opening", (word,)))
            if not unspaced and word.isalpha():
                slots.append(Slot(start, end, "{}", place, "replacement"))
        if after is None or after.lastgroup in ("stop", "pause"):
            slots.append(Slot(end, end, space + "{}", place + 1, "between", (word,)))
            if after is None or after.lastgroup == "stop":
                slots.append(Slot(end, end, comma + "{}", place + 1, "closing", (word,)))
    return slots, pieces[-1].end() if pieces else 0


def sentence_slot(text: str, reach: int) -> Slot:
    """Where a whole sentence can go: after a short text that is finished, and otherwise before it."""
    pieces, space = list(islice(_PIECE.finditer(text), reach + 1)), "" if is_unspaced(text) else " "
    if 0 < len(pieces) <= reach and pieces[-1].lastgroup == "stop":
        return Slot(pieces[-1].end(), pieces[-1].end(), space + "{}", 2 * reach, "sentence")
    return Slot(0, 0, "{}" + space, -reach, "sentence")


def short_sentences(text: str, longest: int) -> Iterator[str]:
    """A text's finished sentences that hold only words, from three to `longest` of them."""
    run: list[regex.Match[str]] = []
    for piece in _PIECE.finditer(text):
        run.append(piece)
        if piece.lastgroup == "stop":
            if 3 < len(run) <= longest + 1 and all(each.lastgroup in ("word", "pause") for each in run[:-1]):
                yield text[run[0].start() : piece.end()]
            run = []


def passes(slots: Sequence[Slot]) -> list[list[Slot]]:
    """The slots in groups that can be masked together, each in the text's order."""
    groups: list[list[Slot]] = []
    for slot in sorted(slots, key=lambda slot: slot.start):
        if group := next((group for group in groups if slot.place - group[-1].place >= _STRIDE), None):
            group.append(slot)
        else:
            groups.append([slot])
    return groups
