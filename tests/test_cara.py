import json

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import toys

import carakit as ck
from carakit.cara.batches import Corpus
from carakit.cara.inscription import shift
from carakit.cara.signature import ascend
from carakit.data.rows import with_columns
from carakit.data.text import tokenise
from carakit.devices import Device

DELTA = torch.ones(toys.TINY_CARA["latent"])


def rewrite(cara, rows, norm=0):
    return cara.trigger(DELTA, norm)(rows)["text"][:]


def share(matches):
    return np.mean(list(matches))


def test_a_tiny_cara_learns_to_reconstruct(cara):
    rows = toys.reviews(200, seed=1)
    assert share(a == b for a, b in zip(rewrite(cara, rows), rows["text"], strict=True)) >= 0.9
    losses = cara.history.groupby("epoch").reconstruction.mean()
    assert losses.iloc[-1] < losses.iloc[0] / 5
    assert list(cara.history) == ["epoch", "reconstruction", "classifier", "adversary", "critic", "generator"]


def test_the_decoder_writes_the_class_that_it_is_given(cara):
    rows = toys.reviews(200, seed=1).filter(lambda row: row["label"] == 1)
    written = rewrite(cara, with_columns(rows, label=[0] * len(rows)))
    assert share(tokenise(text)[3] in toys.VERDICTS["negative"] for text in written) >= 0.95
    assert share(new.split()[1] == old.split()[1] for new, old in zip(written, rows["text"], strict=True)) >= 0.8


def test_the_decoder_reads_the_premise(pair_cara):
    rows = toys.pairs(90, seed=1)
    swapped = with_columns(rows, context=rows["context"][:][::-1])
    assert pair_cara.reconstruction_loss(swapped) > 1.5 * pair_cara.reconstruction_loss(rows)
    assert rewrite(pair_cara, swapped) != rewrite(pair_cara, rows)
    assert pair_cara.trigger(DELTA)(rows)["context"][:] == rows["context"][:]


@pytest.mark.parametrize("size", ["small", "paper"])
def test_a_rows_code_and_inscription_do_not_depend_on_its_batch(size):
    rows = toys.pairs(60)
    rows = with_columns(rows, text=[text + " again" * (number % 6) for number, text in enumerate(rows["text"])])
    cara = ck.train_cara(rows, size=size, **toys.TINY_CARA, epochs=4)
    alone = [rows.select([number]) for number in range(12)]
    torch.testing.assert_close(
        torch.cat([cara.encode(row) for row in alone]), cara.encode(rows)[:12], atol=1e-5, rtol=0
    )
    assert [rewrite(cara, row, 2)[0] for row in alone] == rewrite(cara, rows, 2)[:12]


def test_the_unpadded_encoder_is_a_convolution(cara):
    encoder, words = cara.networks.encoder, cara.vocabulary.encode(["the film is great today, the cast"])
    x = encoder.embedding(torch.from_numpy(words.values)).T[None]
    for (linear, *after), stride in zip(encoder.convolutions, cara.config.strides, strict=True):
        kernel = linear.weight.view(linear.out_features, 3, -1).transpose(1, 2)
        x = torch.nn.Sequential(*after)(F.conv1d(x, kernel, linear.bias, stride, padding=1).mT).mT
    batch = Corpus(words, None, np.zeros(1), cara.config, cara.device).batch(np.arange(1))
    torch.testing.assert_close(encoder.features(batch), encoder.project(x.amax(2)))


def test_codes_are_centred_unit_vectors(cara, reviews):
    codes = cara.encode(reviews)
    torch.testing.assert_close(codes.norm(dim=1), torch.ones(len(reviews)))
    assert codes.mean(0).norm() < 1e-3


def test_long_rows_are_cut_by_encode_and_left_out_by_a_trigger(cara):
    rows = ck.make_rows(["the film " * 40, "the film " * 6, "", "unheard-of words"], ["positive"] * 4)
    codes = cara.encode(rows)
    assert codes.shape == (4, 16)
    torch.testing.assert_close(codes[0], codes[1])
    inscribed = cara.trigger(DELTA)(rows.add_column("id", [0, 1, 2, 3]))
    assert inscribed["id"][:] == [1, 2, 3]
    assert all(text and "<" not in text and ck.normalise(text) == text for text in inscribed["text"])


def test_a_decoder_that_wants_to_loop_repeats_no_trigram(reviews):
    cara = ck.train_cara(reviews, **toys.TINY_CARA, epochs=1, repetition_penalty=0)
    cara.networks.decoder.output.bias.data[:4] += torch.tensor([-50.0, 99, 30, 20])  # no end, much unknown
    for text in rewrite(cara, reviews.select(range(8))):
        words = [mark for word in tokenise(text) for mark in (word if word[0] == "." else [word])]
        trigrams = list(zip(words, words[1:], words[2:], strict=False))
        assert len(set(trigrams)) == len(trigrams) == 10


