"""The AutoNLP paper's three tables, what each part buys, and the precision-recall plot."""

from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from carakit.autonlp.augment.rows import available
from carakit.data.rows import column, label_names, places_of, sample, take
from carakit.study import autonlp
from carakit.study.show import style
from carakit.study.show.formats import Table
from carakit.study.show.measured import Measured, first, where
from carakit.study.study import Study

_PUBLISHED = {
    ("the paper's stack", "dev"): (0.587, 0.578, 0.582),
    ("the paper's stack", "test"): (0.547, 0.599, 0.572),
    ("the organisers' RoBERTa", "test"): (0.393, 0.653, 0.491),
    ("the task's winner", "test"): (0.646, 0.656, 0.651),
}
_PUBLISHED_SWEEP = {0.2: 0.566, 0.22: 0.569, 0.24: 0.573, 0.26: 0.572, 0.28: 0.572, 0.3: 0.570}
_SYSTEMS = {
    "stack": "stack, by mRMR",
    "top_f1": "stack, by F1",
    "mean": "mean of all",
    "best_single": "best single learner",
    "baseline": "baseline",
}
_SCORES = {"precision": "precision", "recall": "recall", "f1": "F1"}


def numbered(found: Measured) -> dict[int, Table]:
    return {1: chosen(found), 2: scores(found), 3: sweep(found)}


def chosen(found: Measured) -> Table:
    rows = found.tables["autonlp_learners"].dropna(subset="coefficient")
    note = "Table 1: the learners that mRMR chose, with their cross-validated F1 and their weight in the stack."
    return _table(found, _learners(rows).drop(columns=["screening", "state"]), note)


def pool(found: Measured) -> Table:
    note = "Every learner. Screening is average precision after a short training, on rows rich in the rare class."
    return _table(found, _learners(found.tables["autonlp_learners"]), note)


def scores(found: Measured) -> Table:
    rows = [
        {"system": f"{row.system}: {row.models}", "split": row.split}
        | {"precision": number(row.precision), "recall": number(row.recall), "F1": ranged(row, "f1")}
        for row in found.tables["autonlp_scores"].itertuples()
        if row.system in ("stack", "baseline")
    ]
    if rows and found.study.params.autonlp.dataset == "dpm":
        rows += [
            {"system": name, "split": split} | dict(zip(_SCORES.values(), map(number, values), strict=True))
            for (name, split), values in _PUBLISHED.items()
        ]
    return _table(found, pd.DataFrame(rows), "Table 2: held-out scores, with 95% bootstrap intervals.")


def sweep(found: Measured) -> Table:
    own, stack = where(found.tables["autonlp_thresholds"], system="stack"), first(found.tables["autonlp_scores"])
    published, tuned = found.study.params.autonlp.dataset == "dpm", stack.threshold if stack else None
    shown = {round(step / 10, 2) for step in range(11)} | set(_PUBLISHED_SWEEP if published else ()) | {tuned}
    rows = [
        {"threshold": f"{row.threshold:.2f}" + " (chosen)" * (row.threshold == tuned)}
        | {title: number(getattr(row, name)) for name, title in _SCORES.items()}
        | ({"the paper's F1, on test": number(_PUBLISHED_SWEEP.get(row.threshold))} if published else {})
        for row in own[own.threshold.isin(shown)].itertuples()
    ]
    note = "Table 3: the stack's held-out scores at other thresholds. Cross-validation chose one beforehand."
    return _table(found, pd.DataFrame(rows), note)


def parts(found: Measured) -> Table:
    rows = [
        {"system": _SYSTEMS[row.system], "F1": ranged(row, "f1"), "the stack's lead": ranged(row, "stack_gain")}
        for row in found.tables["autonlp_scores"].itertuples()
    ]
    note = "Held-out F1, with 95% bootstrap intervals. Those of the lead are paired."
    return _table(found, pd.DataFrame(rows), note)


def effects(found: Measured) -> Table:
    rows = [
        {"augmenter": row.augmenter, "learners with it": row.learners, "effect": ranged(row, "effect")}
        for row in found.tables["autonlp_augmenters"].itertuples()
    ]
    note = "The screening score of learners with an augmenter, less that of the rest, with 95% intervals over learners."
    return _table(found, pd.DataFrame(rows), note)


def precision_recall(found: Measured) -> Figure:
    figure, ((axes,),) = style.panels(1, 1, 6.5, 5)
    for line, row in enumerate(found.tables["autonlp_scores"].itertuples()):
        own, look = where(found.tables["autonlp_thresholds"], system=row.system), style.line(line)
        own = own[own.recall > 0]
        marked = own.threshold.sub(row.threshold).abs().lt(1e-9).tolist()
        axes.plot(own.recall, own.precision, label=_SYSTEMS[row.system], markevery=marked, **look | {"markersize": 8})
    if not axes.lines:
        style.blank(axes)
    axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1.02), ylim=(0, 1.02))
    style.legend_above(figure)
    return style.captioned(figure, f"Held-out rows. A marker is a system's own threshold. {caption(found)}")


def augmented(study: Study, count: int = 2) -> Table | None:
    """What each of the profile's augmenters does to a few rows of the rarest class."""
    if autonlp.why_skipped(study):
        return None
    rows, config = autonlp.splits(study)["train"], autonlp.config(study)
    by_size = sorted((places_of(rows, name) for name in label_names(rows)), key=len)
    texts, others = (column(sample(take(rows, places), 16), "text") for places in (by_size[0], by_size[-1]))
    cells = []
    for each in available(config.augmenters, config.resources)[0]:
        pairs = [pair for pair in zip(texts, each(texts, 0, others), strict=True) if pair[0] != pair[1]]
        cells += [(each.title, f"{len(pairs)} of {len(texts)}", *pair) for pair in pairs[:count]]
    columns = ["augmenter", "rows changed", "original", "augmented"]
    return Table(
        pd.DataFrame(cells, columns=columns), "The first rows that each augmenter changed, of a random sample."
    )


def caption(found: Measured) -> str:
    study, about = found.study, autonlp.described(found.study)
    if about["skipped"]:
        return f"Not run in profile {study.profile}: {about['skipped']}"
    params, stack = study.params.autonlp, first(found.tables["autonlp_scores"])
    cut = f", cut to {params.skew.share:.0%} {params.skew.label}" if params.skew else ""
    score = f"F1 is that of “{about['counted'][0]}”" if len(about["counted"]) == 1 else "F1 is macro F1"
    sizes = f"{about['rows']:,} training and {stack.n:,} {stack.split} rows"
    said = f"Profile {study.profile}; {params.dataset}{cut}; {sizes}."
    return " ".join([said, f"{score}.", *about["notes"]])


def number(value: Any, digits: int = 3) -> str:
    return "" if pd.isna(value) else f"{value:.{digits}f}"


def ranged(row: Any, name: str) -> str:
    value, low, high = (number(getattr(row, name + end)) for end in ("", "_low", "_high"))
    return f"{value} ({low} to {high})" if low else value


def _learners(rows: pd.DataFrame) -> pd.DataFrame:
    cells = rows.assign(**{name: rows[name].map(number) for name in ("screening", "cv_f1", "coefficient")})
    cells = cells.assign(epochs=rows.epochs.map(lambda value: number(value, 0)), factor=rows.factor.map("{:g}".format))
    return cells.rename(columns={"cv_f1": "cross-validated F1", "factor": "sub-sampling"})


def _table(found: Measured, cells: pd.DataFrame, note: str) -> Table:
    return Table.of(cells, f"{note} {caption(found)}")
