"""The audit's rows beside cleanlab's, on the cases of audit_cases.py. Needs `pip install cleanlab`.

cleanlab ranks rows by out-of-fold probabilities, and gets those of logistic regression on TF-IDF and on the audit's
own embeddings. Each case is written to figures/audit/rows.csv as it ends, and is skipped if it is there.
"""

import argparse
from pathlib import Path

import audit_cases as cases
import numpy as np
import pandas as pd
from cleanlab.filter import find_label_issues
from cleanlab.rank import get_label_quality_scores
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.model_selection import cross_val_predict

import carakit as ck
from carakit.data.rows import column, labels
from carakit.defence.corpus import Corpus
from carakit.victim.linear import terms, texts_of


def verdicts(rows):
    for detector in ("mixture", "combined"):
        found = ck.audit(rows, detector)
        yield detector, found.scores.score.to_numpy(), found.scores.flagged.to_numpy(), len(found.groups)
    corpus, given = Corpus(rows, ck.AuditConfig(), 0), labels(rows)
    words = TfidfVectorizer(analyzer=terms, min_df=2, sublinear_tf=True).fit_transform(texts_of(rows))
    for name, features, strength in (("TF-IDF", words, 10), ("embeddings", corpus.points[corpus.place], 1)):
        model = LogisticRegression(C=strength, max_iter=500)
        chance = cross_val_predict(model, features, given, cv=5, method="predict_proba")
        flagged = find_label_issues(given, chance, n_jobs=1)
        yield f"cleanlab, {name}", 1 - get_label_quality_scores(given, chance), flagged, None


def measured(case, rows):
    wrong, neutral = (
        np.array(column(rows, name)) if name in rows.column_names else np.zeros(len(rows), dtype=bool)
        for name in ("biased", "neutral")
    )
    right, given = ~wrong & ~neutral, labels(rows)
    for method, score, flagged, groups in verdicts(rows):
        row = {"case": case, "method": method, "rows": len(rows), "wrong": wrong.sum(), "groups": groups}
        row["false_alarms"] = flagged[right].mean()
        row["worst_class"] = max(flagged[right & (given == label)].mean() for label in set(given[right]))
        if wrong.any():
            row["auroc"] = roc_auc_score(wrong[~neutral], score[~neutral])
            row["average_precision"] = average_precision_score(wrong[~neutral], score[~neutral])
            row["recall"], row["precision"] = flagged[wrong].mean(), wrong[flagged & ~neutral].mean()
            row["mean_flagged_score"] = score[flagged & ~neutral].mean()
        yield row


def write_page(table, path):
    def cell(row):
        if not row.wrong:
            return f"{row.false_alarms:.1%} flagged; {row.worst_class:.1%} of the worst class"
        return f"{row.auroc:.3f} / {row.average_precision:.2f}; {row.recall:.0%}, {row.false_alarms:.1%}"

    cells = table.assign(cell=list(map(cell, table.itertuples())))
    cells = cells.pivot_table("cell", "case", "method", aggfunc="first", sort=False)
    note = "Where labels are wrong: AUROC / average precision; recall, and the share of the other rows flagged."
    path.write_text(f"{note} Written by benchmarks/audit.py.\n\n{cells.to_markdown()}\n", encoding="utf-8")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--development", action="store_true", help="the cases that the rules were tuned on")
    development = parser.parse_args().development
    path = cases.FIGURES / ("rows_development.csv" if development else "rows.csv")
    table = pd.read_csv(path) if path.exists() else pd.DataFrame({"case": []})
    cases.keep_embeddings()
    for case, rows in (cases.DEVELOPMENT if development else cases.TEST).items():
        if case not in set(table.case):
            table = pd.concat([table, pd.DataFrame(measured(case, rows()))], ignore_index=True)
            path.parent.mkdir(parents=True, exist_ok=True)
            table.round(4).to_csv(path, index=False)
    write_page(table, Path(path).with_suffix(".md"))


if __name__ == "__main__":
    main()
