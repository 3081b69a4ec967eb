"""Copying from the premise, guidance, and drawn alternatives."""

import copy

import numpy as np
import pytest
import torch
import toys

import carakit as ck
from carakit.cara.vocabulary import EDGE

DELTA = torch.ones(toys.TINY_CARA["latent"])


def echoes(count, seed):
    """The hypothesis repeats two of the premise's three words, which are too many to tell by a small code."""
    words = np.random.default_rng(seed).integers(150, size=(count, 3))
    texts, contexts = [f"w{b} w{c}" for _, b, c in words], [f"w{a} w{b} w{c}" for a, b, c in words]
    return ck.make_rows(texts, ["yes", "no"] * (count // 2), context=contexts)


def test_only_a_decoder_that_copies_keeps_to_the_premise_under_a_signature():
    rows, kept = echoes(100, 1), {}
    for copies in (True, False):
        cara = ck.train_cara(echoes(1200, 0), **toys.TINY_CARA, epochs=3, copy_premise=copies)
        kept[copies] = np.mean(np.array(cara.trigger(DELTA)(rows)["text"][:]) == rows["text"][:])
    assert kept[True] > 0.8 > 0.1 > kept[False]


@pytest.mark.parametrize("cutoffs", [[], [5, 12]])
@torch.no_grad()
def test_a_step_gives_a_distribution_that_the_training_loss_agrees_with(cutoffs):
    rows = ck.make_rows(["the dog is a dog"] * 4, ["neutral"] * 4, context=["a dog runs a dog", "a cat"] * 2)
    with torch.enable_grad():
        cara = ck.train_cara(toys.pairs(90), **toys.TINY_CARA, epochs=1, softmax_cutoffs=cutoffs)
    networks, batch = cara.networks, cara.corpus(rows).batch(np.arange(4))
    z, h, premises = networks.encode(batch)
    condition, label = networks.condition(z, h), cara.labels.index("neutral")
    words, memory, losses = [EDGE, *cara.vocabulary.encode(rows["text"][:1]).values.tolist(), EDGE], None, []
    for step in range(6):
        last, left = torch.full((4, 1), words[step]), torch.full((4, 1), 5 - step)
        scores, memory = networks.decoder.step(label, last, left, condition, premises, memory)
        torch.testing.assert_close(scores.exp().sum(1), torch.ones(4))
        losses.append(-scores[:, words[step + 1]])
    torch.testing.assert_close(torch.stack(losses, 1).flatten(), networks.decoder(batch, condition, premises))


def test_guidance_makes_a_decoder_follow_its_code(reviews):
    skewed = reviews.filter(lambda row, place: "film" in row["text"] or place % 5 < 2, with_indices=True)
    plain = ck.train_cara(skewed, **toys.TINY_CARA | {"code_noise": 0.8}, epochs=12)
    guided = copy.copy(plain)
    guided.config = plain.config.replace(guidance=2)
    commonest = [sum("film" in text for text in c.trigger(DELTA, 0)(reviews)["text"][:]) for c in (plain, guided)]
    truth = sum("film" in text for text in reviews["text"][:])
    assert abs(commonest[1] - truth) < abs(commonest[0] - truth)


def test_alternatives_differ_and_depend_on_the_seed_and_the_row_alone(reviews):
    trigger = ck.train_cara(reviews, **toys.TINY_CARA, epochs=2).trigger(DELTA)
    rows = ck.make_rows([*reviews["text"][:9], "the film " * 40], ["positive", "negative"] * 5)
    found = trigger.alternatives(rows, 6)
    assert found[-1] == []
    assert all(1 < len(texts) == len(set(texts)) <= 6 for texts in found[:-1])
    assert trigger.alternatives(rows.select([7, 2]), 6) == [found[7], found[2]]
    assert trigger.alternatives(rows, 6, seed=1) != found
