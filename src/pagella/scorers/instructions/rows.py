"""Read a row's instructions from IFEval's columns, and check them against its prompt."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, get_type_hints

from pydantic import BaseModel, Json, TypeAdapter, ValidationError, create_model

from pagella.data.tables import RowError
from pagella.scorers.instructions.ifeval import FAMILIES, Rules, Verdict
from pagella.task.items import Item

ID_COLUMN, ARGUMENT_COLUMN = "instruction_id_list", "kwargs"

_IDS = TypeAdapter(list[str])
# Multi-IF has each instruction's arguments as JSON text.
_ARGUMENTS: TypeAdapter[list[Any]] = TypeAdapter(list[dict[str, Any] | Json[dict[str, Any]] | None])
_LANGUAGE_PREFIX = re.compile(r"^[a-z]{2}:")  # as in M-IFEval's en:punctuation:no_comma
_ASKS_FOR_ENGLISH = re.compile(
    r"\b(?:(?:in|lingua) inglese|in english|(?:lettere|maiuscole|minuscole) inglesi)\b", re.I
)
# The arguments that a model can know only by reading them in its prompt.
_QUOTED_ARGUMENTS = (
    *("keywords", "keyword", "forbidden_words", "first_word", "postscript_marker"),
    *("section_spliter", "prompt_to_repeat", "end_phrase"),
)


@dataclass(frozen=True)
class Instruction:
    family: str
    name: str
    arguments: dict[str, Any]

    @property
    def id(self) -> str:
        return f"{self.family}:{self.name}"

    def check(self, rules: Rules, text: str) -> Verdict:
        if not text.strip():
            return Verdict(False, "it is empty")
        verdict: Verdict = getattr(rules, self.name)(text, **self.arguments)
        return verdict

    def faults(self, rules: Rules) -> Iterator[str]:
        """Say what the instruction needs that the prompt does not ask for."""
        prompt = rules.fold(rules.prompt)
        for name in _QUOTED_ARGUMENTS:
            value = self.arguments.get(name, [])
            for phrase in [value] if isinstance(value, str) else value:
                if rules.fold(phrase) not in prompt:
                    shown = "the text to repeat" if name == "prompt_to_repeat" else f"“{phrase}”"
                    yield f"{shown} is not in the prompt"
        if self.name == "constrained_response":
            answers = (rules.fold(answer).rstrip(".") for answer in rules.allowed_answers())
            if not any(answer in prompt for answer in answers):
                yield f"“{rules.fixed_answers[0]}” and its like are not in the prompt"
        is_italian = self.arguments.get("language") == "it"
        if is_italian and _ASKS_FOR_ENGLISH.search(prompt) and "italian" not in prompt:
            yield "the prompt asks for English, not Italian"


def read_instructions(item: Item) -> list[Instruction]:
    """Return an item's instructions. Raise RowError if any of them cannot be checked."""
    try:
        ids = _IDS.validate_json(item.columns.get(ID_COLUMN, ""))
    except ValidationError:
        raise RowError(f"{ID_COLUMN} is not a list of names") from None
    try:
        arguments = _ARGUMENTS.validate_json(item.columns.get(ARGUMENT_COLUMN, ""))
    except ValidationError:
        raise RowError(f"{ARGUMENT_COLUMN} is not a list of objects") from None
    if not ids:
        raise RowError(f"{ID_COLUMN} is empty")
    if len(ids) != len(arguments):
        raise RowError(f"{ARGUMENT_COLUMN} does not have one object for each instruction")
    return list(map(_read_instruction, ids, arguments))


def requested_language(instructions: Sequence[Instruction], prompt: str, default: str) -> str:
    """Find the language that a row wants: by its instructions, or else by its prompt's words."""
    languages = (i.arguments["language"] for i in instructions if "language" in i.arguments)
    return next(languages, "en" if _ASKS_FOR_ENGLISH.search(prompt) else default)


def _read_instruction(id_: str, arguments: dict[str, Any] | None) -> Instruction:
    family, _, name = _LANGUAGE_PREFIX.sub("", id_).partition(":")
    if name not in FAMILIES.get(family, ()):
        raise RowError(f"the instruction {id_} is unknown")
    try:
        return Instruction(family, name, dict(_argument_model(name)(**arguments or {})))
    except ValidationError as error:
        argument = str(error.errors()[0]["loc"][0])
        value = (arguments or {}).get(argument)
        problem = f"lacks {argument}" if value is None else f"cannot have {value!r} as {argument}"
        raise RowError(f"the instruction {id_} {problem}") from None


@cache
def _argument_model(name: str) -> type[BaseModel]:
    """Make a validator from a rule's parameters. It ignores the other instructions' arguments."""
    types = get_type_hints(getattr(Rules, name), include_extras=True)
    del types["text"], types["return"]
    return create_model(name, **types)
