"""A GGUF model's chat template, applied by transformers as a local model's is."""

from dataclasses import asdict
from functools import cached_property
from importlib.metadata import version
from typing import Any

from pagella.core.digests import digest
from pagella.core.errors import InputError
from pagella.core.hub import recalled, remember
from pagella.models.local import HABITS_VERSION, Habits


class Template:
    """As much of a tokenizer as `ChatTemplate` asks for."""

    def __init__(self, source: str, bos_token: str, eos_token: str) -> None:
        self.chat_template, self.bos_token, self.eos_token = source, bos_token, eos_token

    def get_chat_template(self) -> str:
        return self.chat_template

    def apply_chat_template(self, messages: list[dict[str, str]], **options: Any) -> Any:
        if "{" not in self.chat_template:  # the name of one that is built into llama.cpp
            raise InputError(
                f"The server does not show its chat template, {self.chat_template[:40]}: "
                "start it with --jinja and without --chat-template, or pass --no-chat."
            )
        return self._renderer.apply_chat_template(messages, **options)

    @cached_property
    def _renderer(self) -> Any:
        from transformers import PreTrainedTokenizerBase

        return PreTrainedTokenizerBase(
            chat_template=self.chat_template, bos_token=self.bos_token, eos_token=self.eos_token
        )


def habits_of(source: str, bos_token: str, eos_token: str) -> Habits:
    """Remembered, so that a finished run returns without importing transformers."""
    known = f"the template {digest(source, bos_token)} in {version('transformers')}"
    question = f"habits {HABITS_VERSION} of {known}"
    if recalled(question) is None:
        from pagella.models.chat import TODAY, ChatTemplate

        template = ChatTemplate(Template(source, bos_token, eos_token))
        habits = Habits(
            date=TODAY.isoformat() if template.is_dated else None,
            reasoning=template.family,
            gap="space" if template.spaces_its_replies else None,
            thinks=template.thinks,
            template=template.checksum,
        )
        remember(question, asdict(habits))
    return Habits(**recalled(question))
