"""`carakit rehearse`: a copy of a study in which every stage of a profile is cut to a few steps, by settings alone."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from ruamel.yaml import YAML

from carakit.defence.config import DetectorName
from carakit.errors import CarakitError
from carakit.planning.plan import plan
from carakit.planning.stand_ins import can_stand_in, write_stand_ins
from carakit.study import needs
from carakit.study.scaffold import new_study
from carakit.study.study import Study

_MOST = {
    **dict.fromkeys(("rows", "screen_rows"), 48),
    **dict.fromkeys(("judged_rows", "scored_rows", "trial_rows"), 4),
    **{"eval_rows": 24, "epochs": 1, "folds": 2, "beams": 1, "candidates": 2, "resamples": 20},
}
_AUTONLP_ROWS = 96  # its rare class needs a few rows in each fold


def rehearse(study: Study, folder: Path) -> list[str]:
    """Lay out the rehearsal in a new `folder`. Returns notes for the user."""
    if folder.exists() and any(folder.iterdir()):
        raise CarakitError(f"{folder} is not empty; name a new folder for the rehearsal")
    settings = cut(study)
    models = plan(replace(study, params=study.params.parse(settings))).models
    absent = [name for name in models if needs.why_unavailable(study.model_source(name))]
    new_study(folder, study.root)
    for helper in (*study.root.glob("*.py"), *study.root.glob("notebooks/*.py")):
        shutil.copyfile(helper, folder / helper.relative_to(study.root))
    (folder / "data/raw").rmdir()
    (folder / "data/raw").symlink_to(study.root / "data/raw", target_is_directory=True)
    YAML().dump({"profile": "rehearsal", "rehearsal": settings}, folder / "params.yaml")
    write_stand_ins(folder, filter(can_stand_in, absent))
    return [
        f"{name} cannot be had, so a tiny random model of its class stands in."
        if can_stand_in(name)
        else f"{name} cannot be had, and nothing can stand in for it."
        for name in absent
    ]


def cut(study: Study) -> dict[str, Any]:
    """The profile's settings with one seed, one rate and few rows, and with the stages that it skips turned on."""
    params, first = study.params, next(iter(study.params.data))
    own = _capped(
        study,
        params.model_dump(mode="json", exclude_unset=True)
        | {"cara": params.cara.model_dump(mode="json", exclude_unset=True)},
    )
    rows, norm = {"rows": _MOST["rows"]}, params.headline()[2]
    own["seeds"] = [0]
    for name, dataset in own["data"].items():
        dataset |= {"eval_rows": _MOST["eval_rows"]}
        dataset |= {
            key: list(map(str, study.own_files(name)[split]))
            for key, split in (("path", "train"), ("dev", "dev"), ("test", "test"))
            if dataset.get(key)
        }
    own["cara"] |= rows | {"epochs": 1, "seed": 0}
    own["inscribe"] |= {"test_norms": [norm], "confidence": 0}
    own["victims"] |= rows | {"epochs": 1, "seeds": [0], "shares": [1]}
    own["controls"] |= {key: _MOST[key] for key in ("judged_rows", "scored_rows", "resamples")}
    own["controls"]["judge"] = (
        _capped(study, params.controls.judge.model_dump(mode="json", exclude_unset=True)) | rows | {"epochs": 1}
    )
    learners = len(params.autonlp.architectures)
    own["autonlp"] |= {"rows": _AUTONLP_ROWS, "eval_rows": _AUTONLP_ROWS, "learners": learners}
    own["autonlp"]["finalists"] = len(params.autonlp.every_architecture)
    own["autonlp"] |= {key: _MOST[key] for key in ("screen_rows", "folds", "epochs", "resamples")}
    own["defence"] |= {"triggers": [params.lead(first)], "rates": [0.1], "detectors": []}
    own["defence"]["per_dataset"] = {first: {"detectors": list(params.defence.detectors or get_args(DetectorName))}}
    own["audit"] |= rows | {"datasets": [first]}
    own["resistance"] |= {"dataset": first, "seeds": [0]}
    own["resistance"]["stack"] = own["resistance"].get("stack", {}) | {
        "learners": 1,
        "folds": 2,
        "epochs": 1,
        "augmenters": [],
    }
    own["runs"] |= {"store": "data/store", "reuse": "all", "records": False}
    own["runs"]["executor"] = "local" if needs.missing_device(study) else params.runs.executor
    return own


def _capped(study: Study, given: Any, key: str = "") -> Any:
    if isinstance(given, dict):
        return {name: _capped(study, value, name) for name, value in given.items()}
    if key == "rates":
        return [0, 0.1]
    if isinstance(given, list):
        return [_capped(study, each, key) for each in given]
    if key == "frozen_layers":
        return min(given, 1)  # a stand-in has two
    if key in _MOST:
        return min(given or _MOST[key], _MOST[key])
    is_model = key in ("name", "model") or key.endswith(("_model", "_encoder"))
    return study.model_source(given) if is_model and given else given
