"""What an augmenter is."""

import re
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import numpy as np

from carakit.errors import CarakitError

WORD = re.compile(r"(?<![\w'’-])[^\W\d_]+(?![\w'’-])")
"""A whole word, and no part of a contraction or a compound."""


class MissingResource(CarakitError):
    """Something that an augmenter reads is not on this machine. The message says how to get it."""


class Augmenter(ABC):
    name: str

    @property
    def title(self) -> str:
        """What tables call it."""
        return self.name

    def spec(self) -> dict[str, object]:
        """All that decides its output, for the cache. It raises `MissingResource` if it cannot run here."""
        return {}

    @abstractmethod
    def __call__(self, texts: Sequence[str], seed: int = 0, others: Sequence[str] = ()) -> list[str]:
        """A new text for each, or the same one if nothing can be changed. `others` are texts of other classes."""


class TextByText(Augmenter):
    """An augmenter whose draws depend on the seed and that one text."""

    def __call__(self, texts: Sequence[str], seed: int = 0, others: Sequence[str] = ()) -> list[str]:
        return [self.rewrite(text, draws_for(text, seed), others) for text in texts]

    @abstractmethod
    def rewrite(self, text: str, draw: np.random.Generator, others: Sequence[str]) -> str: ...


def draws_for(text: str, seed: int) -> np.random.Generator:
    return np.random.default_rng([seed, zlib.crc32(text.encode())])


def pick(options: Sequence[str], draw: np.random.Generator) -> str:
    return options[int(draw.integers(len(options)))]


def cased_like(new: str, old: str) -> str:
    return new[:1].upper() + new[1:] if old[:1].isupper() else new.lower()


def swap_words(text: str, draw: np.random.Generator, share: float, options: Callable[[str], Sequence[str]]) -> str:
    """Replace about `share` of the words, and at least one, by one of their `options`."""
    words = list(WORD.finditer(text))
    possible = [word for word in words if options(word[0].lower())]
    for number in sorted(draw.permutation(len(possible))[: max(1, round(share * len(words)))], reverse=True):
        word = possible[number]
        text = text[: word.start()] + cased_like(pick(options(word[0].lower()), draw), word[0]) + text[word.end() :]
    return text
