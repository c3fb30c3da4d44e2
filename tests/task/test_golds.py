"""Golds as files give them: yes and no, 0 and 1, booleans, and flags on the options."""

import json

import pytest
from scripted import Scripted, job, read, requests

import pagella
from pagella import InputError
from pagella.core.requests import Scored


def text_task(*metrics, keys=""):
    keys += f"\nmetrics = {json.dumps(metrics)}"
    return f'kind = "text"\ngold = "risposta"\n{keys}\n[[prompts]]\ntext = "{{domanda}}"'


@pytest.fixture
def write(tmp_path):
    def write(content, name="data.csv"):
        if not isinstance(content, str):
            content, name = "".join(json.dumps(row) + "\n" for row in content), "data.jsonl"
        (tmp_path / name).write_text(content)
        return tmp_path / name

    return write


@pytest.fixture
def marks(write, tmp_path):
    def marks(data, replies, task="exam", **options):
        lines = "".join(json.dumps({"response": reply}) + "\n" for reply in replies)
        files = {"data": write(data), "out": tmp_path / "run"}
        results = pagella.score(task, write(lines, "replies.jsonl"), **files, **options)
        return list(results.items.correct)

    return marks


@pytest.mark.parametrize("yes", ["SI", "si", "Sì", "SI'"])
@pytest.mark.parametrize("task", ["exam", "options", "classify", "exact_match", "accuracy"])
def test_yes_is_yes_with_or_without_its_accent(marks, write, yes, task):
    rows = [f"Uno?,{yes}", f"Due?,{yes}", "Tre?,NO", "Quattro?,NO"]
    header, options = "domanda,risposta", {}
    if task == "classify":
        header, options = "text,label", {"method": "written", "label": [yes, "NO"]}
    elif task == "options":
        task, header, rows = "exam", f"{header},A,B", [f"{row},Sì,No" for row in rows]
    elif task != "exam":
        task = write(text_task(task), "task.toml")
    correct = marks("\n".join([header, *rows]), ["Sì", "Si.", "No", "Sì"], task, **options)
    assert correct == [True, True, True, False]


def test_yes_may_open_a_sentence_and_the_pronoun_stays_a_pronoun(marks):
    replies = ["Sì, Roma è in Italia.", "No, Nizza è in Francia.", "Sì, certo."]
    assert marks("domanda,risposta\nRoma?,SI\nNizza?,NO\nBari?,SI", replies) == [True] * 3
    assert marks("domanda,risposta\nLuca ___ lava.,si\nIo ___ lavo.,mi", ["sì", "mi"]) == [
        False,
        True,
    ]


def test_a_predicted_class_may_have_the_accent_that_its_gold_lacks(write, tmp_path):
    data, predictions = write("text,label\nUno,SI\nDue,NO"), write("pred\nSì\nNo", "classes.csv")
    assert (
        pagella.score("classify", predictions, data=data, out=tmp_path / "run").scores.value[0] == 1
    )


STATEMENTS = [
    "Roma è in Italia.",
    "Il segmento (A) è più lungo di (B) e di (C).",
    "Il Po è un lago.",
]


def statements(golds, prefix="", **more):
    pairs = zip(STATEMENTS, golds, strict=True)
    return [{"domanda": prefix + text, "risposta": gold} | more for text, gold in pairs]


@pytest.mark.parametrize(
    "rows",
    [
        statements("VFF"),
        statements(["Vero", "falso", "F"]),
        statements([True, False, False]),
        statements([1, 0, 0], tipo="vero/falso"),
        statements([1, 0, 0], type="true_false"),
        statements(["1.0", "0.0", "0.0"], prefix="Vero o falso? "),
    ],
)
def test_true_or_false_is_known_by_its_gold_its_type_or_its_words(marks, rows):
    assert marks(rows, ["Vero", "Falso", "Falso"]) == [True] * 3


def test_an_open_question_may_mention_letters(marks):
    rows = "domanda,risposta\nQuanti km da (A) a (B) ci sono?,2\nIl punto (A) è su (B) e (C).,SI"
    assert marks(rows, ["Risposta: 2", "Sì"]) == [True, True]


def test_0_and_1_that_may_be_true_and_false_are_a_question(marks, write):
    with pytest.raises(InputError, match=r"golds 0 and 1 \(row 1, 2, 3\) could be false and true"):
        marks(statements([1, 0, 0]), ["Vero", "Falso", "Falso"])
    sums = "domanda,risposta\nQuanto fa 1+0?,1\nCalcola 2-2.,0\n"
    assert marks(sums, ["1", "0"]) == [True, True]
    mixed = read("exam", write(sums + "2+2?,4\nRoma è in Italia.,1"), method="written")
    assert [item.row for item in mixed.items] == [1, 2, 3]


@pytest.mark.parametrize(
    "options",
    [
        [{"testo": "2", "corretta": False}, {"testo": "1", "corretta": True}],
        [{"text": "2"}, {"text": "1", "isCorrect": 1}],
        [{"answer": "2", "correct": "no"}, {"answer": "1", "correct": "sì"}],
        [{"label": "B", "text": "1", "is_correct": True}, {"label": "A", "text": "2"}],
        [{"Frase": "2", "Errata": True}, {"Frase": "1", "Errata": False}],
        {"text": ["2", "1"], "correct": [False, True]},
        '[{"testo": "2", "giusta": false}, {"testo": "1", "giusta": true}]',
    ],
)
@pytest.mark.parametrize("column", ["risposte", "answers", "possibili"])
def test_the_flagged_option_is_the_gold(write, column, options):
    dataset = read("exam", write([{"domanda": "Quanto?", column: options}]))
    [item] = dataset.items
    assert (item.cells["question"], item.gold) == ("Quanto?\nA. 2\nB. 1", ("B",))
    assert not dataset.warnings


