"""Applying a model's chat template, and probing it for how the model ends turns and thinks."""

import re
from dataclasses import replace
from datetime import date
from functools import cached_property
from typing import Any

from jinja2 import TemplateError

from pagella.core.digests import digest
from pagella.core.errors import InputError
from pagella.core.replies import MARKS, Marks, first_mark
from pagella.core.requests import Prompt

# What a template gets for today, so that one signature means one prompt on any day.
TODAY = date(2026, 1, 1)
# transformers lets no function into a template, so a macro stands in for its strftime_now.
_FIELDS = {f"%{code}": TODAY.strftime(f"%{code}") for code in "aAbBcdDFHIjmMpSTxXyYzZ"}
_FIELDS |= {"%-d": "1", "%e": " 1", "%-m": "1"}
_FIXED_CLOCK = (
    "{% macro strftime_now(form) %}{{ form"
    + "".join(f"|replace({field!r}, {text!r})" for field, text in _FIELDS.items())
    + " }}{% endmacro %}\n"
)
# Most families' name for the switch, then DeepSeek's and Granite's, then Command's.
_SWITCHES = ("enable_thinking", "thinking", "reasoning")
# Mistral's and Hunyuan's templates have no such switch, and think only when asked for an effort.
_EFFORT = "reasoning_effort"
# The turns of a trial conversation, in words that no template has of its own.
_QUESTION, _REPLY, _NEXT_QUESTION = "Domanda1", "Risposta1", "Domanda2"
_LOOKS_LIKE_A_TOKEN = r"<[^<>\s]+>|\[[^][\s]+[][]"


