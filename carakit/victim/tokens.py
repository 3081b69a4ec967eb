"""Rows as token ids, made once for a whole training and never stored with padding."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from datasets import Dataset

from carakit.data.ragged import Ragged
from carakit.data.rows import column, text_columns

_CHUNK = 4096  # the tokenizer's objects are large, so only this many rows' exist at a time


@dataclass(frozen=True)
class Tokens:
    ids: Ragged
    types: Ragged | None
    """Which text of a pair each token is from, for the models that are told."""

    @classmethod
    def of(cls, rows: Dataset, tokenizer: Any, max_length: int, more: Dataset | None = None) -> "Tokens":
        """The tokens of `rows`, followed by those of `more`."""
        texts = [column(rows, name) + (column(more, name) if more else []) for name in text_columns(rows)]
        ids, types = [], []
        for start in range(0, len(texts[0]), _CHUNK):
            chunk = [part[start : start + _CHUNK] for part in texts]
            encoded = tokenizer(*chunk, truncation=True, max_length=max_length, return_attention_mask=False)
            # GPT-2 adds no special tokens, so a blank text would have none at all.
            ids.append(Ragged.of(row or [tokenizer.pad_token_id] for row in encoded["input_ids"]))
            if "token_type_ids" in encoded:
                types.append(Ragged.of(row or [0] for row in encoded["token_type_ids"]))
        return cls(Ragged.concatenate(ids), Ragged.concatenate(types) if types else None)

    def take(self, places: np.ndarray) -> "Tokens":
        return Tokens(self.ids.take(places), None if self.types is None else self.types.take(places))

    def by_length(self, places: np.ndarray) -> np.ndarray:
        """`places`, from the shortest row to the longest."""
        return places[np.argsort(self.ids.lengths[places], kind="stable")]
