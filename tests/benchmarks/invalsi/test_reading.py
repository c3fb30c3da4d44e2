import json
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import pandas
import pytest
import scripted
from hypothesis import given
from hypothesis import strategies as st
from samples import EXAM as SAMPLE

from pagella.core.errors import InputError
from pagella.core.task import TaskPrompt
from pagella.data.tables import RowError
from pagella.task.choices import inline_options, listed_options, with_options, without_options
from pagella.task.items import render_question

COLOURS = ["rosso", "verde", "blu"]
QUESTION = "Il cielo?\nA. rosso\nB. verde\nC. blu"


def read(path, task="exam", **options):
    """With each item as a question of its own, without the prompt around it."""
    dataset, alone = scripted.read(task, path, **options), TaskPrompt(text="{question}")
    definition = scripted.resolved(task, path, **options).task

    def as_question(item):
        question = render_question(definition, alone, item)
        of_question = {
            name: getattr(question, name) for name in ("text", "gold", "choices", "options")
        }
        of_item = {name: getattr(item, name) for name in ("row", "slice", "group", "accepted")}
        return SimpleNamespace(
            passage=item.cells["passage"], kind=item.form, **of_question, **of_item
        )

    return replace(
        dataset,
        items=list(map(as_question, dataset.items)),
        examples=list(map(as_question, dataset.examples)),
    )


@pytest.fixture
def exam(tmp_path):
    def write(*rows, task="exam", name="exam.jsonl", **options):
        (tmp_path / name).write_text("\n".join(map(json.dumps, rows)))
        return read(tmp_path / name, task, **options)

    return write


def invalsi(**cells):
    return {"testo": "", "domanda": QUESTION, "risposta": "C", "tipo": "multipla"} | cells


@pytest.mark.parametrize(
    "cells",
    [
        {"options": COLOURS, "answer": "C"},
        {"options": COLOURS, "answer": " c) "},
        {"options": COLOURS, "answer": "C. blu"},
        {"options": COLOURS, "answer": "Blu"},
        {"options": COLOURS, "answer": ["C"]},
        {"options": COLOURS, "answer": 3},
        {"options": COLOURS, "answer": "3.0"},
        {"options": ["A. rosso", "B.\tverde", "C, blu"], "answer": "C"},
        {"options": [{"A": "rosso"}, {"B": "verde"}, {"C": "blu"}], "answer": "C"},
        {"options": {"c": "blu", "a": "rosso", "b": "verde"}, "answer": "C"},
        {"choices": {"text": COLOURS, "label": list("ABC")}, "answerKey": "C"},
        {"opzioni": json.dumps(COLOURS), "Risposta corretta": "C"},
        {"opzioni": str(COLOURS), "risposta": "C"},
        {"opzioni": "rosso | verde | blu", "risposta": "C"},
        {"opzioni": "a) rosso\nb) verde\nc) blu", "risposta": "C"},
        {"A": "rosso", "B": "verde", "C": "blu", "D": "", "gold": "C"},
        {"Opzione A": "rosso", "Opzione B": "verde", "Opzione C": "blu", "gold": "C"},
        {"option1": "rosso", "option2": "verde", "option3": "blu", "gold": "C"},
        {"question": QUESTION, "answer": "C"},
    ],
)
def test_every_layout_gives_the_same_question(exam, cells):
    [question] = exam({"question": "Il cielo?"} | cells).items
    assert (question.text, question.gold, question.choices) == (QUESTION, "C", ("A", "B", "C"))
    assert list(question.options.values()) == COLOURS


@pytest.mark.parametrize(
    ("cells", "gold", "choices"),
    [
        ({}, "C", "A B C D"),
        ({"risposta": "c", "tipo": " Multipla"}, "C", "A B C D"),
        ({"risposta": "c", "tipo": "multipla."}, "C", "A B C D"),
        ({"risposta": "V", "tipo": "vero/falso"}, "vero", "vero falso"),
        ({"risposta": "FALSO", "tipo": "Vero / Falso"}, "falso", "vero falso"),
        ({"risposta": True, "tipo": "vero/falso"}, "vero", "vero falso"),
        ({"risposta": "sì", "tipo": "binaria", "alt1": "Sì", "alt2": "No"}, "Sì", "Sì No"),
        ({"risposta": "2,5", "tipo": "numero", "alt1": "10^2", "alt2": "2.5"}, "2.5", "2.5 10^2"),
    ],
)
@pytest.mark.parametrize("task", ["invalsi-mate", "exam"])
def test_the_invalsi_schema(exam, task, cells, gold, choices):
    [question] = exam(invalsi(**cells), task=task).items
    assert (question.gold, question.choices) == (gold, tuple(choices.split()))


