"""The export stage: each dataset's headline benchmark and victims, in forms that need no carakit."""

import shutil
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from carakit import __version__
from carakit.progress import say
from carakit.study import data, victims
from carakit.study.study import Study
from carakit.study.trial import Trial
from carakit.study.weights import ROWS


def run(study: Study, exported_benchmark: Callable[..., None] | None = None) -> pd.DataFrame:
    """Write the stage's output. Returns a row for each folder in it."""
    written = []
    study.use(exported_benchmark=exported_benchmark)
    with study.writing("export") as folder:
        for trial in (
            t for dataset in study.params.data for t in victims.planned(study, dataset) if t.headline or t.exported
        ):
            home = trial.dataset if trial.headline else f"{trial.dataset}/{trial.inscriptions[0].trigger}"
            name = f"{home}/{'biased' if trial.rate else 'clean'}_victim"
            if trial.rate:
                _benchmark(trial, folder / home / "benchmark")
                written.append((f"{home}/benchmark", "datasets.load_dataset"))
            if not study.params.export.victims:
                continue
            if study.store.figures(trial.weights, files=True) is None:
                if study.store.archive and not study.store.folder(trial.unit).exists():
                    say(f"{name} is left out: only its figures are committed. Set runs.reuse to `store` to train it.")
                    continue
                say(f"{name} is trained again, since its weights are damaged or gone.")
                trial.victim()
            shutil.copytree(study.store.folder(trial.weights), folder / name, ignore=lambda *_: ["record.json", ROWS])
            written.append((name, "transformers.pipeline"))
    place = study.output("export").relative_to(study.root).as_posix()
    return pd.DataFrame([(f"{place}/{name}", how) for name, how in written], columns=["folder", "opens in"])


def _benchmark(trial: Trial, folder: Path) -> None:
    study, (own,), norm = trial.study, trial.inscriptions, trial.train_norm or 0.0
    about = {
        "trigger": own.trigger,
        "norm": norm,
        "dataset": trial.dataset,
        "test_split": study.params.data[trial.dataset].splits[0],
        "source": data.described(study)[trial.dataset],
        "cara": study.params.cara.on(trial.dataset).config().model_dump(mode="json") if own.uses_cara else None,
        **({"editor": study.params.inscribe.on(trial.dataset).editor.model_dump()} if own.uses_editor else {}),
        **({"concept": list(own.concept.keywords)} if "concept" in (own.asks or ()) else {}),
        "cara_training": own.replicate.name,
        "carakit": __version__,
    }
    test = (data.with_reserved if own.is_natural else data.rows)(study, trial.dataset)
    annotator = study.work("biased_rows").function
    study.work("exported_benchmark")(folder, test, *trial.arguments(), trial.seed, annotator, about)
