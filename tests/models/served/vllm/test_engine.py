"""Against the stand-in and, where it is installed, a real vLLM. The local engine is the oracle."""

import re
from dataclasses import replace
from datetime import date

import httpx2
import pytest
import tiny
from commands import pagella
from models.parrot import ended_by, parrot
from models.test_reasoning import TEMPLATES, chat
from standin import Fault, echoing
from tokenizers.pre_tokenizers import Metaspace, Sequence
from vllm_standin import BLOCK

from pagella import InputError, PagellaError
from pagella.core.requests import Decoding, GenerateRequest, Prompt, RollingRequest, ScoreRequest
from pagella.models.local.causal import CausalModel
from pagella.models.opening import open_model

PASSAGE = "Il gatto dorme sul divano e il cane corre nel prato. "


def request(context, *continuations, **parts):
    return ScoreRequest(Prompt(context, **{"separator": ""} | parts), continuations)


REQUESTS = [
    request("DOMANDA: perché?\n\nRISPOSTA: ", "A", "B", "vero"),
    request("Rispo", "sta", "x"),  # a token spans the join
    request("Città, caffè e 😀 però", " è così", " è già", "è", "😀", " Roma è bellissima"),
    request(PASSAGE * 25 + "È così? ", "Sì", "No", "Sì, però"),
    request("", "Il gatto dorme.", "Il gatto dormì."),
    request("Scrivi [</s>], <b> e [...] e basta", "</s>", "no"),
    request("Tre? ", "A", "B", examples=(("Uno? ", "A"), ("Due? ", "B"))),
    request("2+2?", "A", "B", chat=True, system="Sii breve.", reply_start="Risposta: "),
    request("Tre?", "A", "è B", chat=True, examples=(("Uno?", "A"), ("Due?", "B"))),
    request("Che cos'è <|turn|> o <mask>?", "A", "B", chat=True),
]


def answer_locally(model, tokenizer, requests, window=None):
    engine = CausalModel(model, tokenizer, window)
    outputs = dict(getattr(engine, requests[0].verb)(dict(enumerate(requests))))
    return [outputs[position] for position in range(len(requests))]


def assert_same_scores(outputs, expected):
    for served, local in zip(outputs, expected, strict=True):
        assert (served.prompt, served.tokens) == (local.prompt, local.tokens)
        assert served.logprobs == pytest.approx(local.logprobs, abs=1e-3)
        assert served.truncated == local.truncated


def assert_same_replies(outputs, expected):
    for served, local in zip(outputs, expected, strict=True):
        assert served == replace(local, path="vLLM", prompt_tokens=served.prompt_tokens)


def computed(server):
    metrics = httpx2.get(server.url.removesuffix("v1") + "metrics", trust_env=False).text
    return float(re.search(r'source=\\?"local_compute\\?"} ([\d.]+)', metrics)[1])


def test_documents_get_the_local_engines_scores(server, ask, model, tokenizer):
    requests = [RollingRequest(PASSAGE * 5 + "Però [</s>] è 😀.", 16), RollingRequest("A", 100)]
    expected = answer_locally(model, tokenizer, requests)
    for served, local in zip(ask(server, *requests), expected, strict=True):
        assert (served.tokens, served.is_lossless) == (local.tokens, True)
        assert served.logprob == pytest.approx(local.logprob, abs=1e-2)


@pytest.mark.parametrize("is_cached", [True, False], ids=["cached", "echo"])
def test_both_routes_give_the_local_engines_scores(
    server, ask, model, tokenizer, is_cached, monkeypatch
):
    cheaper = "pagella.models.served.vllm.client.VllmApi._is_cache_cheaper"
    monkeypatch.setattr(cheaper, lambda *_: is_cached)
    outputs = ask(server, *REQUESTS)
    assert_same_scores(outputs, answer_locally(model, tokenizer, REQUESTS))
    assert {scored.path for scored in outputs} == {"vLLM"}


