"""What each annotator would be expected to say, given the text, the others' votes and their own general habits."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from carakit.defence.corpus import Corpus

LEVEL = 0.05
"""The chance of any false finding in an audit."""
_PRIOR = np.diag([0.5, 2.0])  # the precisions of an annotator's intercept around 0, and of their slope around 1
_CARELESS = 0.5  # a slope below this
_LEANS = 0.03  # least share of an annotator's labels that a preference must move


@dataclass(frozen=True)
class Votes:
    """One for each annotator and distinct text, since an annotator's repeats are no further evidence."""

    names: np.ndarray
    who: np.ndarray
    text: np.ndarray
    item: np.ndarray
    label: np.ndarray

    @classmethod
    def of(cls, corpus: Corpus, labels: np.ndarray, annotators: np.ndarray, items: np.ndarray | None) -> "Votes":
        rows = pd.DataFrame({"who": annotators, "text": corpus.place, "label": labels})
        rows["item"] = rows.groupby([rows.text, rows.text if items is None else items]).ngroup()
        rows = rows[rows.who != ""].sample(frac=1, random_state=0).drop_duplicates(["who", "text"])
        names, who = np.unique(rows.who.to_numpy(object), return_inverse=True)
        return cls(names, who, rows.text.to_numpy(), rows.item.to_numpy(), rows.label.to_numpy())


@dataclass(frozen=True)
class Habits:
    """For one label."""

    common: np.ndarray
    """For each vote, the log-odds that a typical annotator gives the label."""
    own: np.ndarray
    """The same for the annotator who cast it."""
    slope: np.ndarray
    """For each annotator: 1 follows the evidence as the others do, and 0 ignores it."""
    slope_error: np.ndarray

    @classmethod
    def fit(cls, corpus: Corpus, votes: Votes, label: int, used: np.ndarray) -> "Habits":
        given, weight = votes.label == label, used.astype(float)
        reading = logit(corpus.plain.expected[votes.text, label].clip(1e-4, 1 - 1e-4))
        for _ in range(2):  # the second time, a careless annotator's votes count for little
            yes, count = (np.bincount(votes.item, each)[votes.item] - each for each in (weight * given, weight))
            share = logit(((yes + given.mean()) / (count + 1)).clip(1e-4, 1 - 1e-4))
            features = np.c_[reading, share, yes, count - yes, reading / (count + 1)]
            common = LogisticRegression(max_iter=300).fit(features[used], given[used]).decision_function(features)
            line, error = _lines(votes.who, common, given, used)
            weight = used * line[votes.who, 1].clip(0.05, 1)
        return cls(common, line[votes.who, 0] + line[votes.who, 1] * common, line[:, 1], error)


def _lines(who: np.ndarray, common: np.ndarray, given: np.ndarray, used: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every annotator's intercept and slope at once, by Newton's method, and each slope's standard error."""
    inputs, line = (np.ones(len(who)), common), np.tile([0.0, 0.5], (who.max() + 1, 1))
    for _ in range(30):
        chance = expit(line[who, 0] + line[who, 1] * common)
        pull = np.stack([np.bincount(who, used * (given - chance) * x) for x in inputs], 1) - (line - [0, 1]) @ _PRIOR
        curve = [[np.bincount(who, used * chance * (1 - chance) * x * y) for x in inputs] for y in inputs]
        spread = np.linalg.inv(np.transpose(curve) + _PRIOR)
        step = np.einsum("aij,aj->ai", spread, pull)
        line += step / np.maximum(1, 4 * np.abs(step).max(1, keepdims=True))
    return line, np.sqrt(spread[:, 1, 1])


def described(votes: Votes, habits: dict[int, Habits], names: list[str], used: np.ndarray) -> pd.DataFrame:
    """A row for each annotator: whether they are careless, and the label that they are readiest to give."""
    count, sure = np.bincount(votes.who), stats.norm.isf(LEVEL / 2 / len(votes.names) / len(habits))
    precision = np.array([each.slope_error**-2 for each in habits.values()])
    care = np.average([each.slope for each in habits.values()], axis=0, weights=precision)
    careless = (care < _CARELESS) & (care + sure * precision.max(0) ** -0.5 < 1)
    chances = [expit(each.common) for each in habits.values()]
    observed, expected, variance = (
        np.array([np.bincount(votes.who, each * used) for each in part])
        for part in ([votes.label == label for label in habits], chances, [p * (1 - p) for p in chances])
    )
    excess = (observed - expected - 0.5) / np.sqrt(variance + 1)
    top = excess.argmax(0), np.arange(len(count))
    leans = (excess[top] > sure) & ((observed - expected)[top] > _LEANS * count) & ~careless
    table = {"annotator": votes.names, "n": count, "care": care, "careless": careless, "leans": leans}
    table["label"] = np.array([names[label] for label in habits], dtype=object)[top[0]]
    return pd.DataFrame(table | {"observed": observed[top] / count, "expected": expected[top] / count})
