"""Camoscio's data: rows of instruction, input and output, and the prompt that they make."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from pagella.core.digests import sample, shuffled
from pagella.core.errors import InputError
from pagella.data.sources import locate
from pagella.data.tables import TABLE_SUFFIXES, Row, RowError, read_table, usable_rows
from pagella.models.settings import Recipe

_INSTRUCTION, _INPUT = ("instruction", "istruzione"), ("input",)
_OUTPUT = ("output", "response", "risposta")

_TASK = "Di seguito è riportata un'istruzione che descrive un task"
_CONTEXT = ", insieme ad un input che fornisce un contesto più ampio"
_REQUEST = ". Scrivete una risposta che completi adeguatamente la richiesta.\n\n### Istruzione:\n"
_REPLY = "\n\n### Risposta:\n"

# Saved with the adapter, so that a chat puts its questions as the training did.
CHAT_TEMPLATE = (
    "{% for turn in messages %}{% if turn.role == 'user' %}"
    "{{ " + json.dumps(_TASK + _REQUEST) + " + turn.content + " + json.dumps(_REPLY) + " }}"
    "{% else %}{{ turn.content + '\\n\\n' }}{% endif %}{% endfor %}"
)


@dataclass(frozen=True)
class Instruction:
    row: int
    prompt: str
    response: str


@dataclass(frozen=True)
class Instructions:
    training: Sequence[Instruction]
    held_out: Sequence[Instruction]
    warnings: Sequence[str]


def prompt(instruction: str, context: str) -> str:
    if context:
        return _TASK + _CONTEXT + _REQUEST + instruction + "\n\n### Input:\n" + context + _REPLY
    return _TASK + _REQUEST + instruction + _REPLY


def read_instructions(data: str, recipe: Recipe) -> Instructions:
    source = locate(data, ["*" + suffix for suffix in TABLE_SUFFIXES])
    table = read_table(source.files, [*_INSTRUCTION, *_INPUT, *_OUTPUT])
    instruction, output = table.require(*_INSTRUCTION), table.require(*_OUTPUT)
    context = table.find(*_INPUT)

    def read_row(row: Row) -> Instruction:
        for column in (instruction, output):
            if not row.text(column):
                raise RowError(f"{column} is empty")
        text = prompt(row.text(instruction), row.text(context))
        return Instruction(row.number, text, row.text(output))

    usable, warnings = usable_rows(table, read_row)
    rows = sample(usable, recipe.limit, recipe.seed)
    held = _held_out_prompts(rows, recipe)
    training = [row for row in rows if row.prompt not in held]
    if not training:
        raise InputError("The held-out rows leave none to train on: lower --held-out, or pass 0.")
    return Instructions(training, [row for row in rows if row.prompt in held], warnings)


def _held_out_prompts(rows: Sequence[Instruction], recipe: Recipe) -> set[str]:
    """Choose prompts, not rows: a held-out row's copy in the training would flatter the loss."""
    if not recipe.held_out:
        return set()
    prompts = list(dict.fromkeys(row.prompt for row in rows))
    count = max(1, round(recipe.held_out * len(prompts)))
    return set(shuffled(prompts, recipe.seed, "held out")[:count])
