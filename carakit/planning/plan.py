"""`carakit plan`: what a run would need and do, before it does it."""

import io
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from carakit.autonlp.augment.rows import available
from carakit.errors import CarakitError, DataError
from carakit.planning.cells import DatasetPlan, Planned, of_autonlp
from carakit.planning.effort import H100, Machine, this_cpu
from carakit.progress import duration
from carakit.study import autonlp, data, needs
from carakit.study.check import check_own
from carakit.study.study import Study
from carakit.study.works import STAGES


@dataclass
class Plan:
    cells: list[Planned] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    models: dict[str, list[str]] = field(default_factory=dict)

    def table(self, machines: list[Machine]) -> pd.DataFrame:
        """A row for each stage that has cells, and one for all. Steps, disk and times are of the cells to do."""
        rows = []
        for stage in (*STAGES, "all"):
            if own := [cell for cell in self.cells if stage in (cell.stage, "all")]:
                efforts, done = [e for cell in own if not cell.done for e in cell.efforts], sum(c.done for c in own)
                row = {"stage": stage, "done": done, "to do": len(own) - done}
                row |= {"optimiser steps": f"{sum(each.steps for each in efforts):,}"}
                row |= {"disk": f"{sum(each.disk for each in efforts) / 1e9:.1f} GB"}
                rows.append(row | {m.name: duration(sum(each.seconds(m) for each in efforts)) for m in machines})
        return pd.DataFrame(rows)

    def __str__(self) -> str:
        machines = [this_cpu(), H100]
        basis = "; ".join(f"{machine.name} at {machine.basis}" for machine in machines)
        said = (
            f"Times count the networks' arithmetic: {basis}. They leave out loading, decoding and augmenting, and "
            "take AutoNLP at its most epochs. Disk is the weights that are kept."
        )
        table = self.table(machines).to_markdown(index=False, disable_numparse=True, stralign="right")
        return "\n\n".join([table, said] * bool(self.cells) + list(dict.fromkeys(self.notes)))


def plan(study: Study) -> Plan:
    """The data is loaded into a scratch folder, so the study's own files stay as they are."""
    found, params = Plan(), study.params
    for name in params.data:
        try:
            if study.own_files(name):
                check_own(study, name)
            with _prepared(study, name) as own:
                found.cells += DatasetPlan(own).cells()
                _add_needs(found, own)
                if params.autonlp.dataset == name:
                    found.cells += of_autonlp(own, study)
        except CarakitError as error:
            found.missing.append(str(error))
    rest = replace(study, params=params.model_copy(update={"data": {}}))
    for model in params.victims.models:  # even if their data is missing
        found.missing += needs.missing(study, model.name)
    _add_needs(found, rest)
    if why := autonlp.why_skipped(study):
        found.notes.append(f"AutoNLP is skipped: {why}")
    else:
        with redirect_stdout(io.StringIO()):  # it would say them at once
            found.notes += available(params.autonlp.augmenters, autonlp.config(study).resources)[1]
        if params.autonlp.dataset not in params.data:
            try:
                found.cells += of_autonlp(rest, study)
            except DataError as error:
                found.missing.append(str(error))
    found.missing = list(dict.fromkeys(found.missing + needs.missing_device(study)))
    return found


@contextmanager
def _prepared(study: Study, dataset: str) -> Iterator[Study]:
    with tempfile.TemporaryDirectory() as scratch:
        params = study.params.model_copy(update={"data": {dataset: study.params.data[dataset]}})
        data.prepare(own := replace(study, params=params, outputs=Path(scratch)))
        yield own


def _add_needs(found: Plan, study: Study) -> None:
    found.models |= needs.models(study)
    found.missing += needs.missing_models(study)
