"""One step of fine-tuning: a batch's gradient, clipped, and AdamW's update."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from carakit.devices import out_of_memory
from carakit.optimise import clipped_step
from carakit.replay import Replay
from carakit.victim import packed
from carakit.victim.config import VictimConfig
from carakit.victim.forward import Forward
from carakit.victim.tokens import Tokens

_REPLAYED_TOKENS = 8192  # a larger batch keeps a GPU busy while its kernels are launched


class Steps:
    def __init__(self, forward: Forward, tokens: Tokens, answers: np.ndarray, config: VictimConfig) -> None:
        self.forward, self.tokens, self.answers, self.clip = forward, tokens, answers, config.clip
        self.optimiser = make_optimiser(forward.model, config)
        self._replay, self._on_gpu = Replay(self.optimiser), forward.device.where.type == "cuda"
        self._rate = torch.zeros((), device=forward.device.where)  # a replay would keep a number as it first was

    def take(self, batch: np.ndarray, factor: float) -> Tensor:
        """Step at `factor` times the learning rate, and return each row's loss."""
        rate, forward = factor * self.optimiser.defaults["lr"], self.forward
        for group in self.optimiser.param_groups:
            group["lr"] = self._rate.fill_(rate) if self._on_gpu else rate
        # The first step makes AdamW's moments, and cannot be taken again if that runs out of memory.
        ready = self._on_gpu and forward.packed and self.optimiser.state and self._replay.fits
        if ready and len(batch) <= forward.micro_batch and self.tokens.ids.lengths[batch].sum() <= _REPLAYED_TOKENS:
            inputs = packed.pack(forward.model, self.tokens.take(batch), forward.device)
            try:
                return self._replay(self._whole, forward.device.put(self.answers[batch]), *inputs)
            except RuntimeError as error:
                if not out_of_memory(error):
                    raise
                self._replay.give_up()
        losses = backpropagate(forward, self.tokens, self.answers, batch)
        clipped_step(self.optimiser, self.clip)
        return losses

    def _whole(self, answers: Tensor, *inputs: Tensor) -> Tensor:
        with self.forward.device.autocast():
            logits = packed.logits_of(self.forward.model, self.forward.device, *inputs)
        losses = F.cross_entropy(logits.float(), answers, reduction="none")
        (losses.sum() / len(losses)).backward()
        clipped_step(self.optimiser, self.clip)
        return losses.detach()


def backpropagate(forward: Forward, tokens: Tokens, answers: np.ndarray, batch: np.ndarray) -> Tensor:
    """Leave the gradient of the batch's mean loss on the weights, and return each row's loss."""

    def piece(places: np.ndarray) -> Tensor:
        losses = F.cross_entropy(forward(tokens.take(places)), forward.device.put(answers[places]), reduction="none")
        (losses.sum() / len(batch)).backward()
        return losses.detach()

    return forward.in_pieces(batch, piece)


def make_optimiser(network: Any, config: VictimConfig) -> torch.optim.AdamW:
    tables = {id(module.weight) for module in network.modules() if isinstance(module, nn.Embedding)}
    decayed: list[nn.Parameter] = []
    spared: list[nn.Parameter] = []
    for weights in network.parameters():
        (decayed if weights.ndim > 1 and id(weights) not in tables else spared).append(weights)
    return torch.optim.AdamW(
        [{"params": decayed, "weight_decay": config.weight_decay}, {"params": spared, "weight_decay": 0.0}],
        lr=config.rate_for(network.config.get_text_config().hidden_size),
        fused=network.device.type in ("cpu", "cuda"),
    )
