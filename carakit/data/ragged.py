"""Token sequences of different lengths, held end to end with no padding."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True)
class Ragged:
    values: np.ndarray  # (all tokens,)
    lengths: np.ndarray  # (rows,)

    @classmethod
    def of(cls, sequences: Iterable[Sequence[int]]) -> "Ragged":
        lengths = []

        def flatten() -> Iterable[int]:
            for sequence in sequences:
                lengths.append(len(sequence))
                yield from sequence

        values = np.fromiter(flatten(), dtype=np.int32)
        return cls(values, np.array(lengths, dtype=np.int64))

    @classmethod
    def concatenate(cls, parts: Sequence["Ragged"]) -> "Ragged":
        return cls(np.concatenate([p.values for p in parts]), np.concatenate([p.lengths for p in parts]))

    def __len__(self) -> int:
        return len(self.lengths)

    @cached_property
    def starts(self) -> np.ndarray:
        return starts_of(self.lengths)

    def take(self, rows: np.ndarray, limit: int | None = None) -> "Ragged":
        """These rows, each cut to `limit` tokens."""
        lengths = self.lengths[rows] if limit is None else np.minimum(self.lengths[rows], limit)
        places = np.repeat(self.starts[rows], lengths) + positions_of(lengths)
        return Ragged(self.values[places].astype(np.int64), lengths)

    def padded(self, fill: int, left: bool = False) -> np.ndarray:
        """(rows, longest), filled on the right or the left."""
        real = np.arange(self.lengths.max()) < self.lengths[:, None]
        table = np.full(real.shape, fill, dtype=np.int64)
        table[real[:, ::-1] if left else real] = self.values
        return table


def starts_of(lengths: np.ndarray) -> np.ndarray:
    return np.cumsum(lengths) - lengths


def positions_of(lengths: np.ndarray) -> np.ndarray:
    """Each token's position in its row: lengths 2 and 3 give 0 1 0 1 2."""
    return np.arange(lengths.sum()) - np.repeat(starts_of(lengths), lengths)


def padded_groups(costs: np.ndarray, overhead: float, start: int = 0) -> list[slice]:
    """Cut rows into runs, for work in which every row of a run costs as much as its dearest.

    A cut is made wherever it saves more than `overhead`. Sorted rows save the most.
    """
    counts = np.arange(1, len(costs) + 1)
    left, right = np.maximum.accumulate(costs) * counts, np.maximum.accumulate(costs[::-1]) * counts
    if len(costs) == 1 or (cuts := left[:-1] + right[-2::-1]).min() + overhead >= left[-1]:
        return [slice(start, start + len(costs))]
    at = int(cuts.argmin()) + 1
    return padded_groups(costs[:at], overhead, start) + padded_groups(costs[at:], overhead, start + at)
