"""The commands of dvc.yaml and `make study`."""

import argparse
import os
import sys
import tempfile
import warnings

from carakit.errors import CarakitError
from carakit.study import works
from carakit.study.check import write_fingerprints
from carakit.study.study import Study


def run_notebook(study: Study, stage: str) -> None:
    """Execute a stage's notebook into figures/<profile>/notebooks/. A failure is raised as its cause."""
    import papermill  # slow to import
    from nbclient.exceptions import DeadKernelError
    from traitlets.config import Config

    source = works.notebook(study.root, stage)
    executed = study.figures / "notebooks" / source.name
    executed.parent.mkdir(parents=True, exist_ok=True)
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
        choices=["check", *works.STAGES, "headline"],
        help="check params.yaml and fingerprint the inputs, run a stage's notebook, or print the headline table",
    )
    parser.add_argument("--profile", help="the default is the one that params.yaml picks")
    arguments = parser.parse_args()
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    try:
        study = Study.open(arguments.profile)
        table = study.figures / "headline.md"
        if arguments.step == "check":
            write_fingerprints(study)
        elif arguments.step in works.STAGES:
            run_notebook(study, arguments.step)
        elif table.exists():
            print(f"\n{table.read_text(encoding='utf-8')}")
            print(
                f"Start with figures/{study.profile}/report.html. Tables, figures and executed notebooks are beside it."
            )
        else:
            raise CarakitError(f"the profile {study.profile!r} has no results yet; run `make study`")
    except CarakitError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
