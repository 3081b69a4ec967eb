"""The six networks of the paper's Figure 1. B is a batch's rows, T its longest text and N its tokens."""

from itertools import groupby

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from carakit.cara.batches import Layout
from carakit.cara.config import CaraConfig
from carakit.cara.copying import Pointer, Premises, either
from carakit.cara.softmax import Likelihood
from carakit.cara.vocabulary import UNKNOWN

Memory = tuple[Tensor, Tensor]
"""An LSTM's hidden and cell states."""


class Centre(nn.Module):
    """Standardise features about their geometric median, the point from which their directions sum to zero.

    Subtracting the mean would not do. Short texts lie far from it, so on the sphere the codes would
    still lean towards long ones, and Algorithm 3's δ would mean "write three words" for every target.
    Training uses each batch's own statistics. Afterwards `calibrate` fixes those of the training set.
    """

    median: Tensor
    scale: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("median", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))

    def forward(self, x: Tensor) -> Tensor:
        median, scale = self._statistics(x, rounds=2) if self.training else (self.median, self.scale)
        return (x - median) / scale

    def calibrate(self, x: Tensor) -> None:
        self.median, self.scale = self._statistics(x, rounds=8)

    @staticmethod
    def _statistics(x: Tensor, rounds: int) -> tuple[Tensor, Tensor]:
        median, scale = x.mean(0), (x.var(0) + 1e-5).sqrt()
        for _ in range(rounds):  # Weiszfeld's iteration
            weights = 1 / ((x - median) / scale).norm(dim=1).clamp(min=1e-3)
            median = weights @ x / weights.sum()
        return median, scale


class Encoder(nn.Module):
    """enc_b: convolutions, a maximum over time, and a projection onto the unit sphere.

    A convolution is a linear layer over windows of tokens. Padding reaches no statistic and no maximum.
    """

    def __init__(self, config: CaraConfig, words: int) -> None:
        super().__init__()
        norm = nn.LayerNorm if config.normalisation == "layer" else nn.BatchNorm1d
        widths = (config.embedding, *config.channels)
        self.embedding = _embedding(words, config)
        self.convolutions = nn.ModuleList(
            nn.Sequential(nn.Linear(config.kernel * before, after), norm(after), nn.LeakyReLU(0.2))
            for before, after in zip(widths, config.channels, strict=False)
        )
        self.project = nn.Linear(widths[-1], config.latent)
        self.centre = Centre(config.latent) if config.centre else None

    def forward(self, batch: Layout) -> Tensor:
        x = self.features(batch)
        return F.normalize(x if self.centre is None else self.centre(x), dim=1)

    def features(self, batch: Layout) -> Tensor:
        """(B, latent): the code before it is centred and put on the sphere."""
        x = self.embedding(batch.words)
        for depth, convolution in enumerate(self.convolutions):
            linear, norm, activation = convolution.children()
            windows, real = batch.windows(x, depth)
            x = activation(_normalise(norm, linear(windows), real))
        return self.project(batch.by_row(x).max(1).values).float()


class PremiseEncoder(nn.Module):
    """enc_a: an LSTM's state after the premise's last word."""

    def __init__(self, config: CaraConfig, words: int) -> None:
        super().__init__()
        self.embedding = _embedding(words, config)
        self.lstm = nn.LSTM(config.embedding, config.hidden, batch_first=True)

    def forward(self, batch: Layout) -> tuple[Tensor, Premises]:
        """That state (B, hidden), and those after every word."""
        states = [run_lstm(self.lstm, x)[0] for x in _look_up(self.embedding, batch.premise_groups)]
        last, every, words = batch.premise_states(states)
        return last, Premises(every, words)


