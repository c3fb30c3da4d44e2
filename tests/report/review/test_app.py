import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import httpx2
import pandas
import psutil
import pytest
from commands import pagella, start
from scripted import Scripted, evaluated, job

from pagella import load, score
from pagella.core.requests import Generated, Scored
from pagella.report.review import open_browser
from pagella.report.review.app import create_app
from pagella.report.review.sheets import select_reviewable, sheets_of
from pagella.store.journal import Journal

TOKEN = {"Authorization": "Bearer token"}


@pytest.fixture
def sheet(sheets):
    return sheets()[0]


@pytest.fixture
def client(sheet):
    return create_app([sheet], "prima", "token").test_client()


@pytest.fixture
def api(sheet):
    return f"/api/sheets/{sheet.result.evaluation.name}"


@pytest.fixture
def journal(run):
    return Journal(run / "grades.jsonl")


def test_doubtful_answers_come_first_and_the_rest_in_a_fixed_random_order(sheets):
    rows = list(sheets()[0].answers)
    assert sorted(rows[:2]) == [2, 5]
    assert sorted(rows) == list(range(1, 21))
    assert rows[2:] != sorted(rows[2:])
    assert rows == list(sheets()[0].answers)


def test_a_card_tells_thought_from_answer(client, api):
    card = client.get(f"{api}/answers/3", headers=TOKEN).json
    assert card["reply"][0] == ["thought", "<think>forse B</think>"]
    assert [text[-1] for kind, text in card["reply"] if kind == "answer"] == ["A"]
    assert (card["gold"], card["reading"], card["automatic"]) == ("B. <i>no</i>", "A. sì", False)


@pytest.mark.parametrize(
    "headers",
    [
        {},
        {"Authorization": "Bearer other"},
        {"Authorization": "Bearer tokèn"},
        {"Cookie": "token=token"},
        TOKEN | {"Host": "site.example"},
        TOKEN | {"Host": "localhost.site.example"},
        TOKEN | {"Origin": "http://site.example"},
        TOKEN | {"Origin": "http://localhost:1"},
        TOKEN | {"Origin": "null"},
    ],
)
def test_nothing_is_read_or_posted_from_elsewhere(client, api, journal, headers):
    """Flask's test client opens no socket."""
    of_run = ("/api/sheets", "/api/progress", "/api/last")
    for path in (*of_run, f"{api}/answers/1", f"{api}/grades", f"{api}/disagreements"):
        assert client.get(path, headers=headers).status_code == 403
    for path in (f"{api}/grades/1", f"{api}/disagreements/1"):
        assert client.put(path, json={"correct": True}, headers=headers).status_code == 403
    assert client.post("/api/undo", json={}, headers=headers).status_code == 403
    assert not journal.path.exists()


def test_the_page_is_confined_and_holds_nothing_of_the_run(client):
    page = client.get("/")
    assert "default-src 'none'" in page.headers["Content-Security-Policy"]
    assert "Set-Cookie" not in page.headers
    assert "token" not in page.text and "esame" not in page.text


@pytest.mark.parametrize(
    ("row", "body", "status"),
    [
        (1, "", 400),
        (1, "{}", 400),
        (1, '{"correct": "no"}', 400),
        (1, '{"correct": 1}', 400),
        (1, " " * 2000, 413),
        (21, '{"correct": true}', 404),
    ],
)
def test_a_malformed_grade_is_not_stored(client, api, journal, row, body, status):
    assert client.put(f"{api}/grades/{row}", data=body, headers=TOKEN).status_code == status
    assert not journal.path.exists()


def test_scores_show_the_grades(client, api, run):
    for row, correct in [(2, True), (5, False), (1, False), (3, False), (4, True), (6, True)]:
        client.put(f"{api}/grades/{row}", json={"correct": correct}, headers=TOKEN)
    client.put(f"{api}/grades/1", json={"correct": None}, headers=TOKEN)
    scores = pagella("show", run, "--json").json["scores"]
    values = {(s["metric"], s["slice"].get("answers")): s["value"] for s in scores}
    assert values["accuracy", None] == 17 / 20
    assert values["accuracy_reviewed", None] == 18 / 20
    assert values["reviewed", None] == 5 / 20
    assert (values["agreement", "doubtful"], values["agreement", "others"]) == (1 / 2, 1)


def reviewed(results):
    graded = results.items.dropna(subset="grader")
    return list(zip(graded.correct_reviewed, graded.grader, strict=True))


def test_a_grader_takes_back_only_their_own_grade(run, sheet):
    def standing_after(correct, grader):
        sheet.grade(1, correct, grader)
        return reviewed(load(run))

    assert standing_after(True, "prima") == [(True, "prima")]
    assert standing_after(False, "seconda") == []  # a tie decides nothing
    assert standing_after(None, "prima") == [(False, "seconda")]
    assert standing_after(False, "seconda") == [(False, "seconda")]  # a save that was sent twice
    assert standing_after(None, "seconda") == []


def test_graders_who_save_at_once_lose_nothing(sheets):
    [sheet] = sheets()
    grades = [(row, True, grader) for row in range(1, 21) for grader in "abcdef"]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda grade: sheet.grade(*grade), grades))
    assert sorted((row, grade.correct, grade.grader) for row, grade in sheet.grades()) == grades


