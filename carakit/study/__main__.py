"""The two steps of `make study` that are not notebooks."""

import argparse
import sys
import warnings

from carakit.errors import CarakitError
from carakit.study.check import write_fingerprints
from carakit.study.study import Study


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m carakit.study", description=__doc__)
    parser.add_argument(
        "step",
        choices=["check", "headline"],
        help="check params.yaml and fingerprint the inputs, or print the headline table",
    )
    parser.add_argument("--profile", help="the default is the one that params.yaml picks")
    arguments = parser.parse_args()
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    try:
        study = Study.open(arguments.profile)
        table = study.figures / "headline.md"
        if arguments.step == "check":
            write_fingerprints(study)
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
