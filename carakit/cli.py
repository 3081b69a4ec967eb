"""The `carakit` command. Each subcommand imports what it needs, so that the help answers at once."""

import argparse
import atexit
import gc
import re
import shlex
import sys
import warnings
from pathlib import Path

import carakit
from carakit.errors import CarakitError

_NEXT = """Made a study in {folder}. With this Python environment active:

    cd {folder}
    dvc repro

That runs the demo on the bundled reviews, and writes figures/demo/report.html.
For your own data, set `profile: own` in params.yaml and fill in the lines marked there."""
_READING = {
    "text": "the texts' column, by name or by number from 0; guessed if not given",
    "label": "the labels' column, likewise; give it several times if each annotator has a column",
    "context": "for sentence pairs, the first text's column",
    "annotator": "the column that says who gave each label",
    "item": "the column that says what they gave it to",
    "team": "the column that says which vendor or group each annotator belongs to",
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
    about = "find biased rows and annotators in a file, and write a report, one label an item and items to review"
    audit = commands.add_parser("audit", help=about, description=about)
    audit.add_argument("files", metavar="FILE", nargs="+", type=Path, help="a table, or an annotation tool's export")
    audit.add_argument("--out", metavar="DIR", type=Path, required=True, help="made if need be")
    for name, what in _READING.items():
        audit.add_argument(f"--{name}", metavar="NAME", help=what, action="append" if name == "label" else "store")
    audit.add_argument("--concept", metavar="WORD,WORD", help="the keywords of a suspicion to test")
    audit.add_argument("--encoder", metavar="MODEL", help="a sentence encoder; one that suits the texts if not given")
    about = "an annotator whose labels are taken as true; may be given several times"
    audit.add_argument("--trusted", metavar="NAME", action="append", default=[], help=about)
    about = "whether the labels are ratings on a scale; told from the data if not given"
    audit.add_argument("--ordered", action=argparse.BooleanOptionalAction, help=about)
    audit.add_argument("--review", metavar="N", type=int, default=200, help="items to label again; 200 if not given")
    about = "say what `dvc repro` needs, what is missing, and what its last run took; it trains nothing"
    plan = commands.add_parser("plan", help=about, description=about)
    about = "copy this study with every stage cut to a few steps, to try a set-up with `dvc repro`"
    rehearse = commands.add_parser("rehearse", help=about, description=about)
    rehearse.add_argument("folder", metavar="DIR", type=Path, help="a new folder")
    for each in (plan, rehearse):
        each.add_argument("--profile", metavar="NAME", help="the default is the one that params.yaml picks")
    given = parser.parse_args(argv)
    atexit.register(gc.freeze)  # or ending would take a second, to search the libraries for garbage
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    try:
        if given.command == "audit":
            _audit(given)
        elif given.command == "plan":
            _plan(given.profile)
        elif given.command == "rehearse":
            _rehearse(given.profile, given.folder)
        else:
            from carakit.study.scaffold import new_study

            notes = new_study(given.folder)
            print(_NEXT.format(folder=shlex.quote(str(given.folder))), *notes, sep="\n")
    except CarakitError as error:
        sys.exit("carakit: " + _KEYWORD.sub(r"--\1", str(error)))
    except KeyboardInterrupt:
        print("carakit: interrupted", file=sys.stderr)
        sys.exit(130)


def _plan(profile: str | None) -> None:
    from carakit.study.layout import Layout

    study = Layout.open(profile)
    from carakit.planning.plan import plan  # slow to import
    from carakit.study.needs import listed

    found = plan(study)
    print(f"Profile {study.profile}\n\n{found}")
    if found.missing:
        raise CarakitError(listed(found.missing))


def _rehearse(profile: str | None, folder: Path) -> None:
    from carakit.study.layout import Layout

    study = Layout.open(profile)
    from carakit.planning.rehearsal import rehearse  # slow to import

    said = f"Run `dvc repro` in {shlex.quote(str(folder))}. It tests the set-up, and its figures mean nothing."
    print(*rehearse(study, folder), said, sep="\n")


def _audit(given: argparse.Namespace) -> None:
    from carakit.runs.files import writing
    from carakit.settings import Count, checked

    written = [given.out / name for name in ("audited.csv", "report.html")]
    if any(path.resolve() == file.resolve() for path in written for file in given.files):
        raise CarakitError(f"the audit would replace its own input in {given.out}; name another folder")
    checked("--review", given.review, Count)
    columns = {name: getattr(given, name) for name in _READING}
    if given.label and len(given.label) == 1:
        columns["label"] = given.label[0]
    rows = carakit.read(given.files, keep=True, **columns)
    with writing(given.out):
        given.out.mkdir(parents=True, exist_ok=True)
    config = carakit.AuditConfig.parse({"sentence_encoder": given.encoder} if given.encoder else {})
    auditor = carakit.Auditor(rows, config, ordered=given.ordered, trusted=given.trusted)
    print(*(read := auditor.about()), sep="\n", flush=True)
    concept = None if given.concept is None else [word.strip() for word in given.concept.split(",") if word.strip()]
    found = auditor.run(concept=concept)
    paths = found.save(given.out, given.review)
    print(*found.about()[len(read) :], *found.sentences(), f"Wrote {', '.join(map(str, paths))}.", sep="\n")
