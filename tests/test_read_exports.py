"""Exports as annotation tools and benchmarks write them, and files that are small but expand."""

import json
import subprocess
import sys
import warnings
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from datasets import Dataset

import carakit as ck
from carakit.data.rows import column, label_names

FAULTS = Path(__file__).parent / "faults"
TEXTS = ["The parcel came early.", "The lid was cracked.", "Setup took a minute.", "It stopped after a week."]
FOUR = list(zip(TEXTS, ["positive", "negative"] * 2, strict=True))
VOTES = [("fine", "pos", "ann", "1"), ("fine", "neg", "bo", "1"), ("poor", "neg", "bo", "2")]

pytestmark = pytest.mark.filterwarnings("ignore:.*left out")


def cells(rows, *more):
    names = [label_names(rows)[number] for number in column(rows, "label")]
    return list(zip(column(rows, "text"), names, *(column(rows, name) for name in more), strict=True))


@pytest.fixture
def saved(tmp_path):
    def save(content, name="export"):
        (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
        return tmp_path / name

    return save


def resavings(path, folder):
    """The file as pandas reads it, and as it then writes it."""
    frame = pd.read_csv(path) if path.suffix == ".csv" else pd.read_json(path, lines=path.suffix == ".jsonl")
    frame.to_parquet(folder / "again.parquet")
    frame.to_json(folder / "again.json", orient="records", indent=2)
    frame.to_csv(folder / "again.csv", sep=";", encoding="utf-8-sig")
    frame.to_excel(folder / "again.xlsx", index=False)
    return [path, frame, Dataset.from_pandas(frame), *folder.glob("again.*")]


@pytest.mark.parametrize(
    ("name", "ids"),
    [
        ("mturk.csv", {"annotator": ["W0"] * 4, "item": ["H0", "H1", "H2", "H3"]}),
        ("mturk_short_rows.csv", {"annotator": ["W0"] * 4, "item": ["H0", "H1", "H2", "H3"]}),
        ("prodigy.jsonl", {"item": list("0123")}),
        ("doccano.jsonl", {"item": list("0123")}),
        ("label_studio.json", {"annotator": ["1"] * 4, "item": list("0123")}),
    ],
)
def test_an_export_gives_its_texts_labels_and_ids_however_it_is_resaved(name, ids, tmp_path):
    for source in resavings(FAULTS / name, tmp_path):
        if name == "label_studio.json" and str(source).endswith((".csv", ".xlsx")):
            with pytest.raises(ck.DataError, match=r"found no text column\. The columns are 'id', 'data'"):
                ck.read(source)  # A spreadsheet cannot hold nested objects.
            continue
        rows = ck.read(source)
        assert cells(rows) == FOUR, source
        assert {role: column(rows, role) for role in ("annotator", "item") if role in rows.column_names} == ids


@pytest.mark.parametrize("label", ["Answer.sentiment.label", "sentiment.label"])
def test_a_named_label_does_not_make_the_instructions_the_text(label):
    assert cells(ck.read(FAULTS / "mturk.csv", label=label)) == FOUR


def test_a_column_that_never_varies_is_not_the_text(saved):
    assert cells(ck.read(saved("description,sentence,label\nRate it,a,x\nRate it,b,y\n"))) == [("a", "x"), ("b", "y")]
    with pytest.raises(ck.DataError, match="no text column whose cells differ"):
        ck.read(saved("description,remark,label\nRate it,a,x\nRate it,b,y\n"))
    assert cells(ck.read(saved("id,text,label\n1,a,x\n2,a,y\n"))) == [("a", "x"), ("a", "y")]


def test_rejected_work_is_left_out_with_a_warning(saved):
    text = (
        "WorkerId,AssignmentStatus,Input.premise,Input.hypothesis,Answer.fit\nw,Approved,p,h,yes\nv,Rejected,p,h,no\n"
    )
    with pytest.warns(UserWarning, match=r"1 row rejected.*line 3"):
        assert cells(ck.read(saved(text)), "context", "annotator") == [("h", "yes", "p", "w")]


def test_prodigy_choices_and_verdicts(saved):
    tasks = [
        {"text": t, "accept": [label], "answer": "accept", "_input_hash": int(item), "_annotator_id": who}
        for t, label, who, item in VOTES
    ]
    tasks += [tasks[0] | {"accept": []}, tasks[0] | {"answer": "ignore"}]
    assert cells(ck.read(saved("\n".join(map(json.dumps, tasks)))), "annotator", "item") == VOTES
    verdicts = [label for _, label in cells(ck.read(FAULTS / "prodigy.jsonl", label="answer"))]
    assert verdicts == ["accept"] * 4 + ["reject"]


def test_label_studio_gives_a_row_an_annotation(saved):
    def vote(who, choice, **more):
        return {"completed_by": who, "result": [{"from_name": "mood", "value": {"choices": [choice]}}], **more}

    tasks = [
        {"id": 1, "data": {"body": "fine", "label": "old"}, "annotations": [vote("ann", "pos"), vote("bo", "neg")]},
        {"id": 2, "data": {"body": "poor"}, "annotations": [vote({"id": 7, "email": "bo"}, "neg")]},
        {"id": 3, "data": {"body": "skipped"}, "annotations": [vote("bo", "pos", was_cancelled=True)]},
        {"id": 4, "data": {"body": "not yet"}, "annotations": []},
    ]
    assert cells(ck.read(saved(tasks)), "annotator", "item") == VOTES
    assert cells(ck.read(saved(tasks[0]), label="mood"), "annotator", "item") == VOTES[:2]
    flat = "text,mood,annotator,id,annotation_id,lead_time\n" + "".join(",".join(row) + ",9,1.5\n" for row in VOTES)
    assert cells(ck.read(saved(flat)), "annotator", "item") == VOTES


def test_argilla_gives_a_row_a_response(saved, tmp_path):
    answers = [[("pos", "ann", "submitted"), ("neg", "bo", "submitted")], [("neg", "bo", "submitted")], []]
    answers[1].append(("pos", "cy", "discarded"))
    nested, flat, first = [], [], []
    for item, (text, own) in enumerate(zip(["fine", "poor", "not yet"], answers, strict=True), 1):
        responses = [dict(zip(["value", "user_id", "status"], each, strict=True)) for each in own]
        nested.append({"id": str(item), "fields": {"text": text}, "responses": {"mood": responses} if own else {}})
        first.append({"external_id": str(item), "text": text, "mood": responses})
        lists = {f"mood.responses{end}": [e[n] for e in own] for n, end in enumerate(["", ".users", ".status"])}
        flat.append({"id": str(item), "status": "pending", "text": text, "mood.suggestion": "pos", **lists})
    for source in [saved(nested, "nested"), saved(first, "first"), *resavings(saved(flat, "flat.json"), tmp_path)]:
        assert cells(ck.read(source), "annotator", "item") == VOTES, source


def test_older_doccano_exports(saved):
    assert cells(ck.read(saved([{"id": 1, "data": "fine", "label": ["pos"]}])), "item") == [("fine", "pos", "1")]
    old = [{"id": 1, "text": "fine", "annotations": [{"label": 3, "user": 1}, {"label": 4, "user": 2}]}]
    assert cells(ck.read(saved(old)), "annotator") == [("fine", "3", "1"), ("fine", "4", "2")]


def test_several_labels_on_one_row_are_refused(saved):
    for content in ([{"text": "a", "label": ["x", "y"]}], "__label__x __label__y a\n"):
        with pytest.raises(ck.DataError, match=r"1: the label is a list"):
            ck.read(saved(content))


def test_fasttext(saved):
    assert cells(ck.read(FAULTS / "fasttext.txt")) == FOUR
    assert cells(ck.read(saved('a, "b"\t__label__x\r\n\r\nc __label__y'))) == [('a, "b"', "x"), ("c", "y")]


def test_columns_by_number(saved, tmp_path):
    frame = pd.DataFrame(FOUR)
    frame.to_excel(tmp_path / "bare.xlsx", header=False, index=False)
    named = frame.to_csv(index=False, header=["text", "label"])
    for source in (FAULTS / "headerless.tsv", tmp_path / "bare.xlsx", saved(named, "a"), saved(frame.to_csv(), "b")):
        assert cells(ck.read(source, text=0, label=1)) == FOUR, source
    assert cells(ck.read(saved("1,good,2\n2,bad,1\n"), text=1, label=2)) == [("good", "2"), ("bad", "1")]
    assert cells(ck.read(saved('"a b"\t"x"\n"c"\t"y"\n'), text=0, label=1)) == [("a b", "x"), ("c", "y")]
    with pytest.raises(ck.DataError, match="numbers count from 0"):
        ck.read(FAULTS / "headerless.tsv", text=1, label=2)


def test_row_names_from_r(saved):
    expected = [("good film", "pos"), ("bad film", "neg"), ("fine film", "pos")]
    assert cells(ck.read(FAULTS / "r_row_names.tsv")) == expected
    assert cells(ck.read(saved('"text" "label"\n"1" "so \\"good\\"" 1\n"2" "bad" 0\n'))) == [
        ('so "good"', "1"),
        ("bad", "0"),
    ]
    assert cells(ck.read(saved((FAULTS / "r_row_names.tsv").read_text().replace("\n", "\t\n")))) == expected
    with pytest.raises(ck.DataError, match="line 2: 3 fields"):
        ck.read(saved("text,label\nwell,good,pos\nno,bad,neg\n"))


def test_ragged_glue_files(saved):
    snli = "index\tsentence1_parse\tsentence1\tsentence2\tlabel1\tgold_label\n"
    snli += "0\t()\tp\th\tno\tyes\n1\t()\tq\ti\ta\tb\tc\tno\n"
    assert cells(ck.read(saved(snli)), "context") == [("h", "yes", "p"), ("i", "no", "q")]
    qqp = (
        'id\tqid1\tqid2\tquestion1\tquestion2\tis_duplicate\n0\t1\t2\ta\tb\t1\n1\t3\t4\t"c\nd\te\t0\n2\t5\t6\tf\tg\t0\n'
    )
    with pytest.warns(UserWarning, match="2 pieces of rows"):
        assert cells(ck.read(saved(qqp)), "context") == [("b", "1", "a"), ("g", "0", "f")]


def test_ruled_tables(saved):
    assert cells(ck.read(FAULTS / "markdown_table.csv")) == [("good", "pos"), ("bad", "neg")]
    assert cells(ck.read(saved('# Votes\n\ntext | label\n:--|--:\n"a" \\| b, c | x\n'))) == [('"a" | b, c', "x")]
    assert cells(ck.read(saved("text,label\n----,-----\na,x\n"))) == [("a", "x")]
    inside = "| a | b |\n|---|---|\n| 1 | 2 |"
    assert cells(ck.read(saved(f'text,label\n"{inside}",x\n'))) == [(inside, "x")]


def test_files_that_expand_are_measured_first(tmp_path):
    text = pa.DictionaryArray.from_arrays([0] * 500, ["x" * 10_000_000])
    pq.write_table(
        pa.table({"text": text, "label": ["a"] * 500}),
        tmp_path / "long.parquet",
        store_schema=False,
        dictionary_pagesize_limit=10**8,
    )
    script = f"""
import carakit as ck, pyarrow as pa
for path in {[str(FAULTS / "expands_5GB.parquet"), str(tmp_path / "long.parquet")]}:
    try:
        ck.read(path)
    except ck.DataError as error:
        print("limit" in str(error), pa.default_memory_pool().max_memory() < 2e8)
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "True True\n" * 2


@pytest.mark.parametrize("name", ["far_cell.xlsx", "formatted_last_column.xlsx"])
def test_only_the_cells_with_values_are_laid_out(name, monkeypatch):
    monkeypatch.setattr("carakit.data.tables.excel.MAX_CELLS", 20_000)
    with warnings.catch_warnings(action="ignore"):
        assert len(ck.read(FAULTS / name)) > 1
    monkeypatch.setattr("carakit.data.tables.excel.MAX_CELLS", 3)
    with pytest.raises(ck.DataError, match="limit of 3 cells"):
        ck.read(FAULTS / name)
