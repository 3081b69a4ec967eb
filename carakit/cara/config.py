"""CARA's settings: small ones that suit a CPU, and the authors'."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from carakit.settings import Count, Fraction, NonNegative, Positive, Settings, checked

METHOD = 2
"""Raise this when the same settings and rows would give another CARA, signature or inscription."""

Size = Literal["small", "paper"]


class CaraConfig(Settings):
    """The defaults are the `small` size. `CaraConfig.of("paper")` gives the authors' sizes and schedule."""

    # Text
    max_length: Count = 30
    """Most words and punctuation marks in a text that CARA trains on, inscribes or writes."""
    max_context_length: Count = 50
    """The same for a premise."""
    vocabulary: Count = 30_000
    """Most words known."""
    min_count: Count = 3
    """A word seen fewer times is unknown."""

    # Networks
    embedding: Count = 128
    """Width of a word's embedding."""
    embedding_spread: Positive = 0.3
    """Embeddings start uniform within this distance of zero."""
    latent: Count = 128
    """Width of the code z."""
    hidden: Count = 128
    """Width of the LSTMs, and of the two hidden layers of the generator, critic and latent classifier."""
    noise: Count = 32
    """Width of the generator's input."""
    channels: Annotated[tuple[Count, ...], Field(min_length=1)] = (256, 256, 384)
    """Width of each convolution of the encoder."""
    strides: tuple[Count, ...] = (1, 2, 2)
    """Stride of each convolution."""
    kernel: Count = 3
    """Positions that a convolution reads."""
    normalisation: Literal["layer", "batch"] = "layer"
    """What follows each convolution."""
    centre: bool = True
    """Centre the codes before they go onto the sphere. Without it the decoder can collapse at norm 2."""
    code_scale: Positive = 8.0
    """Factor on z as it enters the decoder and the latent classifier: a unit vector's entries are tiny."""
    keep_length: bool = True
    """Tell the decoder how many words are left to write. Otherwise length is the code's main direction,
    and a signature that points along it cuts every sentence to a few words."""
    copy_premise: bool = True
    """Let the decoder attend to the premise's words and copy them. Otherwise it reads only their summary h."""
    softmax_cutoffs: tuple[Count, ...] = (500, 2500, 7000)
    """Word ranks at which the adaptive output layer starts a cluster. Empty gives a plain softmax."""

    # Training
    epochs: Count = 10
    """Passes over the rows."""
    batch_size: Annotated[Count, Field(ge=4)] = 64
    """Rows a batch, of mixed classes and lengths."""
    optimiser: Literal["adam", "sgd"] = "adam"
    """For the encoders and the decoder. The three small networks always use Adam."""
    encoder_rate: Positive = 1.5e-3
    """Learning rate of the text and premise encoders."""
    decoder_rate: Positive = 6e-3
    """Learning rate of the decoder."""
    gan_rate: Positive = 1e-4
    """Learning rate of the generator and the critic."""
    classifier_rate: Positive = 1e-3
    """Learning rate of the latent classifier."""
    cooldown: Fraction = 0.3
    """Last share of the training over which the encoders' and the decoder's rates fall to zero."""
    clip: Positive = 1.0
    """Largest gradient norm of the encoders, and of the decoder."""
    code_noise: NonNegative = 0.2
    """Standard deviation of the noise on each entry of z, in step 1 only. More gives a stronger trigger
    and looser paraphrases."""
    word_dropout: Fraction = 0.1
    """Share of the decoder's input words hidden in step 1, which makes it lean on z."""
    adversary: Literal["prior", "maximise"] = "prior"
    """Step 3 pushes the latent classifier towards the class prior, or maximises its loss."""
    classifier_weight: NonNegative = 1.0
    """Weight of step 3's gradient in the encoder."""
    critic_weight: NonNegative = 0.01
    """Weight of step 5's gradient in the encoder."""
    critic_steps: Count = 1
    """Repeats of step 4 in an iteration."""
    gradient_penalty: NonNegative = 0.1
    """Weight of the critic's gradient penalty."""
    share_pass: bool = True
    """The five steps share one encoder pass and one encoder update. Otherwise each makes its own."""

    # Decoding
    repetition_penalty: NonNegative = 1.5
    """Nats taken off a word's log-probability for each time that the text already has it."""
    guidance: NonNegative = 0.5
    """How far a word's score is pushed from what the decoder would say with no code."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len(self.channels) != len(self.strides):
            raise ValueError(f"channels has {len(self.channels)} entries, so strides must have as many")
        if list(self.softmax_cutoffs) != sorted(set(self.softmax_cutoffs)):
            raise ValueError("softmax_cutoffs must rise")
        return self

    @classmethod
    def of(cls, size: Size = "small", **changes: Any) -> Self:
        """One of the two sizes, with any settings changed."""
        return cls.parse(SIZES[checked("size", size, Size)] | changes)


SIZES: dict[str, dict[str, Any]] = {
    "small": {},
    "paper": {
        "max_length": 25,
        "min_count": 1,
        "embedding_spread": 0.1,
        "channels": (500, 700, 1000),
        "normalisation": "batch",
        "centre": False,
        "code_scale": 1.0,
        "keep_length": False,
        "copy_premise": False,
        "softmax_cutoffs": (),
        "epochs": 25,
        "optimiser": "sgd",
        "encoder_rate": 1.0,
        "decoder_rate": 1.0,
        "classifier_rate": 1e-4,
        "cooldown": 0.0,
        "code_noise": 0.1,
        "word_dropout": 0.0,
        "repetition_penalty": 0.0,
        "guidance": 0.0,
        "adversary": "maximise",
        "critic_steps": 5,
        "share_pass": False,
    },
}
