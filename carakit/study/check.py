"""The first stage: refuse bad settings, and fingerprint all that each later stage reads.

DVC sees neither `$CARAKIT_DATA` nor an installed package. Given the notebooks and the source folder
themselves, it would rerun a stage for a saved cell output or a `__pycache__`. And it records its inputs as they are
when a stage ends, so each stage has `verify` confirm that they are still what was fingerprinted here.
"""

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

import carakit
from carakit.data.sources import dpm_files, local_files, source_of
from carakit.defence.config import DetectorName
from carakit.errors import CarakitError, SettingsError
from carakit.runs.files import digest, file_digest, read_json, write_json, writing
from carakit.runs.notebook import Notebook
from carakit.settings import unknown
from carakit.study import works
from carakit.study.loading import refuse, unknown_labels, unreachable_rates
from carakit.study.study import Study
from carakit.study.works import STAGES

_NO_PATHS = ("dataset", "datasets", "label")
_PRESENTATION = ("study/show/", "study/results.py")
_ALSO_READS = {
    "inscribe": ["cara"],
    "victims": ["inscribe"],
    "controls": ["inscribe"],
    "defence": ["inscribe", "victims"],
    "audit": ["data", "victims"],
    "resistance": ["inscribe", "victims", "autonlp"],
    "results": STAGES,
    "export": ["inscribe", "victims"],
}
"""The other stages whose settings and functions a stage uses."""


def write_fingerprints(study: Study) -> None:
    for name in study.params.data:
        if study.own_files(name):
            check_own(study, name)
    for stage, fingerprint in _fingerprints(study).items():
        write_json(study.output("check") / f"{stage}.json", fingerprint)
    with writing(study.figures):
        (study.figures / "notebooks").mkdir(parents=True, exist_ok=True)  # papermill will not make it


def verify(study: Study, stage: str) -> None:
    """Under DVC, refuse a stage's result if an input changed after the check, as the stage saw it or since."""
    if not os.environ.get("DVC_STAGE") or not study.output("check").exists():
        return
    now = Study.open(study.profile, study.root)
    for each in (study, now) if now.params != study.params else (study,):
        for name, fingerprint in list(_fingerprints(each).items())[: STAGES.index(stage) + 1]:
            before = read_json(study.input("check", f"{name}.json"))
            if changed := [part for part in fingerprint if fingerprint[part] != before.get(part)]:
                raise CarakitError(
                    f"the {' and '.join(changed)} of the {name} stage changed after the check stage, so {stage} "
                    "has written nothing. Run `dvc repro` again: what was trained is in the store."
                )


def _fingerprints(study: Study) -> dict[str, dict[str, Any]]:
    package, params = Path(carakit.__file__).parent, study.params
    files = [*package.rglob("*.py"), *package.rglob("*.jinja"), *package.glob("study/*.json")]
    code = {path.relative_to(package).as_posix(): file_digest(path) for path in files}
    method = {name: hashed for name, hashed in code.items() if not name.startswith(_PRESENTATION)}
    helpers = {path.name: file_digest(path) for at in ("", "notebooks/") for path in study.root.glob(f"{at}*.py")}
    judging = [params.controls.on(name) for name in params.data]
    referees = [name for each in judging for name in (each.judge.name, each.language_model, each.sentence_encoder)]
    sources = {name: _source(study, name) for name in params.data}
    extra: dict[str, dict[str, Any]] = {
        "data": {
            "sources": sources,
            "concepts": [[b.model_dump(mode="json") for b in params.natural(n)] for n in sources],
        },
        "cara": {"triggers": [params.triggers(name) for name in params.data]},
        "inscribe": {
            "models": [study.model_identity(params.inscribe.on(name).filter.name) for name in params.data]
            + _on_disk(study, [params.inscribe.on(name).editor.model_dump() for name in params.data])
        },
        "controls": {"models": [study.model_identity(model) for model in referees if model]},
        "victims": {"models": [study.model_identity(model.name) for model in params.victims.models]},
        "autonlp": {"sources": _autonlp_source(study), "models": _on_disk(study, params.autonlp.model_dump())},
        "defence": {"models": _on_disk(study, params.defence.model_dump())},
        "audit": {"sources": sources, "models": _on_disk(study, params.audit.model_dump())},
        "resistance": {"models": _on_disk(study, [params.autonlp.model_dump(), params.resistance.model_dump()])},
        "results": {"code": digest(code)},
    }
    notebooks = {stage: Notebook(works.notebook(study.root, stage)) for stage in STAGES}
    added, found = list(_added(study)), {}
    for stage in STAGES:
        reads = [stage, *_ALSO_READS.get(stage, ())]
        if params.runs.records and stage in ("victims", "controls", "defence", "resistance"):
            reads = [*STAGES[:-2]]  # they all decide whether a committed replicate is finished
        seeds = ["seeds"] * (stage not in ("data", "autonlp", "audit"))
        used = [notebooks[name] for name in reads] + [each for first, each in added if first in reads]
        found[stage] = {
            "notebook": digest([notebooks[stage].cells, [each.syntax() for each in used]]),
            "settings": digest(params.model_dump(mode="json", include={*reads, *seeds})),
            "code": digest([method, helpers]),
        } | extra.get(stage, {})
    return found


def _added(study: Study) -> Iterator[tuple[str, Notebook]]:
    """For each trigger and detector that params.yaml names: a stage that runs it, and the notebook that defines it."""
    params = study.params
    named = [("audit", "detector", params.audit.detector)]
    for dataset in params.data:
        defence = params.defence.on(dataset)
        named += [("inscribe", "trigger", name) for name in params.inscribe.on(dataset).triggers]
        named += [("defence", "trigger", name) for name in params.defended(dataset)]
        named += [("defence", "detector", name) for name in (*defence.detectors, defence.cleaner)]
    for stage, what, name in dict.fromkeys(named):
        triggers = [name for name in works.STOCK["inscribe"] if name != "trained_editor"]
        stock = triggers if what == "trigger" else list(get_args(DetectorName))
        try:
            if name not in stock:
                yield stage, works.home(study.root, name)
        except SettingsError as error:
            refuse(study.profile, iter([(stage, f"{unknown(what, name, stock)}; {error}")]))


def _source(study: Study, name: str) -> dict[str, Any] | str:
    if own := study.own_files(name):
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


def check_own(study: Study, name: str) -> None:
    """Read the user's files, so that a bad one or a bad label is one plain line before anything trains."""
    from carakit.study.data import read_own  # slow to import, and the named datasets do without it

    train = read_own(study, name)["train"]
    names = train.features["label"].names
    refuse(study.profile, unknown_labels(study.params, name, names))
    refuse(study.profile, unreachable_rates(study.params, name, Counter(names[n] for n in train["label"][:])))
