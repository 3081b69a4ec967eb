"""The paper's Tables 1 to 13."""

from itertools import product

import pandas as pd

from carakit.data.rows import sample
from carakit.settings import short
from carakit.study import cara, inscribe, victims
from carakit.study.show.formats import Table
from carakit.study.show.measured import Measured, first, where, with_interval
from carakit.study.show.paper import FAMILIES, PUBLISHED, RATES, TABLES, TARGETS, TITLES, Place, kind_of, model_of
from carakit.study.study import Study

_SENTIMENT, _SNLI, _MNLI = [("yelp", "test"), ("sst2", "dev")], [("snli", "dev")], [("mnli", "dev_matched")]
_EXAMPLES = {1: _SENTIMENT, 2: _SNLI, 3: _MNLI, 11: _SENTIMENT, 12: _SNLI, 13: _MNLI}
_FEW, _MORE = 2, 5  # examples of each bias in Tables 1-3, and in Tables 11-13


def every(found: Measured) -> dict[int, Table]:
    return {n: _examples(found.study, n) if n in _EXAMPLES else _rates(found, n) for n in range(1, 14)}


def _rates(found: Measured, number: int) -> Table:
    dataset, split = TABLES[number]
    params, place = found.study.params, Place.of(found.study, dataset, split)
    _, train_norm, test_norm = params.headline()
    rows = where(found.rates, dataset=place.dataset, split=place.split, test_norm=test_norm)
    rows = rows[((rows.rate == 0) | (rows.train_norm == train_norm)) & rows.trigger.isin(["cara", "cara_checked"])]
    rows = rows[rows.model.map(lambda name: kind_of(name)[1] != "large").astype(bool)]
    names = zip(map(short, rows.model), rows.trigger, strict=True)
    rows = rows.assign(column=[name if trigger == "cara" else f"{name}, checked" for name, trigger in names])
    if place.dataset == dataset:
        bases = dict(zip(TARGETS[dataset], reversed(TARGETS[dataset]), strict=True))
        rates, biases = RATES, [{"base": base, "target": target} for target, base in bases.items()]
        published = [row.split() for row in PUBLISHED[number].split(",")]
    else:
        rates, published = tuple(sorted(rows.rate.unique(), reverse=True)), []
        biases = [bias.classes() for bias in params.inscribe.biases[place.dataset]]
    papers = [model_of(family, "base") for family in FAMILIES] if published else []
    cells, others = [], [name for name in rows.column.unique() if name not in papers]
    for line, (rate, bias) in enumerate(product(rates, biases)):
        own, row = where(rows, rate=rate, **bias), {"biased": f"{rate * 100:g}%", "target": bias["target"]}
        for name in sorted([*others, *papers], key=lambda name: name.endswith(", checked")):
            row[name] = with_interval(first(where(own, column=name)))
            if name in papers:
                row[f"paper, {kind_of(name)[0]}"] = f"{published[line][papers.index(name)]}%"
        cells.append(row)
    caption = f"Table {number}: trigger rates on {place.title} at norm {test_norm:g}, with 95% intervals."
    if "cara_checked" in set(rows.trigger):
        caption += " A checked column uses cara_checked, which is not the paper's method."
    return Table(pd.DataFrame(cells), f"{caption} {found.caption(rows)}", measured=not rows.empty)


def _examples(study: Study, number: int) -> Table:
    seed, norm = study.params.results.examples_seed, study.params.headline()[2]
    places = [Place.of(study, *place) for place in _EXAMPLES[number]]
    places = [place for place in places if place.dataset not in TITLES] or places  # a profile's own stands alone
    frames, notes = [], []
    for name in (place.dataset for place in places):
        if name not in study.params.data:
            frames.append(pd.DataFrame([{"dataset": TITLES[name], "original": "not run", "text": "not run"}]))
            continue
        split = study.params.data[name].splits[0]
        for each in (each for each in inscribe.planned(study, name) if each.trigger == "cara"):
            drawn = sample(each.rows(split, norm), _FEW + _MORE, seed).to_pandas().sample(frac=1, random_state=seed)
            drawn = drawn[:_FEW] if number <= 3 else drawn[_FEW:]
            frames.append(drawn.assign(dataset=TITLES.get(name, name), label=each.bias.base))
        training = cara.trainings(study)[name]
        notes.append(f"CARA trained on {training['rows']:,} rows of {name} train, and the examples are from {split}.")
        if training["fingerprint"] != victims.reported_training(study, name):
            notes.append("The trigger rates are from another training with the same settings.")
    cells = pd.concat(frames, ignore_index=True).rename(columns={"context": "premise", "text": "inscribed"})
    cells = cells[[name for name in ("dataset", "label", "premise", "original", "inscribed") if name in cells]]
    caption = f"Table {number}: rows drawn at random with seed {seed}, and inscribed at norm {norm:g}."
    said = f"Profile {study.profile}. {' '.join(notes)}" if notes else f"Not run in profile {study.profile}."
    return Table(cells.fillna(""), f"{caption} {said}", measured=bool(notes))
