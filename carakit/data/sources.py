"""What the named datasets are, and where their files are found."""

import os
from dataclasses import dataclass
from pathlib import Path

from carakit.errors import DataError
from carakit.settings import unknown

BUNDLED = Path(__file__).parent / "reviews" / "reviews.tsv"
SENTIMENT = ("negative", "positive")
NLI = ("entailment", "neutral", "contradiction")
DPM_PARAGRAPHS, DPM_TEST = "dontpatronizeme_pcl.tsv", "task4_test.tsv"
DPM_IDS = {"train": "train_semeval_parids-labels.csv", "dev": "dev_semeval_parids-labels.csv"}


@dataclass(frozen=True)
class Split:
    official_rows: int
    """Labelled rows in the complete split. Results on any other count are marked."""
    files: tuple[str, ...] = ()
    """Under the source's URL: Parquet shards, or one text file a class. None if it has no labels there."""


@dataclass(frozen=True)
class Source:
    labels: tuple[str, ...]
    """In the order in which the public files number them."""
    splits: dict[str, Split]
    url: str = ""
    """A folder at a pinned revision."""
    pairs: bool = False
    columns: tuple[str, ...] = ()
    """Of its Parquet files: the context if it has one, the text and the label. Empty for a text file a class."""


def _parquet(rows: int, stem: str) -> Split:
    return Split(rows, (f"{stem}-00000-of-00001.parquet",))


def _by_class(rows: int, split: str) -> Split:
    return Split(rows, (f"sentiment.{split}.0", f"sentiment.{split}.1"))


_HUB = "https://huggingface.co/datasets"
_GLUE = f"{_HUB}/nyu-mll/glue/resolve/bcdcba79d07bc864c1c254ccfcedcce55bcc9a8c"
SOURCES = {
    "reviews": Source(SENTIMENT, {"train": Split(8072), "dev": Split(1000), "test": Split(1000)}),
    "sst2": Source(
        SENTIMENT,
        {"train": _parquet(67349, "train"), "dev": _parquet(872, "validation"), "test": Split(1821)},
        f"{_GLUE}/sst2",
        columns=("sentence", "label"),
    ),
    "yelp": Source(
        SENTIMENT,
        {"train": _by_class(444101, "train"), "dev": _by_class(63483, "dev"), "test": _by_class(126670, "test")},
        "https://raw.githubusercontent.com/shentianxiao/language-style-transfer/"
        "f078a9d342705ea62b04dd3ac5926d3467c2ac63/data/yelp",
    ),
    "snli": Source(
        NLI,
        {"train": _parquet(549367, "train"), "dev": _parquet(9842, "validation"), "test": _parquet(9824, "test")},
        f"{_HUB}/stanfordnlp/snli/resolve/cdb5c3d5eed6ead6e5a341c8e56e669bb666725b/plain_text",
        pairs=True,
        columns=("premise", "hypothesis", "label"),
    ),
    "mnli": Source(
        NLI,
        {
            "train": _parquet(392702, "train"),
            "dev_matched": _parquet(9815, "validation_matched"),
            "dev_mismatched": _parquet(9832, "validation_mismatched"),
        },
        f"{_GLUE}/mnli",
        pairs=True,
        columns=("premise", "hypothesis", "label"),
    ),
}


def source_of(name: str) -> Source:
    if name not in SOURCES:
        raise DataError(unknown("dataset", name, [*SOURCES, "dpm"]))
    return SOURCES[name]


def data_root() -> Path:
    return Path(os.environ.get("CARAKIT_DATA") or "data/raw").expanduser()


def folder_of(name: str, root: str | Path | None = None) -> Path:
    """Where the user's copy of a dataset belongs: under `root`, `$CARAKIT_DATA` or data/raw."""
    return (Path(root).expanduser() if root else data_root()) / name


def local_files(name: str, root: str | Path | None = None) -> dict[str, Path]:
    """Each split's file on this machine. Empty if the dataset has to be downloaded."""
    source, folder = source_of(name), folder_of(name, root)
    if name == "reviews":
        return dict.fromkeys(source.splits, BUNDLED)
    found = {}
    for split in source.splits:
        paths = [path for path in (folder / f"{split}.jsonl.gz", folder / f"{split}.jsonl") if path.is_file()]
        if len(paths) > 1:
            raise DataError(f"both {paths[0]} and {paths[1]} exist; remove the one that is not wanted")
        if paths:
            found[split] = paths[0]
    missing = [split for split, about in source.splits.items() if about.files and split not in found]
    # A folder with anything in it is the user's copy: downloading instead would swap the data silently.
    if missing and folder.is_dir() and any(not path.name.startswith(".") for path in folder.iterdir()):
        raise DataError(f"{folder} has no file for {', '.join(missing)}. {how_to_provide(name, root)}")
    return found


def how_to_provide(name: str, root: str | Path | None = None) -> str:
    source = source_of(name)
    files = ", ".join(f"{split}.jsonl.gz" for split, about in source.splits.items() if about.files)
    keys = '"premise", "hypothesis"' if source.pairs else '"text"'
    return (
        f"Put {files} in {folder_of(name, root)}, or set CARAKIT_DATA to the folder that holds {name}/. "
        f'Each line is a JSON object with {keys} and "label" ({", ".join(source.labels)}).'
    )


def dpm_files(root: str | Path | None = None) -> list[Path]:
    """Those that are on this machine."""
    paths = [folder_of("dpm", root) / name for name in (DPM_PARAGRAPHS, *DPM_IDS.values(), DPM_TEST)]
    return [path for path in paths if path.is_file()]


def how_to_get_dpm() -> str:
    return (
        "Don't Patronize Me! is for research only, and its authors give it on request: "
        f"https://forms.gle/VN8hwbdGYkf5KHiKA. Put {DPM_PARAGRAPHS}, {', '.join(DPM_IDS.values())} and, for test "
        f"predictions, {DPM_TEST} in data/raw/dpm/ or $CARAKIT_DATA/dpm/."
    )
