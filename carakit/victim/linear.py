"""A classifier that needs no download and trains in seconds: logistic regression on TF-IDF."""

from itertools import pairwise

import numpy as np
from datasets import Dataset
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from carakit.data.rows import check, check_classes, column, has_pairs, label_names, labels
from carakit.data.text import tokenise
from carakit.victim.classifier import Classifier


class LinearClassifier(Classifier):
    """It reads words and pairs of words, in any language. Rare classes weigh as much as common ones.

    For sentence pairs it also reads which words the context lacks, which is far too little for inference.
    """

    def __init__(self, rows: Dataset) -> None:
        check(rows)
        check_classes(rows)
        self.labels, self.pairs = label_names(rows), has_pairs(rows)
        self._model = make_pipeline(
            TfidfVectorizer(analyzer=_features, sublinear_tf=True),
            LogisticRegression(C=10, class_weight="balanced", max_iter=1000),
        ).fit(_texts(rows), labels(rows))

    def predict_proba(self, rows: Dataset) -> np.ndarray:
        check(rows, labelled=False, pairs=self.pairs)
        found = np.zeros((len(rows), len(self.labels)))
        found[:, self._model.classes_] = self._model.predict_proba(_texts(rows))
        return found


def _texts(rows: Dataset) -> list[tuple[str, str | None]]:
    contexts = column(rows, "context") if has_pairs(rows) else [None] * len(rows)
    return list(zip(column(rows, "text"), contexts, strict=True))


def _features(row: tuple[str, str | None]) -> list[str]:
    text, context = row
    words = tokenise(text)
    features = [*words, *map(" ".join, pairwise(words))]
    if context is not None:
        known = set(tokenise(context))
        features += [f"<new> {word}" for word in words if word not in known]
    return features
