"""Fine-tuned weights in the run store, for victims, filters and judges alike."""

from collections.abc import Callable
from typing import Any

from carakit.data.rows import read_rows, write_rows
from carakit.runs.checkpoint import Checkpoint
from carakit.runs.store import Unit
from carakit.study import data
from carakit.study.params import VictimRun
from carakit.study.study import Study
from carakit.victim.config import METHOD
from carakit.victim.linear import LinearClassifier
from carakit.victim.model import Victim

ROWS = "rows.parquet"
"""Beside the weights of an edited function: what it really trained on."""


def spec(study: Study, dataset: str, model_identity: str, recipe: VictimRun, seed: int) -> dict[str, Any]:
    """All that decides a training on clean rows."""
    about = {"method": METHOD, "model": model_identity, "config": recipe.config().model_dump(mode="json"), "seed": seed}
    return about | data.training_spec(study, dataset, recipe.rows)


def stored(study: Study, unit: Unit) -> Victim | None:
    if study.store.figures(unit, files=True) is None:
        return None
    folder = study.store.folder(unit)
    victim: Any = (Victim if (folder / "config.json").exists() else LinearClassifier).load(folder)
    victim.rows = read_rows(folder / ROWS) if (folder / ROWS).exists() else None
    return victim


def trained(
    study: Study, unit: Unit, model: str, train: Callable[..., Victim], keep: bool, cell: Unit | None = None
) -> Victim:
    """The unit's weights from the store, or else what `train(model, seed, **recipe)` makes of its spec.

    A checkpoint goes when its record is stored. Weights that are not kept have none, so they name their `cell`.
    """
    store = study.store
    with store.lock(unit):
        if victim := stored(study, unit):
            return victim
        checkpoint = Checkpoint(store.checkpoint(cell or unit), study.params.runs.checkpoint_seconds)
        victim = train(study.model_source(model), unit.spec["seed"], checkpoint=checkpoint, **unit.spec["config"])
        if keep:
            with store.put(unit) as draft:
                victim.save(draft.folder)
                if "code" in unit.spec and getattr(victim, "rows", None) is not None:
                    write_rows(victim.rows, draft.folder / ROWS)
        return victim
