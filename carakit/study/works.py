"""The functions that the notebooks define, for the stages and workers that run them away from their notebook."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from carakit.errors import SettingsError
from carakit.runs.code import fingerprint
from carakit.runs.files import read_json
from carakit.runs.notebook import Notebook

STOCK: dict[str, dict[str, str]] = read_json(Path(__file__).with_name("stock.json"))
"""By stage, the fingerprints of the functions that a key with no `code` stands for.

Stored work stays valid while these hold. Change one only together with a function whose results do not change.
"""
STAGES = tuple(STOCK)
_PER_RUN = ("study", "profile")


@dataclass(frozen=True)
class Work:
    function: Callable[..., Any]
    code: str | None
    """Its fingerprint, or None if it is the stock one."""

    @classmethod
    def of(cls, name: str, function: Callable[..., Any]) -> "Work":
        if not callable(function):
            raise SettingsError(f"the notebooks' {name} is a {type(function).__name__}, but must be a function")
        code = fingerprint(function)
        return cls(function, None if any(each.get(name) == code for each in STOCK.values()) else code)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.function(*arguments, **keywords)

    @property
    def asks_for_cara(self) -> bool:
        return not {"model", "plain"}.isdisjoint(self.parameters)

    @property
    def parameters(self) -> list[str]:
        """The names of those that have no default."""
        every = inspect.signature(self.function).parameters.values()
        return [p.name for p in every if p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]


def template() -> Path:
    """The study that `carakit new` copies. A wheel carries it, and a checkout is it."""
    packed = Path(__file__).with_name("template")
    return packed if packed.is_dir() else Path(__file__).parents[2]


def notebook(root: Path, stage: str) -> Path:
    return root / "notebooks" / f"{STAGES.index(stage) + 1:02}_{stage}.ipynb"


def home(root: Path, name: str) -> Notebook:
    """The notebook that defines `name`. For a stock function that the study lacks, that is the packaged one."""
    for stage in (stage for stage in STAGES if name in STOCK[stage]):
        if (own := notebook(root, stage)).exists() and name in Notebook(own).names(functions_only=True):
            return Notebook(own)
        return Notebook(notebook(template(), stage))
    every = sorted(root.glob("notebooks/*.ipynb"), key=lambda path: (not path.name[0].isdigit(), path))
    for found in map(Notebook, every):
        if name in found.names():
            return found
    raise SettingsError(f"no saved notebook defines {name}")


def saved(root: Path, name: str) -> Work:
    return Work.of(name, home(root, name).value(name, _PER_RUN))
