"""AutoNLP's settings. The defaults suit a CPU."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from carakit.settings import Count, Fraction, Named, Positive, Settings, Several, Whole, layered, unless
from carakit.victim.config import DEFAULT_MODEL, LINEAR

METHOD = 1
"""Raise this when the same settings and rows would give other augmented rows or another learner."""

CAPSULE = "capsule"
AugmenterName = Literal[
    "backtranslation",
    "checklist",
    "wordnet",
    "embedding",
    "counterfactual",
    "shuffle",
    "parrot",
    "pegasus",
    "duplicate",
]


class Writer(Settings):
    """A sequence-to-sequence model. In its prompt, `{text}` stands for a sentence and `{language}` for a language."""

    model: str
    prompt: Annotated[str, Field(pattern=r"\{text\}")] = "{text}"


class Resources(Settings):
    """What the augmenters and the capsule network read. Models are hub names or folders."""

    share: Fraction = 0.1
    """Of a text's words, that `wordnet`, `embedding` and `shuffle` change."""
    vectors: str = DEFAULT_MODEL
    """Word vectors: a text file in GloVe's format, or a model whose input embeddings are used."""
    counter_fitted: str | None = None
    """A file of vectors that keep antonyms apart, for `embedding`. Without it, WordNet filters `vectors`."""
    nearness: Fraction = 0.5
    """Least cosine between a word and its replacement."""
    ner: str | None = None
    """A model that finds names and places for `checklist`. Without it, only those on its short lists are found."""
    languages: Several[str] = ("German", "French")
    translate: Writer = Writer(model="google-t5/t5-small", prompt="translate English to {language}: {text}")
    translate_back: Writer = Writer(model="google/flan-t5-base", prompt="translate {language} to English: {text}")
    parrot: Writer = Writer(model="google/flan-t5-base", prompt="Paraphrase this sentence: {text}")
    pegasus: Writer = Writer(model="google/flan-t5-base", prompt="Write a sentence that means the same as: {text}")
    beams: Count = 3
    """Candidates for each paraphrase."""
    adequacy: str = DEFAULT_MODEL
    """The sentence encoder that checks whether one of `parrot`'s candidates kept the meaning."""


class Architecture(Named):
    """`capsule`, or a Hugging Face model."""

    learning_rate: Positive | None = None
    batch_size: Count = 16
    max_length: Count = 128
    epochs: Count | None = None
    """The most for this one, if that is fewer than for the rest."""
    layer_decay: Fraction = unless(1.0)
    frozen_layers: Whole = unless(0)
    """Both as for a victim."""
    soft_labels: bool = unless(False)
    """Train towards the rows' `soft_label` column. Sub-sampling then drops the rows that are in no doubt first."""

    @model_validator(mode="after")
    def _for_transformers(self) -> Self:
        if self.name in (CAPSULE, LINEAR) and (self.soft_labels or self.layer_decay != 1 or self.frozen_layers):
            raise ValueError(
                f"layer_decay, frozen_layers and soft_labels are for Hugging Face models, and not for {self.name}"
            )
        return self


Factor = Annotated[Positive, Field(ge=1)]


class Recipe(Architecture):
    """A learner that is written out and not drawn. It has no augmenters."""

    factor: Factor = 1

    @property
    def architecture(self) -> Architecture:
        return layered(Architecture, self)


class AutoNLPConfig(Settings):
    architectures: tuple[Architecture, ...] = (Architecture(name=DEFAULT_MODEL), Architecture(name=CAPSULE))
    """The TF-IDF learner is always there too."""
    augmenters: tuple[AugmenterName, ...] = ("checklist", "wordnet", "embedding", "counterfactual", "shuffle")
    augment: Literal["rare", "all"] = "rare"
    """The classes that are augmented: those with under half the rows of the largest, or else the smallest; or all."""
    resources: Resources = Resources()
    factors: Several[Factor] = (1, 2, 4, 8)
    """A learner keeps one in so many of the largest class's rows, and never fewer than the smallest class has."""
    learners: Count = 16
    """Drawn and screened."""
    extra: tuple[Recipe, ...] = unless(())
    """Learners that join the drawn ones, which stay as they were."""
    screen_rows: Count = 500
    """Screening is one epoch on at most this many rows, and a score on at most twice as many."""
    finalists: Count = 8
    """Most learners that are then cross-validated."""
    folds: Annotated[Count, Field(ge=2)] = 3
    epochs: Annotated[Count, Field(le=10)] = 4
    """The most. Cross-validation chooses the number."""
    keep: Count = 8
    """Learners that mRMR picks for the stack."""

    @property
    def every_architecture(self) -> tuple[Architecture, ...]:
        return self.architectures + self.extra
