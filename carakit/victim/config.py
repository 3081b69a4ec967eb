"""The victim's fine-tuning recipe."""

from carakit.settings import Count, Fraction, NonNegative, Positive, Settings, Whole, unless

METHOD = 1
"""Raise this when the same settings and rows would give another victim."""

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
PAIR_ENCODER = "cross-encoder/nli-MiniLM2-L6-H768"
LINEAR = "linear"
"""The name of the TF-IDF classifier, as a filter, a judge or a learner."""


class VictimConfig(Settings):
    epochs: Count = 2
    """Passes over the rows."""
    batch_size: Count = 32
    """Rows an optimiser step. Running out of memory splits a batch and keeps this number."""
    learning_rate: Positive | None = None
    """Peak rate of AdamW. None picks by the model's width: 1e-4 up to 512, 3e-5 up to 768, 1e-5 above."""
    layer_decay: Fraction = unless(1.0)
    """The classifier trains at that rate, and each layer below it at this share of the rate of the one above."""
    frozen_layers: Whole = unless(0)
    """Above 0, the embeddings and this many of the lowest layers are not trained, which spares their backward pass."""
    warmup: Fraction = 0.06
    """First share of the steps, over which the rate rises. It then falls linearly to zero."""
    weight_decay: NonNegative = 0.01
    """On weight matrices, and not on embeddings, biases or norms."""
    clip: Positive = 1.0
    """Largest gradient norm."""
    max_length: Count = 128
    """Most tokens in a row, both texts of a pair together. Longer rows are cut."""
    fast: bool = True
    """Run BERT and RoBERTa models without padding. False uses transformers' own forward pass."""

    def rate_for(self, width: int) -> float:
        return self.learning_rate or (1e-4 if width <= 512 else 3e-5 if width <= 768 else 1e-5)
