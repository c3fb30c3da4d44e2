"""From a question to the request that a model gets: its prompt, its examples and its decoding."""

from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from typing import Any

from pagella.core.digests import draw
from pagella.core.errors import InputError
from pagella.core.options import Options
from pagella.core.requests import (
    Decoding,
    FillRequest,
    GenerateRequest,
    Prompt,
    Request,
    ScoreRequest,
    marked,
)
from pagella.core.task import Task, TaskPrompt
from pagella.data.dataset import Dataset
from pagella.data.tables import column_name
from pagella.task.items import Item, Question, fill_template, render_question
from pagella.task.labels import all_words, labels_of


def build_request(
    task: Task, question: Question, examples: Sequence[Question], options: Options
) -> Request:
    prompt = build_prompt(task, question, examples, options)
    if not options.is_written:
        return ScoreRequest(prompt, question.continuations, options.method == "first-token")
    default = Decoding(1, temperature=_temperature(task, question.item))
    return GenerateRequest(prompt, decoding(options, default), draw(options.seed, question.key))


def _temperature(task: Task, item: Item) -> float:
    by_column = task.temperatures.items()
    values = (cases.get(item.columns.get(column_name(name), ""), 0.0) for name, cases in by_column)
    return max(values, default=0.0)


def as_sample(request: Request, number: int) -> Request:
    """Give a further sample a seed that does not depend on how many samples there are."""
    if number == 1 or not isinstance(request, GenerateRequest):
        return request
    return replace(request, seed=draw(request.seed, "sample", number))


def build_prompt(
    task: Task, question: Question, examples: Sequence[Question], options: Options
) -> Prompt:
    text, separator, reply = question.text, question.separator, question.reply
    if options.cue and not options.is_written:  # the choices follow it, in the examples too
        separator, reply = "\n\n", options.cue.rstrip(" ") + " "
        examples = [replace(example, reply=reply) for example in examples]
    elif options.cue:
        separator, reply = "\n\n", options.cue
    elif task.reasoning and options.is_written and options.cue is None:
        # As the reply's first words, small chat models would answer it with a full stop.
        text = f"{text}\n\n{task.reasoning}"
    # Pictures come first, so that the questions on one share it as they would a passage.
    pictures, (start, end) = marked(question.item.pictures), question.passage
    shots = ((marked(e.item.pictures) + e.text, e.reply + e.answer) for e in examples)
    return Prompt(
        pictures + text,
        examples=(*shots, *question.history),
        system="\n\n".join(filter(None, [options.system, question.description])),
        reply_start=reply,
        chat=options.chat if options.is_replied else bool(options.chat),
        thinking=options.thinking,
        separator=separator,
        passage=(len(pictures) + start, len(pictures) + end),
        lm_eval=task.rules == "lm-eval",
        pictures=tuple(name for shown in (*examples, question) for name in shown.item.pictures),
    )


def example_renderer(
    task: Task, prompt: TaskPrompt, dataset: Dataset[Item], options: Options
) -> Callable[[Item], list[Question]]:
    """Return a function from an item to its few-shot examples, which renders each only once."""
    rendered: dict[int, Question] = {}

    def render(example: Item) -> Question:
        if example.row not in rendered:
            rendered[example.row] = render_question(task, prompt, example, options.is_written)
        return rendered[example.row]

    return lambda item: list(map(render, dataset.examples_for(item.row)))


def decoding(options: Options, default: Decoding) -> Decoding:
    """Apply the options of writing that are set to a task's default."""
    names = {field.name for field in fields(Decoding)}
    changes: dict[str, Any] = options.model_dump(include=names, exclude_none=True)
    chosen = replace(default, **changes)
    if chosen.temperature and chosen.beams > 1:
        raise InputError("Beam search does not sample: pass --temperature 0 or --beams 1.")
    if "" in chosen.stop:
        raise InputError("--stop cannot be empty: it would end every reply at once.")
    return replace(chosen, min_tokens=min(chosen.min_tokens, chosen.max_tokens))


def build_fill_request(
    task: Task, prompt: TaskPrompt, item: Item, examples: Sequence[Item], whole_word: bool
) -> FillRequest:
    """Ask a masked model for the words of the labels, where the prompt has {mask}."""
    filled = fill_template(task, prompt, item, item.cells)
    if "mask" not in filled.spans:
        raise InputError(
            f"A masked model needs {{mask}} in each prompt of {task.where}: "
            "put it where the label's word should stand."
        )
    shots = "".join(_with_gold_word(task, prompt, example) + "\n\n" for example in examples)
    whole, (start, end), mask = filled.text, filled.passage, filled.spans["mask"][0]
    is_text_first = [*filled.spans.values()].index(filled.passage) < [*filled.spans].index("mask")
    words = all_words(labels_of(task, prompt))
    # In BPE and SentencePiece a space belongs to the token after it. Left at the end of a piece it
    # would be a token of its own, so it moves to the text, and a label word brings its own.
    lead = whole[:start] if is_text_first else whole[mask:start]
    text = whole[start:end]
    if text and lead.endswith(" "):
        text = " " + text
    if is_text_first:
        pieces = (shots + lead.rstrip(" "), text, whole[end:mask].rstrip(" "), whole[mask:])
        return FillRequest(pieces, 3, 1, words, whole_word)
    pieces = (shots + whole[:mask].rstrip(" "), lead.rstrip(" "), text, whole[end:])
    return FillRequest(pieces, 1, 2, words, whole_word)


def _with_gold_word(task: Task, prompt: TaskPrompt, example: Item) -> str:
    filled, [label] = fill_template(task, prompt, example, example.cells), labels_of(task, prompt)
    mask = filled.spans.get("mask", (0, 0))[0]
    return filled.text[:mask] + label.words[example.gold[0]][0] + filled.text[mask:]
