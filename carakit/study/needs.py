"""The pretrained models and the device that a study's stages need, and which of them cannot be had."""

from collections.abc import Iterator, Sequence
from functools import cache

from transformers import AutoConfig, AutoTokenizer
from transformers.utils import has_file

from carakit.autonlp.config import CAPSULE, AutoNLPConfig
from carakit.autonlp.vectors import is_missing_file
from carakit.data.rows import has_pairs
from carakit.defence.config import Reading
from carakit.devices import Device
from carakit.errors import CarakitError
from carakit.runs.executors import check_executor
from carakit.study import autonlp, data
from carakit.study.study import Study
from carakit.study.works import STAGES
from carakit.victim.config import LINEAR
from carakit.victim.pretrained import quiet

_WEIGHTS = ("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin", "pytorch_model.bin.index.json")


def models(study: Study) -> dict[str, list[str]]:
    """Each model's name in params.yaml, with the stages that load it. The data stage must have run."""
    params, found = study.params, dict[str, list[str]]()
    named = [each for dataset in params.data for each in _of_dataset(study, dataset)]
    if not autonlp.why_skipped(study):
        named += [("autonlp", name) for name in (*_of_pool(study, params.autonlp), params.autonlp.baseline.name)]
    if params.resistance.dataset in params.data:
        stack = params.resistance.config(params.autonlp)
        named += [("resistance", name) for name in _of_pool(study, stack, params.resistance.augmenters)]
    for stage, name in dict.fromkeys(named):
        if name and name not in (LINEAR, CAPSULE):
            found.setdefault(name, []).append(stage)
    return found


def missing_models(study: Study, stages: Sequence[str] = STAGES) -> list[str]:
    return [line for name, users in models(study).items() if set(users) & set(stages) for line in missing(study, name)]


def missing(study: Study, model: str) -> list[str]:
    why = why_unavailable(study.model_source(model))
    return [f"the model {model} cannot be had: {why}"] if why else []


def missing_device(study: Study) -> list[str]:
    try:
        Device.pick()
        check_executor(study.params.runs.executor)
    except CarakitError as error:
        return [str(error)]
    return []


def require(study: Study, stage: str) -> None:
    """Refuse to begin training if this stage or a later one would fail for want of a model or a device."""
    if lacking := missing_models(study, STAGES[STAGES.index(stage) :]) + missing_device(study):
        raise CarakitError(f"the {stage} stage has not begun training, since {listed(lacking)}")


def listed(lacking: list[str]) -> str:
    return "the study lacks something that it needs:" + "".join(f"\n- {line}" for line in dict.fromkeys(lacking))


@cache
def why_unavailable(source: str) -> str | None:
    """None if a model's settings, tokenizer and weights can all be had. The weights are not downloaded."""
    try:
        with quiet():
            AutoConfig.from_pretrained(source)
            AutoTokenizer.from_pretrained(source)
        return None if any(has_file(source, name) for name in _WEIGHTS) else "it has no file of weights"
    except Exception as error:  # the hub's client and each model's classes have errors of their own
        return str(error).strip().partition("\n")[0]


def _of_dataset(study: Study, dataset: str) -> Iterator[tuple[str, str | None]]:
    params, pairs = study.params, has_pairs(data.rows(study, dataset))
    asked = {name for trigger in params.triggers(dataset) for name in study.work(trigger).parameters}
    inscribing, judging, defending = (
        params.inscribe.on(dataset),
        params.controls.on(dataset),
        params.defence.on(dataset),
    )
    editor = [
        inscribing.editor.masked_model,
        inscribing.editor.sentence_encoder,
        *[inscribing.editor.pair_model] * pairs,
    ]
    for name in [inscribing.filter.name] * ("filter" in asked) + editor * ("editor" in asked):
        yield from (("inscribe", name), ("victims", name))
    yield from (("victims", each.name) for each in params.victims.models if dataset in (each.datasets or [dataset]))
    yield from (("controls", name) for name in (judging.judge.name, judging.language_model, judging.sentence_encoder))
    yield from (("defence", name) for name in of_detectors(defending, defending.detectors, pairs))
    if dataset in params.audited():
        yield from (("audit", name) for name in of_detectors(params.audit, [params.audit.detector], pairs))


def of_detectors(reading: Reading, detectors: Sequence[str], pairs: bool) -> list[str]:
    read = {
        "mixture": [reading.sentence_encoder, *[reading.pair_encoder] * pairs],
        "neighbours": [reading.sentence_encoder],
        "perplexity": [reading.language_model],
    }
    return [name for detector in detectors for name in read.get(detector, ())]


def _of_pool(study: Study, config: AutoNLPConfig, more: Sequence[str] = ()) -> list[str | None]:
    own, names = config.resources, [each.name for each in config.every_architecture]
    source = study.model_source(own.vectors)  # a file of vectors is optional: without it, its users are left out
    vectors = None if is_missing_file(source) or (study.root / source).is_file() else own.vectors
    read: dict[str, list[str | None]] = {
        CAPSULE: [vectors],
        "embedding": [None if own.counter_fitted else vectors],
        "backtranslation": [own.translate.model, own.translate_back.model],
        "checklist": [own.ner],
        "parrot": [own.parrot.model, own.adequacy],
        "pegasus": [own.pegasus.model],
    }
    return [*names, *(name for user in (*names, *config.augmenters, *more) for name in read.get(user, ()))]
