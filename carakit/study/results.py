"""The results stage: everything in figures/<profile>/, drawn from the tidy tables there."""

import platform
import shutil
import subprocess
from importlib.metadata import version
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from carakit.runs.files import read_json, remove, write_json, writing
from carakit.study import audit, autonlp, data
from carakit.study.check import verify
from carakit.study.params import NATURAL
from carakit.study.show import drawing, report, style
from carakit.study.show.formats import Table, read_csv, write_csv, write_text
from carakit.study.show.measured import FILES, Measured
from carakit.study.study import Study

_PACKAGES = ("carakit", "torch", "transformers", "datasets", "numpy")


def publish(study: Study) -> Measured:
    """Write the tidy tables, the metrics and the manifest. Returns the tables as they read back."""
    verify(study, "results")
    for name, rows in Measured.so_far(study, *FILES.values()).tables.items():
        write_csv(rows, study.figures / f"{name}.csv")
    found = Measured(study, {name: read_csv(study.figures / f"{name}.csv") for name in FILES})
    for name, rows in found.tables.items():
        _wanted(found, f"{name}.csv", not rows.empty)
    remove(study.figures / "audit")
    for name in audit.findings(study):
        with writing(study.figures):
            shutil.copytree(study.input("audit", name), study.figures / "audit" / name)
    write_csv(found.rates, study.figures / "mean_rates.csv")
    write_json(study.figures / "metrics.json", metrics(found))
    write_csv(curve(found), study.figures / "curve.csv")
    write_json(study.figures / "manifest.json", manifest(study))
    return found


def write_headline(found: Measured) -> Table:
    table = found.show("headline")
    write_text(table.markdown(), found.study.figures / "headline.md")
    return table


def write_controls(found: Measured) -> None:
    _write_page(found, "controls", "style_control", "inscribed_text", "latent", "concept_effect")
    _saved(found, "inscription_quality", found.show("inscribed_text_plot"), _rewrites(found))
    for name in ("natural", "tradeoff"):
        _remove(found, f"{name}.p*")
        if found.show(f"has_{name}"):
            _saved(found, name, found.show(f"{name}_plot"))


def write_plot(found: Measured) -> Figure:
    return _saved(found, "trigger_rates", found.show("trigger_rates_plot"))


def write_paper_tables(found: Measured) -> list[Table]:
    """Write Tables 1 to 13. Returns those with a measured cell."""
    return _write_tables(found, {f"table_{n:02}": table for n, table in found.show("paper_tables").items()}, True)


def write_paper_figures(found: Measured) -> list[Figure]:
    """Write Figures 1 to 11. Returns the first, and those with something to compare."""
    worth, shown = [1, *found.show("figures_worth_showing")], []
    for number in range(1, 12):
        if _wanted(found, f"figure_{number:02}.*", number in worth, numbered=True):
            figure = found.show("paper_figure", number) if number > 1 else drawing("diagram", found.study.root)()
            shown += [_saved(found, f"figure_{number:02}", figure)] * (number in worth)
    return shown


def write_autonlp(found: Measured) -> list[Table]:
    """Write the second paper's outputs. Returns its tables, if they were measured."""
    folder, measured = found.study.figures, not found.tables["autonlp_scores"].empty
    if _wanted(found, "autonlp_parts.md", measured):
        _write_page(found, "autonlp_parts", "parts", "effects", "pool")
    _saved(found, "autonlp_precision_recall", found.show("precision_recall"), measured)
    if submission := autonlp.described(found.study).get("submission"):
        write_text("".join(f"{label}\n" for label in submission), folder / "task1.txt")
    else:
        remove(folder / "task1.txt")
    return _write_tables(found, {f"autonlp_table_{n}": table for n, table in found.show("autonlp_tables").items()})


def write_defences(found: Measured) -> Figure:
    resisted, defended = (not found.tables[name].empty for name in ("resistance", "defences"))
    if _wanted(found, "resistance.md", resisted):
        _write_page(found, "resistance", "resistance_table")
    if _wanted(found, "defences.md", defended):
        _write_page(found, "defences", "cleaning", "detection", "false_alarms")
    _saved(found, "resistance", found.show("resistance_plot"), resisted)
    return _saved(found, "defences", found.show("defences"), defended)


