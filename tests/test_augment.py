"""Each augmenter makes its own kind of change, and repeats with its seed."""

import numpy as np
import pytest
import toys

import carakit as ck
from carakit.autonlp.augment import checklist, writers
from carakit.autonlp.augment.rows import augmenter, available
from carakit.autonlp.augment.wordnet import read_wordnet
from carakit.autonlp.config import Resources
from carakit.autonlp.vectors import load_vectors

TEXT = "Maria did not like the great film in Paris , and it 's 40 minutes of dull plot ."


@pytest.fixture
def wordnet(tmp_path, monkeypatch):
    for part in ("adj", "noun", "verb", "adv"):
        for kind in ("data", "index"):
            (tmp_path / f"{kind}.{part}").write_text("  1 a licence\n")
    (tmp_path / "data.adj").write_text(
        "01 00 a 02 great 0 grand(a) 0 001 ! 02 a 0101 | very good\n02 00 a 01 awful 0 001 ! 01 a 0101 | very bad\n"
        "03 00 a 02 great 0 big 0 000 | large\n"
    )
    (tmp_path / "index.adj").write_text("great a 2 1 ! 2 2 01 03\nawful a 1 1 ! 1 1 02\n")
    monkeypatch.setenv("WNSEARCHDIR", str(tmp_path))
    return tmp_path


@pytest.fixture
def resources(tmp_path, wordnet):
    lines = ["great 1 0 0", "superb 1 .1 0", "awful 1 0 .1", "greatest 1 0 0", "ungreat 1 0 0", "table 0 1 0"]
    (tmp_path / "vectors.txt").write_text("\n".join(lines))
    return Resources(vectors=str(tmp_path / "vectors.txt"), share=0.3)


def test_checklist_changes_forms_names_places_and_numbers():
    words = augmenter("checklist")([TEXT])[0].split()
    assert (
        " ".join(words[1:7] + words[8:12] + words[13:])
        == "didn't like the great film in , and it is minutes of dull plot ."
    )
    assert words[0] in set(checklist._LISTS["PER"]) - {"Maria"}
    assert words[7] in set(checklist._LISTS["LOC"]) - {"Paris"}
    assert 0 < abs(int(words[12]) - 40) <= 8
    assert augmenter("checklist")(["It 's been 3.5 days", "We wo n't"]) == ["It 's been 3.5 days", "We will not"]
    assert augmenter("checklist")(["There is n't one"]) == ["There is not one"]


@pytest.mark.parametrize(("name", "word"), [("wordnet", "grand"), ("embedding", "superb")])
def test_a_swap_takes_a_synonym_and_never_an_opposite(resources, name, word):
    assert {augmenter(name, resources)([TEXT], seed)[0] for seed in range(12)} == {TEXT.replace("great", word)}


def test_shuffle_keeps_the_words_and_counterfactual_the_text():
    (shuffled,) = augmenter("shuffle")([TEXT])
    assert shuffled != TEXT
    assert sorted(shuffled.split()) == sorted(TEXT.split())
    assert {augmenter("counterfactual")(["a."], seed, ["b."])[0] for seed in range(12)} == {"a. b.", "b. a."}


@pytest.mark.parametrize("name", ["checklist", "shuffle", "counterfactual"])
def test_a_seed_repeats_whatever_the_other_texts(name):
    own, others = augmenter(name), list("abcdefgh")
    assert own([TEXT], 3, others)[0] == own(["one more text", TEXT], 3, others)[1]
    assert len({own([TEXT], seed, others)[0] for seed in range(6)}) > 1


@pytest.mark.parametrize(("name", "kind"), [("backtranslation", "marian"), ("pegasus", "pegasus")])
def test_marian_and_pegasus_run_as_tiny_models(tmp_path, name, kind):
    writer = {"model": toys.save_writer(tmp_path, kind)}
    own = augmenter(name, Resources(translate=writer, translate_back=writer, pegasus=writer))
    texts = ["the film is great. the plot is dull today.", "bad."]
    made = own(texts, 1)
    assert made[0] != texts[0]
    assert made[1] == "bad."  # too short to rewrite
    assert own(texts, 1) == made


