"""Generating a reply with llama-server, which ends by the rules of a local model's."""

from typing import TYPE_CHECKING

from pagella.core.digests import draw
from pagella.core.replies import stop_position
from pagella.core.requests import Generated, GenerateRequest
from pagella.models.served.llama.client import PATH, LlamaApi
from pagella.models.served.server import InternalServerError

if TYPE_CHECKING:
    from pagella.models.encoding import Encoded


def generate(
    client: LlamaApi, request: GenerateRequest, prompt: "Encoded", end_of_turn: str | None
) -> Generated:
    """Write a reply. The server halts at any stop string, and goes on if that is in a thought."""
    decoding, thinking = request.decoding, prompt.context.starts_thinking
    endings = [end_of_turn] if end_of_turn else []
    tokens: list[int] = []
    text, stop, ended, stepwise = "", None, False, False
    while not ended and len(tokens) < decoding.max_tokens:
        too_short = len(tokens) < decoding.min_tokens
        remaining = (decoding.min_tokens if too_short else decoding.max_tokens) - len(tokens)
        try:
            completion = client.complete(
                prompt.tokens + tokens,
                n_predict=1 if stepwise else remaining,
                stop=[""] if stepwise else [*decoding.stop, *endings],
                preserved_tokens=endings,  # or a special token has no text to match a stop string
                ignore_eos=too_short,
                temperature=decoding.temperature,
                top_p=decoding.top_p,
                repeat_penalty=decoding.repetition_penalty,
                repeat_last_n=len(prompt.tokens) + decoding.max_tokens,
                seed=draw(request.seed, len(tokens)),
            )
        except InternalServerError as error:
            # The server fails on a reply that is not UTF-8, as a weak or damaged model writes.
            # That is taken a token at a time, with an empty stop string that hides its text.
            if stepwise or "Failed to parse" not in str(error):
                raise
            stepwise = True
            continue
        ended = completion.stop_type == "eos"
        tokens += completion.tokens[:-1] if ended else completion.tokens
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
        path=PATH,
        prompt_tokens=len(prompt.tokens),
    )
