"""A model's own chat template, and what it gives away about the model."""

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
    def __init__(self, tokenizer: Any, processors: object = None) -> None:
        """A vision-language model's processor may have a template that its tokenizer lacks."""
        self.tokenizer = tokenizer
        self._other = processors if isinstance(processors, str) else None
        self.source = self._other or str(tokenizer.chat_template or "")

    @property
    def checksum(self) -> str:
        return digest(self.source)[:8] if self.source else "none"

    def applies_to(self, prompt: Prompt) -> bool:
        if (prompt.chat or prompt.thinking) and not self.source:
            raise InputError("This model has no chat template: leave out --chat and --thinking.")
        return prompt.chat is not False and bool(self.source)

    def apply(self, prompt: Prompt, **options: Any) -> Any:
        """Up to the header of the model's turn, as text or, given `options`, as tokens."""
        if prompt.thinking and self.thinks_by_effort:
            options[_EFFORT] = "high"
        return self._render(prompt, **options)

    def _render(self, prompt: Prompt, last_turn: bool = True, **options: Any) -> Any:
        if prompt.thinking is not None:
            options |= dict.fromkeys(_SWITCHES, prompt.thinking)
        usual = {"tokenize": False, "add_generation_prompt": last_turn}
        if self.is_dated or self._other:
            source = self._other or self.tokenizer.get_chat_template()
            options["chat_template"] = _FIXED_CLOCK * self.is_dated + source
        turns: list[dict[str, Any]] = prompt.messages()
        if prompt.pictures or self.takes_only_parts:
            turns = prompt.messages_in_parts(lambda _: {"type": "image"})
        turns = turns if last_turn else turns[:-1]
        try:
            return self.tokenizer.apply_chat_template(turns, **usual | options)
        except (TemplateError, TypeError) as error:
            if not prompt.system:
                raise InputError(
                    f"The model's chat template refuses the prompt: {error}"
                ) from error
            return self._render(without_system_turn(prompt), last_turn, **options)

    @cached_property
    def takes_only_parts(self) -> bool:
        """Some vision-language models' templates drop a turn that is plain text, in silence."""
        if "image" not in self.source:
            return False
        turn = {"role": "user", "content": "Ciao"}
        try:
            said = self.tokenizer.apply_chat_template(
                [turn], chat_template=self._other, tokenize=False
            )
        except (TemplateError, ValueError, TypeError):
            return True
        return "Ciao" not in said

    @property
    def spaces_its_replies(self) -> bool:
        """As after "Assistant:" or "[/INST]": the header stops short of the space that follows."""
        return self._leads[None].endswith(" ")

    @property
    def leads_its_replies(self) -> bool:
        """Whether more stands before a reply than its family's marks or a space."""
        ways = [False] if self.thinks else [False, None]
        headers = {asked: self._header(asked) for asked in ways}
        return any(
            self._past_thinking(header + self._leads[asked].rstrip(" "))
            != self._past_thinking(header)
            for asked, header in headers.items()
        )

    @cached_property
    def end_of_turn(self) -> str | None:
        """The first token after a reply, or what is spelt like one, that no thought also has."""
        added = (each for each in self.tokenizer.get_added_vocab() if not _is_plain(each))
        tokens = [*map(re.escape, sorted(added, key=len, reverse=True)), _LOOKS_LIKE_A_TOKEN]
        after = self._answered(None).partition(_REPLY)[2].partition(_NEXT_QUESTION)[0]
        # gpt-oss ends an earlier reply as it does a thought, and the last one otherwise.
        after += self._answered(None, last_turn=False).partition(_REPLY)[2]
        marks = MARKS[self.family] if self.family else Marks("", "")
        within = marks.opening + marks.closing + marks.answer + marks.ending
        found: list[str] = re.findall("|".join(tokens), after)
        return next((token for token in found if token not in within), None)

    @property
    def is_dated(self) -> bool:
        return "strftime_now" in self.source

    @property
    def opens_with_bos(self) -> bool:
        """SmolLM2's and Seed's BOS opens every turn, and so is no sign of a text's start."""
        bos, header = self.tokenizer.bos_token, self._header(None).lstrip()
        return bool(bos) and header.startswith(bos) and header.count(bos) == 1

    @cached_property
    def family(self) -> str | None:
        """Whose marks of reasoning the template has."""
        known = self.source + self._header(None)
        for name, marks in MARKS.items():
            usual = (re.escape(first_mark(each)) for each in (marks.opening, marks.closing))
            if re.search(marks.sign or "|".join(usual), known):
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
        invited = first_mark(marks.opening) in header or marks.closing.strip() in self._leads[None]
        return (marks.always or invited) and not _is_past_thinking(header, marks)

    @cached_property
    def thinks_by_effort(self) -> bool:
        """Whether it takes an effort, and not the usual switches, to make the model think."""
        if self.family is None or self.thinks:
            return False
        usual, with_effort = self._header(None), self._header(True, **{_EFFORT: "high"})
        return self._header(True) == usual and with_effort not in ("", usual)

    def opens_a_thought(self, header: str) -> bool:
        return self.family is not None and _ends_with(header, MARKS[self.family].opening)

    def up_to_the_answer(self, header: str, prompt: Prompt) -> tuple[str, str]:
        """The header with all that precedes the answer, and any space that its first word takes."""
        lead = self._leads[prompt.thinking].rstrip(" ")
        led = header if prompt.lm_eval and lead.isspace() else header + lead
        opened = self._past_thinking(led)
        return opened, " " * (self.spaces_its_replies and opened == led and not prompt.lm_eval)

    def _past_thinking(self, header: str) -> str:
        if self.family is None:
            return header
        marks = MARKS[self.family]
        if self.opens_a_thought(header):
            header += marks.closing
        elif self._insists and not marks.answer and not _is_past_thinking(header, marks):
            header += marks.opening + marks.closing
        return header if _ends_with(header, marks.answer) else header + marks.answer

    @cached_property
    def _insists(self) -> bool:
        """The model thinks, and its template has no switch for that."""
        return self.thinks and self._header(False) == self._header(None)

    @cached_property
    def _leads(self) -> dict[bool | None, str]:
        """What the template writes between its header and an earlier reply, by `thinking`."""
        mark = MARKS[self.family].answer if self.family else ""

        def lead(thinking: bool | None) -> str:
            _, asked, header = self._header(thinking).rpartition(_QUESTION)
            before, replied, _ = self._answered(thinking).partition(_QUESTION)[2].partition(_REPLY)
            is_shown = asked and replied and before.startswith(header) and _ends_with(before, mark)
            return before.removeprefix(header) if is_shown else ""

        return {thinking: lead(thinking) for thinking in (None, False)}

    def _header(self, thinking: bool | None, **options: Any) -> str:
        return self._tried(Prompt(_QUESTION, thinking=thinking), **options)

    def _answered(self, thinking: bool | None, last_turn: bool = True) -> str:
        """As an example, a reply stands where the model's own would."""
        prompt = Prompt(_NEXT_QUESTION, ((_QUESTION, _REPLY),), thinking=thinking)
        return self._tried(prompt, last_turn=last_turn)

    def _tried(self, prompt: Prompt, **options: Any) -> str:
        """A template that fails here fails with its reason where a chat is asked for."""
        try:
            return str(self._render(prompt, **options)) if self.source else ""
        except (InputError, ValueError):
            return ""


def without_system_turn(prompt: Prompt) -> Prompt:
    """For templates that have none: the system's words open the first user turn."""
    opening = prompt.system + "\n\n"
    if not prompt.examples:
        return replace(prompt, system="", text=opening + prompt.text)
    (question, answer), *others = prompt.examples
    return replace(prompt, system="", examples=((opening + question, answer), *others))


def _is_past_thinking(header: str, marks: Marks) -> bool:
    closed = not marks.channels and _ends_with(header, marks.closing)
    return closed or (bool(marks.answer) and _ends_with(header, marks.answer))


def _is_plain(token: str) -> bool:
    """Vocabularies also add words and runs of white space, which any reply may hold."""
    return not token.strip() or token.strip().isalnum()


def _ends_with(header: str, spelling: str) -> bool:
    return header.rstrip().endswith(spelling.strip())
