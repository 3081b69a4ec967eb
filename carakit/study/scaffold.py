"""`carakit new`: lay out a fresh study."""

import shutil
import subprocess
import sys
from pathlib import Path

from carakit.errors import CarakitError
from carakit.runs.files import writing

_OPTIONAL = (".gitignore", ".dvcignore")


def new_study(folder: Path) -> list[str]:
    """Copy the notebooks and settings into `folder`, and set up git and DVC. Returns notes for the user.

    No file is ever replaced. If one is in the way, nothing is written.
    """
    source = _template()
    names = ["params.yaml", "dvc.yaml", *(f"notebooks/{p.name}" for p in sorted(source.glob("notebooks/*.ipynb")))]
    files = [path for path in (folder, folder / "notebooks", folder / "data", folder / "data/raw") if path.is_file()]
    if taken := [*files, *(folder / name for name in names if _is_there(folder / name))]:
        raise CarakitError(f"{taken[0]} already exists, so nothing was written; move it, or name another folder")
    if not shutil.which("git"):
        raise CarakitError("a study needs git, which is not on the PATH; install it")
    notes = [
        f"Your {name} was kept. Compare it with {source / name}." for name in _OPTIONAL if _is_there(folder / name)
    ]
    names += [name for name in _OPTIONAL if not _is_there(folder / name)]
    with writing(folder):
        for part in ("notebooks", "data/raw"):
            (folder / part).mkdir(parents=True, exist_ok=True)
        for name in names:
            with (folder / name).open("xb") as file:
                file.write((source / name).read_bytes())

    fresh = not (folder / ".git").exists()
    if fresh:
        _run(folder, "git", "init", "--quiet")
    if not (folder / ".dvc").exists():
        _run(folder, sys.executable, "-m", "dvc", "init", "--quiet")
        _run(folder, sys.executable, "-m", "dvc", "config", "core.analytics", "false")
    if not (fresh and _committed(folder, [*names, ".dvc"])):
        notes.append("Commit the new files before you use `dvc exp run`, which starts from a commit.")
    return notes


def _template() -> Path:
    """A wheel carries a copy of the files. A checkout has the originals."""
    packed = Path(__file__).with_name("template")
    return packed if packed.is_dir() else Path(__file__).parents[2]


def _is_there(path: Path) -> bool:
    return path.exists() or path.is_symlink()


def _committed(folder: Path, names: list[str]) -> bool:
    try:
        _run(folder, "git", "add", "--", *names)
        _run(folder, "git", "commit", "--quiet", "--message", "Start a carakit study")
    except CarakitError:  # most likely, git does not know the user's name yet
        return False
    return True


def _run(folder: Path, *command: str) -> None:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        raise CarakitError(
            f"the study's files are in {folder}, but `{' '.join(command)}` failed there: {done.stderr.strip()}"
        )
