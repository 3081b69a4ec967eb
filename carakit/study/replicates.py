"""A replicate: all that is measured on one dataset from one seed. No comparison crosses two."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from carakit.progress import say
from carakit.runs.store import Unit
from carakit.study import cara
from carakit.study.study import Study


@dataclass(frozen=True)
class Replicate:
    study: Study
    dataset: str
    seed: int
    recorded: str | None = None
    """The fingerprint of its CARA, if it is known from committed records alone."""

    @cached_property
    def name(self) -> str:
        """Other hardware trains another CARA from the same seed, so a replicate is named after its CARA."""
        if self.recorded or not cara.needed(self.study, self.dataset):
            return self.recorded or f"seed {self.seed}"
        return cara.figures(self.study, self.dataset, self.seed)["fingerprint"]

    @property
    def victim_seeds(self) -> tuple[int, ...]:
        return (self.seed,) if self.study.params.seeds else self.study.params.victims.seeds

    @property
    def is_first(self) -> bool:
        return self.seed == cara.seeds(self.study, self.dataset)[0]

    @property
    def is_whole(self) -> bool:
        """Whether it runs every cell, and not only the headline ones of `inscribe.repeated`."""
        return self.is_first or self.study.params.inscribe.repeated is None

    @property
    def suffix(self) -> str:
        """What tells its cells' names from the first replicate's."""
        return "" if self.is_first else f", seed {self.seed}"

    @property
    def cara_key(self) -> dict[str, str]:
        return {"cara": cara.unit(self.study, self.dataset, self.seed).key, "training": self.name}

    def finished(self) -> bool:
        return all(self.study.store.figures(unit) is not None for unit in self._units())

    def _units(self) -> Iterator[Unit]:
        from carakit.study import controls, defence, inscribe, resistance, victims  # each is made of replicates

        for each in inscribe.of(self):
            yield from (each.unit, controls.Review(each).unit)
        yield from (trial.unit for trial in victims.of(self))
        if self.is_first:
            yield from (scan.unit for scan in defence.scans(self))
            yield from (trial.unit for trial in defence.retrained(self).values())
            yield from (system.unit for system in resistance.systems(self))


def local(study: Study, dataset: str) -> list[Replicate]:
    """Those that the study's own CARAs begin, on whatever processor they were trained."""
    return [Replicate(study, dataset, seed) for seed in cara.seeds(study, dataset)]


def reported(study: Study, dataset: str) -> list[Replicate]:
    """One for each seed: a finished one that is committed, unless the study's own is finished too."""
    found, records = [], [unit.spec for unit in study.store.archived("inscription")]
    for own in local(study, dataset):
        key = cara.unit(study, dataset, own.seed).key if cara.needed(study, dataset) else ""
        names = sorted({spec["training"] for spec in records if spec.get("cara") == key} - {own.name})
        every = [own, *(replace(own, recorded=name) for name in names)]
        found.append(next((each for each in every if names and each.finished()), own))
        if found[-1].recorded:
            say(f"{dataset}, seed {own.seed}: reporting the committed replicate {found[-1].name}")
    return found
