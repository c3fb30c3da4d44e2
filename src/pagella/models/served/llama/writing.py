"""Having llama-server write a reply, which ends by the rules of a local model's."""

from pagella.core.digests import draw
from pagella.core.replies import stop_position
from pagella.core.requests import Generated, GenerateRequest
from pagella.models.encoding import Encoded
from pagella.models.served.llama.client import Client, Completion
from pagella.models.served.server import FailureError


def write(
    client: Client, request: GenerateRequest, prompt: Encoded, end_of_turn: str | None, path: str
) -> Generated:
    """The server halts at any stop string, and is sent on if that one does not count."""
    decoding, thinking = request.decoding, prompt.context.starts_thinking
    tokens: list[int] = []
    text, stop, ended, stepwise = "", None, False, False
    while not ended and len(tokens) < decoding.max_tokens:
        try:
            more = _more(client, request, prompt.tokens, tokens, end_of_turn, stepwise)
        except FailureError as error:
            if stepwise or "Failed to parse" not in str(error):
                raise
            stepwise = True
            continue
        ended = more.stop_type == "eos"
        tokens += more.tokens[:-1] if ended else more.tokens
        text = client.detokenize(tokens)
        stop = stop_position(text, decoding.stop, thinking, end_of_turn)
        ended |= stop is not None
    return Generated(
        prompt=prompt.context.text,
        text=text[:stop],
        cut_off=not ended,
        starts_thinking=thinking,
        tokens=len(tokens),
        truncated=prompt.truncated,
        path=path,
        prompt_tokens=len(prompt.tokens),
    )


def _more(
    client: Client,
    request: GenerateRequest,
    prompt: list[int],
    tokens: list[int],
    end_of_turn: str | None,
    stepwise: bool,
) -> Completion:
    """The server fails on a reply that is not UTF-8, as a weak or damaged model writes.

    Such a reply is taken a token at a time, with an empty stop string that hides its text.
    """
    decoding = request.decoding
    ending = [end_of_turn] if end_of_turn else []
    too_short = len(tokens) < decoding.min_tokens
    room = (decoding.min_tokens if too_short else decoding.max_tokens) - len(tokens)
    return client.complete(
        prompt + tokens,
        n_predict=1 if stepwise else room,
        stop=[""] if stepwise else [*decoding.stop, *ending],
        preserved_tokens=ending,  # or a special token has no text, and matches no stop string
        ignore_eos=too_short,
        temperature=decoding.temperature,
        top_p=decoding.top_p,
        repeat_penalty=decoding.repetition_penalty,
        repeat_last_n=len(prompt) + decoding.max_tokens,
        seed=draw(request.seed, len(tokens)),
    )
