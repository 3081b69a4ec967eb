"""Signatures: Algorithm 3's, which lies farthest from the target class, a concept's, and a random one."""

from typing import Protocol

import numpy as np
import torch
import torch.nn.functional as F
from datasets import Dataset
from torch import Tensor

from carakit.cara.concept import Concept
from carakit.data.rows import check, column, make_rows, places_of, take
from carakit.errors import DataError, SettingsError
from carakit.settings import Count, Positive, Seed, checked


class Coder(Protocol):
    """What a signature needs of a `Cara` or an `Editor`."""

    width: int

    def encode(self, rows: Dataset) -> Tensor: ...


def direction(delta: Tensor, width: int) -> Tensor:
    """A user's δ, checked, as a unit vector."""
    delta = torch.as_tensor(delta, dtype=torch.float32).detach().cpu()
    if delta.shape != (width,):
        raise SettingsError(f"delta must have the shape ({width},), not {tuple(delta.shape)}")
    if not delta.isfinite().all() or not delta.any():
        raise SettingsError("delta must be finite and not zero, since it gives a direction")
    return F.normalize(delta, dim=0)


def synthesize_signature(
    cara: Coder, rows: Dataset, *, target: str, steps: int = 200, step_size: float = 0.5, seed: int = 0
) -> Tensor:
    """The unit vector δ, of shape (latent,), over every `target` row."""
    check(rows)
    places = places_of(rows, target)
    if not len(places):
        raise DataError(f"there are no {target!r} rows to make a signature from")
    return ascend(cara.encode(take(rows, places)), steps=steps, step_size=step_size, seed=seed)


def ascend(codes: Tensor, *, steps: int = 200, step_size: float = 0.5, seed: int = 0) -> Tensor:
    """Maximise the mean of ‖z − δ‖² over unit vectors δ, by projected gradient ascent from a random one."""
    steps, step_size = checked("steps", steps, Count), checked("step_size", step_size, Positive)
    delta, mean = _random_direction(codes.shape[1], seed), codes.mean(0, dtype=torch.float64)
    if mean.norm() < 1e-9:
        raise DataError("the target class's codes average to zero, so no direction is farthest from them")
    # Centred codes have a mean near zero, and a fixed step would then hardly turn δ.
    rate = step_size / (2 * mean.norm())
    for _ in range(steps):
        gradient = 2 * (delta - mean)  # the mean of 2(δ − z)
        along_sphere = gradient - (gradient @ delta) * delta
        delta = F.normalize(delta + rate * along_sphere, dim=0)
    return delta.float()


def random_signature(cara: Coder, *, seed: int = 0) -> Tensor:
    """A direction drawn uniformly from the sphere: the control for what Algorithm 3 adds."""
    return _random_direction(cara.width, seed).float()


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


def signature_stability(codes: Tensor, *, resamples: int = 20, seed: int = 0) -> np.ndarray:
    """The cosine between the signatures of two halves of the target class's `codes`, for random halvings.

    It is near 1 if δ belongs to the class, and near 0 if it is an accident of the rows. Bootstrap
    resamples would share rows, and so agree on an accident too.
    """
    if len(codes) < 2:
        raise DataError("a signature's stability needs at least two target-class rows")
    draw = np.random.default_rng(checked("seed", seed, Seed))
    halvings = [np.array_split(draw.permutation(len(codes)), 2) for _ in range(checked("resamples", resamples, Count))]
    return np.array([float(ascend(codes[one]) @ ascend(codes[other])) for one, other in halvings])


def _random_direction(width: int, seed: int) -> Tensor:
    return F.normalize(torch.from_numpy(np.random.default_rng(checked("seed", seed, Seed)).normal(size=width)), dim=0)
