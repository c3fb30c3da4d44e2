"""A task or group of lm-eval as Pagella's task, options and items, be it run or imported."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from itertools import groupby
from os.path import commonprefix
from typing import Any

import numpy as np

from pagella.core.digests import digest, without_addresses
from pagella.core.requests import Decoding, Prompt, Verb
from pagella.core.task import LM_EVAL, KindName, Slice, Task, TaskPrompt
from pagella.scorers.lm_eval import shared_start
from pagella.task.items import Item

PROMPT = TaskPrompt(text="{passage}{question}")
_TOKEN_LIMITS = ("max_gen_toks", "max_new_tokens", "max_tokens", "max_completion_tokens")
_DEFAULT_TOKENS = 256
WRITING_KEYS = {*_TOKEN_LIMITS, "until", "do_sample", "temperature", "top_p", "num_beams"}
WRITING_KEYS |= {"repetition_penalty", "min_new_tokens", "min_tokens"}
# The keys of a configuration that make the task's checksum. Its data shows in its items.
_DECIDING = (
    *("output_type", "description", "doc_to_text", "doc_to_choice", "doc_to_target", "gen_prefix"),
    *("target_delimiter", "fewshot_delimiter", "fewshot_split", "process_docs", "process_results"),
    *("repeats", "filter_list", "metric_list"),
)
_LONGEST_NAME = 60


@dataclass(frozen=True)
class Call:
    """One of lm-eval's requests."""

    verb: Verb
    prompt: Prompt  # which holds the whole text, if that is scored in rolling windows
    continuation: str = ""
    writing: Mapping[str, Any] = field(default_factory=dict)  # its generation_kwargs
    repeats: int = 1

    @classmethod
    def of(cls, prompt: Prompt, arguments: Sequence[Any], repeats: int) -> "Call":
        """Tell what is asked from the `arguments` that follow the context."""
        if not arguments:
            return cls("roll", prompt)
        if isinstance(arguments[0], Mapping):
            return cls("generate", prompt, writing=arguments[0], repeats=repeats)
        return cls("score", prompt, str(arguments[0]))

    def names(self, first: str) -> list[str]:
        """Name the request for each of its repeats."""
        return [f"{first}#{n}" if n > 1 else first for n in range(1, self.repeats + 1)]


@dataclass(frozen=True)
class Doc:
    """A row of a task's data, with what is asked about it."""

    number: int  # from 0
    key: str
    target: Any  # a text, the position of a choice, or a list of either
    calls: Sequence[Call]

    @cached_property
    def choices(self) -> tuple[str, ...]:
        """What is scored. Where the contexts differ, as in WinoGrande, it starts where they do."""
        calls = [call for call in self.calls if self.calls[0].verb == call.verb == "score"]
        calls = [call for call in calls if call.prompt.text] or calls  # less acc_mutual_info's
        contexts, continuations = [c.prompt.plain() for c in calls], [c.continuation for c in calls]
        if len({*contexts}) < 2:
            return tuple(text.removeprefix(leading_space(continuations)) for text in continuations)
        rests = [context.removeprefix(shared_start(contexts))[::-1] for context in contexts]
        options = (rest.removeprefix(shared_start(rests))[::-1].strip() for rest in rests)
        return tuple(f"{a} {b.strip()}" for a, b in zip(options, continuations, strict=True))

    @property
    def golds(self) -> tuple[str, ...]:
        targets = self.target if isinstance(self.target, list | tuple) else [self.target]
        if len(self.choices) < 2:
            return self.choices or tuple(str(t).strip() for t in targets if t is not None)
        by_text = {choice.strip(): choice for choice in reversed(self.choices)}
        by_position = dict(enumerate(self.choices))
        golds = (
            by_position.get(t) if isinstance(t, int) else by_text.get(str(t).strip())
            for t in targets
        )
        return tuple(gold for gold in golds if gold is not None)

    def batches(self, row: int) -> dict[str, list[Call]]:
        """Name Pagella's requests, each with its calls. Continuations of a context share one."""
        runs = groupby(
            enumerate(self.calls), lambda p: p[1].prompt if p[1].verb == "score" else p[0]
        )
        return {
            f"{row}.{number}" if number > 1 else str(row): [call for _, call in run]
            for number, (_, run) in enumerate(runs, 1)
        }


