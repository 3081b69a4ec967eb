"""Random tables come back as they were written, and damaged files raise only carakit's errors."""

import csv
import gzip
import io
import json

import pandas as pd
import pytest
from datasets import Dataset
from hypothesis import given, settings
from hypothesis import strategies as st

from carakit.data.rows import check, label_names
from carakit.data.tables.reader import read
from carakit.errors import CarakitError

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)

AWKWARD = ["n/a", "null", "007", "1.0", "NaN", '"', '""', ",", ";", "|", " ", "\n", "'", "\\", "=A1", "é", "€", "’"]
WORDS = ["late", "Refund", "straße", "привет", "配送", "مرحبا", "🙂", "\u2028", "\x85"]
CLASSES = ["billing", "Bug report", "none", "2", "отказ", "a,b", "<script>"]


@st.composite
def tables(draw, pieces=(*AWKWARD, *WORDS, "\r\n", "\r", "\x0c", "\x00"), classes=CLASSES):
    """A frame with its columns in any order, one of them unwanted."""
    texts = st.lists(st.sampled_from(pieces), min_size=1, max_size=6).map("".join).filter(str.strip)
    columns = draw(st.permutations(["text", "label", "id", *["context"] * draw(st.booleans())]))
    row = st.fixed_dictionaries({name: st.sampled_from(classes) if name == "label" else texts for name in columns})
    return pd.DataFrame(draw(st.lists(row, min_size=1, max_size=6)), columns=columns)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("tables") / "rows"


def assert_same(rows, frame):
    got = rows.to_dict()
    got["label"] = [label_names(rows)[number] for number in got["label"]]
    assert got == frame.drop(columns="id").to_dict("list")


def delimited(frame, delimiter=",", ending="\n", quoting=csv.QUOTE_MINIMAL):
    def line(cells):
        # The writer quotes only the line breaks that are in its own line ending.
        csv.writer(out := io.StringIO(), delimiter=delimiter, quoting=quoting).writerow(cells)
        return out.getvalue().removesuffix("\r\n") + ending

    return "".join(map(line, [frame.columns, *frame.to_numpy()]))


@settings(seeded, max_examples=250)
@given(
    frame=tables(),
    delimiter=st.sampled_from(",;\t|"),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    title=st.sampled_from(["", "Tickets, week 3\n\n"]),
    pack=st.sampled_from([bytes, gzip.compress]),
)
def test_delimited_files(path, frame, delimiter, ending, quoting, encoding, title, pack):
    path.write_bytes(pack((title + delimited(frame, delimiter, ending, quoting)).encode(encoding)))
    assert_same(read(path), frame)


@seeded
@given(tables([*AWKWARD, "straße", "late"], ["billing", "réclamation"]))
def test_windows_1252(path, frame):
    path.write_bytes(delimited(frame, ";", "\r\n").encode("cp1252"))
    assert_same(read(path), frame)


@seeded
@given(tables(['"wait', 'go"', " ", ", ", *WORDS]))
def test_tabs_without_quoting(path, frame):
    frame["id"] = 'a 12" pipe'
    frame["gold_label"], frame["sentence1_parse"] = frame["label"], "(ROOT)"
    path.write_bytes("".join("\t".join(row) + "\n" for row in [frame.columns, *frame.to_numpy()]).encode())
    assert_same(read(path), frame.drop(columns=["gold_label", "sentence1_parse"]))


@seeded
@given(tables(), st.sampled_from(["lines", "records", "columns", "split"]), st.booleans())
def test_json(path, frame, shape, escaped):
    if shape == "lines":
        text = "\n".join(json.dumps(row, ensure_ascii=escaped) for row in frame.to_dict("records"))
    else:
        text = frame.to_json(orient=shape, force_ascii=escaped, indent=int(escaped))
    path.write_bytes(text.encode())
    assert_same(read(path), frame)


@seeded
@given(tables())
def test_parquet_frames_and_datasets(path, frame):
    frame.to_parquet(path)
    for source in (path, frame, Dataset.from_pandas(frame)):
        assert_same(read(source), frame)


@settings(seeded, max_examples=40)
@given(tables([*AWKWARD, *WORDS]), st.integers(0, 2))
def test_excel(path, frame, offset):
    frame.to_excel(path.with_suffix(".xlsx"), index=False, startrow=offset, startcol=offset)
    assert_same(read(path.with_suffix(".xlsx")), frame)


@pytest.fixture(scope="module")
def sound_files():
    frame = pd.DataFrame({"text": ['a "b", c', "é\nf", "g"], "label": ["x", "y", "x"]})
    frame.to_excel(excel := io.BytesIO())
    texts = [frame.to_csv(), frame.to_csv(sep="\t"), frame.to_json(), frame.to_json(orient="records", lines=True)]
    return [*map(str.encode, texts), gzip.compress(texts[0].encode(), mtime=0), frame.to_parquet(), excel.getvalue()]


@settings(seeded, max_examples=300)
@given(st.integers(0, 6), st.integers(0, 999), st.integers(0, 3), st.binary(max_size=3))
def test_damage_gives_usable_rows_or_an_error_that_names_the_file(path, sound_files, kind, where, lost, gained):
    data = sound_files[kind]
    at = len(data) * where // 1000
    path.write_bytes(data[:at] + gained + data[at + lost :])
    try:
        check(read(path))
    except CarakitError as error:
        assert str(path) in str(error)
