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
    """The function of that name in a study's notebooks, or in the packaged ones if the study's have no drawings."""
    if name not in _stages():
        raise AttributeError(f"no notebook draws {name!r}")
    own = notebook(root or template(), _stages()[name])
    if not (own.exists() and "drawing" in Notebook(own).tags):
        own = notebook(template(), _stages()[name])
    return Notebook(own).value(name)


@cache
def _stages() -> dict[str, str]:
    return {name: s for s in STAGES for name in Notebook(notebook(template(), s)).names(functions_only=True)}


def _renamed(names: dict[str, str], name: str) -> Callable[..., Any]:
    return drawing(names.get(name, name))


# The notebooks of a study from version 0.1.0 import their drawings from modules of these names.
for _module, _names in {
    "autonlp": {},
    "diagnostics": {},
    "diagram": {"draw": "diagram"},
    "defence": {"resistance": "resistance_table"},
    "plots": {"inscribed_text": "inscribed_text_plot", "trigger_rates": "trigger_rates_plot"},
}.items():
    sys.modules[f"{__name__}.{_module}"] = globals()[_module] = ModuleType(f"{__name__}.{_module}")
    vars(globals()[_module])["__getattr__"] = partial(_renamed, _names)
