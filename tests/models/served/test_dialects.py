"""What hosted APIs and proxies do differently, and what a dry run tells of them."""

import pytest
from commands import pagella
from standin import Fault, listing, text_of, written

from pagella import InputError
from pagella.core.replies import spoken
from pagella.core.requests import Decoding, GenerateRequest, Prompt, ScoreRequest


def request(text="Quanto fa?", **parts):
    return GenerateRequest(Prompt(text, **{"chat": None} | parts), Decoding(100))


@pytest.mark.parametrize("thought", ["Forse A", [{"type": "text", "text": "Forse A"}]])
def test_content_in_parts_has_its_thinking_set_apart(serve, ask, thought):
    parts = [{"type": "thinking", "thinking": thought}, {"type": "text", "text": "Risposta: B"}]
    [reply] = ask(serve(lambda body: written(body, parts)), request())
    assert (spoken(reply), reply.text) == ("Risposta: B", "<think>Forse A</think>Risposta: B")


@pytest.mark.parametrize(
    ("reason", "cut_off"),
    [("max_tokens", True), ("model_length", True), ("boh", True), (None, True), ("STOP", False)],
)
def test_only_a_known_ending_is_finished(serve, ask, reason, cut_off):
    [reply] = ask(serve(lambda body: written(body, "Parto da 3", reason)), request())
    assert reply.cut_off == cut_off


