"""What is asked: a sentence with a given count, then that sentence's count, then its parse."""

from collections.abc import Sequence
from functools import partial

from pagella.benchmarks.constraints.read import NO_PARSER, ConstraintSettings, Item
from pagella.benchmarks.constraints.sentences import find_sentence
from pagella.core.digests import draw
from pagella.core.plan import Dataset, Plan, Records, Stage
from pagella.core.replies import spoken
from pagella.core.requests import (
    Capabilities,
    Generated,
    GenerateRequest,
    ParseRequest,
    Prompt,
    ScoreRequest,
)
from pagella.core.task import Task
from pagella.linguistics.properties import PROPERTIES

TREEBANK_KEY = "treebank-"  # marks the fluency records that are not the model's sentences
_ROOM_TO_THINK = 2048  # tokens


def plan(
    task: Task, dataset: Dataset[Item], settings: ConstraintSettings, model: Capabilities
) -> Plan:
    items, settings = dataset.items, settings.writing_with(model)
    if settings.thinking and not settings.max_tokens:
        settings = settings.model_copy(update={"max_tokens": model.room_to_think(_ROOM_TO_THINK)})
    stages = [
        Stage("generation", "generate", lambda _: _generation(items, settings)),
        Stage("validation", "generate", partial(_validation, items, settings)),
    ]
    if settings.parser != NO_PARSER:
        stages.append(Stage("parsing", "parse", partial(_parsing, items), "parser"))
    if settings.judge:
        stages.append(Stage("fluency", "score", partial(_fluency, dataset), "judge"))
    return Plan(task, settings, dataset, stages)


def _generation(items: Sequence[Item], settings: ConstraintSettings) -> dict[str, GenerateRequest]:
    requests, decoding = {}, settings.sampling()
    for item in items:
        request = PROPERTIES[item.property].request
        turns = tuple((request(shown.value), shown.sentence) for shown in item.examples)
        prompt = settings.asking(request(item.value), turns)
        seed = draw(settings.seed, "generation", item.key())
        requests[item.key()] = GenerateRequest(prompt, decoding, seed)
    return requests


def _validation(
    items: Sequence[Item], settings: ConstraintSettings, records: Records
) -> dict[str, GenerateRequest]:
    """A fresh conversation: nothing in it says which value was requested."""
    requests, decoding = {}, settings.sampling()
    for item, sentence in _sentences(items, records):
        question = PROPERTIES[item.property].question
        turns = tuple((question(shown.sentence), str(shown.value)) for shown in item.examples)
        prompt = settings.asking(question(sentence), turns)
        seed = draw(settings.seed, "validation", item.key())
        requests[item.key()] = GenerateRequest(prompt, decoding, seed)
    return requests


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
