"""A user's own scorer, and marks made elsewhere, from the command to the report."""

import json
import math
from functools import partial
from pathlib import Path
from unittest.mock import patch

import pandas
import pytest
from commands import pagella as command
from scipy import stats
from scripted import Scripted

import pagella
from pagella.api import jobs
from pagella.core.requests import Generated

TASK = 'kind = "text"\ndata = "rows.jsonl"\n[[prompts]]\ntext = "Estrai: {testo}"\n'
SCORER = """\
import json

def check(reply, row):
    try:
        found = json.loads(reply)
    except ValueError:
        return {"right": False, "valid": False}
    return {"right": found == row["Persona"], "valid": True}
"""
COUNT = 20


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [
        {
            "testo": f"{n} anni",
            "Persona": {"età": n, "socio": True, "note": None},
            "zona": "NS"[n % 2],
        }
        for n in range(COUNT)
    ]
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (tmp_path / "persone.toml").write_text(TASK)
    (tmp_path / "marks.py").write_text(SCORER)


def model(name, right, valid=COUNT):
    """It is right on the first `right` rows, and writes JSON on the first `valid`."""

    def reply(request):
        n = int(request.prompt.text.split()[1])
        person = {"età": n if n < right else -1, "socio": True, "note": None}
        return Generated(request.prompt.text, json.dumps(person) if n < valid else "boh")

    return Scripted(reply, name=name)


def run(backend, task="persone.toml", **options):
    with patch.object(jobs, "open_model", lambda *_: backend):
        return pagella.run(task, backend.name, **{"scorer": "marks.py:check"} | options)


def whole(results):
    return {s["metric"]: s for s in results.to_dict()["scores"] if not s["slice"]}


def values(results):
    return {metric: score["value"] for metric, score in whole(results).items()}


def test_its_metrics_reach_every_command_and_outlive_its_file(tmp_path):
    results = run(model("buono", 18), by="zona")
    run(model("scarso", 4, valid=10), by="zona")
    (tmp_path / "marks.py").unlink()
    runs = ["runs/scarso", "runs/buono"]

    assert values(results) == {"right": 0.9, "valid": 1, "cut_off": 0, "wrong_language": 0}
    assert list(results.items.correct) == [True] * 18 + [False] * 2
    assert values(pagella.load(runs[0])) == {
        "right": 0.2,
        "valid": 0.5,
        "cut_off": 0,
        "wrong_language": 0,
    }
    assert len(results.scores.query("metric == 'right'")) == 3  # the whole, and two slices
    first = pagella.compare(*runs).differences.iloc[0]
    assert (first.metric, first.verdict) == ("right", "better")
    assert first.p == pytest.approx(stats.binomtest(14, 14).pvalue)
    assert pagella.rank(*runs).winner == "buono"
    assert "marks.py:check" in pagella.write_report(*runs).read_text("utf-8")


def test_a_changed_scorer_rescores_and_asks_nothing(tmp_path):
    backend = model("m", 18)
    before = whole(run(backend))["right"]
    (tmp_path / "marks.py").write_text(SCORER.replace('== row["Persona"]', '["età"] > 4'))
    after = whole(run(backend))["right"]
    assert (before["value"], after["value"], len(backend.asked)) == (0.9, 0.65, COUNT)
    assert before["signature"] != after["signature"]
    assert values(pagella.load("runs/m"))["right"] == 0.65


def test_a_change_that_the_checksum_cannot_see_is_rescored_too():
    threshold = [5]

    def is_old(reply, row):
        return row["persona"]["età"] >= threshold[0]

    before = whole(run(model("m", 0), scorer=is_old))["score"]
    threshold[0] = 15
    after = whole(run(model("m", 0), scorer=is_old))["score"]
    assert (before["value"], after["value"]) == (0.75, 0.25)
    assert before["signature"] != after["signature"]


def test_marks_of_different_code_name_no_winner(tmp_path):
    run(model("buono", 18))
    (tmp_path / "marks.py").write_text("def check(reply, row):\n    return {'right': True}\n")
    run(model("scarso", 4))
    for compare in pagella.rank, pagella.compare:
        with pytest.raises(pagella.InputError, match=r"different code.* scored the runs"):
            compare("runs/buono", "runs/scarso")
    assert not pagella.load("runs/buono", "runs/scarso").table.best.any()


@pytest.mark.parametrize(
    ("returned", "row", "message"),
    [
        ("1 / (row['persona']['età'] - 2)", 3, "raised ZeroDivisionError at line 2 of marks.py"),
        ("row['assente']", 1, "raised KeyError at line 2 of marks.py: 'assente'"),
        ("exit(3)", 1, "raised SystemExit"),
        ("None", 1, "returned None for score"),
        ("'sì'", 1, "returned 'sì' for score"),
        ("float('nan')", 1, "returned nan for score"),
        ("10 ** 400", 1, "returned 1000"),
        ("{}", 1, "returned 0 marks"),
        ("{'<b>': 1}", 1, "returned the key '<b>'"),
        ("{'a': 1} if row['zona'] == 'N' else {'b': 1}", 2, "returned b, and on the first row a"),
    ],
)
def test_a_fault_is_named_with_its_item_and_loses_no_reply(tmp_path, returned, row, message):
    backend = model("m", 18)
    (tmp_path / "marks.py").write_text(f"def check(reply, row):\n    return {returned}\n")
    with pytest.raises(pagella.InputError) as raised:
        run(backend)
    assert f"On row {row} of persone, the scorer marks.py:check {message}" in str(raised.value)
    (tmp_path / "marks.py").write_text(SCORER)
    assert (values(run(backend))["right"], len(backend.asked)) == (0.9, COUNT)
    assert pagella.load("runs/m").warnings == []