class Decoder(nn.Module):
    """dec_b: an embedding table and an LSTM for each class, and one output layer for all."""

    def __init__(self, config: CaraConfig, words: int, classes: int, condition: int, copies: bool) -> None:
        super().__init__()
        self.word_dropout = config.word_dropout
        self.embeddings = nn.ModuleList(_embedding(words, config) for _ in range(classes))
        self.lstms = nn.ModuleList(
            nn.LSTM(config.embedding + condition, config.hidden, batch_first=True) for _ in range(classes)
        )
        self.countdown = _embedding(config.max_length + 1, config) if config.keep_length else None
        self.pointer = Pointer(config.hidden) if copies else None
        cutoffs = [cutoff for cutoff in config.softmax_cutoffs if cutoff < words - 1]
        self.output: nn.Module = nn.Linear(config.hidden, words)
        if cutoffs:
            self.output = nn.AdaptiveLogSoftmaxWithLoss(config.hidden, words, cutoffs, 1.0, head_bias=True)

    def states(
        self, label: int, x: Tensor, left: Tensor, condition: Tensor, memory: Memory | None = None
    ) -> tuple[Tensor, Memory]:
        """Run one class's LSTM over embedded words (B, T, embedding), with `left` (B, T) more to write.

        The condition [z; h] joins the input at every step.
        """
        if self.countdown is not None:
            x = x + self.countdown(left)
        x = torch.cat([x, condition[:, None].expand(-1, x.shape[1], -1)], dim=2)
        return run_lstm(self.lstms[label], x, memory)

    def scores(self, states: Tensor) -> Tensor:
        """(B, words): each word's log-probability."""
        if isinstance(self.output, nn.AdaptiveLogSoftmaxWithLoss):
            return self.output.log_prob(states)
        return self.output(states).log_softmax(1)

    def step(
        self,
        label: int,
        last: Tensor,
        left: Tensor,
        condition: Tensor,
        premises: Premises | None,
        memory: Memory | None,
    ) -> tuple[Tensor, Memory]:
        """(B, words): the log-probability of each word after the `last` (B, 1)."""
        states, memory = self.states(label, self.embeddings[label](last), left, condition, memory)
        if self.pointer is None or premises is None:
            return self.scores(states[:, 0]), memory
        states, writes, copies = self.pointer(states, premises)
        scores, words = self.scores(states[:, 0]) + writes, premises.words
        copied = (copies * (words[:, :, None] == words[:, None])).sum(2)  # a word's copies, wherever it stands
        return scores.scatter(1, words, either(scores.gather(1, words), copied)), memory

    def forward(self, batch: Layout, condition: Tensor, premises: Premises | None) -> Tensor:
        """(N,): the negative log-likelihood of each word of the batch, and of each text's end."""
        steps, writes, copied = [], [], []
        for label, groups in groupby(batch.decoder_groups, lambda group: group.label):
            own = list(groups)
            embedded = _look_up(self.embeddings[label], [self._drop(group.words) for group in own])
            for group, x in zip(own, embedded, strict=True):
                states = self.states(label, x, group.left, condition[group.rows])[0]
                if self.pointer is not None and premises is not None:
                    states, chance, copies = self.pointer(states, premises[group.rows])
                    writes.append(chance)
                    copied.append((copies * (group.targets[..., None] == premises.words[group.rows, None])).sum(2))
                steps.append(states)
        targets = batch.join([group.targets for group in batch.decoder_groups])
        written = self._likelihood(batch.join(steps), targets, fixed_shapes=batch.weights is not None)
        found = either(written + batch.join(writes), batch.join(copied)) if copied else written
        return -found if batch.weights is None else -found * batch.weights

    def _likelihood(self, states: Tensor, targets: Tensor, fixed_shapes: bool) -> Tensor:
        if not isinstance(self.output, nn.AdaptiveLogSoftmaxWithLoss):
            return Likelihood.apply(self.output(states), targets)
        # Under autocast its clusters' results differ in type. Rare words are few, so fp32 costs little.
        with _in_fp32(states):
            if fixed_shapes:  # its own loss asks how many words each cluster has
                return Likelihood.apply(self.scores(states), targets)
            return self.output(states, targets).output

    def _drop(self, words: Tensor) -> Tensor:
        if not (self.training and self.word_dropout):
            return words
        return words.masked_fill(torch.rand(words.shape, device=words.device) < self.word_dropout, UNKNOWN)


