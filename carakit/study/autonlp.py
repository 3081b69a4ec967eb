"""The autonlp stage: search and stack on the training rows, and only then score the held-out ones."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from datasets import Dataset

from carakit.autonlp.ablation import augmenter_effects, compared
from carakit.autonlp.config import CAPSULE, AutoNLPConfig
from carakit.autonlp.learners import Learner
from carakit.autonlp.search import Search
from carakit.autonlp.task import from_text, to_text
from carakit.data.named import load
from carakit.data.rows import column, label_names, labels, sample, skewed, text_columns
from carakit.data.sources import dpm_files, how_to_get_dpm
from carakit.progress import say
from carakit.runs.files import digest, read_json
from carakit.runs.grid import Cell, costs
from carakit.runs.store import Unit
from carakit.settings import layered
from carakit.study import data
from carakit.study.study import Study

COLUMNS = {
    "autonlp_scores": [
        *("dataset", "split", "system", "threshold", "precision", "recall", "f1", "f1_low", "f1_high"),
        *("stack_gain", "stack_gain_low", "stack_gain_high", "n", "models"),
    ],
    "autonlp_thresholds": ["dataset", "split", "system", "threshold", "precision", "recall", "f1"],
    "autonlp_learners": [
        *("learner", "architecture", "augmenters", "factor", "screening", "epochs", "cv_f1", "coefficient", "state")
    ],
    "autonlp_augmenters": ["augmenter", "learners", "effect", "effect_low", "effect_high"],
}
_BASELINE, _TUNED = 1000, 1001  # their numbers, which no drawn learner has
_BASELINES = {_BASELINE: "the baseline", _TUNED: "the tuned baseline"}


def why_skipped(study: Study) -> str | None:
    dataset = study.params.autonlp.dataset
    if dataset is None:
        return "autonlp.dataset is null."
    return f"its files are absent. {how_to_get_dpm()}" if dataset == "dpm" and not dpm_files(study.raw) else None


def splits(study: Study) -> dict[str, Dataset]:
    """`train`, the one split that is scored, and any `unlabelled` test rows."""
    params = study.params.autonlp
    name = str(params.dataset)
    if name in study.params.data:
        found = {split: data.rows(study, name, split) for split in ("train", study.params.data[name].splits[0])}
    else:
        every = load(name, root=study.raw)
        found = {split: every[split] for split in list(every)[:2]}
    if params.skew:
        found = {split: skewed(rows, params.skew.label, params.skew.share) for split, rows in found.items()}
    found |= {"unlabelled": every["test"]} if name == "dpm" and "test" in every else {}
    return {split: sample(rows, params.rows if split == "train" else params.eval_rows) for split, rows in found.items()}


def located(study: Study, config: AutoNLPConfig) -> AutoNLPConfig:
    """With every folder and file named from the study's root, wherever a notebook runs."""
    given = config.model_dump()
    for architecture in (*given["architectures"], *given.get("extra", ())):
        if architecture["name"] != CAPSULE:
            architecture["name"] = study.model_source(architecture["name"])
    for key, value in given["resources"].items():
        if isinstance(value, dict):
            value["model"] = study.model_source(value["model"])
        elif isinstance(value, str):
            given["resources"][key] = study.model_source(value)
    return AutoNLPConfig.parse(given)


def config(study: Study) -> AutoNLPConfig:
    return located(study, layered(AutoNLPConfig, study.params.autonlp))


