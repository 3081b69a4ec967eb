"""The export stage: each dataset's headline benchmark and victims, in forms that need no carakit."""

import shutil
from pathlib import Path

import pandas as pd

from carakit import __version__
from carakit.bias.benchmark import export_benchmark
from carakit.progress import say
from carakit.runs.files import atomic
from carakit.study import data, victims
from carakit.study.study import Study
from carakit.study.trial import Trial


def run(study: Study) -> pd.DataFrame:
    """Write the stage's output. Returns a row for each folder in it."""
    written = []
    with atomic(study.output("export")) as folder:
        folder.mkdir()
        for trial in (t for dataset in study.params.data for t in victims.planned(study, dataset) if t.headline):
            name = f"{trial.dataset}/{'biased' if trial.rate else 'clean'}_victim"
            if trial.rate:
                _benchmark(trial, folder / trial.dataset / "benchmark")
                written.append((f"{trial.dataset}/benchmark", "datasets.load_dataset"))
            if not study.params.export.victims:
                continue
            if study.store.figures(trial.weights, files=True) is None:
                say(f"{name} is left out: the store lacks its weights. Set runs.reuse to `store` to train it.")
                continue
            shutil.copytree(study.store.folder(trial.weights), folder / name, ignore=lambda *_: ["record.json"])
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
        "cara": study.params.cara.on(trial.dataset).config().model_dump(mode="json"),
        "cara_training": own.training,
        "carakit": __version__,
    }
    train, test = data.training_rows(study, trial.dataset, trial.recipe.rows), data.rows(study, trial.dataset)
    bias = {"base": own.bias.base, "target": own.bias.target}
    export_benchmark(folder, train, test, own.trigger_at(norm), **bias, rate=trial.rate, seed=trial.seed, about=about)
