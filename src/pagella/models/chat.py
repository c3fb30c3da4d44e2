"""A prompt in a model's own chat template."""

from dataclasses import replace
from typing import Any

from jinja2 import TemplateError

from pagella.core.errors import InputError
from pagella.core.replies import THINK_MARKS
from pagella.core.requests import Prompt


def uses_chat(tokenizer: Any, prompt: Prompt) -> bool:
    if (prompt.chat or prompt.thinking) and not tokenizer.chat_template:
        raise InputError("This model has no chat template: leave out --chat and --thinking.")
    return prompt.chat is not False and bool(tokenizer.chat_template)


def apply_template(tokenizer: Any, prompt: Prompt, **options: Any) -> Any:
    """Up to the header of the model's turn, as text or, given `options`, as tokens."""
    if prompt.thinking is not None:
        options["enable_thinking"] = prompt.thinking
    options = {"tokenize": False, "add_generation_prompt": True} | options
    try:
        return tokenizer.apply_chat_template(prompt.messages(), **options)
    except TemplateError as error:
        if not prompt.system:
            raise InputError(f"The model's chat template refuses the prompt: {error}") from error
        return apply_template(tokenizer, without_system_turn(prompt), **options)


def without_system_turn(prompt: Prompt) -> Prompt:
    """For templates that have none: the system's words open the first user turn."""
    opening = prompt.system + "\n\n"
    if not prompt.examples:
        return replace(prompt, system="", text=opening + prompt.text)
    (question, answer), *others = prompt.examples
    return replace(prompt, system="", examples=((opening + question, answer), *others))


def closing_mark(header: str) -> str:
    """What would close the think block that the template leaves open, if it leaves one."""
    last = header.rstrip()
    return next((close for mark, close in THINK_MARKS.items() if last.endswith(mark)), "")
