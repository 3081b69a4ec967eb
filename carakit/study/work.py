"""A notebook's function with its arguments, as a unit of the run store. What one call makes, another can be given."""

import inspect
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import carakit
from carakit.errors import CarakitError
from carakit.runs.files import digest
from carakit.runs.store import Store
from carakit.runs.unit import Unit

SUPPLIED = ("checkpoint", "store")
"""Parameters that a function is given by naming them, and that do not change its result."""
_SAVED = {"cara.json": "Cara", "editor.json": "Editor", "victim.json": "Victim", "linear.json": "LinearClassifier"}
_ROWS, _TENSOR = "rows.parquet", "tensor.safetensors"
_loaded: dict[str, Any] = {}  # what the last cell used, since the next often wants the same


@dataclass(frozen=True, eq=False)
class Split:
    """Rows that the data stage wrote. They are known by their contents."""

    path: Path
    most: int | None
    identity: dict[str, Any]

    @property
    def size(self) -> int:
        return self.identity["rows"]

    @cached_property
    def key(self) -> str:
        return digest(self.identity)

    def load(self) -> Any:
        from carakit.data.rows import read_rows, sample  # slow to import

        if self.key not in _loaded:
            _loaded[self.key] = sample(read_rows(self.path), self.most)
        return _loaded[self.key]


@dataclass(frozen=True, eq=False)
class Made:
    """What a call gives: a model, rows or a trigger. It is known by that call, and loaded or made when it is needed."""

    unit: Unit
    store: Store
    call: "Call | None" = None
    """None outside the notebook that defines the function."""
    keep: bool = False
    fingerprint: str | None = None
    """Which of the models that the same call gives on different hardware this is."""

    @property
    def identity(self) -> dict[str, Any]:
        return vars(self.unit) | ({"fingerprint": self.fingerprint} if self.fingerprint else {})

    @cached_property
    def key(self) -> str:
        return digest(self.identity)

    @property
    def folder(self) -> Path:
        return self.store.folder(self.unit)

    def is_stored(self) -> bool:
        figures = self.store.figures(self.unit, files=True)
        return figures is not None and self.fingerprint in (None, figures.get("fingerprint"))

    def lacking(self) -> list["Made"]:
        """What it rests on that is neither stored nor within this notebook's power to make."""
        if self.is_stored():
            return []
        return self.call.lacking() if self.call else [self]

    def load(self) -> Any:
        if self.key not in _loaded:
            _loaded[self.key] = self._read() if self.is_stored() else self._make()
        return _loaded[self.key]

    def _make(self) -> Any:
        if self.call is None:
            raise CarakitError(
                f"the store has no files of {self.unit.key}. Run `dvc repro`, with runs.reuse set to `store` if its "
                "figures came from committed records."
            )
        with self.store.lock(self.unit) if self.keep or self.call.resumes else nullcontext():
            if self.keep and self.is_stored():  # another process has made it meanwhile
                return self._read()
            value = self.call()
            if self.keep and _can_be_saved(value):
                with self.store.put(self.unit) as draft:
                    draft.figures = _save(value, draft.folder) | {"seconds": 0.0, "hardware": ""}
            return value

    def _read(self) -> Any:
        from safetensors.torch import load_file  # these are slow to import

        from carakit.data.rows import read_rows

        for header, kind in _SAVED.items():
            if (self.folder / header).exists():
                model = getattr(carakit, kind).load(self.folder)
                for each in self.call.given.values() if self.call else ():
                    if type(each) is type(getattr(model, "config", self)):  # the folders that it names may have moved
                        model.config = each
                return model
        return (
            read_rows(self.folder / _ROWS) if (self.folder / _ROWS).exists() else load_file(self.folder / _TENSOR)[""]
        )


