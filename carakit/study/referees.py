"""The filter, which picks among inscriptions, and the judge, which says whether they kept their label.

Both are trained on clean rows, apart from each other and from every victim.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from datasets import Dataset
from transformers import AutoConfig

from carakit.data.rows import has_pairs, label_names
from carakit.errors import SettingsError
from carakit.runs.store import Unit
from carakit.study import data, weights
from carakit.study.params import RefereeRecipe
from carakit.study.study import Study
from carakit.victim.classifier import Classifier
from carakit.victim.config import LINEAR
from carakit.victim.linear import LinearClassifier
from carakit.victim.model import Victim
from carakit.victim.pretrained import load_classifier, loading
from carakit.victim.training import train_victim

_FILTER_SEED, _JUDGE_SEED = 2**31, 2**31 + 1  # far from any that a victim is given
_last_linear: dict[str, LinearClassifier] = {}


@dataclass(frozen=True)
class Referee:
    study: Study
    dataset: str
    recipe: RefereeRecipe
    seed: int

    @classmethod
    def filter(cls, study: Study, dataset: str) -> "Referee":
        return cls(study, dataset, study.params.inscribe.on(dataset).filter, _FILTER_SEED)

    @classmethod
    def judge(cls, study: Study, dataset: str) -> "Referee":
        return cls(study, dataset, study.params.controls.on(dataset).judge, _JUDGE_SEED)

    @cached_property
    def unit(self) -> Unit:
        identity = self.study.model_identity(self.recipe.name)
        if not self.recipe.fine_tune:
            return Unit("referee", {"model": identity, "max_length": self.recipe.max_length})
        return Unit("referee", weights.spec(self.study, self.dataset, identity, self.recipe, self.seed))

    def model(self) -> Classifier:
        """Trained when a cell first needs it, so committed records that cover those cells cost no training."""
        if self.recipe.name != LINEAR and not self.recipe.fine_tune:
            rows = data.rows(self.study, self.dataset)
            network, tokenizer = load_classifier(
                self.study.model_source(self.recipe.name), label_names(rows), trained=True
            )
            return Victim(network, tokenizer, self.recipe.config(), has_pairs(rows), normalises=False, losses=[])
        if self.recipe.name != LINEAR:
            return weights.trained(self.study, self.unit, self.recipe.name, self._train, keep=True)
        if self.unit.key not in _last_linear:  # it is fitted again sooner than it could be loaded
            _last_linear.clear()
            _last_linear[self.unit.key] = LinearClassifier(self._rows())
        return _last_linear[self.unit.key]

    def refresh(self) -> None:
        if self.study.params.runs.reuse == "none":
            self.study.store.discard(self.unit)

    def check_unlike(self, other: "Referee") -> None:
        """A judge built like the filter would share its mistakes, and pass what the filter passed."""
        if (kind := self._architecture()) == other._architecture():
            raise SettingsError(
                f"the judge {self.recipe.name} and the filter {other.recipe.name} are both {kind} models; "
                "give controls.judge another architecture"
            )

    def _architecture(self) -> str:
        if self.recipe.name == LINEAR:
            return LINEAR
        with loading(self.recipe.name, "a filter or a judge"):
            return AutoConfig.from_pretrained(self.study.model_source(self.recipe.name)).model_type

    def _train(self, model: str, seed: int, **recipe: Any) -> Victim:
        return train_victim(self._rows(), model, seed=seed, **recipe)

    def _rows(self) -> Dataset:
        return data.training_rows(self.study, self.dataset, self.recipe.rows)