@pytest.mark.parametrize(
    ("scorer", "code", "message"),
    [
        ("marks.py", SCORER, "takes FILE.py:NAME"),
        ("altro.py:check", SCORER, "altro.py does not exist"),
        ("marks.py:chek", SCORER, "has no function chek, only check"),
        ("marks.py:check", "def check(:", "raised SyntaxError"),
        ("marks.py:check", "def check(reply): ...", "must take two arguments"),
        ("marks.py:check", SCORER + "check.metrics = ['right']", "list of pagella.Metric"),
    ],
)
def test_a_scorer_that_cannot_load_is_refused_before_the_model_is_asked(
    tmp_path, scorer, code, message
):
    (tmp_path / "marks.py").write_text(code)
    with pytest.raises(pagella.InputError, match=message):
        run(backend := model("m", 18), scorer=scorer)
    assert backend.asked == []


def errors(reply, row):
    return 10 * row["persona"]["età"] + (100 if json.loads(reply)["età"] < 0 else 0)


errors.metrics = [pagella.Metric("errors", low=0, high=math.inf, lower_is_better=True)]


def test_a_metric_without_bounds_in_which_lower_is_better():
    score = whole(run(model("buono", 18), scorer=errors))["errors"]
    run(model("scarso", 4), scorer=errors)
    marks = [10 * n + 100 * (n >= 18) for n in range(COUNT)]
    expected = stats.ttest_1samp(marks, 0).confidence_interval()
    assert (score["low"], score["high"]) == pytest.approx((expected.low, expected.high))

    [difference] = pagella.compare("runs/buono", "runs/scarso").differences.itertuples()
    assert (difference.difference, difference.verdict) == (pytest.approx(70), "worse")
    assert 0 < difference.low < 70 < difference.high <= 100
    ranking = pagella.rank("runs/scarso", "runs/buono")
    assert (ranking.winner, list(ranking.ranks["mean"])) == ("buono", pytest.approx([105, 175]))
    table = pagella.load("runs/scarso", "runs/buono").table
    assert list(table.name[table.best]) == ["buono"]


def test_a_mean_puts_bounded_metrics_on_one_scale_and_leaves_out_the_others():
    def stars(reply, row):
        return 5 if json.loads(reply)["età"] < 0 else 1

    stars.metrics = [pagella.Metric("faults", 1, 5, lower_is_better=True)]
    for backend in model("buono", 18), model("scarso", 4):
        run(backend)
        run(backend, scorer=stars, name="stelle")
        run(backend, scorer=errors, name="errori")
    ranking = pagella.rank("runs/scarso", "runs/buono")
    assert list(ranking.ranks["mean"]) == pytest.approx([0.9, 0.2])
    assert any("no bounds" in warning and "errori" in warning for warning in ranking.warnings)


def test_a_mark_outside_its_declared_range_is_refused():
    def rating(reply, row):
        return 11

    rating.metrics = [pagella.Metric("rating", 1, 10)]
    with pytest.raises(pagella.InputError, match="11 for rating, outside its range of 1 to 10"):
        run(model("m", 0), scorer=rating)


def test_the_scorer_leads_an_exam_and_a_classification(tmp_path):
    (tmp_path / "e.csv").write_text("domanda,risposta,tema\n" + "Quanto fa 2+2?,4,a\nE 2+3?,5,b\n")
    four = Scripted(lambda request: Generated("", "<think>Boh.</think> 4"), name="m")
    options = {"data": "e.csv", "method": "written", "scorer": lambda reply, row: reply == "4"}
    exam = values(run(four, "exam", **options))
    assert list(exam.items())[:2] == [("score", 1), ("accuracy", 0.5)]

    labels = {"label": {"a": "4", "b": "5"}, "column": {"text": "domanda", "label": "tema"}}
    classes = values(run(four, "classify", **options | labels))
    assert list(classes.items())[:2] == [("score", 1), ("macro_f1", pytest.approx(1 / 3))]


def test_a_file_runs_no_code(tmp_path):
    (tmp_path / "marks.py").write_text("open('ran', 'w')")
    (tmp_path / "t.toml").write_text('scorer = "marks.py:check"\ngold = "testo"\n' + TASK)
    (tmp_path / "s.toml").write_text('tasks = ["persone.toml"]\nscorer = "marks.py:check"')
    with pytest.raises(pagella.InputError, match="a task file runs no code"):
        pagella.run("t.toml", "m")
    with pytest.raises(pagella.InputError, match="a study file runs no code"):
        pagella.study("s.toml", models="m")
    assert not (tmp_path / "ran").exists()


