"""The augmenters that read nothing but the rows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import regex

from carakit.autonlp.augment.base import TextByText, pick
from carakit.data.text import UNSPACED

_BETWEEN = regex.compile(rf"( |(?<=[{UNSPACED}]\p{{M}}*)(?=[{UNSPACED}])(?!\p{{M}}))")


@dataclass(frozen=True)
class Shuffle(TextByText):
    """Rotates a share of the words, and at least two, among their places. In unspaced scripts, the characters."""

    share: float = 0.1
    name = "shuffle"

    def spec(self) -> dict[str, object]:
        return {"share": self.share}

    def rewrite(self, text: str, draw: np.random.Generator, others: Sequence[str]) -> str:
        parts = np.array(_BETWEEN.split(text), dtype=object)
        words = parts[::2]
        places = draw.permutation(len(words))[: max(2, round(self.share * len(words)))]
        words[places] = words[np.roll(places, 1)]
        return "".join(parts)


def unspaced(texts: Iterable[str]) -> dict[str, object]:
    """For the key of work that may shuffle `texts`. Older stores hold work in which such text stayed as it was."""
    return {"unspaced": True} if any("" in _BETWEEN.findall(text) for text in texts if not text.isascii()) else {}


class Counterfactual(TextByText):
    """Adds a text of another class, before or after. The label stays, as it should where one sign of it is enough."""

    name = "counterfactual"

    def rewrite(self, text: str, draw: np.random.Generator, others: Sequence[str]) -> str:
        if not others:
            return text
        return " ".join([text, pick(others, draw)][:: draw.choice([1, -1])])


class Duplicate(TextByText):
    """The control: the same extra rows and steps as an augmenter, and no change."""

    name = "duplicate"

    def rewrite(self, text: str, draw: np.random.Generator, others: Sequence[str]) -> str:
        return text
