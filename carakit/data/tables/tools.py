"""What each annotation tool and benchmark calls its columns. Every name here is a pattern over `column_key`s."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

# Best first. Two columns that fit the same pattern are not obvious.
TEXT = (
    "text",
    "(sentence|tweet|review|comment|message|utterance|document)s?|body|content|description|question|headline"
    "|(?!label|.*context).{0,12}text[eo]?|tekst|текст|文本|テキスト",
)
LABEL = (
    "goldlabel",
    "labels?",
    "sentiment|polarity|target|intent|topic|tag|.{0,12}(label|class|category)"
    "|klasse|classe|clase|kategorie|cat[eé]gor[ií][ae]|etiqueta|[eé]tiquette|метка|标签|ラベル",
)
PAIRS = {"hypothesis": "premise", "sentence2": "sentence1", "question2": "question1", "text2": "text1"}
PAIRS |= {"textb": "texta", "sentenceb": "sentencea", "sentence": "question", "text": "context"}
PAIRS |= {"#2string": "#1string"}


@dataclass(frozen=True)
class Tool:
    marks: tuple[str, ...] = ()
    """A table that has all these columns is the tool's."""
    text: tuple[str, ...] = ()
    label: tuple[str, ...] = ()
    """Tried before the usual names."""
    inputs: str = "{}"
    answers: str = "{}"
    """How the tool dresses the names that its user gave to the texts and to the questions."""
    annotator: tuple[str, ...] = ()
    item: tuple[str, ...] = ()
    verdict: tuple[str, ...] = ()
    """In these three, {} is the label's column."""
    refused: tuple[str, ...] = ()
    """The verdicts that mean that a row's label does not hold."""
    spare: str = "(?!)"
    """The first of the columns that the tool leaves off the end of its rows."""
    lists: bool = False
    """Whether a row lists several annotators' labels."""

    def guesses(self, role: str) -> list[str]:
        """The patterns for "text" or "label", best first."""
        own, dress, usual = (self.text, self.inputs, TEXT) if role == "text" else (self.label, self.answers, LABEL)
        dressed = [dress.format(f"(?:{pattern})") for pattern in (*usual, ".+")] if dress != "{}" else []
        return [*own, *dressed, *usual]


_STUDIO_OWN = "id|annotator|annotationid|createdat|updatedat|leadtime|agreement"
TOOLS = {
    "Mechanical Turk": Tool(
        (r"input\..+", r"answer\..+"),
        text=TEXT[:1],
        label=LABEL[:2],
        inputs=r"input\.{}",
        answers=r"answer\.{}",
        annotator=("workerid",),
        item=("hitid",),
        verdict=("assignmentstatus",),
        refused=("rejected",),
        spare="approve",
    ),
    "Label Studio": Tool(
        ("completedby", "wascancelled"),
        inputs=r"data\.{}",
        answers=r"result\.{}",
        annotator=("completedby",),
        item=("id",),
        verdict=("wascancelled",),
        refused=("true",),
    ),
    "Label Studio, flat": Tool(
        ("annotator", "annotationid"),
        label=(*LABEL, f"(?!({_STUDIO_OWN})$).+"),
        annotator=("annotator",),
        item=("id",),
    ),
    "Argilla": Tool(
        (r".+\.responses",),
        text=(*TEXT, "(?!(id|status|serverid|externalid|insertedat|updatedat|metadata)$)[^.]+"),
        answers=r"{}\.responses",
        annotator=(r"{}\.users",),
        item=("id", "externalid"),
        verdict=(r"{}\.status",),
        refused=("discarded", "draft"),
        lists=True,
    ),
    "Argilla 1": Tool(
        ("annotation", "annotationagent"),
        label=("annotation",),
        annotator=("annotationagent",),
        item=("id",),
        verdict=("status",),
        refused=("discarded",),
    ),
    "doccano": Tool(("id", "text", "label", "comments"), item=("id",)),
    "doccano 1.4": Tool(("id", "data", "label"), text=(*TEXT, "data"), item=("id",)),
    "Prodigy": Tool(
        ("answer",),
        label=("accept",),
        annotator=("annotatorid", "sessionid"),
        item=("inputhash",),
        verdict=("answer",),
        refused=("reject", "ignore"),
    ),
    "SNLI and MNLI": Tool(("goldlabel", "sentence1parse"), spare="label[1-5]"),
    "QQP": Tool(("qid1", "qid2", "isduplicate"), label=("isduplicate",)),
    "MRPC": Tool(("quality", "#1string"), label=("quality",)),
}


def tool_of(keys: Sequence[str]) -> Tool:
    """The tool that wrote a header. Anyone's own table gets one that knows only the usual names."""
    for tool in TOOLS.values():
        if all(any(re.fullmatch(mark, key) for key in keys) for mark in tool.marks):
            return tool
    return Tool()
