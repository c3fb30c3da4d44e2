"""Asking for the final answer alone, where the rules cannot read a reply for sure.

This is the second step of zero-shot chain of thought (Kojima et al. 2022): the prompt, the reply,
then a cue. Whoever is asked sees what the first model saw, and never the gold.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial

from pagella.core.plan import Records, Role, Stage
from pagella.core.replies import spoken
from pagella.core.requests import (
    Capabilities,
    Decoding,
    Generated,
    GenerateRequest,
    Prompt,
    Request,
    Scored,
    ScoreRequest,
)
from pagella.kinds.marking import likeliest, read_reply, reading_of, shown_choices
from pagella.store.evaluation import Evaluation
from pagella.task.items import Question

CHOOSING, STATING = "choosing", "stating"  # the stages: by likelihood, and in writing
_CUE = "Quindi la risposta è"
_FEW_TOKENS = Decoding(24, stop=("\n",))

# Each request's name, with its question, the prompt that asked it, and the reply.
Replies = Callable[[Records], Iterator[tuple[str, Question, Prompt, Generated]]]


def stages(replies: Replies, reader: Capabilities, role: Role) -> list[Stage]:
    def requests(stage: str, records: Records) -> dict[str, Request]:
        asked: dict[str, Request] = {}
        for name, question, prompt, reply in replies(records):
            reading = reading_of(question, reply)
            # A server may lack likelihood, and none has it after a chat.
            choices = () if reader.served else shown_choices(question)
            if (reading.answer is None or reading.doubtful) and bool(choices) == (
                stage == CHOOSING
            ):
                again = _again(prompt, reply, own=role == "model")
                asked[name] = (
                    ScoreRequest(again, choices) if choices else GenerateRequest(again, _FEW_TOKENS)
                )
        return asked

    return [
        Stage(CHOOSING, "score", partial(requests, CHOOSING), role),
        Stage(STATING, "generate", partial(requests, STATING), role),
    ]


def second_outputs(evaluation: Evaluation) -> Mapping[str, Scored | Generated] | None:
    if CHOOSING not in evaluation.stages:
        return None
    return {**evaluation.outputs(CHOOSING, Scored), **evaluation.outputs(STATING, Generated)}


def second_answer(question: Question, output: Scored | Generated, seed: int) -> str | None:
    if isinstance(output, Scored):
        logprobs = dict(zip(shown_choices(question), output.logprobs, strict=True))
        return likeliest(logprobs, "drawn", seed, question.key)
    return read_reply(question, f"{_CUE} {spoken(output).strip()}").answer


def _again(prompt: Prompt, reply: Generated, own: bool) -> Prompt:
    prompt = prompt if own else prompt.without_pictures()  # a reader needs only the words
    said = (spoken(reply).strip() and spoken(reply)) or reply.text  # a thought that was cut off
    said = (prompt.reply_start + said).strip()
    # Where the whole is too long, the longer of the passage and the reply loses its start.
    in_reply = len(prompt.text), len(prompt.text) + len(said)
    return replace(
        prompt,
        reply_start=f"{said}\n\n{_CUE} ".lstrip(),
        separator=prompt.separator if prompt.reply_start else "\n\n",
        chat=prompt.chat if own else None,
        thinking=False if prompt.thinking else prompt.thinking,
        passage=max(prompt.passage, in_reply, key=lambda span: span[1] - span[0]),
    )
