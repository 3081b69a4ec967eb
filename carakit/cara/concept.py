"""A feature with a meaning, such as a topic or a dialect, and which texts have it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from datasets import Dataset

from carakit.data.rows import check, column
from carakit.data.text import tokenise
from carakit.data.words import marked_words
from carakit.errors import DataError, SettingsError

_FOUND_KEYWORDS = 8  # most keywords taken from examples
_RARER = 5  # and how many times rarer each must be in ordinary rows


@dataclass(frozen=True)
class Concept:
    """A text has the concept if it holds one of `keywords`, as whole words in any case."""

    keywords: tuple[str, ...]
    examples: tuple[str, ...] = ()

    @classmethod
    def of(cls, rows: Dataset, *, keywords: Sequence[str] = (), examples: Sequence[str] = ()) -> "Concept":
        """From words or phrases, example sentences, or both.

        Without keywords, it takes the words that mark the examples out from `rows`.
        """
        check(rows, labelled=False)
        for name, given in (("keywords", keywords), ("examples", examples)):
            if isinstance(given, str) or not all(isinstance(text, str) and text.strip() for text in given):
                raise SettingsError(f"{name} must be a list of strings, none of them blank")
        if keywords:
            return cls(tuple(keywords), tuple(examples))
        if not examples:
            raise SettingsError("a concept needs keywords or examples")
        words = marked_words(examples, column(rows, "text"))
        words = words[(words.share > 1 / len(examples)) & (words.share >= _RARER * words.other_share)]
        if words.empty:
            raise DataError(
                "the concept's examples share no distinctive word, one that two of them hold and few other rows do; "
                "give more examples, or keywords"
            )
        return cls(tuple(words.word[:_FOUND_KEYWORDS]), tuple(examples))

    def marks(self, texts: Sequence[str]) -> np.ndarray:
        """Whether each text has the concept."""
        wanted = [_spaced(keyword) for keyword in self.keywords]
        return np.array([any(key in text for key in wanted) for text in map(_spaced, texts)], dtype=bool)


def _spaced(text: str) -> str:
    return f" {' '.join(tokenise(text))} "
