"""The fast path: BERT and RoBERTa on a batch's tokens end to end.

It uses the model's own layers and gives the same logits and gradients as its `forward`. Padding
reaches no linear layer, and only each row's first token goes through the last layer, since the
classifier reads no other. B is a batch's rows, N its tokens and H the model's width.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from carakit.data.ragged import Ragged, padded_groups, positions_of
from carakit.devices import Device
from carakit.victim.tokens import Tokens

_MODELS = ("BertForSequenceClassification", "RobertaForSequenceClassification", "XLMRobertaForSequenceClassification")
_GROUP_COST = 1500  # the fixed cost of one more call to attention, in pairs of tokens
_BF16_STEP = 16  # a CPU compiles a bf16 product for each shape, so N is rounded up to keep the shapes few
_CUDA_STEPS = 256, 32  # a GPU records a step for each shape, so N and the longest row are


def supports(model: Any) -> bool:
    absolute = getattr(model.config, "position_embedding_type", "absolute") == "absolute"
    return type(model).__name__ in _MODELS and absolute and not getattr(model.config, "is_decoder", False)


@dataclass(frozen=True)
class _Layout:
    """Attention needs rectangles, so neighbouring rows are padded together in a few groups."""

    spread: Tensor
    """Indexes (N, H) to the groups' slots, end to end."""
    gather: Tensor
    """Indexes the slots back to (N, H). Filler at the end of N is read by no row, and so has no gradient."""
    firsts: Tensor
    """Indexes (N, H) to each row's first token."""
    masks: list[Tensor]
    """For each group, (rows, 1, 1, longest): 0 on a token and −∞ on padding."""

    def groups(self, x: Tensor, heads: int) -> list[Tensor]:
        """(N, H) to each group's (rows, heads, longest, H / heads)."""
        parts = x.index_select(0, self.spread).split([mask.numel() for mask in self.masks])
        return [
            part.view(len(mask), mask.shape[-1], heads, -1).transpose(1, 2)
            for part, mask in zip(parts, self.masks, strict=True)
        ]


def packed_logits(model: Any, tokens: Tokens, device: Device) -> Tensor:
    """(B, classes). Rows may come in any order; sorted by length, they waste least in attention."""
    return logits_of(model, device, *pack(model, tokens, device))


def pack(model: Any, tokens: Tokens, device: Device) -> list[Tensor]:
    """All the host's work: each token's id, type and position (3, N), and then the fields of a `_Layout`."""
    ids, on_cpu = tokens.ids, device.where.type == "cpu"
    token_step, slot_step = (_BF16_STEP if device.bf16 else 1, 1) if on_cpu else _CUDA_STEPS
    masks, spread, real = [], [], []
    for rows in padded_groups(ids.lengths**2, device.call_cost(_GROUP_COST)):
        slots = np.arange(-(-ids.lengths[rows].max() // slot_step) * slot_step)
        inside = slots < ids.lengths[rows, None]
        masks.append(np.where(inside, 0, -np.inf).astype(np.float32)[:, None, None])
        spread.append((ids.starts[rows, None] + slots * inside).ravel())
        real.append(inside.ravel())
    types = np.zeros_like(ids.values) if tokens.types is None else tokens.types.values
    filler = (0, -len(ids.values) % token_step)
    words = np.pad([ids.values, types, _positions(model.base_model.embeddings, ids)], ((0, 0), filler))
    gather = np.pad(np.flatnonzero(np.concatenate(real)), filler)
    return [device.put(array) for array in (words, np.concatenate(spread), gather, ids.starts, *masks)]


def logits_of(
    model: Any, device: Device, words: Tensor, spread: Tensor, gather: Tensor, firsts: Tensor, *masks: Tensor
) -> Tensor:
    """All the device's work, on what `pack` returns."""
    body, layout = model.base_model, _Layout(spread, gather, firsts, list(masks))
    dropout, tables = _Dropout(model.training, device), body.embeddings
    x = tables.word_embeddings(words[0]) + tables.token_type_embeddings(words[1]) + tables.position_embeddings(words[2])
    x = dropout(tables.LayerNorm(x), tables.dropout.p)  # (N, H)
    for layer in body.encoder.layer:
        last = layer is body.encoder.layer[-1]
        attention = layer.attention.self
        heads = attention.num_attention_heads
        keys, values = layout.groups(attention.key(x), heads), layout.groups(attention.value(x), heads)
        if last:
            x = x.index_select(0, layout.firsts)  # (B, H) from here on
            queries = attention.query(x).view(len(x), heads, 1, -1).split([len(m) for m in layout.masks])
        else:
            queries = layout.groups(attention.query(x), heads)
        mixed = torch.cat(
            [
                _attend(q, k, v, mask, attention.dropout.p, dropout).transpose(1, 2).reshape(-1, x.shape[1])
                for q, k, v, mask in zip(queries, keys, values, layout.masks, strict=True)
            ]
        )
        x = _residual(layer.attention.output, mixed if last else mixed.index_select(0, layout.gather), x, dropout)
        x = _residual(layer.output, layer.intermediate(x), x, dropout)
    if body.pooler is None:
        return model.classifier(x[:, None])
    return model.classifier(model.dropout(body.pooler(x[:, None])))


class _Dropout:
    """On a CPU, masks come from numpy's raw bits: torch draws one number at a time there."""

    def __init__(self, training: bool, device: Device) -> None:
        self.training = training
        self.bits = None
        if training and device.where.type == "cpu":
            # Seeded from torch, whose state is what a seed sets and a checkpoint keeps.
            self.bits = np.random.SFC64(int(torch.randint(2**62, ())))

    def __call__(self, x: Tensor, p: float) -> Tensor:
        if self.bits is None or not 0 < p < 1:
            return F.dropout(x, p, self.training)
        draws = self.bits.random_raw(-(-x.numel() // 4)).view(np.uint16)[: x.numel()]
        scale = np.multiply(draws >= int(p * 2**16), np.float32(1 / (1 - p)), dtype=np.float32)
        return x * torch.from_numpy(scale).view(x.shape)


def _positions(embeddings: Any, ids: Ragged) -> np.ndarray:
    padding = getattr(embeddings, "padding_idx", None)
    if padding is None:
        return positions_of(ids.lengths)
    # RoBERTa counts from its padding index, and skips a padding token that is written in a text.
    counted = ids.values != padding
    running = np.cumsum(counted)
    return (running - np.repeat((running - counted)[ids.starts], ids.lengths)) * counted + padding


def _attend(q: Tensor, k: Tensor, v: Tensor, mask: Tensor, p: float, dropout: _Dropout) -> Tensor:
    if dropout.bits is None:
        return F.scaled_dot_product_attention(q, k, v, mask.to(q.dtype), p if dropout.training else 0.0)
    # The CPU's fused attention has no dropout. These products are small and of every shape, so they stay in fp32.
    with torch.autocast("cpu", enabled=False):
        scores = torch.add(mask, q.float() @ k.float().mT, alpha=1 / math.sqrt(q.shape[-1]))
        return dropout(scores.softmax(-1), p) @ v.float()


def _residual(block: Any, x: Tensor, skipped: Tensor, dropout: _Dropout) -> Tensor:
    return block.LayerNorm(dropout(block.dense(x), block.dropout.p) + skipped)
