"""What each option is for, as both `--help` and Python's `help` tell it."""

import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True)
class Option:
    """Left out, it is not passed on, so that defaults and checks live in one place: the API."""

    kind: Any
    metavar: str | None
    help: str
    negatable: bool = False


Group = tuple[str, dict[str, Option]]

_READER = Option(str, "MODEL", "Have this model read the replies that are unclear.")

DATA: Group = (
    "Data",
    {
        "data": Option(
            str, "PATH", "A file, folder, archive or hf:owner/name[@revision][/config[/split]]."
        ),
        "name": Option(str, "NAME", "What to call the task in scores and reports."),
        "limit": Option(int, "N", "A seeded sample of N items, the same for every model."),
        "seed": Option(int, "N", "For samples, examples, ties and sampling. Default: 0."),
        "column": Option(
            list[str], "ROLE=NAME", "Say what a column holds, as in question=quesito."
        ),
        "gold_as": Option(str, "READING", "What a gold is: letter, text, index0 or index1."),
        "by": Option(list[str], "COLUMN", "Also give the scores for each value of this column."),
        "group": Option(str, "COLUMN", "Items with the same value here are not independent."),
        "skip_pictures": Option(bool, None, "Leave out the questions that have a picture."),
        "skip_bad_pictures": Option(bool, None, "Leave out those whose picture cannot be used."),
    },
)
LABELS: Group = (
    "Classification",
    {
        "label": Option(
            list[str], "NAME=WORDS", "A class and its words, as in sport=calcio,tennis."
        ),
    },
)
MODEL: Group = (
    "Model",
    {
        "revision": Option(str, "REV", "A branch, tag or commit; with --endpoint, your own tag."),
        "dtype": Option(str, "TYPE", "auto (the default), float32, bfloat16 or float16."),
        "device": Option(str, "DEVICE", "auto (the default), cpu, mps, cuda or cuda:N."),
        "quantize": Option(str, "BITS", "4bit or 8bit, with bitsandbytes."),
        "tokenizer": Option(str, "NAME", "A Hub id or folder, if not the model's own."),
        "max_length": Option(int, "N", "The window in tokens, if not the model's own."),
        "bos": Option(bool, None, "Start plain prompts with BOS. Default: as the model is.", True),
        "trust_remote_code": Option(bool, None, "Run the code that comes with the model."),
    },
)
ELSEWHERE: Group = (
    "Endpoints and clusters",
    {
        "endpoint": Option(str, "URL", "An OpenAI-compatible server. Its key: PAGELLA_API_KEY."),
        "concurrency": Option(int, "N", "Requests in flight to the endpoint. Default: 8."),
        "workers": Option(int, "N", "Start N worker processes on this machine."),
        "gpus_per_worker": Option(int, "N", "By default, an equal share."),
        "scheduler": Option(str, "ADDRESS", "Join a Dask cluster."),
    },
)
PROMPTING: Group = (
    "Prompting",
    {
        "method": Option(str, "METHOD", "likelihood, written or first-token. Default: the task's."),
        "prompt": Option(list[int], "N", "Only this one of the task's prompts, from 1."),
        "chat": Option(bool, None, "Use the chat template. Default: only for writing.", True),
        "system": Option(str, "TEXT", "A system message."),
        "thinking": Option(bool, None, "Let a reasoning model think before it writes.", True),
        "shots": Option(int, "N", "Examples before each item. Default: 0; constraints, 5."),
        "shots_from": Option(str, "FILE", "Take the examples from here."),
        "template": Option(str, "TEXT", "With {passage} and {question}, or {text} and {mask}."),
        "choices": Option(
            str, "FORM", "Score options by their letters (the default) or their text."
        ),
    },
)
DECODING: Group = (
    "Writing",
    {
        "preset": Option(str, "NAME", "One of the task's, as paper: the Invalsi authors' way."),
        "cue": Option(str, "TEXT", "Start the reply so. In writing, '' asks for no reasoning."),
        "max_tokens": Option(int, "N", "A hard limit on a reply. Default: 768, and room to think."),
        "temperature": Option(float, "T", "Default: 0, which is greedy; constraints, 0.8."),
        "top_p": Option(float, "P", "The nucleus. Default: 1; constraints, 0.9."),
        "beams": Option(int, "N", "Beam search with N beams."),
        "repetition_penalty": Option(float, "X", "Default: 1, which is none."),
        "ask_again": Option(bool, None, "Ask for the answer alone where a reply is unclear."),
        "reader_model": _READER,
        "stop": Option(list[str], "TEXT", "End a reply here, unless within a think block."),
    },
)
IMPORTED: Group = (
    "Replies",
    {
        "method": Option(str, "METHOD", "written, for replies to a classification task."),
        "prompt": PROMPTING[1]["prompt"],
        "reader_model": _READER,
    },
)
CLASSIFICATION: Group = (
    "Classification",
    LABELS[1]
    | {
        "calibrate": Option(str, "ON", "Calibrate on the texts (the default) or on an empty one."),
        "whole_word": Option(bool, None, "Score all of a word's sub-tokens, not only the first."),
    },
)
CONSTRAINTS: Group = (
    "Constraints",
    {
        "properties": Option(str, "LIST", "Such as VERB,NOUN. Default: all eight."),
        "values": Option(str, "LIST", "Such as 0,1,3. Default: five for each property."),
        "samples": Option(int, "N", "Sentences for each value. Default: 100."),
        "parser": Option(str, "DIR", "A folder of Stanza models, or none to parse later."),
        "judge": Option(str, "MODEL", "Also measure fluency, as perplexity under this model."),
    },
)
AUDITS: Group = (
    "Audits",
    {
        "wordings": Option(str, "FILE", "Your own wordings: columns name, template and words."),
        "shards": Option(int, "N", "The most shards to test for contamination. Default: 50."),
        "shard_size": Option(int, "N", "The most units in a shard. Default: 6."),
        "permutations": Option(int, "N", "Shuffles of each shard. Default: 10."),
        "sealed": Option(bool, None, "The file's rows were shuffled before it was published."),
    },
)
SELECTION: Group = (
    "Selection",
    {
        "task": Option(str, "TASK", "Only this task or group."),
        "evaluation": Option(str, "NAME", "Only the evaluations whose name starts so."),
    },
)
RUN = (DATA, MODEL, ELSEWHERE, PROMPTING, DECODING, CLASSIFICATION, CONSTRAINTS)


def taking(*groups: Group) -> Callable[[F], F]:
    """End a function's docstring with the `**options` that it takes."""

    def documented(function: F) -> F:
        lines = []
        for title, options in groups:
            lines += ["", f"{title}:"]
            for name, option in options.items():
                lines += textwrap.wrap(
                    f"{name}: {option.help}", 92, initial_indent="  ", subsequent_indent="      "
                )
        listed = textwrap.indent("\n".join(lines), "    ")
        function.__doc__ = f"{(function.__doc__ or '').rstrip()}\n{listed}"
        return function

    return documented
