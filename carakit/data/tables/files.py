"""From a path to bytes, and from bytes to text."""

import codecs
import gzip
import re
import zlib
from pathlib import Path

from carakit.data.tables.limits import check_size
from carakit.data.tables.table import Table
from carakit.errors import DataError, SettingsError

# UTF-32 comes first, because its mark begins with UTF-16's.
_MARKS = {
    "utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),
    "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
    "utf-8": (codecs.BOM_UTF8,),
}
_REMEDY = "save it as UTF-8, or name its encoding (encoding= in Python, encoding: in params.yaml), such as cp1251"


def load(name: str) -> bytes:
    """The contents of a file, unzipped if it is gzipped."""
    try:
        path = Path(name).expanduser()
        if path.is_dir():
            raise DataError(f"{name} is a folder; name a file in it, or a list of files")
        check_size(name, path.stat().st_size)
        with path.open("rb") as file:
            if not file.peek(2).startswith(b"\x1f\x8b"):
                return file.read()
            with gzip.open(file) as unzipped:
                # The size in a gzip trailer can be wrong, so measure first, holding nothing in memory.
                while unzipped.read(1 << 20):
                    check_size(name, unzipped.tell(), unzipped=True)
                unzipped.seek(0)
                return unzipped.read()
    except FileNotFoundError:
        raise DataError(f"there is no file {name}; check the path (the working folder is {Path.cwd()})") from None
    except (OSError, EOFError, ValueError, RuntimeError, zlib.error) as error:
        raise DataError(f"{name} cannot be read ({error}); check the path, or copy the file again") from None


def decode(data: bytes, table: Table, encoding: str | None) -> str:
    """Decode by the byte-order mark, else as `encoding`, else as UTF-8 or Windows-1252."""
    marked = next((name for name, marks in _MARKS.items() if data.startswith(marks)), None)
    known = marked or encoding or _unmarked_utf16(data)
    encoding = known or "utf-8"
    try:
        return data.decode(encoding).lstrip("\ufeff")
    except UnicodeDecodeError as error:
        line = len(re.findall(r"\r\n?|\n", data[: error.start].decode(encoding, "replace"))) + 1
    except (LookupError, ValueError):
        raise SettingsError(f"unknown encoding {encoding!r}; use a name such as utf-8 or cp1251") from None
    if known or not _is_western(data):
        raise table.broken(line, f"this is not {encoding} text; {_REMEDY}")
    text = data.decode("cp1252")
    # No test can tell Windows-1252 from its Central European and Turkish kin, but the user can at a glance.
    first = re.search(r"[^\0-\x7f]", text)
    sample = text[max(first.start() - 15, 0) : first.end() + 15] if first else ""
    table.notes.append(f"not UTF-8, so read as Windows-1252; if {sample!r} on line {line} looks wrong, {_REMEDY}")
    return text


def _unmarked_utf16(data: bytes) -> str | None:
    even, odd = data[:200:2].count(0), data[1:200:2].count(0)
    if max(even, odd) <= len(data[:200]) // 8:
        return None
    return "utf-16-be" if even > odd else "utf-16-le"


def _is_western(data: bytes) -> bool:
    """False for damaged UTF-8 and for other scripts, both of which Windows-1252 would turn into nonsense."""
    plain = data.translate(None, bytes(range(128, 256)))
    valid = data.decode("utf-8", "ignore")
    mostly_utf8 = len(valid) - len(plain) >= len(data) - len(valid.encode())
    undefined = re.search(rb"[\x81\x8d\x8f\x90\x9d]", data)
    return not (mostly_utf8 or undefined) and len(plain) > 0.6 * len(data)