@dataclass(frozen=True)
class Subtask:
    """One of lm-eval's tasks."""

    name: str
    config: Mapping[str, Any]  # as lm-eval writes it in its results
    docs: Sequence[Doc]
    size: int  # before any limit

    @property
    def shots(self) -> int:
        return int(self.config.get("num_fewshot") or 0)

    @property
    def fewshot(self) -> dict[str, Any]:
        """What fewshot_config changes, less its functions, of which logs hold only an address.

        Newer versions of lm-eval also list in it what it inherits, and older ones do not.
        """
        given = self.config.get("fewshot_config") if self.shots else None
        usual = {**self.config, "sampler": "default", "split": self.config.get("fewshot_split")}
        return {
            key: value
            for key, value in (given or {}).items()
            if value not in (None, usual.get(key)) and without_addresses(str(value)) == str(value)
        }

    @property
    def writing(self) -> Mapping[str, Any] | None:
        return next((c.writing for c in self.docs[0].calls if c.verb == "generate"), None)


@dataclass(frozen=True)
class Group:
    """A group that has figures of its own."""

    name: str
    subtasks: Sequence[str]
    depth: int = 0  # how many such groups it lies in

    @property
    def level(self) -> str:
        """The name of its slices."""
        return "sub" * (self.depth - 1) + "group" if self.depth else ""


@dataclass(frozen=True)
class Suite:
    """What makes one evaluation: a task, or a group with figures of its own."""

    name: str
    subtasks: Sequence[Subtask]
    groups: Sequence[Group] = ()  # itself first, if it is one
    parents: tuple[str, ...] = ()  # the tags and groups without figures by which it was reached

    @property
    def kind(self) -> KindName:
        verbs = {subtask.docs[0].calls[0].verb for subtask in self.subtasks}
        return "text" if verbs == {"generate"} else "corpus" if verbs == {"roll"} else "choice"

    @cached_property
    def task(self) -> Task:
        definitions = [[s.name, *map(s.config.get, _DECIDING)] for s in self.subtasks]
        if len({digest(s.shots, s.writing and decoding_of(s.writing)) for s in self.subtasks}) > 1:
            definitions += [[s.shots, s.writing] for s in self.subtasks]  # which no option shows
        definitions += [[s.name, s.fewshot] for s in self.subtasks if s.fewshot]
        return Task(
            kind=self.kind,
            version=1,
            name=task_name(self.name),
            title=f"lm-eval's {self.name}, with its own marks",
            groups=tuple(map(task_name, self.parents)),
            prompts=(PROMPT,),
            scorer=LM_EVAL,
            rules="lm-eval",
            checksum=digest(without_addresses(as_json(definitions)))[:8],
        )

    def settings(self, chat: bool) -> dict[str, Any]:
        """Return the options that say how it is asked, where its subtasks agree on them."""
        [(shots, _)] = Counter(subtask.shots for subtask in self.subtasks).most_common(1)
        writing = [s.writing for s in self.subtasks if s.writing is not None]
        is_alike = self.kind == "text" and len({*map(decoding_of, writing)}) == 1
        settings = settings_of(self.kind == "text", shots, chat, writing[0] if is_alike else None)
        return {} if self.kind == "corpus" else settings

    def rows(self) -> Iterator[tuple[int, Subtask, Doc]]:
        """Number the docs through all the subtasks, in a way that no limit changes."""
        first = 1
        for subtask in self.subtasks:
            yield from ((first + doc.number, subtask, doc) for doc in subtask.docs)
            first += subtask.size

    @cached_property
    def items(self) -> list[Item]:
        slices = {subtask.name: self._slice(subtask) for subtask in self.subtasks}
        return [_item(row, subtask, doc, slices[subtask.name]) for row, subtask, doc in self.rows()]

    @property
    def size(self) -> int:
        return sum(subtask.size for subtask in self.subtasks)

    def _slice(self, subtask: Subtask) -> Slice:
        inside: Slice = {g.level: g.name for g in self.groups[1:] if subtask.name in g.subtasks}
        return inside | {"subtask": subtask.name} if self.groups else {}