def test_doubtful_rows_are_scored_and_bad_ones_are_skipped_and_all_are_named(exam):
    dataset = exam(
        invalsi(domanda="Il cielo? rosso, verde, blu"),
        invalsi(domanda="", testo="Un testo."),
        invalsi(risposta=""),
        invalsi(risposta="Z"),
        invalsi(tipo="numero", risposta="03-apr", alt1="1"),
        invalsi(tipo="di un altro genere", risposta="blu"),
        invalsi(risposta="D"),
        task="invalsi-mate",
    )
    assert [question.row for question in dataset.items] == [1, 2, 7]
    assert dataset.warnings == [
        "1 row skipped: risposta is empty (row 3).",
        "1 row skipped: its gold names none of its options (golds are read as letter) (row 4).",
        "1 row skipped: 03-apr looks like a fraction that a spreadsheet turned into a date; "
        "format the column as text and type it again (row 5).",
        "1 row left out: no choices, so only for --method written (row 6).",
        "2 rows without lettered options, scored all the same (rows 1, 2).",
        "1 row without a question, scored all the same (row 2).",
        "1 row whose gold is not among the printed options, scored all the same (row 7).",
    ]


def numbered(*golds, options=COLOURS):
    return [{"question": f"{n}?", "options": options, "label": g} for n, g in enumerate(golds)]


def test_one_reading_of_the_gold_holds_for_the_column(exam):
    assert [q.gold for q in exam(*numbered(0, 1, 2)).items] == ["A", "B", "C"]
    assert [q.gold for q in exam(*numbered(3, 1, 2)).items] == ["C", "A", "B"]


@pytest.mark.parametrize(
    ("rows", "rivals"),
    [
        (numbered(1, 2), "index0 or --gold-as index1"),
        (numbered(0, *[1, 2] * 20), "index0 or --gold-as index1"),  # the 0 may be a slip
        (numbered(0, 2, options=["2", "1", "0"]), "text or --gold-as index0"),
    ],
)
def test_a_gold_that_the_data_does_not_settle_is_asked_about(exam, rows, rivals):
    with pytest.raises(InputError, match=rivals):
        exam(*rows)
    assert exam(*rows, gold_as="index0").items[1].gold == "ABC"[rows[1]["label"]]


def test_choices_as_text_hide_the_list(exam):
    [question] = exam(invalsi(), choices="text").items
    assert (question.text, question.gold, list(question.choices)) == ("Il cielo?", "blu", COLOURS)


def test_own_columns_slices_and_groups(exam):
    row = {"Quesito n": QUESTION, "Giusta": "C", "Area": "fisica", "Scheda": "7", "Grado": "5"}
    columns = ["question=quesito n", "gold=Giusta"]
    [question] = exam(row, column=columns, by="area", group="scheda").items
    assert (question.slice, question.group) == (
        {"type": "multipla", "grade": 5, "area": "fisica"},
        "7",
    )


def test_copies_of_a_passage_share_a_group(exam):
    passages = ["C'era **una** volta.", "c'era una  volta", "Un altro testo."]
    groups = [q.group for q in exam(*(invalsi(testo=text) for text in passages)).items]
    assert groups[0] == groups[1] != groups[2]


def test_grades_and_sets_come_from_the_test_id(exam):
    ids = ["2019_13_2", "prova 4"]
    mate = exam(*(invalsi(test_id=text) for text in ids), task="invalsi-mate").items
    assert [question.slice.get("grade") for question in mate] == [13, None]

    rows = [
        invalsi(test_id=text, sorgente="olimpiadi") for text in ("2010b", "test_T_3", "biennio")
    ]
    olympiad = exam(invalsi(sorgente="invalsi"), *rows, task="olimpiadi").items
    assert [(q.row, q.slice["set"], len(q.choices)) for q in olympiad] == [
        (2, "B", 5),
        (3, "T", 5),
        (4, "B", 5),
    ]


@pytest.mark.parametrize(
    ("row", "options", "message"),
    [
        ({"frase": "T", "risposta": "A"}, {}, "no column 'domanda'.*--column question=NAME"),
        ({"domanda": QUESTION}, {}, "no column 'risposta'"),
        (invalsi(risposta=""), {}, "no usable row.*risposta is empty"),
        ({"domanda": "Quanto?", "risposta": "4"}, {}, "--method written"),
        (invalsi(), {"by": "materia"}, "no column 'materia'.*--by"),
        (invalsi(), {"column": "questoin=x"}, "did you mean question"),
        (invalsi(), {"temperature": 0.5}, "--temperature has no effect without --method written"),
        (invalsi(), {"properties": "VERB"}, "--properties does not apply to exam"),
        (invalsi(), {"limit": 0}, "--limit cannot be 0"),
        (invalsi(), {"shots": 1}, "leave no question"),
    ],
)
def test_a_mistake_gets_its_cause(exam, row, options, message):
    with pytest.raises(InputError, match=message):
        exam(row, **options)


