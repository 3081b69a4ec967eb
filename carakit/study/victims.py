"""The victims stage: the grid of trials, and the tidy tables of what they measured."""

from collections.abc import Callable
from dataclasses import replace
from itertools import groupby

import pandas as pd

from carakit.errors import CarakitError
from carakit.progress import say
from carakit.runs.grid import costs
from carakit.study import cautions, inscribe, replicates, weights
from carakit.study.inscribe import Inscription
from carakit.study.replicates import Replicate
from carakit.study.study import Study
from carakit.study.trial import Trial
from carakit.victim.model import Victim

COLUMNS = [
    *("dataset", "split", "model", "trigger", "base", "target", "rate", "train_norm", "test_norm", "seed"),
    *("n_train", "n_biased", "n_eval", "coverage", "trigger_rate", "novel_trigger_rate", "clean_accuracy"),
    *("trigger_rate_low", "trigger_rate_high", "n_novel", "n_clean", "cara_training", "share", "n_beyond_limit"),
]
_UNTOUCHED = [
    *("dataset", "model", "base", "target", "rate", "train_norm", "seed", "has_concept"),
    *("n_eval", "trigger_rate", "trigger_rate_low", "trigger_rate_high", "cara_training", "trigger", "share"),
]
_EXPORTED = ("natural", "edit", "edit_concept")


def of(replicate: Replicate) -> list[Trial]:
    """For each model and seed: one clean victim, and those that the notebook's grid lists for each bias."""
    study, dataset, inscriptions = replicate.study, replicate.dataset, inscribe.of(replicate)
    params, (rate, norm, _), trials = study.params.victims, study.params.headline(), []
    for model in params.models if replicate.is_whole else params.models[:1]:
        recipe, identity, first = params.on(dataset, model), study.model_identity(model.name), model is params.models[0]
        cells: dict[tuple[Inscription, float, float, float | None], None] = {}
        for bias, group in groupby(inscriptions, lambda each: each.bias):
            if dataset in (model.datasets or [dataset]) and bias.target in (model.targets or [bias.target]):
                named = {each.trigger: each for each in group}
                lead = named[study.params.lead(dataset)]
                norms = [n for n in recipe.train_norms if n == norm or lead.uses_cara or lead.uses_editor] or [norm]
                for name, amount, size in study.work("victim_grid")(
                    list(named), recipe.rates, norms, (rate, norm), first
                ):
                    if not (replicate.is_whole or (amount == rate and size in (0, norm))):
                        continue
                    if not named[name].is_natural:
                        cells[named[name], float(amount), float(size), None] = None
                    elif amount:
                        cells |= dict.fromkeys((named[name], rate, norm, share) for share in params.shares)
        tested = [each for each in inscriptions if first or any(cell[0] is each for cell in cells)]
        for seed in replicate.victim_seeds if tested else ():
            common = (study, dataset, model.name, identity, recipe, seed)
            leads = first and replicate.is_first and seed == replicate.victim_seeds[0]
            trials.append(Trial(*common, tested, headline=leads))
            for own, amount, strength, share in (cell for cell in cells if cell[1]):
                shown = leads and (amount, strength) == (rate, norm) and share in (None, study.params.headline_share())
                leading = shown and own is inscriptions[0]
                exported = shown and not leading and own.trigger in _EXPORTED
                exported &= own is next(each for each in inscriptions if each.trigger == own.trigger)
                trials.append(Trial(*common, [own], amount, strength, leading, share=share, exported=exported))
    return trials


def planned(study: Study, dataset: str, training: str | None = None) -> list[Trial]:
    """The trials of all a dataset's replicates, or of the one whose CARA has this fingerprint."""
    every = replicates.local(study, dataset)
    return [trial for each in ([replace(every[0], recorded=training)] if training else every) for trial in of(each)]


def grid(study: Study) -> pd.DataFrame:
    """A row for each victim that `run` would train or find in the store."""
    trials = [trial for dataset in study.params.data for trial in planned(study, dataset)]
    return pd.DataFrame(trial.about | (trial.inscriptions[0].about if trial.rate else {}) for trial in trials)


def run(study: Study, biased_victim: Callable[..., Victim] | None = None) -> pd.DataFrame:
    """Write the stage's output. Returns the rows of trigger_rates.csv."""
    study.use(biased_victim=biased_victim)
    reported = [each for dataset in study.params.data for each in replicates.reported(study, dataset)]
    trials = [trial for each in reported for trial in of(each)]
    for trial in trials:
        refresh_weights(trial)
    for line in dict.fromkeys(cautions.before_training([t for t in trials if study.store.figures(t.unit) is None])):
        say(line)
    done = list(zip(trials, study.run([trial.cell() for trial in trials]), strict=True))
    rates, untouched = (
        pd.DataFrame([trial.about | found | test for trial, found in done for test in found[kind]], columns=columns)
        for kind, columns in (("tests", COLUMNS), ("untouched", _UNTOUCHED))
    )
    rates, untouched = rates.astype({"share": float, "n_beyond_limit": float}), untouched.astype({"share": float})
    runs = {trial.name: found for trial, found in done}
    for each in (each for replicate in reported for each in inscribe.of(replicate)):
        runs[each.cell().name] = found = each.figures() or {}
        runs |= {f"CARA on {each.dataset}, seed {each.replicate.seed}": found["cara"]} if each.uses_cara else {}
    study.write("victims", {"trigger_rates": rates, "concept_effect": untouched}, runs=costs(runs))
    return rates


def variant(replicate: Replicate, trigger: str, rate: float, rows: int | None) -> Trial:
    """The headline model, seed and bias with any trigger and rate, and on fewer rows if they are given.

    For `natural`, the headline rate stands for the headline share, and other rates for shares in proportion.
    """
    first, params = of(replicate)[0], replicate.study.params
    own, (headline_rate, norm, _) = replace(first.inscriptions[0], trigger=trigger), params.headline()
    if own.is_natural and rate:
        first = replace(first, share=min(1.0, params.headline_share() * (rate / (headline_rate or rate))))
    recipe = first.recipe.model_copy(update={"rows": rows or first.recipe.rows})
    return replace(
        first, recipe=recipe, inscriptions=[own], rate=rate, train_norm=norm if rate else None, headline=False
    )


def headline(study: Study, dataset: str, biased: bool = True) -> Trial:
    """A dataset's headline biased trial, or its clean one."""
    for trial in planned(study, dataset):
        if trial.headline and bool(trial.rate) == biased:
            return trial
    raise CarakitError("the study has no biased victim; add a rate above 0 to victims.rates")


def kept(study: Study, dataset: str, biased: bool = True) -> Victim:
    """A dataset's headline biased victim, or its clean one, from the store."""
    if victim := weights.stored(study, headline(study, dataset, biased).weights):
        return victim
    raise CarakitError(
        f"the store has no weights of that {dataset} victim. Run `dvc repro`, with runs.reuse set to "
        "`store` if its figures came from committed records."
    )


def refresh_weights(trial: Trial) -> None:
    """Have a trial trained again if weights that it should have kept are damaged or were dropped."""
    store = trial.study.store
    if trial.study.params.runs.reuse == "none":
        store.discard(trial.weights)
    elif trial.keeps_weights and store.folder(trial.unit).exists() and store.figures(trial.weights, True) is None:
        asked = trial.study.params.runs.keep_weights == "all"
        if asked or store.folder(trial.weights).exists():
            store.discard(trial.unit)
