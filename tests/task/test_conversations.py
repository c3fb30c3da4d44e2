"""Tasks whose rows are conversations."""

import json
from pathlib import Path

import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scripted import Scripted, job

import pagella
from pagella.core.errors import InputError
from pagella.core.requests import Generated
from pagella.data.tables import RowError
from pagella.task.conversations import from_cell, read_conversation

TURNS = [["Ciao.", "Com'è {questo}?", "E poi?"], ["Una sola."]]
JUDGED = 'scorer = "judge"\nscale = [1, 10]\nrubric = "{prompt} | {note} | {reply}"\n'


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def task(keys=JUDGED):
    Path("t.toml").write_text(f'kind = "text"\n{keys}[[prompts]]\nturns = "chat"\n')
    return "t.toml"


def rows():
    return pandas.DataFrame({"chat": TURNS, "note": [["n1", "n2", "n3"], ["n4"]], "a": ["3", "2"]})


def counting(name="scripted", word=""):
    """Replies with the number of the turn, after a thought."""
    return Scripted(
        lambda r: Generated("", f"<think>Uhm.</think>{word}{len(r.prompt.examples) + 1}"), name=name
    )


def by_turn():
    def rate(request):
        return Generated("", f"[[{request.prompt.text.split('</reply-')[0].split()[-1]}]]")

    return Scripted(rate, name="judge")


def test_each_turn_follows_the_models_own_replies_and_is_judged():
    model, judge = counting(), by_turn()
    results = job(task(), rows(), model, {"judge": judge}, judge="judge").run("run")
    assert [turn["content"] for turn in model.asked[-1].prompt.messages()] == [
        *("Ciao.", "1", "Com'è {questo}?", "2", "E poi?")
    ]
    last = judge.asked[2].prompt.text
    assert "User: Ciao.\n\nAssistant: 1\n\nUser: Com'è" in last and "E poi? | n3 | " in last
    ratings = results.scores.query("metric == 'rating'")
    assert list(ratings.value) == [(2 + 1) / 2, 1, 2, 3]  # a conversation counts once
    assert list(ratings.n) == [2, 2, 1, 1]
    assert list(results.items.turn) == [1, 2, 3, 1]


def test_any_other_scorer_marks_the_last_reply():
    results = job(task('gold = "a"\n'), rows(), counting(), samples=2).run("run")
    assert list(results.items.prediction) == ["3", "3", "1", "1"]
    assert results.scores.value[0] == 0.5
    marked = job(task(""), rows(), counting(), scorer=lambda reply, row: int(reply)).run("run")
    assert marked.scores.value[0] == 2


def test_each_run_is_shown_with_its_own_earlier_replies():
    job(task(), rows(), counting("base", "base "), judge="none").run("base")
    judge = Scripted(lambda request: Generated("", "[[C]]"), name="judge")
    job(task(), rows(), counting(), {"judge": judge}, judge="judge", against="base").run("run")
    a, b = judge.asked[2].prompt.text.split("<earlier-B-")
    assert "Assistant: 1\n" in a and "Assistant: base" not in a
    assert "Assistant: base 1\n" in b and "Assistant: base 2\n" in b and "\nbase 3\n" in b


def test_of_a_list_of_messages_the_last_is_answered():
    said = [("system", "Sii breve."), ("user", "Ciao."), ("assistant", "Salve."), ("user", "E?")]
    messages, model = [{"role": role, "content": text} for role, text in said], counting()
    data = pandas.DataFrame({"chat": [messages, messages[:-1]], "a": ["2", "2"]})
    results = job(task('gold = "a"\n'), data, model).run("run")
    assert [request.prompt.messages() for request in model.asked] == [messages]
    assert "and end with user" in results.warnings[0]


@pytest.mark.parametrize("written_as", [json.dumps, repr])
def test_a_list_in_a_csv_file_is_the_same_conversation(written_as):
    frame = rows()
    frame.assign(chat=frame.chat.map(written_as)).to_csv("rows.csv", index=False)
    in_frame, in_file = counting(), counting()
    job(task('gold = "a"\n'), frame, in_frame).run("a")
    job("t.toml", "rows.csv", in_file).run("b")
    assert in_frame.asked == in_file.asked and len(in_file.asked) == 4


