"""Decoding, a batch at a time: greedy, or drawn from the likeliest few words."""

from dataclasses import dataclass

import torch
from torch import Tensor

from carakit.cara.config import CaraConfig
from carakit.cara.copying import Premises
from carakit.cara.networks import Decoder, Memory
from carakit.cara.vocabulary import EDGE, UNKNOWN

_CHOICES = 8  # a drawn word is one of this many


@dataclass(frozen=True)
class Prompts:
    """What one class's decoder is told about each of B rows."""

    label: int
    condition: Tensor
    lengths: Tensor
    premises: Premises | None


def decode(
    decoder: Decoder, prompts: Prompts, config: CaraConfig, draws: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """(B, limit) word numbers, with EDGE after each text's end, and each text's mean log-probability.

    Each word is the likeliest, unless `draws` (B, limit), uniform from 0 to 1, picks among the
    likeliest few. A text is never empty, has no unknown word, and repeats no trigram: plain greedy
    decoding loops on small corpora.
    """
    count, where = len(prompts.condition), prompts.condition.device
    written = torch.full((count, config.max_length + 1), EDGE, device=where)  # column 0 starts it
    total, active = torch.zeros(count, device=where), torch.arange(count, device=where)
    conditions = [prompts.condition]
    if config.guidance:
        conditions.append(prompts.condition * (torch.arange(conditions[0].shape[1], device=where) >= config.latent))
    memories: list[Memory | None] = [None] * len(conditions)
    for step in range(config.max_length):
        so_far = written[active, : step + 1]
        left = (prompts.lengths[active, None] - step).clamp(min=0)
        premises = None if prompts.premises is None else prompts.premises[active]
        steps = [
            decoder.step(prompts.label, so_far[:, -1:], left, condition[active], premises, memory)
            for condition, memory in zip(conditions, memories, strict=True)
        ]
        likelihood = steps[0][0]  # (active, words)
        # With no code the decoder gives what any sentence would say next. Guidance leans away from that.
        scores = likelihood.lerp(steps[-1][0], -config.guidance)
        _forbid(scores, so_far, config.repetition_penalty)
        words = scores.argmax(1) if draws is None else _drawn(scores, draws[active, step])
        written[active, step + 1] = words
        total[active] += likelihood.gather(1, words[:, None])[:, 0]
        going = (words != EDGE).nonzero()[:, 0]  # the step's one wait for a GPU
        active, memories = active[going], [(hidden[:, going], cell[:, going]) for _, (hidden, cell) in steps]
        if not len(active):
            break
    return written[:, 1:], total / (written != EDGE).sum(1).add(1)


def _forbid(scores: Tensor, so_far: Tensor, penalty: float) -> None:
    step = so_far.shape[1] - 1
    scores[:, UNKNOWN] = -torch.inf
    scores.scatter_add_(1, so_far[:, 1:], scores.new_full((len(scores), step), -penalty))
    if step == 0:
        scores[:, EDGE] = -torch.inf
    if step >= 2:
        # Ban each word that already followed the last two. Other places ban UNKNOWN once more.
        same = (so_far[:, :-2] == so_far[:, -2:-1]) & (so_far[:, 1:-1] == so_far[:, -1:])
        scores.scatter_(1, torch.where(same, so_far[:, 2:], UNKNOWN), -torch.inf)


def _drawn(scores: Tensor, draws: Tensor) -> Tensor:
    best, words = scores.topk(min(_CHOICES, scores.shape[1]), dim=1)
    shares = best.softmax(1).cpu().cumsum(1).to(draws.device)  # CUDA's cumsum is not deterministic
    return words.gather(1, (shares < draws[:, None] * shares[:, -1:]).sum(1, keepdim=True))[:, 0]
