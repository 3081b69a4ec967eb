"""The augmenters that write a text anew, a sentence at a time: back-translation and the two paraphrasers."""

import re
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from carakit.autonlp.augment.base import Augmenter, draws_for, pick
from carakit.autonlp.config import Writer
from carakit.bias.language import SentenceEncoder
from carakit.bias.quality import loops
from carakit.data.text import tokenise
from carakit.devices import Device
from carakit.progress import track
from carakit.runs.files import identity_of
from carakit.settings import short
from carakit.victim.pretrained import loading

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+(?=\W*\w)")
_CLINGING = r"(?=(?:[,.!?;:]|n't|'(?:s|re|ve|ll|m|d))(?:\s|$))"
_GAP, _JOIN = re.compile(" " + _CLINGING), re.compile(r"(?<=\w)" + _CLINGING)
_LONGEST = 45  # words. The paper's paraphrasers take about 60 tokens, so a longer sentence is left as it is.
_BATCH = 32
_ADEQUATE = 0.8  # least cosine between a sentence and its paraphrase


class _BySentence(Augmenter):
    def __call__(self, texts: Sequence[str], seed: int = 0, others: Sequence[str] = ()) -> list[str]:
        split = [_SENTENCE_END.split(text) for text in texts]
        sentences = sorted({each for parts in split for each in parts if 2 < len(each.split()) <= _LONGEST})
        # Tokenised text ("they 're here .") derails these models, and its spacing must not mark the copies.
        closed = [_GAP.sub("", each) for each in sentences]
        new = {}
        for old, given, options in zip(sentences, closed, self.candidates(closed, seed) if closed else [], strict=True):
            options = options if given == old else [_JOIN.sub(" ", each) for each in options]
            if different := [each for each in options if each.strip() and tokenise(each) != tokenise(old)]:
                new[old] = pick(different, draws_for(old, seed))
        return [
            " ".join(new.get(each, each) for each in parts) if new.keys() & parts else text
            for text, parts in zip(texts, split, strict=True)
        ]

    @abstractmethod
    def candidates(self, sentences: list[str], seed: int) -> list[list[str]]: ...


@dataclass(frozen=True)
class BackTranslation(_BySentence):
    out: Writer
    back: Writer
    languages: tuple[str, ...]
    name = "backtranslation"

    @property
    def title(self) -> str:
        return f"backtranslation by {short(self.out.model)} and {short(self.back.model)}"

    def spec(self) -> dict[str, object]:
        return {"out": _spec(self.out), "back": _spec(self.back), "languages": list(self.languages)}

    def candidates(self, sentences: list[str], seed: int) -> list[list[str]]:
        languages = [pick(self.languages, draws_for(sentence, seed)) for sentence in sentences]
        abroad = [best for (best,) in write(self.out, sentences, languages)]
        return write(self.back, abroad, languages)


@dataclass(frozen=True)
class Paraphrase(_BySentence):
    """With an `adequacy` model it is Parrot's method, which drops candidates that drift or stutter."""

    name: str
    writer: Writer
    beams: int = 3
    adequacy: str | None = None

    @property
    def title(self) -> str:
        if self.name in self.writer.model.lower():
            return self.name
        return f"{'filtered ' if self.adequacy else ''}paraphrase by {short(self.writer.model)}"

    def spec(self) -> dict[str, object]:
        return _spec(self.writer) | {"beams": self.beams, "adequacy": self.adequacy and identity_of(self.adequacy)}

    def candidates(self, sentences: list[str], seed: int) -> list[list[str]]:
        written = write(self.writer, sentences, [""] * len(sentences), self.beams)
        if not self.adequacy:
            return written
        encoder = SentenceEncoder(self.adequacy)
        new = encoder.embed([each for options in written for each in options]).reshape(len(sentences), self.beams, -1)
        cosines = np.einsum("sbw,sw->sb", new, encoder.embed(sentences))
        return [
            [each for each, cosine in zip(options, own, strict=True) if cosine >= _ADEQUATE and not loops(each)]
            for options, own in zip(written, cosines, strict=True)
        ]


@torch.inference_mode()
def write(writer: Writer, texts: list[str], languages: list[str], beams: int = 1) -> list[list[str]]:
    """Each text's likeliest `beams` outputs."""
    device = Device.pick()
    dtype = torch.bfloat16 if device.bf16 else torch.float32
    with loading(writer.model, "a sequence-to-sequence model"):
        tokenizer = AutoTokenizer.from_pretrained(writer.model)
        model = AutoModelForSeq2SeqLM.from_pretrained(writer.model, dtype=dtype).to(device.where).eval()
    model.generation_config.max_length = None
    pairs = zip(texts, languages, strict=True)
    prompts = [writer.prompt.replace("{language}", language).replace("{text}", text) for text, language in pairs]
    positions = getattr(model.config, "max_position_embeddings", None) or 256
    order = sorted(range(len(texts)), key=lambda place: len(prompts[place]))
    found: dict[int, list[str]] = {}
    for number in track(-(-len(order) // _BATCH), short(writer.model)):
        places = order[number * _BATCH : (number + 1) * _BATCH]
        batch = tokenizer([prompts[p] for p in places], padding=True, truncation=True, max_length=positions)
        inputs = {name: device.put(np.array(batch[name])) for name in ("input_ids", "attention_mask")}
        most = min(positions - 1, 8 + 3 * inputs["input_ids"].shape[1] // 2)
        tokens = model.generate(
            **inputs, num_beams=beams, num_return_sequences=beams, do_sample=False, max_new_tokens=most
        )
        outputs = tokenizer.batch_decode(tokens, skip_special_tokens=True)
        found |= {place: outputs[at * beams : (at + 1) * beams] for at, place in enumerate(places)}
    return [found[place] for place in range(len(texts))]


def _spec(writer: Writer) -> dict[str, object]:
    return {"model": identity_of(writer.model), "prompt": writer.prompt}
