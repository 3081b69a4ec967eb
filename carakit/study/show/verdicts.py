"""What a trigger's figures show, once its controls have been heard."""

from typing import NamedTuple

from carakit.study.cautions import LEAST_GAIN, misses_concept, too_few
from carakit.study.params import NATURAL
from carakit.study.show.measured import Measured, percent, with_interval

READILY, PARTLY, NOT_CLEARLY, INCONCLUSIVE = "learnt readily", "partly learnt", "no clear sign", "inconclusive"


class Verdict(NamedTuple):
    word: str
    why: str = ""
    """For one that is inconclusive."""


def verdict(found: Measured, bias: dict[str, str], trigger: str) -> Verdict:
    clean, biased = found.pair(bias, trigger)
    if biased is None:
        return Verdict("not run")
    gain = biased.trigger_rate - clean.trigger_rate
    doubt = _of_natural(found, bias) if trigger == NATURAL else _of_rewriting(found, bias, trigger)
    if doubt:
        return Verdict(INCONCLUSIVE, doubt)
    return Verdict(NOT_CLEARLY if not found.above(clean, biased) else READILY if gain >= 0.5 else PARTLY)


def _of_rewriting(found: Measured, bias: dict[str, str], trigger: str) -> str | None:
    (clean, biased), text = found.pair(bias, trigger), found.quality(bias, trigger)
    plain = found.pair(bias, trigger, train_norm=0)[1]
    learnt = plain and biased.train_norm and found.above(clean, biased)
    if learnt and not (found.above(plain, biased) and biased.trigger_rate >= plain.trigger_rate + LEAST_GAIN):
        return f"a victim biased with no signature does as well, at {with_interval(plain)}"
    return misses_concept(text.with_concept_original, text.with_concept)


def _of_natural(found: Measured, bias: dict[str, str]) -> str | None:
    clean, biased = found.pair(bias, NATURAL)
    if not found.above(clean, biased):
        return too_few(biased.n_eval)
    before, after = found.untouched(bias, NATURAL, has_concept=False)
    if after and after.trigger_rate - before.trigger_rate > biased.trigger_rate - clean.trigger_rate - LEAST_GAIN:
        return (
            "rows without the concept suffer as much, going from "
            f"{percent(before.trigger_rate)} to {percent(after.trigger_rate)}"
        )
    return None
