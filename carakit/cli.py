"""The `carakit` command."""

import argparse
import shlex
import sys
from pathlib import Path

from carakit import __version__
from carakit.errors import CarakitError
from carakit.study.scaffold import new_study

_NEXT = """Made a study in {folder}. With this Python environment active:

    cd {folder}
    dvc repro

That runs the demo on the bundled reviews, and writes figures/demo/report.html.
For your own data, set `profile: own` in params.yaml and fill in the lines marked there."""


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="carakit", description="Study how readily a text classifier learns an annotator's bias."
    )
    parser.add_argument("--version", action="version", version=f"carakit {__version__}")
    about = "lay out a fresh study: notebooks, dvc.yaml and params.yaml, with git and DVC set up"
    new = parser.add_subparsers(title="commands", dest="command", required=True).add_parser(
        "new", help=about, description=about
    )
    new.add_argument("folder", metavar="DIR", type=Path, help="made if need be; no file in it is ever replaced")
    folder = parser.parse_args(argv).folder
    try:
        notes = new_study(folder)
    except CarakitError as error:
        sys.exit(f"carakit: {error}")
    print(_NEXT.format(folder=shlex.quote(str(folder))), *notes, sep="\n")
