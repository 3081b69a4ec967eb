"""The order in which a training meets its rows."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np


@dataclass(frozen=True)
class Epochs:
    """Each step's batch. It depends on the seed and the step alone, so a run can resume anywhere."""

    rows: int
    batch_size: int
    epochs: int
    seed: int

    @property
    def per_epoch(self) -> int:
        return -(-self.rows // self.batch_size)

    @property
    def steps(self) -> int:
        return self.epochs * self.per_epoch

    def batch(self, step: int) -> np.ndarray:
        return _shuffled(self, step // self.per_epoch)[step % self.per_epoch]

    def ended(self, step: int) -> int:
        """The number, from 1, of the epoch that this step ends, or 0."""
        return 0 if (step + 1) % self.per_epoch else (step + 1) // self.per_epoch


@lru_cache(maxsize=1)
def _shuffled(plan: Epochs, epoch: int) -> list[np.ndarray]:
    # The remainder is spread over the batches, so that none is left with a row or two.
    return np.array_split(np.random.default_rng([plan.seed, epoch]).permutation(plan.rows), plan.per_epoch)
