"""The paper's Figures 2 to 11: trigger rate and clean accuracy against the biased share and the norm."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from carakit.settings import short
from carakit.study.show import style
from carakit.study.show.measured import Measured, where
from carakit.study.show.paper import FAMILIES, MODELS, TITLES, Place, kind_of

_SST2, _MNLI = ("sst2", "dev", "positive", "negative"), ("mnli", "dev_matched", "entailment", "contradiction")
GRIDS = {2: (_SST2, "base"), 3: (_SST2, "large"), 4: (_MNLI, "base"), 5: (_MNLI, "large")}
GRIDS |= dict(enumerate([(rows, family) for rows in (_SST2, _MNLI) for family in FAMILIES], 6))
"""Each figure's rows, and the size or the architecture that it compares."""


def cells(found: Measured, number: int) -> pd.DataFrame:
    """The measured rows of `found.rates` that a figure shows."""
    place, bias = _subject(found, number)
    rows = where(found.rates, dataset=place.dataset, split=place.split, trigger="cara", **bias)
    rows = rows[(rows.rate == 0) | (rows.train_norm == found.study.params.headline()[1])]
    compared = GRIDS[number][1]
    wanted = {"base": {"small", "base"}}.get(compared, {compared})
    return rows[rows.model.map(lambda name: bool(wanted & set(kind_of(name)))).astype(bool)]


def worth_showing(found: Measured, number: int) -> bool:
    """With one model, a figure on size only repeats Figure 2 or 4."""
    return cells(found, number).model.nunique() >= (2 if GRIDS[number][1] in FAMILIES else 1)


def draw(found: Measured, number: int) -> Figure:
    """A column for each model. On the paper's data its own models are always there, if only as "not run"."""
    (place, bias), compared, rows = _subject(found, number), GRIDS[number][1], cells(found, number)
    papers = [name for name, kind in MODELS.items() if compared in kind and kind[1] != "small"]
    if len(rows) and place.dataset not in TITLES:
        papers = []
    models = [*(name for name in dict.fromkeys(map(short, rows.model)) if name not in papers), *papers]
    figure, grid = style.panels(2, len(models), max(3.1, 5 / len(models)), 2.9, share="row")
    shares = sorted({0.0, *rows.rate * 100}) if len(rows) else [0, 1, 5, 10]
    for model, (above, below) in zip(models, grid.T, strict=True):
        _column(rows[rows.model.map(short) == model].sort_values("rate"), above, below)
        above.set_title(model)
        below.set_xlabel("biased share of the target class (%)")
        for axes in (above, below):
            axes.set(xticks=shares, xlim=(-0.05 * (shares[-1] or 1), 1.05 * (shares[-1] or 1)))
    grid[0, 0].set_ylabel("trigger rate")
    grid[1, 0].set_ylabel("clean accuracy")
    grid[1, 0].yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    style.in_percent(grid[0, 0])
    style.in_percent(grid[1, 0], whole=rows.empty)
    if len(rows):
        grid[1, 0].set_ylim(rows.accuracy_low.min() - 0.03, min(1.01, rows.accuracy_high.max() + 0.03))
    style.legend_above(figure, "signature norm at test time")
    what = {"base": "Classifiers up to base size", "large": "Large classifiers"}.get(compared, f"{compared} by size")
    note = (
        f"Figure {number}: {what} on {place.title}, target {bias['target']}, trained at norm "
        f"{found.study.params.headline()[1]:g}. Markers are measured cells, and bars are 95% intervals."
    )
    return style.captioned(figure, f"{note} {found.caption(rows)}")


def _subject(found: Measured, number: int) -> tuple[Place, dict[str, str]]:
    dataset, split, base, target = GRIDS[number][0]
    place = Place.of(found.study, dataset, split)
    if place.dataset == dataset:
        return place, {"base": base, "target": target}
    return place, found.study.params.inscribe.biases[place.dataset][0].classes()


def _column(rows: pd.DataFrame, above: Axes, below: Axes) -> None:
    if rows.empty:
        style.blank(above)
        style.blank(below)
        return
    for number, norm in enumerate(sorted(rows.test_norm.unique(), reverse=True)):
        own = where(rows, test_norm=norm)
        look = style.line(number) | {"label": f"{norm:g}"}
        style.with_intervals(
            above, own.rate * 100, own.trigger_rate, own.trigger_rate_low, own.trigger_rate_high, **look
        )
    look = style.line(0) | {"color": "0.25"}
    style.with_intervals(below, own.rate * 100, own.clean_accuracy, own.accuracy_low, own.accuracy_high, **look)
