"""The study's own figures: the trigger rate and the controls, each against the signature's norm."""

from matplotlib.figure import Figure

from carakit.study.show import style, tables
from carakit.study.show.measured import Measured, bias_name, where, wilson

_TRIGGERS = ["cara", "no signature", "cara_random", "cara_checked", "cara_concept", "word", "sentence"]
_DOTTED = "Dotted grey lines are the original rows or, for similarity, unrelated ones."
_MEASURES = {
    "label_kept": "label kept",
    "distinct": "distinct",
    "looping": "looping",
    "perplexity_ratio": "perplexity ratio",
    "similarity": "similarity in meaning",
}


def trigger_rates(found: Measured) -> Figure:
    """A panel for each bias, and a line for each featured victim."""
    biases, rate = found.biases, found.study.params.headline()[0]
    figure, grid = style.panels(
        -(-len(biases) // 2), min(2, len(biases)), 7 if len(biases) == 1 else 5, 3.6, share=True
    )
    figure.set_figheight(figure.get_figheight() + 1)
    for axes in grid.flat[len(biases) :]:
        axes.set_visible(False)
    for bias, axes in zip(biases, grid.flat, strict=False):
        own = where(found.featured, **bias).sort_values("test_norm")
        lines = {"clean victim": (where(own, rate=0, trigger="cara"), style.line(3) | {"color": "0.25", "marker": "x"})}
        for number, name in enumerate(_TRIGGERS):
            rows = own[own.train_norm == 0] if name == "no signature" else where(own[own.train_norm > 0], trigger=name)
            lines[f"biased with {name}"] = (rows, style.line(number))
        for label, (rows, look) in lines.items():
            if len(rows):
                interval = rows.trigger_rate_low, rows.trigger_rate_high
                style.with_intervals(axes, rows.test_norm, rows.trigger_rate, *interval, label=label, **look)
        axes.set(title=bias_name(bias), xlabel="signature norm at test time", xticks=own.test_norm.unique())
        style.in_percent(axes)
    for axes in grid[:, 0]:
        axes.set_ylabel("inscribed rows given the target label")
    style.legend_above(figure)
    note = (
        f"Trigger rates at {rate * 100:g}% biased, with 95% intervals. Each biased victim is tested on its own "
        "trigger; the clean one and the one with no signature are tested on cara."
    )
    return style.captioned(figure, f"{note} {found.caption(found.featured)}")


def inscribed_text(found: Measured) -> Figure:
    """A row of panels for each bias, a column for each measure, and a line for each trigger."""
    figure, grid = style.panels(len(found.biases), len(_MEASURES), 2.5, 2.3, share="col")
    figure.set_figheight(figure.get_figheight() + 1)
    for bias, row in zip(found.biases, grid, strict=True):
        own = where(found.tables["inscription_quality"], **bias).sort_values("norm")
        for measure, axes in zip(_MEASURES, row, strict=True):
            axes.set_xticks(own.norm.unique())
            if own[measure].isna().all():
                style.blank(axes)
                continue
            for number, name in enumerate(_TRIGGERS):
                rows, look = where(own, trigger=name), style.line(number) | {"label": name}
                if len(rows) and measure == "label_kept":
                    interval = wilson(rows.label_kept, rows.n_judged)
                    style.with_intervals(axes, rows.norm, rows.label_kept, *interval, **look)
                elif len(rows):
                    axes.plot(rows.norm, rows[measure], **look)
        kept = where(own, trigger="cara").label_kept_original.iloc[0]
        row[0].axhline(kept, color="0.25", linestyle=":")
        row[0].set_ylabel(bias_name(bias).replace(", ", "\n", 1))
        row[3].axhline(1, color="0.25", linestyle=":")
        row[4].axhline(where(own, trigger="cara").similarity_unrelated.mean(), color="0.25", linestyle=":")
        row[4].set_ylim(0, 1)
        for axes in row[:3]:
            style.in_percent(axes)
    for axes, title in zip(grid[0], _MEASURES.values(), strict=True):
        axes.set_title(title)
    grid[0, 3].set_ylim(bottom=0)
    for axes in grid[-1]:
        axes.set_xlabel("norm")
    style.legend_above(figure)
    return style.captioned(
        figure, f"Held-out base-class rows, inscribed. Bars are 95% intervals. {_DOTTED} {tables.referees(found)}"
    )
