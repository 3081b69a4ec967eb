"""The first stage: fingerprint what DVC cannot watch, so that later stages rerun only when they must.

DVC sees neither `$CARAKIT_DATA` nor an installed package. Given the notebooks and the source folder
themselves, it would rerun a stage for a saved cell output or a `__pycache__`.
"""

from collections import Counter
from pathlib import Path
from typing import Any

import carakit
from carakit.data.sources import dpm_files, local_files, source_of
from carakit.errors import CarakitError
from carakit.runs.files import digest, file_digest, read_json, write_json, writing
from carakit.study.loading import refuse, unknown_labels, unreachable_rates
from carakit.study.study import Study

STAGES = (
    "data",
    "cara",
    "inscribe",
    "victims",
    "controls",
    "autonlp",
    "defence",
    "audit",
    "resistance",
    "results",
    "export",
)
_NO_PATHS = ("dataset", "datasets", "label")
_PRESENTATION = ("study/show/", "study/results.py")


def write_fingerprints(study: Study) -> None:
    package, params = Path(carakit.__file__).parent, study.params
    files = [*package.rglob("*.py"), *package.rglob("*.jinja")]
    code = {path.relative_to(package).as_posix(): file_digest(path) for path in files}
    method = digest({name: hashed for name, hashed in code.items() if not name.startswith(_PRESENTATION)})
    judging = [params.controls.on(name) for name in params.data]
    referees = [name for each in judging for name in (each.judge.name, each.language_model, each.sentence_encoder)]
    sources = {name: _source(study, name) for name in params.data}
    extra: dict[str, dict[str, Any]] = {
        "data": {"sources": sources},
        "inscribe": {"models": [study.model_identity(params.inscribe.on(name).filter.name) for name in params.data]},
        "controls": {"models": [study.model_identity(model) for model in referees if model]},
        "victims": {"models": [study.model_identity(model.name) for model in params.victims.models]},
        "autonlp": {"sources": _autonlp_source(study), "models": _on_disk(study, params.autonlp.model_dump())},
        "defence": {"models": _on_disk(study, params.defence.model_dump())},
        "audit": {"sources": sources, "models": _on_disk(study, params.audit.model_dump())},
        "resistance": {"models": _on_disk(study, [params.autonlp.model_dump(), params.resistance.model_dump()])},
        "results": {"code": digest(code)},
    }
    for number, stage in enumerate(STAGES, 1):
        notebook = _notebook(study.root / "notebooks" / f"{number:02}_{stage}.ipynb")
        fingerprint = {"notebook": notebook, "code": method} | extra.get(stage, {})
        write_json(study.output("check") / f"{stage}.json", fingerprint)
    with writing(study.figures):
        (study.figures / "notebooks").mkdir(parents=True, exist_ok=True)  # papermill will not make it


def _source(study: Study, name: str) -> dict[str, Any] | str:
    if own := study.own_files(name):
        _check_own(study, name)
        return {split: list(map(file_digest, paths)) for split, paths in own.items()}
    files = local_files(name, study.raw)
    return {split: file_digest(path) for split, path in files.items()} or source_of(name).url


def _autonlp_source(study: Study) -> object:
    """The data stage has the datasets that `data` lists."""
    name = study.params.autonlp.dataset
    if name == "dpm":
        return list(map(file_digest, dpm_files(study.raw)))
    if name is None or name in study.params.data:
        return None
    return {split: file_digest(path) for split, path in local_files(name, study.raw).items()}


def _on_disk(study: Study, settings: object) -> list[str]:
    """The identities of the folders and files that any of these settings name."""
    if isinstance(settings, dict | list | tuple):
        values = [v for key, v in settings.items() if key not in _NO_PATHS] if isinstance(settings, dict) else settings
        return [each for value in values for each in _on_disk(study, value)]
    is_path = isinstance(settings, str) and settings and study.model_source(settings) != settings
    return [study.model_identity(str(settings))] if is_path else []


def _check_own(study: Study, name: str) -> None:
    """Read the user's files, so that a bad one or a bad label is one plain line before anything trains."""
    from carakit.study.data import read_own  # slow to import, and the named datasets do without it

    train = read_own(study, name)["train"]
    names = train.features["label"].names
    refuse(study.profile, unknown_labels(study.params, name, names))
    refuse(study.profile, unreachable_rates(study.params, name, Counter(names[n] for n in train["label"][:])))


def _notebook(path: Path) -> str:
    try:
        return digest([[cell["cell_type"], "".join(cell["source"])] for cell in read_json(path)["cells"]])
    except (OSError, ValueError, KeyError) as error:
        raise CarakitError(f"the notebook {path} cannot be read ({error}); restore it") from error
