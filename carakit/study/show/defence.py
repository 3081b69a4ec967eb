"""Tables and figures of the defence study, and of whether AutoNLP resists the bias."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from carakit.settings import short
from carakit.study import victims
from carakit.study.show import style
from carakit.study.show.formats import Table
from carakit.study.show.measured import Measured, percent, where, with_interval

_CLEANERS = {"combined": "by the audit", "oracle": "by the oracle", "random": "at random"}


def detection(found: Measured) -> Table:
    rows = _detectors(found)
    cells = [
        {"dataset": row.dataset, "trigger": row.trigger, "biased": f"{row.rate * 100:g}%", "detector": row.detector}
        | {"AUROC": f"{row.auroc:.3f}", "precision": percent(row.precision), "recall": percent(row.recall)}
        | {"flagged": percent(row.flagged_share)}
        for row in rows[rows.rate > 0].itertuples()
    ]
    return Table.of(cells, f"Finding the biased rows, among all training rows. {_caption(found)}")


def false_alarms(found: Measured) -> Table:
    rows = where(_detectors(found), rate=0).drop_duplicates(["dataset", "detector"])
    cells = [
        {"dataset": row.dataset, "detector": row.detector, "flagged": percent(row.flagged_share)}
        | {"coherent groups": f"{row.groups:.0f}" if row.detector == "combined" else ""}
        for row in rows.itertuples()
    ]
    note = "Rows flagged when no bias was added. Some may be real faults of the dataset."
    return Table.of(cells, f"{note} {_caption(found)}")


def cleaning(found: Measured) -> Table:
    rows = found.tables["defences"].dropna(subset="trigger_rate_after")
    cells = [
        {"rows": f"{row.dataset} {row.split}", "removed": _CLEANERS[row.detector], "share": percent(row.flagged_share)}
        | {"of the biased rows": percent(row.recall)}
        | {"trigger rate": f"{percent(row.trigger_rate_before)} → {with_interval(row, 'trigger_rate_after')}"}
        | {"clean accuracy": f"{percent(row.clean_accuracy_before)} → {percent(row.clean_accuracy_after)}"}
        for row in rows.itertuples()
    ]
    return Table.of(cells, f"{_victim(found)} before and after cleaning, with 95% intervals. {_caption(found)}")


def defences(found: Measured) -> Figure:
    """A row of panels for each dataset: AUROC by detector, and the trigger rate after cleaning."""
    rows, rate = found.tables["defences"], found.study.params.headline()[0]
    datasets = rows.dataset.unique()
    figure, grid = style.panels(max(1, len(datasets)), 2, 4.6, 2.2)
    figure.set_figheight(figure.get_figheight() + 1.4)
    for dataset, (left, right) in zip(datasets, grid, strict=False):
        own = where(_detectors(found), dataset=dataset, rate=rate)
        names, triggers = list(own.detector.unique()), own.trigger.unique()
        for line, trigger in enumerate(triggers):
            each, look = where(own, trigger=trigger), style.line(line) | {"linestyle": "none", "markersize": 7}
            heights = each.detector.map(names.index) + (line - (len(triggers) - 1) / 2) * 0.15
            left.plot(each.auroc, heights, label=trigger, **look)
        left.axvline(0.5, color="0.25", linestyle=":")
        left.set_yticks(range(len(names)), names)
        left.set(xlim=(-0.03, 1.03), ylim=(max(1, len(names)) - 0.5, -0.5), title=f"{dataset}: AUROC")
        after = where(rows, dataset=dataset).dropna(subset="trigger_rate_after")
        right.set_title(f"{dataset}: trigger rate, by rows removed")
        if len(after):
            right.barh("none", after.trigger_rate_before.iloc[0], color="0.75")
            _bars(right, after.detector.map(_CLEANERS), after, "trigger_rate_after")
    for axes in (axes for axes in grid.flat if not axes.has_data()):
        style.blank(axes)
        axes.set(xticks=[], yticks=[])
    style.legend_above(figure, "trigger")
    note = f"At {rate * 100:g}% biased. The dotted line is chance. Cleaning is for cara, with 95% intervals."
    return style.captioned(figure, f"{note} {_caption(found)}")


def resistance(found: Measured) -> Table:
    cells = [
        {"system": row.system, "training rows": f"{row.n_train:,}", "trigger rate": with_interval(row)}
        | {"against": "" if pd.isna(row.against) else row.against, "change, in points": _change(row)}
        | {"clean accuracy": with_interval(row, "clean_accuracy")}
        for row in found.tables["resistance"].itertuples()
    ]
    return Table.of(cells, _resistance_caption(found))


def resistance_plot(found: Measured) -> Figure:
    rows = found.tables["resistance"]
    figure, ((left, right),) = style.panels(1, 2, 4.6, 2 + 0.3 * len(rows), share=True)
    figure.set_layout_engine("constrained", wspace=0.06)  # or one panel's 100% meets the other's 0%
    for axes, name in ((left, "trigger_rate"), (right, "clean_accuracy")):
        axes.set_title(name.replace("_", " "))
        if len(rows):
            _bars(axes, rows.system, rows, name)
        else:
            style.blank(axes)
    return style.captioned(figure, _resistance_caption(found))


def _bars(axes: Any, names: pd.Series, rows: pd.DataFrame, name: str) -> None:
    reach = np.abs(rows[[f"{name}_low", f"{name}_high"]].to_numpy().T - rows[name].to_numpy())
    axes.barh(names.tolist(), rows[name], xerr=reach, color=style.COLOURS[0], ecolor="0.15")
    axes.set_xlim(0, 1)
    axes.yaxis.set_inverted(True)
    axes.xaxis.set_major_formatter(lambda share, _: f"{share:.0%}")


def _detectors(found: Measured) -> pd.DataFrame:
    rows = found.tables["defences"]
    return rows[~rows.detector.isin(["oracle", "random"])]


def _change(row: Any) -> str:
    if pd.isna(row.change):
        return ""
    return f"{row.change * 100:+.1f} ({row.change_low * 100:+.1f} to {row.change_high * 100:+.1f})"


def _victim(found: Measured) -> str:
    return short(found.study.params.victims.models[0].name)


def _caption(found: Measured) -> str:
    rows = found.tables["defences"].drop_duplicates("dataset")
    used = "; ".join(f"{row.n_train:,} rows of {row.dataset}, target {row.target}" for row in rows.itertuples())
    if not used:
        return f"Not run in profile {found.study.profile}."
    return f"Profile {found.study.profile}; one seed; {used}.{_other_cara(found, rows)}"


def _other_cara(found: Measured, rows: pd.DataFrame) -> str:
    """Says why a biased victim here can differ from the headline one."""
    trainings = dict(zip(rows.dataset, rows.cara_training, strict=True))
    others = [name for name, own in trainings.items() if own != victims.reported_training(found.study, name)]
    return f" The CARA for {' and '.join(others)} is another training than the headline's." if others else ""


def _resistance_caption(found: Measured) -> str:
    note, rows = "Augmenting and stacking on biased rows.", found.tables["resistance"]
    if rows.empty:
        return f"{note} Not run in profile {found.study.profile}."
    row, stack = rows.iloc[-1], found.study.params.resistance.config(found.study.params.autonlp)
    learners = ", ".join([*(short(each.name) for each in stack.architectures), "linear"])
    over = "the test rows, and leave out the luck of training" if row.seeds == 1 else "the seeds and the test rows"
    return (
        f"{note} Every class is augmented. Intervals are 95%, by a paired bootstrap over {over}. "
        f"Profile {found.study.profile}; {row.dataset} {row.split}, target {row.target}, "
        f"{row.rate * 100:g}% biased; {'one seed' if row.seeds == 1 else f'mean of {row.seeds} seeds'}. "
        f"The victims are {_victim(found)}, and the stack draws on {learners}.{_other_cara(found, rows)}"
    )
