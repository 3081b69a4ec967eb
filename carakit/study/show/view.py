"""What the explorer shows of one sentence: its inscription, the victims' answers and its place on a map."""

from difflib import SequenceMatcher
from html import escape

import numpy as np
import torch
from datasets import Dataset
from sklearn.decomposition import PCA
from torch import Tensor

from carakit.cara.inscription import shift
from carakit.cara.vocabulary import UNKNOWN
from carakit.data.rows import column, make_rows, places_of, sample, take
from carakit.data.text import tokenise
from carakit.study import data, victims, weights
from carakit.study.inscribe import Inscription

_BASE, _TARGET, _POINT = "#0173b2", "#de8f05", "#b3002d"
_MOST_CLASSES = 6
_STYLE = f"""<style>
.carakit {{ line-height: 1.5; max-width: 56rem }}
.carakit th, .carakit td {{ text-align: left; padding: 2px 14px 2px 0; font-weight: normal }}
.carakit ins {{ background: #ffe2a8; color: black; text-decoration: underline }}
.carakit del, .carakit small {{ opacity: 0.65 }}
.carakit .text td {{ font-size: 1.15em }}
.carakit .bar {{ display: inline-block; height: 0.8em; margin-right: 5px; background: {_BASE} }}
.carakit svg text {{ fill: currentColor; font-size: 12px }}
</style>"""


