"""The commands of dvc.yaml and `make study`."""

import argparse
import os
import sys
import tempfile
import warnings

from carakit.errors import CarakitError
from carakit.runs.files import atomic, remove, write_json
from carakit.study.check import write_fingerprints
from carakit.study.layout import Layout
from carakit.study.needs import why_skipped
from carakit.study.params import STAGES


def run_stage(study: Layout, stage: str) -> None:
    """A stage that is off leaves nothing of its earlier runs."""
    if skipped := why_skipped(study, stage):
        print(skipped)
    if study.params.is_on(stage) and not skipped:
        run_notebook(study, stage)
        return
    remove(study.figures / "notebooks" / study.notebook(stage).name)
    with atomic(study.output(stage)) as folder:
        write_json(folder / "runs.json", {})


def run_notebook(study: Layout, stage: str) -> None:
    """Execute a stage's notebook into figures/<profile>/notebooks/. A failure is raised as its cause."""
    # jsonschema would spend a second on this optional grammar of web addresses, which no notebook needs.
    sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
    import papermill  # slow to import
    from nbclient.exceptions import DeadKernelError
    from traitlets.config import Config

    source = study.notebook(stage)
    executed = study.figures / "notebooks" / source.name
    executed.parent.mkdir(parents=True, exist_ok=True)
    # As in JupyterLab, a notebook can import the modules beside it.
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(source.parent), os.environ.get("PYTHONPATH")]))
    with tempfile.TemporaryDirectory() as private:
        # Over TCP the kernel's messages would be open to every user of the machine.
        sockets = {"transport": "ipc", "ip": f"{private}/kernel"} if sys.platform != "win32" else {}
        try:
            papermill.execute_notebook(
                os.path.relpath(source),  # the executed copy records both
                os.path.relpath(executed),
                {"profile": study.profile},
                progress_bar=False,
                stdout_file=sys.stdout,
                stderr_file=sys.stderr,
                config=Config(KernelManager=Config(sockets)),
            )
        except papermill.PapermillExecutionError as error:
            cause = f"{error.ename}: {error.evalue}"
            where = executed.relative_to(study.root)
            raise CarakitError(f"{source.name} failed, and {where} has the traceback. The cause:\n{cause}") from None
        except DeadKernelError:
            raise CarakitError(f"the kernel of {source.name} died, most likely for lack of memory") from None


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m carakit.study", description=__doc__)
    parser.add_argument(
        "step",
        choices=["check", *STAGES, "headline"],
        help="check params.yaml and fingerprint the inputs, run a stage's notebook, or print the headline table",
    )
    parser.add_argument("--profile", help="the default is the one that params.yaml picks")
    arguments = parser.parse_args()
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    try:
        study = Layout.open(arguments.profile)
        table = study.figures / "headline.md"
        if arguments.step == "check":
            write_fingerprints(study)
        elif arguments.step in STAGES:
            run_stage(study, arguments.step)
        elif (study.figures / "manifest.json").exists():
            print("\n" + (table.read_text(encoding="utf-8") if table.exists() else ""))
            print(
                f"Start with figures/{study.profile}/report.html. Tables, figures and executed notebooks are beside it."
            )
        else:
            raise CarakitError(f"the profile {study.profile!r} has no results yet; run `make study`")
    except CarakitError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
