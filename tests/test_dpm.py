import pytest
import toys

import carakit as ck


def test_the_splits_are_joined_on_id(tmp_path):
    rows = toys.write_dpm(tmp_path / "dpm")
    data = ck.load("dpm", root=tmp_path)
    assert {split: len(own) for split, own in data.items()} == {"train": 60, "dev": 30, "test": 3}
    found = {row["id"]: (row["text"], row["label"]) for split in ("train", "dev") for row in data[split]}
    assert found == {number: (text, grade >= 2) for number, (text, grade) in rows.items()}
    soft = {row["id"]: row["soft_label"] for split in ("train", "dev") for row in data[split]}
    assert soft == {number: grade / 4 for number, (_, grade) in rows.items()}
    assert data["test"].column_names == ["text", "id"]


def test_without_the_files_the_error_gives_the_form(tmp_path):
    with pytest.raises(ck.DataError, match=r"research only.*forms\.gle"):
        ck.load("dpm", root=tmp_path)


@pytest.mark.parametrize(
    ("name", "added", "message"),
    [
        ("dontpatronizeme_pcl.tsv", "91\t@@1\ttoy\tgb\ttext\t5\n", "line 95: expected"),
        ("dontpatronizeme_pcl.tsv", "91\t@@1\ttoy\tgb\ttext\t0\n", "neither id file"),
        ("task4_test.tsv", "a title\t\t\t\t\n", "line 4: expected"),
        ("task4_test.tsv", 't_3\t@@2\ttoy\tgb\t"unclosed\nt_4\t@@2\ttoy\tgb\ttext\n', "cannot be read"),
        ("dev_semeval_parids-labels.csv", "2,x\n", "listed twice"),
        ("dev_semeval_parids-labels.csv", "999,x\n", "is not in"),
    ],
)
def test_a_broken_file_is_named(tmp_path, name, added, message):
    toys.write_dpm(tmp_path / "dpm")
    with (tmp_path / "dpm" / name).open("a") as file:
        file.write(added)
    with pytest.raises(ck.DataError, match=message):
        ck.load("dpm", root=tmp_path)


def test_the_official_files(real_data):
    data = ck.load("dpm", root=real_data)
    assert [(len(data[split]), sum(data[split]["label"])) for split in ("train", "dev")] == [(8375, 794), (2094, 199)]
    assert len(data["test"]) == 3832