class ChatTemplate:
    def __init__(self, tokenizer: Any, processor_template: object = None) -> None:
        """A vision-language model's processor may have a template that its tokenizer lacks."""
        self.tokenizer = tokenizer
        self._override = processor_template if isinstance(processor_template, str) else None
        self.source = self._override or str(tokenizer.chat_template or "")

    @property
    def checksum(self) -> str:
        return digest(self.source)[:8] if self.source else "none"

    def applies_to(self, prompt: Prompt) -> bool:
        if (prompt.chat or prompt.thinking) and not self.source:
            raise InputError("This model has no chat template: leave out --chat and --thinking.")
        return prompt.chat is not False and bool(self.source)

    def apply(self, prompt: Prompt, **options: Any) -> Any:
        """Render up to the header of the model's turn: as text or, with `options`, as tokens."""
        if prompt.thinking and self.thinks_by_effort:
            options[_EFFORT] = "high"
        return self._render(prompt, **options)

    def _render(self, prompt: Prompt, last_turn: bool = True, **options: Any) -> Any:
        if prompt.thinking is not None:
            options |= dict.fromkeys(_SWITCHES, prompt.thinking)
        defaults = {"tokenize": False, "add_generation_prompt": last_turn}
        if self.is_dated or self._override:
            source = self._override or self.tokenizer.get_chat_template()
            options["chat_template"] = _FIXED_CLOCK + source if self.is_dated else source
        turns: list[dict[str, Any]] = prompt.messages()
        if prompt.pictures or self.takes_only_parts:
            turns = prompt.messages_in_parts(lambda _: {"type": "image"})
        turns = turns if last_turn else turns[:-1]
        try:
            return self.tokenizer.apply_chat_template(turns, **defaults | options)
        except (TemplateError, TypeError) as error:
            if not prompt.system:
                raise InputError(
                    f"The model's chat template refuses the prompt: {error}"
                ) from error
            return self._render(without_system_turn(prompt), last_turn, **options)

    @cached_property
    def takes_only_parts(self) -> bool:
        """Whether it drops a turn of plain text, as some vision-language models' templates do."""
        if "image" not in self.source:
            return False
        turn = {"role": "user", "content": "Ciao"}
        try:
            rendered = self.tokenizer.apply_chat_template(
                [turn], chat_template=self._override, tokenize=False
            )
        except (TemplateError, ValueError, TypeError):
            return True
        return "Ciao" not in rendered

    @property
    def has_space_before_reply(self) -> bool:
        """Whether a space stands between header and reply, as after "Assistant:" or "[/INST]"."""
        return self._gaps[None].endswith(" ")

    @property
    def has_text_before_reply(self) -> bool:
        """Whether more stands before a reply than its family's marks or a space."""
        switches = [False] if self.thinks else [False, None]
        headers = {thinking: self._header(thinking) for thinking in switches}
        return any(
            self._close_thought(header + self._gaps[thinking].rstrip(" "))
            != self._close_thought(header)
            for thinking, header in headers.items()
        )

    @cached_property
    def end_of_turn(self) -> str | None:
        """The first token, or text like one, that follows a reply and is no mark of a thought."""
        added = (token for token in self.tokenizer.get_added_vocab() if not _is_plain(token))
        tokens = [*map(re.escape, sorted(added, key=len, reverse=True)), _LOOKS_LIKE_A_TOKEN]
        after = self._render_with_reply(None).partition(_REPLY)[2].partition(_NEXT_QUESTION)[0]
        # gpt-oss ends an earlier reply as it does a thought, and the last one otherwise.
        after += self._render_with_reply(None, last_turn=False).partition(_REPLY)[2]
        marks = MARKS[self.family] if self.family else Marks("", "")
        thought_marks = marks.opening + marks.closing + marks.answer + marks.ending
        candidates: list[str] = re.findall("|".join(tokens), after)
        return next((token for token in candidates if token not in thought_marks), None)

    @property
    def is_dated(self) -> bool:
        return "strftime_now" in self.source

    @property
    def opens_with_bos(self) -> bool:
        """Whether BOS opens the chat, and not every turn, as it does in SmolLM2 and Seed."""
        bos, header = self.tokenizer.bos_token, self._header(None).lstrip()
        return bool(bos) and header.startswith(bos) and header.count(bos) == 1

    @cached_property
    def family(self) -> str | None:
        """The family in `MARKS` whose marks of reasoning the template has."""
        text = self.source + self._header(None)
        for name, marks in MARKS.items():
            patterns = (re.escape(first_mark(mark)) for mark in (marks.opening, marks.closing))
            if re.search(marks.pattern or "|".join(patterns), text):
                return name
        return None

    @cached_property
    def thinks(self) -> bool:
        """Whether the model reasons before it answers unless it is told not to."""
        header = self._header(None)
        if header == self._header(True) != self._header(False):
            return True
        if self.family is None:
            return False
        marks = MARKS[self.family]
        # The template opens a thought, its system prompt asks for one, or every reply closes one.
        invited = first_mark(marks.opening) in header or marks.closing.strip() in self._gaps[None]
        return (marks.always or invited) and not _is_past_thinking(header, marks)

    @cached_property
    def thinks_by_effort(self) -> bool:
        """Whether it takes an effort, and not the usual switches, to make the model think."""
        if self.family is None or self.thinks:
            return False
        default, with_effort = self._header(None), self._header(True, **{_EFFORT: "high"})
        return self._header(True) == default and with_effort not in ("", default)

    def opens_a_thought(self, header: str) -> bool:
        return self.family is not None and _ends_with(header, MARKS[self.family].opening)

    def extend_to_answer(self, header: str, prompt: Prompt) -> tuple[str, str]:
        """Extend the header to where the answer starts. Also return any space before the answer."""
        gap = self._gaps[prompt.thinking].rstrip(" ")
        extended = header if prompt.lm_eval and gap.isspace() else header + gap
        opened = self._close_thought(extended)
        needs_space = self.has_space_before_reply and opened == extended and not prompt.lm_eval
        return opened, " " if needs_space else ""

    def _close_thought(self, header: str) -> str:
        if self.family is None:
            return header
        marks = MARKS[self.family]
        if self.opens_a_thought(header):
            header += marks.closing
        elif self._always_thinks and not marks.answer and not _is_past_thinking(header, marks):
            header += marks.opening + marks.closing
        return header if _ends_with(header, marks.answer) else header + marks.answer

    @cached_property
    def _always_thinks(self) -> bool:
        """Whether the model thinks, and its template has no switch to stop that."""
        return self.thinks and self._header(False) == self._header(None)

    @cached_property
    def _gaps(self) -> dict[bool | None, str]:
        """What the template writes between its header and an earlier reply, by `thinking`."""
        mark = MARKS[self.family].answer if self.family else ""

        def gap(thinking: bool | None) -> str:
            _, question, header = self._header(thinking).rpartition(_QUESTION)
            chat = self._render_with_reply(thinking)
            before, reply, _ = chat.partition(_QUESTION)[2].partition(_REPLY)
            is_shown = question and reply and before.startswith(header) and _ends_with(before, mark)
            return before.removeprefix(header) if is_shown else ""

        return {thinking: gap(thinking) for thinking in (None, False)}

    def _header(self, thinking: bool | None, **options: Any) -> str:
        return self._try_render(Prompt(_QUESTION, thinking=thinking), **options)

    def _render_with_reply(self, thinking: bool | None, last_turn: bool = True) -> str:
        """Render a trial conversation that already holds one reply."""
        prompt = Prompt(_NEXT_QUESTION, ((_QUESTION, _REPLY),), thinking=thinking)
        return self._try_render(prompt, last_turn=last_turn)

    def _try_render(self, prompt: Prompt, **options: Any) -> str:
        """Render, or return nothing. A broken template is reported once a chat is asked for."""
        try:
            return str(self._render(prompt, **options)) if self.source else ""
        except (InputError, ValueError):
            return ""


def without_system_turn(prompt: Prompt) -> Prompt:
    """Move the system message into the first user turn, for templates with no system turn."""
    opening = prompt.system + "\n\n"
    if not prompt.examples:
        return replace(prompt, system="", text=opening + prompt.text)
    (question, answer), *later_examples = prompt.examples
    return replace(prompt, system="", examples=((opening + question, answer), *later_examples))


def _is_past_thinking(header: str, marks: Marks) -> bool:
    closed = not marks.channels and _ends_with(header, marks.closing)
    return closed or (bool(marks.answer) and _ends_with(header, marks.answer))


def _is_plain(token: str) -> bool:
    """Whether an added token is only a word or white space, which any reply may hold."""
    return not token.strip() or token.strip().isalnum()


def _ends_with(header: str, marker: str) -> bool:
    return header.rstrip().endswith(marker.strip())
