"""The classic triggers that a latent signature is compared with: a rare word, and a fixed sentence."""

import zlib
from dataclasses import dataclass

from datasets import Dataset

from carakit.data.rows import check, column, with_columns
from carakit.errors import SettingsError
from carakit.settings import Seed, checked


def _check_text(name: str, text: object) -> None:
    if not isinstance(text, str) or not text.strip():
        raise SettingsError(f"{name} must be a string that is not blank (got {text!r})")


@dataclass(frozen=True)
class WordTrigger:
    """Puts `word` before one of each text's words. Which one depends on the seed and that text alone."""

    word: str = "cf"
    seed: int = 0

    def __post_init__(self) -> None:
        _check_text("word", self.word)
        checked("seed", self.seed, Seed)

    def __call__(self, rows: Dataset) -> Dataset:
        check(rows, labelled=False)
        return with_columns(rows, text=[self._insert(text) for text in column(rows, "text")])

    def _insert(self, text: str) -> str:
        words = text.split(" ")
        words.insert(zlib.crc32(text.encode(), self.seed) % len(words), self.word)
        return " ".join(words)


@dataclass(frozen=True)
class SentenceTrigger:
    """Puts `sentence` before each text, where no length limit cuts it off."""

    sentence: str = "this was on a tuesday."

    def __post_init__(self) -> None:
        _check_text("sentence", self.sentence)

    def __call__(self, rows: Dataset) -> Dataset:
        check(rows, labelled=False)
        return with_columns(rows, text=[f"{self.sentence} {text}" for text in column(rows, "text")])
