import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scripted import Scripted, plan, value

from pagella import InputError
from pagella.audits.order import obstacle, rotated
from pagella.core.requests import Generated, Scored
from pagella.task.choices import inline_options, with_options
from pagella.task.items import Item, Question


def question(*options, stem="Quale?", gold="A"):
    text, spans = with_options(stem, options)
    return lettered(text, spans, gold)


def lettered(text, spans, gold):
    letters, item = tuple("ABCDEF"[: len(spans)]), Item(1, "", {}, ())
    return Question(item, "", "letter", text, " ", "", letters, gold, option_spans=spans)


def rows(count, options=4):
    """The right option is always the first, so that no accuracy comes from a balanced key."""
    texts = ["giusta", "errata uno", "errata due", "errata tre"][:options]
    return [
        {"domanda": with_options(f"Quale {n}?", texts)[0], "risposta": "A"} for n in range(count)
    ]


def right_letter(request):
    return re.search(r"(\w)\. giusta", request.prompt.text)[1]


def model(for_a, for_the_right_one):
    def script(request):
        right = right_letter(request)
        logits = (
            for_a * (c == "A") + for_the_right_one * (c == right) for c in request.continuations
        )
        return Scored(request.prompt.text, tuple(logit - 9.1 for logit in logits))

    return Scripted(script)


def test_always_answering_a_is_chance_once_averaged(table, audited):
    result = audited("order", "exam", table(rows(400)), model(3, 0))
    assert [value(result, "letter_preference", letter=letter) for letter in "ABCD"] == [1, 0, 0, 0]
    assert [value(result, "order_accuracy", rotation=k) for k in range(4)] == [1, 0, 0, 0]
    assert value(result, "order_mean_accuracy") == 0.25
    assert value(result, "order_always_right") == 0
    two_errors = 2 * (0.25 * 0.75 / 400) ** 0.5
    assert value(result, "order_debiased_accuracy") == pytest.approx(0.25, abs=two_errors)


def test_averaging_finds_knowledge_that_a_taste_for_a_hides(table, audited):
    result = audited("order", "exam", table(rows(5)), model(3, 0.1))
    assert value(result, "letter_preference", letter="A") == 1
    assert value(result, "order_debiased_accuracy") == 1


def test_a_question_has_as_many_rotations_as_options(table, audited):
    result = audited("order", "exam", table(rows(2, options=3) + rows(4)), model(0, 1))
    assert [s.estimate.n for s in result.scores if s.name == "order_accuracy"] == [6, 6, 6, 4]
    assert value(result, "order_always_right") == 1
    even = {r.slice["letter"]: r.value for r in result.references if r.name == "no preference"}
    assert even == pytest.approx({"A": 5 / 18, "B": 5 / 18, "C": 5 / 18, "D": 1 / 6})
    assert {
        letter: value(result, "letter_preference", letter=letter) for letter in even
    } == pytest.approx(even)


def test_written_answers_vote(table, audited):
    def script(request):
        return Generated("", f"Risposta: {right_letter(request).replace('D', 'A')}")

    result = audited("order", "exam", table(rows(3)), Scripted(script), method="written")
    assert value(result, "order_mean_accuracy") == 0.75
    assert value(result, "order_debiased_accuracy") == 1


def test_what_cannot_be_moved_is_left_out_and_counted(table):
    fixed = [
        {"domanda": "Quale?\nA. uno\nB. Nessuna delle precedenti", "risposta": "A"},
        {"domanda": "Due è pari.", "risposta": "V"},
    ]
    assert plan("exam", table(rows(1) + fixed), audit="order").dataset.warnings == [
        "1 row left out: an option refers to other options (row 2).",
        "1 row left out: no lettered options (row 3).",
    ]
    with pytest.raises(InputError, match="no question whose options can be moved"):
        plan("exam", table(fixed), audit="order")


@pytest.mark.parametrize(
    "option",
    [
        "nessuna delle precedenti",
        "Nessuna delle altre risposte è corretta.",
        "Nessuna delle altre è esatta",
        "Nessuno dei valori precedenti",
        "Nessuna di queste",
        "Tutte le precedenti",
        "Tutte le seguenti risposte sono giuste",
        "Sono tutte vere",
        "Entrambe",
        "Le prime due",
        "La risposta precedente, ma solo di notte",
        "A e B",
        "sia la A che la C",
        "Le risposte a) e b) sono corrette",
        "solo la B",
        "Come l'opzione A, ma più lento",
        "None of the above",
    ],
)
def test_an_option_about_other_options_stays(option):
    assert obstacle(question("uno", "due", "tre", option)) == "an option refers to other options"


@pytest.mark.parametrize(
    "option",
    [
        "Nessuno può ottenere tutto ciò che vuole",
        "una precisazione della frase precedente",
        "Vuole cacciare come tutti gli altri leoni",
        "Entro sessanta giorni dalla fine delle precedenti.",
        "Una risposta a un invito",
        "nessun valore di x",
        "a + b",
        "B",
        "La vitamina C",
    ],
)
def test_an_ordinary_option_moves(option):
    assert obstacle(question("uno", "due", "tre", option)) is None


def test_other_obstacles():
    assert "names" in obstacle(question("uno", "due", stem="Perché l'opzione B è falsa?"))
    assert "follow" in obstacle(question("uno", "due\nScegli con cura."))
    assert "gold" in obstacle(question("uno", "due", gold="C"))


def test_rotation_keeps_the_layout():
    text = "Quanto?  A) 5 ore  B) un giorno  C) mai"
    turned = rotated(lettered(text, inline_options(text), "C"), 1)
    assert (turned.text, turned.gold) == ("Quanto?  A) mai  B) 5 ore  C) un giorno", "A")


@given(st.lists(st.text(min_size=1), min_size=2, max_size=6), st.integers(0, 5))
def test_the_gold_follows_its_option(options, steps):
    original = question(*options, gold="B")
    obstacle(original)
    turned = rotated(original, steps)
    assert turned.options[turned.gold] == options[1]
    assert rotated(turned, -steps).text == original.text