def test_backtranslation_goes_out_and_back_a_sentence_at_a_time(monkeypatch):
    def write(writer, texts, languages):
        return [[f"{writer.model[-5:]} {language}({text})"] for text, language in zip(texts, languages, strict=True)]

    monkeypatch.setattr(writers, "write", write)
    (made,) = augmenter("backtranslation", Resources(languages=["German"]))(["A b c. D e f!"])
    assert made == "-base German(small German(A b c.)) -base German(small German(D e f!))"


def test_a_writer_reads_tokenised_text_closed_up_and_its_copy_is_spaced_again(monkeypatch):
    read = []
    monkeypatch.setattr(
        writers, "write", lambda _, texts, *rest: [["No, it isn't 3.5."] for _ in map(read.append, texts)]
    )
    made = augmenter("pegasus")(["They 're not here , sadly .", "Who's here, then?"])
    assert read == ["They're not here, sadly.", "Who's here, then?"]
    assert made == ["No , it is n't 3.5 .", "No, it isn't 3.5."]


def test_parrot_drops_candidates_that_drift_and_a_stand_in_has_its_own_name(monkeypatch):
    offered = ["the dog never moves outside", "this film is really very good", "the film is very good."]
    monkeypatch.setattr(writers, "write", lambda *_: [offered])
    parrot = augmenter("parrot")
    assert {parrot(["The film is very good."], seed)[0] for seed in range(3)} == {offered[1]}
    assert parrot.title == "filtered paraphrase by flan-t5-base"
    assert augmenter("parrot", Resources(parrot={"model": "x/parrot_paraphraser_on_T5"})).title == "parrot"


def test_augment_combines_on_the_rare_class_and_caches(tmp_path, monkeypatch):
    rows = ck.make_rows([f"text number {n} is here" for n in range(2, 12)], ["rare"] * 2 + ["common"] * 8)
    made = ck.augment(rows, ["shuffle", "checklist"], cache=tmp_path)
    assert made["source"][:] == [*range(10), 0, 1, 0, 1]
    assert made["text"][:10] == rows["text"][:]
    assert len(ck.augment(rows, ["duplicate"], classes=["common"])) == 18
    monkeypatch.setattr(checklist.CheckList, "__call__", None)
    assert ck.augment(rows, ["shuffle", "checklist"], cache=tmp_path)["text"][:] == made["text"][:]
    with pytest.raises(ck.SettingsError, match="did you mean 'shuffle'"):
        ck.augment(rows, ["shufle"])


def test_a_missing_resource_leaves_its_augmenter_out_and_says_how_to_get_it(tmp_path, monkeypatch):
    monkeypatch.setenv("WNSEARCHDIR", str(tmp_path))
    found, notes = available(["wordnet", "shuffle"], Resources())
    assert [each.name for each in found] == ["shuffle"]
    assert "wordnet is left out" in notes[0]
    assert "apt install wordnet-base" in notes[0]


def test_damaged_resources_are_named(wordnet):
    (wordnet / "index.adj").write_text("great a 1 0 1 1 99\n")
    with pytest.raises(ck.DataError, match=r"adj files .* are damaged"):
        read_wordnet(wordnet)
    (wordnet / "vectors.txt").write_text("a 1 2 3\nb 1 2\n")
    with pytest.raises(ck.DataError, match="line 2"):
        load_vectors(str(wordnet / "vectors.txt"))


def test_a_models_embeddings_serve_as_word_vectors(bert):
    vectors = load_vectors(bert)
    assert {"film", "great"} <= vectors.numbers.keys()
    assert "[pad]" not in vectors.numbers
    np.testing.assert_allclose(vectors.table.mean(0), 0, atol=1e-6)
