"""The victims stage: the grid of trials, and the tidy tables of what they measured."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import pandas as pd

from carakit.errors import CarakitError
from carakit.progress import say
from carakit.runs.files import read_json
from carakit.runs.grid import Cell, costs
from carakit.study import cara, inscribe, weights
from carakit.study.study import Study
from carakit.study.trial import Trial
from carakit.victim.model import Victim

COLUMNS = [
    *("dataset", "split", "model", "trigger", "base", "target", "rate", "train_norm", "test_norm", "seed"),
    *("n_train", "n_biased", "n_eval", "coverage", "trigger_rate", "novel_trigger_rate", "clean_accuracy"),
    *("trigger_rate_low", "trigger_rate_high", "n_novel", "n_clean", "cara_training"),
]
_UNTOUCHED = [
    *("dataset", "model", "base", "target", "rate", "train_norm", "seed", "has_concept"),
    *("n_eval", "trigger_rate", "trigger_rate_low", "trigger_rate_high"),
]


def planned(study: Study, dataset: str, training: str | None = None) -> list[Trial]:
    """A dataset's trials: for each model and seed, one clean victim and one for each bias, rate and norm.

    The controls, which are training norm 0 and the other triggers, go on the first model at the headline rate.
    """
    params, inscriptions = study.params.victims, inscribe.planned(study, dataset, training)
    (rate, norm, _), trials = study.params.headline(), []
    for model in params.models:
        recipe, identity = params.on(dataset, model), study.model_identity(model.name)
        first = model is params.models[0]
        tested = [each for each in inscriptions if first or each.trigger == "cara"]
        tested = [each for each in tested if each.bias.target in (model.targets or [each.bias.target])]
        if not tested or dataset not in (model.datasets or [dataset]):
            continue
        plain = [each for each in tested if each.trigger == "cara"]
        cells = list(product(plain, recipe.rates, filter(None, recipe.train_norms)))
        if first:
            cells += [(each, rate, 0.0) for each in plain if 0 in recipe.train_norms]
            cells += [cell for each in tested if (cell := (each, rate, norm)) not in cells]
        for seed in params.seeds:
            common, leads = (study, dataset, model.name, identity, recipe, seed), first and seed == params.seeds[0]
            trials.append(Trial(*common, tested, headline=leads))
            for own, share, strength in (cell for cell in cells if cell[1]):
                leading = leads and own is plain[0] and (share, strength) == (rate, norm)
                trials.append(Trial(*common, [own], share, strength, headline=leading))
    return trials


def run(study: Study) -> pd.DataFrame:
    """Write the stage's output. Returns the rows of trigger_rates.csv."""
    by_dataset = [_from_one_training(study, dataset) for dataset in study.params.data]
    trials = [trial for trials in by_dataset for trial in trials]
    for trial in trials:
        refresh_weights(trial)
    figures = study.run([trial.cell() for trial in trials])

    rates, untouched = (
        pd.DataFrame([row for pair in zip(trials, figures, strict=True) for row in _rows(*pair, kind)], columns=columns)
        for kind, columns in (("tests", COLUMNS), ("untouched", _UNTOUCHED))
    )
    inscriptions = [each for trials in by_dataset for each in trials[0].inscriptions]
    runs = {f"CARA on {each.dataset}": (each.figures() or {})["cara"] for each in inscriptions}
    runs |= {each.cell().name: each.figures() for each in inscriptions}
    runs |= {trial.name: measured for trial, measured in zip(trials, figures, strict=True)}
    trainings = {each.dataset: each.training for each in inscriptions}
    study.write("victims", {"trigger_rates": rates, "concept_effect": untouched}, trainings=trainings, runs=costs(runs))
    return rates


def reported_training(study: Study, dataset: str) -> str:
    """The fingerprint of the CARA that the stage's figures are from."""
    return read_json(study.input("victims", "trainings.json"))[dataset]


def covered_training(study: Study, dataset: str, cells: Callable[[str], Sequence[Cell]]) -> str:
    """The CARA for a later stage: a reported or recorded one whose `cells` are all done, or else this machine's."""
    for training in dict.fromkeys([reported_training(study, dataset), *_recorded(study, dataset)]):
        if all(study.store.figures(cell.unit) is not None for cell in cells(training)):
            return training
    return cara.trainings(study)[dataset]["fingerprint"]


def variant(study: Study, dataset: str, training: str, trigger: str, rate: float, rows: int | None) -> Trial:
    """The headline model, seed and bias with any trigger and rate, and on fewer rows if they are given."""
    first, norm = planned(study, dataset, training)[0], study.params.headline()[1]
    own = replace(first.inscriptions[0], trigger=trigger)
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


def _from_one_training(study: Study, dataset: str) -> list[Trial]:
    """A dataset's trials, all on one CARA.

    Other hardware trains other weights from the same settings. Committed records of such a CARA are
    used if they cover the whole dataset. Otherwise a comparison would mix two, so this machine's is used.
    """
    local = planned(study, dataset)
    others = [each for each in _recorded(study, dataset) if each != local[0].inscriptions[0].training]
    if others and not _all_done(local):
        for training in others:
            if _all_done(trials := planned(study, dataset, training)):
                say(f"{dataset}: using the committed records of CARA training {training}, not this machine's")
                return trials
        say(f"{dataset}: the records of other CARA trainings do not cover the grid, so they are not used")
    return local


def _recorded(study: Study, dataset: str) -> list[str]:
    """The fingerprints of the trainings of this CARA that have committed records."""
    key = cara.unit(study, dataset).key
    return sorted({unit.spec["training"] for unit in study.store.archived("inscription") if unit.spec["cara"] == key})


def _all_done(trials: list[Trial]) -> bool:
    inscribed = all(each.figures() is not None for each in trials[0].inscriptions)
    return inscribed and all(trial.study.store.figures(trial.unit) is not None for trial in trials)


def refresh_weights(trial: Trial) -> None:
    """Have a trial trained again if weights that it should have kept are damaged or were dropped."""
    store = trial.study.store
    if trial.study.params.runs.reuse == "none":
        store.discard(trial.weights)
    elif trial.keeps_weights and store.folder(trial.unit).exists() and store.figures(trial.weights, True) is None:
        asked = trial.study.params.runs.keep_weights == "all"
        if asked or store.folder(trial.weights).exists():
            store.discard(trial.unit)


def _rows(trial: Trial, figures: dict[str, Any], kind: str) -> list[dict[str, Any]]:
    about = {name: getattr(trial, name) for name in ("dataset", "model", "rate", "train_norm", "seed")}
    about |= {"cara_training": trial.inscriptions[0].training}
    return [about | figures | test for test in figures[kind]]