def test_a_grade_follows_its_reply(run, sheets, tmp_path):
    [sheet], path = sheets(), tmp_path / "esame.jsonl"
    sheet.grade(2, True, "prima")
    assert reviewed(score("exam", path, data=path, out=run, by="answer")) == [(True, "prima")]

    records = sheet.result.evaluation.journal("answer").path
    records.write_text(records.read_text().replace("Non saprei.", "Risposta: A"))
    assert reviewed(load(run)) == []


def test_the_browser_is_not_given_the_token_as_an_argument(tmp_path, monkeypatch):
    opened = []
    monkeypatch.setattr("webbrowser.open", opened.append)
    open_browser("http://127.0.0.1:1/#segreto", tmp_path)
    assert opened == [(tmp_path / "review.html").as_uri()]
    assert "#segreto" in (tmp_path / "review.html").read_text()


def test_the_command_serves_on_loopback_until_ctrl_c(run, api):
    process = start("review", run, "--grader", "prima")
    try:
        assert "Grading as prima" in process.stdout.readline()
        link = urlsplit(process.stdout.readline().strip())
        sockets = psutil.Process(process.pid).net_connections()
        assert {socket.laddr.ip for socket in sockets} == {"127.0.0.1"}
        httpx2.put(
            f"http://{link.netloc}{api}/grades/2",
            json={"correct": True},
            headers={"Authorization": f"Bearer {link.fragment}"},
            trust_env=False,
        ).raise_for_status()
        process.send_signal(signal.SIGINT)
        out, errors = process.communicate(timeout=60)
    finally:
        process.kill()
    assert process.returncode == 0
    assert "0.900" in out and "agreement" in out
    assert link.fragment not in out + errors and "PUT" not in errors


def test_mistakes_in_the_arguments_are_named(run, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        mistakes = {
            "change --port": [run, "--port", taken.getsockname()[1]],
            "up to 65535": [run, "--port", 70000],
            "--grader takes": [run, "--grader", " "],
            "no such evaluation": [run, "--evaluation", "altro"],
            "is not a run": [tmp_path / "nowhere"],
        }
        for message, arguments in mistakes.items():
            finished = pagella("review", *arguments)
            assert (finished.status, message in finished.err) == (2, True), finished.err


def test_a_run_without_written_answers_is_refused(run, tmp_path):
    model = Scripted(lambda request: Scored("", (-1.0, -2.0)))
    evaluated("exam", tmp_path / "esame.jsonl", model, tmp_path / "likelihood")
    finished = pagella("review", tmp_path / "likelihood")
    assert (finished.status, "--method written" in finished.err) == (2, True)


def test_each_sample_is_an_answer_and_equal_replies_share_a_grade(run, tmp_path):
    replies = iter(["Risposta: A", "Risposta: B", "Risposta: B"])
    model = Scripted(lambda request: Generated("", next(replies)))
    options = {"method": "written", "samples": 3, "limit": 1}
    evaluated("exam", tmp_path / "esame.jsonl", model, tmp_path / "samples", **options)
    [sheet] = sheets_of(load(tmp_path / "samples").results[0])
    assert [sheet.answers[n].label.partition(", ")[2] for n in (1, 2, 3)] == [
        f"sample {n}" for n in (1, 2, 3)
    ]
    sheet.grade(next(n for n, answer in sheet.answers.items() if answer.item.correct), False, "a")
    assert len(sheet.grades()) == 2
    assert load(tmp_path / "samples").results[0].headline.estimate.value == 0


def test_a_conversation_that_rules_score_shows_its_earlier_turns(tmp_path):
    (task := tmp_path / "t.toml").write_text('kind="text"\ngold="a"\n[[prompts]]\nturns="turns"')
    data = pandas.DataFrame({"turns": [["Dove vivi?", "Ripeti."]], "a": ["Roma"]})
    model = Scripted(lambda request: Generated("", "Nella capitale"))
    [sheet] = sheets_of(job(str(task), data, model).run(tmp_path / "run").results[0])
    card = sheet.answers[1].card(sheet.result.run)
    assert card["conversation"] == [("User", "Dove vivi?"), ("Model", "Nella capitale")]
    assert (card["question"], card["gold"], card["automatic"]) == ("Ripeti.", "Roma", False)
    sheet.grade(1, True, "prima")
    assert reviewed(load(tmp_path / "run")) == [(True, "prima")]


def test_replies_that_are_neither_right_nor_wrong_are_named_as_left_out(run, tmp_path):
    text = 'kind="text"\ngold="it"\nmetrics=["chrf"]\n[[prompts]]\ntext="{en}"'
    (task := tmp_path / "traduzione.toml").write_text(text)
    (path := tmp_path / "frasi.csv").write_text("en,it,response\nhello,ciao,salve\n")
    score(task, path, data=path, out=run)
    selected, [reason] = select_reviewable(load(run).results)
    assert [result.task for result in selected] == ["exam"]
    assert "traduzione" in reason and "chrf marks no reply right or wrong" in reason
    finished = pagella("review", run, "--task", "traduzione")
    assert (finished.status, "no reply right or wrong" in finished.err) == (2, True)
