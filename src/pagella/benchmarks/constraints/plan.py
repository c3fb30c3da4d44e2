"""What is asked: a sentence with a given count, then that sentence's count, then its parse."""

from collections.abc import Sequence
from functools import partial

from pagella.benchmarks.constraints.read import Item, decoding_of
from pagella.benchmarks.constraints.sentences import find_sentence
from pagella.core.digests import draw
from pagella.core.options import NO_PARSER, Options
from pagella.core.replies import spoken
from pagella.core.requests import (
    Capabilities,
    Generated,
    GenerateRequest,
    ParseRequest,
    Prompt,
    ScoreRequest,
)
from pagella.core.stages import Records, Stage
from pagella.core.task import Task
from pagella.data.dataset import Dataset
from pagella.linguistics.properties import PROPERTIES
from pagella.task.plan import Plan, with_thinking

TREEBANK_KEY = "treebank-"  # marks the fluency records that are not the model's sentences
_ROOM_TO_THINK = 2048  # tokens


def plan_constraints(
    task: Task, dataset: Dataset[Item], options: Options, model: Capabilities
) -> Plan:
    items, options = dataset.items, with_thinking(options, model)
    if options.thinking and not options.max_tokens:
        options = options.changed(max_tokens=model.room_to_think(_ROOM_TO_THINK))
    stages = [
        Stage("generation", "generate", lambda _: _generation(items, options)),
        Stage("validation", "generate", partial(_validation, items, options)),
    ]
    if options.parser != NO_PARSER:
        stages.append(Stage("parsing", "parse", partial(_parsing, items), "parser"))
    if options.judge:
        stages.append(Stage("fluency", "score", partial(_fluency, dataset), "judge"))
    return Plan(task, options, dataset, stages)


def _generation(items: Sequence[Item], options: Options) -> dict[str, GenerateRequest]:
    requests, decoding = {}, decoding_of(options)
    for item in items:
        request = PROPERTIES[item.property].request
        turns = tuple((request(shown.value), shown.sentence) for shown in item.examples)
        prompt = _prompt(options, request(item.value), turns)
        seed = draw(options.seed, "generation", item.key())
        requests[item.key()] = GenerateRequest(prompt, decoding, seed)
    return requests


def _validation(
    items: Sequence[Item], options: Options, records: Records
) -> dict[str, GenerateRequest]:
    """A fresh conversation: nothing in it says which value was requested."""
    requests, decoding = {}, decoding_of(options)
    for item, sentence in _sentences(items, records):
        question = PROPERTIES[item.property].question
        turns = tuple((question(shown.sentence), str(shown.value)) for shown in item.examples)
        prompt = _prompt(options, question(sentence), turns)
        seed = draw(options.seed, "validation", item.key())
        requests[item.key()] = GenerateRequest(prompt, decoding, seed)
    return requests


def _prompt(options: Options, text: str, examples: tuple[tuple[str, str], ...]) -> Prompt:
    chat, thinking = options.chat, options.thinking
    return Prompt(text, examples, options.system, chat=chat, thinking=thinking, separator="\n")


def _parsing(items: Sequence[Item], records: Records) -> dict[str, ParseRequest]:
    return {item.key(): ParseRequest(sentence) for item, sentence in _sentences(items, records)}


def _fluency(dataset: Dataset[Item], records: Records) -> dict[str, ScoreRequest]:
    sentences = {item.key(): sentence for item, sentence in _sentences(dataset.items, records)}
    treebank = sorted({shown.sentence for item in dataset.examples for shown in item.examples})
    sentences |= {f"{TREEBANK_KEY}{number}": text for number, text in enumerate(treebank, 1)}
    nothing = Prompt("", separator="")
    return {key: ScoreRequest(nothing, (sentence,)) for key, sentence in sentences.items()}


def _sentences(items: Sequence[Item], records: Records) -> list[tuple[Item, str]]:
    """Each item whose reply holds a sentence, with that sentence."""
    replies = records.outputs("generation", Generated)
    found = ((item, find_sentence(spoken(replies[item.key()])).text) for item in items)
    return [(item, sentence) for item, sentence in found if sentence]
