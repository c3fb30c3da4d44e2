"""Against a real llama-server, with the local engine and plain transformers as oracles."""

import io
import re
from dataclasses import replace

import httpx2
import pytest
import tiny
import torch
from commands import pagella
from models.converting import write_gguf
from sentencepiece import SentencePieceProcessor, SentencePieceTrainer

from pagella import InputError, PagellaError
from pagella.core.requests import Decoding, GenerateRequest, Prompt, RollingRequest, ScoreRequest
from pagella.models.local.causal import CausalModel
from pagella.models.opening import open_model

PASSAGE = "Il gatto dorme sul divano e il cane corre nel prato. "


def request(context, *continuations, **parts):
    return ScoreRequest(Prompt(context, **{"separator": ""} | parts), continuations)


def answer_locally(model, requests, window=None):
    engine = CausalModel(model, tiny.tokenizer(), window)
    outputs = dict(getattr(engine, requests[0].verb)(dict(enumerate(requests))))
    return [outputs[position] for position in range(len(requests))]


def assert_same_scores(outputs, expected):
    for served, local in zip(outputs, expected, strict=True):
        assert served.logprobs == pytest.approx(local.logprobs, abs=2e-3)
        assert (served.prompt, served.tokens) == (local.prompt, local.tokens)
        assert served.truncated == local.truncated


def test_scores_equal_the_local_engines(server, ask, model):
    requests = [
        request("DOMANDA: perché?\n\nRISPOSTA: ", "A", "B", "vero"),
        request("È così? ", "Sì", "No"),
        request("Rispo", "sta", "x"),  # a token spans the join
        request("Città, caffè e 😀 però", " è così", " è già", "è", "😀", " Roma è bellissima"),
        request("", "Il gatto dorme.", "Il gatto dormì."),
        request("Scrivi </s> e basta", "</s>", "no"),
        request("2+2?", "A", "B", chat=True, system="Sii breve.", reply_start="Risposta: "),
        request("Che cos'è <|turn|> o </s>?", "A", "B", chat=True),
    ]
    assert_same_scores(ask(server, *requests), answer_locally(model, requests))


def test_documents_get_the_local_engines_scores_unless_there_are_too_many(server, ask, model):
    requests = [RollingRequest(PASSAGE + "Però </s> è 😀.", 16), RollingRequest("A", 100)]
    for served, local in zip(ask(server, *requests), answer_locally(model, requests), strict=True):
        assert (served.tokens, served.is_lossless) == (local.tokens, True)
        assert served.logprob == pytest.approx(local.logprob, abs=1e-2)
    with pytest.raises(InputError, match=r"a request for each token.* choose a --limit"):
        ask(server, RollingRequest(PASSAGE * 10_000))


def test_a_rare_part_of_a_character_is_found_in_the_whole_vocabulary(
    server, ask, model, monkeypatch
):
    monkeypatch.setattr("pagella.models.served.llama.client._SHORT_LIST", 1)
    monkeypatch.setattr("pagella.models.served.llama.client._LONG_LIST", 2)
    tokenizer = tiny.tokenizer()
    word = tokenizer(" più", add_special_tokens=False).input_ids
    [scored] = ask(server, request("Ancora di", " più"))
    expected = tiny.logprob(model, tokenizer("Ancora di").input_ids, word)
    assert scored.logprobs == pytest.approx([expected], abs=2e-3)


def test_a_sentencepiece_model_is_scored_with_its_own_tokens(start_server, tmp_path, ask):
    trained = io.BytesIO()
    options = {"model_type": "bpe", "vocab_size": 340, "byte_fallback": True, "minloglevel": 2}
    SentencePieceTrainer.train(sentence_iterator=iter(tiny.CORPUS), model_writer=trained, **options)
    pieces = SentencePieceProcessor(model_proto=trained.getvalue(), add_bos=True)
    model, words = tiny.causal(vocab_size=340), ("A", "Sì", "perché è </s> così")
    with start_server(write_gguf(tmp_path / "pieces.gguf", model, pieces)) as server:
        [scored] = ask(server, request("Il gatto dorme? ", *words))
    context = pieces.encode("Il gatto dorme?")
    following = [pieces.encode(f"Il gatto dorme? {word}")[len(context) :] for word in words]
    expected = [tiny.logprob(model, context, tokens) for tokens in following]
    assert scored.logprobs == pytest.approx(expected, abs=2e-3)


