"""A plan: a task's items, its options as they suit one model, and its stages of requests."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from itertools import product
from typing import Any

from pagella.core import limits
from pagella.core.errors import InputError, listing
from pagella.core.options import Options
from pagella.core.replies import spoken
from pagella.core.requests import Backend, Capabilities, Decoding, Generated, Prompt, Request
from pagella.core.stages import Records, Stage
from pagella.core.task import JUDGE, Task, TaskPrompt
from pagella.data.dataset import Dataset
from pagella.store.evaluation import Evaluation
from pagella.store.manifest import Versioned
from pagella.task.items import Item, Question, count_turns, render_question, render_turn
from pagella.task.labels import labels_of
from pagella.task.prompts import (
    as_sample,
    build_fill_request,
    build_prompt,
    build_request,
    decoding,
    example_renderer,
)
from pagella.task.spelling import needs_whole_words

EMPTY = "empty"  # the stage, and the name of its request, that calibrates on no text
_REPLY_TOKENS, _TEXT_TOKENS, _THINKING_TOKENS = 768, 256, 4096
_SAMPLING_TEMPERATURE = 0.7


@dataclass(frozen=True)
class Plan:
    task: Task
    options: Options  # with all that the model decides, since scoring will need it
    dataset: Dataset[Any]
    stages: Sequence[Stage]
    gives_room: bool = False  # to think, past a limit on tokens that the user did not type
    mark: Callable[[Evaluation], Versioned] | None = None  # by a user's scorer or by lm-eval
    backends: Mapping[str, Backend] = field(default_factory=dict)  # this task's judge, by role

    def may_ask_again(self, stage: Stage) -> bool:
        """Whether a reply of that stage can be asked for again, with room to think."""
        has_room = stage.role == "judge" or (self.gives_room and stage.role != "against")
        return has_room and stage.verb == "generate"


def plan_requests(
    task: Task, dataset: Dataset[Item], options: Options, model: Capabilities
) -> Plan:
    options = options_for_model(task, dataset, options, model)
    if options.samples:
        turns = sum(count_turns(prompt, item) for prompt in task.prompts for item in dataset.items)
        limits.enforce_replies(task.name, turns * options.samples)
    whole_word = options.method == "mask" and _scores_whole_words(task, options, model)

    def requests_for(items: Sequence[Item]) -> dict[str, Request]:
        requests = {}
        for prompt in task.prompts:
            render_examples = example_renderer(task, prompt, dataset, options)
            for item in items:
                request: Request
                if options.method == "mask":
                    examples = dataset.examples_for(item.row)
                    request = build_fill_request(task, prompt, item, examples, whole_word)
                else:
                    question = render_question(task, prompt, item, options.is_written)
                    request = build_request(task, question, render_examples(item), options)
                for sample in sample_numbers(options):
                    requests[request_name(prompt, item.row, sample)] = as_sample(request, sample)
        return requests

    # One item shows at once any fault that the prompts have.
    verb = next(iter(requests_for(dataset.items[:1]).values())).verb
    stages = [Stage(first_stage(task), verb, lambda _: requests_for(dataset.items))]
    for turn, name in enumerate(turn_stages(task, dataset.items)[1:], 2):
        stages.append(Stage(name, verb, partial(_turn_requests, task, dataset, options, turn)))
    if options.calibrate == "empty":
        if dataset.own_examples:
            raise InputError(f"Each item of {task.name} has its own shots: use --calibrate texts.")
        no_text = Item(0, "", dict.fromkeys(dataset.items[0].cells, ""), ())
        stages.append(Stage(EMPTY, verb, lambda _: requests_for([no_text])))
    return Plan(task, options, dataset, stages)


def first_stage(task: Task) -> str:
    return "texts" if task.kind == "label" else "answer"


def request_name(prompt: TaskPrompt, row: int | str, sample: int = 1) -> str:
    """Name a request by its item's row, after its prompt's position if there are several."""
    name = f"{prompt.number - 1}/{row or EMPTY}" if prompt.number else str(row or EMPTY)
    return f"{name}#{sample}" if sample > 1 else name


def turn_name(name: str, turn: int) -> str:
    return f"{name}@{turn}" if turn > 1 else name


def turn_stages(task: Task, items: Sequence[Item]) -> list[str]:
    """Name the stages in which the model replies. Only a conversation has several."""
    turns = max(count_turns(task.prompts[0], item) for item in items)
    return [first_stage(task), *(f"turn-{turn}" for turn in range(2, turns + 1))]


def replies_of(records: Records, stages: Sequence[str]) -> Mapping[str, Generated]:
    first, *later = (records.outputs(stage, Generated) for stage in stages)
    replies = copy(first) if later else first  # which keeps its error for a missing reply
    for turn in later:
        replies.update(turn)
    return replies


def scored_turns(task: Task, item: Item) -> range:
    """A judge scores every turn of a conversation, and any other scorer the last."""
    turns = range(1, count_turns(task.prompts[0], item) + 1)
    return turns if task.scorer == JUDGE else turns[-1:]


def scored_questions(
    task: Task, prompt: TaskPrompt, first: Question, sample: int, replies: Mapping[str, Generated]
) -> dict[str, Question]:
    """List the turns of a question that are scored, by the names of their requests."""
    item, name = first.item, request_name(prompt, first.item.row, sample)
    if not prompt.turns:
        return {name: first}
    return {
        turn_name(name, turn): render_turn(task, prompt, item, _before(turn, name, replies))
        for turn in scored_turns(task, item)
    }


def _before(turn: int, name: str, replies: Mapping[str, Generated]) -> list[str]:
    """List the replies that come before a turn. A model is not shown its earlier thoughts."""
    return [spoken(replies[turn_name(name, earlier)]).strip() for earlier in range(1, turn)]


def _turn_requests(
    task: Task, dataset: Dataset[Item], options: Options, turn: int, records: Records
) -> dict[str, Request]:
    replies, requests = replies_of(records, turn_stages(task, dataset.items)[: turn - 1]), {}
    for prompt, item, sample in product(task.prompts, dataset.items, sample_numbers(options)):
        if turn <= count_turns(prompt, item):
            name = request_name(prompt, item.row, sample)
            question = render_turn(task, prompt, item, _before(turn, name, replies))
            request = build_request(task, question, (), options)
            requests[turn_name(name, turn)] = as_sample(request, sample)
    return requests


def sample_numbers(options: Options) -> range:
    return range(1, (options.samples or 1) + 1)


def options_for_model(
    task: Task, dataset: Dataset[Item], options: Options, model: Capabilities
) -> Options:
    """Fill in the options that the model decides, so that the signature shows them."""
    if _has_pictures(dataset, options, model) and options.chat is None and model.chats:
        options = options.changed(chat=True)  # models learn pictures in chats
    if task.kind == "label":
        options = _with_label_method(task, dataset, options, model)
    if not options.is_written:
        if any(prompt.reply for prompt in task.prompts):
            raise InputError(
                f"A prompt in {task.where} has the key reply, which gives the first words of a "
                "written reply: pass --method written, or remove that key."
            )
        return options
    options = with_thinking(options, model)
    default = Decoding(_TEXT_TOKENS if task.kind == "text" else _REPLY_TOKENS)
    if options.thinking:
        default = Decoding(model.room_to_think(_THINKING_TOKENS))
    elif task.kind == "text" and not task.rules and (options.chat is False or not model.chats):
        default = replace(default, stop=("\n\n",))  # or it goes on to an item of its own
    if options.samples:
        if options.temperature == 0:
            raise InputError(
                "At --temperature 0 all the samples would be the same: raise it, or drop --samples."
            )
        default = replace(default, temperature=_SAMPLING_TEMPERATURE)
    chosen, plain = asdict(decoding(options, default)), asdict(Decoding(max_tokens=0))
    return options.changed(
        **{name: value for name, value in chosen.items() if value != plain[name]}
    )


def with_thinking(options: Options, model: Capabilities) -> Options:
    """Ask a model that thinks by default as with --thinking, which the signature then shows."""
    thinks = options.thinking is None and options.chat is not False and model.thinks
    return options.changed(thinking=True) if thinks else options


def written_replies(
    plan: Plan, records: Records
) -> Iterator[tuple[str, Question, Prompt, Generated]]:
    """Yield each reply with the name of its request, its question and its prompt."""
    task, items = plan.task, plan.dataset.items
    replies = replies_of(records, turn_stages(task, items))
    for template in task.prompts:
        render_examples = example_renderer(task, template, plan.dataset, plan.options)
        for item, sample in product(items, sample_numbers(plan.options)):
            first = render_question(task, template, item, written=True)
            for name, question in scored_questions(task, template, first, sample, replies).items():
                prompt = build_prompt(task, question, render_examples(item), plan.options)
                yield name, question, prompt, replies[name]


def _with_label_method(
    task: Task, dataset: Dataset[Item], options: Options, model: Capabilities
) -> Options:
    if options.method == "imported":
        raise InputError("--method imported is for predictions made elsewhere: use pagella score.")
    if not task.prompts[0].labels:
        classes = sorted({gold for item in dataset.items for gold in item.gold})
        hint = f" (the data has {listing(classes)})" if classes else ""
        raise InputError(f"{task.name} needs --label NAME=word for each class{hint}.")
    method = options.method or ("mask" if "fill" in model.verbs else "likelihood")
    if method == "mask":
        options.refuse(["chat", "system", "thinking"], "on a masked model")
    else:
        options.refuse(["whole_word"], "on a causal model, which always scores whole words")
    return options.changed(method=method)


def _scores_whole_words(task: Task, options: Options, model: Capabilities) -> bool:
    """This changes only the requests, so the run is still ranked beside other vocabularies."""
    labels = [label for prompt in task.prompts for label in labels_of(task, prompt)]
    return options.whole_word or bool(model.spell and needs_whole_words(labels, model.spell))


def _has_pictures(dataset: Dataset[Item], options: Options, model: Capabilities) -> bool:
    """Look for pictures in the items and examples, and refuse if the model cannot be shown them."""
    shown = (i for item in dataset.items for i in (item, *dataset.examples_for(item.row)))
    if not any(item.pictures for item in shown):
        return False
    count = sum(bool(item.pictures) for item in dataset.items)
    if not model.vision:
        raise InputError(
            f"{dataset.source.name} has pictures, in {count:,} of {len(dataset.items):,} "
            "questions, and this model reads only text: use a vision-language model, or leave "
            "those questions out with --skip-pictures."
        )
    if model.served and not (options.is_written and options.chat is not False):
        raise InputError(
            "A server is shown pictures only in a chat, to which it replies: pass --method written "
            "without --no-chat, or leave those questions out with --skip-pictures."
        )
    return True