def flagged(*flags):
    options = [{"testo": f"n{n}", "corretta": flag} for n, flag in enumerate(flags)]
    return {"domanda": "Quale?", "risposte": options}


def test_no_flag_or_two_skip_the_row_and_task_files_read_flags_too(write):
    data = write([flagged(False, True), flagged(True, True), flagged(False, False)])
    keys = 'gold = "risposte"\n[[prompts]]\ntext = "{domanda}"\n'
    for task in "exam", write(f'kind = "choice"\n{keys}choices = "risposte"', "choice.toml"):
        dataset = read(task, data)
        assert [item.gold for item in dataset.items] == [("B",)]
        assert "several options" in dataset.warnings[0] and "no option" in dataset.warnings[1]
    written = read(write(f'kind = "text"\n{keys}', "text.toml"), data)
    assert [item.gold for item in written.items] == [("n1",), ("n0", "n1")]


def test_a_json_boolean_stays_as_it_is_written(marks, write):
    task = write(text_task("exact_match"), "task.toml")
    rows = [{"domanda": False, "risposta": True}]
    assert requests(task, write(rows))[0].prompt.text == "false"
    assert marks(rows, ["true"], task) == [True]


def test_either_copy_of_the_right_option_is_right(marks, write, tmp_path):
    data = "domanda,A,B,C,risposta\nUno?,x,y,x,A\nDue?,x,y,x,B\n"
    assert marks(data, ["C", "C"]) == [True, False]
    model = Scripted(lambda request: Scored("", (-3.0, -2.0, -1.0)))
    results = job("exam", write(data), model).run(tmp_path / "likelihood")
    assert list(results.items.correct) == [True, False]


@pytest.mark.parametrize("header", ["testo,domanda,A,B,risposta", "note,domanda,A,B,risposta"])
def test_an_empty_question_is_never_asked(write, header):
    with pytest.raises(InputError, match="domanda is empty in every row"):
        read("exam", write(f"{header}\nBrano.,,x,y,A\n"))
    dataset = read("exam", write(f"{header}\nBrano.,,x,y,A\nBrano.,Chi?,x,y,A\n"))
    assert [item.row for item in dataset.items] == [2]


def test_a_question_whose_options_were_not_found_is_skipped(write):
    rows = "domanda,tipo,risposta\nUno?,multipla,A\nDue? A. x B. y,multipla,D\nTre? A. x B. y,,B\n"
    assert [item.row for item in read("exam", write(rows)).items] == [3]


def test_doubts_name_only_the_rows_of_the_sample(write):
    data = write("domanda,A,B,C,risposta\n" + "".join(f"{n}?,x,y,y,A\n" for n in range(9)))
    dataset = read("exam", data, limit=1)
    assert dataset.warnings == [
        f"1 row with the same choice twice, scored all the same (row {dataset.items[0].row})."
    ]


@pytest.mark.parametrize("rules", ["", 'rules = "lm-eval"'])
@pytest.mark.parametrize(
    "gold",
    [
        "Scarica il pacchetto.\n\n#### Installazione",
        "## Versioni\n\n#### 2024",
        "Usa #### nei titoli",
    ],
)
def test_a_markdown_heading_is_no_worked_solution(write, tmp_path, gold, rules):
    metrics = ["exact_match", "token_f1", "rouge1", "accuracy"]
    task = write(text_task(*metrics, keys=rules), "task.toml")
    data = write([{"domanda": "Scrivi la guida.", "risposta": gold}])
    replies = write(json.dumps({"response": gold}), "replies.jsonl")
    scores = pagella.score(task, replies, data=data, out=tmp_path / "run").scores
    values = dict(zip(scores.metric, scores.value, strict=True))
    assert [values[metric] for metric in metrics] == [1, 1, 1, 1]


@pytest.mark.parametrize("rules", ["", 'rules = "lm-eval"'])
@pytest.mark.parametrize("metric", ["accuracy", "exact_match"])
def test_a_gsm8k_gold_is_cut_to_its_number(marks, write, metric, rules):
    task = write(text_task(metric, keys=rules), "task.toml")
    golds = ["9 * 2 = <<9*2=18>>18\n#### 18", "Ne perde 3.\n#### -3\n", "2 + 2 = 4\n#### 4"]
    rows = [{"domanda": f"Problema {n}", "risposta": gold} for n, gold in enumerate(golds)]
    assert marks(rows, ["18", "-3", "2"], task) == [True, True, False]


@pytest.mark.parametrize("result", ["B", "vero", "10:30", "12 cm", "1,250"])
def test_a_worked_gold_may_end_in_any_short_result(write, result):
    data = write([{"domanda": "Quale?", "risposta": f"Ragioniamo.\n#### {result}"}])
    assert read(write(text_task(), "task.toml"), data).items[0].gold == (result,)
    [verbatim] = read(write(text_task(keys="verbatim = true"), "task.toml"), data).items
    assert verbatim.gold == (f"Ragioniamo.\n#### {result}",)
