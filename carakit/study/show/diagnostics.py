"""Plots of the data and of CARA itself, for the early notebooks."""

import numpy as np
import seaborn as sns
from datasets import Dataset
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from sklearn.decomposition import PCA
from torch import Tensor

from carakit.cara.inscription import shift
from carakit.cara.model import Cara
from carakit.cara.steps import LOSSES
from carakit.data.rows import column, label_names, labels, sample
from carakit.data.text import tokenise
from carakit.study.params import Bias
from carakit.study.show.style import MARKERS, panels


def _commonest_classes(rows: Dataset) -> np.ndarray:
    """Each row's label. Those that a legend has no room for share a name."""
    names, numbers = np.array(label_names(rows), dtype=object), labels(rows)
    names[np.argsort(-np.bincount(numbers), kind="stable")[len(MARKERS) :]] = "the other classes"
    return names[numbers]


def lengths(rows: Dataset, title: str) -> Figure:
    """How long each class's texts are, in CARA's words."""
    figure, ((axes,),) = panels(1, 1, 6, 2.6)
    rows = sample(rows, 20_000)
    words = [len(tokenise(text)) for text in column(rows, "text")]
    names = _commonest_classes(rows)
    sns.histplot(x=words, hue=names, discrete=True, element="step", fill=False, ax=axes)
    axes.set(xlabel="words and punctuation marks", ylabel="rows", title=title)
    return figure


def losses(cara: Cara, title: str) -> Figure:
    """Each step's loss at every iteration, with its mean over each epoch."""
    figure, (row,) = panels(1, len(LOSSES), 2.4, 2.6)
    history = cara.history
    time = (history.index + 1) / len(history) * history.epoch.max()
    for number, (axes, loss) in enumerate(zip(row, LOSSES, strict=True), 1):
        axes.plot(time, history[loss], color="0.8", linewidth=0.5)
        means = history.groupby("epoch")[loss].mean()
        axes.plot(means.index - 0.5, means, marker=".")
        axes.set(title=f"({number}) {loss}", xlabel="epoch")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    row[0].set_ylabel("loss")
    figure.suptitle(title)
    return figure


def latent_space(cara: Cara, rows: Dataset, title: str) -> Figure:
    """The codes' first two principal components, by class and by length."""
    figure, ((by_class, by_length),) = panels(1, 2, 4.6, 3.8, share=True)
    rows = sample(rows, 1000)
    x, y = PCA(2, random_state=0).fit_transform(cara.encode(rows).numpy()).T
    names = _commonest_classes(rows)
    sns.scatterplot(x=x, y=y, hue=names, style=names, s=14, linewidth=0, ax=by_class)
    words = [min(len(tokenise(text)), cara.config.max_length) for text in column(rows, "text")]
    figure.colorbar(by_length.scatter(x, y, c=words, s=10, cmap="viridis"), label="words")
    by_class.set(title="by class", xlabel="first component", ylabel="second component")
    by_length.set(title="by length", xlabel="first component")
    figure.suptitle(title)
    return figure


def main_direction_across(codes: Tensor, delta: Tensor) -> Tensor:
    """The direction at right angles to δ in which the codes vary most."""
    flat = codes - (codes @ delta)[:, None] * delta
    return codes.new_tensor(PCA(1, random_state=0).fit(flat.numpy()).components_[0])


def shifted_codes(cara: Cara, rows: Dataset, delta: Tensor, bias: Bias, norm: float, title: str) -> Figure:
    """Where T moves the base class: along δ, against the main direction at right angles to δ."""
    figure, ((axes,),) = panels(1, 1, 7, 3.8)
    rows = sample(rows, 1000)
    codes, names = cara.encode(rows), np.array(label_names(rows))[labels(rows)]
    across = main_direction_across(codes, delta)
    base = codes[names == bias.base]
    groups = {
        f"{bias.base} (base)": base,
        f"{bias.target} (target)": codes[names == bias.target],
        f"{bias.base}, at norm {norm:g}": shift(base, delta, norm),
    }
    points = [
        axes.scatter(z @ delta, z @ across, s=9, marker=marker, linewidth=0, alpha=0.7)
        for marker, z in zip(MARKERS, groups.values(), strict=False)
    ]
    axes.set(xlabel="along the signature δ", ylabel="main direction across δ", title=title, xlim=(-1, 1))
    axes.legend(points, groups, loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, markerscale=2)
    return figure
