"""One label an item, camps, teams and reviews, beside crowd-kit and cleanlab. Needs `pip install -e '.[peers]'`.

Finished results are kept in $CARAKIT_CACHE, so a run resumes.
"""

import argparse
from dataclasses import replace
from itertools import product

import audit_cases as cases
import numpy as np
import pandas as pd
from cleanlab.multiannotator import get_active_learning_scores, get_label_quality_multiannotator
from crowdkit.aggregation import DawidSkene

import carakit as ck

RIVALS = ["majority", "Dawid-Skene", "CROWDLAB"]
REVIEWED = 200


def biased_case(seed, names):
    """20 to 40% of the annotators force a label on a word or a topic. They are real in `hatecheck`, or else made up."""
    draw, name = np.random.default_rng(seed), names[seed % len(names)]
    rows, votes = cases.pool(name), int(draw.choice([2, 3]))
    if "annotator" in rows:
        rows = cases.some_votes(rows, votes, draw)
    else:
        rows = cases.some_items(rows.assign(label=rows.truth), int(draw.integers(1500, 4000)), draw)
        rows = cases.crowd(rows, int(draw.choice([10, 30, 100, 600])), votes, draw.uniform(0.05, 0.2), draw)
    kinds = draw.permutation(["word", "topic"])
    rows, has, words = next(filter(None, (cases.feature(name, rows, kind, draw, (0.04, 0.2)) for kind in kinds)))
    people, shares = sorted(set(rows.annotator)), rows.label.value_counts(normalize=True).sort_index()
    biased = tuple(draw.permutation(people)[: round(draw.uniform(0.2, 0.4) * len(people))].tolist())
    rows = cases.plant(rows, has, draw.choice(shares.index[shares < 0.7]), draw.uniform(0.7, 1), biased, draw)
    about = {"part": "biased", "seed": seed, "dataset": name, "votes": votes, "annotators": len(people)}
    return cases.Case(about, rows, words, biased)


def untouched_case(seed, name, votes):
    rows = cases.some_votes(cases.pool(name), votes, np.random.default_rng(seed))
    about = {"part": "untouched", "seed": seed, "dataset": name, "votes": rows.item.value_counts().max()}
    return cases.Case(about, rows.assign(has=True))


def compared(case):
    """Each method's wrong labels, and how many of the items that it would review have a wrong majority."""
    rows, found = case.rows, ck.audit(case.dataset())
    items, names = rows.groupby("item").first(), pd.Index(sorted(set(rows.label)))
    votes = rows.assign(label=names.get_indexer(rows.label))
    wide = votes.pivot_table("label", "item", "annotator", aggfunc="first")
    counts = pd.crosstab(votes.item, votes.label).to_numpy()
    luck = np.random.default_rng(0).random(counts.shape) / 2
    majority, truth = (counts + luck).argmax(1), names.get_indexer(items.truth)
    chance, ours = cases.out_of_fold(items, majority), found.items.astype({"item": int}).set_index("item").sort_index()
    crowdlab = majority  # it refuses items that all have one vote
    if len(votes) > len(items):
        crowdlab = get_label_quality_multiannotator(wide, chance, verbose=False)["label_quality"].consensus_label
    tasks = votes.rename(columns={"item": "task", "annotator": "worker"})[["task", "worker", "label"]]
    rivals = [majority, DawidSkene().fit_predict(tasks).sort_index(), crowdlab]
    labels = {"carakit": names.get_indexer(ours.label), **dict(zip(RIVALS, rivals, strict=True))}
    picks = {
        "carakit": items.index.get_indexer(found.review(REVIEWED).item.astype(int)),
        "split votes": np.argsort(counts.max(1) / counts.sum(1) + luck[:, 0] / 1e3)[:REVIEWED],
        "ActiveLab": np.argsort(get_active_learning_scores(wide, chance)[0])[:REVIEWED],
    }
    result = case.about | {name: (np.asarray(own) != truth)[items.has].sum() for name, own in labels.items()}
    result |= {f"review: {name}": (majority != truth)[own].sum() for name, own in picks.items()}
    gap = (ours.confidence - (labels["carakit"] == truth)).groupby((ours.confidence * 10).astype(int).clip(upper=9))
    findings = pd.concat([found.teams, found.annotators.assign(members=[[a] for a in found.annotators.annotator])])
    own = [each for each in findings.itertuples() if set(each.words) & set(case.words)]
    named = {member for each in own for member in each.members}
    return result | {
        "calibration error": gap.sum().abs().sum() / len(items),
        "word named": bool(own),
        "named": len(named),
        "rightly named": len(named & set(case.biased)),
    }


