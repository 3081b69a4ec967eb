"""The cached, resumable map that notebooks run their grids with."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd

from carakit.errors import CarakitError, SettingsError
from carakit.runs.code import fingerprint, globals_read
from carakit.runs.files import digest, identity_of, writing
from carakit.runs.unit import Unit
from carakit.settings import Settings, unknown
from carakit.study import needs, work
from carakit.study.layout import Layout
from carakit.study.work import Call, Made, Split

if TYPE_CHECKING:
    from carakit.runs.grid import Cell

Grid: TypeAlias = pd.DataFrame | Iterable[dict[str, Any]]
"""A row for each call. A function gets the columns that its parameters name. Three more are read if they are there:
`name` for the log, `cost` for the estimate of time, and `version`, which is in the key though no parameter names it."""


@dataclass(frozen=True)
class Mapper(Layout):
    costs: dict[str, dict[str, Any]] = field(default_factory=dict, repr=False, compare=False)
    """The name, time and hardware of each cell that was used, by key."""
    _identities: dict[str, str] = field(default_factory=dict, repr=False, compare=False)
    _discarded: set[str] = field(default_factory=set, repr=False, compare=False)

    def __post_init__(self) -> None:
        work.forget()

    def map(self, function: Callable[..., Any], grid: Grid) -> pd.DataFrame:
        """Call `function` for each row. It returns a dict of figures or a list of them, and each gives a result row."""
        rows = _rows(grid)
        calls = [self._call(function, row) for row in rows]
        todo = [call for call in calls if self.params.runs.reuse == "none" or self.store.figures(call.unit) is None]
        self.require([each for call in todo for each in call.lacking()])
        done = self.run([_cell(call, row, call.measure) for call, row in zip(calls, rows, strict=True)], calls)
        results = [each["result"] if isinstance(each["result"], list) else [each["result"]] for each in done]
        return pd.DataFrame([row | found for row, every in zip(rows, results, strict=True) for found in every])

    def make(self, function: Callable[..., Any], grid: Grid) -> list[Made]:
        """Call `function` for each row, and store the rows or the model that it returns.

        What a committed record knows of is not made while the records cover every cell. Once they do not, it is made,
        unless it is a trained CARA that no cell needs, or rests on one.
        """
        made, cells, calls, covered = [], {}, [], not self.wanted.exists()
        for number, row in enumerate(_rows(grid)):
            call = self._call(function, row)
            recorded = None if (self.wanted / call.unit.key).exists() else self.store.recorded(call.unit)
            made.append(each := Made(call.unit, self.store, call, True, (recorded or {}).get("fingerprint")))
            if recorded is not None and not each.is_stored() and (covered or each.fingerprint or each.lacking()):
                self._note(_cell(call, row, call.make), recorded)
                made[-1] = replace(each, call=None) if each.fingerprint else each
            elif not each.lacking():
                cells[number] = _cell(call, row, call.make, needs_files=True)
                calls.append(call)
        for number, figures in zip(cells, self.run(list(cells.values()), calls), strict=True):
            made[number] = replace(made[number], fingerprint=figures.get("fingerprint"))
        return made

    def later(self, function: Callable[..., Any], /, keep: bool = False, **row: Any) -> Made:
        """One call, put off until a cell needs its result. With `keep`, that is stored if it can be."""
        call = self._call(function, row)
        if keep and self.params.runs.reuse == "none":
            self._discard(call.unit)
        return Made(call.unit, self.store, call, bool(keep))

    def run(self, cells: Sequence["Cell"], calls: Sequence[Call] = ()) -> list[dict[str, Any]]:
        """Each cell's figures, from the store where `runs.reuse` allows it.

        What the cells' `calls` share is made first with all of this machine's threads, or they would wait for one.
        """
        from carakit.devices import keep_freed_memory  # these import torch
        from carakit.runs.executors import executor_for
        from carakit.runs.grid import run_grid

        keep_freed_memory()
        runs, store = self.params.runs, self.store
        for cell in cells if runs.reuse == "none" else ():
            self._discard(cell.unit)
        todo = {cell.unit.key for cell in cells if store.figures(cell.unit) is None}
        if self.stage and os.environ.get("DVC_STAGE") and todo:
            needs.require(self, self.stage)
        for each in work.shared(calls, todo) if runs.executor == "local" else ():
            with suppress(Exception):  # the cells that need it will fail, and the others go on
                each.load()
            work.forget()

        def on_done(cell: "Cell") -> None:
            if runs.records:
                store.publish(cell.unit, self.records)

        done = run_grid(cells, store, executor_for(runs.executor), on_done) if cells else []
        for cell, figures in zip(cells, done, strict=True):
            self._note(cell, figures)
        return done

    def require(self, lacking: list[Made]) -> None:
        """Have the next run make these, and all that they rest on, whatever the committed records say."""
        if lacking:
            with writing(self.wanted):
                self.wanted.mkdir(parents=True, exist_ok=True)
                for key in {key for each in lacking for key in _keys(each.identity)}:
                    (self.wanted / key).touch()
            raise CarakitError(
                f"this stage needs the files of {lacking[0].unit.key}, which are damaged, or which only a committed "
                "record knows of. Run `dvc repro` again, and the earlier stages will make them."
            )

    def located(self, settings: Any) -> Any:
        """With every model's folder named from the study's root, wherever a notebook runs."""
        return needs.with_models(settings, self.model_source)

    def _call(self, function: Callable[..., Any], row: dict[str, Any]) -> Call:
        name, asked = work.name_of(function), [n for n in work.parameters(function) if n not in work.SUPPLIED]
        for strange in (each for each in asked if each not in row):
            raise SettingsError(f"{name}: {unknown('parameter', strange, sorted([*row, *work.SUPPLIED]))}")
        if hasattr(function, "__code__") and "study" in globals_read(function.__code__):
            raise CarakitError(f"{name} reads the notebook's `study`; give it what it needs as columns of its grid")
        given = self.located({each: _plain(row[each]) for each in asked})
        spec = {"code": fingerprint(function), "given": _identity(given, self._model)}
        spec |= {} if (version := _plain(row.get("version"))) is None else {"version": version}
        return Call(function, given, Unit(name, spec), self.store, self.params.runs.checkpoint_seconds)

    def _model(self, source: str) -> str:
        if source not in self._identities:
            self._identities[source] = identity_of(source)
        return self._identities[source]

    def _discard(self, unit: Unit) -> None:
        if unit.key not in self._discarded:  # once, or it would undo this very run's work
            self._discarded.add(unit.key)
            self.store.discard(unit)

    def _note(self, cell: "Cell", figures: dict[str, Any]) -> None:
        self.costs[cell.unit.key] = {"name": cell.name} | {key: figures[key] for key in ("seconds", "hardware")}


def _rows(grid: Grid) -> list[dict[str, Any]]:
    return grid.to_dict("records") if isinstance(grid, pd.DataFrame) else list(grid)


def _cell(call: Call, row: dict[str, Any], run: Callable[..., Any], needs_files: bool = False) -> "Cell":
    from carakit.runs.grid import Cell

    name = f"{call.unit.kind}: {row['name']}" if "name" in row else call.unit.key
    return Cell(name, call.unit, run, needs_files, row.get("cost", 1.0))


def _plain(value: Any) -> Any:
    """A table's cell as Python has it. A missing one is None."""
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    value = value.item() if isinstance(value, np.generic) else value
    return None if value is pd.NA or (isinstance(value, float) and np.isnan(value)) else value


