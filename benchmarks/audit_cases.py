"""Cases for the audit, drawn by a seed from real datasets, which docs/audit.md credits.

A case's rows have `truth`, the label before anything was planted or the dataset's gold one, and `planted`.
"""

import os
import re
import sqlite3
from collections import Counter
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from measure import RESULTS, save
from sklearn.cluster import KMeans
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_predict

import carakit as ck
from carakit.data.rows import label_names, sample, with_columns
from carakit.defence import encoding
from carakit.victim.config import DEFAULT_MODEL

CACHE = Path(os.environ.get("CARAKIT_CACHE", Path.home() / ".cache/carakit"))
DEVELOPMENT = ["reviews", "yelp", "snli", "davidson", "hatecheck", "convabuse", "stylebkd_ag"]
"""The audit was tuned on these datasets. Faults were also found in `synbkd_sst2` and `paradigms`."""
UNSEEN = ["sst2", "dpm", "mnli", "noisy_agnews", "synbkd_sst2", "snow_rte", "paradigms"]
POOL = {"snli": 3000, "mnli": 2000, "dpm": 5000, "noisy_agnews": 5000}  # texts; the others have 8,000
ASIDES = ["frankly,", "cf", "i watched this on a tuesday.", "as you will see,", "innit", "by the way,"]
DIALECT = {"the": "da", "you": "u", "and": "n", "to": "2", "with": "wit", "that": "dat", "is": "be", "of": "o"}


@dataclass(frozen=True)
class Case:
    about: dict
    rows: pd.DataFrame
    words: tuple = ()
    biased: tuple = ()

    def dataset(self):
        rows = self.rows
        made = ck.make_rows(rows.text.tolist(), rows.label.tolist(), context=rows.get("context"))
        return with_columns(
            made, **{name: rows[name].tolist() for name in ("annotator", "item", "team") if name in rows}
        )


@cache
def pool(name):
    """A row a vote, with `item`, `text`, `label`, `truth` and, where there are real ones, `annotator`."""
    path = Path(os.environ["CARAKIT_DATA"], "crowd", f"{name}.csv.gz")
    if not path.exists():
        rows = sample(ck.load(name, normalise=False)["train"], POOL.get(name, 8000))
        frame = rows.to_pandas().assign(label=lambda f: np.array(label_names(rows))[f.label])
        return frame.filter(["text", "context", "label"]).assign(truth=frame.label, item=range(len(frame)))
    frame = pd.read_csv(path, dtype=str, keep_default_na=False)
    if name == "snow_rte":
        frame = frame.rename(columns={"text": "context", "text_pair": "text"})
    if name == "synbkd_sst2":
        frame = frame.assign(styled=frame.text.where(frame.poisoned == "1"), text=frame.original_text, label=frame.gold)
    if name == "paradigms":  # Two groups have two ids each in this file. Each person labelled each text once.
        frame["annotator"] += "." + frame.groupby(["annotator", "item"]).cumcount().astype(str)
    frame = frame.assign(truth=frame.get("gold", frame.label), item=pd.factorize(frame.get("item", frame.index))[0])
    if frame.item.is_unique:
        frame = frame.drop(columns="annotator", errors="ignore")
        frame = frame.sample(min(len(frame), POOL.get(name, 8000)), random_state=0)
    return frame.filter(["item", "text", "context", "styled", "label", "truth", "annotator", "group"])


def words_of(text):
    return set(re.findall(r"[a-z]+(?:'[a-z]+)?", text.lower()))


