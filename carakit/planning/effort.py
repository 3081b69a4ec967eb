"""What a cell asks of the hardware, and a rough time for it."""

import time
from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from operator import mul

import torch
from transformers import AutoConfig

from carakit.cara.config import CaraConfig
from carakit.study.needs import why_unavailable

_USABLE = 0.6  # the share of a CPU's best rate of matrix products that a training reaches


@dataclass(frozen=True)
class Network:
    active: float
    """Weights that each token is multiplied by."""
    stored: float
    depth: int
    """Layers, or their like. On a GPU, launching their kernels is a floor under a step's time."""


@dataclass(frozen=True)
class Machine:
    name: str
    operations: float
    """A second."""
    launch: float
    """Seconds for each layer in each step."""
    basis: str


@dataclass(frozen=True)
class Effort:
    network: Network
    tokens: float
    """In a typical row."""
    trained: int = 0
    epochs: int = 1
    batch: int = 32
    read: float = 0
    """Rows that it only reads."""
    kept: bool = False

    @property
    def steps(self) -> int:
        return -(-self.trained // self.batch) * self.epochs

    @property
    def disk(self) -> float:
        return 4 * self.network.stored * self.kept

    def seconds(self, machine: Machine) -> float:
        row = 2 * self.network.active * self.tokens / machine.operations
        return self.steps * max(3 * row * self.batch, self.network.depth * machine.launch) + self.read * row


H100 = Machine("one H100", 200e12, 0.0015, "an assumed 200 TFLOP/s, and at least 1.5 ms a layer in each step")


def this_cpu() -> Machine:
    square, times = torch.ones(768, 768), []
    for _ in range(20):
        began = time.perf_counter()
        square @ square
        times.append(time.perf_counter() - began)
    rate = 2 * 768**3 / min(times)
    basis = f"{_USABLE:.0%} of the {rate / 1e9:.0f} GFLOP/s that its fp32 matrix products reach just now"
    return Machine("this CPU", _USABLE * rate, 0.005, basis)


@cache
def transformer(source: str) -> Network:
    """A model that cannot be had is taken to be of BERT's size: large if its name says so, or else base."""
    width, depth, words = (1024, 24, 30522) if "large" in source else (768, 12, 30522)
    if not why_unavailable(source):
        config = AutoConfig.from_pretrained(source).get_text_config()
        width, depth, words = config.hidden_size, config.num_hidden_layers, config.vocab_size
    return Network(12 * depth * width**2, 12 * depth * width**2 + words * width, depth)


def autoencoder(config: CaraConfig, words: int, classes: int) -> Network:
    """A CARA. Without `share_pass`, its encoder goes forward and back three times an iteration, and forward again."""
    layers = [
        config.kernel * a * b for a, b in zip((config.embedding, *config.channels), config.channels, strict=False)
    ]
    encoder = sum(weights / stride for weights, stride in zip(layers, accumulate(config.strides, mul), strict=True))
    lstm = 4 * config.hidden * (config.embedding + config.latent + config.hidden)
    output = config.hidden * min(words, *config.softmax_cutoffs[1:2], words)
    passes, depth = (1, 8) if config.share_pass else (3 + config.critic_steps / 3, 11 + config.critic_steps)
    stored = sum(layers) + classes * lstm + words * ((classes + 1) * config.embedding + config.hidden)
    return Network(passes * encoder + lstm + output, stored, depth)
