import pytest
import tiny
from commands import pagella
from standin import Fault, echoing, written

from pagella import InputError, PagellaError
from pagella.core.requests import Prompt, RollingRequest, ScoreRequest
from pagella.models.local.causal import CausalModel


def request(context, *continuations):
    return ScoreRequest(Prompt(context, separator=""), continuations)


REQUESTS = [
    request("DOMANDA: perché?\n\nRISPOSTA: ", "A", "B", "vero"),
    request("Rispo", "sta", "x"),  # a token spans the join
    request("Il gatto dorme ", "sul divano", "perché è stanco"),
    request("Città, caffè e 😀 però", " è così", "è", "😀"),  # characters of several tokens
    request("RISPOSTA:\n\n", "A", " A"),
]


@pytest.fixture(scope="module")
def model():
    return tiny.causal()


@pytest.mark.parametrize("wrap", ["<s> $A", "$A"])
@pytest.mark.parametrize("dialect", ["vllm", "sglang"])
def test_scores_equal_the_local_engines(serve, ask, model, dialect, wrap):
    tokenizer = tiny.tokenizer(wrap, chat_template=None)  # from which a local run infers a BOS
    requests = [case for case in REQUESTS if "<s>" in wrap or case.prompt.text != "Rispo"]
    local = dict(CausalModel(model, tokenizer).score(dict(enumerate(requests))))
    served = ask(serve(echoing(model, tokenizer, dialect)), *requests)
    for position, scored in enumerate(served):
        assert scored.logprobs == pytest.approx(local[position].logprobs, abs=1e-4)
        assert (scored.tokens, scored.prompt) == (local[position].tokens, local[position].prompt)


def test_the_space_that_ends_a_context_is_scored_with_the_continuation(serve, ask, model):
    tokenizer = tiny.tokenizer()
    [scored] = ask(serve(echoing(model, tokenizer)), request("Questa frase è ", "ironica"))
    context = tokenizer("Questa frase è").input_ids
    word = tokenizer(" ironica", add_special_tokens=False).input_ids
    assert scored.logprobs == pytest.approx([tiny.logprob(model, context, word)], abs=1e-4)


def test_an_exam_gets_the_local_models_answers(serve, model, exam, tmp_path):
    def logprobs(out, *options):
        assert pagella(*exam[:4], "--out", out, *options).status == 0
        return [row["logprobs"] for row in pagella("show", out, "--items").lines]

    server = serve(echoing(model, tiny.tokenizer()))
    served = logprobs(tmp_path / "served", "-m", "tiny", "--endpoint", server.url)
    local = logprobs(tmp_path / "local", "-m", tiny.save(tmp_path / "tiny", model))
    assert len(served) == 12
    assert served == [pytest.approx(row, abs=1e-4) for row in local]


def only_the_written_token(body):
    reply = written(body, " e")
    reply["choices"][0]["logprobs"] = {"tokens": [" e"], "token_logprobs": [-0.5]}
    return reply


@pytest.mark.parametrize(
    "script",
    [
        lambda body: written(body, " e"),
        only_the_written_token,
        lambda _: Fault(400, "echo is not supported"),
        lambda _: Fault(404, "This is a chat model"),
    ],
)
def test_a_server_without_prompt_logprobs_is_refused_at_the_first_request(serve, exam, script):
    server = serve(script)
    finished = pagella(*exam, "-m", "tiny", "--endpoint", server.url)
    assert (finished.status, len(server.asked)) == (2, 1)
    assert "--method written" in finished.err


def test_a_server_that_appends_eos_is_refused(serve, ask, model):
    with pytest.raises(InputError, match="not just the prompt's"):
        ask(serve(echoing(model, tiny.tokenizer("<s> $A </s>"))), REQUESTS[0])


@pytest.mark.parametrize("keep", [slice(30), slice(-30, None)])
def test_a_prompt_that_the_server_cuts_gets_no_score(serve, ask, model, keep):
    long = request(" ".join(map(str, range(40))) + " RISPOSTA: ", "A", "B")
    with pytest.raises(PagellaError, match="only part of the prompt"):
        ask(serve(echoing(model, tiny.tokenizer(), keep=keep)), long)


@pytest.mark.parametrize("value", [None, float("nan")])
def test_a_missing_logprob_is_an_error_and_never_a_score(serve, ask, model, value):
    def script(body):
        reply = echoing(model, tiny.tokenizer())(body)
        reply["choices"][0]["logprobs"]["token_logprobs"][-2] = value
        return reply

    with pytest.raises(PagellaError, match="not a number"):
        ask(serve(script), REQUESTS[0])


def test_likelihood_in_a_chat_template_is_refused(serve, ask):
    server = serve(None)
    with pytest.raises(InputError, match="leave out --chat"):
        ask(server, ScoreRequest(Prompt("Ciao", chat=True), ("A",)))
    assert not server.bodies


def test_a_server_that_takes_no_tokens_is_refused_documents(serve, ask, model):
    server = serve(echoing(model, tiny.tokenizer()))
    with pytest.raises(InputError, match="does not take tokens, so a document cannot be cut"):
        ask(server, RollingRequest("Un documento."))