def test_a_larger_limit_includes_a_smaller():
    def rows(**options):
        return {question.row for question in read(SAMPLE, **options).items}

    assert rows(limit=5) < rows(limit=12) < rows(limit=999) == rows()
    assert rows(limit=5) != rows(limit=5, seed=1)


@pytest.mark.parametrize("shots", [3, 28])
def test_an_example_is_never_scored_nor_is_its_passage(shots):
    dataset = read(SAMPLE, shots=shots)
    assert len(dataset.examples) == shots
    assert not {q.row for q in dataset.examples} & {q.row for q in dataset.items}
    assert not {q.passage for q in dataset.examples} & {q.passage for q in dataset.items} - {""}
    assert read(SAMPLE, shots=shots, limit=2).examples == dataset.examples


def test_examples_from_another_file_give_no_scored_question_away(exam):
    dataset = exam(invalsi(), shots=2, shots_from=str(SAMPLE))
    assert (len(dataset.items), len(dataset.examples)) == (1, 2)
    with pytest.raises(InputError, match=r"Too few items .* \(0\)"):
        read(SAMPLE, shots=1, shots_from=str(SAMPLE))


def test_the_sample_saved_by_italian_excel_is_the_same_exam(tmp_path):
    table = pandas.read_csv(SAMPLE, dtype=str, na_filter=False)
    for column in ("risposta", "alt1", "alt2", "alt3"):
        table[column] = table[column].str.replace(r"^(\d+)\.(\d+)$", r"\1,\2", regex=True)
    table["risposta"] = table["risposta"].replace({"V": "VERO", "F": "Falso", "B": "b"})
    text = "Verifica;;\r\n\r\n" + table.rename(columns=str.title).to_csv(sep=";", index=False)
    (tmp_path / "verifica.csv").write_bytes(text.encode("cp1252"))
    assert read(tmp_path / "verifica.csv").items == read(SAMPLE).items


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("Quanto?\nA 5 ore\nB 6 ore", ["5 ore", "6 ore"]),
        ("Quanto?\nA: 15 euro\nB: 9 euro", ["15 euro", "9 euro"]),
        ("Quale? A) uno B) due C) tre", ["uno", "due", "tre"]),
        ("A che ora?\nA 5\nB 6\nC 7", ["5", "6", "7"]),
        ("B3. Dove?\nA. Qui\nB. Là\nA Roma, cioè\nC. Su", ["Qui", "Là\nA Roma, cioè", "Su"]),
        ("A1. Il punto A. Dove?", []),
        ("a. avevo perso l'autobus", []),
    ],
)
def test_inline_options(text, options):
    assert [text[start:end] for start, end in inline_options(text)] == options


@given(st.lists(st.text("xyz 12,", min_size=1).map(str.strip).filter(bool), min_size=2, max_size=9))
def test_printed_options_are_found_again(options):
    text, spans = with_options("Quale?", options)
    assert inline_options(text) == spans
    assert without_options(text, spans) == "Quale?"


@given(st.text("ABCab.):( \n\t[]{}'\",1-|\\"))
def test_any_text_gives_options_in_order_or_a_named_row(text):
    ends = [end for span in inline_options(text) for end in span]
    assert ends == sorted(ends)
    try:
        assert all(listed_options(text))
    except RowError as error:
        assert "option" in str(error)


@pytest.mark.parametrize(
    ("name", "size"),
    [("invalsi-eval-suite", 583), ("italic-1000", 1000), ("admission-maths", 655)],
)
def test_real_files_need_no_conversion(reference, name, size):
    path = reference / f"data/exams/{name}.jsonl"
    rows, questions = [json.loads(line) for line in path.open()], read(path).items
    assert len(questions) == size
    for question in questions:
        row = rows[question.row - 1]
        assert question.gold == ("ABCDE"[row["label"]] if "label" in row else row["answer"][0])


def test_the_real_invalsi_file(reference):
    questions = read(reference / "data/exams", "invalsi-ita").items
    assert Counter(q.slice["type"] for q in questions) == {"multipla": 370, "binaria": 202}
    assert max(Counter(q.group for q in questions if q.group).values()) > 20
