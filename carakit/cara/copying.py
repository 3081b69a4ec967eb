"""Copying from the premise, after the pointer-generator of See, Liu and Manning (2017).

One summary vector cannot hold a premise's words, so a decoder that reads nothing else writes
hypotheses about something different, and an entailment stops being one. L is the longest premise.
"""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from carakit.cara.vocabulary import EDGE


@dataclass(frozen=True)
class Premises:
    states: Tensor
    """(B, L, hidden): the premise encoder's state after each word."""
    words: Tensor
    """(B, L), padded with EDGE."""

    def __getitem__(self, rows: slice | Tensor) -> "Premises":
        return Premises(self.states[rows], self.words[rows])


class Pointer(nn.Module):
    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.query = nn.Linear(hidden, 2 * hidden)
        self.mix = nn.Linear(2 * hidden, hidden)
        self.gate = nn.Linear(2 * hidden, 1)

    def forward(self, states: Tensor, premises: Premises) -> tuple[Tensor, Tensor, Tensor]:
        """Attend to the premise from the decoder's states (B, T, hidden).

        Returns the states with what they read, the log-probability (B, T) of not copying, and the
        probability (B, T, L) of copying each of the premise's words.
        """
        # A word is also known by the one before it, which lets the decoder carry on a phrase.
        keys = torch.cat([premises.states, F.pad(premises.states, (0, 0, 1, -1))], dim=2)
        scores = (self.query(states) @ keys.mT).float() / math.sqrt(states.shape[2])
        attention = scores.masked_fill((premises.words == EDGE)[:, None], -torch.inf).softmax(2)
        both = torch.cat([states, attention @ premises.states], dim=2)
        gate = self.gate(both).float()
        return states + self.mix(both).float(), F.logsigmoid(-gate[..., 0]), gate.sigmoid() * attention


def either(written: Tensor, copied: Tensor) -> Tensor:
    """The log-probability of a word that is written, given as a logarithm, or copied, given plainly."""
    return torch.logaddexp(written, copied.clamp(min=1e-30).log())
