"""What each part of AutoNLP buys, with bootstrap intervals."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from carakit.autonlp.scoring import Scoring
from carakit.autonlp.search import Entry


def resampled(rows: int, resamples: int) -> Iterator[np.ndarray]:
    """The same draws on every call, so that two systems' resamples are paired."""
    draw = np.random.default_rng(0)
    return (draw.integers(rows, size=rows) for _ in range(resamples))


def interval(name: str, values: Any) -> dict[str, float]:
    low, high = np.quantile(values, [0.025, 0.975])
    return {f"{name}_low": float(low), f"{name}_high": float(high)}


def mean_over_seeds(name: str, values: np.ndarray, resamples: int) -> dict[str, float]:
    """The mean of `values`, which is (seeds, rows), and a 95% interval from resampling both."""
    seeds = np.random.default_rng(1).integers(len(values), size=(resamples, len(values)))
    draws = zip(seeds, resampled(values.shape[1], resamples), strict=True)
    return {name: float(values.mean())} | interval(name, [values[np.ix_(*draw)].mean() for draw in draws])


def by_f1(found: np.ndarray, answers: np.ndarray, count: int) -> list[int]:
    """The rival to mRMR: the learners with the best F1, however alike they are."""
    scoring = Scoring.of(answers, found.shape[2])
    f1 = [scoring.measure(answers, scoring.decide(own, scoring.best_threshold(answers, own)))["f1"] for own in found]
    return np.argsort(np.negative(f1), kind="stable")[:count].tolist()


def compared(
    scoring: Scoring, answers: np.ndarray, predicted: dict[str, np.ndarray], resamples: int
) -> dict[str, dict[str, float]]:
    """Each system's 95% interval of F1, and how far the one named `stack` is ahead of it on the same rows."""
    draws = [np.arange(len(answers)), *resampled(len(answers), resamples)]
    f1 = {name: np.array([scoring.measure(answers[p], own[p])["f1"] for p in draws]) for name, own in predicted.items()}
    found = {name: interval("f1", values[1:]) for name, values in f1.items()}
    for name in f1.keys() - {"stack"}:
        gain = f1["stack"] - f1[name]
        found[name] |= {"stack_gain": float(gain[0])} | interval("stack_gain", gain[1:])
    return found


def augmenter_effects(entries: Sequence[Entry], resamples: int) -> list[dict[str, Any]]:
    """The mean screening score of the learners with each augmenter, less that of those without it.

    Scores are first centred within each architecture. The interval resamples learners.
    """
    screened = [entry for entry in entries if entry.screening is not None]
    scores = np.array([entry.screening for entry in screened], dtype=float)
    kinds = np.array([entry.learner.architecture.name for entry in screened])
    for kind in set(kinds):
        scores[kinds == kind] -= scores[kinds == kind].mean()
    titles = [{each.title for each in entry.learner.augmenters} for entry in screened]
    found = []
    for title in sorted(set().union(*titles)):
        has, draw = np.array([title in own for own in titles]), np.random.default_rng(0)
        row: dict[str, Any] = {"augmenter": title, "learners": int(has.sum())}
        if not has.all():
            row["effect"] = float(scores[has].mean() - scores[~has].mean())
        if min(has.sum(), (~has).sum()) >= 4:  # a bootstrap of fewer is far too sure of itself
            means = [draw.choice(scores[side], (resamples, side.sum())).mean(1) for side in (has, ~has)]
            row |= interval("effect", means[0] - means[1])
        found.append(row)
    return found
