"""What frozen pretrained models make of texts."""

from typing import Any

import numpy as np

from carakit.bias.language import SentenceEncoder
from carakit.data.rows import make_rows
from carakit.progress import track
from carakit.runs.files import identity_of
from carakit.victim.config import VictimConfig
from carakit.victim.model import Victim
from carakit.victim.pretrained import load_classifier

_CHUNK = 1024
_last: dict[str, tuple[str, dict[Any, np.ndarray]]] = {}


class Sentences(SentenceEncoder):
    def vectors(self, texts: list[str]) -> np.ndarray:
        """`embed`, with progress, and with few texts' tokens in memory at a time."""
        order = np.argsort([len(text) for text in texts], kind="stable")
        chunks = np.split(order, range(_CHUNK, len(order), _CHUNK))
        found = [self.embed([texts[place] for place in chunks[n]]) for n in track(len(chunks), "embedding")]
        return np.concatenate(found)[np.argsort(order)]

    words = vectors  # under another name, so that a vocabulary is remembered apart from its texts


class Pairs:
    """A model that reads a text together with its context, such as one trained for inference."""

    def __init__(self, source: str) -> None:
        self._model = Victim(*load_classifier(source, None), VictimConfig(), True, False, [])

    def states(self, pairs: list[tuple[str, str]]) -> np.ndarray:
        """For each (text, context), the unit vector that the model's last layer reads."""
        rows = make_rows([text for text, _ in pairs], [""] * len(pairs), context=[c for _, c in pairs])
        found = self._model.represent(rows)
        return found / np.linalg.norm(found, axis=1, keepdims=True)


def remembered(kind: type, method: str, source: str, texts: list[Any]) -> np.ndarray:
    """A model's value for each text. The last call's are kept, since a study audits many versions of the same rows."""
    model, known = _last.get(method, ("", {}))
    known = known if model == (identity := identity_of(source)) else {}
    if new := [text for text in dict.fromkeys(texts) if text not in known]:
        known = known | dict(zip(new, getattr(kind(source), method)(new), strict=True))
    found = np.array([known[text] for text in texts])
    _last[method] = identity, dict(zip(texts, found, strict=True))
    return found
