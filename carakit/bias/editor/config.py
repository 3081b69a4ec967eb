"""The editor's settings."""

from carakit.settings import Count, NonNegative, Positive, Settings
from carakit.victim.config import DEFAULT_MODEL, PAIR_ENCODER

METHOD = 2
"""Raise this when the same settings and rows would give another editor or other edits."""


class EditorConfig(Settings):
    masked_model: str = "distilbert/distilbert-base-uncased"
    """A masked language model, which says where a word fits."""
    sentence_encoder: str = DEFAULT_MODEL
    """It gives the codes of texts and of words."""
    pair_model: str | None = PAIR_ENCODER
    """A pair is edited only if that hardly moves this classifier's probabilities. None checks nothing."""
    words: Count = 4
    """How many words a signature may add. A victim learns a few words far better than many."""
    pull: NonNegative = 1.0
    """How much lying along δ counts, against fluency, in the choice of those words."""
    allowance: Positive = 6.0
    """Nats of surprise that each unit of the norm buys a text."""
    reach: Count = 24
    """Edits go among a text's first so many words, which every victim reads."""
    trial_rows: Count = 48
    """Training rows on which every word is tried, to see how well it fits."""


MODELS = ("masked_model", "sentence_encoder", "pair_model")