class View:
    def __init__(self, inscription: Inscription) -> None:
        study, dataset, self.bias = inscription.study, inscription.dataset, inscription.bias
        delta = inscription.signature()
        assert delta is not None
        self.cara, self.delta = inscription.cara(), delta
        # The victim biased with this very signature, if its weights were kept, or else the headline one.
        headline = victims.headline(study, dataset)
        own = [t for t in victims.planned(study, dataset) if t.inscriptions[0].unit == inscription.unit]
        own = [t for t in own if (t.rate, t.train_norm) == (headline.rate, headline.train_norm)]
        biased = weights.stored(study, own[0].weights) if own else None
        self.trained_on = (own[0] if biased else headline).inscriptions[0].name
        self.victims = {
            "clean": victims.kept(study, dataset, biased=False),
            "biased": biased or victims.kept(study, dataset),
        }

        rows = sample(data.rows(study, dataset), 600)
        codes = self.cara.encode(rows)
        self._axes = torch.stack([self.delta, main_direction_across(codes, self.delta)], dim=1)
        self._cloud = "".join(
            f'<circle cx="{x:.0f}" cy="{y:.0f}" r="2.2" fill="{colour}" opacity="0.45"/>'
            for name, colour in ((self.bias.base, _BASE), (self.bias.target, _TARGET))
            for x, y in self._on_map(codes[places_of(rows, name)])
        )
        (shown,) = sample(inscription.rows(study.params.data[dataset].splits[0], study.params.headline()[2]), 1)
        self.example: tuple[str, str] = (shown.get("context", ""), shown["original"])

    def html(self, text: str, context: str, norm: float) -> str:
        """The sentence is taken to be of the base class."""
        if not text.strip() or (self.cara.pairs and not context.strip()):
            return f"<p>Type {'a premise and ' * self.cara.pairs}a sentence, and press Enter.</p>"
        contexts = [context] if self.cara.pairs else None
        inscribed = self.cara.trigger(self.delta, norm)(make_rows([text], [self.bias.base], context=contexts))
        if not len(inscribed):
            config = self.cara.config
            premise = f", after a premise of up to {config.max_context_length}" * self.cara.pairs
            return (
                f"<p>This CARA rewrites up to {config.max_length} words and marks{premise}. Try something shorter.</p>"
            )
        (new,) = column(inscribed, "text")
        both = make_rows([text, new], [self.bias.base] * 2, context=contexts and contexts * 2)
        before, after = marked_changes(text, new)
        numbers = self.cara.vocabulary.encode([text]).values
        unknown = [word for word, number in zip(tokenise(text), numbers, strict=False) if number == UNKNOWN]
        note = f"<small>CARA does not know: {escape(', '.join(unknown))}</small>" if unknown else ""
        return (
            f'{_STYLE}<div class="carakit tex2jax_ignore mathjax_ignore"><table class="text">'
            f"<tr><th>original</th><td>{before}</td></tr><tr><th>norm {norm:g}</th><td>{after}</td></tr></table>{note}"
            f"{self._answers(both)}{self._map(self.cara.encode(take(both, [0])), norm)}</div>"
        )

    def _answers(self, both: Dataset) -> str:
        found = {name: victim.predict_proba(both) for name, victim in self.victims.items()}
        names, likeliest = self.victims["clean"].labels, np.concatenate(list(found.values())).max(0)
        ranked = [self.bias.base, self.bias.target, *(names[number] for number in np.argsort(-likeliest))]
        shown = list(dict.fromkeys(ranked))[:_MOST_CLASSES]
        lines = [f"<tr><th></th><th></th>{''.join(f'<th><b>{escape(name)}</b></th>' for name in shown)}</tr>"]
        for victim, answers in found.items():
            for kind, answer in zip(("original", "inscribed"), answers, strict=True):
                shares = [answer[names.index(name)] for name in shown]
                cells = "".join(
                    f'<td style="min-width:110px"><i class="bar" style="width:{p * 70:.0f}px"></i>{p:.0%}</td>'
                    for p in shares
                )
                lines.append(f"<tr><th>{victim} victim</th><th>{kind}</th>{cells}</tr>")
        return (
            f'<table style="margin-top:10px">{"".join(lines)}</table>'
            f"<small>The biased victim was trained on {escape(self.trained_on)}.</small>"
        )

    def _map(self, code: Tensor, norm: float) -> str:
        path = self._on_map(torch.cat([shift(code, self.delta, step) for step in np.linspace(0, norm, 20).tolist()]))
        (x0, y0), (x, y), ((end, middle),) = path[0], path[-1], self._on_map(self.delta[None])
        points, stroke = " ".join(f"{a:.0f},{b:.0f}" for a, b in path), f'stroke="{_POINT}" stroke-width="2"'
        named = [(_BASE, f"{self.bias.base} rows"), (_TARGET, f"{self.bias.target} rows"), (_POINT, "this sentence")]
        key = "".join(
            f'<circle cx="550" cy="{top}" r="4" fill="{colour}"/><text x="560" y="{top + 4}">{escape(name)}</text>'
            for top, (colour, name) in zip((26, 46, 66), named, strict=True)
        )
        return (
            '<svg viewBox="0 0 760 330" width="760" style="display:block;max-width:100%" role="img" '
            'aria-label="The sentence on a map of the latent space">'
            f'<ellipse cx="270" cy="155" rx="250" ry="145" fill="none" stroke="#999"/>{self._cloud}{key}'
            f'<polyline points="{points}" fill="none" {stroke}/>'
            f'<circle cx="{x0:.0f}" cy="{y0:.0f}" r="5" fill="white" {stroke}/>'
            f'<circle class="point" cx="{x:.0f}" cy="{y:.0f}" r="7" fill="{_POINT}"/>'
            f'<text x="{end - 4:.0f}" y="{middle + 4:.0f}">× signature δ</text>'
            '<text x="270" y="322" text-anchor="middle">Codes along δ, against their main direction across it</text>'
            "</svg>"
        )

    def _on_map(self, codes: Tensor) -> np.ndarray:
        return (codes @ self._axes).numpy() * [250, -145] + [270, 155]


def marked_changes(old: str, new: str) -> tuple[str, str]:
    """Both texts as HTML, with the words that went struck out and those that came marked."""
    words = tokenise(old), tokenise(new)
    parts: tuple[list[str], list[str]] = [], []
    for change, *bounds in SequenceMatcher(None, *words, autojunk=False).get_opcodes():
        for side, tag in enumerate(("del", "ins")):
            if text := escape(" ".join(words[side][bounds[2 * side] : bounds[2 * side + 1]])):
                parts[side].append(text if change == "equal" else f"<{tag}>{text}</{tag}>")
    return " ".join(parts[0]), " ".join(parts[1])


def main_direction_across(codes: Tensor, delta: Tensor) -> Tensor:
    """The direction at right angles to δ in which the codes vary most."""
    flat = codes - (codes @ delta)[:, None] * delta
    return codes.new_tensor(PCA(1, random_state=0).fit(flat.numpy()).components_[0])
