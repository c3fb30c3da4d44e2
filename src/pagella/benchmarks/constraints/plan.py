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
    requests = {}
    for item in items:
        ask = PROPERTIES[item.property].request
        turns = tuple((ask(example.value), example.sentence) for example in item.examples)
        requests[item.key()] = _request("generation", item, ask(item.value), turns, options)
    return requests


def _validation(
    items: Sequence[Item], options: Options, records: Records
) -> dict[str, GenerateRequest]:
    """Ask for each sentence's count in a new conversation, which hides the requested value."""
    requests = {}
    for item, sentence in _sentences(items, records):
        ask = PROPERTIES[item.property].question
        turns = tuple((ask(example.sentence), str(example.value)) for example in item.examples)
        requests[item.key()] = _request("validation", item, ask(sentence), turns, options)
    return requests


def _request(
    stage: str, item: Item, text: str, turns: tuple[tuple[str, str], ...], options: Options
) -> GenerateRequest:
    chat, thinking = options.chat, options.thinking
    prompt = Prompt(text, turns, options.system, chat=chat, thinking=thinking, separator="\n")
    return GenerateRequest(prompt, decoding_of(options), draw(options.seed, stage, item.key()))


def _parsing(items: Sequence[Item], records: Records) -> dict[str, ParseRequest]:
    return {item.key(): ParseRequest(sentence) for item, sentence in _sentences(items, records)}


def _fluency(dataset: Dataset[Item], records: Records) -> dict[str, ScoreRequest]:
    sentences = {item.key(): sentence for item, sentence in _sentences(dataset.items, records)}
    treebank = sorted({e.sentence for item in dataset.examples for e in item.examples})
    sentences |= {f"{TREEBANK_KEY}{number}": text for number, text in enumerate(treebank, 1)}
    no_prompt = Prompt("", separator="")
    return {key: ScoreRequest(no_prompt, (sentence,)) for key, sentence in sentences.items()}


def _sentences(items: Sequence[Item], records: Records) -> list[tuple[Item, str]]:
    """Pair each item with the sentence in its reply, if there is one."""
    replies = records.outputs("generation", Generated)
    pairs = ((item, find_sentence(spoken(replies[item.key()])).text) for item in items)
    return [(item, sentence) for item, sentence in pairs if sentence]
