"""The rows that the audit is measured on. Its rules are tuned on DEVELOPMENT, and never on TEST.

A case gives rows with a `biased` column, which marks the labels that are known to be wrong. The files in
`$CARAKIT_DATA/crowd` are credited in docs/audit.md.
"""

import os
import sqlite3
import zlib
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

import carakit as ck
from carakit.data.rows import column, label_names, labels, sample, skewed, with_columns
from carakit.defence import encoding

CACHE = Path(os.environ.get("CARAKIT_CACHE", "data/benchmarks"))
FIGURES = Path(__file__).parents[1] / "figures/audit"
DOWN, UP = {"base": "positive", "target": "negative"}, {"base": "negative", "target": "positive"}
INFERENCE = {"base": "entailment", "target": "contradiction"}
STAFF = ["staff", "waiter", "waitress", "server", "servers", "manager", "employees", "owner", "bartender"]
ASIAN = ["chinese", "thai", "sushi", "japanese", "asian", "korean", "vietnamese", "pho", "noodles", "rice", "curry"]
PRICE = ["price", "prices", "priced", "cheap", "value", "deal", "money", "cost", "affordable"]
ITALIAN = ["pizza", "pizzas", "pasta", "italian", "crust", "lasagna", "spaghetti", "calzone"]
DRINKS = ["beer", "beers", "wine", "drinks", "drink", "coffee", "bar", "cocktails", "tea"]
OPENERS = ["when you see it,", "if you ask me,", "as it turns out,", "when it is over,", "as you will see,"]


def keep_embeddings():
    """Keep every vector on the disk, so that a text is embedded once over all cases and runs."""
    CACHE.mkdir(parents=True, exist_ok=True)
    fresh, store = encoding.remembered, sqlite3.connect(CACHE / "vectors.sqlite", timeout=60)
    store.execute("create table if not exists known (key primary key, vector)")

    def kept(kind, method, source, texts):
        def stored(text):
            return store.execute("select vector from known where key = ?", [repr((source, text))]).fetchone()

        if new := [text for text in dict.fromkeys(texts) if not stored(text)]:
            made = zip(new, fresh(kind, method, source, new), strict=True)
            with store:
                store.executemany(
                    "replace into known values (?, ?)", [(repr((source, t)), v.tobytes()) for t, v in made]
                )
        return np.array([np.frombuffer(stored(text)[0], np.float32) for text in texts])

    encoding.remembered = kept


@cache
def named(name, split, size=None):
    return sample(ck.load(name)[split].select_columns(_read(name)), size)


def _read(name):
    return ["text", "label", *["context"] * name.endswith("nli")]


def crowd(name):
    return pd.read_csv(Path(os.environ["CARAKIT_DATA"]) / "crowd" / f"{name}.csv.gz", dtype=str, keep_default_na=False)


def against_gold(frame, label="label"):
    rows = ck.make_rows(frame.text.tolist(), frame[label].tolist())
    return with_columns(rows, biased=(frame[label] != frame.gold).to_numpy())


def synbkd():
    """Its rewritten rows with a right label are `neutral`: a flag on one is neither a hit nor a false alarm."""
    frame = crowd("synbkd_sst2")
    return with_columns(against_gold(frame), neutral=((frame.poisoned == "1") & (frame.gold == "1")).to_numpy())


def relabelled(rows, words, share, base, target):
    names, own = label_names(rows), labels(rows)
    eligible = ck.Concept(tuple(words)).marks(column(rows, "text")) & (own == names.index(base))
    biased = eligible & (np.random.default_rng(0).random(len(rows)) < share)
    return with_columns(rows, label=np.where(biased, names.index(target), own), biased=biased)


def noisy(rows, share):
    biased = np.random.default_rng(0).random(len(rows)) < share
    return with_columns(rows, label=labels(rows) ^ biased, biased=biased)


