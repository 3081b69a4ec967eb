"""Tiny random models of real classes, with real tokenizers, that stand in for those on the hub. No network is used."""

import io
import json
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import sentencepiece
import torch
import transformers as hf

from carakit.data.named import load
from carakit.errors import SettingsError
from carakit.victim.pretrained import quiet

_PIECES = 2000
_ENCODER = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
_BERT = _ENCODER | {"intermediate_size": 64}
_WRITER = _ENCODER | {"decoder_layers": 2, "decoder_attention_heads": 2, "encoder_ffn_dim": 64, "decoder_ffn_dim": 64}
_TAGS = {"id2label": dict(enumerate(["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]))}
_FAMILIES: dict[str, tuple[str, str, dict[str, Any]]] = {  # words in a name: the model, its tokenizer, its sizes
    "opus-mt": ("MarianMTModel", "MarianTokenizer", _WRITER),
    "pegasus": ("PegasusForConditionalGeneration", "PegasusTokenizer", _WRITER | {"max_position_embeddings": 60}),
    "t5": ("T5ForConditionalGeneration", "T5Tokenizer", _ENCODER | {"d_kv": 16, "d_ff": 64, "num_decoder_layers": 2}),
    "xlnet": ("XLNetLMHeadModel", "XLNetTokenizer", {"d_model": 32, "n_layer": 2, "n_head": 2, "d_inner": 64}),
    "(distil)?gpt2": ("GPT2LMHeadModel", "GPT2Tokenizer", _ENCODER),
    "(?<!xlm-)(distil)?roberta": ("RobertaModel", "RobertaTokenizer", _BERT | {"type_vocab_size": 1}),
    "electra": ("ElectraForPreTraining", "BertTokenizer", _BERT),
    "distilbert": ("DistilBertForMaskedLM", "BertTokenizer", _ENCODER | {"hidden_dim": 64}),
    "bert.*ner": ("BertForTokenClassification", "BertTokenizer", _BERT | _TAGS),
    "bert|all-minilm": ("BertModel", "BertTokenizer", _BERT),
}


def can_stand_in(name: str) -> bool:
    return _family(name) is not None


def write_stand_ins(folder: str | Path, names: Iterable[str], **sizes: Any) -> None:
    """Write each at `folder/name`, the same every time. `sizes` replace the tiny ones in the models' configs."""
    for name in names:
        if not (family := _family(name)):
            raise SettingsError(f"there is no stand-in for the model {name!r}; download it, or name another")
        place, model = Path(folder, name), getattr(hf, family[0])
        place.mkdir(parents=True, exist_ok=True)
        with quiet(), torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            tokenizer = _tokenizer(getattr(hf, family[1]), place)
            tokenizer.save_pretrained(place)
            ids = {f"{role}_token_id": getattr(tokenizer, f"{role}_token_id") for role in ("pad", "bos", "eos")}
            ids |= {"decoder_start_token_id": tokenizer.pad_token_id, "vocab_size": len(tokenizer)}
            model(model.config_class(**family[2] | ids | sizes)).save_pretrained(place)


def _family(name: str) -> tuple[str, str, dict[str, Any]] | None:
    words = name.lower().replace("_", "-")
    hub = re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", name)
    return next((it for key, it in _FAMILIES.items() if hub and re.search(rf"\b({key})\b(?!.*/)", words)), None)


def _tokenizer(kind: Any, place: Path) -> Any:
    if kind in (hf.RobertaTokenizer, hf.GPT2Tokenizer):
        return kind().train_new_from_iterator([_texts()], _PIECES, show_progress=False)
    learned = sentencepiece.SentencePieceProcessor(model_proto=_sentencepiece())
    pieces = [(learned.id_to_piece(n), learned.get_score(n)) for n in range(learned.get_piece_size())]
    if kind is hf.BertTokenizer:
        words = [piece.removeprefix("▁").lower() or "[PAD]" for piece, _ in pieces[3:]]
        words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words, *(f"##{word}" for word in words)]
        return kind(vocab={word: number for number, word in enumerate(dict.fromkeys(words))})
    if kind is hf.MarianTokenizer:
        (place / "source.spm").write_bytes(_sentencepiece())
        (place / "vocab.json").write_text(json.dumps({piece: number for number, (piece, _) in enumerate(pieces)}))
        return kind(str(place / "source.spm"), str(place / "source.spm"), str(place / "vocab.json"))
    return kind(vocab=pieces, **({"unk_id": 2} if kind is hf.XLNetTokenizer else {}))


@cache
def _sentencepiece() -> bytes:
    options: dict[str, Any] = {"vocab_size": _PIECES, "pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1}
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(_texts()), model_writer=(model := io.BytesIO()), minloglevel=2, num_threads=1, **options
    )
    return model.getvalue()


def _texts() -> list[str]:
    return load("reviews", normalise=False)["train"]["text"][:3000]
