"""The default detector. A label comes from what a text says, unless a gate forces it or it is a slip."""

import numpy as np

from carakit.defence.evidence import Evidence, Verdict
from carakit.defence.gates import NEAR, find_gates, softened

_SLIPPING = 0.6  # of the labels that a class gets where its texts are unlikely


def mixture(evidence: Evidence) -> Verdict:
    """The score is the probability that the row's label is wrong, and a row is flagged above one half."""
    corpus, labels = evidence.corpus, evidence.labels
    gates, text, rows = find_gates(corpus), corpus.place, np.arange(len(labels))
    odds, trusted = softened(corpus, gates)
    content = corpus.content(trusted)
    chance, forced = content.chance.copy(), odds[text, labels]
    for label in sorted({gate.label for gate in gates}):
        within = odds[:, label] > 0.5
        chance[within] = _shifted(chance[within], chance[trusted].mean(0), odds[within, label] > 1)
    chance = chance[text]
    # The labels of a text's other copies bear on a slip. They say nothing of a gate, which forces them all alike.
    others = corpus.votes[text] - np.eye(chance.shape[1])[labels]
    voted = chance * (others + 0.5) ** 2
    chance = np.where((forced > NEAR)[:, None], chance, voted / voted.sum(1, keepdims=True))
    own = chance[rows, labels]
    # Labels that go wrong where a text is hard pass for the model's own doubt, so some of that counts as slips too.
    given = np.eye(chance.shape[1], dtype=bool)[corpus.labels]
    unlike = trusted[:, None] & (content.expected < np.minimum(0.25, given.mean(0)))
    slips = np.maximum(content.slips, _SLIPPING * (given & unlike).sum(0) / (unlike.sum(0) + 10))
    wrong = (forced + slips[labels]) * (1 - own)
    score = wrong / (wrong + own * (1 + forced)) * corpus.learnable[labels]
    flagged, group = score > 0.5, np.full(len(labels), -1)
    for number, gate in reversed(list(enumerate(gates))):
        group[flagged & (labels == gate.label) & gate.near[text]] = number
    return Verdict(score, flagged, group, chance.argmax(1), [gate.words for gate in gates], corpus.notes)


def _shifted(chance: np.ndarray, usual: np.ndarray, sure: np.ndarray) -> np.ndarray:
    """Probabilities under the classes' shares among the `sure` texts, in which one class may be all but absent."""
    found = chance
    for _ in range(20):
        found = chance * (found[sure].sum(0) + 2 * usual) / usual.clip(min=1e-9)
        found /= found.sum(1, keepdims=True)
    return found
