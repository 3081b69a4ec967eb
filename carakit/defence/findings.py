"""What an audit found, for a person to act on."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from datasets import Dataset

from carakit.data.rows import column, label_names, labels, take
from carakit.data.words import marked_words
from carakit.defence.annotators import COLUMNS
from carakit.defence.page import page
from carakit.defence.suspicion import CAVEAT, EVERYONE
from carakit.runs.sheets import write_csv, write_text

_WORDS, _EXAMPLES = 8, 5
_MISSED = (
    "That misses a bias on very few texts, one that covers most of a class, one that leaves no trace in the words, "
    "and one on texts whose right label the models cannot read."
)


@dataclass(frozen=True)
class Group:
    """Similar rows that share a label, and read like another class."""

    label: str
    reads_like: str
    size: int
    share: float
    """Of the rows with that label."""
    words: list[str]
    """Those that set it apart from all other rows, most telling first."""
    examples: list[str]


@dataclass(frozen=True, repr=False)
class Audit:
    rows: Dataset
    scores: pd.DataFrame
    """In row order: `score`, `flagged`, `finding`, `group` and `reads_like`."""
    seeks_groups: bool = True
    """Whether the detector can tell bias from noise."""
    notes: tuple[str, ...] = ()
    markers: Mapping[int, Sequence[str]] = field(default_factory=dict)
    """By group, the words that the detector found it by."""
    annotators: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=COLUMNS))
    """A row for each finding that an annotator departs from the others on some words."""
    habits: pd.DataFrame = field(default_factory=pd.DataFrame)
    """A row for each annotator: their care, and the label that they are readiest to give."""
    concept: pd.DataFrame | None = None
    keywords: tuple[str, ...] = ()
    """The concept's."""

    @cached_property
    def table(self) -> pd.DataFrame:
        """The user's own columns and spellings, and the verdicts. Those begin `audit_` if a name is taken."""
        own = self.rows.to_pandas().assign(label=self.labels)
        if "as_read" in own:
            own = pd.DataFrame(own.as_read.tolist())
        added = self.scores[["score", "flagged", "finding", "reads_like"]]
        while set(added) & set(own):
            added = added.add_prefix("audit_")
        return own.join(added)

    @cached_property
    def classes(self) -> pd.DataFrame:
        """By label: its rows, and those that are flagged."""
        return self.scores.flagged.groupby(self.labels).agg(rows="size", flagged="sum")

    def save(self, folder: str | Path) -> None:
        """Write audited.csv and report.html."""
        write_csv(self.table, Path(folder) / "audited.csv")
        write_text(page(self), Path(folder) / "report.html")

    @cached_property
    def cleaned(self) -> Dataset:
        """The rows that were not flagged, with all their columns."""
        return take(self.rows, np.flatnonzero(~self.scores.flagged))

    @cached_property
    def groups(self) -> list[Group]:
        """In the order of their numbers in `scores`, which is the largest first."""
        texts, own = np.array(column(self.rows, "text"), dtype=object), self.labels
        found = []
        for number, rows in self.scores[self.scores.group >= 0].groupby("group"):
            inside, label = self.scores.index.isin(rows.index), own[rows.index[0]]
            words = list(self.markers.get(number, ()))[:_WORDS]
            words = (
                words
                or marked_words(texts[inside].tolist(), texts[~inside].tolist(), signs=True).word[:_WORDS].tolist()
            )
            others = rows.reads_like[rows.reads_like != label].dropna()
            examples = list(dict.fromkeys(texts[rows.score.sort_values(ascending=False, kind="stable").index]))
            share, likely = len(rows) / (own == label).sum(), others.mode()[0] if len(others) else label
            found.append(Group(label, likely, len(rows), float(share), words, examples[:_EXAMPLES]))
        return found

    @property
    def affected(self) -> list[str]:
        """The classes that hold a group."""
        return list(dict.fromkeys(group.label for group in self.groups))

    def findings(self) -> list[tuple[str, list[str]]]:
        """Each bias in a sentence, with its examples."""
        of_groups = [
            (
                f"A coherent bias: {group.size:,} rows labelled “{group.label}” ({group.share:.1%} of that class) are "
                f"written alike, and otherwise read like “{group.reads_like}”. Their words: {_quoted(group.words)}.",
                group.examples,
            )
            for group in self.groups
        ]
        return of_groups + [
            (
                f"Annotator {row.annotator} gives “{row.label}” to {row.observed:,} of {row.n:,} texts with "
                f"{_quoted(row.words)}, where {row.expected:,.1f} are expected (adjusted p = {row.p_value:.1g}).",
                row.examples,
            )
            for row in self.annotators.itertuples()
        ]

    def remarks(self) -> list[str]:
        """All else that a reader should know, beginning with how much was flagged."""
        flagged = self.scores.flagged
        said = [f"{flagged.sum():,} of {len(self.rows):,} rows are flagged ({flagged.mean():.1%})."]
        for finding, what in (("noise", "scattered label noise, or merely hard"), ("suspect", "suspect")):
            if len(counts := pd.Series(self.labels[self.scores.finding == finding]).value_counts()):
                listed = _some([f"{count:,} “{name}”" for name, count in counts.items()])
                said.append(f"{counts.sum():,} rows are {what}: {listed}.")
        for name, row in self.classes[self.classes.flagged > self.classes.rows / 4].iterrows():
            said.append(
                f"Take care: `cleaned` lacks {row.flagged / row.rows:.0%} of the class “{name}”. Read those rows."
            )
        if not self.seeks_groups:
            said.append("This detector cannot tell bias from noise.")
        elif not self.groups:
            said.append(f"No coherent bias was found. {_MISSED}")
        return [*said, *self._on_annotators(), *self._on_concept(), *self.notes]

    def sentences(self) -> list[str]:
        """The findings in words, without examples."""
        first, *rest = self.remarks()
        return [first, *(sentence for sentence, _ in self.findings()), *rest]

    def summary(self) -> str:
        first, *rest = self.remarks()
        return "\n".join([first, *("\n    ".join([sentence, *texts]) for sentence, texts in self.findings()), *rest])

    def _on_annotators(self) -> Iterator[str]:
        if self.habits.empty:
            yield "No annotators were compared: that needs the ids of two or more."
            return
        if self.annotators.empty:
            yield (
                f"None of the {len(self.habits):,} annotators departs from the others on any word or topic. That "
                "misses a bias that they share, one on fewer than about ten texts, and one on texts that only one saw."
            )
        busiest = self.habits.sort_values("n", ascending=False, kind="stable")
        if len(careless := busiest[busiest.careless]):
            yield f"Careless, with labels that hardly follow the texts or the other votes: {_some(careless.annotator)}."
        for label, own in busiest[busiest.leans].groupby("label"):
            shares = [f"{r.annotator} ({r.observed:.0%}, against {r.expected:.0%})" for r in own.itertuples()]
            yield f"Readier than the rest to give “{label}”, on texts of every kind: {_some(shares)}."

    def _on_concept(self) -> Iterator[str]:
        if self.concept is not None:
            rows = self.concept[self.concept.annotator == EVERYONE].set_index("label")
            has, lacks = rows[rows.has_concept], rows[~rows.has_concept]
            top = has.loc[label := (has.rate - has.expected).idxmax()]
            yield (
                f"Of the {top.n:,} rows with {_quoted(self.keywords)}, {top.rate:.1%} ({top.rate_low:.1%}–"
                f"{top.rate_high:.1%}) are labelled “{label}”, against {lacks.rate[label]:.1%} of the rest. A model "
                f"that saw none of them expects {top.expected:.1%}. {CAVEAT}"
            )

    __repr__ = summary

    @cached_property
    def labels(self) -> np.ndarray:
        """Each row's, by name."""
        return np.array(label_names(self.rows), dtype=object)[labels(self.rows)]


def _some(items: Iterable[str]) -> str:
    listed = list(items)
    return ", ".join(listed[:_WORDS]) + f" and {len(listed) - _WORDS:,} more" * (len(listed) > _WORDS)


def _quoted(words: Iterable[str]) -> str:
    return _some(f"“{word}”" for word in words)