def run(
    study: Study, searched_pool: Callable[..., Search] | None = None, rival_systems: Callable[..., dict] | None = None
) -> None:
    """Write the stage's output."""
    study.use(searched_pool=searched_pool, rival_systems=rival_systems)
    about: dict[str, Any] = {"skipped": why_skipped(study)}
    tables: dict[str, Any] = {}
    runs: dict[str, Any] = {}
    if about["skipped"]:
        say(f"AutoNLP is skipped: {about['skipped']}")
    else:
        params, rows = study.params.autonlp, splits(study)
        settings = config(study).model_dump()
        search = study.work("searched_pool")(
            rows["train"], params.time_limit, params.seed, study.store, study.run, **settings
        )
        stack = search.stack()
        tables = {"autonlp_learners": search.leaderboard(stack)}
        tables["autonlp_augmenters"] = augmenter_effects(search.entries, params.resamples)
        tables |= scored(study, search, *list(rows.items())[1])
        if "unlabelled" in rows:
            found = stack.combine(_predicted(study, search, _chosen(search, stack.picked), rows["unlabelled"], "test"))
            about["submission"] = "".join(map(str, search.task.scoring.decide(found, stack.threshold)))
        counted = [search.task.rows.features["label"].names[label] for label in search.task.scoring.counted]
        about |= {"rows": len(rows["train"]), "counted": counted, "cv_f1": stack.cv_f1, "notes": search.notes}
        runs = search.figures
    frames = {name: pd.DataFrame(tables.get(name, []), columns=columns) for name, columns in COLUMNS.items()}
    study.write("autonlp", frames, about=about, runs=costs(runs))


def described(study: Study) -> dict[str, Any]:
    return read_json(study.input("autonlp", "about.json"))


def scored(study: Study, search: Search, split: str, rows: Dataset) -> dict[str, list[dict]]:
    """The stack, the baseline, and the simpler things that could be made of the same learners."""
    params, task, finished = study.params.autonlp, search.task, search.finished
    scoring, truth, every = task.scoring, labels(rows, label_names(task.rows)), list(range(len(finished)))
    plain = params.baseline.replace(name=study.model_source(params.baseline.name))
    baseline = Learner(_BASELINE, plain.architecture, factor=plain.factor)
    *found, of_baseline = _predicted(study, search, [*_chosen(search, every), (baseline, plain.epochs)], rows, split)
    systems = study.work("rival_systems")(search, np.array(found))
    systems["baseline"] = (of_baseline, scoring.likeliest, [])
    if plain.tuned:
        entry = search.rival(Learner(_TUNED, baseline.architecture.replace(epochs=None), factor=plain.factor))
        (tuned,) = _predicted(study, search, [(entry.learner, entry.epochs)], rows, split)
        systems["tuned_baseline"] = (tuned, scoring.best_threshold(task.answers, np.asarray(entry.out_of_fold)), [])
    decided = {name: scoring.decide(own, threshold) for name, (own, threshold, _) in systems.items()}
    intervals, where = compared(scoring, truth, decided, params.resamples), {"dataset": params.dataset, "split": split}
    scores, sweep = [], []
    for name, (own, threshold, used) in systems.items():
        models = [finished[place].learner.about["architecture"] for place in used] or [baseline.about["architecture"]]
        row = {"system": name, "threshold": threshold, "n": len(rows), "models": ", ".join(dict.fromkeys(models))}
        scores.append(where | row | scoring.measure(truth, decided[name]) | intervals[name])
        for value in scoring.thresholds:
            sweep.append(
                where | {"system": name, "threshold": value} | scoring.measure(truth, scoring.decide(own, value))
            )
    return {"autonlp_scores": scores, "autonlp_thresholds": sweep}


def _chosen(search: Search, places: list[int]) -> list[tuple[Learner, int]]:
    return [(search.finished[place].learner, search.finished[place].epochs) for place in places]


def _predicted(
    study: Study, search: Search, learners: list[tuple[Learner, int]], rows: Dataset, split: str
) -> np.ndarray:
    """(learners, rows, classes). A committed record of these spares a clone the learner's last training."""
    task, read = search.task, digest([column(rows, name) for name in text_columns(rows)])

    def work(learner: Learner, epochs: int, _: Path) -> dict[str, Any]:
        return {"probabilities": to_text(task.model(learner, epochs).predict_proba(rows))}

    cells = [
        Cell(
            f"{_BASELINES.get(learner.number, learner.name)} on {split}",
            Unit("prediction", task.final(learner, epochs, None).unit.spec | {"reads": read}),
            partial(work, learner, epochs),
        )
        for learner, epochs in learners
    ]
    figures = study.run(cells)
    search.figures |= {cell.name: found for cell, found in zip(cells, figures, strict=True)}
    return np.array([from_text(found["probabilities"]) for found in figures])
