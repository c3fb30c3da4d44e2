"""Separating a reasoning model's answer from its thoughts."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from pagella.core.requests import Generated


@dataclass(frozen=True)
class Marks:
    """The strings with which a family of models marks its reasoning."""

    opening: str
    closing: str
    answer: str = ""  # stands before the answer, whether or not a thought came first
    ending: str = ""  # stands after the answer, before the turn ends
    pattern: str = ""  # a pattern that finds its templates, where opening and closing would not do
    always: bool = False  # it thinks without being asked to
    channels: bool = False  # a thought is a message, and other messages may precede the answer


_COMMAND = "<|START_THINKING|>", "<|END_THINKING|>"
_THINK = "<think>\n", "\n</think>\n\n"
# A template belongs to the first family that it fits.
MARKS = {
    "gpt-oss": Marks(
        "<|channel|>analysis<|message|>",
        "<|end|><|start|>assistant",
        "<|channel|>final<|message|>",
        ending="<|end|>",
        pattern=r"<\|channel\|>(analysis|final)|<\|end\|><\|start\|>assistant",
        always=True,
        channels=True,
    ),
    "muse": Marks(
        " to=self<|message|>",
        "<|eom|><|start|>assistant",
        " to=user<|message|>",
        pattern=r"to=self<\|message\|>",
        always=True,
        channels=True,
    ),
    "solar": Marks(
        "<|think|>",
        "<|end|><|begin|>assistant",
        "<|content|>",
        ending="<|end|>",
        pattern=r"<\|begin\|>assistant<\|think\|>",
        always=True,
        channels=True,
    ),
    "inkling": Marks(
        "<|content_thinking|>",
        "<|end_message|><|message_model|>",
        "<|content_text|>",
        ending="<|end_message|>",
        pattern=r"<\|content_thinking\|>",
        always=True,
        channels=True,
    ),
    "kimi": Marks(
        "<|open|>think<|sep|>",
        "<|close|>think<|sep|>",
        "<|open|>response<|sep|>",
        ending="<|close|>response<|sep|>",
        pattern=r"<\|open\|>(think|response)<\|sep\|>",
    ),
    "apriel": Marks(
        "Here are my reasoning steps:\n",
        "\n[BEGIN FINAL RESPONSE]\n",
        ending="[END FINAL RESPONSE]",
        always=True,
    ),
    "seed": Marks("<seed:think>", "</seed:think>", pattern="<seed:", always=True),
    "command": Marks(
        *_COMMAND, "<|START_RESPONSE|>", "<|END_RESPONSE|>", pattern=r"<\|START_RESPONSE\|>"
    ),
    "command-text": Marks(*_COMMAND, "<|START_TEXT|>", "<|END_TEXT|>", pattern=r"<\|START_TEXT\|>"),
    "gemma": Marks("<|channel>thought\n", "<channel|>"),
    "apertus": Marks("<|inner_prefix|>", "<|inner_suffix|>"),
    "mistral": Marks("[THINK]", "[/THINK]"),
    "exaone": Marks("<thought>\n", "\n</thought>\n"),
    "minimax": Marks("<mm:think>", "</mm:think>"),
    "hunyuan": Marks("<think:opensource>", "</think:opensource>"),
    "k2": Marks("<ifm|think>\n", "</ifm|think>"),
    # Of DeepSeek's templates that know of thoughts, only R1's leave the model to open one.
    "r1": Marks(*_THINK, pattern=r"(?s)</think>.*<\uff5cAssistant\uff5c>\Z", always=True),
    "think": Marks(*_THINK),
}


def first_mark(marker: str) -> str:
    """Return a marker's first token, which is all that a reply is sure to have of it."""
    return re.split(r"(?<=[>\]])", marker.strip())[0]


def _any_of(markers: Iterable[str]) -> str:
    return "|".join(re.escape(marker.strip()) for marker in dict.fromkeys(markers) if marker)


# Apriel opens a thought in plain words, which any other model might write in an answer.
_OPENINGS = [first_mark(marks.opening) for name, marks in MARKS.items() if name != "apriel"]
_CLOSINGS = [marks.answer for marks in MARKS.values()]
_CLOSINGS += [marks.closing for marks in MARKS.values() if not marks.channels]
# A server that drops gpt-oss's special tokens leaves the channels' bare names, as in
# `analysisForse A.assistantfinalB`.
_CLOSING = re.compile(
    r"<\|channel\|>\s*final(?:\s*<\|constrain\|>\s*\w+)?\s*<\|message\|>|assistantfinal|"
    + _any_of(_CLOSINGS)
)
_MARK = re.compile(rf"(?P<closing>{_CLOSING.pattern})|\Aanalysis(?=[A-Z])|{_any_of(_OPENINGS)}")
_ANSWER_END = re.compile(_any_of(["<|return|>", *(marks.ending for marks in MARKS.values())]))
_WRAPPED = re.compile(r"\s*<response>(.*?)(?:</response>|\Z)", re.DOTALL)  # after Granite's thought


def answer_span(text: str, starts_thinking: bool = False) -> tuple[int, int]:
    """Find the answer in a reply: after the last thought, and before one that is left open."""
    start, opened = 0, 0 if starts_thinking else None
    for mark in _MARK.finditer(text):
        if mark["closing"]:
            start, opened = mark.end(), None
        elif opened is None:
            opened = mark.start()
    end = len(text) if opened is None else opened
    if start and (wrapped := _WRAPPED.match(text, start, end)):
        return wrapped.span(1)
    closed = _ANSWER_END.search(text, start, end)
    return start, closed.start() if closed else end


def closes_a_thought(text: str) -> bool:
    """Whether this part of a reply has a mark after which an answer starts."""
    return bool(_CLOSING.search(text))


def spoken(reply: Generated) -> str:
    """Return the reply without its thoughts."""
    start, end = answer_span(reply.text, reply.starts_thinking)
    return reply.text[start:end]


def has_thought(reply: Generated) -> bool:
    """Whether there are words, and not only marks, outside the answer."""
    start, end = answer_span(reply.text, reply.starts_thinking)
    outside = reply.text[:start] + reply.text[end:]
    for marks in MARKS.values():
        for marker in (marks.opening, marks.answer, marks.closing):
            outside = outside.replace(marker.strip(), "")
    return bool(_ANSWER_END.sub("", outside).strip())


def thinking_notes(replies: Iterable[Generated], max_tokens: int | None) -> list[str]:
    thought = [has_thought(reply) for reply in replies]
    if not any(thought):
        return []
    budget = f", within {max_tokens:,} tokens for thought and answer" if max_tokens else ""
    return [
        f"The model thought first in {sum(thought):,} of {len(thought):,} replies{budget}. "
        "Only what follows a thought is read."
    ]


def stop_position(
    text: str, stop: tuple[str, ...], starts_thinking: bool = False, end_of_turn: str | None = None
) -> int | None:
    """Find the end of turn or first stop string. White space before the answer is no stop."""
    turn, ended, _ = text.partition(end_of_turn) if end_of_turn else (text, "", "")
    start, end = answer_span(turn, starts_thinking)
    start = end - len(turn[start:end].lstrip())
    stops = [position for string in stop if (position := turn.find(string, start, end)) >= 0]
    return min(stops, default=len(turn) if ended else None)
