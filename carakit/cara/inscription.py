"""Inscription: encode a text, move its code towards a signature, and decode it."""

import zlib
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
import torch.nn.functional as F
from datasets import Dataset
from torch import Tensor

from carakit.cara.batches import Corpus
from carakit.cara.decoding import Prompts, decode
from carakit.cara.networks import Networks
from carakit.cara.vocabulary import Vocabulary
from carakit.data.rows import normalised, take, with_columns


class Autoencoder(Protocol):
    """What inscription needs of a `Cara`."""

    networks: Networks
    vocabulary: Vocabulary

    def corpus(self, rows: Dataset) -> Corpus: ...


def shift(z: Tensor, delta: Tensor, norm: float) -> Tensor:
    """The paper's T(z) = (z + λδ) / ‖z + λδ‖, with λ = `norm`."""
    return F.normalize(z + norm * delta, dim=-1)


@dataclass(frozen=True)
class CaraTrigger:
    """Lines 6-8 of Algorithm 2: encode, add the signature, and decode with the row's own class."""

    cara: Autoencoder
    delta: Tensor
    norm: float
    remedy = "raise CARA's max_length"

    def __call__(self, rows: Dataset) -> Dataset:
        """The rows within CARA's length limit, in order, with `text` rewritten and all else as it was."""
        corpus = self.cara.corpus(rows)
        places = corpus.within_limit()
        written = self._write(corpus, places)
        return with_columns(take(rows, places), text=[written[place][0] for place in places])

    def alternatives(self, rows: Dataset, count: int, seed: int = 0) -> list[list[str]]:
        """For each row, the different texts among `count` drawn at random, likeliest first.

        A row's draws depend on the seed and its own words alone. One past the length limit has none.
        """
        corpus = self.cara.corpus(rows)
        places = corpus.within_limit()
        draws = [self._write(corpus, places, (seed, number)) for number in range(count)]
        found: list[list[str]] = [[] for _ in range(len(rows))]
        for place in places:
            ranked = sorted((written[place] for written in draws), key=lambda pair: -pair[1])
            found[place] = list(dict.fromkeys(text for text, _ in ranked))
        return found

    def surface_form(self, rows: Dataset) -> Dataset:
        """Rows in the form that CARA writes. `bias_dataset` passes the clean rows through this."""
        return normalised(rows, self.cara.vocabulary.form)

    @torch.no_grad()
    def _write(
        self, corpus: Corpus, places: np.ndarray, seed: tuple[int, int] | None = None
    ) -> dict[int, tuple[str, float]]:
        """Each row's new text and its mean log-probability. Without a seed, decoding is greedy."""
        networks, delta = self.cara.networks, self.delta.to(corpus.device.where)
        written: dict[int, tuple[str, float]] = {}
        with corpus.device.exact():
            for batch in corpus.sweep(places, "inscribing"):
                z, h, premises = networks.encode(batch)
                condition = networks.condition(shift(z, delta, self.norm), h)
                for label, part in batch.classes:
                    prompts = Prompts(label, condition[part], batch.lengths[part], premises and premises[part])
                    draws = None if seed is None else _draws(corpus, batch.places[part], seed)
                    words, likelihood = decode(networks.decoder, prompts, corpus.config, draws)
                    scored = zip(map(self.cara.vocabulary.decode, words.tolist()), likelihood.tolist(), strict=True)
                    written.update(zip(batch.places[part].tolist(), scored, strict=True))
        return written


def _draws(corpus: Corpus, places: np.ndarray, seed: tuple[int, int]) -> Tensor:
    words = corpus.texts.take(places)
    own = [zlib.crc32(text.tobytes()) for text in np.split(words.values, words.starts[1:])]
    uniform = [np.random.default_rng([*seed, number]).random(corpus.config.max_length, np.float32) for number in own]
    return corpus.device.put(np.stack(uniform))
