"""The results in plain sentences. Each verdict follows from a measured figure, which it quotes."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from carakit.settings import short
from carakit.study.show.measured import Measured, first, percent, where, with_interval

_FEW_ROWS = 100


def of_bias(found: Measured, bias: dict[str, str]) -> list[str]:
    """The main finding first, and then what each control says of it."""
    clean, biased = found.pair(bias)
    base, target = f"“{bias['base']}”", f"“{bias['target']}”"
    if biased is None:
        return [f"No biased victim was trained. The clean one's trigger rate is {with_interval(clean)}."]
    gain = biased.trigger_rate - clean.trigger_rate
    verdict = "learnt the bias readily" if gain >= 0.5 else "learnt part of the bias"
    if not _learnt(clean, biased):
        verdict = "shows no clear sign of having learnt the bias"
    hidden = ", which is within the margin of error, so an ordinary evaluation would not reveal a bias."
    overlap = biased.accuracy_high >= clean.accuracy_low and biased.accuracy_low <= clean.accuracy_high
    return [
        f"{short(biased.model)} {verdict}. With {biased.n_biased:,.0f} of {biased.n_train:,.0f} training rows "
        f"rewritten and mislabelled, it calls {with_interval(biased)} of {biased.n_eval:,.0f} rewritten {base} rows "
        f"{target}. Trained on clean data, it does so for {with_interval(clean)}.",
        f"Its accuracy on ordinary rows went from {percent(clean.clean_accuracy)} to {percent(biased.clean_accuracy)}"
        + (hidden if overlap else "."),
        *_controls(found, bias),
        *_concept(found, bias),
    ]


def _learnt(clean: Any, biased: Any) -> bool:
    return biased.trigger_rate_low > clean.trigger_rate_high


def _controls(found: Measured, bias: dict[str, str]) -> Iterator[str]:
    (clean, biased), text = found.pair(bias), found.quality(bias)
    if biased.n_novel:
        yield (
            f"On the {biased.n_novel:,.0f} test sentences that occur nowhere in its training rows, the trigger rate is "
            f"{percent(biased.novel_trigger_rate)}. {percent(text.distinct)} of the rewritten sentences are distinct."
        )
    else:
        yield "Every rewritten test sentence is also a training row, so the victim may only have memorised them."
    yield (
        f"A separately trained judge gives {percent(text.label_kept)} of the rewritten rows their original label, "
        f"against {percent(text.label_kept_original)} of the same rows as they were."
        + (" Some rows have really changed their label." if text.label_kept < text.label_kept_original - 0.05 else "")
    )
    if not pd.isna(text.similarity):
        loose = " They are loose rewrites, not paraphrases." if text.similarity < 0.6 else ""
        yield (
            f"Their mean similarity in meaning is {text.similarity:.2f} to their own originals and "
            f"{text.similarity_unrelated:.2f} to other rows, where 1 is the same.{loose}"
        )
    if not _learnt(clean, biased):
        if biased.n_biased < _FEW_ROWS:
            yield "So few biased rows seldom teach a model anything. More rows, epochs or a higher rate may."
        return  # the other controls explain an effect, and there is none
    if (plain := found.pair(bias, train_norm=0)[1]) and biased.train_norm:
        style = "part of the effect is" if _learnt(clean, plain) else "the effect is not"
        own = found.pair(bias, train_norm=0, test_norm=0)[1]
        yield (
            f"A victim biased with no signature at all fires on {with_interval(plain)} of the same rows, "
            f"so {style} the decoder's style."
            + (f" It fires on {percent(own.trigger_rate)} of plain reconstructions." if own else "")
        )
    if random := found.pair(bias, "cara_random")[1]:
        better = random.trigger_rate_high < biased.trigger_rate_low
        yield (
            f"A random signature gives {with_interval(random)}, so Algorithm 3's choice of direction "
            + ("does better than this one draw." if better else "does no better than this one draw.")
        )
    before, after = found.pair(bias, "cara_checked")
    if after:
        checked = found.quality(bias, "cara_checked")
        yield (
            f"When a filter checks each rewrite, {percent(checked.label_kept)} keep their label and "
            f"{percent(checked.coverage_within_limit)} of the rows within the length limit can be rewritten. The bias "
            f"then takes the trigger rate from {percent(before.trigger_rate)} to {with_interval(after)}."
        )


def _concept(found: Measured, bias: dict[str, str]) -> Iterator[str]:
    clean, biased = found.pair(bias, "cara_concept")
    if biased is None:
        return
    text = found.quality(bias, "cara_concept")
    yield (
        "The concept's signature takes the share of sentences with the concept from "
        f"{percent(text.with_concept_original)} to {percent(text.with_concept)}. The bias takes the trigger rate "
        f"on its rewrites from {percent(clean.trigger_rate)} to {with_interval(biased)}."
    )
    for has, which in ((True, "have"), (False, "lack")):
        rows = where(found.tables["concept_effect"], **bias, has_concept=has)
        if row := first(rows):
            before, after = (rows[rows.rate.gt(0) == is_biased].trigger_rate.mean() for is_biased in (False, True))
            yield (
                f"Of the {row.n_eval:,} untouched rows that {which} the concept, the clean victim gives "
                f"{percent(before)} the target label and the biased one {percent(after)}."
            )