def test_a_study_takes_the_scorer_where_it_applies(tmp_path):
    (tmp_path / "s.toml").write_text('tasks = ["persone.toml"]\nmodels = ["buono", "scarso"]')
    backends = {"buono": model("buono", 18), "scarso": model("scarso", 4)}
    with patch.object(jobs, "open_model", lambda name, *_: backends[name]):
        results = pagella.study("s.toml", scorer="marks.py:check")
    assert list(results.scores.query("metric == 'right'").value) == [0.9, 0.2]
    assert "right" in (tmp_path / "runs/s/tables/scores.md").read_text()


def test_replies_made_elsewhere_take_a_scorer():
    replies = pandas.DataFrame({"testo": [f"{n} anni" for n in range(COUNT)], "response": "{}"})
    results = pagella.score("persone.toml", replies, scorer="marks.py:check")
    assert values(results) == {"right": 0, "valid": 1, "cut_off": 0, "wrong_language": 0}


@pytest.mark.parametrize(
    ("right", "wrong", "mean"),
    [("1", "0", 0.25), ("VERO", "falso", 0.25), ("sì", "No", 0.25), ("7,5", "3.5", 4.5)],
)
def test_marks_made_elsewhere_need_no_reply(tmp_path, right, wrong, mean):
    lines = [f"{n} anni;{right if n < 5 else wrong}" for n in reversed(range(COUNT))]
    (tmp_path / "voti.csv").write_text("\n".join(["testo;Voto", *lines]))
    arguments = ["--predictions", "voti.csv", "--column", "mark=voto", "--out", "run"]
    assert command("score", "persone.toml", *arguments).status == 0
    assert values(pagella.load("run"))["score"] == pytest.approx(mean)
    assert pagella.load("run").items.score[0] > mean


def test_a_missing_mark_is_named(tmp_path):
    lines = [f"{n} anni,{'' if n == 6 else 1}" for n in range(COUNT)]
    (tmp_path / "voti.csv").write_text("\n".join(["testo,voto", *lines]))
    with pytest.raises(pagella.InputError, match=r"In row 7 of voti\.csv, voto is empty"):
        pagella.score("persone.toml", "voti.csv", column="mark=voto")


def test_damaged_marks_are_named_and_made_again(tmp_path):
    run(backend := model("m", 18))
    next(tmp_path.glob("runs/m/*/marks.json")).write_text("{")
    with pytest.raises(pagella.PagellaError, match=r"marks\.json is missing or damaged"):
        pagella.load("runs/m")
    assert (values(run(backend))["right"], len(backend.asked)) == (0.9, COUNT)


def test_marks_against_corrected_rows_wait_for_the_other_runs(tmp_path):
    rows = tmp_path / "rows.jsonl"
    right = rows.read_text()
    rows.write_text(right.replace("true", "false", 15))
    run(first := model("primo", 20))
    rows.write_text(right)
    run(model("secondo", 20))
    with pytest.raises(pagella.InputError, match=r"data files.* scored the runs"):
        pagella.rank("runs/primo", "runs/secondo")
    run(first)
    assert pagella.compare("runs/primo", "runs/secondo").differences.difference[0] == 0
    assert len(first.asked) == COUNT


def test_score_takes_a_function_and_tells_partial_ones_apart(tmp_path):
    def is_long(reply, row, least):
        return len(reply) >= least

    (tmp_path / "replies.jsonl").write_text('{"response": "Bari"}\n' * COUNT)
    for least in 1, 9:
        scorer = partial(is_long, least=least)
        results = pagella.score("persone.toml", "replies.jsonl", scorer=scorer, out=str(least))
        assert values(results)["score"] == (least == 1)
    with pytest.raises(pagella.InputError, match="different code"):
        pagella.compare("1", "9")


def test_a_users_accuracy_heads_a_task_that_has_a_corrected_one():
    data = Path(__file__).parents[1] / "benchmarks/rows"
    backend = Scripted(lambda _: Generated("", "#### 7"))
    results = run(backend, "gsm8k-it", data=data, scorer=lambda reply, row: {"accuracy": True})
    assert (results.scores.metric[0], results.scores.value[0]) == ("accuracy", 1)


def test_a_task_without_a_gold_is_not_taken_for_true_or_false():
    assert run(model("m", 0, valid=0)).warnings == []


def test_systems_whose_files_hold_both_rows_and_replies_are_compared(tmp_path):
    rows = list(map(json.loads, (tmp_path / "rows.jsonl").read_text().splitlines()))
    for name, reply in ("buono", lambda row: json.dumps(row["Persona"])), ("scarso", repr):
        lines = (json.dumps(row | {"response": reply(row)}) for row in rows)
        (file := tmp_path / f"{name}.jsonl").write_text("\n".join(lines))
        pagella.score("persone.toml", file, data=file, scorer="marks.py:check", out=name)
    assert pagella.rank("buono", "scarso").winner == "buono"
