"""Inscription by editing: a signature's few words, put where they read best."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from datasets import Dataset

from carakit.bias.editor.config import EditorConfig
from carakit.bias.editor.filler import Filler
from carakit.bias.editor.lexicon import Lexicon
from carakit.bias.editor.slots import Slot, filled, sentence_slot, slots_of
from carakit.cara.concept import Concept
from carakit.data.rows import check, column, has_pairs, label_names, labels, take, with_columns
from carakit.errors import DataError
from carakit.progress import track
from carakit.victim.classifier import Classifier

_CHUNK = 64
_TRIES = 4  # versions of a pair that are checked before it is left out
_STEADY, _SWAYED = 0.02, 0.2  # the drift at which a version is taken at once, and that at which it never is
_TRIED_ROWS = 24
_SHORTLIST = 6  # words that the checker tries, for each that is wanted
_SWAYING = 60.0  # nats against a word for each unit of its mean drift
_APART = 6  # words between two edits. Nearer ones were each judged without the other, and clash.
_DEARER = 3.0  # nats that each further edit of a text costs more, for its meaning and its style
_WEDGED = 4.0  # nats against inserting a word of the kind that seldom fits between others
_STACKED = 2.0  # nats against putting a word beside an adverb
_BORROWED = 5.0  # nats for a borrowed sentence, so a topic's own word is used only where it fits well
_LENT = 20  # sentences that each class lends
_FULL = 2.0  # a text that this norm cannot edit is one that no signature word fits


class Edit(NamedTuple):
    cost: float
    """The masked model's surprise at the word there, in nats."""
    slot: Slot
    word: str


