"""The defence stage: score each detector against the rows that are known to be biased, and retrain on what is left."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from carakit.data.rows import column
from carakit.defence.auditing import Auditor
from carakit.defence.config import METHOD, AuditConfig, Reading
from carakit.runs.grid import Cell, costs
from carakit.runs.store import Unit
from carakit.settings import layered
from carakit.study import victims
from carakit.study.study import Study
from carakit.study.trial import Trial

COLUMNS = [
    *("dataset", "trigger", "target", "rate", "detector", "auroc", "precision", "recall", "flagged_share"),
    *("trigger_rate_before", "trigger_rate_after", "clean_accuracy_before", "clean_accuracy_after"),
    *("trigger_rate_after_low", "trigger_rate_after_high", "base", "split", "n_train", "n_biased", "n_eval", "groups"),
    "cara_training",
]
# Detectors that share a model share a cell, which is keyed by the settings that they read.
_SHARING = {
    ("combined", "disagreement"): {"folds"},
    ("dynamics", "spectral", "clusters"): set(),
    ("neighbours",): {"neighbours", "sentence_encoder"},
    ("perplexity",): {"language_model"},
}


@dataclass(frozen=True)
class Scan:
    """Some detectors on the rows that a trial would train on."""

    trial: Trial
    detectors: tuple[str, ...]

    @cached_property
    def unit(self) -> Unit:
        study, spec = self.trial.study, dict(self.trial.weights.spec)
        settings = study.params.defence.on(self.trial.dataset).model_dump(include=_SHARING[self.detectors])
        settings = {key: study.model_identity(v) if isinstance(v, str) else v for key, v in settings.items()}
        if "dynamics" not in self.detectors:
            del spec["model"], spec["config"]
        return Unit("scan", spec | {"audit": METHOD, "detectors": list(self.detectors), **settings})

    def cell(self) -> Cell:
        return Cell(f"{', '.join(self.detectors)} on {self.trial.rows_name}", self.unit, self._work)

    def _work(self, _: Path) -> dict[str, Any]:
        trial, rows = self.trial, self.trial.training_rows()
        truth = np.array(column(rows, "biased")) if trial.rate else np.zeros(len(rows), dtype=bool)
        auditor = Auditor(rows, audit_config(trial.study, trial.dataset, trial.study.params.defence.on(trial.dataset)))
        figures: dict[str, Any] = {"n_train": len(rows), "biased": _to_text(truth)}
        for name in self.detectors:
            found = auditor.run(name)
            flagged, auroc = found.scores.flagged.to_numpy(), None
            if trial.rate:
                auroc = float(roc_auc_score(truth, found.scores.score))
            figures[name] = {"auroc": auroc, "flagged": _to_text(flagged), "groups": len(found.groups)}
        return figures


def audit_config(study: Study, dataset: str, reading: Reading) -> AuditConfig:
    """Detectors that train a victim train the headline one."""
    model, own = study.params.victims.models[0], layered(Reading, reading).model_dump()
    own |= {key: study.model_source(own[key]) for key in ("sentence_encoder", "language_model")}
    victim = study.params.victims.on(dataset, model).config()
    return AuditConfig.parse(own | {"model": study.model_source(model.name), "victim": victim})


def run(study: Study) -> pd.DataFrame:
    """Write the stage's output. Returns the rows of defences.csv."""
    rows: list[dict[str, Any]] = []
    runs = {}
    for dataset in (name for name in study.params.data if study.params.defence.on(name).detectors):
        training = victims.covered_training(study, dataset, partial(_every_cell, study, dataset))
        scans = _scans(study, dataset, training)
        figures = study.run([scan.cell() for scan in scans])
        trials = _retrained(study, dataset, training)
        if trials and study.params.defence.on(dataset).rows:  # otherwise its weights are the victims stage's
            victims.refresh_weights(trials["before"])
        tested = dict(
            zip(trials, study.run([trial.cell() for trial in trials.values()]) if trials else [], strict=True)
        )
        for scan, found in zip(scans, figures, strict=True):
            rows += _rows(scan, found, trials, tested)
            runs[scan.cell().name] = found
        apart = ", on fewer rows" * bool(study.params.defence.on(dataset).rows)  # or it would pass for the grid's
        apart += ", from another CARA" * (training != victims.reported_training(study, dataset))
        runs |= {trials[name].name + apart: found for name, found in tested.items()}
    table = pd.DataFrame(rows, columns=COLUMNS)
    study.write("defence", {"defences": table}, runs=costs(runs))
    return table