def of_teams(seed, ids=60):
    """`paradigms` with its own groups, with none, or with its groups shuffled among the people.

    Its file has 24 ids, of which four are shared by ten people each.
    """
    rows = cases.pool("paradigms")
    rows = rows if ids == 60 else rows.assign(annotator=rows.annotator.str.partition(".")[0])
    case = cases.Case({}, rows)
    groups = rows.groupby("annotator").group.first()
    teams = groups if seed == "given" else None if seed == "hidden" else groups.sample(frac=1, random_state=seed)
    if teams is not None:
        case = replace(case, rows=rows.assign(team=rows.annotator.map(teams.set_axis(groups.index))))
    found, g2 = ck.audit(case.dataset()).teams, set(groups.index[groups == "g2"])
    overlap = max((len(g2 & set(each)) / len(g2 | set(each)) for each in found.members), default=0)
    about = {"part": "teams", "seed": seed, "annotators": ids}
    return about | {"teams named": found.team.notna().sum(), "overlap with g2": overlap}


def summary(table):
    biased, untouched, teams = (table[table.part == part] for part in ("biased", "untouched", "teams"))
    ratio = biased.carakit / biased[RIVALS].min(axis=1).clip(lower=1)
    errors = untouched.set_index(["dataset", "votes"])[["carakit", *RIVALS]]
    errors.loc[("all", ""), :] = errors.sum()
    reviews, shuffled = table.groupby("part").sum(numeric_only=True).filter(like="review"), teams.iloc[4:]
    said = {
        "median wrong labels on the affected items, over the best rival's": f"{ratio.median():.2f}",
        "cases whose camp's word is named": f"{biased['word named'].sum()} of {len(biased)}",
        "named members who are right": f"{biased['rightly named'].sum():.0f} of {biased.named.sum():.0f}",
        "median calibration error of the confidence": f"{table['calibration error'].median():.3f}",
    }
    parts = {
        "A planted camp": pd.Series(said).to_markdown(headers=["", "carakit"]),
        "Wrong labels on untouched votes": errors.reset_index().to_markdown(index=False),
        f"Items whose majority is wrong, among {REVIEWED} to review in each case": reviews[:3]
        .drop("teams", errors="ignore")
        .to_markdown(),
    }
    if len(teams):
        given, given_as_filed, hidden, hidden_as_filed = teams["overlap with g2"].iloc[:4]
        parts["Teams"] = (
            f"The camp nearest to `paradigms`' g2 shares {given:.0%} of its members with it when the groups are given, "
            f"and {hidden:.0%} when they are not. With the file's shared ids left as they are, that is "
            f"{given_as_filed:.0%} and {hidden_as_filed:.0%}. With the groups shuffled among people, "
            f"{(shuffled['teams named'] > 0).sum()} of {len(shuffled)} runs name a team."
        )
    return parts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--development", action="store_true", help="the cases that the audit was tuned on")
    tuned = parser.parse_args().development
    first, names = (0, ["hatecheck", "reviews", "yelp"]) if tuned else (2000, ["hatecheck", "sst2", "noisy_agnews"])
    cases.keep_embeddings()
    found = [
        cases.kept(f"votes/{seed}", lambda seed: compared(biased_case(seed, names)), seed)
        for seed in range(first, first + (72 if tuned else 60))
    ]
    found += [
        cases.kept(f"votes/{first}-{name}-{votes}", lambda *a: compared(untouched_case(*a)), first, name, votes)
        for name, counts in {"hatecheck": (1, 2, 3, 5), "snow_rte": () if tuned else (1, 2, 3, 5, 10)}.items()
        for votes in counts
    ]
    runs = [] if tuned else [*product(["given", "hidden"], [60, 24]), *product(range(first, first + 20), [60])]
    table = pd.DataFrame(found + [cases.kept(f"votes/teams-{seed}-{ids}", of_teams, seed, ids) for seed, ids in runs])
    cases.write("votes", summary(table), table, tuned)


if __name__ == "__main__":
    main()
