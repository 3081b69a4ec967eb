"""CARA's words, numbered from the commonest."""

from collections import Counter
from collections.abc import Iterable, Sequence

from carakit.data.ragged import Ragged
from carakit.data.text import FORM, normalise, tokenise

EDGE, UNKNOWN = 0, 1
"""EDGE starts and ends a sentence. No text can spell either marker, since `<` is a token of its own."""
_MARKERS = ["<edge>", "<unknown>"]


class Vocabulary:
    def __init__(self, words: Sequence[str], form: int = FORM) -> None:
        self.words, self.form = list(words), form
        self._numbers = {word: number for number, word in enumerate(words)}

    @classmethod
    def build(cls, texts: Iterable[str], size: int, min_count: int) -> "Vocabulary":
        counts = Counter(word for text in texts for word in tokenise(text))
        ranked = sorted((w for w, n in counts.items() if n >= min_count), key=lambda w: (-counts[w], w))
        return cls(_MARKERS + ranked[:size])

    def __len__(self) -> int:
        return len(self.words)

    def encode(self, texts: Iterable[str]) -> Ragged:
        """A blank text becomes one unknown word, so that every row has a code."""
        number = self._numbers.get
        return Ragged.of([number(word, UNKNOWN) for word in tokenise(text, self.form)] or [UNKNOWN] for text in texts)

    def decode(self, numbers: Iterable[int]) -> str:
        return normalise(" ".join(self.words[number] for number in numbers if number != EDGE), self.form)