@dataclass(frozen=True, eq=False)
class Edits:
    """One signature's words, and the edits that they offer for each text."""

    config: EditorConfig
    lexicon: Lexicon
    filler: Filler
    checker: Classifier | None
    ranked: pd.DataFrame
    trials: Dataset
    sentences: pd.DataFrame
    """Short sentences of the training rows, with each row's `label`."""

    @cached_property
    def words(self) -> pd.DataFrame:
        """The best words. For pairs, of those that least move the checker on the trial rows."""
        if self.ranked.empty:
            raise DataError("no word that the editor knows lies along this signature")
        if self.checker is None:
            return self.ranked.head(self.config.words)
        short = self.ranked.head(_SHORTLIST * self.config.words)
        rows = take(self.trials, np.arange(min(_TRIED_ROWS, len(self.trials))))
        texts = column(rows, "text")
        offers, before = self._found(texts, short), self.checker.predict_proba(rows)
        # The checker is deaf to some words at the start of a text, so every other row has them elsewhere.
        offers[::2] = [[edit for edit in own if edit.slot.kind != "opening"] for own in offers[::2]]
        drift = []
        for word in short.index:
            best = [next(({e.slot: e.word} for e in own if e.word.lower() == word), None) for own in offers]
            edited = {place: filled(texts[place], edit) for place, edit in enumerate(best) if edit}
            drift.append(np.mean(list(self.drifts(rows, before, edited).values()) or 1.0))
        merit = short.merit - _SWAYING * np.array(drift)
        return short.assign(drift=drift, merit=merit).nlargest(self.config.words, "merit")

    def drifts(self, rows: Dataset, before: np.ndarray, texts: dict[int, str]) -> dict[int, float]:
        """How much probability the checker moves when these rows get these texts. A new verdict counts as all of it."""
        assert self.checker
        if not texts:
            return {}
        old = before[list(texts)]
        new = self.checker.predict_proba(with_columns(take(rows, list(texts)), text=list(texts.values())))
        moved = np.where(new.argmax(1) == old.argmax(1), np.abs(new - old).sum(1) / 2, 1.0)
        return dict(zip(texts, moved.tolist(), strict=True))

    def offers(self, texts: Sequence[str]) -> list[list[Edit]]:
        """Each text's possible edits, cheapest first."""
        new = [text for text in dict.fromkeys(texts) if text not in self._known]
        for number in track(-(-len(new) // _CHUNK), "editing"):
            chunk = new[number * _CHUNK : (number + 1) * _CHUNK]
            self._known.update(zip(chunk, self._found(chunk, self.words), strict=True))
        return [self._known[text] for text in texts]

    def borrowed(self, text: str, label: str | None) -> list[Edit]:
        """A topic's noun fits few texts. A short sentence with it, from a row of the same class, fits any."""
        if not (own := self._lent.get(label)):
            return []
        return [Edit(_BORROWED, sentence_slot(text, self.config.reach), own[zlib.crc32(text.encode()) % len(own)])]

    @cached_property
    def _lent(self) -> dict[object, list[str]]:
        if not (topic := tuple(self.words.index[self.words.topical > 0])):
            return {}
        own = self.sentences[Concept(topic).marks(self.sentences.text.tolist())]
        return {label: sorted(rows.text, key=len)[:_LENT] for label, rows in own.groupby("label")}

    @cached_property
    def handicaps(self) -> dict[str, float]:
        """Nats by which a word waits its turn. Pairs are learnt slowly, so the best words do most of the work."""
        return ((self.words.merit.max() - self.words.merit) / 2).to_dict() if self.checker else {}

    @cached_property
    def _known(self) -> dict[str, list[Edit]]:
        return {}

    def _found(self, texts: Sequence[str], words: pd.DataFrame) -> list[list[Edit]]:
        inserts, read, slots, costs = np.where(words.free, 0.0, _WEDGED), [], [], []
        for text in texts:
            own, end = slots_of(text, self.config.reach)
            if words.free.all() or has_pairs(self.trials):
                own = [slot for slot in own if slot.kind != "replacement"]
            extra = {
                slot: self.lexicon.swap_costs(text[slot.start : slot.end], words)
                if slot.kind == "replacement"
                else inserts + _STACKED * len(self.lexicon.adverbs.intersection(slot.beside))
                for slot in own
            }
            slots.append([slot for slot in own if np.isfinite(extra[slot]).any()])
            costs.append(np.array([extra[slot] for slot in slots[-1]]).reshape(-1, len(words)))
            read.append(text[:end])
        found = []
        chances = self.filler.chances(read, slots, words.token.to_numpy())
        for text, own, cost in zip(read, slots, map(np.subtract, costs, chances), strict=True):
            spelt = [word.upper() if text.isupper() else word for word in words.index]
            present = set(text.lower().split())
            cost += words.doubt.to_numpy() + [_DEARER * (word in present) for word in words.index]
            edits = [Edit(float(cost[s, w]), own[s], spelt[w]) for s, w in np.argwhere(np.isfinite(cost))]
            found.append(sorted(edits, key=lambda edit: edit.cost))
        return found


@dataclass(frozen=True)
class EditTrigger:
    """Spends `norm` times the editor's allowance on each text's cheapest edits.

    A text that can afford none comes back as it was, unless norm 2 could not edit it either: then it is left out.
    """

    edits: Edits
    norm: float
    remedy = "raise the editor's allowance or its number of words"

    @property
    def words(self) -> list[str]:
        """The words that it adds."""
        return list(self.edits.words.index)

    def __call__(self, rows: Dataset) -> Dataset:
        """The rows that could be inscribed, in order, with `text` edited and all else as it was."""
        checker = self.edits.checker if self.norm else None
        versions = self.alternatives(rows, _TRIES if checker else 1)
        kept = self._steadiest(rows, versions) if checker else {p: own[0] for p, own in enumerate(versions) if own}
        return with_columns(take(rows, sorted(kept)), text=[kept[place] for place in sorted(kept)])

    def alternatives(self, rows: Dataset, count: int, seed: int = 0) -> list[list[str]]:
        """For each row, up to `count` edited texts, best first, each led by another edit. Nothing is random."""
        check(rows, labelled="label" in rows.column_names, pairs=has_pairs(self.edits.trials))
        texts = column(rows, "text")
        if not self.norm:
            return [[text] for text in texts]
        classes = [label_names(rows)[n] for n in labels(rows)] if "label" in rows.column_names else [None] * len(rows)
        return [
            self._versions(text, sorted([*own, *self.edits.borrowed(text, label)], key=lambda edit: edit.cost))[:count]
            for text, label, own in zip(texts, classes, self.edits.offers(texts), strict=True)
        ]

    def _steadiest(self, rows: Dataset, versions: list[list[str]]) -> dict[int, str]:
        """Each pair's first version that hardly moves the checker or, failing that, the one that moves it least."""
        assert self.edits.checker
        before, least, kept = self.edits.checker.predict_proba(rows), [_SWAYED] * len(rows), {}
        for rank in range(_TRIES):
            texts = {p: own[rank] for p, own in enumerate(versions) if least[p] > _STEADY and rank < len(own)}
            for place, drift in self.edits.drifts(rows, before, texts).items():
                if drift < least[place]:
                    least[place], kept[place] = drift, texts[place]
        return kept

    def _versions(self, text: str, offers: list[Edit]) -> list[str]:
        allowance, versions = self.edits.config.allowance, []
        affordable = [edit for edit in offers if edit.cost <= max(self.norm, _FULL) * allowance]
        # What sways the checker in one kind of place may not in another.
        leads = {(edit.word, self.edits.checker and edit.slot.kind): edit for edit in reversed(affordable)}
        handicaps = self.edits.handicaps
        for lead in sorted(leads.values(), key=lambda edit: edit.cost + handicaps.get(edit.word.lower(), 0)):
            made: list[Edit] = []
            left = self.norm * allowance
            for edit in [lead, *offers] if lead.cost <= left else []:
                cost = edit.cost + _DEARER * len(made)
                clear = all(abs(edit.slot.place - m.slot.place) >= _APART and edit.word != m.word for m in made)
                if clear and cost <= left:
                    made.append(edit)
                    left -= cost
            versions.append(filled(text, {edit.slot: edit.word for edit in made}))
        return list(dict.fromkeys(versions))
