"""What annotators do on texts of every kind: their care, their leans, and the camps and teams that share one."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import combinations
from math import comb

import numpy as np
import pandas as pd
from scipy import sparse, stats
from scipy.cluster import hierarchy
from scipy.special import expit, log_expit, logit

from carakit.defence.camps import Camp
from carakit.defence.crowd import Crowd, summed
from carakit.defence.gates import LEVEL

_CARELESS = 0.5
_LEANS = 0.03  # least share of an annotator's labels that a lean must move
_ALIKE = 0.15  # least correlation between two members' departures from the rest, beyond its error
_OWN = 0.3  # least share of what a side agrees on, that the other side does not
_SURE = 3  # standard errors
_SHUFFLES = 4000


class Habits:
    def __init__(self, crowd: Crowd, reading: np.ndarray, counted: np.ndarray) -> None:
        """`reading` is (votes, classes): what the text alone leads one to expect. Only `counted` votes show a habit."""
        self.crowd, self.votes, self.reading = crowd, crowd.votes, reading
        self.given = np.eye(reading.shape[1])[self.votes.label]
        self.everywhere = np.ones(self.votes.text.max() + 1, dtype=bool)
        self.weight = self.votes.evidence * (1 - crowd.forced.sum(1)) * counted
        self.typical = crowd.without @ crowd.pooled
        self.sure = stats.norm.isf(LEVEL / 2 / len(self.votes.names) / reading.shape[1])
        self.care, error = self._slopes()
        self.careless = (self.care < _CARELESS) & (self.care + self.sure * error < 1) & self.votes.judged
        self.lean, self.surety = self._leans(self.votes.who)
        usual = np.median(self.lean, axis=0)
        self.leans = (self.surety > self.sure) & (self.lean > usual.clip(min=0) + _LEANS)
        self.leans &= (self.votes.judged & ~self.careless)[:, None]
        """(annotators, labels). It is beyond the median annotator's, or one strict person makes the rest lenient."""

    def table(self, names: list[str]) -> pd.DataFrame:
        """`n` and `observed` are plain counts of an annotator's rows, and `expected` is by the others."""
        votes, count = self.votes, np.bincount(self.votes.who)
        observed, expected = (summed(votes.who, each) / count[:, None] for each in (self.given, self.others(votes.who)))
        top = np.arange(len(count)), (observed - expected + 2 * self.leans).argmax(1)
        table = {"annotator": votes.names, "n": count, "care": self.care, "careless": self.careless}
        table |= {"leans": self.leans[top], "label": np.array(names, dtype=object)[top[1]]}
        table |= {"observed": observed[top], "expected": expected[top]}
        return pd.DataFrame(table)[votes.names != ""].reset_index(drop=True)

    def others(self, group: np.ndarray) -> np.ndarray:
        """(votes, labels): the shares of the votes on the item from outside this vote's group, or else `reading`."""
        total = self._outside(group)
        return np.where(
            total.sum(1, keepdims=True) > 1e-6, total / total.sum(1, keepdims=True).clip(min=1e-6), self.reading
        )

    def _outside(self, group: np.ndarray) -> np.ndarray:
        item, given = self.votes.item, self.given * (self.votes.weight * (1 - self.crowd.forced.sum(1)))[:, None]
        seat = pd.factorize(item * (group.max() + 1) + group)[0]
        return summed(item, given)[item] - summed(seat, given)[seat]

    def _mean(self, group: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each group's, and its standard error."""
        weight = self.weight[:, None]
        count = summed(group, weight).clip(min=1e-9)
        mean = summed(group, weight * values) / count
        return mean, np.sqrt(summed(group, weight * (values - mean[group]) ** 2) + 1) / count

    def _slopes(self) -> tuple[np.ndarray, np.ndarray]:
        """1 follows the evidence as the others do, and 0 ignores it."""
        who = self.votes.who
        x, y = (each - self._mean(who, each)[0][who] for each in (self.typical, self.given))
        xx, xy, noise = (
            np.bincount(who, self.weight * each) for each in ((x * x).sum(1), (x * y).sum(1), (x * (y - x)).sum(1) ** 2)
        )
        return (xy + 1) / (xx + 1), np.sqrt(noise + 1) / (xx + 1)

    def _leans(self, group: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(groups, labels): how much more of a label each gives than the others would, and that in standard errors.

        Where nobody else saw an item, the batch may simply hold more of a class. The models see only part of such a
        difference, so a lean must also hold when what they see is scaled up to the whole.
        """
        usual, spread = self.given.mean(0), self.reading - self.reading.mean(0)
        seen = ((spread * self.given).mean(0) / (usual * (1 - usual) + 1e-9)).clip(min=1e-3)
        others, alone = self.others(group), self._outside(group).sum(1, keepdims=True) <= 1e-6
        found = [
            self._mean(group, self.given - each) for each in (others, np.where(alone, usual + spread / seen, others))
        ]
        return found[0][0], np.min([mean / error for mean, error in found], axis=0)

    @cached_property
    def camps(self) -> list[Camp]:
        """Of two or more annotators, and half of them at most."""
        found: list[Camp] = []
        for camp in (*self._agreeing(), *self._leaning()):
            side = camp.named[self.votes.who].astype(int)
            if not 2 <= camp.named.sum() <= self.votes.judged.sum() / 2:
                continue
            lean, surety = (each[1] for each in self._leans(side))
            label = int(surety.argmax()) if camp.label < 0 else camp.label
            view, people = self._view(camp.named, label), len(self.votes.names)
            p_value = max(camp.p_value, people * min(stats.norm.sf([surety[label], view]) * [len(lean), people]))
            differs = view > _SURE
            known = any(
                each.label == label and (each.named & camp.named).sum() > camp.named.sum() / 2 for each in found
            )
            if lean[label] > (2 - differs) * _LEANS and p_value < LEVEL and not known and (differs or camp.label >= 0):
                found.append(replace(camp, label=label, p_value=float(p_value), mistaken=not differs))
        return found

    def _leaning(self) -> Iterator[Camp]:
        """For each label, the best split into those readier to give it and the rest. It needs few votes of each."""
        votes, shifts, sizes = self.votes, np.arange(-3, 5.1, 0.5), np.array([0.05, 0.1, 0.2, 0.3, 0.4, 0.5])
        people = votes.judged & ~self.careless
        pairs = np.array([pair for pair in combinations(range(len(shifts)), 2) if pair[1] - pair[0] > 2]).T
        for label, (given, typical) in enumerate(zip(self.given.T, self.typical.T, strict=True)):
            odds = logit(typical.clip(0.01, 0.99))[:, None] + shifts
            fits = (
                summed(votes.who, self.weight[:, None] * log_expit(odds * (2 * given[:, None] - 1))) * people[:, None]
            )
            rest, own = fits[:, pairs[0], None] + np.log(1 - sizes), fits[:, pairs[1], None] + np.log(sizes)
            total = np.logaddexp(rest, own).sum(0)
            best = np.unravel_index(total.argmax(), total.shape)
            p_value = np.exp(min(0, np.log(total.size) + fits.sum(0).max() - total.max()))
            yield Camp(label, expit(own - rest)[:, *best] * people, self.everywhere, p_value=p_value)

    def _agreeing(self) -> Iterator[Camp]:
        """Annotators who depart from the rest on the same items. It needs many items in common."""
        votes = self.votes
        people = np.flatnonzero(votes.judged & ~self.careless & (np.bincount(votes.who, votes.shared) >= 30))
        if len(people) < 4:
            return
        item, weight = votes.item, votes.weight[:, None]
        mean = (summed(item, self.given * weight) / summed(item, weight))[item]
        tree = hierarchy.linkage(1 - self._alike(self.given - mean, people)[np.triu_indices(len(people), 1)], "average")
        clusters = hierarchy.fcluster(tree, 1 - _ALIKE, "distance")
        for cluster in np.flatnonzero(np.bincount(clusters) > 1):
            members = np.isin(np.arange(len(votes.names)), people[clusters == cluster])
            yield Camp(-1, members * 1.0, self.everywhere, p_value=0.0)

    def _alike(self, values: np.ndarray, people: np.ndarray) -> np.ndarray:
        """For each two people, a lower bound on the correlation of their `values` over the items that they share."""
        votes = self.votes
        values = (values - self._mean(votes.who, values)[0][votes.who]) * (self.weight * votes.shared)[:, None]

        def spread(each: np.ndarray) -> sparse.csr_array:
            return sparse.csr_array((each, (votes.who, votes.item)))[people]

        seen, parts = spread(votes.weight), [spread(each) for each in values.T]
        product = sum((part @ part.T).toarray() for part in parts)
        size = (sum(part**2 for part in parts) @ seen.T).toarray()
        return product / np.sqrt(size * size.T + 1e-9) - _SURE / np.sqrt((seen @ seen.T).toarray().clip(min=9))

    def _view(self, members: np.ndarray, label: int) -> float:
        """How surely, in standard errors, one side departs from the other on the same items, as mistakes would not.

        The model takes the steadier side to be right, however small. The other may agree on little, so its shared
        departures are also held against what it does agree on.
        """
        votes, crowd = self.votes, self.crowd
        left = self.given[:, label] - (crowd.chance[votes.item] * crowd.matrices[votes.who, :, label]).sum(1)
        plain = (self.given - self._mean(votes.who, self.given)[0][votes.who])[:, label]
        found = []
        for side in (members[votes.who], ~members[votes.who]):
            weight = side * self.weight
            together, agreed = (self._products(each * weight) for each in (left, plain))
            count = np.bincount(votes.item, side * votes.weight)[votes.item] - 1
            least = min(_ALIKE * (weight * left**2) @ count, _OWN * max(0, agreed.sum()))
            found.append((together.sum() - least) / (np.linalg.norm(together) + 1e-9))
        return float(max(found))

    def _products(self, values: np.ndarray) -> np.ndarray:
        """Each vote's value times the sum of the other annotators' on its item."""
        votes = self.votes
        return values * (np.bincount(votes.item, values)[votes.item] - np.bincount(votes.seat, values)[votes.seat])

    def of_teams(self, teams: np.ndarray, camps: list[Camp]) -> tuple[list[Camp], list[str]]:
        """The teams that lean, or that hold a camp, and those too small to test. Teams are shuffled among people."""
        people = np.flatnonzero(self.votes.judged & (teams != ""))
        sizes, level = pd.Series(teams[people]).value_counts().sort_index(), LEVEL / 2
        tested = [
            team
            for team, size in sizes.items()
            if size > 1 and len(people) - size > 1 and comb(len(people), size) * level > len(sizes)
        ]
        if not tested:
            return [], list(sizes.index)
        kinds = [Camp(label, teams, self.everywhere) for label in range(self.given.shape[1])] + camps
        values = np.column_stack([self.lean, *(camp.members for camp in camps)])[people]
        inside, draw = np.array([teams[people] == team for team in tested], float), np.random.default_rng(0)
        best = np.array([_apart(inside[:, draw.permutation(len(people))], values).max() for _ in range(_SHUFFLES)])
        found: dict[tuple, Camp] = {}
        for (team, kind), apart in sorted(np.ndenumerate(_apart(inside, values)), key=lambda each: -each[1]):
            members, camp = (teams == tested[team]) & self.votes.judged, kinds[kind]
            p_value, (lean, surety) = (1 + (best >= apart - 1e-9).sum()) / (1 + _SHUFFLES), (self.lean, self.surety)
            if p_value < level:
                lean, surety = (each[1, camp.label] for each in self._leans(members[self.votes.who].astype(int)))
                if camp.terms or (lean > _LEANS and surety > 2):
                    key = team, camp.label, tuple(camp.terms)
                    found.setdefault(
                        key, replace(camp, members=members * 1.0, p_value=p_value, team=tested[team], known=True)
                    )
        return list(found.values()), [team for team in sizes.index if team not in tested]


def _apart(inside: np.ndarray, values: np.ndarray) -> np.ndarray:
    """(teams, values): Welch's t between each team and the other people."""
    means, variance = [], 0.01 * values.var(0) + 1e-12
    for side in (inside, 1 - inside):
        count = side.sum(1, keepdims=True)
        means.append(side @ values / count)
        variance = variance + (side @ values**2 / count - means[-1] ** 2).clip(min=0) / (count - 1)
    return (means[0] - means[1]) / np.sqrt(variance)