def test_more_options_than_one_request_can_name_are_scored(server, ask, model, tokenizer):
    words = {tokenizer.decode(token) for token in range(4, tiny.VOCABULARY)}
    requests = [request("1", *sorted(word for word in words if word.isascii()))]
    assert len(requests[0].continuations) > 128
    assert_same_scores(ask(server, *requests), answer_locally(model, tokenizer, requests))


def test_a_prompt_past_the_window_is_cut_as_a_local_models_is(server, ask, model, tokenizer):
    text = PASSAGE * 50
    requests = [
        request(text + "Chi dorme? ", "A", "il gatto", passage=(0, len(text))),
        request(text + "Chi dorme? ", "A", "il gatto è lì", lm_eval=True),
    ]
    outputs = ask(server, *requests)
    assert all(scored.truncated for scored in outputs)
    assert_same_scores(outputs, answer_locally(model, tokenizer, requests, window=510))


def test_a_passage_is_read_once_and_long_options_once_each(server, ask, tokenizer):
    def cost(*requests):
        before = computed(server)
        ask(server, *requests)
        return computed(server) - before

    trials = cost(request("Ciao ", "A", "B"))
    texts = [f"{n}. {PASSAGE * 25}Domanda {q}? " for q in range(6) for n in range(2)]
    length = len(tokenizer.encode(texts[0]))
    letters = cost(*(request(text, "A", "B", "C", "D") for text in texts)) - trials
    assert 1.9 * length < letters <= 2 * length + len(texts) * BLOCK

    options = [f"{n} {PASSAGE * 2}" for n in range(4)]
    lengths = [1 + len(tokenizer.encode(f"Ciao {option}")) for option in options]
    assert cost(request("Ciao ", *options)) - trials <= sum(lengths)


@pytest.mark.parametrize(
    "decoding",
    [Decoding(12), Decoding(12, 4, repetition_penalty=1.5), Decoding(20, stop=("e", "a"))],
    ids=["plain", "penalty", "stop"],
)
def test_greedy_replies_equal_the_local_engines(server, ask, model, tokenizer, decoding):
    prompts = [
        Prompt("Quanto fa 2+2?", chat=None, reply_start="Ragioniamo passo passo"),
        Prompt("Il gatto?", (("Il cane?", "corre"),), "Sii breve.", chat=True),
        Prompt("Il gatto dorme sul"),
        Prompt("Ciao", chat=True, thinking=True),
    ]
    requests = [GenerateRequest(prompt, decoding) for prompt in prompts]
    outputs = ask(server, *requests)
    assert_same_replies(outputs, answer_locally(model, tokenizer, requests))
    assert outputs[3].starts_thinking and outputs[3].cut_off
    assert not decoding.stop or (set(outputs[3].text) & {"e", "a"} and not outputs[2].cut_off)


def test_samples_differ_by_their_seeds_alone(server, ask):
    sampling = Decoding(12, temperature=0.8, top_p=0.9)
    requests = [GenerateRequest(Prompt("Scrivi.", chat=None), sampling, n) for n in (1, 2, 1)]
    first, second, again = ask(server, *requests)
    assert first.text == again.text != second.text


def test_check_compares_the_cached_route_with_echo(server):
    command = ["check", "-m", "tiny", "--endpoint", server.url]
    report = pagella(*command, "--dtype", "float32", "--json").json
    assert report["passed"] and [row["tolerance"] for row in report["comparisons"]] == [1e-3] * 2
    assert report["tokens"]["plain"]["first"][0] == "<s>"
    assert "agrees with the server's echo" in pagella(*command).out


def test_check_fails_where_the_cache_spoils_the_numbers(stand_in):
    server = stand_in()
    sound = server.script

    def spoilt(body):
        if "logprob_token_ids" in body:
            body["prompt"] = [
                [5] * 64 + tokens[64:] if tokens[64:] else tokens for tokens in body["prompt"]
            ]
        return sound(body)

    server.script = spoilt
    finished = pagella("check", "-m", "tiny", "--endpoint", server.url, "--dtype", "float32")
    assert finished.status == 1 and "FAILED log-probabilities, shared passage" in finished.out


