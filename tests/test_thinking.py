"""A task's limit on tokens is for the answer, and a thought has room of its own."""

import re
from contextlib import ExitStack

import pytest
from scripted import Scripted, job
from standin import Fault, StandIn, is_probe, text_of, written
from stored import exam_file

import pagella
from pagella.core.requests import Capabilities, Generated


def thought_length(prompt):
    """From 400 to 1,600 tokens."""
    return 400 + int(re.search(r"quesito (\d+)", prompt)[1]) % 4 * 400


def thinker(shown=True, window=10**6):
    def script(body):
        if is_probe(body):
            return written(body, "Ciao")
        if body["max_tokens"] > window:
            return Fault(400, f"The maximum context length is {window} tokens")
        needed = thought_length(text_of(body))
        ending = ("A", "stop") if body["max_tokens"] > needed else (None, "length")
        thought = {"reasoning_content": "Dunque"} if shown else {}
        details = {"reasoning_tokens": min(needed, body["max_tokens"])}
        return written(body, *ending, **thought) | {"usage": {"completion_tokens_details": details}}

    return script


@pytest.fixture
def served(tmp_path):
    with ExitStack() as servers:

        def start(script, count=8):
            servers.callback((server := StandIn(script)).stop)
            options = {"endpoint": server.url, "method": "written", "out": tmp_path / "run"}
            options["data"] = exam_file(tmp_path / "exam.csv", range(count))
            return server, lambda **more: pagella.run("exam", "tiny", **options, **more).scores

        yield start


def opened_by_the_template(body):
    is_done = is_probe(body) or body["max_tokens"] > thought_length(text_of(body))
    return written(body, *(("Forse B</think>A", "stop") if is_done else ("Forse B", "length")))


@pytest.mark.parametrize(
    "script", [thinker(), thinker(shown=False), thinker(window=3000), opened_by_the_template]
)
def test_a_served_model_that_turns_out_to_think_gets_room(served, script):
    server, run = served(script)
    scores = run()
    assert scores.value[0] == 1 and "room_to_think:4096" in scores.signature[0]
    server.bodies.clear()
    assert run().equals(scores) and not server.asked


def counted_in_the_total(body):
    needed = 0 if is_probe(body) else thought_length(text_of(body))
    reply = written(body, *(("A", "stop") if body["max_tokens"] > needed else ("La", "length")))
    usage = reply["usage"]
    usage["total_tokens"] = sum(usage.values()) + min(needed, body["max_tokens"])
    return reply


def never_closed_in_time(body):
    is_done = is_probe(body) or body["max_tokens"] > 2000
    return written(body, *(("B?\nNo</think>A", "stop") if is_done else ("B?\nNo", "length")))


@pytest.mark.parametrize(
    ("script", "options"),
    [
        (counted_in_the_total, {}),
        (never_closed_in_time, {}),
        (never_closed_in_time, {"stop": "\n"}),
    ],
)
def test_a_thought_that_no_first_reply_shows_gets_room(served, script, options):
    assert served(script)[1](**options).value[0] == 1


def test_one_longer_reply_shows_that_a_model_only_rambles(served):
    server, run = served(lambda body: written(body, "Dunque", "length"))
    assert "room_to_think" not in run().signature[0] and len(server.asked) == 8 + 1


def test_a_typed_limit_is_hard_and_its_replies_are_not_asked_twice(served):
    server, run = served(thinker())
    assert run(max_tokens=768).value[0] == 0.25
    assert {body["max_tokens"] for body in server.asked} == {768}
    assert run().value[0] == 1 and len(server.asked) == 8 + 6


def test_once_most_replies_need_room_the_others_start_with_it(served):
    server, run = served(thinker(), 100)
    assert run().value[0] == 1
    assert sum(body["max_tokens"] == 768 for body in server.asked) == 16


class Local(Scripted):
    @property
    def capabilities(self):
        return Capabilities(self.verbs, window=8192)


def token_limits(tmp_path, text):
    """Of a model that never ends its reply."""
    model = Local(lambda request: Generated("", text, cut_off=True))
    job("exam", exam_file(tmp_path / "exam.csv", [1]), model, method="written").run(
        tmp_path / "run"
    )
    return [request.decoding.max_tokens for request in model.asked]


def test_room_grows_only_as_far_as_the_window_leaves_the_prompt_whole(tmp_path):
    first, second, last = token_limits(tmp_path, "<think>Dunque")
    assert (first, second) == (768, 768 + 4096) and 7000 < last < 8192 - 100


@pytest.mark.parametrize("text", ["Dunque, vediamo", "<think>Sì.</think>" + "Dunque " * 400])
def test_an_answer_that_goes_on_and_on_gets_no_more(tmp_path, text):
    assert token_limits(tmp_path, text) == [768]
