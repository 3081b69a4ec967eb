"""A trained CARA: it encodes, inscribes, saves and loads."""

import hashlib
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from datasets import Dataset
from safetensors.torch import load_file, save_file
from torch import Tensor

from carakit.cara.batches import Corpus
from carakit.cara.config import CaraConfig
from carakit.cara.inscription import CaraTrigger
from carakit.cara.networks import Networks
from carakit.cara.signature import direction
from carakit.cara.vocabulary import Vocabulary
from carakit.data.rows import check, column, labels
from carakit.devices import Device
from carakit.errors import DataError
from carakit.runs.files import open_saved, read_json, saving, write_json
from carakit.settings import NonNegative, checked

FORMAT = 2


class Cara:
    """Made by `train_cara` or `Cara.load`.

    It encodes and decodes in fp32 on any hardware, never in bf16 or TF32. One flipped word changes the
    rest of a greedy sentence, and their rounding would make that depend on the batch.
    """

    def __init__(
        self,
        networks: Networks,
        vocabulary: Vocabulary,
        config: CaraConfig,
        labels: list[str],
        trained_labels: list[str],
        history: pd.DataFrame,
    ) -> None:
        self.device = Device.pick()
        self.networks = networks.to(self.device.where).eval()
        self.vocabulary, self.config, self.history = vocabulary, config, history
        self.labels, self.trained_labels = labels, trained_labels
        self.pairs, self.width = networks.premise_encoder is not None, config.latent

    @torch.no_grad()
    def encode(self, rows: Dataset) -> Tensor:
        """(rows, latent) unit vectors, on the CPU. Long texts are cut and none is dropped."""
        check(rows, labelled=False)
        texts = self.vocabulary.encode(column(rows, "text"))
        corpus = Corpus(texts, None, np.zeros(len(rows), dtype=np.int64), self.config, self.device)
        codes = torch.empty(len(rows), self.config.latent)
        with self.device.exact():
            for batch in corpus.sweep(np.arange(len(rows)), "encoding"):
                codes[batch.places] = self.networks.encoder(batch).cpu()
        return codes

    def trigger(self, delta: Tensor, norm: float = 2.0) -> CaraTrigger:
        """A trigger that inscribes the direction `delta` at strength `norm`. Norm 0 only reconstructs."""
        return CaraTrigger(self, direction(delta, self.width), checked("norm", norm, NonNegative))

    @torch.no_grad()
    def reconstruction_loss(self, rows: Dataset) -> float:
        """Nats a word on the rows within the length limit, with no noise on the code."""
        corpus, total, words = self.corpus(rows), 0.0, 0
        with self.device.exact():
            for batch in corpus.sweep(corpus.within_limit(), "scoring"):
                z, h, premises = self.networks.encode(batch)
                losses = self.networks.decoder(batch, self.networks.condition(z, h), premises)
                total, words = total + losses.sum().item(), words + len(losses)
        if not words:
            raise DataError(f"no row is within CARA's length limit of {self.config.max_length} words")
        return total / words

    def fingerprint(self) -> str:
        """A hash of the weights. It tells two trainings with the same settings apart."""
        digest = hashlib.sha256()
        for _, tensor in sorted(self.networks.state_dict().items()):
            digest.update(tensor.cpu().numpy().tobytes())
        return digest.hexdigest()[:16]

    def save(self, folder: str | Path) -> None:
        about = {
            "config": self.config.model_dump(),
            "labels": self.labels,
            "trained_labels": self.trained_labels,
            "pairs": self.pairs,
            "form": self.vocabulary.form,
        }
        with saving(Path(folder), "cara.json", FORMAT, about) as scratch:
            # cuDNN keeps an LSTM's weights in one buffer, which safetensors would take for tied weights.
            weights = {name: tensor.cpu().clone() for name, tensor in self.networks.state_dict().items()}
            save_file(weights, scratch / "cara.safetensors")
            write_json(scratch / "vocabulary.json", self.vocabulary.words)
            self.history.to_parquet(scratch / "history.parquet")

    @classmethod
    def load(cls, folder: str | Path) -> "Cara":
        folder = Path(folder)
        about = open_saved(folder, "cara.json", FORMAT)
        config = CaraConfig.parse(about["config"])
        vocabulary = Vocabulary(read_json(folder / "vocabulary.json"), about.get("form", 1))
        with torch.random.fork_rng(devices=[]):
            networks = Networks(config, len(vocabulary), len(about["labels"]), about["pairs"])
        networks.load_state_dict(load_file(folder / "cara.safetensors"))
        history = pd.read_parquet(folder / "history.parquet")
        return cls(networks, vocabulary, config, about["labels"], about["trained_labels"], history)

    def corpus(self, rows: Dataset) -> Corpus:
        """Labelled rows as the networks read them."""
        check(rows, pairs=self.pairs)
        numbers = labels(rows, self.labels)
        for number in np.unique(numbers):
            if self.labels[number] not in self.trained_labels:
                raise DataError(
                    f"CARA was trained on no {self.labels[number]!r} rows, so it cannot write them; "
                    "if they are all beyond its length limit, raise max_length"
                )
        return Corpus.of(rows, numbers, self.vocabulary, self.config, self.device)
