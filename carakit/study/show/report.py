"""report.html: the findings, tables, figures and examples on one page that needs no other file."""

import base64
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from carakit import __version__
from carakit.study import audit, cara, cautions, controls, data, inscribe, victims
from carakit.study.show import findings, tables
from carakit.study.show.formats import Table
from carakit.study.show.measured import Measured, bias_name

_EXAMPLES, _WORDS = 6, 10
_PIXELS_AN_INCH = 105


def page(found: Measured) -> str:
    """Its figures are the PNG files that the results stage has written."""
    study, norm = found.study, found.study.params.headline()[2]

    def image(name: str, description: str) -> Markup:
        if not (path := study.figures / f"{name}.png").exists():  # `results.outputs` left it out
            return Markup()
        png = path.read_bytes()
        width = int.from_bytes(png[16:20]) * _PIXELS_AN_INCH // study.params.results.dpi  # from the PNG's header
        tag = Markup('<img src="data:image/png;base64,{}" width="{}" alt="{}">')
        return tag.format(base64.b64encode(png).decode(), width, description)

    def shown(table: Table) -> Markup:
        return Markup(f'<div class="scroll">{table._repr_html_()}</div>')

    examples = []
    for each in (each for name in study.params.data for each in inscribe.planned(study, name)):
        if (
            each.trigger in (study.params.lead(each.dataset), "cara_concept", "edit", "edit_concept")
            and not each.is_natural
        ):
            split, seed = study.params.data[each.dataset].splits[0], study.params.results.examples_seed
            by_norm = {
                n: each.rows(split, n)
                for n in sorted(study.params.inscribe.test_norms)
                if n in (0, norm)[each.uses_editor :]
            }
            examples.append(tables.examples(by_norm, _EXAMPLES, f"Drawn at random: {each.name}.", seed))
            examples.append(tables.added_words(controls.added_words(each, _WORDS), each.name))
    trials = [trial for name in study.params.data for trial in victims.planned(study, name) if trial.rate]
    used_up = [f"Warning: {trial.inscriptions[0].name}: {why}." for trial in trials for why in cautions.of_rows(trial)]
    brief = study.params.results.outputs == "brief"
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined
    )
    return environment.get_template("report.html.jinja").render(
        found=found,
        show=cache(found.show),  # the page asks whether a table is there, and then shows it
        audits=audit.findings(study),
        suspects=lambda name: found.show("suspects", name, _EXAMPLES),
        image=image,
        shown=shown,
        findings={bias_name(bias): findings.of_bias(found, bias) for bias in found.biases},
        advice=[note for name in cara.datasets(study) for note in cara.advice(study, name)]
        + list(dict.fromkeys(used_up)),
        splits=data.described(study),
        examples=examples,
        brief=brief,
        paper_tables=[] if brief else [table for table in found.show("paper_tables").values() if table.measured],
        paper_figures=found.show("figures_worth_showing"),
        version=__version__,
    )