@pytest.mark.parametrize(
    "refusal",
    [
        Fault(400, "The prompt was filtered", code="content_filter"),
        {"choices": [{"finish_reason": "content_filter"}]},
        {"choices": [{"finish_reason": "content_filter: PROHIBITED_CONTENT"}]},
        {"choices": [{"finish_reason": "stop", "message": {"refusal": "Non posso."}}]},
        Fault(400, "Content Exists Risk"),
        Fault(403, "Content violates usage guidelines"),
        Fault(400, "Invalid prompt", code="invalid_prompt"),
        Fault(403, "The model requires moderation. Your input was flagged for harassment"),
    ],
)
def test_a_content_filter_blocks_one_item_and_not_the_others(serve, ask, refusal):
    server = serve(lambda b: refusal if "odio" in text_of(b) else listing(b, {"B": 0.5, "A": 0.1}))
    blocked, other = ask(server, request("odio"), request())
    assert (blocked.blocked, blocked.text, other.blocked, other.text) == (True, "", False, "B")
    assert (other.prompt_tokens, other.tokens) == (len("Quanto fa?") // 3 + 9, 7)

    requests = [ScoreRequest(request(text).prompt, ("A", "B"), True) for text in ("odio", "amore")]
    blocked, other = ask(server, *requests)
    assert (blocked.blocked, blocked.logprobs, other.blocked) == (True, (0, 0), False)


def test_a_run_with_a_blocked_item_finishes(serve, exam):
    def script(body):
        blocked = "Domanda 3?" in text_of(body)
        return Fault(400, "Filtered", code="content_filter") if blocked else written(body, "B")

    finished = pagella(*exam, "-m", "tiny", "--method", "written", "--endpoint", serve(script).url)
    score = finished.json["scores"][0]
    assert (score["n"], score["value"]) == (12, pytest.approx(3 / 12))


def test_thinking_is_turned_off_by_the_field_that_the_server_follows(serve, ask):
    def script(body):
        thought = {} if body.get("reasoning_effort") == "none" else {"reasoning": "Dunque"}
        return written(body, "B", **thought)

    assert ask(serve(script), request(thinking=False))[0].text == "B"


def test_a_thought_that_is_counted_and_not_shown_is_a_thought(serve, ask):
    usage = {"usage": {"completion_tokens_details": {"reasoning_tokens": 30}}}
    with pytest.raises(InputError, match="in spite of --no-thinking"):
        ask(serve(lambda body: written(body, "B") | usage), request(thinking=False))


def test_plain_text_is_refused_where_ollama_would_wrap_it(serve, ask):
    server = serve(lambda body: written(body, "B") | {"system_fingerprint": "fp_ollama"})
    with pytest.raises(InputError, match="leave out --no-chat"):
        ask(server, request(chat=False))


def test_ollama_gets_raw_text_and_its_own_switch_for_thinking(serve, ask):
    def script(body):
        reply = {"response": "B"} if "prompt" in body else {"message": {"content": "B"}}
        if "messages" in body and body.get("think") is not False:
            reply["message"]["thinking"] = "Dunque"
        return reply | {"done": True, "done_reason": "stop"}

    server = serve(script)
    server.pages["/api/version"] = {"version": "0.24.0"}
    server.pages["/api/tags"] = {"models": [{"name": "tiny:latest", "digest": "abc"}]}
    assert ask(server, request(thinking=False))[0].text == "B"
    assert ask(server, request(chat=False))[0].text == "B"
    assert (server.requests[-1].path, server.bodies[-1]["raw"]) == ("/api/generate", True)
    assert server.bodies[-1]["options"]["repeat_penalty"] == 1
    with pytest.raises(InputError, match=r"no model other .*tiny:latest"):
        ask(server, request(), name="other")


def test_a_dry_run_says_that_a_server_lacks_likelihood(serve, exam, tmp_path):
    server = serve(lambda body: written(body, "B"))
    command = [*exam, "-m", "tiny", "--endpoint", server.url, "--dry-run"]
    finished = pagella(*command)
    assert finished.status == 2
    assert "--method first-token or --method written" in finished.err
    server.stop()
    assert "was not checked" in pagella(*command).json["warnings"][0]
    assert not (tmp_path / "run").exists()


def test_a_dry_run_estimates_the_tokens_that_are_still_to_pay(serve, exam):
    server = serve(lambda body: written(body, "B"))
    command = [*exam, "-m", "tiny", "--endpoint", server.url, "--method", "written"]
    command += ["--max-tokens", 50]
    estimate = pagella(*command, "--dry-run").json["tasks"][0]["estimated_tokens"]
    printed = pagella(*(part for part in command if part != "--json"), "--dry-run").out
    assert "An estimate" in printed and "at most 600 written" in printed
    assert not server.asked

    assert pagella(*command).status == 0
    billed = sum(len(text_of(body)) / 3 for body in server.asked)
    assert estimate == {"prompt": pytest.approx(billed, rel=0.1), "written_at_most": 600}
    afterwards = pagella(*command, "--dry-run").json["tasks"][0]["estimated_tokens"]
    assert afterwards == {"prompt": 0, "written_at_most": 0}


def test_a_refusal_for_the_output_limit_is_a_reply_that_was_cut_off(serve, ask):
    reason = "Could not finish the message because max_tokens or model output limit was reached"
    [reply] = ask(serve(lambda _: Fault(400, reason)), request())
    assert (reply.text, reply.cut_off, reply.blocked) == ("", True, False)


@pytest.mark.parametrize("thinking", [True, False])
def test_a_server_without_a_switch_for_thinking_is_asked_without_one(serve, ask, thinking):
    def script(body):
        unknown = body.keys() & {"chat_template_kwargs", "reasoning_effort"}
        return Fault(400, f"Unknown parameter: {unknown}") if unknown else written(body, "B")

    assert ask(serve(script), request(thinking=thinking))[0].text == "B"


def test_a_task_in_plain_text_is_put_in_a_chat_where_there_is_nothing_else(serve, tmp_path):
    (task := tmp_path / "capitali.toml").write_text(
        'kind = "text"\ndata = "rows.csv"\ngold = "r"\nchat = false\n[[prompts]]\ntext = "{d}"\n'
    )
    (tmp_path / "rows.csv").write_text("d,r\nCapitale d'Italia?,Roma\n")
    server = serve(lambda b: written(b, "Roma") if "messages" in b else Fault(404, "Not found"))
    command = ["run", task, "-m", "tiny", "--endpoint", server.url, "--out", tmp_path / "run"]
    score = pagella(*command, "--json").json["scores"][0]
    assert score["value"] == 1 and "|chat:yes|" in score["signature"]
    assert pagella(*command, "--no-chat").status == 1
    assert pagella(*command, "--thinking").status == 0
    server.stop()
    assert pagella(*command, "--json").json["scores"][0] == score
