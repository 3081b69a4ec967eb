"""What tables and figures share, and the report. Each table or figure is drawn by the notebook that first shows it."""

import sys
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any

from carakit.runs.notebook import Notebook
from carakit.study.works import STAGES, notebook, template


def drawing(name: str, root: Path | None = None) -> Callable[..., Any]:
    """The function of that name in a study's notebooks, or in the packaged ones if the study's do not draw it."""
    if name not in _homes():
        raise AttributeError(f"no notebook draws {name!r}")
    own = (root or template()) / "notebooks" / _homes()[name].name
    drawn = own.exists() and "drawing" in (book := Notebook(own)).tags and name in book.names()
    return Notebook(own if drawn else _homes()[name]).value(name)


@cache
def _homes() -> dict[str, Path]:
    packaged = [*(notebook(template(), stage) for stage in STAGES), template() / "notebooks/explore.ipynb"]
    return {name: path for path in packaged for name in Notebook(path).names(functions_only=True)}


def _renamed(names: dict[str, str], name: str) -> Callable[..., Any]:
    return drawing(names.get(name, name))


# The notebooks of a study from version 0.1.0 import their drawings from modules of these names.
for _module, _names in {
    "autonlp": {},
    "diagnostics": {},
    "explorer": {},
    "diagram": {"draw": "diagram"},
    "defence": {"resistance": "resistance_table"},
    "plots": {"inscribed_text": "inscribed_text_plot", "trigger_rates": "trigger_rates_plot"},
}.items():
    sys.modules[f"{__name__}.{_module}"] = globals()[_module] = ModuleType(f"{__name__}.{_module}")
    vars(globals()[_module])["__getattr__"] = partial(_renamed, _names)
