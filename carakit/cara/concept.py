"""A signature with a meaning: the direction from ordinary rows to those about a topic or in a dialect."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch.nn.functional as F
from datasets import Dataset
from torch import Tensor

from carakit.cara.signature import Coder
from carakit.data.rows import check, column, make_rows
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


def concept_signature(cara: Coder, rows: Dataset, concept: Concept) -> Tensor:
    """The unit vector from the mean code of the rows without the concept to that of those with it.

    Those with it are the examples, and the rows that hold one of the keywords.
    """
    check(rows, labelled=False)
    codes, marked = cara.encode(rows), concept.marks(column(rows, "text"))
    if marked.all():
        raise DataError(f"every row holds one of {list(concept.keywords)}; choose rarer keywords")
    total, count = codes[marked].sum(0), int(marked.sum())
    if concept.examples:
        total += cara.encode(make_rows(concept.examples, [""] * len(concept.examples))).sum(0)
        count += len(concept.examples)
    if not count:
        raise DataError(f"no row holds any of {list(concept.keywords)}; give other keywords, or examples")
    return F.normalize(total / count - codes[~marked].mean(0), dim=0)


def _spaced(text: str) -> str:
    return f" {' '.join(tokenise(text))} "
