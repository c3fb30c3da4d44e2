import signal
from contextlib import ExitStack
from threading import Barrier, Event, Semaphore, Thread

import pytest
from commands import pagella, start
from standin import DROP, Fault, is_probe, text_of, written

from pagella import PagellaError
from pagella.core.requests import Decoding, GenerateRequest, Prompt
from pagella.models.served.server import Throttle, answer_concurrently

REQUEST = GenerateRequest(Prompt("Quanto fa?", chat=None), Decoding(100))


def answering(body):
    return written(body, "Risposta: B")


def failing_first(*faults):
    waiting = list(faults)
    return lambda body: waiting.pop(0) if waiting else answering(body)


def run_command(exam, server):
    return [*exam, "-m", "tiny", "--method", "written", "--endpoint", server.url]


def count_records(tmp_path):
    return sum(len(path.read_text().splitlines()) for path in tmp_path.glob("run/records/*.jsonl"))


def test_passing_faults_are_retried(serve, ask, quick_retries):
    server = serve(failing_first(Fault(429), Fault(500), DROP, Fault(503)))
    assert ask(server, REQUEST)[0].text == "Risposta: B"
    assert len(server.bodies) == 5


def test_the_wait_is_as_long_as_retry_after_says(serve, ask, monkeypatch):
    waits = []
    monkeypatch.setattr("time.sleep", waits.append)
    ask(serve(failing_first(Fault(429, headers={"Retry-After": "37"}))), REQUEST)
    assert waits == [pytest.approx(37, abs=1)]


@pytest.mark.parametrize(
    ("fault", "attempts", "message"),
    [
        (Fault(429, "Slow down"), 35, "429: Slow down.*--concurrency"),
        (Fault(429, "Tomorrow", {"Retry-After": "86400"}), 1, "Tomorrow.*later"),
        (Fault(500, "Out of memory"), 7, "500: Out of memory"),
        (DROP, 7, "does not answer"),
        (Fault(200, headers={"Content-Length": "9999"}), 7, "does not answer"),  # half a reply
        (Fault(400, "The maximum context length is 64"), 1, "length is 64.*--max-tokens"),
        (Fault(400, "You must provide a chat template"), 1, "--no-chat"),
        (Fault(401, "Unauthorized"), 1, "Unauthorized.*no key.*PAGELLA_API_KEY"),
        (Fault(404, "The model `tiny` does not exist."), 1, "does not exist.*check -m"),
        (Fault(307, headers={"Location": "/altrove"}), 1, "moved"),
        ({"error": {"message": "Provider is down"}}, 1, "Provider is down"),
        ({"choices": []}, 1, "other than a finished completion"),
        (Fault(403, "Your account has been flagged"), 1, "403: Your account"),
        (Fault(429, "No credit", code="insufficient_quota"), 7, "No credit"),
    ],
)
def test_a_lasting_fault_ends_with_the_servers_reason(
    serve, ask, quick_retries, fault, attempts, message
):
    server = serve(lambda _: fault)
    with pytest.raises(PagellaError, match=message):
        ask(server, REQUEST)
    assert len(server.bodies) == attempts


def test_requests_run_side_by_side(serve, ask):
    together = Barrier(5, timeout=30)

    def script(body):
        together.wait()
        return answering(body)

    assert len(ask(serve(script), *[REQUEST] * 15, concurrency=5)) == 15


def test_no_job_starts_until_an_earlier_one_is_taken():
    started = []
    results = answer_concurrently(started.append, {n: n for n in range(1000)}, 3)
    next(results)
    assert len(started) <= 4
    assert len(list(results)) == 999


def test_answers_under_way_at_a_failure_are_still_given():
    failed, results = Event(), []

    def work(job):
        if job == 0:
            failed.set()
            raise PagellaError("lost")
        failed.wait()
        return job

    with pytest.raises(PagellaError, match="lost"):
        for _, result in answer_concurrently(work, {n: n for n in range(3)}, 3):
            results.append(result)
    assert sorted(results) == [1, 2]


