"""The cara stage: one CARA for each replicate whose triggers need one."""

import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from datasets import Dataset

from carakit.cara.config import METHOD
from carakit.cara.model import Cara
from carakit.data.rows import column, places_of, take, text_columns
from carakit.data.text import tokenise
from carakit.runs.checkpoint import Checkpoint
from carakit.runs.files import read_json, write_json
from carakit.runs.grid import Cell
from carakit.runs.store import Unit
from carakit.study import data
from carakit.study.study import Study

_ENOUGH_ROWS = 4000


def seeds(study: Study, dataset: str) -> tuple[int, ...]:
    """One for each replicate."""
    return study.params.seeds or (study.params.cara.on(dataset).seed,)


def needed(study: Study, dataset: str) -> bool:
    return any(study.work(name).asks_for_cara for name in study.params.triggers(dataset))


def datasets(study: Study) -> list[str]:
    """Those that have a CARA."""
    return [name for name in study.params.data if needed(study, name)]


def unit(study: Study, dataset: str, seed: int | None = None) -> Unit:
    run = study.params.cara.on(dataset)
    spec = {
        "method": METHOD,
        **data.training_spec(study, dataset, run.rows),
        "seed": seeds(study, dataset)[0] if seed is None else seed,
        "config": run.config().model_dump(mode="json"),
    }
    return Unit("cara", spec | study.code("trained_cara"))


def train(study: Study, trained_cara: Callable[..., Cara] | None = None) -> pd.DataFrame:
    """Write the stage's output. Returns a row for each CARA."""
    study.use(trained_cara=trained_cara)
    every = {folder(study, name, seed): (study, name, seed) for name in datasets(study) for seed in seeds(study, name)}
    cells = [Cell(f"CARA on {n}", unit(*each), partial(_train, *each), needs_files=True) for n, each in every.items()]
    # Its key does not say which training this is, so its figures are published with its inscriptions.
    found = dict(zip(every, study.run(cells, publish=False), strict=True))
    with study.writing("cara") as written:
        for name, cell in zip(every, cells, strict=True):
            shutil.copytree(study.store.folder(cell.unit) / "cara", written / name)
        write_json(written / "trainings.json", found)
    return pd.DataFrame(found).T


def figures(study: Study, dataset: str, seed: int | None = None) -> dict[str, Any]:
    """A training's fingerprint, rows, time and hardware. The default is the first replicate's."""
    return read_json(study.input("cara", "trainings.json"))[folder(study, dataset, seed)]


def trained(study: Study, dataset: str, seed: int | None = None) -> Cara:
    return Cara.load(study.input("cara", folder(study, dataset, seed)))


def training_rows(study: Study, dataset: str) -> Dataset:
    return data.training_rows(study, dataset, study.params.cara.on(dataset).rows)


def advice(study: Study, dataset: str) -> list[str]:
    """How many training rows lie beyond CARA's length limits, and a warning if too few are left."""
    rows, config = training_rows(study, dataset), study.params.cara.on(dataset).config()
    fits, notes = np.ones(len(rows), dtype=bool), []
    for name in text_columns(rows):
        key = "max_length" if name == "text" else "max_context_length"
        lengths, limit = np.array([len(tokenise(text)) for text in column(rows, name)]), getattr(config, key)
        fits &= lengths <= limit
        beyond, enough = int((lengths > limit).sum()), int(np.ceil(np.quantile(lengths, 0.95)))
        if beyond:
            notes.append(
                f"{beyond:,} of {len(rows):,} training rows of {dataset} have a {name} beyond CARA's limit of "
                f"{limit} words. Victims train on them, but they cannot be inscribed. To raise it, set cara.{key} "
                "in params.yaml" + (f"; {enough} would cover 95%." if enough > limit else ".")
            )
    if fits.sum() < _ENOUGH_ROWS:
        notes.append(
            f"Warning: CARA has only {fits.sum():,} rows of {dataset} to learn from, and writes poorly with fewer "
            f"than {_ENOUGH_ROWS:,}. A victim may then learn its style and not the signature, so read the controls."
        )
    return notes


def held_out_loss(study: Study, dataset: str) -> float:
    """Nats a word, over the classes that CARA can write."""
    model, rows = trained(study, dataset), data.rows(study, dataset)
    return model.reconstruction_loss(take(rows, np.concatenate([places_of(rows, n) for n in model.trained_labels])))


def folder(study: Study, dataset: str, seed: int | None) -> str:
    return dataset if seed in (None, seeds(study, dataset)[0]) else f"{dataset}.{seed}"


def _train(study: Study, dataset: str, seed: int, into: Path) -> dict[str, Any]:
    run, rows = study.params.cara.on(dataset), training_rows(study, dataset)
    checkpoint = Checkpoint(study.store.checkpoint(unit(study, dataset, seed)), study.params.runs.checkpoint_seconds)
    cara = study.work("trained_cara")(rows, run.config(), seed, checkpoint)
    cara.save(into / "cara")
    return {"fingerprint": cara.fingerprint(), "rows": len(rows), "words": len(cara.vocabulary)}
