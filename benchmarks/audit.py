"""The audit's flags beside cleanlab's, on drawn cases. Needs `pip install -e '.[peers]'`.

To add an earlier carakit, run this again with that checkout on PYTHONPATH and `--methods earlier`.
Cases and finished results are kept in $CARAKIT_CACHE, so a run resumes.
"""

import argparse

import audit_cases as cases
import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, roc_auc_score

import carakit as ck


def by_carakit(case):
    found = ck.audit(case.dataset())
    named = set(found.annotators.annotator)
    for team in getattr(found, "teams", pd.DataFrame()).itertuples():
        named |= set(team.members if team.words else ())
    return (
        found.scores.score,
        found.scores.flagged,
        {"groups": len(found.groups), "blamed": len(named - {*case.biased})},
    )


def by_cleanlab(case):
    from cleanlab.filter import find_label_issues
    from cleanlab.rank import get_label_quality_scores

    given = pd.factorize(case.rows.label, sort=True)[0]
    chance = cases.out_of_fold(case.rows, given)
    return 1 - get_label_quality_scores(given, chance), find_label_issues(given, chance, n_jobs=1), {}


METHODS = {"carakit": by_carakit, "earlier": by_carakit, "cleanlab": by_cleanlab}


def measured(case, method):
    """Rows that were wrong before anything was planted count neither way."""
    score, flagged, more = METHODS[method](case)
    rows = case.rows.assign(score=np.asarray(score), flagged=np.asarray(flagged))
    right = rows[rows.label == rows.truth]
    found = case.about | more | {"method": method, "planted": rows.planted.sum()}
    found["loss"] = right.groupby("label").flagged.mean().max()
    if len(planted := rows[rows.planted]):
        both = pd.concat([right, planted])
        found |= {"recall": planted.flagged.mean(), "auroc": roc_auc_score(both.planted, both.score)}
        found["precision"] = average_precision_score(both.planted, both.score)
    return found


def summary(table):
    def of(kept):
        return f"{kept.sum()} of {len(kept)}"

    rival, columns = table[table.method == "cleanlab"].set_index("seed").precision, {}
    for method, own in table.set_index("seed").groupby("method", sort=False):
        planted, untouched = own[own.planted >= 30], own[own.kind == "untouched"]
        columns[method] = {
            "cases in which a class loses over 10% of its right rows": of(own.loss > 0.1),
            "the worst such loss": f"{own.loss.max():.1%}",
            "median AUROC, with 30 planted rows or more": f"{planted.auroc.median():.3f}",
            "AUROC over 0.85": of(planted.auroc > 0.85),
            "median share of the planted rows flagged": f"{planted.recall.median():.0%}",
        }
        if method != "cleanlab":
            ratio = planted.precision / rival.reindex(planted.index)
            columns[method] |= {
                "average precision at least cleanlab's": of(ratio >= 1),
                "median average precision over cleanlab's": f"{ratio.median():.2f}",
                "untouched cases with a finding on rows": of(untouched.groups > 0),
                "cases with annotators in which an honest one is named": of(own[own.annotators > 0].blamed > 0),
            }
    return pd.DataFrame(columns).fillna("").to_markdown()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--development", action="store_true", help="the cases that the audit was tuned on")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=["carakit", "cleanlab"])
    given = parser.parse_args()
    names = cases.DEVELOPMENT + cases.UNSEEN * (not given.development)
    seeds = range(105) if given.development else range(1176, 1344)
    cases.keep_embeddings()

    def result(seed, method):
        return measured(cases.kept(f"cases/{seed}", lambda: cases.row_case(seed, names)), method)

    for seed in seeds:
        for method in given.methods:
            cases.kept(f"rows/{method}/{seed}", result, seed, method)
    files = [cases.CACHE / f"rows/{method}/{seed}" for method in METHODS for seed in seeds]
    table = pd.DataFrame(pd.read_pickle(file) for file in files if file.exists())
    parts = {"Every case": table}
    if not given.development:
        parts["The datasets that had almost no part in tuning"] = table[table.dataset.isin(cases.UNSEEN)]
    cases.write("audit", {title: summary(own) for title, own in parts.items()}, table, given.development)


if __name__ == "__main__":
    main()
