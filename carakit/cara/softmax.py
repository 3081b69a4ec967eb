"""The likelihood under a plain softmax, whose scores are a training step's largest tensor by far."""

from typing import Any

import torch
from torch import Tensor


class Likelihood(torch.autograd.Function):
    """(N,): each target's log-probability, from scores (N, words).

    `cross_entropy` makes five tensors of the scores' size, most in fp32. This makes one, of their own type, and
    turns it into their gradient in place.
    """

    @staticmethod
    def forward(ctx: Any, scores: Tensor, targets: Tensor) -> Tensor:
        chances, rows = scores.softmax(1), torch.arange(len(scores), device=scores.device)
        ctx.save_for_backward(chances, rows, targets)
        return chances[rows, targets].float().clamp(min=torch.finfo().tiny).log()

    @staticmethod
    def backward(ctx: Any, *slopes: Tensor) -> tuple[Tensor, None]:
        chances, rows, targets = ctx.saved_tensors
        # The target's 1 − p is taken as the others' sum, since bf16 rounds a p near 1 to 1.
        chances[rows, targets] = chances.new_zeros(())
        chances[rows, targets] = -chances.sum(1)
        return chances.mul_(-slopes[0][:, None].to(chances.dtype)), None
