"""Load a Hugging Face model as a classifier of the dataset's classes."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import nn
from transformers import AutoConfig, AutoModelForSequenceClassification, AutoTokenizer
from transformers.utils import logging

from carakit.errors import ModelError


def load_classifier(source: str | Path, names: list[str] | None, trained: bool = False) -> tuple[Any, Any]:
    """The model in fp32, with output i meaning `names[i]`, and its tokenizer. A `trained` one must know them.

    With no `names` it keeps its own classes.
    """
    with loading(source, "a sequence classifier"):
        config = AutoConfig.from_pretrained(source)
        own = [str(config.id2label[number]).lower() for number in sorted(config.id2label)]
        names = names or own
        config.id2label = dict(enumerate(names))
        config.label2id = {name: number for number, name in enumerate(names)}
        config.problem_type = "single_label_classification"
        if config.model_type == "xlnet":
            config.use_mems_eval = False  # nothing reads that cache, and a pipeline cannot batch it
        tokenizer = AutoTokenizer.from_pretrained(source)
        model, report = AutoModelForSequenceClassification.from_pretrained(
            source,
            config=config,
            dtype=torch.float32,
            ignore_mismatched_sizes=True,
            output_loading_info=True,
            use_kernels=False,  # they are unpinned code from the hub, which would make runs differ
        )

    # transformers fills what a folder lacks with random weights or an empty vocabulary, and only warns.
    fresh = [*report["missing_keys"], *(entry[0] for entry in report["mismatched_keys"])]
    body = sorted(key for key in fresh if key.startswith(model.base_model_prefix + ".") and "pooler" not in key)
    if body:
        raise ModelError(f"the weights of {str(source)!r} do not fit its config: {body[0]} is missing or misshapen")
    if len(tokenizer) <= len(set(tokenizer.all_special_tokens)):
        raise ModelError(f"the model {str(source)!r} has no tokenizer files; save its tokenizer beside it")

    if tokenizer.pad_token is None:
        if tokenizer.eos_token is None:
            raise ModelError(f"the tokenizer of {str(source)!r} has no padding or end token; give it one")
        tokenizer.pad_token = tokenizer.eos_token
    if getattr(model.config, "pad_token_id", None) is None:
        model.config.pad_token_id = tokenizer.pad_token_id
    if not Path(source, "victim.json").exists():  # a saved victim goes on reading what it was trained on
        _suit_tokenizer(tokenizer, model.config)
    wanted = [name.lower() for name in names]
    if trained and (fresh or sorted(own) != sorted(wanted)):
        raise ModelError(f"the model {str(source)!r} was not trained for the classes {', '.join(names)}; fine-tune it")
    if own != wanted and sorted(own) == sorted(wanted):
        _reorder_head(model, [own.index(name) for name in wanted])
    return model, tokenizer


def _suit_tokenizer(tokenizer: Any, config: Any) -> None:
    """Make a tokenizer give what the model was pretrained on, now and when it is saved.

    transformers' own give XLNet and ALBERT no segment ids. XLNet classifies from the last position, so
    its padding belongs on the left. Every other model counts positions from the left.
    """
    inputs = list(tokenizer.model_input_names)
    if config.model_type in ("xlnet", "funnel") or getattr(config, "type_vocab_size", 0) > 1:
        inputs = list(dict.fromkeys([*inputs, "token_type_ids"]))
    side = "left" if getattr(config, "summary_type", None) == "last" else "right"
    tokenizer.model_input_names, tokenizer.padding_side = inputs, side
    tokenizer.init_kwargs |= {"model_input_names": inputs, "padding_side": side}


def longest_input(model: Any, tokenizer: Any) -> int:
    """Most tokens that the model can read."""
    positions = getattr(model.config, "max_position_embeddings", None) or -1
    # RoBERTa's positions start after its padding index.
    offset = getattr(getattr(model.base_model, "embeddings", None), "padding_idx", None)
    if positions <= 0:
        return tokenizer.model_max_length
    return min(tokenizer.model_max_length, positions - (0 if offset is None else offset + 1))


def head_of(model: Any) -> nn.Linear:
    """The layer that gives the logits."""
    return [m for m in model.modules() if isinstance(m, nn.Linear) and m.out_features == model.config.num_labels][-1]


@contextmanager
def loading(source: str | Path, role: str) -> Iterator[None]:
    """Load quietly, and turn any failure into a `ModelError`."""
    try:
        with quiet():
            yield
    except Exception as error:  # the hub's client, the JSON parser and each weights format have their own
        reason = str(error).strip().partition("\n")[0]
        raise ModelError(
            f"cannot load the model {str(source)!r} as {role} ({type(error).__name__}: {reason}). "
            "Give a name on the Hugging Face hub, which must be reachable the first time, "
            "or a folder with a model and its tokenizer."
        ) from error


@contextmanager
def quiet() -> Iterator[None]:
    """Hide transformers' loading bars, and its report that the classifier's head is new."""
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


@torch.no_grad()
def _reorder_head(model: nn.Module, order: list[int]) -> None:
    """Keep a trained head that has the dataset's classes in another order."""
    for weights in head_of(model).parameters():
        weights.copy_(weights[order])