def test_a_prompt_past_the_window_is_cut_as_a_local_models_is(start_server, gguf, ask, model):
    text = PASSAGE * 30
    requests = [
        request(text + "Chi dorme? ", "A", "il gatto", passage=(0, len(text))),
        request(text + "Chi dorme? ", "A", "il gatto è lì", lm_eval=True),
    ]
    with start_server(gguf, "-c", "256") as server:
        outputs = ask(server, *requests)
    assert all(scored.truncated for scored in outputs)
    assert_same_scores(outputs, answer_locally(model, requests, window=255))


def test_the_server_reads_each_passage_once(server, ask):
    def evaluated():
        metrics = httpx2.get(f"{server.url}/metrics", trust_env=False).text
        return float(re.search(r"^llamacpp:prompt_tokens_total (\S+)", metrics, re.M)[1])

    # More passages than the server has slots, and their questions in turn.
    texts = [f"{n}. {PASSAGE * 25}Domanda {q}? " for q in range(4) for n in range(6)]
    read = [tiny.tokenizer()(text.rstrip()).input_ids for text in texts]
    distinct = len({tuple(tokens[: n + 1]) for tokens in read for n in range(len(tokens))})
    before = evaluated()
    ask(server, *(request(text, "A", "B", "C", "D") for text in texts))
    assert 0.9 * distinct < evaluated() - before <= 1.2 * distinct


@pytest.mark.parametrize(
    "decoding",
    [
        Decoding(20),
        Decoding(20, repetition_penalty=1.5),
        Decoding(30, stop=("e", "a")),
    ],
    ids=["plain", "penalty", "stop"],
)
def test_greedy_replies_equal_the_local_engines(server, ask, model, decoding):
    """A random model writes bytes that are not UTF-8, on which the server fails."""
    prompts = [
        Prompt("Quanto fa 2+2?", chat=None, reply_start="Ragioniamo passo passo"),
        Prompt("Il gatto?", (("Il cane?", "corre"),), "Sii breve.", chat=True),
        Prompt("Il gatto dorme sul"),
    ]
    requests = [GenerateRequest(prompt, decoding) for prompt in prompts]
    outputs, expected = ask(server, *requests), answer_locally(model, requests)
    for served, local in zip(outputs, expected, strict=True):
        assert (served.prompt, served.cut_off) == (local.prompt, local.cut_off)
        assert served.tokens == local.tokens
        assert served.text.replace("\ufffd", "") == local.text.replace("\ufffd", "")
    assert outputs[0].prompt.endswith("assistant\nRagioniamo passo passo")
    assert outputs[2].prompt_tokens == len(tiny.tokenizer()(prompts[2].text).input_ids)


def test_a_stop_string_never_matches_inside_a_thought(start_server, tmp_path, ask, ascii_model):
    tokenizer = tiny.tokenizer(
        chat_template=tiny.CHAT.replace("assistant\n", "assistant\n<think>\n")
    )
    decoding = Decoding(30, stop=tuple("aeiou"))
    requests = [GenerateRequest(Prompt("Ciao", chat=chat), decoding) for chat in (True, False)]
    local = dict(CausalModel(ascii_model, tokenizer).generate(dict(enumerate(requests))))
    with start_server(write_gguf(tmp_path / "thinker.gguf", ascii_model, tokenizer)) as server:
        thought, plain = ask(server, *requests)
    assert (thought.text, plain.text) == (local[0].text, local[1].text)
    assert thought.starts_thinking and thought.cut_off and set(thought.text) & set("aeiou")
    assert not plain.cut_off


