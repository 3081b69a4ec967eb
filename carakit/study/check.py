"""The first stage: fingerprint what DVC cannot watch, so that later stages rerun only when they must.

DVC sees neither `$CARAKIT_DATA` nor an installed package. Given the notebooks and the source folder
themselves, it would rerun a stage for a saved cell output or a `__pycache__`.
"""

from collections import Counter
from pathlib import Path
from typing import Any

import carakit
from carakit.data.sources import local_files, source_of
from carakit.errors import CarakitError
from carakit.runs.files import digest, file_digest, read_json, write_json, writing
from carakit.study.loading import refuse, unknown_labels, unreachable_rates
from carakit.study.study import Study

STAGES = ("data", "cara", "inscribe", "victims", "controls", "results", "export")
_PRESENTATION = ("study/show/", "study/results.py")


def write_fingerprints(study: Study) -> None:
    package, params = Path(carakit.__file__).parent, study.params
    files = [*package.rglob("*.py"), *package.rglob("*.jinja")]
    code = {path.relative_to(package).as_posix(): file_digest(path) for path in files}
    method = digest({name: hashed for name, hashed in code.items() if not name.startswith(_PRESENTATION)})
    judging = [params.controls.on(name) for name in params.data]
    referees = [name for each in judging for name in (each.judge.name, each.language_model, each.sentence_encoder)]
    extra: dict[str, dict[str, Any]] = {
        "data": {"sources": {name: _source(study, name) for name in params.data}},
        "inscribe": {"models": [study.model_identity(params.inscribe.on(name).filter.name) for name in params.data]},
        "controls": {"models": [study.model_identity(model) for model in referees if model]},
        "victims": {"models": [study.model_identity(model.name) for model in params.victims.models]},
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
