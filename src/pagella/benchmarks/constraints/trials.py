"""An evaluation's records, joined item by item, and its parses as one CoNLL-U file."""

import re
from dataclasses import dataclass

from pagella.benchmarks.constraints.counts import read_count
from pagella.benchmarks.constraints.read import Item
from pagella.benchmarks.constraints.sentences import find_sentence
from pagella.core.errors import InputError
from pagella.core.replies import spoken
from pagella.core.requests import Generated, Parsed
from pagella.linguistics.properties import PROPERTIES
from pagella.linguistics.trees import parse_conllu
from pagella.store.evaluation import Evaluation


@dataclass(frozen=True)
class Trial:
    """One requested sentence, with the parser's count of its property and the model's own."""

    item: Item
    reply: Generated
    validation: Generated | None  # not asked about an empty sentence
    sentence: str
    parser_count: int | None
    own_count: int | None
    flags: tuple[str, ...]


def read_trials(evaluation: Evaluation) -> list[Trial]:
    replies = evaluation.outputs("generation", Generated)
    validations = evaluation.outputs("validation", Generated)
    parses = evaluation.outputs("parsing", Parsed) if "parsing" in evaluation.stages else {}
    return [
        _join_records(
            item, replies[item.key()], validations.get(item.key()), parses.get(item.key())
        )
        for item in evaluation.items(Item)
    ]


def normal_form(sentence: str) -> str:
    """Drop case, spaces and punctuation, which do not tell two sentences apart."""
    return re.sub(r"[\W_]+", "", sentence.casefold())


def _join_records(
    item: Item, reply: Generated, validation: Generated | None, parsed: Parsed | None
) -> Trial:
    counter = PROPERTIES[item.property]
    sentence = find_sentence(spoken(reply))
    trees = parse_conllu(parsed.conllu, f"The parse of row {item.row}") if parsed else []
    own_count = None
    if validation:
        own_count = read_count(spoken(validation), counter, sentence.text, validation.cut_off)
    unreadable = validation is not None and own_count is None
    flags = {
        "empty": validation is None,
        "cut off": reply.cut_off and not sentence.followed,
        "went on": sentence.followed,
        "copied": normal_form(sentence.text) in [normal_form(e.sentence) for e in item.examples],
        "unreadable": unreadable,
        "count cut off": bool(unreadable and validation and validation.cut_off),
        "truncated": reply.truncated or bool(validation and validation.truncated),
    }
    parser_count = counter.count(*trees) if trees else None
    raised = tuple(flag for flag, holds in flags.items() if holds)
    return Trial(item, reply, validation, sentence.text, parser_count, own_count, raised)


def conllu_export(evaluation: Evaluation) -> str:
    """Write each parsed sentence as CoNLL-U, with what was requested in its comments."""
    if "parsing" not in evaluation.stages:
        raise InputError(
            f"This {evaluation.task.name} evaluation has no parses: only constraints has them, "
            "when it is run without --parser none."
        )
    parses = evaluation.outputs("parsing", Parsed)
    blocks = []
    for item in evaluation.items(Item):
        trees = parses.get(item.key(), Parsed("")).conllu.strip().split("\n\n")
        for number, tree in enumerate(filter(None, trees), 1):
            lines = [
                f"# sent_id = {item.key()}" + (f"-{number}" if number > 1 else ""),
                f"# row = {item.row}",
                f"# property = {item.property}",
                f"# requested = {item.value}",
                *(line for line in tree.split("\n") if not line.startswith("# sent_id")),
            ]
            blocks.append("\n".join(lines) + "\n\n")
    return "".join(blocks)
