import math

import pytest
from standin import Fault, listing, text_of, written

from pagella import InputError
from pagella.core.requests import Prompt, ScoreRequest


def request(*continuations, text="Quale?", chat=None):
    return ScoreRequest(Prompt(text, chat=chat), continuations, first_token=True)


def listing_script(probabilities):
    return lambda body: listing(body, probabilities)


@pytest.mark.parametrize(
    ("chat", "path"), [(None, "/v1/chat/completions"), (False, "/v1/completions")]
)
def test_an_answer_has_the_tokens_that_begin_it(serve, ask, chat, path):
    server = serve(
        listing_script({"B": 0.3, "A": 0.25, " A": 0.15, "Bene": 0.1, "\n": 0.05, "b": 0.01})
    )
    [scored] = ask(server, request("A", "B", "C", chat=chat))
    assert list(map(math.exp, scored.logprobs[:2])) == pytest.approx([0.4, 0.3])
    assert -math.inf < scored.logprobs[2] < math.log(0.01)
    assert not scored.undecided
    assert scored.prompt_tokens == len(text_of(server.bodies[-1])) // 3 + 9
    assert (server.requests[-1].path, server.bodies[-1]["max_tokens"]) == (path, 1)


@pytest.mark.parametrize(
    ("probabilities", "undecided"),
    [
        ({"La": 0.9, "Il": 0.05}, True),
        ({"La": 0.9, "neg": 0.05}, False),
        ({"neg": 0.5, "neut": 0.2, "ne": 0.1}, False),
        ({"neg": 0.4, "neut": 0.3, "ne": 0.2}, True),  # "ne" may go on to either
        ({"La": 0.5, "ne": 0.3, "pos": 0.1}, True),
        ({"pos": 0.4, "neg": 0.4}, True),
    ],
)
def test_a_list_that_cannot_settle_the_winner_is_undecided(serve, ask, probabilities, undecided):
    [scored] = ask(serve(listing_script(probabilities)), request("positivo", "negativo", "neutro"))
    assert scored.undecided == undecided
    assert all(map(math.isfinite, scored.logprobs))


def test_part_of_a_character_begins_its_word(serve, ask):
    def script(body):
        reply = listing(body, {"\ufffd": 0.6, "No": 0.3})
        reply["choices"][0]["logprobs"]["content"][0]["top_logprobs"][0]["bytes"] = [0xC3]
        return reply

    [scored] = ask(serve(script), request("È vero", "No"))
    assert list(map(math.exp, scored.logprobs)) == pytest.approx([0.6, 0.3])


@pytest.mark.parametrize("labels", [("molto buono", "molto cattivo"), ("1", "10"), ("A", " A")])
def test_labels_that_start_alike_are_refused_before_any_request(serve, ask, labels):
    server = serve(None)
    with pytest.raises(InputError, match="share their first token"):
        ask(server, request("A", "B"), request(*labels))
    assert not server.bodies


def test_labels_that_the_model_spells_alike_are_refused(serve, ask):
    with pytest.raises(InputError, match="'ironico' and 'ironia' share their first token"):
        ask(serve(listing_script({"iron": 0.8, "No": 0.1})), request("ironico", "ironia", "No"))


@pytest.mark.parametrize(
    "script",
    [
        lambda body: written(body, "B"),
        listing_script({"B": 1.0}),
        lambda body: Fault(400, "logprobs is unknown") if "logprobs" in body else written(body, ""),
        lambda body: (
            written(body, "B")
            if "Quale" in text_of(body)
            else listing_script({"1": 0.5, "2": 0.1})(body)
        ),
    ],
)
def test_a_server_without_top_logprobs_is_refused(serve, ask, script):
    with pytest.raises(InputError, match=r"no top_logprobs.*--method written"):
        ask(serve(script), request("A", "B"))


def test_a_server_that_lists_only_five_is_asked_for_five(serve, ask):
    def script(body):
        if body.get("top_logprobs", 0) > 5:
            return Fault(400, "top_logprobs must be at most 5")
        return listing(body, {"A": 0.2, "B": 0.1})

    assert ask(serve(script), request("A", "B"))[0].logprobs[0] == pytest.approx(math.log(0.2))


def test_thinking_is_turned_off_or_the_method_refused(serve, ask):
    def script(body):
        if body.get("reasoning_effort") == "none":
            return listing(body, {"B": 0.7, "A": 0.1})
        return listing(body, {"<think>Dunque": 0.99, "A": 0.001})

    assert ask(serve(script), request("A", "B"))[0].logprobs[1] == pytest.approx(math.log(0.7))
    with pytest.raises(InputError, match="always thinks first"):
        ask(serve(listing_script({"<think>Dunque": 0.99, "A": 0.001})), request("A", "B"))
