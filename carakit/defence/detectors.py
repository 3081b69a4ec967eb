"""The published detectors, each as a function from `Evidence` to a `Verdict`.

None is told how many rows are biased, so each flags by a fixed rule of its own.
"""

from collections.abc import Iterator

import numpy as np
from scipy.stats import median_abs_deviation
from sklearn.cluster import KMeans, MiniBatchKMeans
from sklearn.decomposition import PCA
from sklearn.metrics import silhouette_score

from carakit.bias.language import LanguageModel
from carakit.data.rows import column, has_pairs, text_columns
from carakit.defence.combined import combined
from carakit.defence.encoding import Sentences, remembered
from carakit.defence.evidence import Detector, Evidence, Verdict
from carakit.defence.mixture import mixture

_FEW = 12  # a class with fewer rows has no structure to look for
_CHUNK = 1024
_SEARCHED = 32_768  # most rows among which a row's neighbours are looked for


def disagreement(evidence: Evidence) -> Verdict:
    """How unlikely an out-of-fold TF-IDF model finds the label. Flags it if another is nine times likelier."""
    found = evidence.lexicon.probabilities(np.ones(len(evidence.labels)))
    own = found[np.arange(len(found)), evidence.labels]
    return Verdict(1 - own, found.max(1) > 9 * own, likely=found.argmax(1))


def dynamics(evidence: Evidence) -> Verdict:
    """Dataset cartography: the victim's low confidence in the label, over its epochs. Flags a mean below 0.1."""
    assert evidence.victim.dynamics is not None
    confidence = evidence.victim.dynamics.mean(0)
    return Verdict(1 - confidence, confidence < 0.1)


def spectral(evidence: Evidence) -> Verdict:
    """Spectral signatures: distance along the class's main direction in the victim. Flags 3 standard deviations."""
    score = np.zeros(len(evidence.labels))
    for places in _with_spread(evidence):
        along = PCA(1, random_state=evidence.seed).fit_transform(evidence.representations[places])[:, 0]
        score[places] = np.abs(along) / along.std()
    return Verdict(score, score > 3)


def clusters(evidence: Evidence) -> Verdict:
    """Activation clustering: split each class in two, and score how much nearer a row is to the smaller part.

    That part is flagged if it is under 35% of the class, and the silhouette is above 0.15.
    """
    score, flagged = np.full(len(evidence.labels), -1.0), np.zeros(len(evidence.labels), dtype=bool)
    for places in _with_spread(evidence):
        states = evidence.representations[places]
        points = PCA(min(10, states.shape[1]), random_state=evidence.seed).fit_transform(states)
        split = KMeans(2, n_init=4, random_state=evidence.seed).fit(points)
        small = int(split.labels_.mean() < 0.5)
        near, far = split.transform(points)[:, [small, 1 - small]].T
        score[places], members = (far - near) / (far + near), split.labels_ == small
        some = np.concatenate([np.flatnonzero(side)[:: 1 + len(places) // 2000] for side in (members, ~members)])
        if members.mean() < 0.35 and silhouette_score(points[some], members[some]) > 0.15:
            flagged[places] = members
    return Verdict(score, flagged)


def neighbours(evidence: Evidence) -> Verdict:
    """The share of a row's nearest neighbours in a sentence embedding that have another label. Flags 90%.

    A row's own copies and phrases do not count. A pair is embedded as its text's difference from its context.
    """
    source, rows, labels = evidence.config.sentence_encoder, evidence.rows, evidence.labels
    texts = [text for name in text_columns(rows) for text in column(rows, name)]
    points = remembered(Sentences, "vectors", source, texts)
    if has_pairs(rows):
        points = points[len(rows) :] - points[: len(rows)]
        points /= np.linalg.norm(points, axis=1, keepdims=True).clip(min=1e-6)
    count, score = min(evidence.config.neighbours, len(rows) - 1), np.empty(len(rows))
    for own, among in _regions(points, evidence.seed):
        others, families = points[among], evidence.families[among]
        for part in np.split(own, range(_CHUNK, len(own), _CHUNK)):
            distance = np.where(evidence.families[part, None] == families, 2, -points[part] @ others.T)
            nearest = among[np.argpartition(distance, count - 1, axis=1)[:, :count]]
            score[part] = (labels[nearest] != labels[part, None]).mean(1)
    return Verdict(score, score >= 0.9)


def perplexity(evidence: Evidence) -> Verdict:
    """After ONION: how far a text's log-perplexity falls without its most surprising word. Flags 3 robust deviations.

    ONION tries every word. Trying one costs two passes of the language model in place of one a word.
    """
    score = remembered(LanguageModel, "outlier_gain", evidence.config.language_model, column(evidence.rows, "text"))
    return Verdict(score, score > np.median(score) + 3 * median_abs_deviation(score, scale="normal"))


def _regions(points: np.ndarray, seed: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Groups of rows, each with the rows to search for its neighbours: all, or those of the nearest clusters."""
    if len(points) <= _SEARCHED:
        yield np.arange(len(points)), np.arange(len(points))
        return
    found = MiniBatchKMeans(32 * len(points) // _SEARCHED, random_state=seed).fit(points)
    members = np.split(
        np.argsort(found.labels_, kind="stable"), np.cumsum(np.bincount(found.labels_, minlength=found.n_clusters))[:-1]
    )
    sizes = np.array(list(map(len, members)))
    for own, distances in zip(members, found.transform(found.cluster_centers_), strict=True):
        order = np.argsort(distances)
        near = order[: np.searchsorted(np.cumsum(sizes[order]), _SEARCHED / 2) + 1]
        yield own, np.concatenate([members[number] for number in near])


def _with_spread(evidence: Evidence) -> list[np.ndarray]:
    return [
        places
        for places in evidence.classes
        if len(places) >= _FEW and evidence.representations[places].std(0).max() > 1e-6
    ]


BY_NAME: dict[str, Detector] = {
    each.__name__: each
    for each in (mixture, combined, disagreement, dynamics, spectral, clusters, neighbours, perplexity)
}