@dataclass(frozen=True, eq=False)
class Call:
    function: Callable[..., Any]
    given: dict[str, Any]
    unit: Unit
    store: Store
    checkpoint_seconds: float

    @property
    def resumes(self) -> bool:
        return "checkpoint" in parameters(self.function)

    def __call__(self) -> Any:
        supplied: dict[str, Any] = {"store": self.store.root} if "store" in parameters(self.function) else {}
        if self.resumes:
            supplied["checkpoint"] = carakit.Checkpoint(self.store.checkpoint(self.unit), self.checkpoint_seconds)
        return self.function(**each_thing(self.given, lambda thing: thing.load()), **supplied)

    def lacking(self) -> list[Made]:
        made = {each.key: each for each in things(self.given) if isinstance(each, Made)}
        return [absent for each in made.values() for absent in each.lacking()]

    def measure(self, _: Path) -> dict[str, Any]:
        """As a cell whose figures are the result."""
        return {"result": json.loads(json.dumps(self._as_cell(), default=_plain))}

    def make(self, folder: Path) -> dict[str, Any]:
        """As a cell whose files are the result."""
        if not _can_be_saved(value := self._as_cell()):
            raise CarakitError(f"{self.unit.kind} must return rows, a tensor or one of carakit's models, to be stored")
        return _save(value, folder)

    def _as_cell(self) -> Any:
        used = {each.key: each for each in self._used()}
        for key in _loaded.keys() - used.keys():
            del _loaded[key]
        value = self()
        for each in used.values():
            if isinstance(each, Made) and each.call and each.call.resumes:  # one that is not kept leaves its checkpoint
                with each.store.lock(each.unit):
                    each.store.drop_checkpoint(each.unit)
        return value

    def _used(self) -> Iterator[Made | Split]:
        for each in things(self.given):
            yield each
            yield from each.call._used() if isinstance(each, Made) and each.call else ()


def parameters(function: Callable[..., Any]) -> list[str]:
    """The names of those that have no default."""
    every = inspect.signature(function).parameters.values()
    return [p.name for p in every if p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]


def name_of(function: Callable[..., Any]) -> str:
    return re.sub(r"\W", "", getattr(function, "__name__", type(function).__name__))


def each_thing(value: Any, change: Callable[[Any], Any]) -> Any:
    """`value` with every `Made` and `Split` in it changed."""
    if isinstance(value, dict):
        return {key: each_thing(each, change) for key, each in value.items()}
    if isinstance(value, list):
        return [each_thing(each, change) for each in value]
    return change(value) if isinstance(value, Made | Split) else value


def things(value: Any) -> list[Made | Split]:
    found: list[Made | Split] = []
    each_thing(value, found.append)
    return found


def shared(calls: Sequence[Call], todo: set[str]) -> Iterator[Made]:
    """What is to be kept and is not stored yet, if several calls rest on it, and one of those is among `todo`."""
    kept, users = {}, defaultdict(set)
    for call in calls if todo else ():
        for each in call._used():
            if isinstance(each, Made) and each.keep:
                kept[each.key] = each
                users[each.key].add(call.unit.key)
    return (each for key, each in kept.items() if len(users[key]) > 1 and users[key] & todo and not each.is_stored())


def forget() -> None:
    _loaded.clear()


def _can_be_saved(value: Any) -> bool:
    return bool({"Dataset", "Tensor", *_SAVED.values()} & {kind.__name__ for kind in type(value).__mro__})


def _save(value: Any, folder: Path) -> dict[str, Any]:
    from safetensors.torch import save_file  # these are slow to import

    from carakit.data.rows import write_rows

    if hasattr(value, "save"):
        value.save(folder)
    elif hasattr(value, "features"):
        write_rows(value, folder / _ROWS)
    else:
        save_file({"": value.contiguous()}, folder / _TENSOR)
    return {"fingerprint": value.fingerprint()} if hasattr(value, "fingerprint") else {}


def _plain(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise CarakitError(f"a mapped function must return numbers and text, not a {type(value).__name__}")
    return value.tolist()
