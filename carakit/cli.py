"""The `carakit` command."""

import argparse
import re
import shlex
import sys
import warnings
from pathlib import Path

import carakit
from carakit.errors import CarakitError
from carakit.progress import say
from carakit.runs.files import writing
from carakit.study.scaffold import new_study
from carakit.study.study import Study

_NEXT = """Made a study in {folder}. With this Python environment active:

    cd {folder}
    dvc repro

That runs the demo on the bundled reviews, and writes figures/demo/report.html.
For your own data, set `profile: own` in params.yaml and fill in the lines marked there."""
_READING = {
    "text": "the texts' column, by name or by number from 0; guessed if not given",
    "label": "the labels' column, likewise",
    "context": "for sentence pairs, the first text's column",
    "annotator": "the column that says who gave each label",
    "item": "the column that says what they gave it to",
    "sheet": "a workbook's sheet",
    "encoding": "a text file's encoding",
    "delimiter": "a text file's delimiter",
}
_KEYWORD = re.compile(r'(\w+)=(?:"...")? in Python(?:,| or) \w+: in params.yaml')  # as the reader's errors give it


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="carakit", description="Study how readily a text classifier learns an annotator's bias."
    )
    parser.add_argument("--version", action="version", version=f"carakit {carakit.__version__}")
    commands = parser.add_subparsers(title="commands", dest="command", required=True)
    about = "lay out a fresh study: notebooks, dvc.yaml and params.yaml, with git and DVC set up"
    new = commands.add_parser("new", help=about, description=about)
    new.add_argument("folder", metavar="DIR", type=Path, help="made if need be; no file in it is ever replaced")
    about = "find biased rows and annotators in a file, and write audited.csv and report.html"
    audit = commands.add_parser("audit", help=about, description=about)
    audit.add_argument("files", metavar="FILE", nargs="+", type=Path, help="a table, or an annotation tool's export")
    audit.add_argument("--out", metavar="DIR", type=Path, required=True, help="made if need be")
    for name, what in _READING.items():
        audit.add_argument(f"--{name}", metavar="NAME", help=what)
    audit.add_argument("--concept", metavar="WORD,WORD", help="the keywords of a suspicion to test")
    audit.add_argument("--encoder", metavar="MODEL", help="a sentence encoder for the texts' language")
    about = "say what `dvc repro` would train, what that would cost, and what is missing; it trains nothing"
    plan = commands.add_parser("plan", help=about, description=about)
    about = "copy this study with every stage cut to a few steps, to try a set-up with `dvc repro`"
    rehearse = commands.add_parser("rehearse", help=about, description=about)
    rehearse.add_argument("folder", metavar="DIR", type=Path, help="a new folder")
    for each in (plan, rehearse):
        each.add_argument("--profile", metavar="NAME", help="the default is the one that params.yaml picks")
    given = parser.parse_args(argv)
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    try:
        if given.command == "audit":
            _audit(given)
        elif given.command == "plan":
            _plan(given.profile)
        elif given.command == "rehearse":
            _rehearse(given.profile, given.folder)
        else:
            notes = new_study(given.folder)
            print(_NEXT.format(folder=shlex.quote(str(given.folder))), *notes, sep="\n")
    except CarakitError as error:
        sys.exit("carakit: " + _KEYWORD.sub(r"--\1", str(error)))


def _plan(profile: str | None) -> None:
    study = Study.open(profile)
    from carakit.planning.plan import plan  # slow to import
    from carakit.study.needs import listed

    found = plan(study)
    print(f"Profile {study.profile}\n\n{found}")
    if found.missing:
        raise CarakitError(listed(found.missing))


def _rehearse(profile: str | None, folder: Path) -> None:
    study = Study.open(profile)
    from carakit.planning.rehearsal import rehearse  # slow to import

    said = f"Run `dvc repro` in {shlex.quote(str(folder))}. It tests the set-up, and its figures mean nothing."
    print(*rehearse(study, folder), said, sep="\n")


def _audit(given: argparse.Namespace) -> None:
    written = [given.out / name for name in ("audited.csv", "report.html")]
    if any(path.resolve() == file.resolve() for path in written for file in given.files):
        raise CarakitError(f"the audit would replace its own input in {given.out}; name another folder")
    rows = carakit.read(given.files, keep=True, **{name: getattr(given, name) for name in _READING})
    with writing(given.out):
        given.out.mkdir(parents=True, exist_ok=True)
    say(f"Auditing {len(rows):,} rows" + ", and their annotators" * ("annotator" in rows.column_names))
    concept = None if given.concept is None else [word.strip() for word in given.concept.split(",") if word.strip()]
    found = carakit.audit(rows, concept=concept, **{"sentence_encoder": given.encoder} if given.encoder else {})
    found.save(given.out)
    print(*found.sentences(), f"Wrote {written[0]} and {written[1]}.", sep="\n")
