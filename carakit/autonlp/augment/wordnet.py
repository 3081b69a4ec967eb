"""Synonyms and antonyms from WordNet's own database files."""

import os
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from carakit.autonlp.augment.base import MissingResource
from carakit.errors import DataError

_PARTS = ("adj", "noun", "verb", "adv")
_PLACES = ("/usr/share/wordnet", "/usr/local/WordNet-3.0/dict", "~/nltk_data/corpora/wordnet")


@dataclass(frozen=True)
class WordNet:
    synonyms: dict[str, list[str]]
    """Single words, in the commonest sense of the commonest part of speech."""
    antonyms: dict[str, set[str]]
    """In any sense, with their synonyms."""


def find_wordnet() -> Path:
    """`$WNSEARCHDIR`, which is WordNet's own variable, or a usual place."""
    for folder in map(Path, [os.environ["WNSEARCHDIR"]] if os.environ.get("WNSEARCHDIR") else _PLACES):
        if all((folder.expanduser() / f"{kind}.{part}").is_file() for kind in ("index", "data") for part in _PARTS):
            return folder.expanduser()
    raise MissingResource(
        "WordNet 3.0 was not found. Install it with `apt install wordnet-base`, "
        "or set WNSEARCHDIR to the folder that has its index.noun and data.noun"
    )


@cache
def read_wordnet(folder: Path) -> WordNet:
    commonest: dict[str, tuple[int, list[str]]] = {}
    antonyms: dict[str, set[str]] = {}
    for part in _PARTS:
        try:
            senses, opposed = {}, []
            for fields in _records(folder / f"data.{part}"):
                end = 4 + 2 * int(fields[3], 16)
                senses[fields[0]] = [re.sub(r"\(.*", "", word) for word in fields[4:end:2]]
                opposed += [(fields[0], fields[at + 1]) for at in range(end + 1, len(fields), 4) if fields[at] == "!"]
            for one, other in opposed:
                for word in senses[one]:
                    antonyms.setdefault(word, set()).update(senses.get(other, ()))
            for word, *fields in _records(folder / f"index.{part}"):
                attested, first = int(fields[-int(fields[1]) - 1]), fields[-int(fields[1])]
                if attested > commonest.get(word, (-1,))[0]:
                    commonest[word] = attested, senses[first]
        except (ValueError, LookupError, OSError) as error:
            raise DataError(f"WordNet's {part} files in {folder} are damaged ({error!r}); install it again") from None
    synonyms = {
        word: [other for other in sense if other != word and other.isalpha() and other.islower()]
        for word, (_, sense) in commonest.items()
    }
    return WordNet(synonyms, antonyms)


def _records(path: Path) -> list[list[str]]:
    """Each line's fields, up to its gloss. The licence's lines start with a space."""
    lines = path.read_text(encoding="utf-8-sig").splitlines()
    return [line.partition("|")[0].split() for line in lines if line[:1].strip()]
