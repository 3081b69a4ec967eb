import json
import random

import pytest

import carakit as ck
from carakit.bias.quality import loops
from carakit.data.text import tokenise


@pytest.mark.parametrize(
    ("written", "normal"),
    [
        ("It DOESN'T work , does it ?", "it doesn't work, does it?"),
        ("it does n't work , and we ca n't fix it .", "it doesn't work, and we can't fix it."),
        ("the film 's plot -LRB- such as it is -RRB-", "the film's plot (such as it is)"),
        ("a ``bold'' and “odd”\tchoice…", 'a "bold" and "odd" choice...'),
        ("$ 1,000.50 at 3:30 , or 10 %", "$1,000.50 at 3:30, or 10%"),
        ("a ` fresh ' look at the ' 70s", "a 'fresh' look at the '70s"),
        ("the kids ' table", "the kids' table"),
        ("See HTTP://t.co/AbC9 , or ( www.X.org/a?b=1&c=2 ) .", "see HTTP://t.co/AbC9, or (www.X.org/a?b=1&c=2)."),
        ("Tom &amp; Jerry don&#39;t &gt;&gt; Caf&eacute;", "tom &amp; jerry don&#39;t &gt; &gt; caf&eacute;"),
        ("awww.So R & D ; 看http://a.cn/B很好", "awww.so r & d; 看 http://a.cn/B 很好"),
        ("Ça, c’est   naïve", "ça, c'est naïve"),
        ("यह फ़िल्म अच्छी है", "यह फ़िल्म अच्छी है"),
        ("这 部电影很好。", "这部电影很好。"),
    ],
)
def test_every_spelling_reaches_one_form(written, normal):
    assert ck.normalise(written) == normal


def test_scripts_without_spaces_get_a_token_a_character():
    assert tokenise("很好 ok") == ["很", "好", "ok"]


def test_normalising_twice_changes_nothing():
    draw = random.Random(0)
    pieces = [*"aS1 .,'\"-()$:/\n好é👍İ", " ", " ", "n't", "'s", "'re", "``", "-lrb-", "\u0301"]
    pieces += ["http://", "www.", "&amp;", "&#39;", "&", ";"]
    for _ in range(5000):
        once = ck.normalise("".join(draw.choices(pieces, k=draw.randrange(14))))
        assert ck.normalise(once) == once


def test_a_sentence_loops_at_the_third_bigram():
    assert not loops("a movie in a movie")
    assert loops("a movie in a movie about a movie")


def test_quality_counts_distinct_and_looping_rows():
    rows = ck.make_rows(["good", "good", "so so so so", "fine"], ["a"] * 4)
    assert ck.inscription_quality(rows) == {"distinct": 0.75, "looping": 0.25}


def test_a_model_saved_in_format_1_still_splits_links(cara, victim, reviews, tmp_path):
    new, split = (
        ck.make_rows([text], ["positive"]) for text in ("http://the/plot &amp;", "http: / / the / plot & amp;")
    )
    for model, header in ((cara, "cara"), (victim, "victim"), (ck.LinearClassifier(reviews), "linear")):
        model.save(tmp_path / header)
        answer = "encode" if header == "cara" else "predict_proba"
        now = getattr(type(model).load(tmp_path / header), answer)
        about = json.loads((file := tmp_path / header / f"{header}.json").read_text())
        file.write_text(json.dumps({key: value for key, value in about.items() if key != "form"} | {"format": 1}))
        then = getattr(type(model).load(tmp_path / header), answer)
        assert then(new).tolist() == then(split).tolist() != now(new).tolist()
