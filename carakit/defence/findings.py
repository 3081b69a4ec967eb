"""Each finding with its plain counts, which a reader can find in their own file."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from carakit.data.rows import column, label_names
from carakit.data.words import marked_words
from carakit.defence.camps import Camp
from carakit.defence.evidence import Evidence
from carakit.defence.gates import LEVEL
from carakit.defence.sentences import SHOWN, quoted, some

_EXAMPLES = 5
_ALONE = 0.99  # how likely a member of a camp must be, to get a finding of their own
_DIFFER = (
    " The two sides simply differ, and the texts do not tell who is right. Neither is flagged, and soft labels keep "
    "both views."
)
_COUNTS = ["label", "words", "n", "observed", "expected", "p_value", "others_n", "others_observed"]


@dataclass(frozen=True)
class Group:
    """Similar rows that share a label, and read like another class."""

    label: str
    reads_like: str
    size: int
    share: float
    """Of the rows with that label."""
    words: list[str]
    """Those that set it apart from all other rows, most telling first."""
    examples: list[str]


@dataclass(frozen=True)
class Finding:
    sentence: str
    examples: list[str]
    rows: np.ndarray
    """Whether it touches each row of the evidence."""


def groups(evidence: Evidence, scores: pd.DataFrame, markers: list[Sequence[str]]) -> list[Group]:
    texts, names, found = np.array(column(evidence.rows, "text"), dtype=object), label_names(evidence.rows), []
    for number, words in enumerate(markers):
        inside = scores.group.to_numpy() == number
        label, likely = evidence.labels[inside][0], scores.reads_like[inside].dropna()
        words = words or marked_words(texts[inside].tolist(), texts[~inside].tolist(), signs=True).word.tolist()
        others = [*likely[likely != names[label]].mode(), names[label]]
        share = inside.sum() / (evidence.labels == label).sum()
        examples = _examples(evidence, inside, scores.score.to_numpy())
        found.append(Group(names[label], others[0], int(inside.sum()), float(share), list(words[:SHOWN]), examples))
    return found


def of_annotators(evidence: Evidence) -> pd.DataFrame:
    found = []
    for camp in evidence.camps:
        if camp.terms and camp.mistaken and camp.known and not camp.team:
            for who in np.flatnonzero(camp.members > _ALONE if camp.named.sum() > 1 else camp.named):
                counts, rows = _counted(evidence, camp, evidence.votes.who == who)
                examples = _examples(evidence, rows, evidence.labelling.wrong)
                found.append(counts | {"annotator": evidence.votes.names[who], "examples": examples})
    return pd.DataFrame(found, columns=["annotator", *_COUNTS, "examples"])


def of_teams(evidence: Evidence) -> pd.DataFrame:
    votes = evidence.votes
    found = [
        _counted(evidence, camp, camp.named[votes.who])[0]
        | {"team": camp.team, "members": list(votes.names[camp.named])}
        for camp in _told(evidence)
        if camp.named.sum() != 1 and (camp.mistaken or not camp.terms)
    ]
    return pd.DataFrame(found, columns=["team", "members", *_COUNTS])


def listed(evidence: Evidence, scores: pd.DataFrame, found: list[Group]) -> Iterator[Finding]:
    for number, group in enumerate(found):
        rows = scores.group.to_numpy() == number
        said = (
            f"A coherent bias: {group.size:,} rows labelled {quoted([group.label])} ({group.share:.1%} of that class) "
            f"are written alike, and otherwise read like {quoted([group.reads_like])}. "
            f"Their words: {quoted(group.words)}."
        )
        yield Finding(said + _checked(evidence, rows), group.examples, rows)
    for camp in _told(evidence):
        counts, rows = _counted(evidence, camp, camp.named[evidence.votes.who])
        said = _of_camp(camp, counts, evidence.votes.names[camp.named].tolist())
        said += _checked(evidence, rows) if camp.terms else ""
        yield Finding(said, _examples(evidence, rows, evidence.labelling.wrong), rows)


def _told(evidence: Evidence) -> list[Camp]:
    """A camp that is mostly one team is told as that team."""

    def is_within(camp: Camp, team: Camp) -> bool:
        same = bool(team.team) and (team.label, team.terms) == (camp.label, camp.terms)
        return same and (team.named & camp.likely).sum() > camp.likely.sum() / 2

    return [camp for camp in evidence.camps if camp.team or not any(is_within(camp, each) for each in evidence.camps)]


def _counted(evidence: Evidence, camp: Camp, theirs: np.ndarray) -> tuple[dict, np.ndarray]:
    """A table's row, and the rows that have the label. The others' rows have the same mark, or for a lean, items.

    Where nobody can be named, everyone's rows are counted, beside what they would be with no vote forced.
    """
    votes, habits, crowd = evidence.votes, evidence.labelling.habits, evidence.labelling.crowd
    inside, given, outside = camp.texts[votes.text], votes.label == camp.label, ~camp.named[votes.who] & camp.known
    own, others = (theirs | (not camp.known)) & inside, outside & inside
    if not camp.terms and (same := others & np.isin(votes.item, votes.item[own])).any():
        others = same
    if not camp.known:
        expected = (crowd.chance[votes.item] * crowd.matrices[votes.who, :, camp.label])[own].sum()
    else:
        expected = own.sum() * given[others].mean() if camp.terms else habits.others(outside * 1)[own, camp.label].sum()
    words = evidence.corpus.marks.terms[list(camp.terms)].tolist()
    ours, rest = ([int(side.sum()), int(given[side].sum())] for side in (own, others))
    counts = [evidence.corpus.names[camp.label], words, *ours, float(expected), camp.p_value, *rest]
    return dict(zip(_COUNTS, counts, strict=True)), own & given


def _of_camp(camp: Camp, counts: dict, members: list[str]) -> str:
    label, words, count, observed, expected, p_value, others, theirs = counts.values()
    who = (
        f"Annotator {some(members)} gives"
        if len(members) == 1
        else f"{len(members):,} annotators ({some(members)}) give"
    )
    who = f"Team {some([camp.team])}, of {len(members):,} annotators, gives" if camp.team else who
    where = f"with {quoted(words, ' or ')}" if words else "on texts of every kind"
    chance = f"= {p_value:.1g}" if p_value > 1e-9 else "< 1e-9"
    if not members:
        return (
            f"Some annotators give {quoted([label])} to texts {where}, against the other votes. It is on "
            f"{observed:,} of those {count:,} rows, where about {expected:,.0f} would have it (adjusted p {chance}). "
            "Each annotator saw too few of them to tell who."
        )
    return (
        f"{who} {quoted([label])} to {observed:,} of their {count:,} rows ({observed / count:.0%}) {where}. "
        f"The others give it to {theirs:,} of {others:,} such rows ({theirs / others:.0%}; adjusted p {chance})."
    ) + _DIFFER * (not camp.mistaken)


def _checked(evidence: Evidence, rows: np.ndarray) -> str:
    """What the trusted labels say of these rows' label."""
    if not evidence.trusted:
        return ""
    marked = [gate.texts[evidence.votes.text] for gate in evidence.labelling.gates]
    for has in [has for has in marked if has[rows].mean() > 0.5]:  # with the rows that trusted labels have cleared
        rows = rows | (has & (evidence.labels == evidence.labels[rows][0]))
    differs = evidence.labelling.overruled(rows)[1]
    check = evidence.labelling.check(rows, np.full(len(rows), 0.5))
    verdict = "confirm this" if check > -np.log(LEVEL) else "do not settle this"
    return (
        f" Trusted labels {verdict}: they differ on {differs.sum():,} of the {len(differs):,} items that were checked."
    )


def _examples(evidence: Evidence, rows: np.ndarray, score: np.ndarray) -> list[str]:
    texts, places = column(evidence.rows, "text"), np.flatnonzero(rows)
    return list(dict.fromkeys(texts[place] for place in places[np.argsort(-score[places], kind="stable")]))[:_EXAMPLES]
