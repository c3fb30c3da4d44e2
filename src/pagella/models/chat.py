"""A model's own chat template, and what it gives away about the model."""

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
        if prompt.thinking is not None:
            options |= dict.fromkeys(_SWITCHES, prompt.thinking)
        usual = {"tokenize": False, "add_generation_prompt": True}
        if self.is_dated or self._other:
            source = self._other or self.tokenizer.get_chat_template()
            options["chat_template"] = _FIXED_CLOCK * self.is_dated + source
        turns: list[dict[str, Any]] = prompt.messages()
        if prompt.pictures or self.takes_only_parts:
            turns = prompt.messages_in_parts(lambda _: {"type": "image"})
        try:
            return self.tokenizer.apply_chat_template(turns, **usual | options)
        except TemplateError as error:
            if not prompt.system:
                raise InputError(
                    f"The model's chat template refuses the prompt: {error}"
                ) from error
            return self.apply(without_system_turn(prompt), **options)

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

    @cached_property
    def spaces_its_replies(self) -> bool:
        """As after "Assistant:" or "[/INST]": the header stops short of the space that follows."""
        header = self._header(None)
        # As an example, a reply stands where the model's own would.
        answered = self._header(None, examples=(("Ciao", "Salve"),))
        return bool(header) and answered.startswith(header + " Salve")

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
        """Whose marks of reasoning the template has. Those of the answer tell most."""
        known = self.source + self._header(None)
        for part in ("always", "answer", "opening", "closing"):
            for name, marks in MARKS.items():
                if (sign := first_mark(getattr(marks, part))) and sign in known:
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
        # The template opens a thought, or its system prompt asks for one.
        invited = first_mark(marks.opening) in header
        return (bool(marks.always) or invited) and not _is_past_thinking(header, marks)

    def opens_a_thought(self, header: str) -> bool:
        return self.family is not None and _ends_with(header, MARKS[self.family].opening)

    def up_to_the_answer(self, header: str) -> str:
        """The header, with whatever must stand between it and the answer's first word."""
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

    def _header(self, thinking: bool | None, examples: tuple[tuple[str, str], ...] = ()) -> str:
        """A template that fails here fails with its reason where a chat is asked for."""
        try:
            return (
                str(self.apply(Prompt("Ciao", examples, thinking=thinking))) if self.source else ""
            )
        except (InputError, ValueError, TypeError):
            return ""


def without_system_turn(prompt: Prompt) -> Prompt:
    """For templates that have none: the system's words open the first user turn."""
    opening = prompt.system + "\n\n"
    if not prompt.examples:
        return replace(prompt, system="", text=opening + prompt.text)
    (question, answer), *others = prompt.examples
    return replace(prompt, system="", examples=((opening + question, answer), *others))


def _is_past_thinking(header: str, marks: Marks) -> bool:
    return _ends_with(header, marks.answer or marks.closing)


def _ends_with(header: str, spelling: str) -> bool:
    return header.rstrip().endswith(spelling.strip())
