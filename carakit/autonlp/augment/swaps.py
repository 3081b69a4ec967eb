"""The augmenters that swap single words: for WordNet's synonyms, or for neighbours among word vectors."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from carakit.autonlp.augment.base import Augmenter, MissingResource, draws_for, swap_words
from carakit.autonlp.augment.wordnet import find_wordnet, read_wordnet
from carakit.autonlp.vectors import is_missing_file, load_vectors
from carakit.runs.files import identity_of

_NEIGHBOURS = 50
_NEGATING = ("un", "in", "im", "il", "ir", "dis", "non", "anti")
_ENDINGS = ("", "s", "es", "d", "ed", "ing", "ly", "er", "est")


@dataclass(frozen=True)
class WordNetSwap(Augmenter):
    share: float = 0.1
    name = "wordnet"

    def spec(self) -> dict[str, object]:
        find_wordnet()
        return {"share": self.share}

    def __call__(self, texts: Sequence[str], seed: int = 0, others: Sequence[str] = ()) -> list[str]:
        synonyms = read_wordnet(find_wordnet()).synonyms

        def options(word: str) -> list[str]:
            return synonyms.get(word, []) if _has_content(word) else []

        return [swap_words(text, draws_for(text, seed), self.share, options) for text in texts]


@dataclass(frozen=True)
class EmbeddingSwap(Augmenter):
    """Ordinary vectors put opposites side by side, so WordNet's are left out unless the vectors are counter-fitted."""

    vectors: str
    counter_fitted: bool = False
    nearness: float = 0.5
    share: float = 0.1
    name = "embedding"

    def spec(self) -> dict[str, object]:
        if is_missing_file(self.vectors):
            raise MissingResource(f"there is no file {self.vectors}; put the word vectors there, in GloVe's format")
        if not self.counter_fitted:
            find_wordnet()
        return vars(self) | {"vectors": identity_of(self.vectors)}

    def __call__(self, texts: Sequence[str], seed: int = 0, others: Sequence[str] = ()) -> list[str]:
        vectors = load_vectors(self.vectors)
        words, units = list(vectors.numbers), vectors.table / np.linalg.norm(vectors.table, axis=1)[:, None].clip(1e-9)
        antonyms = {} if self.counter_fitted else read_wordnet(find_wordnet()).antonyms

        def opposed(one: str, other: str) -> bool:
            negated = any(other.startswith(prefix + one[:4]) for prefix in _NEGATING)
            return negated or any(antonyms.get(stem, set()) & _stems(other) for stem in _stems(one))

        @cache
        def options(word: str) -> list[str]:
            if word not in vectors.numbers or not _has_content(word):
                return []
            cosines = units @ units[vectors.numbers[word]]
            near = np.flatnonzero(cosines >= self.nearness)
            found = [words[number] for number in near[np.argsort(-cosines[near], kind="stable")][:_NEIGHBOURS]]
            found = [other for other in found if _has_content(other) and not _stems(word) & _stems(other)]
            return [other for other in found if not (opposed(word, other) or opposed(other, word))]

        return [swap_words(text, draws_for(text, seed), self.share, options) for text in texts]


def _has_content(word: str) -> bool:
    return len(word) > 2 and word.isalpha() and word not in ENGLISH_STOP_WORDS


def _stems(word: str) -> set[str]:
    bare = {word.removesuffix(ending) for ending in _ENDINGS}
    return bare | {stem + "e" for stem in bare - {word}}
