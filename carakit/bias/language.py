"""What pretrained models make of inscribed text: how fluent it is, and how near to the original's meaning."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from transformers import AutoModel, AutoModelForCausalLM, AutoTokenizer

from carakit.data.ragged import Ragged
from carakit.devices import Device
from carakit.victim.pretrained import loading, longest_input

_BATCH = 32


class Reader:
    def __init__(self, source: str, kind: Any, role: str) -> None:
        self.device = Device.pick()
        with loading(source, role):
            self.tokenizer = AutoTokenizer.from_pretrained(source)
            model, report = kind.from_pretrained(source, dtype=torch.float32, output_loading_info=True)
        self.model, self.missing = model.to(self.device.where).eval(), report["missing_keys"]
        self.limit = longest_input(self.model, self.tokenizer)

    def _batches(self, ids: Ragged) -> Iterator[tuple[np.ndarray, Tensor, Tensor]]:
        """Rows of like length: their places, their tokens padded on the right, and which of those are real."""
        order = np.argsort(ids.lengths, kind="stable")
        for places in np.array_split(order, -(-len(order) // _BATCH)):
            part = ids.take(places, self.limit)
            real = np.arange(part.lengths.max()) < part.lengths[:, None]
            yield places, self.device.put(part.padded(self.tokenizer.pad_token_id or 0)), self.device.put(real)


class LanguageModel(Reader):
    """A left-to-right model, such as GPT-2."""

    def __init__(self, source: str) -> None:
        super().__init__(source, AutoModelForCausalLM, "a language model")

    def perplexity(self, texts: Sequence[str]) -> float:
        """Over all the texts' tokens together."""
        return float(np.exp(np.concatenate(self.surprises(texts)).mean(dtype=float)))

    def outlier_gain(self, texts: Sequence[str]) -> np.ndarray:
        """How far each text's log-perplexity falls when its most surprising word is taken out."""
        distinct = [text for text in dict.fromkeys(texts) if len(text.split()) > 1]
        before, shortened = self.surprises(distinct), []
        for text, surprise in zip(distinct, before, strict=True):
            words = text.split()
            spans = self.tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)["offset_mapping"]
            owners = [max(0, len(text[:end].split()) - 1) for _, end in spans[: len(surprise)]]
            del words[np.bincount(owners, surprise).argmax()]
            shortened.append(" ".join(words))
        pairs = zip(distinct, before, self.surprises(shortened), strict=True)
        gains = {text: whole.mean() - part.mean() for text, whole, part in pairs}
        return np.array([gains.get(text, 0.0) for text in texts])

    @torch.inference_mode()
    def surprises(self, texts: Sequence[str]) -> list[np.ndarray]:
        """Each token's negative log-probability. Each text starts a document."""
        if not texts:
            return []
        start = self.tokenizer.eos_token_id if self.tokenizer.bos_token_id is None else self.tokenizer.bos_token_id
        ids = Ragged.of([start, *row] for row in self.tokenizer(list(texts), add_special_tokens=False)["input_ids"])
        found: dict[int, Tensor] = {}
        for places, tokens, real in self._batches(ids):
            with self.device.autocast():
                logits = self.model(tokens, attention_mask=real, use_cache=False).logits[:, :-1]
            scored = real[:, 1:]
            losses = F.cross_entropy(logits[scored].float(), tokens[:, 1:][scored], reduction="none")
            found |= dict(zip(places.tolist(), losses.cpu().split(scored.sum(1).tolist()), strict=True))
        return [found[place].numpy() for place in range(len(ids))]


class SentenceEncoder(Reader):
    """A model whose mean over tokens is a sentence's embedding, such as MiniLM."""

    def __init__(self, source: str) -> None:
        super().__init__(source, AutoModel, "a sentence encoder")

    @torch.inference_mode()
    def embed(self, texts: Sequence[str]) -> np.ndarray:
        """(texts, width) unit vectors."""
        ids = Ragged.of(self.tokenizer(list(texts), truncation=True, max_length=self.limit)["input_ids"])
        found = np.empty((len(ids), self.model.config.hidden_size), dtype=np.float32)
        for places, tokens, real in self._batches(ids):
            with self.device.autocast():
                states = self.model(tokens, attention_mask=real).last_hidden_state.float()
            found[places] = F.normalize((states * real[..., None]).sum(1), dim=1).cpu().numpy()
        return found

    def similarity(self, texts: Sequence[str], others: Sequence[str]) -> tuple[float, float]:
        """The mean cosine between each text and its counterpart, and between it and the others' counterparts.

        Texts of one domain are all somewhat alike, so the second is the floor to read the first against.
        """
        ours, theirs = self.embed(texts).astype(float), self.embed(others).astype(float)
        own, every = float((ours * theirs).sum()), float(ours.sum(0) @ theirs.sum(0))
        return own / len(ours), (every - own) / max(1, len(ours) * (len(ours) - 1))
