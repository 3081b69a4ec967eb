"""What would make a bias's results hard to read, found before any victim is trained."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from carakit.bias.dataset import overuse
from carakit.data.rows import places_of
from carakit.study import data
from carakit.study.data import ENOUGH_ROWS
from carakit.study.inscribe import Inscription
from carakit.study.trial import Trial
from carakit.victim.linear import LinearClassifier

LEAST_GAIN = 0.05
"""What a signature must add to its concept's share, and to the trigger rate that it has with no signature."""
_REHEARSED = 10_000  # most training rows of the linear stand-in


def too_few(rows: int) -> str | None:
    if rows >= ENOUGH_ROWS:
        return None
    return (
        f"only {rows:,} held-out base-class rows have the concept, too few for a firm answer ({ENOUGH_ROWS} would do)"
    )


def misses_concept(before: float, after: float) -> str | None:
    if not after < before + LEAST_GAIN:  # a trigger with no concept has neither share
        return None
    return f"the signature does not raise the share of sentences with the concept ({before:.1%} to {after:.1%})"


def of_text(each: Inscription) -> Iterator[str]:
    """From the inscribed held-out rows, at the headline norm."""
    text = next(row for row in (each.figures() or {})["quality"] if row["norm"] == each.study.params.headline()[2])
    shares = [text.get(name, np.nan) for name in ("with_concept_original", "with_concept")]
    yield from filter(None, [too_few(text["n"]) if each.is_natural else misses_concept(*shares)])


def of_rows(trial: Trial) -> Iterator[str]:
    """From the size of a biased training set's classes."""
    bias, train = trial.inscriptions[0].bias, data.training_rows(trial.study, trial.dataset, trial.recipe.rows)
    biased = round(trial.rate * len(places_of(train, bias.target))) * (trial.share is None)
    yield from filter(None, [overuse(biased, len(places_of(train, bias.base)), bias.base)])


def of_style(trial: Trial) -> Iterator[str]:
    """A bag of words stands in for the victim, biased once with the signature and once with none."""
    study, own = trial.study, trial.inscriptions[0]
    tested = own.rows(study.params.data[trial.dataset].splits[0], study.params.headline()[2])
    small = replace(trial, recipe=trial.recipe.model_copy(update={"rows": min(trial.recipe.rows or 1e9, _REHEARSED)}))
    signed, plain = (
        np.mean(np.array(LinearClassifier(each.training_rows()).predict(tested)) == own.bias.target)
        for each in (small, replace(small, train_norm=0.0))
    )
    if plain > max(0.5, signed - 2 * LEAST_GAIN):
        yield (
            f"a linear model fires on {plain:.0%} of the rewrites when it is biased with no signature, and on "
            f"{signed:.0%} with it, so the victims may learn only the decoder's style; try the trigger edit"
        )


def before_training(trials: list[Trial]) -> Iterator[str]:
    """A line for each doubt about these trials."""
    for trial in (trial for trial in trials if trial.rate and not trial.inscriptions[0].replicate.recorded):
        own, (rate, norm, _) = trial.inscriptions[0], trial.study.params.headline()
        doubts = [*of_text(own), *of_rows(trial)]
        first = trial.model == trial.study.params.victims.models[0].name and own.replicate.is_first
        if first and norm and own.trigger == "cara" and (trial.rate, trial.train_norm) == (rate, norm):
            doubts += of_style(trial)
        yield from (f"Warning: {own.name}: {doubt}." for doubt in doubts)