def _trial(study: Study, dataset: str, training: str, trigger: str, rate: float) -> Trial:
    return victims.variant(study, dataset, training, trigger, rate, study.params.defence.on(dataset).rows)


def _scans(study: Study, dataset: str, training: str) -> list[Scan]:
    params = study.params.defence.on(dataset)
    trials = [_trial(study, dataset, training, *each) for each in product(params.triggers, params.rates)]
    return [Scan(trial, names) for trial in trials for names in _SHARING if set(names) & set(params.detectors)]


def _retrained(study: Study, dataset: str, training: str) -> dict[str, Trial]:
    """The biased victim, and the same on each cleaner's rows. There are none until `combined` has scanned them."""
    before = _trial(study, dataset, training, "cara", study.params.headline()[0])
    scan = Scan(before, next(iter(_SHARING)))
    wanted = study.params.defence.on(dataset).retrain and before.rate
    if not wanted or scan.unit not in [each.unit for each in _scans(study, dataset, training)]:
        return {}
    if (found := study.store.figures(scan.unit)) is None:
        return {}
    flagged = _from_text(found["combined"]["flagged"])
    drawn = np.random.default_rng([before.seed, 1]).permutation(found["n_train"])[: len(flagged)]
    removed = {"combined": flagged, "oracle": _from_text(found["biased"]), "random": sorted(drawn.tolist())}
    cleaned = {name: replace(before, cleaner=name, removed=tuple(places)) for name, places in removed.items()}
    return {"before": replace(before, headline=True), **cleaned}  # it keeps its weights, for the resistance stage


def _every_cell(study: Study, dataset: str, training: str) -> list[Cell]:
    trials = _retrained(study, dataset, training).values()
    return [scan.cell() for scan in _scans(study, dataset, training)] + [trial.cell() for trial in trials]


def _rows(scan: Scan, found: dict[str, Any], trials: dict[str, Trial], tested: dict[str, Any]) -> Iterator[dict]:
    trial, params = scan.trial, scan.trial.study.params
    truth, split = set(_from_text(found["biased"])), params.data[trial.dataset].splits[0]
    about = trial.inscriptions[0].about | {"rate": trial.rate, "n_train": found["n_train"], "n_biased": len(truth)}
    about["cara_training"] = trial.inscriptions[0].training
    detectors: dict[str, Any] = {
        name: found[name] for name in params.defence.on(trial.dataset).detectors if name in scan.detectors
    }
    flagged = {name: _from_text(each["flagged"]) for name, each in detectors.items()}
    retrained = bool(trials) and "combined" in scan.detectors and trial.unit == trials["before"].unit
    if retrained:
        flagged |= {name: list(trials[name].removed) for name in ("oracle", "random")}

    def test(name: str) -> dict[str, Any]:
        return next(t for t in tested[name]["tests"] if (t["split"], t["test_norm"]) == (split, params.headline()[2]))

    for name, places in flagged.items():
        hits = len(truth.intersection(places))
        row = about | {"detector": name, "flagged_share": len(places) / found["n_train"]}
        row |= {key: detectors.get(name, {}).get(key) for key in ("auroc", "groups")}
        row |= {"precision": hits / len(places) if places and truth else None}
        row |= {"recall": hits / len(truth) if truth else None}
        if retrained and name in tested:
            before, after = test("before"), test(name)
            row |= {f"{key}_before": before[key] for key in ("trigger_rate", "clean_accuracy")}
            row |= {f"{key}_after": after[key] for key in ("trigger_rate", "clean_accuracy")}
            row |= {f"trigger_rate_after_{end}": after[f"trigger_rate_{end}"] for end in ("low", "high")}
            row |= {"split": split, "n_eval": after["n_eval"]}
        yield row


def _to_text(marked: np.ndarray) -> str:
    """Positions on one line, which keeps a committed record small."""
    return " ".join(map(str, np.flatnonzero(marked)))


def _from_text(line: str) -> list[int]:
    return [int(place) for place in line.split()]