def _identity(value: Any, model: Callable[[str], str], key: str = "") -> Any:
    """What an argument is known by. Settings bring the version of the method that they are for."""
    if isinstance(value, dict):
        return {name: _identity(each, model, name) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_identity(each, model, key) for each in value]
    if value is None or isinstance(value, str | int | float):
        return int(value) if isinstance(value, float) and value.is_integer() else needs.with_models(value, model, key)
    if isinstance(value, Made | Split):
        return value.identity
    if isinstance(value, Settings):
        method = getattr(sys.modules[type(value).__module__], "METHOD", None)
        return {"method": method, "config": needs.with_models(value.model_dump(mode="json"), model)}
    if hasattr(value, "spec"):  # an augmenter
        return {value.name: value.spec()}
    if hasattr(value, "features"):  # rows
        return digest([value.features.to_dict(), value.to_dict()])
    return {"name": work.name_of(value), "code": fingerprint(value)}


def _keys(identity: Any) -> Iterator[str]:
    """Those of all the made things in it, however deep."""
    if isinstance(identity, dict) and {"kind", "spec"} <= identity.keys():
        yield Unit(identity["kind"], identity["spec"]).key
    for each in identity.values() if isinstance(identity, dict) else identity if isinstance(identity, list) else ():
        yield from _keys(each)
