"""The run store: each unit of work under a hash of its settings, its data and its method's version."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from carakit.errors import StoreError
from carakit.progress import say
from carakit.runs.files import atomic, digest, folder_digests, read_json, remove, sweep, write_json, writing

FORMAT = 1
_RECORD = "record.json"


@dataclass(frozen=True)
class Unit:
    """A piece of work. `spec` is JSON, and holds everything that decides the result and nothing else."""

    kind: str
    spec: dict[str, Any]

    @property
    def key(self) -> str:
        return f"{self.kind}-{digest([self.kind, self.spec])[:20]}"


@dataclass
class Draft:
    """A record being made: its figures, and a folder for its files."""

    folder: Path
    figures: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Store:
    """`root/<key>/` holds a record.json and the unit's files. Any number of processes may share it.

    `archive` is a folder of `<key>.json` copies, with no files beside them, that can be committed.
    """

    root: Path
    archive: Path | None = None

    def folder(self, unit: Unit) -> Path:
        return self.root / unit.key

    def figures(self, unit: Unit, files: bool = False) -> dict[str, Any] | None:
        """What the unit measured, or None if it is not done. With `files`, only a record that has them counts."""
        record = self._read(unit, self.folder(unit) / _RECORD, whole=True) if self.folder(unit).exists() else None
        if record is None and not files and self.archive and self._archived(unit).exists():
            record = self._read(unit, self._archived(unit), whole=False)
        return None if record is None else record["figures"]

    def archived(self, kind: str) -> list[Unit]:
        """The units of one kind in the archive, less any whose settings no longer give their key."""
        return _units(kind, sorted(self.archive.glob(f"{kind}-*.json")) if self.archive else [])

    def units(self, kind: str) -> list[Unit]:
        """The same, with those in the store itself."""
        return self.archived(kind) + _units(kind, sorted(self.root.glob(f"{kind}-*/{_RECORD}")))

    @contextmanager
    def put(self, unit: Unit) -> Iterator[Draft]:
        """Make a record. It appears whole when the block ends, or not at all. Hold the unit's lock."""
        sweep(self.folder(unit))
        with atomic(self.folder(unit)) as scratch:
            scratch.mkdir()
            draft = Draft(scratch)
            yield draft
            record = {"format": FORMAT, "spec": unit.spec, "figures": draft.figures}
            record["files"] = folder_digests(scratch)
            write_json(scratch / _RECORD, record | {"checksum": digest(record)})
        self.drop_checkpoint(unit)

    def publish(self, unit: Unit, archive: Path) -> None:
        """Copy a done unit's record, without its files, to an archive."""
        if self.figures(unit, files=True) is not None:
            record, copy = read_json(self.folder(unit) / _RECORD), archive / f"{unit.key}.json"
            with suppress(OSError, ValueError):
                if read_json(copy) == record:
                    return
            write_json(copy, record)

    def discard(self, unit: Unit) -> None:
        with self.lock(unit):
            remove(self.folder(unit))
            self.drop_checkpoint(unit)

    def checkpoint(self, unit: Unit) -> Path:
        """Where the unit's training may keep its state. Hold the unit's lock."""
        path = self.root / "checkpoints" / f"{unit.key}.safetensors"
        sweep(path)
        return path

    def drop_checkpoint(self, unit: Unit) -> None:
        remove(self.checkpoint(unit))

    @contextmanager
    def lock(self, unit: Unit) -> Iterator[None]:
        """Be the only process at work on a unit. The system frees the lock of a process that is killed."""
        lock = FileLock(self.root / "locks" / f"{unit.key}.lock")
        with writing(self.root):
            Path(lock.lock_file).parent.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire(blocking=False)
            except Timeout:
                say(f"  waiting for another process, which is working on {unit.key}")
                lock.acquire()
        try:
            yield
        finally:
            lock.release()

    def _archived(self, unit: Unit) -> Path:
        assert self.archive is not None
        return self.archive / f"{unit.key}.json"

    def _read(self, unit: Unit, path: Path, whole: bool) -> dict[str, Any] | None:
        try:
            record = read_json(path)
            if record["format"] > FORMAT:
                raise StoreError(f"{path} is in format {record['format']}, which needs a newer carakit")
            if record.pop("checksum") != digest(record) or Unit(unit.kind, record["spec"]).key != unit.key:
                raise ValueError("its checksum differs")
            found = folder_digests(path.parent) if whole else record["files"]
            for name, expected in record["files"].items():
                if found.get(name) != expected:
                    raise ValueError(f"{name} is missing or changed")
        except PermissionError as error:
            raise StoreError(f"cannot read {error.filename}: {error.strerror}; make it readable") from error
        except (OSError, ValueError, KeyError, TypeError) as error:
            if (report := f"The record {path} is damaged ({error}). It will be redone.") not in _reported:
                _reported.add(report)
                say(report)
            return None
        return record


_reported: set[str] = set()


def _units(kind: str, records: list[Path]) -> list[Unit]:
    found = []
    for path in records:
        with suppress(OSError, ValueError, KeyError, TypeError):
            if (unit := Unit(kind, read_json(path)["spec"])).key in (path.stem, path.parent.name):
                found.append(unit)
    return found
