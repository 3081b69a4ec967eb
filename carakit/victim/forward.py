"""From tokens to logits, by the fast path or the plain one, in pieces that fit in memory."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from carakit.devices import Device, out_of_memory
from carakit.errors import ModelError
from carakit.progress import say, track
from carakit.victim import packed
from carakit.victim.pretrained import head_of
from carakit.victim.tokens import Tokens

_BATCH_TOKENS = {"cpu": 1536, "cuda": 16384}  # on a CPU, few enough for the activations to stay in cache


class Forward:
    def __init__(self, model: Any, tokenizer: Any, device: Device, fast: bool, micro_batch: int) -> None:
        self.model, self.tokenizer, self.device = model, tokenizer, device
        self.packed = fast and packed.supports(model)
        self.micro_batch = micro_batch

    def __call__(self, tokens: Tokens) -> Tensor:
        """(rows, classes) in fp32."""
        with self.device.autocast():
            logits = packed.packed_logits(self.model, tokens, self.device) if self.packed else self._plain(tokens)
        return logits.float()

    def features(self, tokens: Tokens) -> Tensor:
        """(rows, width) in fp32: what the classifier's last layer reads."""
        read: list[Tensor] = []
        with head_of(self.model).register_forward_pre_hook(lambda _, inputs: read.append(inputs[0])):
            self(tokens)
        if read[0].ndim == 2:
            return read[0].float()
        # A model like GPT-2 scores every token, and keeps the last one's.
        last = -1 if self.tokenizer.padding_side == "left" else tokens.ids.lengths - 1
        return read[0][np.arange(len(read[0])), last].float()

    def every(self, tokens: Tokens, features: bool = False) -> Tensor:
        """The logits or features of any number of rows, worked out in batches of like length."""
        order = tokens.by_length(np.arange(len(tokens.ids)))
        filled = np.cumsum(tokens.ids.lengths[order]) // _BATCH_TOKENS[self.device.where.type]
        batches = np.split(order, np.flatnonzero(np.diff(filled)) + 1)
        work = self.features if features else self
        found = [
            self.in_pieces(batches[number], lambda places: work(tokens.take(places)))
            for number in track(len(batches), "predicting")
        ]
        return torch.cat(found)[np.argsort(order)]

    def in_pieces(self, places: np.ndarray, work: Callable[[np.ndarray], Tensor]) -> Tensor:
        """Join `work`'s results for micro-batches of `places`. Out of memory, halve them and start again."""
        while True:
            try:
                size = self.micro_batch
                return torch.cat([work(places[at : at + size]) for at in range(0, len(places), size)])
            except RuntimeError as error:
                if not out_of_memory(error):
                    raise
            # Outside the handler, the traceback no longer holds the failed pass's tensors.
            self.model.zero_grad()
            torch.cuda.empty_cache()
            self.micro_batch = min(self.micro_batch, len(places)) // 2
            if not self.micro_batch:
                self.micro_batch = 1
                raise ModelError("out of memory on a single row; lower max_length or use a smaller model")
            say(f"  out of memory: going on with {self.micro_batch} rows at a time")

    def _plain(self, tokens: Tokens) -> Tensor:
        left = self.tokenizer.padding_side == "left"  # XLNet classifies from the last token
        slots = np.arange(tokens.ids.lengths.max())
        inputs = {
            "input_ids": tokens.ids.padded(self.tokenizer.pad_token_id, left),
            "attention_mask": ((slots[::-1] if left else slots) < tokens.ids.lengths[:, None]).astype(np.int64),
        }
        if tokens.types is not None:
            inputs["token_type_ids"] = tokens.types.padded(self.tokenizer.pad_token_type_id, left)
        return self.model(**{name: self.device.put(array) for name, array in inputs.items()}).logits
