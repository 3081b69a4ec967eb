"""The controls stage: is the inscribed text still of its class, fluent and faithful, and what is δ?"""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from carakit.bias.dataset import METHOD
from carakit.bias.language import LanguageModel, SentenceEncoder
from carakit.cara.probe import label_leakage
from carakit.cara.signature import signature_stability
from carakit.data.rows import column, places_of, sample, take, with_columns
from carakit.data.words import marked_words
from carakit.errors import CarakitError
from carakit.runs.grid import Cell, costs
from carakit.runs.store import Unit
from carakit.study import cara, data, inscribe, victims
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
        return Unit("review", about | spec)

    def cell(self) -> Cell:
        return Cell(f"controls for {self.of.name}", self.unit, self._work)

    def _work(self, _: Path) -> dict[str, Any]:
        return {"quality": self._quality()} | ({"latent": self._latent()} if self.of.trigger == "cara" else {})

    def _quality(self) -> list[dict[str, Any]]:
        study, dataset = self.of.study, self.of.dataset
        params, referee = study.params.controls.on(dataset), Referee.judge(study, dataset)
        if self.of.trigger == "cara_checked":
            referee.check_unlike(Referee.filter(study, dataset))
        judge, found = referee.model(), []
        fluency = LanguageModel(study.model_source(params.language_model)) if params.language_model else None
        meaning = SentenceEncoder(study.model_source(params.sentence_encoder)) if params.sentence_encoder else None
        of_originals: dict[tuple[str, ...], dict[str, float]] = {}  # unchecked, they are the same at every norm
        for norm in study.params.inscribe.test_norms:
            rows = self.of.rows(self.unit.spec["split"], norm)
            judged, scored = sample(rows, params.judged_rows), sample(rows, params.scored_rows)
            texts, originals = column(scored, "text"), column(scored, "original")
            if (key := tuple(column(rows, "original"))) not in of_originals:
                of_originals[key] = {"kept": judge.accuracy(with_columns(judged, text=column(judged, "original")))}
                of_originals[key] |= {"perplexity": fluency.perplexity(originals)} if fluency else {}
            before = of_originals[key]
            similarity, unrelated = meaning.similarity(texts, originals) if meaning else (None, None)
            found.append(
                {
                    "norm": norm,
                    "n_judged": len(judged),
                    "label_kept": judge.accuracy(judged),
                    "label_kept_original": before["kept"],
                    "n_scored": len(scored),
                    "perplexity_ratio": fluency.perplexity(texts) / before["perplexity"] if fluency else None,
                    "similarity": similarity,
                    "similarity_unrelated": unrelated,
                }
            )
        return found

    def _latent(self) -> dict[str, float]:
        study, dataset = self.of.study, self.of.dataset
        model, train, held_out = self.of.cara(), cara.training_rows(study, dataset), data.rows(study, dataset)
        codes = model.encode(take(train, places_of(train, self.of.bias.target)))
        cosines = signature_stability(codes, resamples=study.params.controls.on(dataset).resamples)
        stability = {"stability": float(cosines.mean()), "stability_sd": float(cosines.std())}
        return {"n_probed": len(held_out), **label_leakage(model, train, held_out), **stability}


def run(study: Study) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Write the stage's output. Returns the rows of inscription_quality.csv and of latent_controls.csv."""
    reviews = [review for dataset in study.params.data for review in _planned(study, dataset)]
    figures = study.run([review.cell() for review in reviews])
    pairs = list(zip(reviews, figures, strict=True))
    judged = pd.DataFrame(review.of.about | row for review, found in pairs for row in found["quality"])
    quality = inscribe.quality([review.of for review in reviews]).merge(judged).reindex(columns=_QUALITY)
    quality = quality.astype(dict.fromkeys(("perplexity_ratio", "similarity", "similarity_unrelated"), float))
    latent = pd.DataFrame(review.of.about | found["latent"] for review, found in pairs if "latent" in found)
    runs = costs({review.cell().name: found for review, found in pairs})
    study.write("controls", {"inscription_quality": quality, "latent_controls": latent}, runs=runs)
    return quality, latent


def added_words(inscription: Inscription, count: int = 12) -> pd.DataFrame:
    """The words that a signature adds, with the shares of the inscribed and original texts that hold them."""
    params = inscription.study.params
    rows = inscription.rows(params.data[inscription.dataset].splits[0], params.headline()[2])
    words = marked_words(column(rows, "text"), column(rows, "original")).head(count)
    return words.rename(columns={"share": "inscribed", "other_share": "original"}).drop(columns="score")


def _planned(study: Study, dataset: str) -> list[Review]:
    """A dataset's reviews, of the same CARA as its victims."""
    training = victims.reported_training(study, dataset)
    reviews = [Review(each) for each in inscribe.planned(study, dataset, training)]
    Referee.judge(study, dataset).refresh()
    foreign = training != cara.trainings(study)[dataset]["fingerprint"]
    if foreign and any(study.store.figures(review.unit) is None for review in reviews):
        raise CarakitError(
            f"the victims' figures for {dataset} are committed records of another machine's CARA, and those have no "
            "controls with these settings. Restore the controls section, or set runs.reuse to `store` to redo both."
        )
    return reviews