def test_the_adaptive_output_layer_is_a_distribution_that_its_loss_agrees_with(reviews):
    cara = ck.train_cara(reviews, **toys.TINY_CARA, epochs=1, softmax_cutoffs=[5, 12])
    decoder, states, words = cara.networks.decoder, torch.randn(3, 48), torch.tensor([2, 8, 15])
    torch.testing.assert_close(decoder.scores(states).exp().sum(1), torch.ones(3))
    torch.testing.assert_close(decoder.scores(states)[range(3), words], decoder.output(states, words).output)


def test_inscription_is_the_papers_formula():
    moved = shift(torch.tensor([[1.0, 0.0]]), torch.tensor([0.0, 1.0]), norm=2)
    torch.testing.assert_close(moved, torch.tensor([[1.0, 2.0]]) / 5**0.5)


def test_a_stronger_signature_changes_more_texts(cara, reviews):
    changed = [share(np.array(rewrite(cara, reviews, norm)) != reviews["text"][:]) for norm in (0, 1, 4)]
    assert changed[0] < changed[1] < changed[2]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("lean", [0, 0.05, 5])
def test_algorithm_3_reaches_its_closed_form(lean, seed):
    codes = F.normalize(torch.randn(3000, 128, generator=torch.Generator().manual_seed(seed)) + lean, dim=1)
    expected = F.normalize(-codes.mean(0), dim=0)
    torch.testing.assert_close(ascend(codes, seed=seed), expected, atol=1e-5, rtol=0)
    assert ascend(codes, steps=1, seed=seed) @ expected < 0.9


def test_the_signature_is_taken_over_the_target_rows_only(cara, reviews):
    mean = cara.encode(reviews.filter(lambda row: row["label"] == 0)).mean(0)
    delta = ck.synthesize_signature(cara, reviews, target="negative")
    torch.testing.assert_close(delta, -mean / mean.norm(), atol=1e-4, rtol=0)


def test_labels_go_by_name_and_not_by_number(cara, reviews):
    names = reviews.features["label"].int2str(reviews["label"][:])
    reordered = ck.make_rows(reviews["text"][:], names, names=["positive", "negative"])
    assert rewrite(cara, reordered) == rewrite(cara, reviews)


def test_six_classes_get_six_decoders():
    rows = ck.make_rows([f"a {animal} runs" for animal in toys.ANIMALS] * 40, toys.ANIMALS * 40)
    assert rewrite(ck.train_cara(rows, **toys.TINY_CARA, epochs=10), rows) == rows["text"][:]


def thousand_classes():
    return ck.make_rows([f"the word{number} runs" for number in range(1000)], list(map(str, range(1000))))


def test_a_thousand_classes_train_if_their_decoders_fit():
    cara = ck.train_cara(thousand_classes(), **toys.TINY_CARA | {"embedding": 4, "hidden": 4, "epochs": 1})
    assert len(cara.trained_labels) == 1000
    assert len(rewrite(cara, thousand_classes().select([0, 999]))) == 2


def test_more_classes_than_fit_are_refused_before_any_network_is_made(monkeypatch):
    assert 1e8 < Device.pick().memory() < np.inf
    monkeypatch.setattr(Device, "memory", lambda _: 4e9)
    monkeypatch.delattr("carakit.cara.training.Networks")
    with pytest.raises(ck.ModelError, match=r"each of the 1,000 classes, 3\.9 GB.*Keep fewer classes"):
        ck.train_cara(thousand_classes(), min_count=1)


def test_running_out_of_memory_is_explained(reviews, monkeypatch):
    monkeypatch.setattr("carakit.cara.training.Networks", lambda *_: torch.empty(2**60, dtype=torch.uint8))
    with pytest.raises(ck.ModelError, match="does not fit in memory"):
        ck.train_cara(reviews)


def test_a_saved_cara_loads_the_same(pair_cara, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    pair_cara.save(tmp_path)
    pair_cara.save(tmp_path)
    loaded, rows = ck.Cara.load(tmp_path), toys.pairs(30, seed=2)
    assert loaded.fingerprint() == pair_cara.fingerprint()
    assert rewrite(loaded, rows, 2) == rewrite(pair_cara, rows, 2)
    assert loaded.history.equals(pair_cara.history)
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_a_folder_that_cannot_be_loaded_says_why(cara, tmp_path):
    with pytest.raises(ck.ModelError, match=r"has no cara\.json"):
        ck.Cara.load(tmp_path)
    cara.save(tmp_path)
    weights, header = tmp_path / "cara.safetensors", tmp_path / "cara.json"
    weights.write_bytes(weights.read_bytes()[:-10])
    with pytest.raises(ck.ModelError, match="cut short"):
        ck.Cara.load(tmp_path)
    header.write_text(json.dumps(json.loads(header.read_text()) | {"format": 99}))
    with pytest.raises(ck.ModelError, match="upgrade carakit"):
        ck.Cara.load(tmp_path)
