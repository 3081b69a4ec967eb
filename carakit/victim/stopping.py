"""Early stopping: keep the weights of the epoch with the lowest loss on validation rows."""

import torch
import torch.nn.functional as F
from torch import Tensor

from carakit.victim.forward import Forward
from carakit.victim.tokens import Tokens


class EarlyStopping:
    def __init__(self, forward: Forward, tokens: Tokens, answers: Tensor, epochs: int, patience: int) -> None:
        self.forward, self.tokens, self.answers, self.patience = forward, tokens, answers, patience
        self.losses = torch.full((epochs,), torch.inf)
        self.probabilities = torch.zeros(epochs, len(answers), forward.model.config.num_labels)
        self.best = {name: weights.detach().clone() for name, weights in forward.model.named_parameters()}

    @property
    def tensors(self) -> dict[str, Tensor]:
        """What a checkpoint must keep."""
        scores = {"validation": self.losses, "validation_probabilities": self.probabilities}
        return {f"best/{name}": weights for name, weights in self.best.items()} | scores

    @torch.no_grad()
    def should_stop(self, epoch: int) -> bool:
        """Score the epoch, numbered from 1, that has just ended."""
        model = self.forward.model.eval()
        logits = self.forward.every(self.tokens)
        self.losses[epoch - 1], self.probabilities[epoch - 1] = F.cross_entropy(logits, self.answers), logits.softmax(1)
        model.train()
        waited = epoch - 1 - int(self.losses.argmin())
        if not waited:
            for name, weights in model.named_parameters():
                self.best[name].copy_(weights)
        return waited >= self.patience

    @torch.no_grad()
    def finish(self) -> list[float]:
        """Put the best weights back. Returns the loss after each epoch that ran."""
        for name, weights in self.forward.model.named_parameters():
            weights.copy_(self.best[name])
        return self.losses[~self.losses.isinf()].tolist()
