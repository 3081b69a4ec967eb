import gzip
import threading
from collections import Counter
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import datasets
import pandas as pd
import pytest
import toys

import carakit as ck
from carakit.data.rows import checksum, sample
from carakit.data.sources import SOURCES

GOOD = '{"text": "Fine .", "label": "positive"}\n{"text": "n/a", "label": "negative"}\n'


def named(rows):
    return rows.features["label"].int2str(rows["label"][:])


def provide(root, content, suffix=".jsonl"):
    (root / "sst2").mkdir()
    for split in ("train", "dev"):
        (root / "sst2" / f"{split}{suffix}").write_bytes(content)


@pytest.fixture
def public(tmp_path, monkeypatch):
    """A folder that a local server offers in place of every dataset's public source."""
    folder = tmp_path / "public"
    folder.mkdir()
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    for name in ("sst2", "yelp", "snli", "mnli"):
        monkeypatch.setitem(SOURCES, name, replace(SOURCES[name], url=f"http://127.0.0.1:{server.server_port}"))
    monkeypatch.setattr(datasets.config, "DOWNLOADED_DATASETS_PATH", tmp_path / "cache")
    monkeypatch.setenv("CARAKIT_DATA", str(tmp_path / "raw"))
    yield folder
    server.shutdown()
    server.server_close()


def test_the_bundled_reviews_are_whole_and_their_splits_are_disjoint():
    data = ck.load("reviews")
    assert {split: len(rows) for split, rows in data.items()} == {"train": 8072, "dev": 1000, "test": 1000}
    assert Counter(label for rows in data.values() for label in named(rows)) == {"positive": 4996, "negative": 5076}
    train, dev, test = (set(rows["text"]) for rows in data.values())
    assert not (train & dev or train & test or dev & test)
    published = ck.load("reviews", normalise=False)["dev"]["text"][:]
    assert data["dev"]["text"][:] == [ck.normalise(text) for text in published] != published


@pytest.mark.parametrize(
    "content",
    [
        GOOD.encode(),
        GOOD.encode("utf-8-sig"),
        GOOD.encode("utf-16"),
        GOOD.replace("\n", "\r\n\r\n").encode(),
        GOOD.replace("positive", " Positive").encode(),
        gzip.compress(GOOD.encode(), mtime=0),
    ],
    ids=["plain", "bom", "utf-16", "crlf", "label case", "gzip"],
)
def test_local_files_as_people_save_them(tmp_path, content):
    provide(tmp_path, content)
    rows = ck.load("sst2", root=tmp_path, normalise=False)["train"]
    assert (rows["text"][:], named(rows)) == (["Fine .", "n/a"], ["positive", "negative"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (GOOD + '{"text": "cut', "line 3: not valid JSON"),
        (GOOD + '{"text": "x", "label": "postive"}', "line 3: unknown label 'postive'"),
        (GOOD + '{"text": "x", "label": 1}', "line 3: unknown label '1'"),
        (GOOD + '{"sentence": "x", "label": "positive"}', "line 3: each row must have a text"),
        (GOOD + '{"text": [7], "label": "positive"}', "line 3: each row must have a text"),
        ("", "is empty"),
        (gzip.compress(GOOD.encode(), mtime=0)[:-12], "cannot be read"),
    ],
)
def test_a_broken_file_is_named(tmp_path, content, message):
    provide(tmp_path, content if isinstance(content, bytes) else content.encode())
    with pytest.raises(ck.DataError, match=message) as caught:
        ck.load("sst2", root=tmp_path)
    assert "train.jsonl" in str(caught.value)


def test_unlabelled_rows_are_counted_and_are_no_class(tmp_path):
    provide(tmp_path, (GOOD + '{"text": "x", "label": "-"}\n{"text": "y", "label": -1}\n').encode())
    with pytest.warns(UserWarning, match="left out 2 rows"):
        assert named(ck.load("sst2", root=tmp_path)["train"]) == ["positive", "negative"]


def test_pairs_are_downloaded_with_their_label_names(public):
    table = pd.DataFrame({"premise": ["A dog.", "B", "C"], "hypothesis": ["No dog.", "b", "c"], "label": [2, -1, 0]})
    for split in ("train", "validation", "test"):
        table.to_parquet(public / f"{split}-00000-of-00001.parquet")
    with pytest.warns(UserWarning, match="left out 1 rows"):
        rows = ck.load("snli")["dev"]
    assert (rows["context"][0], rows["text"][0], named(rows)) == ("a dog.", "no dog.", ["contradiction", "entailment"])
    assert rows.info.description == SOURCES["snli"].url


def test_yelp_is_downloaded_a_file_a_class(public):
    for split in ("train", "dev", "test"):
        (public / f"sentiment.{split}.0").write_text("cold soup .\n")
        (public / f"sentiment.{split}.1").write_text("hot soup .\n")
    rows = ck.load("yelp")["test"]
    assert (rows["text"][:], named(rows)) == (["cold soup.", "hot soup."], ["negative", "positive"])


def test_without_a_copy_or_a_download_the_error_says_what_to_put_where(public):
    with pytest.raises(ck.DataError, match=r"Put train.jsonl.gz, dev_matched.jsonl.gz, .* in .*raw/mnli"):
        ck.load("mnli")


def test_half_a_copy_is_not_topped_up_from_elsewhere(public):
    toys.write_split(public.parent / "raw/sst2/train.jsonl.gz", toys.reviews(4))
    with pytest.raises(ck.DataError, match="has no file for dev"):
        ck.load("sst2")


def test_an_unknown_dataset_lists_the_known():
    with pytest.raises(ck.DataError, match="did you mean 'sst2'"):
        ck.load("SST-2")


def test_the_checksum_follows_texts_labels_and_order(reviews):
    changed = [reviews.shuffle(seed=0), toys.add_word(reviews), reviews.map(lambda row: {"label": 0})]
    assert len({checksum(rows) for rows in [reviews, *changed]}) == 4
    assert checksum(toys.reviews(len(reviews))) == checksum(reviews)


def test_a_sample_of_sorted_rows_has_both_classes(reviews):
    assert set(sample(reviews.sort("label"), 40)["label"]) == {0, 1}


@pytest.mark.parametrize(
    ("name", "split", "count"),
    [("sst2", "dev", 872), ("yelp", "dev", 27443), ("snli", "dev", 9842), ("mnli", "dev_matched", 9815)],
)
def test_the_real_datasets_load(real_data, name, split, count):
    rows = ck.load(name, root=real_data, normalise=False)[split]
    assert len(rows) == count
    assert set(named(rows)) == set(SOURCES[name].labels)
