"""A study: its folder, its checked settings, and the store and executor that they name."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from carakit.data.sources import data_root
from carakit.errors import CarakitError, SettingsError
from carakit.runs.executors import executor_for, keep_freed_memory
from carakit.runs.files import atomic, identity_of, write_json
from carakit.runs.store import Store
from carakit.study.loading import load_params
from carakit.study.params import Profile
from carakit.study.works import STAGES, Work, saved

if TYPE_CHECKING:
    import pandas as pd

    from carakit.runs.grid import Cell


@dataclass(frozen=True)
class Study:
    root: Path
    profile: str
    params: Profile
    _works: dict[str, Work] = field(default_factory=dict, repr=False, compare=False)
    outputs: Path | None = None
    """Where the stages write, if not in data/<profile>/."""

    @classmethod
    def open(cls, profile: str | None = None, root: str | Path = ".") -> "Study":
        """The study in `root` or a folder above it, with the profile that params.yaml picks unless one is given."""
        start = Path(root).resolve()
        for folder in (start, *start.parents):
            if (folder / "params.yaml").is_file():
                return cls(folder, *load_params(folder / "params.yaml", profile))
        raise SettingsError(f"there is no params.yaml in {start} or above it; run this inside a study")

    @property
    def raw(self) -> Path:
        """The user's data. A relative path starts at the study's root, wherever a notebook runs."""
        return self.root / data_root()

    @property
    def figures(self) -> Path:
        return self.root / "figures" / self.profile

    @property
    def records(self) -> Path:
        return self.root / "records" / self.profile

    @property
    def store(self) -> Store:
        runs = self.params.runs
        archive = self.records if runs.records and runs.reuse == "all" else None
        return Store(self.root / Path(runs.store).expanduser(), archive)

    def output(self, stage: str) -> Path:
        """The folder that a stage writes."""
        return (self.outputs or self.root / "data" / self.profile) / stage

    def use(self, **functions: Callable[..., Any] | None) -> None:
        """Take a notebook's functions as they are in its kernel, saved or not."""
        self._works.update({name: Work.of(name, each) for name, each in functions.items() if each is not None})

    def work(self, name: str) -> Work:
        """The function that `use` was given, or else the one in the saved notebooks."""
        if name not in self._works:
            self._works[name] = saved(self.root, name)
        return self._works[name]

    def code(self, *names: str) -> dict[str, dict[str, str]]:
        """For a key: the fingerprints of those of these functions that are not the stock ones."""
        edited = {name: code for name in names if (code := self.work(name).code)}
        return {"code": edited} if edited else {}

    @contextmanager
    def writing(self, stage: str) -> Iterator[Path]:
        """A folder that replaces the stage's output if the block ends well, and its inputs have not changed."""
        from carakit.study.check import verify  # which opens studies itself

        with atomic(self.output(stage)) as folder:
            folder.mkdir()
            yield folder
            verify(self, stage)

    def write(self, stage: str, tables: dict[str, "pd.DataFrame"], **documents: Any) -> None:
        """Replace a stage's folder with a Parquet file for each table, and a JSON file for each document."""
        with self.writing(stage) as folder:
            for name, table in tables.items():
                table.to_parquet(folder / f"{name}.parquet")
            for name, document in documents.items():
                write_json(folder / f"{name}.json", document)

    def input(self, stage: str, *parts: str) -> Path:
        """Something that an earlier stage wrote."""
        path = self.output(stage).joinpath(*parts)
        if not path.exists():
            raise CarakitError(f"{path.relative_to(self.root)} is missing; run `dvc repro {stage}` first")
        return path

    def own_files(self, dataset: str) -> dict[str, list[Path]]:
        """The user's files for a dataset, by split. A relative path starts at the study's root."""
        named = self.params.data[dataset].files()
        return {split: [self.root / Path(path).expanduser() for path in paths] for split, paths in named.items()}

    def model_source(self, name: str) -> str:
        """What to hand transformers for a model in params.yaml: a folder or file if there is one, or the hub name."""
        folder = self.root / Path(name).expanduser()
        return str(folder) if folder.exists() else name

    def model_identity(self, name: str) -> str:
        """What a model is known by in the store. A folder's name says nothing of its weights."""
        source = self.model_source(name)
        return identity_of(source) if Path(source).is_absolute() else name

    def run(self, cells: Sequence["Cell"], publish: bool = True) -> list[dict[str, Any]]:
        """Each cell's figures, from the store where `runs.reuse` allows it."""
        from carakit.runs.grid import run_grid  # these import torch, which checking a study does not need
        from carakit.study.needs import require

        keep_freed_memory()
        runs, store = self.params.runs, self.store
        if runs.reuse == "none":
            for cell in cells:
                store.discard(cell.unit)

        stage = os.environ.get("DVC_STAGE")
        if stage in STAGES and any(store.figures(cell.unit, cell.needs_files) is None for cell in cells):
            require(self, stage)

        def on_done(cell: "Cell") -> None:
            if publish and runs.records:
                store.publish(cell.unit, self.records)

        return run_grid(cells, store, executor_for(runs.executor), on_done)
