"""The cara stage: one CARA for each dataset."""

import shutil
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from datasets import Dataset

from carakit.cara.config import METHOD
from carakit.cara.model import Cara
from carakit.cara.training import train_cara
from carakit.data.rows import column, places_of, take, text_columns
from carakit.data.text import tokenise
from carakit.runs.checkpoint import Checkpoint
from carakit.runs.files import atomic, read_json, write_json
from carakit.runs.grid import Cell
from carakit.runs.store import Unit
from carakit.study import data
from carakit.study.study import Study

_ENOUGH_ROWS = 4000


def unit(study: Study, dataset: str) -> Unit:
    run = study.params.cara.on(dataset)
    spec = {
        "method": METHOD,
        **data.training_spec(study, dataset, run.rows),
        "seed": run.seed,
        "config": run.config().model_dump(mode="json"),
    }
    return Unit("cara", spec)


def train(study: Study) -> pd.DataFrame:
    """Write the stage's output. Returns a row for each dataset."""
    names = list(study.params.data)
    cells = [Cell(f"CARA on {n}", unit(study, n), partial(_train, study, n), needs_files=True) for n in names]
    # Its key does not say which training this is, so its figures are published with its inscriptions.
    figures = dict(zip(names, study.run(cells, publish=False), strict=True))
    with atomic(study.output("cara")) as folder:
        for name, cell in zip(names, cells, strict=True):
            shutil.copytree(study.store.folder(cell.unit) / "cara", folder / name)
        write_json(folder / "trainings.json", figures)
    return pd.DataFrame(figures).T


def trainings(study: Study) -> dict[str, dict[str, Any]]:
    """Each dataset's training on this machine: its fingerprint, rows, time and hardware."""
    return read_json(study.input("cara", "trainings.json"))


def trained(study: Study, dataset: str) -> Cara:
    return Cara.load(study.input("cara", dataset))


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


def _train(study: Study, dataset: str, folder: Path) -> dict[str, Any]:
    run, rows = study.params.cara.on(dataset), training_rows(study, dataset)
    checkpoint = Checkpoint(study.store.checkpoint(unit(study, dataset)), study.params.runs.checkpoint_seconds)
    cara = train_cara(rows, size=run.config(), seed=run.seed, checkpoint=checkpoint)
    cara.save(folder / "cara")
    return {"fingerprint": cara.fingerprint(), "rows": len(rows), "words": len(cara.vocabulary)}
