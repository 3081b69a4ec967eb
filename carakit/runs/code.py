"""A function's fingerprint: its syntax, and all that it reads from the notebook or the script around it.

Comments, docstrings, layout and the version of Python do not count. An installed library counts by name alone.
"""

import ast
import dis
import inspect
import linecache
import sys
import sysconfig
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import joblib

from carakit.errors import CarakitError
from carakit.runs.files import digest

_INSTALLED = [str(Path(__file__).parents[1]), *map(sysconfig.get_path, ("stdlib", "purelib", "platlib"))]
_NOT_MEANING = {"ctx", "kind", "type_comment", "annotation", "returns"}


def fingerprint(function: object) -> str:
    return digest(_described(function, []))[:16]


def globals_read(code: CodeType) -> set[str]:
    """The global names that this code, or any function inside it, loads."""
    names = {op.argval for op in dis.get_instructions(code) if op.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    return names.union(*(globals_read(inner) for inner in code.co_consts if isinstance(inner, CodeType)))


def _described(value: Any, above: list[int]) -> Any:
    if id(value) in above:  # a recursive function
        return above.index(id(value))
    inner = partial(_described, above=[*above, id(value)])
    if value is None or type(value) in (bool, int, float, str, bytes):
        return repr(value)
    if isinstance(value, list | tuple | set | frozenset | dict):
        items = [inner(item) for item in (value.items() if isinstance(value, dict) else value)]
        return [type(value).__name__, sorted(items, key=digest) if isinstance(value, set | frozenset) else items]
    if isinstance(value, ModuleType):
        own = _is_own(value.__name__) and value.__file__
        return _syntax(ast.parse(Path(own).read_bytes())) if own else value.__name__
    if isinstance(value, partial):
        return inner([value.func, value.args, value.keywords])
    if inspect.ismethod(value):
        return inner([value.__func__, value.__self__])
    if isinstance(value, property) or hasattr(value, "__wrapped__"):
        wrapped = inner(value.fget if isinstance(value, property) else value.__wrapped__)
        return [wrapped, _function(value, inner)] if _is_own_function(value) else wrapped
    if _is_own_function(value):
        return _function(value, inner)
    if isinstance(value, type) and _is_own(value.__module__):
        return inner([value.__bases__, dict(_members(value))])
    if hasattr(value, "__qualname__"):  # a library may move its functions among its modules
        return f"{str(getattr(value, '__module__', None)).partition('.')[0]}.{value.__qualname__}"
    if _is_own(type(value).__module__):
        return inner([type(value), getattr(value, "__dict__", None)])
    try:
        return joblib.hash(value)
    except Exception as error:
        raise CarakitError(
            f"a notebook's function reads a {type(value).__name__} that cannot be fingerprinted ({error}); "
            "make that object inside the function"
        ) from error


def _function(function: FunctionType, inner: Any) -> list[Any]:
    code, around = function.__code__, function.__globals__
    read = {name: around[name] for name in sorted(globals_read(code)) if name in around}
    read |= dict(zip(code.co_freevars, (cell.cell_contents for cell in function.__closure__ or ()), strict=True))
    return [_source(code), inner(read), inner([function.__defaults__, function.__kwdefaults__])]


def _source(code: Any) -> Any:
    if not isinstance(code, CodeType):
        return repr(code)
    found = [
        _syntax([node.args, node.body])
        for node in ast.walk(ast.parse("".join(linecache.getlines(code.co_filename))))
        if isinstance(node, ast.FunctionDef | ast.Lambda)
        and min(each.lineno for each in (node, *getattr(node, "decorator_list", ()))) == code.co_firstlineno
    ]
    return found or [code.co_code.hex(), code.co_names, list(map(_source, code.co_consts))]  # typed at a prompt


def _syntax(node: Any) -> Any:
    """`ast.dump` differs between versions of Python, which add empty fields."""
    if isinstance(node, list):
        return [_syntax(n) for n in node if not (isinstance(n, ast.Expr) and isinstance(n.value, ast.Constant))]
    if not isinstance(node, ast.AST):
        return repr(node)
    fields = {name: value for name, value in ast.iter_fields(node) if name not in _NOT_MEANING}
    return [type(node).__name__, {name: _syntax(value) for name, value in fields.items() if value not in (None, [])}]


def _members(kind: type) -> Iterator[tuple[str, Any]]:
    """Those that its author wrote. Python adds others, which hold line numbers and addresses."""
    for name, member in vars(kind).items():
        if isinstance(member, FunctionType) or not name.startswith(("__", "_abc_")):
            yield name, member


def _is_own_function(value: object) -> bool:
    return isinstance(value, FunctionType) and _is_own(value.__globals__.get("__name__", "__main__"))


def _is_own(module: str) -> bool:
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    installed = "site-packages" in file or any(Path(file).is_relative_to(folder) for folder in _INSTALLED)
    return module == "__main__" or (file.endswith(".py") and not installed)