@pytest.mark.parametrize("cell", ["['Uno' 'Due']", '["Uno", ""]', '["Uno", 2]', "[]", '["Uno"'])
def test_a_broken_list_is_named(cell):
    with pytest.raises(RowError, match="chat"):
        read_conversation(cell, "chat")


def test_a_typed_turn_may_hold_a_line_break():
    assert read_conversation('["Uno\nbis", "Due"]', "chat").turns == ("Uno\nbis", "Due")


@given(st.lists(st.sampled_from([*"[]{}\"',: a1", '"role"', '"user"', '"content"'])).map("".join))
def test_any_cell_is_a_conversation_or_is_named(cell):
    try:
        conversation = read_conversation(cell, "chat")
    except RowError:
        return
    assert conversation.turns and from_cell(conversation.as_cell()) == conversation


def test_replies_made_elsewhere_come_as_a_list_for_each_row():
    replies = pandas.DataFrame({"response": [["1", "2", "3"], ["9"]]})
    results = pagella.score(task('gold = "a"\n'), replies, data=rows(), out="run")
    assert list(results.items.correct) == [True, False]
    with pytest.raises(InputError, match="a list of 3 replies"):
        pagella.score("t.toml", replies.assign(response=["3", "9"]), data=rows(), out="run")


def test_mt_bench_has_its_temperatures_and_shows_references_where_it_should(reference):
    folder, model, judge = reference / "data/mt-bench-it", counting(), by_turn()
    results = job("mt-bench-it", folder, model, {"judge": judge}, judge="judge").run("run")
    questions = pandas.read_json(folder / "question_it.jsonl", lines=True)
    answers = pandas.read_json(folder / "reference_answer_it.jsonl", lines=True)
    expected = {"writing": 0.7, "roleplay": 0.7, "stem": 0.1, "humanities": 0.1}
    temperatures = {
        r.prompt.text: r.decoding.temperature for r in model.asked if not r.prompt.examples
    }
    shown = "".join(request.prompt.text for request in judge.asked)
    for question in questions.merge(answers, on="question_id").itertuples():
        assert temperatures[question.turns[0]] == expected.get(question.category, 0)
        has_reference = question.category in ("math", "coding", "reasoning")
        for answer in question.choices[0]["turns"]:
            assert (f"Reference Answer]\n{answer}\n[The End" in shown) == has_reference
    assert (results.scores.value[0], results.scores.n[0], len(results.items)) == (1.5, 80, 160)
    theirs = folder / "answers_europa_90pct_sft.jsonl"
    assert len(pagella.score("mt-bench-it", theirs, data=folder, judge="none").items) == 160


@pytest.mark.parametrize("note", ['["\\ud83d", "b"]', "[" * 5000], ids=["half an emoji", "deep"])
def test_a_list_that_a_cell_spells_badly_ends_no_run(note):
    halved = '["Ciao \\ud83d", "E poi?"]'
    data = pandas.DataFrame({"chat": [halved], "note": [note], "response": [halved]})
    judge = Scripted(lambda request: Generated("", "[[3]]"))
    assert job(task(), data, counting(), {"judge": judge}, judge="x").run("a").scores.value[0] == 3
    assert "Ciao ? | " in judge.asked[0].prompt.text
    replies = pagella.score(task(), data, data=data, judge="none", out="b").items.response
    assert [*replies] == ["Ciao ?", "E poi?"]


def test_an_empty_case_of_a_rubric_is_the_default_rubric():
    keys = 'scorer = "judge"\nscale = [1, 10]\nrubric = { by = "a", cases = { "2|3" = "" } }\n'
    judge = by_turn()
    job(task(keys), rows(), counting(), {"judge": judge}, judge="x").run("run")
    assert "how correct, helpful and well written" in judge.asked[0].prompt.text


def test_a_conversation_past_the_limit_is_skipped_and_named():
    data = pandas.DataFrame({"chat": [["Sì."] * 201, ["No."] * 2], "note": "n"})
    [plan] = job(task(), data, counting(), judge="none").plans
    assert plan.dataset.warnings == [
        "1 row skipped: chat goes past the limit of 200 turns or messages (row 1)."
    ]
