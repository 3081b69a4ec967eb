"""An audit's report.html: one page that needs no other file."""

from pathlib import Path
from typing import TYPE_CHECKING

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from carakit import __version__
from carakit.defence.suspicion import CAVEAT, EVERYONE

if TYPE_CHECKING:
    from carakit.defence.findings import Audit


def page(found: "Audit") -> str:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined
    )
    environment.filters["percent"] = lambda share: f"{share:.1%}" if share == share else "n/a"
    environment.filters["count"] = "{:,.0f}".format
    habits = found.habits
    if len(habits):  # those that stand out, then the busiest
        habits = habits.assign(biased=habits.annotator.isin(found.annotators.annotator))
        habits = habits.sort_values(["biased", "careless", "leans", "n"], ascending=False, kind="stable")
    slips = found.scores[found.scores.finding.isin(["noise", "suspect"])].nlargest(8, "score")
    texts = found.rows.select(slips.index)["text"][:]
    return environment.get_template("page.html.jinja").render(
        found=found,
        habits=list(habits.itertuples()),
        slips=list(zip(texts, found.labels[slips.index], slips.reads_like, strict=True)),
        caveat=CAVEAT,
        everyone=EVERYONE,
        version=__version__,
    )
