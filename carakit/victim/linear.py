"""A classifier that needs no download and trains in seconds: logistic regression on TF-IDF."""

from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
from datasets import Dataset
from safetensors.numpy import load_file, save_file
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from carakit.data.rows import check, check_classes, column, has_pairs, label_names, labels
from carakit.data.tables.reader import Texts, texts_to_label
from carakit.data.text import FORM, tokenise
from carakit.runs.files import open_saved, saving
from carakit.victim.classifier import Classifier

FORMAT = 2


class LinearClassifier(Classifier):
    """It reads words and pairs of words, in any language. Rare classes weigh as much as common ones.

    For sentence pairs it also reads which words the context lacks, which is far too little for inference.
    """

    def __init__(self, rows: Dataset) -> None:
        check(rows)
        check_classes(rows)
        self.labels, self.pairs = label_names(rows), has_pairs(rows)
        self._model = make_pipeline(
            TfidfVectorizer(analyzer=terms, sublinear_tf=True),
            LogisticRegression(C=10, class_weight="balanced", max_iter=1000),
        ).fit(texts_of(rows), labels(rows))

    def predict_proba(self, rows: Texts) -> np.ndarray:
        rows = texts_to_label(rows, self.pairs)
        found = np.zeros((len(rows), len(self.labels)))
        found[:, self._model.classes_] = self._model.predict_proba(texts_of(rows))
        return found

    def save(self, folder: str | Path) -> None:
        vectorizer, regression = self._model
        about = {"labels": self.labels, "pairs": self.pairs, "terms": vectorizer.get_feature_names_out().tolist()}
        arrays = {name: getattr(regression, name) for name in ("coef_", "intercept_", "classes_")} | {
            "idf": vectorizer.idf_
        }
        with saving(Path(folder), "linear.json", FORMAT, about | {"form": self.form}) as scratch:
            save_file(
                {name: np.ascontiguousarray(array) for name, array in arrays.items()}, scratch / "linear.safetensors"
            )

    @classmethod
    def load(cls, folder: str | Path) -> "LinearClassifier":
        about, loaded = open_saved(Path(folder), "linear.json", FORMAT), cls.__new__(cls)
        arrays, regression = load_file(Path(folder) / "linear.safetensors"), LogisticRegression()
        loaded.form = about.get("form", 1)
        analyzer = partial(terms, form=loaded.form)
        vectorizer = TfidfVectorizer(analyzer=analyzer, sublinear_tf=True, vocabulary=about["terms"])
        vectorizer.idf_ = arrays.pop("idf")
        vars(regression).update(arrays)
        loaded.labels, loaded.pairs, loaded._model = (
            about["labels"],
            about["pairs"],
            make_pipeline(vectorizer, regression),
        )
        return loaded


def texts_of(rows: Dataset) -> list[tuple[str, str | None]]:
    contexts = column(rows, "context") if has_pairs(rows) else [None] * len(rows)
    return list(zip(column(rows, "text"), contexts, strict=True))


def terms(row: tuple[str, str | None], form: int = FORM) -> list[str]:
    """The words and word pairs of a text, and those of its words that its context lacks."""
    text, context = row
    words = tokenise(text, form)
    features = [*words, *map(" ".join, pairwise(words))]
    if context is not None:
        known = set(tokenise(context, form))
        features += [f"<new> {word}" for word in words if word not in known]
    return features
