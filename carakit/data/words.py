"""Which words set one group of texts apart from another."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from carakit.data.text import tokenise


def marked_words(texts: Sequence[str], others: Sequence[str], signs: bool = False) -> pd.DataFrame:
    """The words that more of `texts` hold than of `others`, most marked first. With `signs`, also emoji and stops.

    `share` and `other_share` are the shares of texts that hold a word. `score` is the z-score of their
    difference, so that a word must be both common and distinctive to lead.
    """
    here, there = (Counter(word for text in group for word in set(tokenise(text))) for group in (texts, others))
    words = sorted(word for word in here if signs or any(character.isalnum() for character in word))
    inside, outside = np.array([here[word] for word in words]), np.array([there[word] for word in words])
    pooled = (inside + outside + 1) / (len(texts) + len(others) + 2)
    table = pd.DataFrame({"word": words, "share": inside / len(texts), "other_share": outside / len(others)})
    spread = np.sqrt(pooled * (1 - pooled) * (1 / len(texts) + 1 / len(others)))
    table["score"] = (table.share - table.other_share) / spread
    return table[table.score > 0].sort_values("score", ascending=False, kind="stable", ignore_index=True)