def test_a_server_that_dies_mid_run_loses_no_answer(serve, exam, tmp_path, quick_retries):
    answers_left, answered = Semaphore(5), []

    def dying(body):
        if is_probe(body):
            return answering(body)
        if not answers_left.acquire(blocking=False):
            return DROP
        answered.append(text_of(body))
        return answering(body)

    first = serve(dying)
    command = run_command(exam, first)
    broken = pagella(*command)
    assert (broken.status, count_records(tmp_path)) == (1, 5)
    assert "the same command resumes" in broken.err

    first.stop()
    assert "check that it is running" in pagella(*command).err

    second = serve(answering, first.server_port)
    scores = pagella(*command).json["scores"]
    assert scores[0]["value"] == pytest.approx(4 / 12)
    assert len({*answered, *map(text_of, second.asked)}) == 12 == 5 + len(second.asked)

    second.stop()
    assert pagella(*command).json["scores"] == scores


def test_ctrl_c_does_not_wait_for_the_server(serve, exam, tmp_path):
    answers_left, stuck, release = Semaphore(3), Semaphore(0), Event()

    def hanging(body):
        if is_probe(body) or answers_left.acquire(blocking=False):
            return answering(body)
        stuck.release()
        release.wait()
        return DROP

    process = start(*run_command(exam, serve(hanging)), "--concurrency", "2")
    try:
        assert stuck.acquire(timeout=60) and stuck.acquire(timeout=60)
        process.send_signal(signal.SIGINT)
        _, errors = process.communicate(timeout=60)
    finally:
        release.set()
        process.kill()
    assert process.returncode == 130
    assert "Traceback" not in errors
    assert count_records(tmp_path) >= 2  # the third may have been in flight


def test_a_prompt_read_in_part_is_a_warning_beside_the_score(serve, exam):
    server = serve(lambda body: written(body, "Risposta: B", window=20))
    warnings = pagella(*run_command(exam, server)).json["warnings"]
    assert any("12 rows too long for the model" in warning for warning in warnings)


@pytest.mark.parametrize(
    ("content", "reason", "tokens"),
    [
        (None, None, 7),
        ("", "stop", 0),
        ("", "length", 0),
        (None, "stop", None),
        ("Rispo", "insufficient_system_resource", 2),
        ("R", "abort", 1),
    ],
)
def test_what_is_no_answer_is_retried_and_asked_again_on_resuming(
    serve, exam, tmp_path, monkeypatch, content, reason, tokens
):
    monkeypatch.setattr("pagella.models.served.openai.api._PAUSES", (0, 0))
    failures = {"Domanda 3?": 2, "Domanda 6?": 3}

    def script(body):
        for question, remaining in failures.items():
            if question in text_of(body) and remaining:
                failures[question] -= 1
                return written(body, content, reason) | {"usage": {"completion_tokens": tokens}}
        return answering(body)

    command = run_command(exam, serve(script))
    broken = pagella(*command)
    assert (broken.status, count_records(tmp_path)) == (1, 11) and "Item 6" in broken.err
    assert pagella(*command).json["scores"][0]["value"] == pytest.approx(4 / 12)


def test_a_run_stops_when_the_replies_come_from_another_model(serve, exam, tmp_path):
    def script(body):
        return answering(body) | {"model": "nuovo" if "Domanda 5?" in text_of(body) else "vecchio"}

    stopped = pagella(*run_command(exam, serve(script)), "--concurrency", 1)
    assert (stopped.status, count_records(tmp_path)) == (1, 4)
    assert "as vecchio, and now as nuovo" in stopped.err


def test_a_quota_of_a_minute_is_outlasted(serve, ask, monkeypatch):
    waits = []
    monkeypatch.setattr("time.sleep", waits.append)
    server = serve(lambda body: Fault(429) if sum(waits) < 61 else answering(body))
    assert ask(server, REQUEST)[0].text == "Risposta: B"


def test_fewer_requests_are_in_flight_after_too_many():
    throttle, entered = Throttle(), Event()

    def fifth():
        with throttle.slot():
            entered.set()

    with ExitStack() as running:
        for _ in range(4):
            running.enter_context(throttle.slot())
        throttle.update(429)
        Thread(target=fifth, daemon=True).start()
        assert not entered.wait(0.05)
    assert entered.wait(30)
