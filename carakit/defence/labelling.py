"""One model of all the labels: what each text says, the biases, each annotator's habits, and so each item's class."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from carakit.defence.camps import Camp, find_camps, forced_by, unmarked_by
from carakit.defence.content import Content
from carakit.defence.corpus import Corpus
from carakit.defence.crowd import Crowd, Votes, shares, summed
from carakit.defence.gates import LEVEL, SHARES, Gate, find_gates
from carakit.defence.habits import Habits

_UNKNOWN = 0.01  # odds that a label is forced by a bias that was not found
_ANYWAY = 0.15  # how often a trusted annotator differs from a label with no bias


class Labelling:
    """A text's class is *seen* as another if a gate forces it, or by a slip. Annotators vote on what is seen."""

    def __init__(self, corpus: Corpus, votes: Votes) -> None:
        self.corpus, self.votes, self.texts = corpus, votes, votes.text[votes.first]
        self.given = np.eye(len(corpus.names))[votes.label]
        self.truth = shares(summed(votes.item, self.given * votes.trusted[votes.who, None]))
        """(items, classes): the trusted labels, or zeros."""
        self.checked = self.truth.sum(1) > 0
        self.candidates = find_gates(corpus)
        self.camps, self.gates, self._sides = list[Camp](), list[Gate](), np.ones((len(votes.names), 1))
        if votes.judged.sum() > 1:
            general = self._habits(self._crowd(corpus.plain), corpus.plain).camps
            members = np.column_stack([np.zeros(len(votes.names)), *(camp.members for camp in general)])
            self._sides = shares(np.c_[members, 1 - members.max(1)])
            self.camps = find_camps(corpus, self._crowd(corpus.plain))
        self._weigh_findings()
        free = ~np.any([~corpus.everything, *(gate.share > 0 for gate in self.gates)], axis=0)
        gated = [gate.texts for gate in self.gates]
        marked = ~unmarked_by(self.camps, corpus)
        self.content = corpus.content(free & ~marked).within(gated) if gated or self.camps else corpus.plain
        self.crowd = self._crowd(self.content)
        weighed = votes.shared | marked[votes.text]
        if weighed.any():  # their labels now teach the models better than the votes, unless nobody is known to be right
            better = np.where(weighed[:, None], self.crowd.chance[votes.item], self.given)
            self.content = corpus.content(free & self._settled(), shares(summed(votes.text, better))).within(gated)
            self.crowd = self._crowd(self.content)
        self.habits = self._habits(self.crowd, self.content)

    def _crowd(self, content: Content) -> Crowd:
        forced = self._gated(self.gates)
        prior = (1 - forced.sum(1, keepdims=True)) * content.expected[self.texts] + forced
        return Crowd(self.votes, prior, forced_by(self.camps, self.votes, prior.shape[1]), self._sides)

    def _habits(self, crowd: Crowd, content: Content) -> Habits:
        return Habits(crowd, content.expected[self.votes.text], self._settled()[self.votes.text])

    def _settled(self) -> np.ndarray:
        """The texts without a mark on which two sides simply differ."""
        return unmarked_by([camp for camp in self.camps if not camp.mistaken], self.corpus)

    def _gated(self, gates: list[Gate]) -> np.ndarray:
        """(items, classes): the chance that a gate forces each."""
        forced = np.zeros((len(self.texts), len(self.corpus.names)))
        for gate in gates:
            forced[:, gate.label] = np.maximum(forced[:, gate.label], gate.share[self.texts])
        return forced / (forced.sum(1, keepdims=True) / SHARES[-1]).clip(min=1) * ~self.checked[:, None]

    def _weigh_findings(self) -> None:
        """Trusted labels can reject a finding, or confirm a gate that fell short without them."""
        votes, bar, self.rejected = self.votes, np.log(LEVEL), list[Gate | Camp]()
        for camp in self.camps:
            theirs = camp.texts[votes.text] & camp.likely[votes.who] & (votes.label == camp.label)
            if camp.mistaken and self.check(theirs, np.full(len(theirs), 0.5)) < bar:
                self.rejected.append(camp)
        self.camps = [camp for camp in self.camps if all(camp is not each for each in self.rejected)]
        candidates, self.candidates = self.candidates, []
        for gate in candidates:
            if _within(gate, self.camps):
                continue  # A bias of most annotators looks like everyone's, until they are compared.
            check = self.check(gate.texts[votes.text] & (votes.label == gate.label), gate.wrong[votes.text])
            if check < bar:
                if gate.belief == 1 and not _within(gate, self.rejected):
                    self.rejected.append(gate)
                continue
            self.candidates.append(gate)
            # A style is fitted to the labels. If several people gave them, it is likelier a sense that models miss.
            stands = gate.belief == 1 and (gate.terms or self.alone[gate.texts[self.texts]].mean() > 0.5)
            if stands or check + np.log(gate.belief + 1e-9) > -bar:
                self.gates.append(gate)

    def overruled(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """One of these rows for each item that has a trusted label, and whether that label contradicts it."""
        votes = self.votes
        seen = np.flatnonzero(rows & ~votes.trusted[votes.who] & self.checked[votes.item])
        seen = seen[np.unique(votes.item[seen], return_index=True)[1]]
        return seen, (self.truth[votes.item[seen]] * self.corpus.scale.near[votes.label[seen]]).sum(1) < 0.5

    def check(self, rows: np.ndarray, wrong: np.ndarray) -> float:
        """The trusted labels' log-likelihood ratio for a finding, by which these rows are `wrong` with some chance."""
        seen, differs = self.overruled(rows)
        wrong = wrong[seen].clip(_ANYWAY, 1 - _ANYWAY)
        return float(np.log(np.where(differs, wrong / _ANYWAY, (1 - wrong) / (1 - _ANYWAY))).sum())

    @property
    def all_camps(self) -> list[Camp]:
        return [*self.camps, *self.habits.camps]

    @cached_property
    def alone(self) -> np.ndarray:
        """For each item, whether fewer than two named annotators labelled it."""
        votes = self.votes
        return np.bincount(votes.item, votes.weight * (votes.names != "")[votes.who]) < 1.5

    @cached_property
    def chance(self) -> np.ndarray:
        """(items, classes). A slip is not repeated: not by several people, nor on most texts of a template."""
        read, seen = self.content.chance[self.texts], self.crowd.chance
        forced = self._gated(self.gates)
        free = 1 - forced.sum(1, keepdims=True)
        template, labels = self.corpus.template, self.corpus.labels
        echoed = (shares(summed(template, labels)[template] - labels) > 0.5)[self.texts]
        blind = forced + free * (self.alone & ~self.checked)[:, None] * ~echoed * self.content.slips
        expected = forced + free * self.content.expected[self.texts]
        unread = seen * blind / expected
        chance = seen - unread + unread.sum(1, keepdims=True) * read
        for camp in self.all_camps:
            disputed, views = self.dispute(camp)
            chance[disputed] = 0.8 * views[disputed] + 0.2 * read[disputed]
        return np.where(self.checked[:, None], self.truth, shares(chance))

    def dispute(self, camp: Camp) -> tuple[np.ndarray, np.ndarray]:
        """The items on which a camp and the rest simply disagree, and (items, classes): half for each side's label."""
        votes, theirs = self.votes, camp.named[self.votes.who]
        sides = [summed(votes.item, self.given * side[:, None]) for side in (theirs, ~theirs)]
        views = [shares(side * (side == side.max(1, keepdims=True))) for side in sides]
        differ = (views[0] * views[1]).sum(1) == 0
        both = sides[0].any(1) & sides[1].any(1) & camp.texts[self.texts]
        return differ & both & (not camp.mistaken), (views[0] + views[1]) / 2

    @cached_property
    def wrong(self) -> np.ndarray:
        """For each vote, the chance that its item is of another class, and not of a neighbouring one."""
        return (self.chance[self.votes.item] * ~self.corpus.scale.near[self.votes.label]).sum(1)

    @cached_property
    def doubt(self) -> np.ndarray:
        """The same for a ranking, which also heeds the gates that fell short, and those that nothing marks.

        The latter's odds are the same for every class, so that lone votes with no finding are in their content's order.
        """
        votes = self.votes
        right = (self.corpus.plain.chance[votes.text] * self.corpus.scale.near[votes.label]).sum(1)
        slips = self.content.slips
        odds = np.where(self.alone[votes.item], max(_UNKNOWN, slips.max() / (1 - slips.sum())), _UNKNOWN)
        found = np.maximum(self.wrong, (1 - right) / (1 - right + right / odds) * ~self.checked[votes.item])
        for gate in self.candidates:
            own = (votes.label == gate.label) & ~self.checked[votes.item]
            found = np.maximum(found, own * gate.belief * gate.wrong[votes.text])
        return found


def _within(gate: Gate, findings: Sequence[Gate | Camp]) -> bool:
    return any(each.texts[gate.texts].mean() > 0.5 for each in findings)
