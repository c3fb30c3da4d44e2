import json

import pytest
from standin import Fault, text_of, written

from pagella import InputError, PagellaError
from pagella.core.replies import spoken
from pagella.core.requests import Decoding, GenerateRequest, Prompt


def request(text="Quanto fa?", chat=None, thinking=None, seed=0, **decoding):
    prompt = Prompt(text, chat=chat, thinking=thinking)
    return GenerateRequest(prompt, Decoding(100, **decoding), seed)


def replying(content, finish_reason="stop", **rest):
    return lambda body: written(body, content, finish_reason, **rest)


def test_a_chat_has_the_started_reply_at_the_end_of_the_user_turn(serve, ask):
    server = serve(replying("B"))
    prompt = Prompt("2+2?", (("1+1?", "2"),), "Sii breve.", "Ragioniamo", chat=None)
    [reply] = ask(server, GenerateRequest(prompt, Decoding(100)))
    assert server.requests[-1].path == "/v1/chat/completions"
    assert [(turn["role"], turn["content"]) for turn in server.bodies[0]["messages"]] == [
        ("system", "Sii breve."),
        ("user", "1+1?"),
        ("assistant", "2"),
        ("user", "2+2?\n\nRagioniamo"),
    ]
    assert (reply.text, reply.tokens, reply.cut_off, reply.path) == ("B", 7, False, "endpoint")
    assert reply.prompt.endswith("[user]\n2+2?\n\nRagioniamo")


def test_without_chat_the_plain_prompt_is_completed(serve, ask):
    server = serve(replying(" quattro"))
    [reply] = ask(server, request("Due più due fa", chat=False))
    assert server.requests[-1].path == "/v1/completions"
    assert server.bodies[0]["prompt"] == reply.prompt == "Due più due fa"
    assert reply.text == " quattro"


def test_greedy_decoding_leaves_nothing_to_the_servers_defaults(serve, ask):
    server = serve(replying("B"))
    ask(server, request())
    wanted = {"temperature": 0, "top_p": 1, "repetition_penalty": 1, "max_tokens": 100}
    assert wanted.items() <= server.bodies[0].items()


def test_each_sample_has_its_own_seed(serve, ask):
    server = serve(lambda body: written(body, f"seme {body['seed']}"))
    replies = ask(server, *(request(seed=n, temperature=0.8, top_p=0.9) for n in range(20)))
    assert [reply.text for reply in replies] == [f"seme {n}" for n in range(20)]
    wanted = {"temperature": 0.8, "top_p": 0.9, "top_k": -1, "min_p": 0}
    assert wanted.items() <= server.bodies[0].items()
    assert json.loads(server.bodies[0]["generation_config"])["do_sample"]


@pytest.mark.parametrize(
    "script",
    [
        replying("<think>a\n\nb</think>Risposta: C\n\nAltro", "length"),
        replying("Risposta: C\n\nAltro", "length", reasoning_content="a\n\nb"),
        replying("Risposta: C\n\nAltro", "length", reasoning="a\n\nb"),
    ],
)
def test_a_stop_string_never_matches_inside_a_think_block(serve, ask, script):
    server = serve(script)
    [reply] = ask(server, request(stop=("\n\n",)))
    assert (reply.text, reply.cut_off) == ("<think>a\n\nb</think>Risposta: C", False)
    assert "stop" not in server.bodies[0]


def test_reasoning_without_content_is_an_empty_answer_and_not_retried(serve, ask):
    server = serve(replying(None, "length", reasoning_content="forse B"))
    [reply] = ask(server, request())
    assert (spoken(reply), reply.cut_off, len(server.bodies)) == ("", True, 1)
    assert "forse B" in reply.text


@pytest.mark.parametrize("thinking", [True, False])
def test_thinking_is_passed_to_the_chat_template(serve, ask, thinking):
    server = serve(replying("<think>\n\n</think>B"))
    ask(server, request(thinking=thinking))
    assert server.bodies[-1]["chat_template_kwargs"] == {"enable_thinking": thinking}


@pytest.mark.parametrize("script", [replying("391", reasoning="Dunque"), replying("<think>Dunque")])
def test_a_model_that_thinks_when_told_not_to_is_refused(serve, ask, script):
    with pytest.raises(InputError, match="in spite of --no-thinking"):
        ask(serve(script), request(thinking=False))


def test_beams_are_refused_before_any_request(serve, ask):
    server = serve(replying("B"))
    with pytest.raises(InputError, match="--beams 1"):
        ask(server, request(beams=3))
    assert not server.bodies


@pytest.mark.parametrize(("name", "value"), [("repetition_penalty", 1.05), ("min_tokens", 50)])
def test_a_setting_outside_the_protocol_needs_a_server_that_knows_it(serve, ask, name, value):
    def checking(body):
        return Fault(400, f"{name} must be positive") if body[name] < 0 else written(body, "B")

    server = serve(checking)
    ask(server, request(**{name: value}))
    assert server.bodies[-1][name] == value
    with pytest.raises(InputError, match=f"ignores {name}"):
        ask(serve(replying("B")), request(**{name: value}))


def hosted(body):
    """Refuses one field at a time, as OpenAI does for its reasoning models."""
    if "max_tokens" in body:
        return Fault(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens'.")
    for name in body.keys() - {"model", "messages", "max_completion_tokens", "temperature", "seed"}:
        return Fault(400, f"Unknown parameter: '{name}'.")
    if body["temperature"] != 1:
        return Fault(400, "Unsupported value: 'temperature'. Only the default (1) is supported.")
    return written(body, "B")


def test_a_hosted_models_dialect_is_learnt_once(serve, ask):
    server = serve(hosted)
    ask(server, *[request(temperature=1, seed=5)] * 3, concurrency=1)
    accepted = [body for body in server.bodies if not isinstance(hosted(body), Fault)]
    assert accepted == server.bodies[-3:]
    assert (accepted[0]["max_completion_tokens"], accepted[0]["seed"]) == (100, 5)


@pytest.mark.parametrize(
    ("options", "field"),
    [
        ({}, "temperature"),
        ({"temperature": 1, "top_p": 0.9}, "top_p"),
        ({"temperature": 1, "repetition_penalty": 1.1}, "repetition_penalty"),
    ],
)
def test_a_recorded_setting_is_never_dropped(serve, ask, options, field):
    with pytest.raises(PagellaError, match=field):
        ask(serve(hosted), request(**options))


@pytest.mark.parametrize("window", [2048, 2051, 300])
def test_a_prompt_read_in_part_is_found_from_the_token_count(serve, ask, window):
    fitting = "abc" * (2046 - 9 if window > 2000 else 100)  # its count is as round as a window
    lengths = ["abc" * 50, fitting, "abc" * 2100, "abc" * 9000]
    replies = ask(serve(replying("B", window=window)), *map(request, lengths))
    assert [reply.truncated for reply in replies] == [False, False, True, True]


def test_a_tokenizer_with_long_tokens_is_not_taken_for_truncation(serve, ask):
    def script(body):
        return written(body, "B") | {"usage": {"prompt_tokens": len(text_of(body)) // 7}}

    assert not ask(serve(script), request("parola " * 500))[0].truncated


def test_a_server_that_counts_no_tokens_is_asked_once(serve, ask):
    server = serve(lambda body: written(body, "B") | {"usage": None})
    [reply] = ask(server, request())
    assert (reply.text, reply.truncated, len(server.bodies)) == ("B", False, 1)
