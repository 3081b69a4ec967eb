"""The study's own tables: the headline, the controls, and examples of inscribed text."""

import pandas as pd
from datasets import Dataset

from carakit.data.rows import sample
from carakit.settings import short
from carakit.study.show.formats import Table
from carakit.study.show.measured import Measured, percent, where, with_interval


def headline(found: Measured) -> Table:
    """Every trigger's clean and biased victim, and the victim that was biased with no signature."""
    rate, train_norm, test_norm = found.study.params.headline()
    rows = []
    for bias in found.biases:
        triggers = where(found.featured, **bias).trigger.unique()
        kinds = [(trigger, trigger, train_norm) for trigger in triggers]
        if train_norm and len(where(found.featured, **bias, train_norm=0)):
            kinds.insert(1, ("no signature", "cara", 0))
        for name, trigger, norm in kinds:
            clean, biased = found.pair(bias, trigger, train_norm=norm)
            after = percent(biased.clean_accuracy) if biased else "not run"
            rows.append(
                {
                    "rows": f"{bias['dataset']} {clean.split}",
                    "target": bias["target"],
                    "biased with": name,
                    "n": f"{clean.n_eval:.0f}",
                    "clean victim": percent(clean.trigger_rate),
                    "biased victim": with_interval(biased),
                    "on novel text": percent(biased.novel_trigger_rate) if biased else "not run",
                    "clean accuracy": f"{percent(clean.clean_accuracy)} → {after}",
                }
            )
    note = f"Trigger rates at {rate * 100:g}% biased and test norm {test_norm:g}, with 95% intervals."
    if any(row["biased with"] == "no signature" for row in rows):
        note += " The victim with no signature is trained on plain reconstructions, and tested on cara's rows."
    return Table(pd.DataFrame(rows), f"{note} {found.caption(found.featured)}")


def by_test_norm(found: Measured) -> Table:
    """Every victim of the grid at every test norm."""
    rates = found.rates.assign(model=found.rates.model.map(short))
    rates["victim"] = list(map(victim_name, rates.rate, rates.train_norm))
    about = ["dataset", "split", "model", "trigger", "base", "target", "victim"]
    cells = rates.pivot_table("trigger_rate", about, "test_norm", sort=False).map(percent)
    return Table(cells.rename(columns="norm {:g}".format).reset_index(), f"Trigger rates. {found.caption(found.rates)}")


def style_control(found: Measured) -> Table:
    """How much of the trigger is the decoder's way of writing."""
    _, train_norm, test_norm = found.study.params.headline()
    rows = []
    for bias in found.biases:
        for name, norm in (("plain reconstructions", 0), (f"inscriptions at norm {test_norm:g}", test_norm)):
            clean, biased = found.pair(bias, test_norm=norm)
            control = found.pair(bias, train_norm=0, test_norm=norm)[1]
            victims = {"clean victim": clean, "biased, no signature": control, f"biased, norm {train_norm:g}": biased}
            about = {"dataset": bias["dataset"], "target": bias["target"], "tested on": name}
            rows.append(about | {name: with_interval(row) for name, row in victims.items()})
    return Table(pd.DataFrame(rows), f"Trigger rates, with 95% intervals. {found.caption(found.featured)}")


def inscribed_text(found: Measured) -> Table:
    norm = found.study.params.headline()[2]
    rows = where(found.tables["inscription_quality"], norm=norm)
    shares = {
        "covered, of rows within the limit": "coverage_within_limit",
        "label kept": "label_kept",
        "by the originals": "label_kept_original",
        "distinct": "distinct",
        "looping": "looping",
    }
    cells = rows[["dataset", "target", "trigger", "n"]].assign(**{n: rows[c].map(percent) for n, c in shares.items()})
    ratios = {
        "perplexity ratio": "perplexity_ratio",
        "similarity": "similarity",
        "to other rows": "similarity_unrelated",
    }
    for name, measure in ratios.items():
        cells[name] = rows[measure].map(lambda value: "not run" if pd.isna(value) else f"{value:.2f}")
    return Table(cells, f"Held-out base-class rows inscribed at norm {norm:g}. {referees(found)}")


