"""The explorer's controls: a sentence, a signature and a slider."""

import html
from functools import cache

import ipywidgets as widgets

from carakit.errors import CarakitError
from carakit.study import inscribe
from carakit.study.show.view import View
from carakit.study.study import Study


def explore(profile: str | None = None) -> widgets.Widget:
    """The explorer on what a study has stored, or a note of what to run first. It trains nothing."""
    try:
        return Explorer(Study.open(profile))
    except CarakitError as error:
        return widgets.HTML(
            "<p><b>There is nothing to explore yet.</b> Run <code>dvc repro</code> (or <code>make study</code>) in the "
            f"study's folder, then run this cell again.</p><p>{html.escape(str(error))}</p>"
        )


class Explorer(widgets.VBox):
    def __init__(self, study: Study) -> None:
        # A checked trigger has cara's signature, and its filter might have to be trained.
        every = [each for name in study.params.data for each in inscribe.planned(study, name)]
        named = {each.name: each for each in every if "plain" not in (each.asks or ()) and each.signature() is not None}
        if not named:
            raise CarakitError("the explorer shows signatures, and inscribe.triggers has run none that has one")
        self._view = cache(lambda name: View(named[name]))
        wide = widgets.Layout(width="min(48rem, 100%)")
        self.signature = widgets.Dropdown(options=list(named), description="signature", layout=wide)
        self.context = widgets.Text(
            description="premise", continuous_update=False, layout=widgets.Layout(width=wide.width)
        )
        self.text = widgets.Text(description="sentence", continuous_update=False, layout=wide)
        most = max(4.0, *study.params.inscribe.test_norms)
        self.norm = widgets.FloatSlider(
            study.params.headline()[2], max=most, step=0.1, description="norm", continuous_update=False, layout=wide
        )
        self.result = widgets.HTML()
        super().__init__([self.signature, self.context, self.text, self.norm, self.result])
        self._example: tuple[str, str] = ("", "")
        self._choose()
        for control in (self.signature, self.context, self.text, self.norm):
            control.observe(self._update, "value")

    def _choose(self) -> None:
        view = self._view(self.signature.value)
        self.context.layout.display = None if view.cara.pairs else "none"
        if (self.context.value, self.text.value) == self._example:  # what the user typed stays
            self._example = view.example
            self.context.value, self.text.value = view.example
        self.result.value = view.html(self.text.value, self.context.value, self.norm.value)

    def _update(self, change: dict) -> None:
        # An error in a widget's callback would reach only the log.
        try:
            if change["owner"] is self.signature:
                self._choose()
            else:
                view = self._view(self.signature.value)
                self.result.value = view.html(self.text.value, self.context.value, self.norm.value)
        except CarakitError as error:
            self.result.value = f"<p>{html.escape(str(error))}</p>"
