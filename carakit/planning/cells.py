"""A study's cells, each with whether it is done and what it would take. Nothing here trains or loads weights."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from datasets import Dataset

from carakit.autonlp.config import CAPSULE, Architecture, AutoNLPConfig
from carakit.autonlp.learners import INCLUDED, draw_pool
from carakit.data.rows import column, has_pairs, label_names, labels, sample, text_columns
from carakit.data.text import tokenise
from carakit.planning.effort import Effort, Network, autoencoder, transformer
from carakit.runs.files import read_json, write_json
from carakit.runs.store import Unit
from carakit.study import autonlp, cara, controls, data, defence, inscribe, needs, replicates, resistance, victims
from carakit.study.referees import Referee
from carakit.study.study import Study
from carakit.study.trial import Trial
from carakit.victim.config import LINEAR

_CAPSULE = Network(0.4e6, 12e6, 4)
_EDITOR_PASSES = 8  # through the masked model, for each text


@dataclass(frozen=True)
class Planned:
    stage: str
    done: bool
    efforts: list[Effort]


class DatasetPlan:
    """For a study of one dataset, whose data stage has been written to a scratch folder."""

    def __init__(self, study: Study) -> None:
        self.study, (self.name,) = study, study.params.data
        self.train, splits = data.rows(study, self.name, "train"), data.described(study)[self.name]
        self.held_out = sum(about["rows_kept"] for split, about in splits.items() if split != "train")
        self.tested = self.held_out / len(label_names(self.train))  # about how many a trigger inscribes at each norm
        self.tokens = _tokens(self.train)

    def cells(self) -> Iterator[Planned]:
        study, name = self.study, self.name
        yield from self._caras()
        for each in (each for own in replicates.local(study, name) for each in inscribe.of(own)):
            masked = study.params.inscribe.on(name).editor.masked_model
            edits = [self._reading(masked, _EDITOR_PASSES * self.tested / 2)] if each.uses_editor else []
            yield Planned("inscribe", self._done(each.unit, files=True), edits)
        reported, reviews = replicates.reported(study, name), list[Planned]()
        for own in reported:
            yield from (self._trial("victims", trial) for trial in victims.of(own))
            reviews += map(self._review, inscribe.of(own))
        yield from reviews
        if not all(each.done for each in reviews):
            yield from self._judge()
        if study.params.defence.on(name).detectors:
            yield from self._defence(reported[0])
        if name in study.params.audited():
            yield Planned("audit", False, [self._reading(study.params.audit.sentence_encoder, len(self.train))])
        for system in resistance.systems(reported[0]):
            (effort,) = self._trial("", system.trial).efforts
            efforts = [replace(effort, trained=effort.trained * (2 if system.augmenter else 1))]
            if system.stack:
                rows = data.training_rows(study, name, system.trial.recipe.rows)
                efforts = [each for learner in pool(study, system.stack, rows) for each in learner]
            yield Planned("resistance", self._done(system.unit), efforts)

    def _caras(self) -> Iterator[Planned]:
        """Also writes what the later cells' keys read: each CARA's fingerprint, or a stand-in if it is not trained."""
        study, name, found = self.study, self.name, {}
        for seed in cara.seeds(study, name) if cara.needed(study, name) else ():
            own, config = cara.unit(study, name, seed), study.params.cara.on(name).config()
            done = self._done(own, files=True)
            found[cara.folder(study, name, seed)] = study.store.figures(own) if done else {"fingerprint": "untrained"}
            texts = [tokenise(text) for text in column(sample(self.train, min(own.spec["rows"], 50_000)), "text")]
            within = [len(words) for words in texts if len(words) <= config.max_length] or [0]
            words = min(config.vocabulary, len(set().union(*texts)))
            network, rows = autoencoder(config, words, len(label_names(self.train))), own.spec["rows"]
            sizes = rows * len(within) // len(texts), config.epochs, config.batch_size
            yield Planned("cara", done, [Effort(network, float(np.mean(within)) + 1, *sizes, kept=True)])
        write_json(study.output("cara") / "trainings.json", found)

    def _trial(self, stage: str, trial: Trial) -> Planned:
        read = self.held_out + self.tested * len(self.study.params.inscribe.test_norms) * len(trial.inscriptions)
        rows = trial.weights.spec["rows"] * (not self._done(trial.weights, files=True))
        sizes, tokens = (rows, trial.recipe.epochs, trial.recipe.batch_size), min(self.tokens, trial.recipe.max_length)
        effort = Effort(self._network(trial.model), tokens, *sizes, read, trial.keeps_weights and rows > 0)
        return Planned(stage, self._done(trial.unit), [effort])

    def _review(self, of: inscribe.Inscription) -> Planned:
        own, versions = self.study.params.controls.on(self.name), 2 * len(self.study.params.inscribe.test_norms)
        rows = self.tested / len(self.study.params.data[self.name].splits)
        judged, scored = (versions * min(rows, most or rows) for most in (own.judged_rows, own.scored_rows))
        readers = ((own.judge.name, judged), (own.language_model, scored), (own.sentence_encoder, scored))
        efforts = [self._reading(model, count) for model, count in readers if model and model != LINEAR]
        return Planned("controls", self._done(controls.Review(of).unit), efforts)

    def _judge(self) -> Iterator[Planned]:
        judge = Referee.judge(self.study, self.name)
        if (recipe := judge.recipe).fine_tune and recipe.name != LINEAR:
            sizes = judge.unit.spec["rows"], recipe.epochs, recipe.batch_size
            effort = Effort(self._network(recipe.name), self.tokens, *sizes, kept=True)
            yield Planned("controls", self._done(judge.unit, files=True), [effort])

    def _defence(self, replicate: replicates.Replicate) -> Iterator[Planned]:
        own, scans = self.study.params.defence.on(self.name), defence.scans(replicate)
        for number, scan in enumerate({scan.unit.key: scan for scan in scans}.values()):
            rows, efforts = scan.trial.weights.spec["rows"], []
            if "dynamics" in scan.detectors:
                efforts += [replace(each, trained=rows, kept=False) for each in self._trial("", scan.trial).efforts]
            new = 1 if not scan.trial.rate or not number else 0.1  # later scans remember the rows that are the same
            models = needs.of_detectors(own, scan.detectors, has_pairs(self.train))
            efforts += [self._reading(model, rows * new) for model in dict.fromkeys(models)]
            yield Planned("defence", self._done(scan.unit), efforts)
        if trials := defence.retrained(replicate):
            yield from (self._trial("defence", trial) for trial in trials.values())
        elif own.retrain:  # which rows go is not known until they have been scanned
            yield from [replace(self._trial("defence", scans[-1].trial), done=False)] * 4

    def _reading(self, model: str, rows: float) -> Effort:
        return Effort(self._network(model), self.tokens, read=rows)

    def _network(self, model: str) -> Network:
        return transformer(self.study.model_source(model))

    def _done(self, unit: Unit, files: bool = False) -> bool:
        return self.study.params.runs.reuse != "none" and self.study.store.figures(unit, files) is not None


def of_autonlp(study: Study, last_run: Study) -> Iterator[Planned]:
    """A cell for each learner and baseline, at its most. Scores decide which go on, so all count as done or none."""
    params, ran = study.params.autonlp, last_run.figures / "manifest.json"
    same = ran.exists() and read_json(ran)["settings"]["autonlp"] == params.model_dump(mode="json", exclude_unset=True)
    done = same and params.dataset is not None and bool(study.store.units("prediction"))
    rows, how = autonlp.splits(study)["train"], params.baseline
    plain = replace(_learning(study, how, how.factor, rows), epochs=how.epochs, kept=True)
    baselines = [[plain], [_validated(plain, params.folds, params.epochs, rows)]] if how.tuned else [[plain]]
    for efforts in (*pool(study, params, rows), *baselines):
        yield Planned("autonlp", done and study.params.runs.reuse != "none", efforts)


def pool(study: Study, config: AutoNLPConfig, rows: Dataset) -> Iterator[list[Effort]]:
    """Each learner's screening and, for as many as become finalists, its folds and its last training."""
    learners = draw_pool(config, [], 0)[1:]
    for number, learner in enumerate(learners):
        how, drawn = learner.architecture, number < len(learners) - len(config.extra)
        own = _learning(study, how, learner.factor, rows, len(config.augmenters) * drawn)
        full = _validated(own, config.folds, min(config.epochs, how.epochs or config.epochs), rows)
        screening = replace(
            own, trained=min(own.trained, config.screen_rows), read=min(len(rows), 2 * config.screen_rows)
        )
        yield [screening, *[replace(full, kept=number < config.keep)] * (number < config.finalists)]


def _learning(study: Study, how: Architecture, factor: float, rows: Dataset, augmenters: int = 0) -> Effort:
    """An epoch of the rows, once their largest class is thinned and their smallest augmented."""
    counts = np.bincount(labels(rows))
    smallest = counts[counts > 0].min()
    size = int(len(rows) - counts.max() + max(smallest, counts.max() / factor)) + int(INCLUDED * augmenters * smallest)
    network = _CAPSULE if how.name == CAPSULE else transformer(study.model_source(how.name))
    return Effort(network, min(_tokens(rows), how.max_length), trained=size, batch=how.batch_size)


def _validated(own: Effort, folds: int, epochs: int, rows: Dataset) -> Effort:
    """The folds, each short of one part of the rows, and a last training on them all."""
    return replace(own, trained=own.trained * folds, epochs=epochs, read=len(rows) * epochs)


def _tokens(rows: Dataset) -> float:
    """A row's word pieces, which are about a tenth more than its words, and its two markers."""
    some = sample(rows, 2000)
    return 2 + 1.1 * sum(len(tokenise(text)) for name in text_columns(some) for text in column(some, name)) / len(some)
