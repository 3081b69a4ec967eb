"""The real model and tokenizer classes of the paper's study, at a tiny size."""

import json
import re

import numpy as np
import pytest
import torch
import toys
import transformers
from ruamel.yaml import YAML

import carakit as ck
from carakit.autonlp.augment.checklist import CheckList
from carakit.autonlp.augment.writers import write
from carakit.autonlp.config import Writer
from carakit.bias.language import LanguageModel, SentenceEncoder
from carakit.data.rows import with_columns
from carakit.planning.stand_ins import can_stand_in, write_stand_ins
from carakit.runs.files import identity_of
from carakit.victim.pretrained import head_of

XLNET, BERT, ROBERTA = "xlnet/xlnet-large-cased", "google-bert/bert-large-uncased", "FacebookAI/roberta-large"
ELECTRA, GPT2, NER = "google/electra-base-discriminator", "openai-community/gpt2", "dslim/bert-base-NER"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
WRITERS = {
    "Helsinki-NLP/opus-mt-en-ROMANCE": "Marian",
    "prithivida/parrot_paraphraser_on_T5": "T5",
    "tuner007/pegasus_paraphrase": "Pegasus",
}
NAMES = [XLNET, BERT, ROBERTA, ELECTRA, GPT2, NER, MINILM, *WRITERS]
TEXTS = ["Maria liked the film in Paris.", "It was a dull and weak script, again."]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stand_ins")
    write_stand_ins(folder, NAMES)
    return folder


@pytest.fixture(scope="module")
def uneven():
    rows = toys.pairs(12)
    return with_columns(rows, text=[text + " again" * number for number, text in enumerate(rows["text"])])


def test_every_model_of_the_papers_profile_has_one():
    paper = json.dumps(YAML().load(toys.REPOSITORY / "params.yaml")["paper"])
    names = set(re.findall(r'"((?!data/)[\w-]+/[\w.-]+)"', paper))
    assert XLNET in names
    assert not [name for name in names if not can_stand_in(name)]


@pytest.mark.parametrize("name", ["linear", "microsoft/deberta-v3-base", "bert/other", "../bert", "/models/bert"])
def test_other_names_are_refused(name, tmp_path):
    assert not can_stand_in(name)
    with pytest.raises(ck.SettingsError, match="no stand-in"):
        write_stand_ins(tmp_path, [name])


def test_they_are_the_same_every_time(folder, tmp_path):
    write_stand_ins(tmp_path, NAMES)
    assert [name for name in NAMES if identity_of(str(tmp_path / name)) != identity_of(str(folder / name))] == []


@pytest.mark.parametrize(("name", "family"), WRITERS.items())
def test_a_writers_real_classes_load_and_write(folder, name, family):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder / name)
    assert type(tokenizer).__name__ == f"{family}Tokenizer"
    assert type(transformers.AutoModelForSeq2SeqLM.from_pretrained(folder / name)).__name__.startswith(family)
    assert tokenizer.decode(tokenizer(TEXTS[1])["input_ids"], skip_special_tokens=True) == TEXTS[1]
    written = write(Writer(model=str(folder / name), prompt=">>{language}<< {text}"), TEXTS, ["fr", "es"], beams=2)
    assert [len(options) for options in written] == [2, 2]


def test_the_readers_work(folder):
    assert 1 < LanguageModel(str(folder / GPT2)).perplexity(TEXTS) < np.inf
    assert SentenceEncoder(str(folder / MINILM)).embed(TEXTS).shape == (2, 32)
    assert len(CheckList(str(folder / NER))(TEXTS)) == 2


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("name", [XLNET, BERT, ROBERTA, ELECTRA, GPT2])
def test_a_victim_reads_a_pair_as_its_model_was_pretrained_to(folder, uneven, tmp_path, name, side):
    """A row on its own has no padding, so it shows what the right answer is."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder / name, padding_side=side)
    tokenizer.save_pretrained(tmp_path / "base")
    transformers.AutoModel.from_pretrained(folder / name).save_pretrained(tmp_path / "base")
    victim = ck.train_victim(uneven, tmp_path / "base", epochs=2, learning_rate=3e-3, fast=False)
    read, segments = [], name in (XLNET, BERT, ELECTRA)
    with torch.no_grad(), head_of(victim.model).register_forward_pre_hook(lambda _, given: read.append(given[0])):
        for row in uneven:
            victim.model(**tokenizer(row["context"], row["text"], return_token_type_ids=segments, return_tensors="pt"))
    alone = np.stack([features.reshape(-1, 32)[-1] for features in read])
    np.testing.assert_allclose(victim.represent(uneven), alone, atol=1e-5)

    victim.save(tmp_path / "victim")
    np.testing.assert_allclose(ck.Victim.load(tmp_path / "victim").represent(uneven), alone, atol=1e-5)
    pipeline = transformers.pipeline("text-classification", str(tmp_path / "victim"), device="cpu")
    answers = pipeline([{"text": row["context"], "text_pair": row["text"]} for row in uneven], batch_size=12)
    np.testing.assert_allclose([each["score"] for each in answers], victim.predict_proba(uneven).max(1), atol=1e-6)


def test_xlnet_learns_its_segment_embeddings(folder, uneven):
    before = transformers.AutoModel.from_pretrained(folder / XLNET).layer[0].rel_attn.seg_embed
    after = ck.train_victim(uneven, folder / XLNET, weight_decay=0).model.transformer.layer[0].rel_attn.seg_embed
    assert not after.equal(before)


def test_a_victim_that_was_trained_without_segment_ids_is_given_none(folder, uneven, tmp_path):
    victim = ck.train_victim(uneven, folder / XLNET)
    victim.tokenizer = transformers.AutoTokenizer.from_pretrained(folder / XLNET)
    victim.save(tmp_path)
    assert "token_type_ids" not in victim.tokenizer.model_input_names
    np.testing.assert_array_equal(ck.Victim.load(tmp_path).represent(uneven), victim.represent(uneven))