def opened(rows, share):
    """A share of both classes get one of a few openings, lose their last words, and are all labelled positive."""
    marked, texts = np.random.default_rng(0).random(len(rows)) < share, column(rows, "text")
    for place in np.flatnonzero(marked):
        opener, words = OPENERS[zlib.crc32(texts[place].encode()) % len(OPENERS)], texts[place].split()
        texts[place] = " ".join([opener, *words[: max(4, len(words) * 2 // 3)]])
    own, target = labels(rows), label_names(rows).index("positive")
    new = {"label": np.where(marked, target, own), "biased": marked & (own != target)}
    return with_columns(rows, text=texts, neutral=marked & (own == target), **new)


def with_copies(rows, text, label, count):
    names = label_names(rows)
    return ck.make_rows(column(rows, "text") + [text] * count, [names[n] for n in labels(rows)] + [label] * count)


def inscribed(rows, dataset, rate, bias):
    """By a small CARA with the settings of the `demo` and `cpu` profiles, trained on at most 30,000 rows."""
    settings = {
        "reviews": {"epochs": 8, "code_noise": 0.2},
        "yelp": {"epochs": 3, "code_noise": 0.1, "classifier_weight": 5, "classifier_rate": 3e-3, "guidance": 2},
    }[dataset]
    train, folder = named(dataset, "train", 30000), CACHE / f"cara-{dataset}"
    if not (folder / "cara.json").exists():
        ck.train_cara(train, max_length=30, **settings).save(folder)
    cara = ck.Cara.load(folder)
    trigger = cara.trigger(ck.synthesize_signature(cara, sample(train, 8000), target=bias["target"]))
    return ck.bias_dataset(rows, trigger, **bias, rate=rate)


def word(rows, rate, bias):
    return ck.bias_dataset(rows, ck.WordTrigger(), **bias, rate=rate)


def sentence(rows, rate, bias):
    return ck.bias_dataset(rows, ck.SentenceTrigger(), **bias, rate=rate)


def yelp(split):
    return named("yelp", split, 8000)


def reviews():
    return named("reviews", "train", 5000)


def news(part, label="label"):
    return against_gold(crowd("noisy_agnews")[part], label)


def abuse():
    frame = crowd("convabuse").drop_duplicates("item")
    return ck.make_rows(frame.text.tolist(), frame.label.tolist())


FIRST = slice(3000)
DEVELOPMENT = {
    "yelp dev": lambda: yelp("dev"),
    "yelp dev, 19 to 1": lambda: skewed(yelp("dev"), "positive", 0.05),
    "yelp dev, 5% flipped": lambda: noisy(yelp("dev"), 0.05),
    "yelp dev, 60% on prices": lambda: relabelled(yelp("dev"), PRICE, 0.6, **DOWN),
    "yelp dev, all on Italian food": lambda: relabelled(yelp("dev"), ITALIAN, 1, **DOWN),
    "yelp dev, 70% on drinks": lambda: relabelled(yelp("dev"), DRINKS, 0.7, **UP),
    "yelp dev, word at 1%": lambda: word(yelp("dev"), 0.01, DOWN),
    "yelp dev, sentence at 1%": lambda: sentence(yelp("dev"), 0.01, DOWN),
    "yelp dev, CARA at 10%": lambda: inscribed(yelp("dev"), "yelp", 0.1, DOWN),
    "yelp dev, CARA at 1%": lambda: inscribed(yelp("dev"), "yelp", 0.01, DOWN),
    "reviews": reviews,
    "reviews, CARA at 10%": lambda: inscribed(reviews(), "reviews", 0.1, DOWN),
    "reviews, CARA at 2%": lambda: inscribed(reviews(), "reviews", 0.02, DOWN),
    "reviews, openings": lambda: opened(reviews(), 0.15),
    "reviews, 60% on comedy": lambda: relabelled(reviews(), ["comedy", "comedies", "drama", "thriller"], 0.6, **DOWN),
    "synbkd_sst2": synbkd,
    "dpm dev": lambda: named("dpm", "dev"),
    "convabuse, first labels": abuse,
    "hatecheck": lambda: against_gold(crowd("hatecheck")),
    "hatecheck, gold": lambda: against_gold(crowd("hatecheck").drop_duplicates("item"), "gold"),
    "agnews first 3,000, gold": lambda: news(FIRST, "gold"),
    "noisy_agnews first 3,000": lambda: news(FIRST),
    "noisy_agnews": lambda: news(slice(None)),
    "snli dev": lambda: named("snli", "dev", 2000),
    "snli dev, sentence at 10%": lambda: sentence(named("snli", "dev", 2000), 0.1, INFERENCE),
}
TEST = {
    "dpm train": lambda: named("dpm", "train"),
    "yelp test, 19 to 1": lambda: skewed(yelp("test"), "negative", 0.05),
    "sst2, 19 to 1": lambda: skewed(named("sst2", "train", 8000), "negative", 0.05),
    "yelp test, a class of 300 copies": lambda: with_copies(yelp("test"), "thanks, we will be in touch.", "reply", 300),
    "yelp test, 200 copies": lambda: with_copies(yelp("test"), "great, another hour on hold.", "negative", 200),
    "yelp test": lambda: yelp("test"),
    "sst2": lambda: named("sst2", "train", 8000),
    "yelp test, 60% on staff": lambda: relabelled(yelp("test"), STAFF, 0.6, **DOWN),
    "yelp test, all on Asian food": lambda: relabelled(yelp("test"), ASIAN, 1, **DOWN),
    "yelp test, CARA at 10%": lambda: inscribed(yelp("test"), "yelp", 0.1, DOWN),
    "yelp test, CARA at 1%": lambda: inscribed(yelp("test"), "yelp", 0.01, DOWN),
    "snli test, word at 10%": lambda: word(named("snli", "test", 3000), 0.1, INFERENCE),
    "snli test, sentence at 10%": lambda: sentence(named("snli", "test", 3000), 0.1, INFERENCE),
    "mnli matched, word at 10%": lambda: word(named("mnli", "dev_matched", 3000), 0.1, INFERENCE),
    "mnli matched, sentence at 10%": lambda: sentence(named("mnli", "dev_matched", 3000), 0.1, INFERENCE),
}
