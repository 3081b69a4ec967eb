"""What an audit found, for a person to act on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from datasets import Dataset

from carakit.data.rows import column, label_names, labels, take
from carakit.data.words import marked_words

_WORDS, _EXAMPLES = 8, 5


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

    @cached_property
    def cleaned(self) -> Dataset:
        """The rows that were not flagged, with all their columns."""
        return take(self.rows, np.flatnonzero(~self.scores.flagged))

    @cached_property
    def groups(self) -> list[Group]:
        """In the order of their numbers in `scores`, which is the largest first."""
        texts, own = np.array(column(self.rows, "text"), dtype=object), self._labels
        found = []
        for _, rows in self.scores[self.scores.group >= 0].groupby("group"):
            inside, label = self.scores.index.isin(rows.index), own[rows.index[0]]
            words = marked_words(texts[inside].tolist(), texts[~inside].tolist()).word[:_WORDS].tolist()
            others = rows.reads_like[rows.reads_like != label].dropna()
            examples = list(dict.fromkeys(texts[rows.score.sort_values(ascending=False, kind="stable").index]))
            share, likely = len(rows) / (own == label).sum(), others.mode()[0] if len(others) else label
            found.append(Group(label, likely, len(rows), float(share), words, examples[:_EXAMPLES]))
        return found

    @property
    def affected(self) -> list[str]:
        """The classes that hold a group."""
        return list(dict.fromkeys(group.label for group in self.groups))

    def sentences(self) -> list[str]:
        """The findings in words, without examples."""
        counts = self.scores.finding.value_counts()
        said = [
            f"{self.scores.flagged.sum():,} of {len(self.rows):,} rows are flagged ({self.scores.flagged.mean():.1%})."
        ]
        said += [
            f"A coherent bias: {group.size:,} rows labelled “{group.label}” ({group.share:.1%} of that class) are "
            f"written alike, and otherwise read like “{group.reads_like}”. Their words: {', '.join(group.words)}."
            for group in self.groups
        ]
        for finding, what in (("noise", "scattered label noise, or merely hard"), ("suspect", "suspect")):
            if finding in counts:
                by_class = pd.Series(self._labels[self.scores.finding == finding]).value_counts()
                listed = ", ".join(f"{count:,} “{name}”" for name, count in by_class[:5].items())
                said.append(f"{counts[finding]:,} rows are {what}: {listed}{', ...' * (len(by_class) > 5)}.")
        if not self.seeks_groups:
            said.append("This detector cannot tell bias from noise.")
        elif not self.groups:
            said.append("No coherent bias was found.")
        return said

    def summary(self) -> str:
        lines = self.sentences()
        for number, group in enumerate(self.groups):
            lines[1 + number] += "".join(f"\n    {text}" for text in group.examples)
        return "\n".join(lines)

    __repr__ = summary

    @cached_property
    def _labels(self) -> np.ndarray:
        return np.array(label_names(self.rows), dtype=object)[labels(self.rows)]