def test_a_reply_ends_with_the_model_but_not_before_its_least_length(start_server, tmp_path, ask):
    model, tokenizer = tiny.causal(), tiny.tokenizer()
    with torch.no_grad():  # the end of the text takes the place of the likeliest first token
        first = model(tiny.batch(tokenizer("Ciao").input_ids)).logits[0, -1].argmax()
        model.lm_head.weight[tokenizer.eos_token_id] = 2 * model.lm_head.weight[first]
    requests = [GenerateRequest(Prompt("Ciao"), Decoding(6, least)) for least in (0, 4)]
    with start_server(write_gguf(tmp_path / "terse.gguf", model, tokenizer)) as server:
        at_once, later = ask(server, *requests)
    assert (at_once.text, at_once.tokens, at_once.cut_off) == ("", 0, False)
    assert later.tokens == answer_locally(model, requests)[1].tokens >= 4


def test_samples_differ_by_their_seeds_alone(server, ask):
    sampling = Decoding(12, temperature=0.8, top_p=0.9)
    requests = [GenerateRequest(Prompt("Scrivi.", chat=None), sampling, n) for n in (1, 2, 1)]
    first, second, again = ask(server, *requests, concurrency=1)
    assert first.text == again.text != second.text


def test_first_tokens_have_the_models_probabilities(server, ask, model):
    tokenizer = tiny.tokenizer()
    with torch.no_grad():
        table = model(tiny.batch(tokenizer("Il gatto").input_ids)).logits[0, -1].log_softmax(-1)
    listed = {tokenizer.decode(n): table[n].item() for n in table.topk(20).indices.tolist()}
    words = [word for word in listed if word.strip().isalpha() and word.isascii()]
    alone = [w for w in words if sum(v.strip()[0] == w.strip()[0] for v in words) == 1][:2]
    first_token = ScoreRequest(Prompt("Il gatto"), tuple(map(str.strip, alone)), first_token=True)
    [scored] = ask(server, first_token)
    assert scored.logprobs == pytest.approx([listed[word] for word in alone], abs=2e-3)
    assert len(alone) == 2 and not scored.undecided
    with pytest.raises(InputError, match="share their first token"):
        ask(server, replace(first_token, continuations=("zia", "zucca")))


def test_a_served_model_is_known_by_what_the_server_tells(start_server, tmp_path, exam):
    def run(server):
        finished = pagella(*exam, "-m", "other-70B", "--endpoint", server.url)
        return finished.json["scores"][0]["signature"]

    path, signatures, port = tmp_path / "model.gguf", [], 0
    for seed in (0, 1, 0):  # the same name, size and port
        write_gguf(path, tiny.causal(seed=seed), tiny.tokenizer())
        with start_server(path, port=port) as server:
            signatures.append(run(server))
            port = server.port
    assert signatures[0] == signatures[2] != signatures[1]
    assert "model:model.gguf|" in signatures[0] and "other-70B" not in signatures[0]
    assert len(list(tmp_path.glob("run/exam-*"))) == 2
    assert run(server) == signatures[0]  # finished, so it needs no server


def test_a_model_that_changes_during_a_command_is_refused(start_server, tmp_path, gguf):
    with start_server(gguf) as server:
        served = open_model("tiny", {"endpoint": server.url})
        assert served.identity["file"] == "tiny.gguf"
    other = write_gguf(tmp_path / "tiny.gguf", tiny.causal(seed=1), tiny.tokenizer())
    with start_server(other, port=server.port), pytest.raises(PagellaError, match="changed its"):
        served.prepare()
    served.close()


def test_a_router_gives_the_model_that_is_named(start_server, tmp_path, ask, model):
    for name, weights in [("altro", tiny.causal(seed=1)), ("nostro", model)]:
        write_gguf(tmp_path / f"{name}.gguf", weights, tiny.tokenizer())
    requests = [request("È così? ", "Sì", "No")]
    with start_server(tmp_path) as server:
        assert_same_scores(ask(server, *requests, name="nostro"), answer_locally(model, requests))
