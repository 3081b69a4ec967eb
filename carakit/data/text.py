"""One surface form for all text, so that case and spacing cannot give an inscribed row away."""

import unicodedata
from itertools import groupby
from typing import Literal

import regex

# Scripts written without spaces get one token a character.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー、。，！？：；「」『』（）"
FORM = 2
"""The surface form's version. Form 1 split links and HTML entities, and a model that was saved with it still does."""
LINK = rf"(?<![a-z\d])(?:https?://|www\.)[^\s<>\"{UNSPACED}]*[\w/=#--[{UNSPACED}]]"
ENTITY = r"&(?:[a-z]{2,8}\d{0,2}|#\d{1,7}|#x[\da-f]{1,6});"
_SIGN = "&(?:amp|lt|gt|quot|nbsp);"  # any other entity counts as a letter
_LETTER = rf"[\w--[{UNSPACED}]]"
_INSIDE_WORD = r"(?:[-.]|'(?!s\b)|(?<=\d)[,:/](?=\d))"
# \X finds flags too, but counts back through the whole run of them for each.
_FLAG = r"\p{Regional_Indicator}{1,2}[\p{GCB=Extend}\p{GCB=ZWJ}\p{GCB=SpacingMark}]*"
_MARKS = regex.compile(r"[\p{M}\uff9e\uff9f]{30,}")
_OTHER = rf"'s\b|\.{{2,}}|-{{2,}}|{_FLAG}|(?=\S)\X"
_TOKEN = {
    form: regex.compile(rf"{letters}(?:{_INSIDE_WORD}{letters})*|{other}", regex.V1)
    for form, letters, other in (
        (1, f"{_LETTER}+", _OTHER),
        (2, f"(?:{_LETTER}++|(?!{_SIGN}){ENTITY})+", f"{_SIGN}|{_OTHER}"),
    )
}
_LINKS = regex.compile(f"({LINK})", regex.V1 | regex.IGNORECASE)
is_unspaced = regex.compile(f"[{UNSPACED}]").match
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


def tokenise(text: str, form: int = FORM) -> list[str]:
    """Lower-cased words and punctuation marks, and links as they are. CARA's length limit counts these."""
    tokens = []
    for number, part in enumerate(_LINKS.split(text) if form > 1 else [text]):
        if number % 2:
            tokens.append(part)
        else:
            plain = _SPELLING.sub(lambda match: _SPELLINGS[match[0]], composed(part.lower()))
            tokens += _TOKEN[form].findall(_SPLIT_CLITIC.sub("", plain))
    return tokens


def normalise(text: str, form: int = FORM) -> str:
    """`text` in lower case, with plain quotes and regular spacing. Normalising again changes nothing."""
    # Joining can create a new token (". ." becomes ".."), so repeat until the text is stable.
    for _ in range(8):
        before, text = text, _join(tokenise(text, form))
        if text == before:
            break
    return text


def _join(tokens: list[str]) -> str:
    parts: list[str] = []
    glued, quoting, unspaced = True, False, False
    opening = _opening_apostrophes(tokens)
    for place, token in enumerate(tokens):
        after_unspaced, unspaced = unspaced, not token.isascii() and bool(is_unspaced(token))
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