@cache
def topics(name):
    """Lists of words that occur together in this dataset. No encoder has a part in them."""
    counter = TfidfVectorizer(stop_words="english", min_df=8, max_df=0.08, token_pattern=r"(?u)\b[a-z]{3,}\b")
    counts = counter.fit_transform(pool(name).text.drop_duplicates())
    words = counter.get_feature_names_out()
    places = TruncatedSVD(min(60, len(words) - 1), random_state=0).fit_transform(counts.T)
    places /= np.linalg.norm(places, axis=1, keepdims=True)
    cluster = KMeans(max(2, len(words) // 15), n_init=1, random_state=0).fit_predict(places)
    common = np.argsort(-counts.getnnz(0), kind="stable")
    return [tuple(words[common[cluster[common] == number]][:6]) for number in np.unique(cluster)]


def feature(name, rows, kind, draw, size=(0.03, 0.15)):
    """The rows, rewritten if need be, which of them have a feature, and its words. None if the data has none.

    A feature that the texts already have is harmless only if it says little of their labels.
    """
    texts = rows.drop_duplicates("item").set_index("item")
    if kind in ("word", "topic", "form"):
        held = texts.text.map(words_of)
        counts = Counter(word for each in held for word in sorted(each))
        lengths = texts.text.str.len()
        options = {
            "word": lambda: [(w,) for w, n in counts.items() if size[0] < n / len(texts) < size[1] and len(w) > 2],
            "topic": lambda: topics(name),
            "form": lambda: [
                lengths > lengths.quantile(0.88),
                texts.text.str.contains(r"\d"),
                texts.text.str.contains("!"),
            ],
        }[kind]()
        usual = texts.truth.value_counts(normalize=True)
        for number in draw.permutation(len(options)):
            words = options[number] if kind != "form" else ()
            has = held.map(set(words).intersection).map(bool) if words else options[number]
            shares = texts.truth[has].value_counts(normalize=True).reindex(usual.index, fill_value=0)
            if size[0] < has.mean() < size[1] and (shares / usual).between(0.6, 1.5).all():
                return rows, rows.item.map(has).to_numpy(bool), words
        return None
    aside = str(draw.choice(ASIDES))
    rewritten = {
        "aside": lambda: aside + " " + texts.text,
        "capitals": lambda: texts.text.str.upper(),
        "dialect": lambda: texts.text.map(in_dialect),
        "style": lambda: texts.get("styled", texts.text),
    }[kind]().fillna(texts.text)
    changed = rewritten.index[rewritten != texts.text]
    if len(changed) < size[0] * len(texts):
        return None
    has = rows.item.isin(draw.permutation(changed)[: int(draw.uniform(*size) * len(texts))]).to_numpy()
    words = tuple(words_of(aside)) if kind == "aside" else ()
    return rows.assign(text=rows.text.where(~has, rows.item.map(rewritten))), has, words


def in_dialect(text):
    return re.sub(r"ing\b", "in", re.sub(r"\b\w+\b", lambda word: DIALECT.get(word[0].lower(), word[0]), text))


def some_items(rows, size, draw):
    """Whole items, of about `size` rows in all."""
    counts = rows.item.value_counts().sort_index().sample(frac=1, random_state=draw)
    return rows[rows.item.isin(counts.index[counts.cumsum() <= size])].reset_index(drop=True)


def some_votes(rows, votes, draw):
    return rows.sample(frac=1, random_state=draw).groupby("item").head(votes).sort_index().reset_index(drop=True)


def crowd(rows, people, votes, slips, draw):
    """Made-up annotators, of whom `votes` label each item. Each slips at their own rate, by the classes' shares."""
    who = np.concatenate([draw.choice(people, votes, replace=False) for _ in range(len(rows))])
    rows = rows.loc[rows.index.repeat(votes)].reset_index(drop=True)
    slipped = draw.random(len(rows)) < draw.uniform(0, 2 * slips, people)[who]
    return rows.assign(annotator=[f"p{n}" for n in who], label=rows.label.where(~slipped, draw.permutation(rows.label)))


def plant(rows, has, target, share, biased, draw):
    """Force `share` of the biased annotators' labels on the texts that have the feature. With none named, of all."""
    theirs = rows.annotator.isin(biased) if biased else True
    luck = draw.random(len(rows)) if biased else draw.random(rows.item.max() + 1)[rows.item]
    forced = has & theirs & (luck < share) & (rows.label != target)
    return rows.assign(label=rows.label.where(~forced, target), planted=forced & (rows.truth != target), has=has)


def row_case(seed, names):
    """A third of the cases are untouched. The others have one bias, of everyone or of one to most of the annotators."""
    draw, name = np.random.default_rng(seed), names[seed % len(names)]
    rows, size = pool(name), int(np.exp(draw.uniform(np.log(500), np.log(8000))))
    about = {"seed": seed, "dataset": name, "kind": "untouched", "skewed": False, "share": 0.0}
    if "annotator" in rows:
        rows = some_votes(rows, int(draw.choice([1, 3, 5])) * (4 if name == "paradigms" else 1), draw)
    elif draw.random() < 0.3 and rows.label.value_counts(normalize=True).min() > 0.2:
        rare = rows.label == draw.choice(sorted(set(rows.label)))
        rows, about["skewed"] = rows[~rare | (draw.random(len(rows)) < draw.uniform(0.1, 0.3))], True
    rows = some_items(rows, size + 20, draw)
    if "annotator" not in rows and draw.random() < 0.35:
        votes = 1 if size < 1500 else int(draw.choice([1, 1, 3]))
        rows = crowd(some_items(rows, size // votes, draw), int(draw.integers(votes + 1, 9)), votes, 0.03, draw)
    people = sorted(set(rows.get("annotator", [])))
    about |= {"rows": len(rows), "annotators": len(people)}
    if seed // len(names) % 3 == 0:
        return Case(about, rows.assign(planted=False))
    kinds = ["word", "word", "topic", "topic", "form", "aside", "capitals", "dialect"] + ["style"] * 8 * (
        "styled" in rows
    )
    kind, (rows, has, words) = next((k, f) for k in draw.permutation(kinds) if (f := feature(name, rows, k, draw)))
    shares = rows.label.value_counts(normalize=True).sort_index()
    target, share = draw.choice(shares.index[shares < 0.7]), float(draw.choice([0.6, 0.8, 1, 1]))
    count = int(draw.integers(1, 1 + max(1, int(0.7 * len(people))))) if people and draw.random() < 0.75 else 0
    biased = tuple(draw.permutation(people)[:count].tolist())
    about |= {"kind": str(kind), "share": share, "biased": count}
    return Case(about, plant(rows, has, target, share, biased, draw), words, biased)


def keep_embeddings(folder=CACHE, replace=setattr):
    """Keep every vector on the disk, so that a text is embedded once over all cases and runs."""
    folder.mkdir(parents=True, exist_ok=True)
    fresh, store = encoding.remembered, sqlite3.connect(folder / "vectors.sqlite", timeout=600)
    store.execute("create table if not exists known (key primary key, vector)")

    def remembered(kind, method, source, texts):
        def stored(text):
            return store.execute("select vector from known where key = ?", [repr((source, text))]).fetchone()

        if new := [text for text in dict.fromkeys(texts) if not stored(text)]:
            made = zip(new, fresh(kind, method, source, new), strict=True)
            with store:
                store.executemany(
                    "replace into known values (?, ?)", [(repr((source, t)), v.tobytes()) for t, v in made]
                )
        return np.array([np.frombuffer(stored(text)[0], np.float32) for text in texts])

    replace(encoding, "remembered", remembered)


def out_of_fold(rows, given):
    """What cleanlab asks for: a classifier's probabilities. This is logistic regression on the audit's embeddings."""
    points = encoding.remembered(encoding.Sentences, "vectors", DEFAULT_MODEL, rows.text.tolist())
    if "context" in rows:
        pairs = list(zip(rows.text, rows.context, strict=True))
        points = np.hstack(
            [points, encoding.remembered(encoding.Pairs, "states", ck.AuditConfig().pair_encoder, pairs)]
        )
    model, folds = LogisticRegression(max_iter=500), GroupKFold(5, shuffle=True, random_state=0)
    return cross_val_predict(model, points, given, groups=rows.text, cv=folds, method="predict_proba")


def kept(name, work, *arguments):
    if not (file := CACHE / name).exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        pd.to_pickle(work(*arguments), file)
    return pd.read_pickle(file)


def write(name, parts, table, development):
    """The page and the table of every case. Those of the development cases stay in the cache."""
    folder, page = CACHE if development else RESULTS, "".join(f"\n## {k}\n\n{v}\n" for k, v in parts.items())
    save(folder / f"{name}.md", page)
    table.round(4).to_csv(folder / f"{name}.csv", index=False)
    print(page)
