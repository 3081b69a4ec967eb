"""What a masked language model would put in each slot."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from transformers import AutoModelForMaskedLM

from carakit.bias.editor.slots import Slot, filled, passes
from carakit.bias.language import Reader
from carakit.data.ragged import Ragged
from carakit.errors import ModelError

_LONGEST = 128  # tokens. Only a text of links comes near it within the editor's reach.


class Filler(Reader):
    def __init__(self, source: str) -> None:
        super().__init__(source, AutoModelForMaskedLM, "a masked language model")
        if self.missing or not self.tokenizer.mask_token:  # transformers would fill in random weights
            raise ModelError(f"{source!r} has no trained head for masked words; name a masked language model")

    def tokens(self, words: Sequence[str]) -> np.ndarray:
        """Each word's token, or -1 if the model has no single one for it."""
        found = self.tokenizer([f" {word}" for word in words], add_special_tokens=False)["input_ids"]
        special, blank = set(self.tokenizer.all_special_ids), self.tokenizer.convert_tokens_to_ids("▁")
        found = [ids[1:] if len(ids) == 2 and ids[0] == blank else ids for ids in found]
        return np.array([ids[0] if len(ids) == 1 and ids[0] not in special else -1 for ids in found])

    def own_words(self) -> list[str]:
        """The model's tokens, in lower case, that could be words."""
        spelt = self.tokenizer.batch_decode([[token] for token in range(len(self.tokenizer))])
        return sorted({word for word in map(str.strip, spelt) if word.isalpha() and word == word.lower()})

    @torch.inference_mode()
    def chances(self, texts: Sequence[str], slots: Sequence[Sequence[Slot]], tokens: np.ndarray) -> list[np.ndarray]:
        """For each text, (slots, tokens): the log-probability of each token in each slot."""
        found = [np.full((len(own), len(tokens)), -np.inf, np.float32) for own in slots]
        if not (masked := list(self._masked(texts, slots))):
            return found
        ids = self.tokenizer([text for *_, text in masked], truncation=True, max_length=min(self.limit, _LONGEST))
        wanted = self.device.put(tokens.copy())
        for places, batch, real in self._batches(Ragged.of(ids["input_ids"])):
            masks = batch == self.tokenizer.mask_token_id
            # The output layer is a third of the model, and only the masks need go through it.
            hook = self.model.get_output_embeddings().register_forward_pre_hook(lambda _, x, at=masks: x[0][at])
            with hook, self.device.exact():
                logits = self.model(batch, attention_mask=real).logits
            scores = logits.log_softmax(1)[:, wanted].cpu().split(masks.sum(1).tolist())
            for place, own in zip(places, scores, strict=True):
                number, which, _ = masked[place]
                found[number][which[: len(own)]] = own.numpy()
        return found

    def _masked(self, texts: Sequence[str], slots: Sequence[Sequence[Slot]]) -> Iterator[tuple[int, list[int], str]]:
        mask = self.tokenizer.mask_token
        for number, (text, own) in enumerate(zip(texts, slots, strict=True)):
            text, position = text.replace(mask, "_" * len(mask)), {slot: place for place, slot in enumerate(own)}
            for group in passes(own):
                yield number, [position[slot] for slot in group], filled(text, dict.fromkeys(group, mask))