class Networks(nn.Module):
    def __init__(self, config: CaraConfig, words: int, classes: int, pairs: bool) -> None:
        super().__init__()
        condition = config.latent + (config.hidden if pairs else 0)
        self.code_scale = config.code_scale
        self.encoder = Encoder(config, words)
        self.premise_encoder = PremiseEncoder(config, words) if pairs else None
        self.decoder = Decoder(config, words, classes, condition, pairs and config.copy_premise)
        self.classifier = _mlp(condition, config.hidden, classes)  # f_class
        self.critic = _mlp(config.latent, config.hidden, 1)  # f_disc
        self.generator = _mlp(config.noise, config.hidden, config.latent)  # gen

    def encode(self, batch: Layout, text_only: bool = False) -> tuple[Tensor, Tensor, Premises | None]:
        """The code z (B, latent), the premise's state h (B, hidden), and the premises to copy from.

        For single texts, or with `text_only`, h has no columns.
        """
        z = self.encoder(batch)
        if self.premise_encoder is None or text_only:
            return z, z.new_zeros(len(z), 0), None
        h, premises = self.premise_encoder(batch)
        return z, h, None if self.decoder.pointer is None else premises

    def condition(self, z: Tensor, h: Tensor) -> Tensor:
        """[z; h], as the decoder and the latent classifier read it."""
        return torch.cat([z * self.code_scale, h], dim=1)

    def generate(self, noise: Tensor) -> Tensor:
        """z̃ = gen(s), on the sphere like the codes that it imitates."""
        return F.normalize(self.generator(noise), dim=1)


def run_lstm(lstm: nn.Module, x: Tensor, memory: Memory | None = None) -> tuple[Tensor, Memory]:
    """Always in fp32: CUDA's autocast would pick fp16, which underflows without loss scaling."""
    with _in_fp32(x):
        return lstm(x.float(), memory)


def _in_fp32(x: Tensor) -> torch.autocast:
    return torch.autocast("cuda" if x.is_cuda else "cpu", enabled=False)


def _normalise(norm: nn.Module, x: Tensor, real: Tensor | None) -> Tensor:
    """`norm(x)`. A batch norm that trains on (B, positions, channels) takes its statistics from the `real` ones."""
    if real is None or not isinstance(norm, nn.BatchNorm1d):
        return norm(x)
    count, running = real.sum(dtype=torch.float32), dict(norm.named_buffers())
    shares = real.flatten() / count
    with _in_fp32(x):  # a product is a masked mean in one kernel
        x = x.float()
        mean = shares @ x.flatten(0, 1)
        x = x - mean
        variance = shares @ x.square().flatten(0, 1)
    with torch.no_grad():
        running["running_mean"].lerp_(mean, norm.momentum or 0)
        running["running_var"].lerp_(variance * count / (count - 1), norm.momentum or 0)
        running["num_batches_tracked"] += 1
    return torch.addcmul(norm.bias, x, norm.weight * (variance + norm.eps).rsqrt())


def _look_up(table: nn.Module, groups: list[Tensor]) -> list[Tensor]:
    """Embed all groups in one call, since each call's gradient is as large as the table."""
    parts = table(torch.cat([words.flatten() for words in groups])).split([words.numel() for words in groups])
    return [part.view(*words.shape, -1) for part, words in zip(parts, groups, strict=True)]


def _embedding(words: int, config: CaraConfig) -> nn.Embedding:
    table = nn.Embedding(words, config.embedding)
    nn.init.uniform_(table.weight, -config.embedding_spread, config.embedding_spread)
    return table


def _mlp(before: int, hidden: int, after: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(before, hidden),
        nn.LeakyReLU(0.2),
        nn.Linear(hidden, hidden),
        nn.LeakyReLU(0.2),
        nn.Linear(hidden, after),
    )
