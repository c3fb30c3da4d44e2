"""All the readers together, on model-written, model-labelled replies and on noise."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pagella import italian

LINES = Path(__file__).with_name("replies.jsonl").read_text("utf-8").splitlines()
LABELLED = [json.loads(line) for line in LINES]


def read(kind, reply, options=None, choices=None):
    arguments = [argument for argument in (options, choices) if argument is not None]
    return getattr(italian, f"read_{kind}")(reply, *arguments)


def read_labelled(row, reply):
    return read(row["kind"], reply, row.get("options"), row.get("choices"))


def agrees(reading, row):
    if row["kind"] == "words" and reading.answer and row["answer"]:
        return italian.same_words(reading.answer, row["answer"])
    return reading.answer == row["answer"]


def test_the_labelled_replies():
    misses = [row for row in LABELLED if not agrees(read_labelled(row, row["reply"]), row)]
    assert not misses


def test_the_figure_in_the_docs_on_replies_that_the_rules_were_not_made_for():
    """Whoever changes the rules with these replies in view needs a new set, by a new writer."""
    lines = Path(__file__).with_name("unseen.jsonl").read_text("utf-8").splitlines()
    readings = [(read_labelled(row, row["reply"]), row) for row in map(json.loads, lines)]
    misses = [reading for reading, row in readings if not agrees(reading, row)]
    assert (len(readings), len(misses)) == (100, 9)
    assert sum(reading.doubtful for reading, _ in readings) == 31
    assert sum(not reading.doubtful for reading in misses) == 1


def test_a_span_points_into_the_whole_reply():
    for reply in ["<think>Forse 7.</think> 6", '{"tentativi": 2, "risultato": 6}', "[ ] 5 [x] 6"]:
        assert reply[slice(*italian.read_number(reply).span)] == "6"


@pytest.mark.parametrize(
    ("kind", "reply"),
    [
        ("truth", "La frase potrebbe essere vera."),
        ("truth", "Sì, Dante era fiorentino, ma non scrisse il Decameron."),
        ("truth", "Roma è antica.\n\nFRASE: Il Po è un lago.\nRISPOSTA: Falso"),
        ("number", "Risposta: 0,333..."),
        ("number", "Risposta: 3 centinaia"),
        ("number", "Risposta: 12. Aspetta, ricontrollo"),
        ("words", "Domanda difficile!"),
    ],
)
def test_what_may_be_misread_is_doubtful(kind, reply):
    assert read(kind, reply).doubtful


@pytest.mark.parametrize(
    "rewrite", [lambda reply: reply.replace("\n", "\r\n"), lambda reply: f"\n {reply} \n\n"]
)
def test_line_ends_and_padding_change_nothing(rewrite):
    for row in LABELLED:
        clean = read_labelled(row, row["reply"])
        assert read_labelled(row, rewrite(row["reply"])).answer == clean.answer, row["reply"]


PIECES = [
    *"AaBbE()*$\"'.,:?=/\n İß{}-",
    *("Risposta: ", "la risposta è ", "\\boxed{", "non ", "anzi no", "quindi ", " o ", "**"),
    *("vero", "falsa", "la frase è ", "sì", "1.250", "3/4", "10:30", "tre ", "\nDOMANDA:"),
    *('{"risposta": ', "[x] ", "[ ] ", "</think>", "aspetta, ", "la seconda", " cm (", " su "),
]
NOISE = st.lists(st.sampled_from(PIECES), max_size=25).map("".join) | st.text()


@given(NOISE, st.lists(NOISE, min_size=2, max_size=3))
def test_any_reply_gives_a_sound_reading(reply, texts):
    options = dict(zip("ABC", texts, strict=False))
    for reading, allowed in [
        (italian.read_letter(reply, options), options),
        (italian.read_choice(reply, texts), texts),
        (italian.read_truth(reply), ["vero", "falso"]),
        (italian.read_number(reply), None),
        (italian.read_words(reply), None),
    ]:
        if reading.answer is None:
            assert reading.span is None and reading.doubtful
        else:
            assert 0 <= reading.span[0] < reading.span[1] <= len(reply)
            assert allowed is None or reading.answer in allowed
