"""A capsule network over frozen word vectors: a BiGRU, and then dynamic routing (Sabour, Frosst and Hinton, 2017).

B is a batch's rows, T its longest text, C the capsules and D their width.
"""

from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from datasets import Dataset
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from carakit.autonlp.config import Architecture
from carakit.autonlp.vectors import WordVectors
from carakit.data.epochs import Epochs
from carakit.data.ragged import Ragged
from carakit.data.rows import column, has_pairs, label_names, labels, text_columns
from carakit.data.tables.reader import Texts, texts_to_label
from carakit.data.text import tokenise
from carakit.devices import Device
from carakit.optimise import clipped_step
from carakit.progress import track
from carakit.runs.files import open_saved, saving
from carakit.victim.classifier import Classifier

FORMAT = 2
_HIDDEN, _CAPSULES, _WIDTH, _ROUNDS = 128, 10, 16, 5
_UNKNOWN, _BETWEEN, _FIRST_WORD = 0, 1, 2


def squash(x: Tensor) -> Tensor:
    """Keep each vector's direction, and bring its length below 1."""
    squared = x.square().sum(-1, keepdim=True)
    return x * (squared + 1e-9).sqrt() / (1 + squared)


def route(votes: Tensor, real: Tensor, rounds: int = _ROUNDS) -> Tensor:
    """(B, C, D) from each word's votes (B, T, C, D). A word sends more to the capsules that agree with it."""
    agreement = votes.new_zeros(votes.shape[:3])
    for _ in range(rounds):
        coupling = agreement.softmax(2) * real[..., None]
        capsules = squash((coupling[..., None] * votes).sum(1))
        agreement = agreement + (votes * capsules[:, None]).sum(3)
    return capsules


class _Network(nn.Module):
    def __init__(self, table: Tensor, classes: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding.from_pretrained(table)
        self.gru = nn.GRU(table.shape[1], _HIDDEN, batch_first=True, bidirectional=True)
        self.votes = nn.Linear(2 * _HIDDEN, _CAPSULES * _WIDTH, bias=False)
        self.output = nn.Linear(_CAPSULES * _WIDTH, classes)

    def forward(self, words: Tensor, lengths: Tensor) -> Tensor:
        x = F.dropout1d(self.embedding(words).mT, 0.3, self.training).mT  # whole channels are dropped
        packed = nn.utils.rnn.pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
        states = nn.utils.rnn.pad_packed_sequence(self.gru(packed)[0], batch_first=True)[0]
        real = (torch.arange(states.shape[1]) < lengths[:, None]).to(states.device)
        capsules = route(self.votes(states).unflatten(2, (_CAPSULES, _WIDTH)), real)
        return self.output(F.dropout(capsules.flatten(1), 0.2, self.training))


class CapsuleClassifier(Classifier):
    validation_probabilities: np.ndarray | None = None
    """(epochs, validation rows, classes). Not saved."""

    def __init__(self, network: _Network, words: list[str], names: list[str], pairs: bool, max_length: int) -> None:
        self.device = Device.pick()
        self.network, self.labels, self.pairs, self.max_length = network.to(self.device.where), names, pairs, max_length
        self._numbers = {word: number for number, word in enumerate(words, _FIRST_WORD)}

    @classmethod
    def train(
        cls, rows: Dataset, vectors: WordVectors, how: Architecture, epochs: int, seed: int, validation: Dataset | None
    ) -> "CapsuleClassifier":
        known, names = torch.from_numpy(vectors.table / vectors.table.std()), label_names(rows)
        with Device.pick().seeded(seed):
            table = torch.cat([torch.zeros(1, known.shape[1]), torch.randn(1, known.shape[1]), known])
            model = cls(_Network(table, len(names)), list(vectors.numbers), names, has_pairs(rows), how.max_length)
            optimiser = torch.optim.Adam(model.network.parameters(), lr=how.learning_rate or 2e-3)
            ids, answers, plan, seen = (
                model._ids(rows),
                labels(rows),
                Epochs(len(rows), how.batch_size, epochs, seed),
                [],
            )
            for step in track(plan.steps, "capsule"):
                batch = plan.batch(step)
                model.network.train()
                F.cross_entropy(model._logits(ids.take(batch)), model.device.put(answers[batch])).backward()
                clipped_step(optimiser, 1.0)
                if plan.ended(step) and validation is not None:
                    seen.append(model.predict_proba(validation))
        model.validation_probabilities = np.stack(seen) if seen else None
        return model

    @torch.no_grad()
    def predict_proba(self, rows: Texts) -> np.ndarray:
        rows = texts_to_label(rows, self.pairs)
        self.network.eval()
        ids = self._ids(rows)
        order = np.argsort(ids.lengths, kind="stable")
        found = [self._logits(ids.take(part)) for part in np.array_split(order, -(-len(order) // 128))]
        return torch.cat(found).softmax(1).cpu().numpy()[np.argsort(order)]

    def save(self, folder: str | Path) -> None:
        about = {
            "labels": self.labels,
            "pairs": self.pairs,
            "max_length": self.max_length,
            "form": self.form,
            "words": list(self._numbers),
        }
        with saving(Path(folder), "capsule.json", FORMAT, about) as scratch:
            weights = {name: tensor.cpu().clone() for name, tensor in self.network.state_dict().items()}
            save_file(weights, scratch / "capsule.safetensors")

    @classmethod
    def load(cls, folder: str | Path) -> "CapsuleClassifier":
        about = open_saved(Path(folder), "capsule.json", FORMAT)
        weights = load_file(Path(folder) / "capsule.safetensors")
        with torch.random.fork_rng(devices=[]):
            network = _Network(weights["embedding.weight"], len(about["labels"]))
        network.load_state_dict(weights)
        loaded = cls(network, about["words"], about["labels"], about["pairs"], about["max_length"])
        loaded.form = about.get("form", 1)
        return loaded

    def _ids(self, rows: Dataset) -> Ragged:
        each = max(1, self.max_length // len(text_columns(rows)))

        def numbered(text: str) -> list[int]:
            return [*(self._numbers.get(word, _UNKNOWN) for word in tokenise(text, self.form)[:each]), _BETWEEN]

        texts = zip(*(column(rows, name) for name in text_columns(rows)), strict=True)
        return Ragged.of([number for text in row for number in numbered(text)] for row in texts)

    def _logits(self, ids: Ragged) -> Tensor:
        return self.network(self.device.put(ids.padded(_UNKNOWN)), torch.from_numpy(ids.lengths))
