"""One surface form for all text, so that case and spacing cannot give an inscribed row away."""

import unicodedata
from itertools import groupby
from typing import Literal

import regex

# Scripts written without spaces get one token a character.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー、。，！？：；「」『』（）"
_LETTERS = rf"[\w--[{UNSPACED}]]+"
_INSIDE_WORD = r"(?:[-.]|'(?!s\b)|(?<=\d)[,:/](?=\d))"
# \X finds flags too, but counts back through the whole run of them for each.
_FLAG = r"\p{Regional_Indicator}{1,2}[\p{GCB=Extend}\p{GCB=ZWJ}\p{GCB=SpacingMark}]*"
_MARKS = regex.compile(r"[\p{M}\uff9e\uff9f]{30,}")
_TOKEN = regex.compile(rf"{_LETTERS}(?:{_INSIDE_WORD}{_LETTERS})*|'s\b|\.{{2,}}|-{{2,}}|{_FLAG}|(?=\S)\X", regex.V1)
_IS_UNSPACED = regex.compile(f"[{UNSPACED}]").match
_SPLIT_CLITIC = regex.compile(r"(?<=\w) +(?=(?:n't|'re|'ve|'ll|'d|'m)\b)")
_SPELLINGS = {
    **{"-lrb-": "(", "-rrb-": ")", "-lsb-": "[", "-rsb-": "]", "-lcb-": "{", "-rcb-": "}"},  # Penn Treebank
    **dict.fromkeys(["``", "''", "“", "”"], '"'),
    **dict.fromkeys(["`", "‘", "’"], "'"),
    **dict.fromkeys(["–", "—"], " -- "),
    "…": "...",
}
_SPELLING = regex.compile("|".join(map(regex.escape, _SPELLINGS)))
_CLINGS_LEFT = frozenset(",!?;:%)]}") | {"'s"}
_CLINGS_RIGHT = frozenset("([{$#@¿¡")


def composed(text: str, form: Literal["NFC", "NFKC"] = "NFC") -> str:
    """`unicodedata.normalize`, which alone takes quadratic time to put a long run of combining marks in order."""

    def ordered(run: regex.Match[str]) -> str:
        marks = "".join(unicodedata.normalize("NFD" if form == "NFC" else "NFKD", mark) for mark in run[0])
        groups = groupby(marks, lambda mark: unicodedata.combining(mark) > 0)
        return "".join("".join(sorted(group, key=unicodedata.combining)) for _, group in groups)

    return text if text.isascii() else unicodedata.normalize(form, _MARKS.sub(ordered, text))


def tokenise(text: str) -> list[str]:
    """Lower-cased words and punctuation marks. CARA's length limit counts these."""
    text = _SPELLING.sub(lambda match: _SPELLINGS[match[0]], composed(text.lower()))
    return _TOKEN.findall(_SPLIT_CLITIC.sub("", text))


def normalise(text: str) -> str:
    """`text` in lower case, with plain quotes and regular spacing. Normalising again changes nothing."""
    # Joining can create a new token (". ." becomes ".."), so repeat until the text is stable.
    for _ in range(8):
        before, text = text, _join(tokenise(text))
        if text == before:
            break
    return text


def _join(tokens: list[str]) -> str:
    parts: list[str] = []
    glued, quoting, unspaced = True, False, False
    opening = _opening_apostrophes(tokens)
    for place, token in enumerate(tokens):
        after_unspaced, unspaced = unspaced, not token.isascii() and bool(_IS_UNSPACED(token))
        closes = (token == '"' and quoting) or (token == "'" and place not in opening)
        if not (glued or closes or token in _CLINGS_LEFT or token[0] == "." or (unspaced and after_unspaced)):
            parts.append(" ")
        parts.append(token)
        quoting ^= token == '"'
        glued = token in _CLINGS_RIGHT or (token == '"' and quoting) or place in opening
    return "".join(parts)


def _opening_apostrophes(tokens: list[str]) -> set[int]:
    """The lone apostrophes that belong to the next word: the first of 'a pair', and that of '70s but not kids'."""
    places = [place for place, token in enumerate(tokens) if token == "'"]
    if len(places) % 2 and places[-1] and tokens[places[-1] - 1].endswith(("s", "in")):
        places.pop()
    return set(places[::2])
