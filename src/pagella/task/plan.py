"""What the model is asked about each item, for the kinds choice, label and text."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import TypeVar

from pagella.core.digests import draw
from pagella.core.errors import InapplicableError, InputError, listing
from pagella.core.plan import Dataset, Plan, Records, Stage
from pagella.core.requests import (
    Capabilities,
    Decoding,
    FillRequest,
    Generated,
    GenerateRequest,
    Prompt,
    Request,
    ScoreRequest,
    marked,
)
from pagella.core.task import Task, TaskPrompt
from pagella.task.items import Item, Question, render_question, rendered
from pagella.task.labels import all_words, labels_of
from pagella.task.settings import LabelSettings, PromptSettings
from pagella.task.spelling import needs_whole_words

S = TypeVar("S", bound=PromptSettings)
EMPTY = "empty"  # the stage, and the name of its request, that calibrates on no text
_ROOM, _ROOM_FOR_TEXT, _ROOM_TO_THINK = 768, 256, 4096  # tokens


def plan(task: Task, dataset: Dataset[Item], settings: PromptSettings, model: Capabilities) -> Plan:
    settings = for_model(task, dataset, settings, model)
    asked = _with_whole_words(task, settings, model)

    def ask(items: Sequence[Item], _: Records | None = None) -> dict[str, Request]:
        return {
            named(prompt, name): request
            for prompt in task.prompts
            for name, request in _requests(task, prompt, items, dataset, asked).items()
        }

    verb = next(iter(ask(dataset.items[:1]).values())).verb  # and raises now what any would
    stages = [Stage(first_stage(task), verb, partial(ask, dataset.items))]
    if isinstance(settings, LabelSettings) and settings.calibrate == "empty":
        if dataset.own_examples:
            raise InputError(f"Each item of {task.name} has its own shots: use --calibrate texts.")
        nothing = Item(0, "", dict.fromkeys(dataset.items[0].cells, ""), ())
        stages.append(Stage(EMPTY, verb, partial(ask, [nothing])))
    return Plan(task, settings, dataset, stages)


def first_stage(task: Task) -> str:
    return "texts" if task.kind == "label" else "answer"


def named(prompt: TaskPrompt, item: int | str) -> str:
    """The name of a request: its item's row, after its prompt's place if there are several."""
    return f"{prompt.number - 1}/{item or EMPTY}" if prompt.number else str(item or EMPTY)


def for_model(task: Task, dataset: Dataset[Item], settings: S, model: Capabilities) -> S:
    """The settings with all that the model decides spelt out, as the signature is to show it."""
    if _shows_pictures(dataset, settings, model) and settings.chat is None and model.chats:
        settings = settings.model_copy(update={"chat": True})  # models learn pictures in chats
    if isinstance(settings, LabelSettings):
        _check_labels(task, dataset, settings)
        method = settings.method or ("mask" if "fill" in model.verbs else "likelihood")
        settings = settings.model_copy(update={"method": method})
    if not settings.is_written:
        if settings.thinking:
            raise InapplicableError(
                "thinking", "--thinking needs a written reply: use it with --method written."
            )
        if any(prompt.reply for prompt in task.prompts):
            raise InputError(f"A reply in {task.where} starts a written one: use --method written.")
        return settings
    settings = settings.writing_with(model)
    default = Decoding(_ROOM_FOR_TEXT if task.kind == "text" else _ROOM)
    if settings.thinking:
        default = Decoding(model.room_to_think(_ROOM_TO_THINK))
    elif task.kind == "text" and not task.rules and (settings.chat is False or not model.chats):
        default = replace(default, stop=("\n\n",))  # or it goes on to an item of its own
    decoding, plain = asdict(_decoding(settings, default)), asdict(Decoding(max_tokens=0))
    return settings.model_copy(update={n: v for n, v in decoding.items() if v != plain[n]})


def request_for(
    task: Task, question: Question, examples: Sequence[Question], settings: PromptSettings
) -> Request:
    prompt = conversation(task, question, examples, settings)
    if not settings.is_written:
        return ScoreRequest(prompt, question.continuations, settings.method == "first-token")
    return GenerateRequest(prompt, _decoding(settings), draw(settings.seed, question.key))


def conversation(
    task: Task, question: Question, examples: Sequence[Question], settings: PromptSettings
) -> Prompt:
    text, separator, reply = question.text, question.separator, question.reply
    if settings.is_written and not text:
        raise InapplicableError(
            "method", f"{task.name} has an empty prompt, which nobody can answer in writing."
        )
    if settings.cue and not settings.is_written:  # the choices follow it, in the examples too
        separator, reply = "\n\n", settings.cue.rstrip(" ") + " "
        examples = [replace(each, reply=reply) for each in examples]
    elif settings.cue:
        separator, reply = "\n\n", settings.cue
    elif task.reasoning and settings.is_written and settings.cue is None:
        # As the reply's first words, small chat models would answer it with a full stop.
        text = f"{text}\n\n{task.reasoning}"
    # Pictures come first, so that the questions on one share it as they would a passage.
    shown, (start, end) = marked(question.item.pictures), question.passage
    prompt = settings.conversation(
        shown + text,
        chat_by_default=settings.is_replied,
        examples=tuple(
            (marked(each.item.pictures) + each.text, each.reply + each.gold + each.ending)
            for each in examples
        ),
        pictures=tuple(name for each in (*examples, question) for name in each.item.pictures),
        reply_start=reply,
        separator=separator,
        passage=(len(shown) + start, len(shown) + end),
        lm_eval=task.rules == "lm-eval",
    )
    system = "\n\n".join(filter(None, [prompt.system, question.description]))
    return replace(prompt, system=system)


def posed_examples(
    task: Task, prompt: TaskPrompt, dataset: Dataset[Item], settings: PromptSettings
) -> Callable[[Item], list[Question]]:
    """The way from an item to its examples, each of which is worded only once."""
    known: dict[int, Question] = {}

    def posed(example: Item) -> Question:
        if example.row not in known:
            known[example.row] = render_question(task, prompt, example, settings.is_written)
        return known[example.row]

    return lambda item: list(map(posed, dataset.examples_for(item.row)))


def _decoding(settings: PromptSettings, default: Decoding | None = None) -> Decoding:
    default = replace(default or Decoding(1), min_tokens=settings.min_tokens or 0)
    return settings.decoding(default)


def _requests(
    task: Task,
    prompt: TaskPrompt,
    items: Sequence[Item],
    dataset: Dataset[Item],
    settings: PromptSettings,
) -> Mapping[int, Request]:
    if isinstance(settings, LabelSettings) and settings.method == "mask":
        return {
            item.row: _blank(task, prompt, item, dataset.examples_for(item.row), settings)
            for item in items
        }
    if isinstance(settings, LabelSettings):
        settings.refuse(["whole_word"], "on a causal model, which always scores whole words")
    posed = partial(render_question, task, prompt, written=settings.is_written)
    shots = posed_examples(task, prompt, dataset, settings)
    return {item.row: request_for(task, posed(item), shots(item), settings) for item in items}


def _with_whole_words(task: Task, settings: PromptSettings, model: Capabilities) -> PromptSettings:
    """Only the requests change, so the run is still ranked beside those of other vocabularies."""
    if not (model.spell and isinstance(settings, LabelSettings) and settings.method == "mask"):
        return settings
    labels = [label for prompt in task.prompts for label in labels_of(task, prompt)]
    is_needed = needs_whole_words(labels, model.spell)
    return settings.model_copy(update={"whole_word": settings.whole_word or is_needed})


def _blank(
    task: Task, prompt: TaskPrompt, item: Item, shots: Sequence[Item], settings: LabelSettings
) -> FillRequest:
    settings.refuse(["chat", "system", "thinking"], "on a masked model")
    found = rendered(task, prompt, item, item.cells)
    if "mask" not in found.spans:
        raise InputError(
            f"A masked model needs {{mask}} in each prompt of {task.where}: "
            "put it where the label's word should stand."
        )
    examples = "".join(_filled_in(task, prompt, each) + "\n\n" for each in shots)
    whole, (start, end), mask = found.whole, found.passage, found.spans["mask"][0]
    text_first = list(found.spans.values()).index(found.passage) < list(found.spans).index("mask")
    words = all_words(labels_of(task, prompt))
    # In BPE and SentencePiece a space belongs to the token after it. Left at the end of a piece it
    # would be a token of its own, so it moves to the text, and a label word brings its own.
    lead = whole[:start] if text_first else whole[mask:start]
    text = whole[start:end] and " " * lead.endswith(" ") + whole[start:end]
    if text_first:
        pieces = (examples + lead.rstrip(" "), text, whole[end:mask].rstrip(" "), whole[mask:])
        return FillRequest(pieces, 3, 1, words, settings.whole_word)
    pieces = (examples + whole[:mask].rstrip(" "), lead.rstrip(" "), text, whole[end:])
    return FillRequest(pieces, 1, 2, words, settings.whole_word)


def _filled_in(task: Task, prompt: TaskPrompt, example: Item) -> str:
    found, [label] = rendered(task, prompt, example, example.cells), labels_of(task, prompt)
    mask = found.spans.get("mask", (0, 0))[0]
    return found.whole[:mask] + label.words[example.gold[0]][0] + found.whole[mask:]


def _shows_pictures(dataset: Dataset[Item], settings: PromptSettings, model: Capabilities) -> bool:
    """Refuses if there are some, and the model cannot be shown them."""
    asked = [i for item in dataset.items for i in (item, *dataset.examples_for(item.row))]
    if not any(item.pictures for item in asked):
        return False
    count = sum(bool(item.pictures) for item in dataset.items)
    if not model.vision:
        raise InputError(
            f"{dataset.source.name} has pictures, in {count:,} of {len(dataset.items):,} "
            "questions, and this model reads only text: use a vision-language model, or leave "
            "those questions out with --skip-pictures."
        )
    if model.served and not (settings.is_written and settings.chat is not False):
        raise InputError(
            "A server is shown pictures only in a chat, to which it replies: pass --method written "
            "without --no-chat, or leave those questions out with --skip-pictures."
        )
    return True


def _check_labels(task: Task, dataset: Dataset[Item], settings: LabelSettings) -> None:
    if settings.method == "imported":
        raise InputError("--method imported is for predictions made elsewhere: use pagella score.")
    if not task.prompts[0].labels:
        found = sorted({gold for item in dataset.items for gold in item.gold})
        hint = f" (the data has {listing(found)})" if found else ""
        raise InputError(f"{task.name} needs --label NAME=word for each class{hint}.")
    if settings.is_replied and len(task.gold) > 1:
        raise InapplicableError(
            "method",
            f"{task.name} asks for several labels at once, and one reply gives only one: "
            f"leave out --method {settings.method}.",
        )


def replies(
    task: Task, dataset: Dataset[Item], settings: PromptSettings, records: Records
) -> Iterator[tuple[str, Question, Prompt, Generated]]:
    replies = records.outputs(first_stage(task), Generated)
    for prompt in task.prompts:
        shots = posed_examples(task, prompt, dataset, settings)
        for item in dataset.items:
            question, name = (
                render_question(task, prompt, item, written=True),
                named(prompt, item.row),
            )
            yield name, question, conversation(task, question, shots(item), settings), replies[name]
