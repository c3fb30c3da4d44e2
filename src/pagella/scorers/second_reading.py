"""Accuracy after asking for the final answer alone, where the rules cannot read a reply for sure.

This is the second step of zero-shot chain of thought (Kojima et al. 2022): the prompt, the reply,
then a cue. Whoever is asked sees what the first model saw, and never the gold.
"""

from collections.abc import Mapping
from dataclasses import replace

from pagella.core.options import Options
from pagella.core.replies import spoken
from pagella.core.requests import (
    Capabilities,
    Decoding,
    Generated,
    GenerateRequest,
    Prompt,
    Request,
    ScoreRequest,
)
from pagella.core.stages import Role
from pagella.core.task import Task
from pagella.results.items import Answer, ItemScore
from pagella.scorers.answer import is_right, read_answer, read_output
from pagella.scorers.base import FollowUp, Sample, Scorer
from pagella.scorers.choice import likeliest
from pagella.stats.metric import ACCURACY

_ASKED_AGAIN = ACCURACY.with_variant("asked_again")
_CHOOSING, _STATING = "choosing", "stating"  # the stages: by likelihood, and in writing
_CUE = "Quindi la risposta è"
_FEW_TOKENS = Decoding(24, stop=("\n",))


class SecondReading(Scorer):
    metrics = (_ASKED_AGAIN,)

    def __init__(self, task: Task, options: Options) -> None:
        super().__init__(task, options)
        role: Role = "reader" if options.reader_model else "model"
        self.follow_ups = [FollowUp(_CHOOSING, "score", role), FollowUp(_STATING, "generate", role)]

    def requests(
        self, sample: Sample, prompt: Prompt, backend: Capabilities
    ) -> Mapping[str, Request]:
        assert isinstance(sample.output, Generated)
        reading = read_output(sample.question, sample.output)
        if reading.answer is not None and not reading.doubtful:
            return {}
        prompt = _with_reply_and_cue(prompt, sample.output, not self.options.reader_model)
        # A server may lack likelihood, and none has it after a chat.
        if (choices := sample.question.shown_choices) and not backend.served:
            return {_CHOOSING: ScoreRequest(prompt, choices)}
        return {_STATING: GenerateRequest(prompt, _FEW_TOKENS)}

    def score(self, sample: Sample) -> ItemScore:
        if second := self._second_answer(sample):
            answer = Answer(second, is_right(sample.question, second))
        else:
            answer = Answer(sample.earlier.prediction, sample.earlier.correct)
        marks = {_ASKED_AGAIN.name: float(bool(answer.correct))}
        return ItemScore(marks, variants={_ASKED_AGAIN.variant: answer})

    def _second_answer(self, sample: Sample) -> str | None:
        question = sample.question
        for output in sample.follow_ups.values():
            if isinstance(output, Generated):
                return read_answer(question, f"{_CUE} {spoken(output).strip()}").answer
            logprobs = dict(zip(question.shown_choices, output.logprobs, strict=True))
            return likeliest(logprobs, "drawn", self.options.seed, question.key)
        return None


def _with_reply_and_cue(prompt: Prompt, reply: Generated, is_same_model: bool) -> Prompt:
    prompt = prompt if is_same_model else prompt.without_pictures()  # a reader needs only words
    text = (spoken(reply).strip() and spoken(reply)) or reply.text  # a thought that was cut off
    text = (prompt.reply_start + text).strip()
    # Where the whole is too long, the longer of the passage and the reply loses its start.
    reply_span = len(prompt.text), len(prompt.text) + len(text)
    return replace(
        prompt,
        reply_start=f"{text}\n\n{_CUE} ".lstrip(),
        separator=prompt.separator if prompt.reply_start else "\n\n",
        chat=prompt.chat if is_same_model else None,
        thinking=False if prompt.thinking else prompt.thinking,
        passage=max(prompt.passage, reply_span, key=lambda span: span[1] - span[0]),
    )