def _item(row: int, subtask: Subtask, doc: Doc, slice_: Slice) -> Item:
    calls = doc.calls[: len(doc.choices) or 1]
    text = shared_start([call.prompt.plain() for call in calls])
    examples, gap, question = text.rstrip().rpartition("\n\n") if subtask.shots else ("", "", text)
    golds = () if doc.calls[0].verb == "roll" else doc.golds
    return Item(
        row,
        # Subtasks may ask about the same rows under several prompts, and are then not independent.
        key=digest(subtask.name, doc.key)[:16] if slice_ else doc.key,
        group=doc.key if slice_ else "",
        cells={"passage": examples + gap, "question": question},
        gold=golds[:1] or ("",),
        accepted=golds if golds[1:] else (),
        slice=slice_,
        choices=doc.choices,
        form="choice" if doc.choices else "words",
    )


def settings_of(
    is_written: bool, shots: int, chat: bool, writing: Mapping[str, Any] | None
) -> dict[str, Any]:
    """Spell as Pagella's options how lm-eval asks."""
    settings: dict[str, Any] = {"method": "written" if is_written else "likelihood", "shots": shots}
    if chat or is_written:
        settings["chat"] = chat
    if writing is not None:
        chosen, plain = asdict(decoding_of(writing)), asdict(Decoding(max_tokens=0))
        settings |= {name: value for name, value in chosen.items() if value != plain[name]}
    return settings


def decoding_of(writing: Mapping[str, Any]) -> Decoding:
    """Read generation_kwargs as lm-eval does."""
    limit = next((writing[key] for key in _TOKEN_LIMITS if writing.get(key)), _DEFAULT_TOKENS)
    until = writing.get("until") or []
    is_greedy = writing.get("do_sample") is False
    temperature = 0.0 if is_greedy else float(writing.get("temperature") or 0)
    return Decoding(
        int(limit),
        min_tokens=int(writing.get("min_new_tokens") or writing.get("min_tokens") or 0),
        temperature=temperature,
        top_p=float(writing.get("top_p") or 1) if temperature else 1.0,
        beams=int(writing.get("num_beams") or 1),
        repetition_penalty=float(writing.get("repetition_penalty") or 1),
        stop=tuple(str(stop) for stop in (until if isinstance(until, list) else [until]) if stop),
    )


def plain_prompt(context: str) -> Prompt:
    return Prompt(context, separator="", lm_eval=True, verbatim=True)


def leading_space(continuations: Sequence[str]) -> str:
    """Find the white space that all continuations start with, which goes with the prompt."""
    spaces = [text.removesuffix(text.lstrip()) for text in continuations]
    return commonprefix(spaces)  # noqa: RUF071


def task_name(name: str) -> str:
    plain = re.sub(r"[^\w.-]+", "-", name).strip(".") or "task"
    return plain if len(plain) <= _LONGEST_NAME else f"{plain[:53]}-{digest(name)[:6]}"


def key_of(fields: Mapping[str, Any]) -> str:
    return digest(as_json(fields))[:16]


def as_json(value: object) -> str:
    """Write a value as lm-eval's logs would, with its keys in order."""

    def plain(part: object) -> object:
        if isinstance(part, np.generic | np.ndarray):
            return part.tolist()
        return sorted(part, key=str) if isinstance(part, set) else str(part)

    return json.dumps(json.loads(json.dumps(value, default=plain)), sort_keys=True)
