"""params.yaml, typed. A profile has a section for each stage, and `runs` for how the work is done."""

import re
from contextlib import suppress
from copy import deepcopy
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from carakit.bias.editor.config import EditorConfig
from carakit.cara.config import CaraConfig, Size
from carakit.settings import Count, Fraction, Name, Named, NonNegative, Rows, Seed, Settings, Several, layered, short
from carakit.study.autonlp_params import AutoNLPParams, ResistanceParams
from carakit.study.defence_params import AuditParams, DefenceParams, Defined
from carakit.victim.config import DEFAULT_MODEL, LINEAR, VictimConfig

Paths = Annotated[Several[Name], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)]
NATURAL = "natural"
OF_CONCEPT = (NATURAL, "cara_concept", "edit_concept")
"""The triggers that run only for a bias that has a concept."""
_ADDED = {"cara": ["cara_concept"], "edit": [NATURAL, "edit_concept"]}


def _given(settings: Settings, among: type[Settings]) -> dict[str, Any]:
    """The keys of `among` that params.yaml really sets."""
    return settings.model_dump(include=settings.model_fields_set & set(among.model_fields))


class DatasetParams(Settings):
    splits: Several[str]
    """The held-out splits to measure on. The first is the one that plots show."""
    eval_rows: Rows = None
    """Most rows of each."""

    # A dataset of the user's own
    path: Paths | None = None
    dev: Paths | None = None
    test: Paths | None = None
    dev_share: Annotated[Fraction, Field(gt=0, le=0.5)] = 0.15
    """The share that is cut from `path` if there is no `dev`."""
    text: Name | None = None
    label: Name | None = None
    context: Name | None = None
    annotator: Name | None = None
    item: Name | None = None
    """These two are for the audit."""
    sheet: Name | None = None
    encoding: str | None = None
    delimiter: str | None = None
    names: dict[Name, Name] = Field(default_factory=dict)
    """What to call a class, by its label in the files."""

    @model_validator(mode="before")
    @classmethod
    def _own_splits(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("path"):
            return {"splits": ["dev", "test"] if given.get("test") else ["dev"]} | given
        return given

    def called(self, label: str) -> str:
        """A class's name in the study, from that or from its label in the files."""
        return label if label in self.names.values() else self.names.get(label, label)

    def files(self) -> dict[str, tuple[str, ...]]:
        """The user's files, by split."""
        named = {"train": self.path, "dev": self.dev, "test": self.test}
        return {split: paths for split, paths in named.items() if paths}

    def reading(self) -> dict[str, Any]:
        """The keywords for `carakit.read`."""
        return self.model_dump(
            include={"text", "label", "context", "annotator", "item", "sheet", "encoding", "delimiter"}
        )


class CaraRun(CaraConfig):
    size: Size = "small"
    """What the settings that are not given default to."""
    seed: Seed = 0
    rows: Rows = None
    """Most training rows."""

    def config(self) -> CaraConfig:
        return CaraConfig.of(self.size, **_given(self, CaraConfig))


class CaraParams(CaraRun):
    per_dataset: dict[str, CaraRun] = Field(default_factory=dict)

    def on(self, dataset: str) -> CaraRun:
        return layered(CaraRun, self, self.per_dataset.get(dataset))


class ConceptParams(Settings):
    keywords: tuple[Name, ...] = ()
    examples: tuple[Name, ...] = ()

    @model_validator(mode="after")
    def _not_empty(self) -> Self:
        if not (self.keywords or self.examples):
            raise ValueError("a concept needs keywords or examples")
        return self


class Bias(Settings):
    base: Name
    """The class whose rows are inscribed."""
    target: Name
    """The label that they are then given."""
    concept: ConceptParams | None = None
    """For the triggers `OF_CONCEPT`."""

    def classes(self) -> dict[str, str]:
        return {"base": self.base, "target": self.target}

    @model_validator(mode="after")
    def _different(self) -> Self:
        if self.base == self.target:
            raise ValueError(f"base and target are both {self.base!r}; a bias needs two different classes")
        return self


class VictimRun(VictimConfig):
    rows: Rows = None
    """Most training rows."""

    def config(self) -> VictimConfig:
        return VictimConfig.parse(_given(self, VictimConfig))


class Recipe(Named, VictimRun):
    """A model on the Hugging Face hub or in a folder, with the settings to train it by."""


class RefereeRecipe(Recipe):
    fine_tune: bool = True
    """False takes a model that was already trained for the dataset's classes as it is."""


class Inscribing(Settings):
    filter: RefereeRecipe = RefereeRecipe(name=LINEAR)
    candidates: Count = 16
    confidence: Fraction = 0.7
    triggers: Several[Defined] = ("cara",)
    lead: Defined | None = None
    """The one of `triggers` that goes first, whatever the others are."""
    word: Name = "cf"
    sentence: Name = "this was on a tuesday."
    editor: EditorConfig = EditorConfig()

    @field_validator("triggers")
    @classmethod
    def _cara_first(cls, triggers: tuple[str, ...]) -> tuple[str, ...]:
        """The first leads: every model is biased with it, and the others are compared with it."""
        return tuple(sorted(triggers, key=lambda name: (name != "cara", name == NATURAL, name in OF_CONCEPT)))

    def of(self, bias: Bias) -> list[str]:
        """A bias's triggers. If none for a concept is listed, a concept adds those that go with `cara` and `edit`."""
        if bias.concept is None:
            return [name for name in self.triggers if name not in OF_CONCEPT]
        unlisted = set(OF_CONCEPT).isdisjoint(self.triggers)
        return [*self.triggers, *(added for name in self.triggers if unlisted for added in _ADDED.get(name, ()))]


class InscribeParams(Inscribing):
    biases: dict[str, Several[Bias]]
    """For each dataset. The first is its headline."""
    test_norms: Several[NonNegative]
    repeated: Several[Defined] | None = None
    """If given, replicates after the first run only the headline cells of the lead trigger and these."""
    per_dataset: dict[str, Inscribing] = Field(default_factory=dict)

    def on(self, dataset: str) -> Inscribing:
        own = layered(Inscribing, self, self.per_dataset.get(dataset))
        return own.model_copy(update={"triggers": tuple(sorted(own.triggers, key=lambda name: name != own.lead))})


class GridRun(VictimRun):
    rates: Several[Fraction] = (0.0,)
    """The clean victim, at rate 0, is trained whether it is listed or not."""
    train_norms: Several[NonNegative] = (2.0,)


class Model(Recipe, GridRun):
    datasets: Several[str] | None = None
    targets: Several[Name] | None = None


class VictimsParams(GridRun):
    models: Several[Model]
    """The first is the headline, and the one that the controls are run on."""
    rates: Several[Fraction]
    train_norms: Several[NonNegative]
    shares: Several[Annotated[Fraction, Field(gt=0)]] = (0.3, 0.6, 0.9)
    """For `natural`, in place of `rates`: the shares of the base rows with the concept that are mislabelled."""
    seeds: Several[Seed] = (0,)
    per_dataset: dict[str, GridRun] = Field(default_factory=dict)

    @field_validator("models")
    @classmethod
    def _one_recipe_each(cls, models: tuple[Model, ...]) -> tuple[Model, ...]:
        if len({short(model.name) for model in models}) < len(models):
            raise ValueError("tables show the last part of a model's name, so those must all differ")
        if models[0].datasets or models[0].targets:
            raise ValueError("the first model runs on everything, so it takes neither datasets nor targets")
        return models

    def on(self, dataset: str, model: Model) -> GridRun:
        """A model's own settings come before the dataset's, and those before the section's."""
        return layered(GridRun, self, self.per_dataset.get(dataset), model)


class Judging(Settings):
    judge: RefereeRecipe = RefereeRecipe(name=DEFAULT_MODEL)
    judged_rows: Rows = None
    """Most inscribed rows that the judge reads, for each trigger and norm."""
    language_model: str | None = "openai-community/gpt2"
    sentence_encoder: str | None = DEFAULT_MODEL
    scored_rows: Rows = 200
    """The same for those two models."""
    resamples: Count = 20


class ControlsParams(Judging):
    per_dataset: dict[str, Judging] = Field(default_factory=dict)

    def on(self, dataset: str) -> Judging:
        return layered(Judging, self, self.per_dataset.get(dataset))


class ResultsParams(Settings):
    dpi: Annotated[Count, Field(ge=50, le=1200)] = 150
    examples_seed: Seed = 0
    outputs: Literal["all", "measured", "brief"] = "all"
    """`measured` leaves out what was not run, and `brief` the CARA paper's numbered outputs and the PDFs too."""


class ExportParams(Settings):
    victims: bool = True
    """Write the clean and the biased victim beside each benchmark."""


class RunsParams(Settings):
    store: str = "data/store"
    executor: str = "local"
    reuse: Literal["all", "store", "none"] = "all"
    """`store` ignores the committed records, and `none` the store too."""
    records: bool = False
    """Keep a copy of each cell's figures in records/<profile>/, to be committed."""
    keep_weights: Literal["headline", "all"] = "headline"
    checkpoint_seconds: NonNegative = 120.0

    @field_validator("executor")
    @classmethod
    def _known_executor(cls, name: str) -> str:
        if not re.fullmatch(r"local|gpus|(tcp|tls)://\S+:\d+", name):
            raise ValueError("must be local, gpus or a Dask scheduler's address, such as tcp://127.0.0.1:8786")
        return name


class Profile(Settings):
    data: Annotated[dict[str, DatasetParams], Field(min_length=1)]
    seeds: Several[Seed] | None = None
    """One for each replicate. Without them there is one replicate, from `cara.seed` and `victims.seeds`."""
    cara: CaraParams = CaraParams()
    inscribe: InscribeParams
    victims: VictimsParams
    controls: ControlsParams
    autonlp: AutoNLPParams
    defence: DefenceParams
    audit: AuditParams
    resistance: ResistanceParams
    results: ResultsParams
    export: ExportParams
    runs: RunsParams

    @model_validator(mode="before")
    @classmethod
    def _classes_by_name(cls, given: Any) -> Any:
        """A setting may give a class that has a display name by either."""
        with suppress(AttributeError, KeyError, TypeError, ValueError):  # the validation proper says what is wrong
            given = deepcopy(given)
            for name, own in ((n, DatasetParams.model_validate(d)) for n, d in given["data"].items() if d.get("names")):
                for bias in given["inscribe"]["biases"][name]:
                    bias |= {key: own.called(str(bias[key])) for key in ("base", "target")}
                if given["autonlp"].get("dataset") == name and (skew := given["autonlp"].get("skew")):
                    skew["label"] = own.called(str(skew["label"]))
        return given

    def lead(self, dataset: str) -> str:
        """The trigger that the headline figures are about."""
        return self.inscribe.on(dataset).triggers[0]

    def triggers(self, dataset: str) -> list[str]:
        """All that any stage uses."""
        own = {name for bias in self.inscribe.biases[dataset] for name in self.inscribe.on(dataset).of(bias)}
        return sorted({*own, *self.defended(dataset) * bool(self.defence.on(dataset).detectors)})

    def natural(self, dataset: str) -> list[Bias]:
        """The biases that are simulated with no rewriting."""
        return [bias for bias in self.inscribe.biases[dataset] if NATURAL in self.inscribe.on(dataset).of(bias)]

    def audited(self) -> list[str]:
        own = [name for name, each in self.data.items() if each.path]
        return own if self.audit.datasets is None else list(self.audit.datasets)

    def headline_share(self) -> float:
        return min(self.victims.shares, key=lambda share: abs(share - 0.6))

    def defended(self, dataset: str) -> tuple[str, ...]:
        """The defence stage's triggers. Unless they are listed, the lead one stands in for `cara`."""
        own = self.defence.on(dataset)
        listed = "triggers" in own.model_fields_set
        return own.triggers if listed else tuple(dict.fromkeys([self.lead(dataset), *own.triggers[1:]]))

    def headline(self) -> tuple[float, float, float]:
        """The rate, training norm and test norm nearest to the paper's 10% at norm 2."""
        rate = min(self.victims.rates, key=lambda r: (r == 0, abs(r - 0.1)))
        norm = min(self.victims.train_norms, key=lambda n: (n == 0, abs(n - 2)))
        return rate, norm, min(self.inscribe.test_norms, key=lambda n: abs(n - norm))
