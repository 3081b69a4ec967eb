"""How much of the label is left in the code."""

import numpy as np
from datasets import Dataset
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import Tensor

from carakit.cara.model import Cara
from carakit.data.rows import labels, sample


def label_leakage(cara: Cara, train: Dataset, held_out: Dataset) -> dict[str, float]:
    """How well a fresh linear probe reads the label from the code, beside always guessing the commonest."""
    train, truth = sample(train, 10_000), labels(held_out, cara.labels)
    answers = labels(train, cara.labels)
    probe = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    probe.fit(cara.encode(train).numpy(), answers)
    return {
        "probe_accuracy": float(probe.score(cara.encode(held_out).numpy(), truth)),
        "majority_rate": float(np.mean(truth == np.bincount(answers).argmax())),
    }


def main_direction_across(codes: Tensor, delta: Tensor) -> Tensor:
    """The direction at right angles to δ in which the codes vary most."""
    flat = codes - (codes @ delta)[:, None] * delta
    return codes.new_tensor(PCA(1, random_state=0).fit(flat.numpy()).components_[0])
