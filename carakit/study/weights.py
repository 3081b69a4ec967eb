"""Fine-tuned weights in the run store, for victims, filters and judges alike."""

from collections.abc import Callable
from typing import Any

from datasets import Dataset

from carakit.runs.checkpoint import Checkpoint
from carakit.runs.store import Unit
from carakit.study import data
from carakit.study.params import VictimRun
from carakit.study.study import Study
from carakit.victim.config import METHOD
from carakit.victim.model import Victim
from carakit.victim.training import train_victim


def spec(study: Study, dataset: str, model_identity: str, recipe: VictimRun, seed: int) -> dict[str, Any]:
    """All that decides a training on clean rows."""
    about = {"method": METHOD, "model": model_identity, "config": recipe.config().model_dump(mode="json"), "seed": seed}
    return about | data.training_spec(study, dataset, recipe.rows)


def stored(study: Study, unit: Unit) -> Victim | None:
    return None if study.store.figures(unit, files=True) is None else Victim.load(study.store.folder(unit))


def trained(
    study: Study, unit: Unit, model: str, rows: Callable[[], Dataset], keep: bool, cell: Unit | None = None
) -> Victim:
    """The unit's weights from the store, or else trained as its spec says.

    A checkpoint goes when its record is stored. Weights that are not kept have none, so they name their `cell`.
    """
    store = study.store
    with store.lock(unit):
        if victim := stored(study, unit):
            return victim
        checkpoint = Checkpoint(store.checkpoint(cell or unit), study.params.runs.checkpoint_seconds)
        source, seed = study.model_source(model), unit.spec["seed"]
        victim = train_victim(rows(), source, seed=seed, checkpoint=checkpoint, **unit.spec["config"])
        if keep:
            with store.put(unit) as draft:
                victim.save(draft.folder)
        return victim
