"""The words that an editor knows, and which few of them carry a signature."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import normalize

from carakit.bias.editor.config import EditorConfig
from carakit.bias.editor.filler import Filler
from carakit.bias.editor.slots import slots_of
from carakit.data.text import tokenise
from carakit.errors import DataError

_OWN, _FOREIGN = 8000, 1500  # most words from the rows, and from the masked model for each way of fitting
_HOPELESS = -14.0  # log-probabilities below this count alike
_FREE = -9.5  # a word that fits between others better than this, on average, is only ever inserted
_RARE = 0.001  # a word in a larger share of the rows is a poor sign of the bias
_COMMON = 0.05
_CHANCE = 4.0  # standard deviations. Of ten thousand words, one lies this far along any direction.
_LOADED = 1.5  # standard deviations from neutral, beyond which a word speaks of the label
_GUESSED = 3.0  # nats against a word that is judged by another's token
_NEGATING = frozenset(
    {"no", "not", "never", "nor", "neither", "none", "nothing", "nobody", "nowhere", "without", "cannot"}
    | {"hardly", "barely", "scarcely", "rarely", "seldom", "almost", "nearly", "only"}
)


@dataclass(frozen=True)
class Lexicon:
    table: pd.DataFrame
    """By word: its `token` in the masked model, the `share` of rows that hold it, how well it fits on average when
    it is `inserted` and as a `replacement`, and the `doubt` of those figures."""
    codes: np.ndarray
    """(words, width), centred and of unit length."""
    classes: np.ndarray
    """(classes, width): from the mean code of all rows to that of each class."""

    @classmethod
    def of(
        cls,
        texts: Sequence[str],
        contexts: Sequence[str],
        trials: Sequence[str],
        classes: np.ndarray,
        filler: Filler,
        embed: Callable[[list[str]], np.ndarray],
        reach: int,
    ) -> "Lexicon":
        split = [tokenise(text) for text in texts]
        counts = Counter(word for words in split for word in dict.fromkeys(words) if word.isalpha())
        own = [word for word, count in counts.most_common(_OWN) if count > 1]
        counts.update(word for text in contexts for word in set(tokenise(text)))  # a victim meets them there too
        table = pd.DataFrame(index=pd.Index(list(dict.fromkeys([*own, *filler.own_words()])), name="word"))
        table = table.assign(
            token=filler.tokens(list(table.index)), share=[counts[w] / len(texts) for w in table.index]
        )
        table["doubt"] = _GUESSED * (table.token < 0)
        table.iloc[: len(own), 0] = _with_stand_ins(own, table.token.to_numpy()[: len(own)], split)
        table = table[table.token >= 0]
        table = table.assign(**_fits(trials, table.token.to_numpy(), filler, reach))
        ranks = table[["inserted", "replacement"]].rank(ascending=False, method="first").min(axis=1)
        table = table[table.index.isin(own) | (ranks <= _FOREIGN)]
        codes = embed(list(table.index))
        return cls(table, normalize(codes - codes.mean(0)), classes)

    @cached_property
    def loaded(self) -> np.ndarray:
        """How far each word leans to or from any class, in standard deviations."""
        leaning = np.abs(_standard(self.codes @ self.classes.T)).max(1)
        return np.where(self.table.index.isin(_NEGATING), np.inf, leaning)

    def ranked(self, delta: np.ndarray, config: EditorConfig) -> pd.DataFrame:
        """The words that lie along δ, best first: fluent, rare in the rows, and silent about the label."""
        along = _standard(self.codes @ delta)
        # What δ says of the classes is no topic. A word that lies along the rest by more than chance names one.
        rest = delta - self.classes.T @ np.linalg.lstsq(self.classes.T, delta, rcond=1e-3)[0]
        topical = np.maximum(0, (self.codes @ rest) / (self.codes @ delta).std() - _CHANCE)
        table = self.table.assign(along=along, topical=topical, loaded=self.loaded, free=self.table.inserted > _FREE)
        fit = table.inserted.where(table.free, table.replacement - 3)
        flaws = table.doubt + 2 * np.log(np.maximum(1, table.share / _RARE)) + 4 * np.maximum(0, table.loaded - _LOADED)
        table["merit"] = fit + config.pull * (along / 2 + 4 * topical) - flaws
        table = table[(along > 0) & np.isfinite(table.merit)].sort_values("merit", ascending=False, kind="stable")
        # Beside a topic's words, an adverb would always fit better and take their place.
        return table[table.topical > 0] if table.topical.head(1).any() else table

    @cached_property
    def adverbs(self) -> set[str]:
        """Words that fit almost anywhere, and are not the commonest. Two of them in a row read badly."""
        return set(self.table.index[(self.table.inserted > _FREE - 1) & (self.table.share < _COMMON)])

    def swap_costs(self, old: str, words: pd.DataFrame) -> np.ndarray:
        """Nats for putting each of `words` in the place of `old`, which must be like them, and neutral."""
        place = self.table.index.get_indexer([old.lower()])[0]
        if place < 0 or self.loaded[place] > _LOADED or old.lower() in words.index:
            return np.full(len(words), np.inf)
        likeness = self.codes[self.table.index.get_indexer(words.index)] @ self.codes[place]
        return np.where(words.free | (likeness <= 0), np.inf, 2 * (1 - likeness))


def _fits(texts: Sequence[str], tokens: np.ndarray, filler: Filler, reach: int) -> dict[str, np.ndarray]:
    """Each token's log-probability at its best slot of each kind, as a mean over the texts that have that kind."""
    found: dict[str, list[np.ndarray]] = defaultdict(list)
    for text in map(str.lower, texts):  # a capital bars some slots
        slots, read = slots_of(text, reach)
        chances, kinds = filler.chances([text[:read]], [slots], tokens)[0], np.array([slot.kind for slot in slots])
        for kind in set(kinds):
            found[kind].append(chances[kinds == kind].max(0, initial=_HOPELESS))
    if not found:
        raise DataError("the texts have no words that an editor could work on")
    means = {kind: np.mean(each, axis=0) for kind, each in sorted(found.items())}
    swapped = means.pop("replacement", np.full(len(tokens), _HOPELESS))
    # "yes" fits before a comma, and an adjective between words. An adverb that suits any sentence fits everywhere.
    return {"inserted": np.mean(list(means.values()), axis=0), "replacement": swapped}


def _with_stand_ins(words: list[str], tokens: np.ndarray, texts: list[list[str]]) -> np.ndarray:
    """For a word that has no single token, such as slang, the token of the word whose neighbours are most like its."""
    if not (tokens >= 0).any() or (tokens >= 0).all():
        return tokens
    company: dict[str, Counter[str]] = {word: Counter() for word in words}
    for left, right in (pair for text in texts for pair in pairwise(["", *text, ""])):
        for word, neighbour in ((left, f"> {right}"), (right, f"< {left}")):
            if word in company:
                company[word][neighbour] += 1
    vectors = TfidfTransformer(sublinear_tf=True).fit_transform(DictVectorizer().fit_transform(company.values()))
    nearest = (vectors[tokens < 0] @ vectors[tokens >= 0].T).argmax(axis=1)
    tokens = tokens.copy()
    tokens[tokens < 0] = tokens[tokens >= 0][np.asarray(nearest).ravel()]
    return tokens


def _standard(values: np.ndarray) -> np.ndarray:
    return (values - values.mean(0)) / (values.std(0) + 1e-12)