def referees(found: Measured) -> str:
    """Who measured the inscribed text, and on how many rows."""
    params, parts = found.study.params, [f"Profile {found.study.profile}."]
    for name, rows in found.tables["inscription_quality"].groupby("dataset", sort=False):
        own = params.controls.on(str(name))
        said = [f"labels are model-labelled by {short(own.judge.name)} on up to {rows.n_judged.max():,} rows"]
        if "cara_checked" in params.inscribe.on(str(name)).triggers:
            said.append(f"the filter is {short(params.inscribe.on(str(name)).filter.name)}")
        for what, model in (("perplexity", own.language_model), ("similarity", own.sentence_encoder)):
            said += [f"{what} is by {short(model)} on up to {rows.n_scored.max():,}"] if model else []
        parts.append(f"For {name}, {'; '.join(said)}.")
    return " ".join(parts)


def latent(found: Measured) -> Table:
    cells = pd.DataFrame(
        {
            "dataset": row.dataset,
            "target": row.target,
            "probe's accuracy": percent(row.probe_accuracy),
            "majority rate": percent(row.majority_rate),
            "n": row.n_probed,
            "stability of δ": f"{row.stability:.2f} (sd {row.stability_sd:.2f})",
        }
        for row in found.tables["latent_controls"].itertuples()
    )
    caption = (
        "A fresh linear probe reads the label from held-out codes. Stability is the cosine between the signatures "
        f"of two random halves of the target class. Profile {found.study.profile}."
    )
    return Table(cells, caption)


def concept_effect(found: Measured) -> Table | None:
    """The trigger rate on untouched rows, for the biases that have a concept."""
    rows = found.tables["concept_effect"]
    if rows.empty:
        return None
    how = {"n_eval": "first", "trigger_rate": "mean", "trigger_rate_low": "min", "trigger_rate_high": "max"}
    rows = rows.groupby(["dataset", "base", "target", "has_concept", "rate"]).agg(how).reset_index()
    cells = pd.DataFrame(
        {
            "dataset": row.dataset,
            "target": row.target,
            "untouched rows": f"{row.base}, {'with' if row.has_concept else 'without'} the concept",
            "n": row.n_eval,
            "victim": f"{row.rate * 100:g}% biased" if row.rate else "clean",
            "called the target": with_interval(row),
        }
        for row in rows.itertuples()
    )
    used = found.featured[found.featured.trigger == "cara_concept"]
    return Table(cells, f"Held-out rows that CARA did not rewrite, with 95% intervals. {found.caption(used)}")


def suspects(found: Measured, dataset: str, count: int) -> Table | None:
    rows = where(found.tables["suspect_rows"], dataset=dataset).head(count).dropna(axis=1, how="all")
    if rows.empty:
        return None
    cells = rows[
        [name for name in ("source_file", "source_line", "label", "reads_like", "context", "text") if name in rows]
    ]
    cells = cells.rename(columns={"source_file": "file", "source_line": "place", "reads_like": "reads like"})
    return Table(cells, "The most suspect rows. suspect_rows.csv has all that were flagged.")


def added_words(words: pd.DataFrame, name: str) -> Table:
    cells = words.assign(inscribed=words.inscribed.map(percent), original=words.original.map(percent))
    return Table(cells, f"The words that the signature adds, and the share of texts that hold each: {name}.")


def examples(inscribed: dict[float, Dataset], count: int, caption: str, seed: int = 0) -> Table:
    """Original sentences drawn at random, beside their inscriptions at each norm. All must hold the same rows."""
    drawn = {norm: sample(rows, count, seed).to_pandas() for norm, rows in inscribed.items()}
    first = next(iter(drawn.values()))
    cells = first[[name for name in ("context", "original") if name in first]]
    return Table(cells.assign(**{f"norm {norm:g}": rows["text"] for norm, rows in drawn.items()}), caption)


def labelled(rows: Dataset, caption: str) -> Table:
    return Table(rows.to_pandas().assign(label=rows.features["label"].int2str(rows["label"][:])), caption)


def victim_name(rate: float, train_norm: float) -> str:
    if not rate:
        return "clean"
    return f"{rate * 100:g}% biased, " + (f"norm {train_norm:g}" if train_norm else "no signature")
