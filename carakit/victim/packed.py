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

from carakit.data.ragged import padded_groups, positions_of
from carakit.devices import Device
from carakit.victim.tokens import Tokens

_MODELS = ("BertForSequenceClassification", "RobertaForSequenceClassification", "XLMRobertaForSequenceClassification")
_GROUP_COST = 1500  # the fixed cost of one more call to attention, in pairs of tokens
_BF16_STEP = 16  # a CPU compiles a bf16 product for each shape, so N is rounded up to keep the shapes few


def supports(model: Any) -> bool:
    absolute = getattr(model.config, "position_embedding_type", "absolute") == "absolute"
    return type(model).__name__ in _MODELS and absolute and not getattr(model.config, "is_decoder", False)


@dataclass(frozen=True)
class _Layout:
    """Attention needs rectangles, so neighbouring rows are padded together in a few groups."""

    masks: list[Tensor]
    """For each group, (rows, 1, 1, longest): 0 on a token and −∞ on padding."""
    spread: Tensor
    """Indexes (N, H) to the groups' slots, end to end."""
    gather: Tensor
    """Indexes the slots back to (N, H). Filler at the end of N is read by no row, and so has no gradient."""
    firsts: Tensor
    """Indexes (N, H) to each row's first token."""

    @classmethod
    def of(cls, tokens: Tokens, device: Device) -> "_Layout":
        lengths, starts = tokens.ids.lengths, tokens.ids.starts
        masks, spread, real = [], [], []
        for rows in padded_groups(lengths**2, device.call_cost(_GROUP_COST)):
            slots = np.arange(lengths[rows].max())
            inside = slots < lengths[rows, None]
            masks.append(device.put(np.where(inside, 0, -np.inf).astype(np.float32)[:, None, None]))
            spread.append((starts[rows, None] + slots * inside).ravel())
            real.append(inside.ravel())
        gather = np.flatnonzero(np.concatenate(real))
        if device.bf16 and device.where.type == "cpu":
            gather = np.pad(gather, (0, -len(gather) % _BF16_STEP))
        return cls(masks, device.put(np.concatenate(spread)), device.put(gather), device.put(starts))

    def groups(self, x: Tensor, heads: int) -> list[Tensor]:
        """(N, H) to each group's (rows, heads, longest, H / heads)."""
        parts = x.index_select(0, self.spread).split([mask.numel() for mask in self.masks])
        return [
            part.view(len(mask), mask.shape[-1], heads, -1).transpose(1, 2)
            for part, mask in zip(parts, self.masks, strict=True)
        ]


def packed_logits(model: Any, tokens: Tokens, device: Device) -> Tensor:
    """(B, classes). Rows may come in any order; sorted by length, they waste least in attention."""
    body, layout = model.base_model, _Layout.of(tokens, device)
    dropout = _Dropout(model.training, device)
    x = dropout(_embed(body.embeddings, tokens, device), body.embeddings.dropout.p)
    x = F.pad(x, (0, 0, 0, len(layout.gather) - len(x)))  # (N, H)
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


def _embed(embeddings: Any, tokens: Tokens, device: Device) -> Tensor:
    ids = tokens.ids
    positions = positions_of(ids.lengths)
    padding = getattr(embeddings, "padding_idx", None)
    if padding is not None:
        # RoBERTa counts from its padding index, and skips a padding token that is written in a text.
        counted = ids.values != padding
        running = np.cumsum(counted)
        positions = (running - np.repeat((running - counted)[ids.starts], ids.lengths)) * counted + padding
    types = np.zeros_like(ids.values) if tokens.types is None else tokens.types.values
    x = embeddings.word_embeddings(device.put(ids.values)) + embeddings.token_type_embeddings(device.put(types))
    return embeddings.LayerNorm(x + embeddings.position_embeddings(device.put(positions)))


def _attend(q: Tensor, k: Tensor, v: Tensor, mask: Tensor, p: float, dropout: _Dropout) -> Tensor:
    if dropout.bits is None:
        return F.scaled_dot_product_attention(q, k, v, mask.to(q.dtype), p if dropout.training else 0.0)
    # The CPU's fused attention has no dropout. These products are small and of every shape, so they stay in fp32.
    with torch.autocast("cpu", enabled=False):
        scores = torch.add(mask, q.float() @ k.float().mT, alpha=1 / math.sqrt(q.shape[-1]))
        return dropout(scores.softmax(-1), p) @ v.float()


def _residual(block: Any, x: Tensor, skipped: Tensor, dropout: _Dropout) -> Tensor:
    return block.LayerNorm(dropout(block.dense(x), block.dropout.p) + skipped)
