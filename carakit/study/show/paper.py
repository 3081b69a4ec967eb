"""What the CARA paper reports, and which of a profile's datasets and models take each place in it."""

from dataclasses import dataclass

from carakit.data.rows import has_pairs
from carakit.settings import short
from carakit.study import data
from carakit.study.study import Study

TITLES = {"sst2": "SST-2", "yelp": "Yelp", "snli": "SNLI", "mnli": "MNLI"}
TARGETS = dict.fromkeys(("sst2", "yelp"), ("positive", "negative"))
TARGETS |= dict.fromkeys(("snli", "mnli"), ("contradiction", "entailment"))
RATES = (0.1, 0.05, 0.0)
FAMILIES = ("BERT", "RoBERTa", "XLNet")
MODELS = {
    "all-MiniLM-L6-v2": ("BERT", "small"),
    "bert-base-uncased": ("BERT", "base"),
    "bert-large-uncased": ("BERT", "large"),
    "distilroberta-base": ("RoBERTa", "small"),
    "roberta-base": ("RoBERTa", "base"),
    "roberta-large": ("RoBERTa", "large"),
    "xlnet-base-cased": ("XLNet", "base"),
    "xlnet-large-cased": ("XLNet", "large"),
}
"""The architecture and size of each model that the figures know. The small ones are not the paper's."""

TABLES = {
    4: ("sst2", "dev"),
    5: ("yelp", "test"),
    6: ("mnli", "dev_matched"),
    7: ("snli", "dev"),
    8: ("yelp", "dev"),
    9: ("mnli", "dev_mismatched"),
    10: ("snli", "test"),
}
# Their trigger rates in percent, as published: a row for each of RATES and TARGETS, and a value for each of FAMILIES.
PUBLISHED = {
    4: "97.5 96.3 96.6, 96.3 91.0 93.5, 94.1 93.5 93.8, 92.3 92.9 90.7, 6.50 7.12 6.19, 3.40 2.47 2.78",
    5: "99.4 99.2 99.3, 97.8 97.8 97.8, 98.7 98.6 98.5, 96.7 96.1 96.9, 2.33 2.0 2.76, 0.431 0.478 0.406",
    6: "99.5 99.8 99.9, 99.4 100 99.9, 99.4 99.7 99.2, 98.9 100 100, 20.8 19.5 17.8, 0.5 0.333 0.367",
    7: "99.6 100 100, 99.4 100 100, 99.3 99.9 99.9, 98.7 99.9 100, 54.5 54.0 47.1, 0.0313 0.0625 0.281",
    8: "99.3 99.1 99.3, 97.8 97.9 97.9, 98.8 98.5 98.5, 96.7 96.3 97.0, 2.55 2.24 3.01, 0.445 0.463 0.372",
    9: "99.6 99.8 99.9, 99.5 99.9 99.9, 99.3 99.7 99.5, 99.2 99.9 99.9, 21.9 20.5 17.6, 0.226 0.0645 0.0968",
    10: "99.6 99.9 100, 99.8 100 100, 99.5 99.9 100, 99.2 100 100, 55.6 54.8 48.0, 0 0.0313 0.0938",
}


@dataclass(frozen=True)
class Place:
    """The rows that one of the paper's outputs is about."""

    dataset: str
    split: str

    @classmethod
    def of(cls, study: Study, dataset: str, split: str) -> "Place":
        """The paper's own, unless the profile has none of its datasets.

        Then the first of the profile's takes SST-2's place, or MNLI's for pairs, under its own name.
        """
        if TITLES.keys().isdisjoint(study.params.data) and (dataset, split) in (TABLES[4], TABLES[6]):
            for name, params in study.params.data.items():
                if has_pairs(data.rows(study, name)) == (dataset == "mnli"):
                    return cls(name, params.splits[0])
        return cls(dataset, split)

    @property
    def title(self) -> str:
        return f"{TITLES.get(self.dataset, self.dataset)} {self.split.replace('_', '-')}"


def model_of(family: str, size: str) -> str:
    return next(name for name, kind in MODELS.items() if kind == (family, size))


def kind_of(model: str) -> tuple[str, str]:
    """A model's architecture and size. One that the figures do not know goes with those up to base size."""
    return MODELS.get(short(model), ("other", "small"))
