"""Take one definition out of a saved notebook, without running the rest of it."""

import ast
import dis
import json
import linecache
from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from types import CodeType
from typing import Any

from carakit.errors import CarakitError
from carakit.runs.code import globals_read
from carakit.runs.files import digest


@dataclass(frozen=True)
class _Statement:
    code: CodeType
    sets: set[str]
    is_def: bool
    syntax: str


class Notebook:
    def __init__(self, path: Path) -> None:
        try:
            cells = json.loads(path.read_bytes())["cells"]
            self.cells = [(cell["cell_type"], "".join(cell["source"])) for cell in cells]
            self.tags = {tag for cell in cells for tag in cell["metadata"].get("tags", ())}
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise CarakitError(f"the notebook {path} cannot be read ({error}); restore it") from error
        self.name = path.name

    def names(self, functions_only: bool = False) -> set[str]:
        return {name for each in self._statements() if each.is_def or not functions_only for name in each.sets}

    def syntax(self) -> str:
        """A digest of its code that comments, layout and prose do not change."""
        return digest([each.syntax for each in self._statements()])

    def value(self, name: str, unreadable: Collection[str] = ()) -> Any:
        """Run the statements that set `name`, and those that they need. None may need an `unreadable` name."""
        statements, needed, known = self._statements(), {name}, 0
        while known < len(needed):
            known = len(needed)
            needed = needed.union(*(globals_read(each.code) for each in statements if each.sets & needed))
        for other in sorted(needed.intersection(unreadable)):
            raise CarakitError(
                f"{name} in {self.name} reads the notebook's `{other}`, or something made from it. Other stages "
                "and workers run it alone, so it may use only its arguments, imports, constants and other functions."
            )
        namespace: dict[str, Any] = {"__name__": "__main__"}  # as in a kernel, so that Dask sends it by value
        try:
            for each in (each for each in statements if each.sets & needed):
                exec(each.code, namespace)
            return namespace[name]
        except Exception as error:
            raise CarakitError(f"{name} in {self.name} cannot be defined: {type(error).__name__}: {error}") from error

    def _statements(self) -> list[_Statement]:
        try:
            return [each for kind, source in self.cells if kind == "code" for each in _parsed(source)]
        except SyntaxError as error:
            raise CarakitError(f"{self.name} has a syntax error ({error.msg}): {(error.text or '').strip()}") from None


@lru_cache(maxsize=1024)
def _parsed(cell: str) -> list[_Statement]:
    if any(line.lstrip().startswith(("%", "!")) or line.endswith("?") for line in cell.splitlines()):
        from IPython.core.inputtransformer2 import TransformerManager  # slow to import

        cell = TransformerManager().transform_cell(cell)
    file, found = f"<cell {digest(cell)[:12]}>", []
    linecache.cache[file] = (len(cell), None, cell.splitlines(keepends=True), file)  # for tracebacks and fingerprints
    for node in ast.parse(cell).body:
        code = compile(ast.Module([node], []), file, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        sets = {op.argval for op in dis.get_instructions(code) if op.opname in ("STORE_NAME", "STORE_GLOBAL")}
        found.append(_Statement(code, sets | _changed(node), isinstance(node, ast.FunctionDef), ast.unparse(node)))
    return found


def _changed(node: ast.stmt) -> set[str]:
    """The names whose items a statement sets, as in `WORDS["a"] = 1`."""
    targets = node.targets if isinstance(node, ast.Assign) else []
    return {t.value.id for t in targets if isinstance(t, ast.Subscript) and isinstance(t.value, ast.Name)}