def write_report(found: Measured) -> None:
    write_text(report.page(found), found.study.figures / "report.html")
    verify(found.study, "results")


def metrics(found: Measured) -> dict[str, dict[str, float]]:
    """For `dvc metrics`: each dataset's headline victims, on its first split, model and bias."""
    firsts = {bias["dataset"]: bias for bias in reversed(found.biases)}
    return {
        dataset: {
            f"{victim}_victim_{name}": round(getattr(row, column), 4)
            for name, column in (("trigger_rate", "trigger_rate"), ("accuracy", "clean_accuracy"))
            for victim, row in zip(("clean", "biased"), found.pair(firsts[dataset]), strict=True)
            if row
        }
        for dataset in found.study.params.data
    }


def curve(found: Measured) -> pd.DataFrame:
    """For `dvc plots`: the first dataset's headline victims at each test norm."""
    rows = []
    for norm in sorted(found.study.params.inscribe.test_norms):
        clean, biased = found.pair(found.biases[0], test_norm=norm)
        rows.append({"test_norm": norm, "clean": clean.trigger_rate, "biased": biased and biased.trigger_rate})
    return pd.DataFrame(rows)


def manifest(study: Study) -> dict[str, Any]:
    """What made these results: the commit, the settings, the data, the hardware and the time taken."""
    stages = ("victims", "controls", "autonlp", "defence", "resistance")
    runs = {name: run for stage in stages for name, run in read_json(study.input(stage, "runs.json")).items()}
    changed = _git(study, "status", "--porcelain", "--", "carakit", "notebooks", "dvc.yaml")
    return {
        "profile": study.profile,
        "commit": _git(study, "rev-parse", "HEAD"),
        "uncommitted_code": None if changed is None else bool(changed),
        "versions": {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES},
        "settings": study.params.model_dump(mode="json", exclude_unset=True, exclude={"runs"}),
        "data": data.described(study),
        "hardware": sorted({run["hardware"] for run in runs.values()}),
        "seconds": round(sum(run["seconds"] for run in runs.values())),
        "seconds_by_cell": {name: run["seconds"] for name, run in runs.items()},
    }


def _write_page(found: Measured, name: str, *tables: str) -> None:
    every = map(found.show, tables)
    write_text("\n".join(table.markdown() for table in every if table), found.study.figures / f"{name}.md")


def _write_tables(found: Measured, tables: dict[str, Table], numbered: bool = False) -> list[Table]:
    wanted = {name: table for name, table in tables.items() if _wanted(found, f"{name}.*", table.measured, numbered)}
    for name, table in wanted.items():
        table.save(found.study.figures / name)
    return [table for table in wanted.values() if table.measured]


def _saved(found: Measured, name: str, figure: Figure, measured: bool = True) -> Figure:
    params = found.study.params.results
    if _wanted(found, f"{name}.p*", measured):
        style.save(figure, found.study.figures / name, params.dpi, _wanted(found, f"{name}.pdf", True, numbered=True))
    return figure


def _wanted(found: Measured, pattern: str, measured: bool, numbered: bool = False) -> bool:
    """Whether `results.outputs` asks for these files. If not, an earlier run's are removed."""
    outputs = found.study.params.results.outputs
    if outputs == "all" or (measured and not (numbered and outputs == "brief")):
        return True
    _remove(found, pattern)
    return False


def _remove(found: Measured, pattern: str) -> None:
    for path in list(found.study.figures.glob(pattern)):
        remove(path)


def _rewrites(found: Measured) -> bool:
    return bool((found.texts.trigger != NATURAL).any())


def _git(study: Study, *arguments: str) -> str | None:
    try:
        done = subprocess.run(["git", *arguments], cwd=study.root, capture_output=True, text=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    return done.stdout.strip()