def test_a_question_takes_one_request_for_its_tokens_and_one_for_its_scores(stand_in, ask):
    def count_requests(questions):
        server = stand_in()
        ask(server, *(request(f"{n}? ", "A", "B", "C") for n in range(questions)), concurrency=1)
        return len(server.bodies)

    assert count_requests(6) - count_requests(1) == 2 * 5


def test_a_tokenizer_that_marks_a_texts_start_gets_each_text_alone(stand_in, ask, model):
    tokenizer = tiny.tokenizer()
    steps = [Metaspace(" ", "first", split=False), tokenizer.backend_tokenizer.pre_tokenizer]
    tokenizer.backend_tokenizer.pre_tokenizer = Sequence(steps)
    requests = REQUESTS[:3]
    outputs = ask(stand_in(tokenizer=tokenizer), *requests)
    assert_same_scores(outputs, answer_locally(model, tokenizer, requests))


def test_an_older_server_is_asked_by_echo(stand_in, ask, model, tokenizer):
    server = stand_in(ignored=("logprob_token_ids", "return_token_ids"))
    assert_same_scores(ask(server, *REQUESTS), answer_locally(model, tokenizer, REQUESTS))
    written = [GenerateRequest(Prompt("Ciao", chat=True), Decoding(6))]
    assert_same_replies(ask(server, *written), answer_locally(model, tokenizer, written))
    assert "update vLLM" in pagella("check", "-m", "tiny", "--endpoint", server.url).err


def test_sglang_scores_through_its_cache_and_writes_as_any_server(stand_in, ask, model, tokenizer):
    server = stand_in(program="sglang")
    outputs = ask(server, *REQUESTS)
    assert_same_scores(outputs, answer_locally(model, tokenizer, REQUESTS))
    assert {scored.path for scored in outputs} == {"SGLang"}
    assert all(len(body["prompt"][0]) < 8 for body in server.completions)  # only the trials
    assert (
        ask(server, GenerateRequest(Prompt("Ciao", chat=True), Decoding(6)))[0].path == "endpoint"
    )


def test_an_adapter_has_its_bases_window_and_tokenizer(stand_in, ask):
    server = stand_in()
    adapter = {"id": "lora", "owned_by": "vllm", "parent": "tiny", "max_model_len": None}
    server.pages["/v1/models"]["data"].append(adapter)
    assert ask(server, REQUESTS[7], name="lora")[0].path == "vLLM"
    assert {body["model"] for body in server.bodies} == {"lora"}


def test_a_gateway_without_the_tokenizer_routes_is_asked_as_any_server(stand_in, ask):
    server = stand_in()
    sound = server.script
    server.script = lambda body: sound(body) if "max_tokens" in body else Fault(404, "Not found")
    assert ask(server, GenerateRequest(Prompt("Ciao"), Decoding(6)))[0].path == "endpoint"


def test_a_chat_that_its_text_does_not_give_back_is_left_to_the_server(stand_in, ask):
    server = stand_in()
    sound = server.script
    server.script = lambda body: {"prompt": "Ciao"} if "tokens" in body else sound(body)
    requests = [GenerateRequest(Prompt("Ciao", chat=chat), Decoding(2)) for chat in (True, False)]
    assert [reply.path for reply in ask(server, *requests)] == ["endpoint", "vLLM"]
    with pytest.raises(InputError, match="leave out --chat"):
        ask(server, request("Ciao", "A", chat=True))


@pytest.mark.parametrize("value", [7.5, -9999.0, None])
def test_a_logit_or_a_missing_logprob_is_never_a_score(stand_in, ask, value):
    server = stand_in()
    sound = server.script

    def script(body):
        reply = sound(body)
        if body.get("echo"):
            reply["choices"][0]["logprobs"]["token_logprobs"][-2] = value
        return reply

    server.script = script
    with pytest.raises(PagellaError, match="for a log-probability"):
        ask(server, REQUESTS[0])


