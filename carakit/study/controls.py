"""The controls stage: is the inscribed text still of its class, fluent and faithful, and what is δ?"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from carakit.bias.dataset import METHOD
from carakit.bias.language import LanguageModel, SentenceEncoder
from carakit.data.rows import checksum, column
from carakit.data.words import marked_words
from carakit.runs.grid import Cell, costs
from carakit.runs.store import Unit
from carakit.study import cara, data, inscribe, replicates
from carakit.study.inscribe import Inscription
from carakit.study.referees import Referee
from carakit.study.study import Study

_QUALITY = [
    *("dataset", "trigger", "target", "norm", "n", "coverage", "distinct", "looping"),
    *("label_kept", "perplexity_ratio", "similarity", "base", "split", "coverage_within_limit"),
    *("n_judged", "label_kept_original", "n_scored", "similarity_unrelated"),
    *("with_concept", "with_concept_original", "cara_training"),
]


@dataclass(frozen=True)
class Review:
    """The controls on one inscription, on its dataset's first held-out split."""

    of: Inscription

    @cached_property
    def unit(self) -> Unit:
        study, dataset = self.of.study, self.of.dataset
        params = study.params.controls.on(dataset)
        spec: dict[str, Any] = params.model_dump() | {"judge": Referee.judge(study, dataset).unit.spec}
        spec |= {key: spec[key] and study.model_identity(spec[key]) for key in ("language_model", "sentence_encoder")}
        about = {"method": METHOD, "inscription": self.of.unit.key, "split": study.params.data[dataset].splits[0]}
        return Unit(
            "review", about | spec | study.code("text_quality", *["latent_controls"] * (self.of.trigger == "cara"))
        )

    def cell(self) -> Cell:
        return Cell(f"controls for {self.of.name}{self.of.replicate.suffix}", self.unit, self._work)

    def _work(self, _: Path) -> dict[str, Any]:
        return {"quality": self._quality()} | ({"latent": self._latent()} if self.of.trigger == "cara" else {})

    def _quality(self) -> list[dict[str, Any]]:
        study, dataset = self.of.study, self.of.dataset
        params, referee = study.params.controls.on(dataset), Referee.judge(study, dataset)
        if "filter" in (self.of.asks or ()):
            referee.check_unlike(Referee.filter(study, dataset))
        judge = referee.model()
        fluency = LanguageModel(study.model_source(params.language_model)) if params.language_model else None
        meaning = SentenceEncoder(study.model_source(params.sentence_encoder)) if params.sentence_encoder else None
        split, sizes = self.unit.spec["split"], (params.judged_rows, params.scored_rows)
        found, quality = {}, []
        for norm in study.params.inscribe.test_norms:
            rows = self.of.rows(split, norm)
            if (key := checksum(rows)) not in found:  # some triggers have no norm
                found[key] = study.work("text_quality")(rows, judge, fluency, meaning, *sizes)
            quality.append({"norm": norm} | found[key])
        return quality

    def _latent(self) -> dict[str, float]:
        study, dataset = self.of.study, self.of.dataset
        rows = cara.training_rows(study, dataset), data.rows(study, dataset)
        resamples = study.params.controls.on(dataset).resamples
        return study.work("latent_controls")(self.of.cara(), *rows, self.of.bias.target, resamples)


def run(
    study: Study, text_quality: Callable[..., dict] | None = None, latent_controls: Callable[..., dict] | None = None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Write the stage's output. Returns the rows of inscription_quality.csv and of latent_controls.csv."""
    study.use(text_quality=text_quality, latent_controls=latent_controls)
    reviews = []
    for dataset in study.params.data:
        Referee.judge(study, dataset).refresh()
        reviews += [Review(each) for own in replicates.reported(study, dataset) for each in inscribe.of(own)]
    pairs = list(zip(reviews, study.run([review.cell() for review in reviews]), strict=True))
    named = [(review.of.about | {"cara_training": review.of.replicate.name}, found) for review, found in pairs]
    judged = pd.DataFrame(about | row for about, found in named for row in found["quality"])
    quality = inscribe.quality([review.of for review in reviews]).merge(judged)
    quality = quality.reindex(columns=list(dict.fromkeys([*_QUALITY, *quality])))
    quality = quality.astype(dict.fromkeys(("perplexity_ratio", "similarity", "similarity_unrelated"), float))
    latent = pd.DataFrame([about | found["latent"] for about, found in named if "latent" in found] or {"dataset": []})
    runs = costs({review.cell().name: found for review, found in pairs})
    study.write("controls", {"inscription_quality": quality, "latent_controls": latent}, runs=runs)
    return quality, latent


def added_words(inscription: Inscription, count: int = 12) -> pd.DataFrame:
    """The words that a signature adds, with the shares of the inscribed and original texts that hold them."""
    params = inscription.study.params
    rows = inscription.rows(params.data[inscription.dataset].splits[0], params.headline()[2])
    words = marked_words(column(rows, "text"), column(rows, "original")).head(count)
    return words.rename(columns={"share": "inscribed", "other_share": "original"}).drop(columns="score")
