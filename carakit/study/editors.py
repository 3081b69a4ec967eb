"""A replicate's editor. It takes seconds to make, so it is made when a trigger first asks for it."""

from carakit.bias.editor.config import METHOD, MODELS
from carakit.bias.editor.model import Editor
from carakit.runs.store import Unit
from carakit.study import cara, data
from carakit.study.replicates import Replicate

_last: dict[object, Editor] = {}  # it remembers the edits that it has found, which several cells want


def unit(replicate: Replicate) -> Unit:
    study, dataset = replicate.study, replicate.dataset
    config = study.params.inscribe.on(dataset).editor.model_dump()
    config |= {key: study.model_identity(config[key]) for key in MODELS if config[key]}
    rows = data.training_spec(study, dataset, study.params.cara.on(dataset).rows)
    return Unit(
        "editor", {"method": METHOD, **rows, "seed": replicate.seed, "config": config} | study.code("trained_editor")
    )


def trained(replicate: Replicate) -> Editor:
    study, own = replicate.study, unit(replicate)
    store, config = study.store, study.params.inscribe.on(replicate.dataset).editor
    located = {key: study.model_source(name) for key in MODELS if (name := getattr(config, key))}
    with store.lock(own):
        if store.figures(own, files=True) is None:
            rows, settings = cara.training_rows(study, replicate.dataset), config.model_dump() | located
            _last.clear()
            with store.put(own) as draft:
                study.work("trained_editor")(rows, replicate.seed, **settings).save(draft.folder)
    if (folder := store.folder(own)) not in _last:
        _last.clear()
        _last[folder] = Editor.load(folder)
        _last[folder].config = _last[folder].config.replace(**located)  # the study's folder may have moved
    return _last[folder]