@pytest.mark.parametrize("names", [{}, {"bos_token": None}], ids=["bos", "eos"])
def test_an_empty_prompt_gets_the_token_that_the_tokenizer_names(
    stand_in, ask, model, tmp_path, names
):
    tokenizer, requests = tiny.tokenizer("$A", None, **names), [REQUESTS[4]]
    expected = answer_locally(model, tokenizer, requests)
    server = stand_in(tokenizer=tokenizer)
    with pytest.raises(InputError, match="--enable-tokenizer-info-endpoint"):
        ask(server, *requests)
    server.entry["root"] = tiny.save(tmp_path, model, tokenizer)
    assert_same_scores(ask(server, *requests), expected)
    server.entry["root"], server.pages["/tokenizer_info"] = "/gone", tokenizer.special_tokens_map
    assert_same_scores(ask(server, *requests), expected)


@pytest.mark.parametrize("family", sorted(TEMPLATES.keys() - {"command", "command reasoning"}))
def test_a_reasoning_models_template_is_known_by_what_it_writes(stand_in, family):
    """Command's two stand-ins name their mark only in a comment, which no server shows."""
    template, thinks, before_the_answer = TEMPLATES[family]
    server = stand_in(tokenizer=tiny.tokenizer(chat_template=template))
    served = open_model("tiny", {"endpoint": server.url})
    [(_, scored)] = served.answer({"1": request("Ciao", "A", chat=True)})
    assert scored.prompt.endswith(before_the_answer)
    assert served.capabilities.thinks == thinks and served.capabilities.scores_chats
    served.close()


def test_the_servers_date_becomes_a_local_runs(stand_in, ask, model):
    tokenizer = tiny.tokenizer(chat_template=chat(opening="Oggi: {{ strftime_now('%d %b %Y') }}"))
    requests = [request(f"È il {date.today():%d %b %Y}?", "A", "B", chat=True)]
    outputs = ask(stand_in(tokenizer=tokenizer), *requests)
    assert_same_scores(outputs, answer_locally(model, tokenizer, requests))


@pytest.mark.parametrize(("ending", "is_token"), [("<|fine|>", True), ("<EUT>", False)])
def test_a_reply_ends_with_its_turn(stand_in, ask, ending, is_token):
    tokenizer = ended_by(ending, is_token)
    model = parrot(tokenizer, f"Roma{ending}xyz</s>")
    requests = [GenerateRequest(Prompt("Capitale?", chat=True), Decoding(20))]
    outputs = ask(stand_in(model, tokenizer), *requests)
    assert_same_replies(outputs, answer_locally(model, tokenizer, requests))
    assert (outputs[0].text, outputs[0].cut_off) == ("Roma", False)


def test_stop_strings_are_sent_unless_a_thought_is_open(stand_in, ask):
    server = stand_in()
    for thinking, sent in (False, ["zzz"]), (True, []):
        prompt = Prompt("Ciao", chat=True, thinking=thinking)
        ask(server, GenerateRequest(prompt, Decoding(3, stop=("zzz",))))
        assert server.completions[-1]["stop"] == sent


def test_the_window_and_the_template_count_only_where_they_can_change_an_output(stand_in):
    served = open_model("tiny", {"endpoint": stand_in().url})
    sampled = GenerateRequest(Prompt("Ciao"), Decoding(5, temperature=1))
    for asked, counts in [
        (REQUESTS[0], False),
        (REQUESTS[3], True),
        (REQUESTS[7], True),
        (sampled, True),
    ]:
        identity = served.identity_for(asked)
        assert (bool(identity["window"]), bool(identity["template"])) == (counts, counts)
        assert identity["bos"]
    served.close()


def test_scores_that_were_stored_by_the_general_route_are_kept(stand_in, model, exam):
    tokenizer = tiny.tokenizer()
    server = stand_in(tokenizer=tokenizer)
    by_tokens, by_text = server.script, echoing(model, tokenizer)
    command = [*exam, "-m", "tiny", "--endpoint", server.url]
    server.entry["owned_by"] = "someone"
    server.script = lambda body: (by_text if body.get("echo") else by_tokens)(body)
    before = pagella(*command).json["scores"][0]
    server.entry["owned_by"], server.script = "vllm", by_tokens
    after = pagella(*command).json["scores"][0]
    assert after["value"] == before["value"] and "|window:512|" in after["signature"]
    assert len(server.completions) == server.completions.count(server.completions[0])  # the trial
