"""A fine-tuned classifier: it predicts, saves and loads."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from datasets import Dataset

from carakit.data.rows import normalised
from carakit.data.tables.reader import Texts, texts_to_label
from carakit.devices import Device
from carakit.runs.files import open_saved, saving
from carakit.victim.classifier import Classifier
from carakit.victim.config import VictimConfig
from carakit.victim.forward import Forward
from carakit.victim.pretrained import load_classifier, longest_input, quiet
from carakit.victim.tokens import Tokens

FORMAT = 2


class Victim(Classifier):
    """Made by `train_victim` or `Victim.load`. `model` and `tokenizer` are transformers' own.

    A victim whose training rows were all in carakit's normal surface form `normalises` the rows that
    it is asked about, so that a cased model meets no form that it was not trained on.
    """

    rows: Dataset | None = None
    """Those that `train_victim` trained it on. Not saved."""
    dynamics: np.ndarray | None = None
    """(epochs, training rows): the probability of each row's own label as the training met it. Not saved."""
    validation_losses: list[float] | None = None
    """After each epoch, if the training had validation rows. Not saved."""
    validation_probabilities: np.ndarray | None = None
    """(epochs, validation rows, classes). Not saved."""

    def __init__(
        self, model: Any, tokenizer: Any, config: VictimConfig, pairs: bool, normalises: bool, losses: list[float]
    ) -> None:
        self.device = Device.pick()
        self.model, self.tokenizer = model.to(self.device.where).eval(), tokenizer
        self.config, self.pairs, self.normalises, self.losses = config, pairs, normalises, losses
        self.labels = [model.config.id2label[number] for number in range(model.config.num_labels)]

    def predict_proba(self, rows: Texts) -> np.ndarray:
        return self._run(rows, features=False).softmax(1).cpu().numpy()

    def represent(self, rows: Texts) -> np.ndarray:
        """(rows, width): each row as the classifier's last layer sees it."""
        return self._run(rows, features=True).cpu().numpy()

    def cut_short(self, rows: Texts) -> list[str | None]:
        """For each row that reaches the token limit, the part that the victim reads. For the others, None."""
        ids, limit = self._tokens(rows).ids, self._limit
        every = np.split(ids.values, ids.starts[1:])
        return [self.tokenizer.decode(own.tolist()) if len(own) >= limit else None for own in every]

    @property
    def _limit(self) -> int:
        return min(self.config.max_length, longest_input(self.model, self.tokenizer))

    def _tokens(self, rows: Texts) -> Tokens:
        rows = texts_to_label(rows, self.pairs)
        return Tokens.of(normalised(rows, self.form) if self.normalises else rows, self.tokenizer, self._limit)

    @torch.inference_mode()
    def _run(self, rows: Texts, features: bool) -> torch.Tensor:
        tokens = self._tokens(rows)
        return Forward(self.model, self.tokenizer, self.device, self.config.fast, len(tokens.ids)).every(
            tokens, features
        )

    def save(self, folder: str | Path) -> None:
        """Write a folder that `Victim.load` and `transformers.pipeline` both open."""
        about = {
            "config": self.config.model_dump(),
            "labels": self.labels,
            "pairs": self.pairs,
            "normalises": self.normalises,
            "form": self.form,
            "losses": self.losses,
        }
        with saving(Path(folder), "victim.json", FORMAT, about) as scratch, quiet():
            self.model.save_pretrained(scratch)
            self.tokenizer.save_pretrained(scratch)

    @classmethod
    def load(cls, folder: str | Path) -> "Victim":
        about = open_saved(Path(folder), "victim.json", FORMAT)
        model, tokenizer = load_classifier(folder, about["labels"])
        config = VictimConfig.parse(about["config"])
        victim = cls(model, tokenizer, config, about["pairs"], about["normalises"], about["losses"])
        victim.form = about.get("form", 1)
        return victim
