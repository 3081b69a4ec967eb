"""The augmenters that read nothing but the rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from carakit.autonlp.augment.base import TextByText, pick


@dataclass(frozen=True)
class Shuffle(TextByText):
    """Rotates a share of the words, and at least two, among their places."""

    share: float = 0.1
    name = "shuffle"

    def spec(self) -> dict[str, object]:
        return {"share": self.share}

    def rewrite(self, text: str, draw: np.random.Generator, others: Sequence[str]) -> str:
        words = np.array(text.split(" "), dtype=object)
        places = draw.permutation(len(words))[: max(2, round(self.share * len(words)))]
        words[places] = words[np.roll(places, 1)]
        return " ".join(words)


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
