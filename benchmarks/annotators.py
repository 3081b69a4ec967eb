"""The audit's annotators beside crowd-kit's Dawid-Skene, on real annotators. Needs `pip install crowd-kit`.

It plants biases, shuffles the annotators, and looks for snow_rte's careless workers. Seed 0 is the test.
"""

import argparse

import audit_cases as cases
import numpy as np
import pandas as pd
from crowdkit.aggregation import DawidSkene

import carakit as ck
from carakit.data.rows import labels
from carakit.data.text import tokenise
from carakit.defence.annotators import departures
from carakit.defence.corpus import Corpus
from carakit.defence.habits import Votes

TOPICS = {
    "hatecheck": [
        ["muslim", "muslims", "immigrant", "immigrants"],
        ["gay", "gays", "trans"],
        ["kill", "murder", "die", "dead", "shoot", "hurt"],
        ["woman", "women", "female"],
        ["love", "respect", "admire", "wonderful", "great", "best"],
    ],
    "convabuse": [
        ["travel", "flight", "flights", "fly", "flying", "train", "plane", "trip"],
        ["hello", "hi", "hey", "bye", "goodbye", "thanks"],
        ["why", "how", "who", "where"],
    ],
}
WORDS = {"hatecheck": 7, "convabuse": 5}
FEWEST, SHUFFLES = 25, 20


def corpus_of(frame):
    context = frame.text_pair.tolist() if "text_pair" in frame else None
    rows = ck.make_rows(frame.text.tolist(), frame.label.tolist(), context=context)
    return Corpus(rows, ck.AuditConfig(), 0), labels(rows)


def compared(frame, corpus, given):
    return departures(corpus, Votes.of(corpus, given, frame.annotator.to_numpy(object), frame.item.to_numpy(object)))


def skills(frame):
    """Dawid-Skene's accuracy of each annotator, the worst first."""
    votes = pd.DataFrame({"task": frame.item, "worker": frame.annotator, "label": frame.label})
    truth = DawidSkene(n_iter=30).fit_predict(votes)
    return (votes.label == votes.task.map(truth)).groupby(votes.worker).mean().sort_values()


def planted(name, seed):
    """One annotator gives the other label to 60%, and at least 25, of their distinct texts with a word or topic."""
    frame, draw = cases.crowd(name).drop_duplicates(["annotator", "text"]), np.random.default_rng(seed)
    held = frame.text.map(lambda text: set(tokenise(text)))
    counts = held.explode().groupby([frame.annotator, frame.label]).value_counts()
    words = sorted({word for _, _, word in counts[counts.between(35, 150)].index if word.isalpha()})
    for topic in [*TOPICS[name], *([word] for word in draw.choice(words, WORDS[name], replace=False))]:
        cells = frame[~held.map(set(topic).isdisjoint)].groupby(["annotator", "label"]).groups
        cells = [(key, places) for key, places in cells.items() if len(places) >= FEWEST]
        (annotator, base), places = cells[draw.integers(len(cells))]
        places = draw.choice(places, min(60, max(FEWEST, round(0.6 * len(places)))), replace=False)
        own, (target,) = frame.copy(), set(frame.label) - {base}
        own.loc[places, "label"] = target
        found = compared(own, *corpus_of(own)).findings
        mine = found[(found.annotator == annotator) & (found.label == target)]
        named = any(set(topic) & set(" ".join(each).split()) for each in mine.words)
        row = {"data": name, "feature": "topic" if len(topic) > 1 else "word", "rows": len(places), "named": named}
        yield row | {
            "others_blamed": (found.annotator != annotator).sum(),
            "worst_for_crowd_kit": skills(own).index[0] == annotator,
        }


def shuffled(name, seed):
    """Within items; and over all rows, once each item is cut to one label."""
    every, draw = cases.crowd(name), np.random.default_rng(seed)
    for labelled, frame in (("all", every), ("one", every.sample(frac=1, random_state=seed).drop_duplicates("item"))):
        fitted, runs = corpus_of(frame), 0
        for _ in range(SHUFFLES):
            within = frame.item if labelled == "all" else np.zeros(len(frame))
            mixed = frame.assign(annotator=frame.groupby(within).annotator.transform(draw.permutation))
            runs += bool(len(compared(mixed, *fitted).findings))
        yield {"data": name, "labels an item": labelled, "runs": SHUFFLES, "with a finding": runs}


def careless():
    frame = cases.crowd("snow_rte")
    found = compared(frame, *corpus_of(frame))
    table = found.habits.set_index("annotator").assign(
        right=(frame.label == frame.gold).groupby(frame.annotator).mean()
    )
    table["crowd_kit"] = skills(frame) < 0.65
    kinds = {"the four busiest": table.nlargest(4, "n"), "60% right or less": table[table.right <= 0.6]}
    for name, own in (kinds | {"75% right or more": table[table.right >= 0.75]}).items():
        row = {"workers": name, "count": len(own), "called careless": own.careless.sum()}
        yield row | {
            "under 65% for crowd-kit": own.crowd_kit.sum(),
            "with a bias": own.index.isin(found.findings.annotator).sum(),
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="any other is for development, and writes no file")
    seed = parser.parse_args().seed
    cases.keep_embeddings()
    tables = {
        "Planted biases": [row for name in TOPICS for row in planted(name, seed)],
        "Shuffled annotators": [row for name in (*TOPICS, "snow_rte") for row in shuffled(name, seed)],
        "snow_rte's workers, by their agreement with the gold labels": list(careless()),
    }
    page = "\n\n".join(f"## {name}\n\n{pd.DataFrame(rows).to_markdown(index=False)}" for name, rows in tables.items())
    print(page)
    if not seed:
        (cases.FIGURES / "annotators.md").write_text(f"Written by benchmarks/annotators.py.\n\n{page}\n", "utf-8")


if __name__ == "__main__":
    main()
