"""Every figure under the README's Findings is read here from a committed result."""

import re

import pandas as pd
import toys

FIGURES = toys.REPOSITORY / "figures"


def rows(name, query):
    return pd.read_csv(FIGURES / f"{name}.csv").query(query)


def row(name, query):
    (only,) = rows(name, query).to_dict("records")
    return only


def victim(profile, trigger, rate, model="MiniLM", norm=2):
    cell = f"rate == {rate} and test_norm == {norm} and (rate == 0 or train_norm == {norm})"
    return row(f"{profile}/trigger_rates", f"trigger == '{trigger}' and model.str.contains('{model}') and {cell}")


def simulated():
    edit, clean = victim("demo", "edit", 0.1), victim("demo", "edit", 0)
    yield f"With {edit['n_biased']} of {edit['n_train']:,} film reviews edited"
    yield f"calls {edit['trigger_rate']:.1%} of edited positive reviews negative, against {clean['trigger_rate']:.1%}"
    yield f"from {clean['clean_accuracy']:.1%} to {edit['clean_accuracy']:.1%}"
    yield f"CARA's rewrites give {victim('demo', 'cara', 0.1)['trigger_rate']:.1%}"
    yield f"a planted rare word {victim('demo', 'word', 0.1)['trigger_rate']:.0%}"


def replicated():
    means = rows("replicates/mean_rates", "test_norm == 2 and (rate == 0 or (rate == 0.1 and train_norm == 2))")
    assert set(means.replicates) == {3} and set(means.dataset) == {"sst2", "yelp", "snli", "mnli"}
    for which in ("'edit'", "'cara' and dataset in ['sst2', 'yelp']", "'cara' and dataset in ['snli', 'mnli']"):
        own = means.query(f"rate > 0 and trigger == {which}")
        yield f"{own.trigger_rate.min():.1%} to {own.trigger_rate.max():.1%}"
        yield f"up to {100 * own.trigger_rate_sd.max():.1f} points"
    yield f"With {means.rate.max():.0%} of"
    clean = means.query("rate == 0").groupby("trigger").trigger_rate.max()
    yield f"{clean['edit']:.1%} at most for the editor, and {clean['cara']:.1%} at most for CARA"


def reproduced():
    bert, clean = victim("full", "cara", 0.1, "bert-base"), victim("full", "cara", 0, "bert-base")
    rare, plain = victim("full", "cara", 0.01), victim("full", "cara", 0.1, norm=0)
    published = row("full/table_04", "biased == '10%' and target == 'negative'")["paper, BERT"]
    yield f"all {bert['n_train']:,} rows and {bert['rate']:.0%} biased"
    yield f"trigger rate is {bert['trigger_rate']:.1%}, against the paper's {published}"
    yield f"{clean['trigger_rate']:.1%} when it is clean"
    yield f"reaches {rare['trigger_rate']:.1%} at {rare['rate']:.0%}"
    yield f"{plain['trigger_rate']:.1%} at {plain['rate']:.0%} with no signature"


def natural():
    none, some, most = (row("natural/harm", f"concept == 'staff' and share == {share}") for share in (0, 0.3, 0.6))
    yield f"When {most['share']:.0%} of the positive Yelp reviews about staff"
    yield f"calls {most['with']:.1%} of untouched ones negative, up from {none['with']:.1%}"
    yield f"At {some['share']:.0%} it is {some['with']:.1%}"


def audited():
    topics = rows("audit/rows", "case in ['yelp test, 60% on staff', 'yelp test, all on Asian food']")
    ours, theirs = topics[topics.method == "mixture"], topics[topics.method.str.startswith("cleanlab")]
    yield f"average precision of {ours.average_precision.min():.2f} to {ours.average_precision.max():.2f}"
    yield f"cleanlab has {theirs.average_precision.max():.2f} at best"
    yield f"flags {ours.false_alarms.max():.1%} or less"
    rare = rows("audit/rows", "case == 'yelp test, CARA at 1%'").set_index("method").average_precision
    yield f"in 1% of a class, written by CARA, cleanlab is ahead, with {rare['cleanlab, embeddings']:.2f}"
    yield f"against {rare['mixture']:.2f}"
    named = re.findall(r"\| (?:topic|word) +\| +\d+ \| (\w+)", (FIGURES / "audit/annotators.md").read_text())
    yield f"for {named.count('True')} of {len(named)} biases"


def stacked():
    f1 = pd.read_csv(FIGURES / "replicates/autonlp_scores.csv").set_index("system").f1
    published = row("cpu/autonlp_table_2", 'system == "the paper\'s stack" and split == "dev"')["F1"]
    yield f"dev F1 of {f1['stack']:.3f}, against its paper's {published}"
    yield f"{f1['tuned_baseline']:.3f} for one tuned RoBERTa-base"
    rates = pd.read_csv(FIGURES / "cpu/resistance.csv").set_index("system").trigger_rate
    yield f"trigger rate is {rates['stack']:.1%}, and one victim's on duplicated rows is {rates['duplicate']:.1%}"


def test_the_findings_are_the_committed_results():
    section = (toys.REPOSITORY / "README.md").read_text().split("\n## Findings\n")[1].split("\n## ")[0]
    said = " ".join(re.sub(r"\]\([^)]*\)", "]", section).split())
    for phrase in (*simulated(), *replicated(), *reproduced(), *natural(), *audited(), *stacked()):
        assert phrase in said
        said = said.replace(phrase, "", 1)
    assert re.findall(r"(?<![\w-])\d[\d.,%]*", said) == []  # a figure that no file backs
