"""The distinct texts of some rows, with their marks, their labels' scale and the models of their content."""

from functools import cached_property, partial

import numpy as np
from datasets import Dataset
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.decomposition import PCA

from carakit.bias.language import DamagedModel
from carakit.data.folds import families, folds_of, templates
from carakit.data.rows import column, has_pairs, label_names, take
from carakit.defence import encoding
from carakit.defence.config import Reading
from carakit.defence.content import Content, Models
from carakit.defence.crowd import Votes, shares, summed
from carakit.defence.marks import Marks
from carakit.defence.scale import Scale
from carakit.errors import ModelError
from carakit.progress import say
from carakit.victim.linear import texts_of

COMMONEST = 0.5
"""The share of the texts that a mark or a style may have."""
_FOLDS = 5
_FEWEST = 5  # texts with a mark


class Corpus:
    """Copies of a text count once, and so do texts of one template, so that no model takes repeats for a pattern."""

    def __init__(self, rows: Dataset, votes: Votes, config: Reading, seed: int, ordered: bool | None) -> None:
        self.rows, self.names = take(rows, np.unique(votes.text, return_index=True)[1]), label_names(rows)
        texts, weight = texts_of(self.rows), np.where(votes.trusted[votes.who], 1e-9, votes.weight)
        self.labels = shares(summed(votes.text, np.eye(len(self.names))[votes.label] * weight[:, None]))
        """(texts, classes): the shares of each text's labels. Trusted ones check the findings, and make none."""
        family, template = families(self.rows), templates(self.rows)
        self.template, self.weights = template, 1 / np.bincount(template)[template]
        links = sparse.coo_matrix((self.weights, (family, len(texts) + template)), (2 * len(texts),) * 2)
        family = np.unique(connected_components(links)[1][family], return_inverse=True)[1]
        self.marks = Marks(list(texts))
        self.encoders: list[str] = []
        self.notes: list[str] = []
        folds = folds_of(family, self.labels.argmax(1), _FOLDS, seed)
        self.models = Models(self._points(config, texts), self.marks.holds, folds, self.weights)
        sizes = self.marks.marked.getnnz(0)
        self.usable = (sizes >= _FEWEST) & (sizes <= COMMONEST * len(texts))
        """For each mark, whether it can be tested."""
        self.tests = max(1, self.usable.sum()) * len(self.names)
        self.everything = np.ones(len(texts), dtype=bool)
        unordered = partial(self.models.content, self.labels, self.everything, np.eye(len(self.names)))
        self.scale = Scale.of(self.names, self.labels, lambda: unordered().chance, ordered)

    def _points(self, config: Reading, pairs: list[tuple[str, str | None]]) -> np.ndarray:
        points, texts = np.zeros((len(self.rows), 0), dtype=np.float32), column(self.rows, "text")
        try:
            source = encoding.suited(config.sentence_encoder, texts)
            points = encoding.remembered(encoding.Sentences, "vectors", source, texts)
            self.marks.add_topics(partial(encoding.remembered, encoding.Sentences, "words", source))
            self.encoders.append(source)
            if has_pairs(self.rows):
                states = encoding.remembered(encoding.Pairs, "states", config.pair_encoder, pairs)
                points = np.hstack([points, PCA(min(32, *states.shape), random_state=0).fit_transform(states)])
                self.encoders.append(config.pair_encoder)
        except DamagedModel:
            raise
        except ModelError as error:
            used = "pairs are judged by words and by their text" if points.size else "words alone were used"
            self.notes.append(f"An encoder could not be had, so {used}, which finds less: {error}")
            say(self.notes[-1])
        return np.hstack([points, encoding.overlaps(pairs)]) if has_pairs(self.rows) else points

    def content(self, seen: np.ndarray, labels: np.ndarray | None = None, blunt: bool = False) -> Content:
        """By models that learnt from the `seen` texts alone."""
        return self.models.content(self.labels if labels is None else labels, seen, self.scale.blur, blunt)

    @cached_property
    def plain(self) -> Content:
        return self.content(self.everything)
