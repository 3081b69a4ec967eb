"""CheckList's invariances: contract or expand, and change names, places and numbers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import transformers

from carakit.autonlp.augment.base import Augmenter, cased_like, draws_for, pick
from carakit.devices import Device
from carakit.progress import track
from carakit.runs.files import identity_of
from carakit.victim.pretrained import loading

_NEGATED = "do does did is are was were has have had could would should"
_SHORT = {f"{verb} not": f"{verb}n't" for verb in _NEGATED.split()} | {"cannot": "can't", "will not": "won't"}
_SHORT |= {f"{who} are": f"{who}'re" for who in ("we", "you", "they")} | {"i am": "i'm"}
_SHORT |= {f"{who} is": f"{who}'s" for who in ("it", "that", "there", "he", "she")}
_SHORT |= {f"{who} will": f"{who}'ll" for who in ("i", "we", "you", "they", "he", "she")}
_OTHER_FORM = _SHORT | {short: long for long, short in _SHORT.items()}
# Tokenised corpora write "do n't" and "it 's".
_SPACED = [re.sub(r"(n't|'\w+)$", r" ?\1", form) for form in _OTHER_FORM]
_FORMS = re.compile(rf"\b(?:{'|'.join(_SPACED)})\b(?! been| got| n't)", re.IGNORECASE)
_NUMBER = re.compile(r"(?<![\w.,:/])[1-9]\d{0,8}(?![\w:/]|[.,]\d)")
_NAMES = (
    "Aisha Amir Ana Carlos Chen Daniel David Elena Emma Fatima Hassan Ivan James Jennifer John Kofi Laura Leila "
    "Maria Mary Michael Mohammed Nadia Omar Paul Peter Priya Ravi Robert Sarah Sofia Steven Thomas Tom Yuki"
)
_PLACES = (
    "Australia Bangladesh Berlin Brazil Cairo Canada Chicago China Delhi Egypt England France Germany Ghana India "
    "Ireland Italy Jamaica Japan Kenya Lagos London Malaysia Mexico Nairobi Nigeria Pakistan Paris Rome Russia "
    "Singapore Spain Sydney Tanzania Tokyo Toronto"
)
_LISTS = {"PER": _NAMES.split(), "LOC": _PLACES.split()}
_LISTED = {kind: re.compile(rf"\b(?:{'|'.join(words)})\b", re.IGNORECASE) for kind, words in _LISTS.items()}

Entity = tuple[int, int, str]
"""Its start, its end, and PER or LOC."""


@dataclass(frozen=True)
class CheckList(Augmenter):
    """Makes every change that a text allows. A name that recurs gets the same replacement each time."""

    ner: str | None = None
    name = "checklist"

    def spec(self) -> dict[str, object]:
        return {"ner": self.ner and identity_of(self.ner)}

    def __call__(self, texts: Sequence[str], seed: int = 0, others: Sequence[str] = ()) -> list[str]:
        found = self._recognised(texts) if self.ner else map(_listed, texts)
        return [_changed(text, entities, draws_for(text, seed)) for text, entities in zip(texts, found, strict=True)]

    def _recognised(self, texts: Sequence[str]) -> list[list[Entity]]:
        with loading(str(self.ner), "a recogniser of names"):
            tag = transformers.pipeline(
                "token-classification", self.ner, aggregation_strategy="first", device=Device.pick().where
            )
        tagged: list[Any] = [tag(texts[place]) for place in track(len(texts), "finding names")]
        return [
            [(e["start"], e["end"], e["entity_group"]) for e in row if e["entity_group"] in _LISTS] for row in tagged
        ]


def _listed(text: str) -> list[Entity]:
    return [(*match.span(), kind) for kind, pattern in _LISTED.items() for match in pattern.finditer(text)]


def _changed(text: str, entities: list[Entity], draw: np.random.Generator) -> str:
    replacements: dict[str, str] = {}
    for start, end, kind in sorted(entities, reverse=True):
        old = text[start:end]
        new = replacements.setdefault(old, pick([word for word in _LISTS[kind] if word.lower() != old.lower()], draw))
        text = text[:start] + cased_like(new, old) + text[end:]

    def other_form(match: re.Match[str]) -> str:
        return cased_like(_OTHER_FORM.get(re.sub(r" (?=n't|')", "", match[0].lower()), match[0]), match[0])

    def moved(match: re.Match[str]) -> str:
        number = int(match[0])
        reach = 10 if 1000 <= number <= 2100 else max(1, number // 5)  # a year stays a plausible one
        step = int(draw.integers(1, reach + 1)) * (1 if number == 2 else draw.choice([1, -1]))
        return match[0] if number == 1 else str(number + step)  # to or from 1, the noun would have to change

    return _NUMBER.sub(moved, _FORMS.sub(other_form, text))
