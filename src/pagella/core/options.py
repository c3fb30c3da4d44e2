"""The options of a task, each declared once with where it applies."""

import re
from collections.abc import Collection, Iterator
from functools import partial
from typing import Any, Literal, Self

from pydantic import field_validator

from pagella.core.declared import Declared, Requirement, flag, no_effect, option
from pagella.core.task import EXAM_READERS, JUDGE, PROMPTED, GoldReading, KindName, Task, Wording

AuditName = Literal["order", "wording", "contamination", "pictures"]
PROPERTY_NAMES = ("n_tokens", "NOUN", "VERB", "ADJ", "ADV", "subj", "obj", "subord")
NO_PARSER = NO_JUDGE = "none"
_LARGEST_COUNT = 100
_NOT_STORED = {"data", "name", "include_path", "judge_endpoint", "judge_option"}

# Sets of commands. An audit counts as one, under its name.
_RUN = frozenset({"run"})
_ASKING = _RUN | {"order", "wording", "pictures"}
_SCORING = _ASKING | {"score"}
_READING = _SCORING | {"contamination", "seal"}
_IN_TABLES = (*PROMPTED, "corpus")
_ASKED = (*PROMPTED, "constraints")

KIND_DEFAULTS: dict[KindName, dict[str, Any]] = {
    "choice": {"method": "likelihood"},
    "label": {},  # the kind of model decides the method
    "text": {"method": "written"},
    "constraints": {"shots": 5, "samples": 100},
    "corpus": {},
}
_METHODS = {
    "choice": ("likelihood", "written", "first-token"),
    "label": ("mask", "likelihood", "written", "first-token", "imported"),
    "text": ("written",),
}


def _has_prompt_text(task: Task, options: "Options") -> bool:
    return bool(options.template) or all(prompt.text for prompt in task.prompts)


def _reads_answers(task: Task, _: "Options") -> bool:
    return task.kind != "text" or "accuracy" in task.metrics or not (task.metrics or task.scorer)


def _has_doubts(task: Task, options: "Options") -> bool:
    """Whether rules mark each reply against a gold, so that a judge can decide the hard ones."""
    is_graded = {"chrf", "chrf++", "bleu"}.isdisjoint(task.metrics) or "accuracy" in task.metrics
    return bool(task.gold or task.gold_as) and is_graded and not options.scorer


WRITTEN = Requirement(
    lambda task, o: o.is_written or task.kind == "constraints",
    no_effect("without --method written"),
)
_ANSWERS = Requirement(_reads_answers, no_effect("on {task}, which is not scored by accuracy"))
_LIKELIHOODS = Requirement(lambda _, o: not o.is_replied, no_effect("with --method {method}"))
_METHOD = (
    Requirement(
        lambda task, o: o.method in _METHODS.get(task.kind, ()),
        "--method cannot be {method!r} for {task}: leave it out.",
    ),
    Requirement(
        lambda task, o: not o.is_written or _has_prompt_text(task, o),
        "{task} has an empty prompt, which nobody can answer in writing.",
    ),
    Requirement(
        lambda task, o: not o.is_replied or len(task.gold) < 2,
        "{task} asks for several labels at once, and one reply gives only one: "
        "leave out --method {method}.",
    ),
)
_PROMPT = Requirement(
    lambda task, o: len(task.prompts) > 1 or set(o.prompt) <= {1},
    "{task} has only one prompt: leave out --prompt.",
)
_THINKING = (
    Requirement(
        lambda task, o: not o.thinking or WRITTEN.holds(task, o),
        "--thinking needs a written reply: use it with --method written.",
    ),
    Requirement(lambda _, o: o.chat is not False, no_effect("without --chat")),
)
_SHOTS = (
    Requirement(
        lambda task, o: not o.shots or len(task.gold) < 2,
        "{task} asks for several labels at once, so it takes no --shots.",
    ),
    Requirement(
        lambda task, o: not o.shots or _has_prompt_text(task, o),
        "{task} has an empty prompt, so it takes no --shots.",
    ),
    Requirement(
        lambda task, o: not (o.shots and task.has_turns),
        "{task} has conversations, so it takes no --shots.",
    ),
)
_WITH_SHOTS = Requirement(lambda _, o: o.shots, no_effect("without --shots"))
_CUE = Requirement(
    lambda task, o: o.is_written or (task.kind == "choice" and o.method == "likelihood" and o.cue),
    WRITTEN.message,
)
_SAMPLING = Requirement(
    lambda _, o: o.samples if o.temperature is None else o.temperature,
    no_effect("at temperature 0"),
)
_CHOICES = (
    Requirement(lambda _, o: not o.is_written, no_effect("with --method written")),
    Requirement(
        lambda task, o: task.prepare in EXAM_READERS or o.choices == "letters",
        no_effect("on {task}, whose prompts say what is scored"),
    ),
)
_GOLD_COLUMN = Requirement(
    lambda task, _: task.gold_as != "first", no_effect("where the first choice is always the gold")
)
_JUDGE = (
    WRITTEN,
    Requirement(
        lambda task, o: task.scorer == JUDGE or o.judge != NO_JUDGE,
        "{task} needs no judge: leave out --judge none.",
    ),
    Requirement(
        lambda task, o: task.scorer == JUDGE or task.kind == "constraints" or _has_doubts(task, o),
        no_effect("on {task}, whose replies are not right or wrong against a gold"),
    ),
)
_WITH_JUDGE = Requirement(
    lambda _, o: o.judge not in (None, NO_JUDGE), no_effect("without --judge")
)
_JUDGED_TASK = Requirement(
    lambda task, _: task.scorer == JUDGE, no_effect('on {task}, which has no scorer = "judge"')
)

_data = partial(option, "Data", commands=_READING, kinds=PROMPTED, changes_prompts=False)
_prompting = partial(option, "Prompting", commands=_ASKING, kinds=PROMPTED)
_writing = partial(option, "Writing", commands=_ASKING, kinds=_ASKED, requires=[WRITTEN])
_scoring = partial(
    option, "Scoring", commands=("run", "score"), kinds=PROMPTED, changes_prompts=False
)
_judging = partial(
    option,
    "Judging",
    commands=("run", "score"),
    kinds=PROMPTED,
    requires=[_WITH_JUDGE],
    changes_prompts=False,
)
_labels = partial(option, "Classification", commands=_ASKING, kinds=["label"])
_constraints = partial(option, "Constraints", commands=_RUN, kinds=["constraints"])
_contamination = partial(option, "Audits", commands=["contamination"])


class Options(Declared):
    """Some are not stored: they show in the task or in a backend's identity, or hold secrets."""

    data: str | None = _data(
        "PATH",
        "A file, folder, archive or hf:owner/name@revision/config/split.",
        kinds=(),
    )
    name: str | None = _data("NAME", "What to call the task in scores and reports.", kinds=())
    include_path: tuple[str, ...] = _data(
        "DIR",
        "A folder of lm-eval's task files, for lm-eval:NAME.",
        (),
        repeatable=True,
        commands=_RUN,
        kinds=(),
    )
    limit: int | None = _data(
        "N",
        "A seeded sample of N items, the same for every model.",
        ge=1,
        commands=_SCORING,
        kinds=(),
    )
    seed: int = _data("N", "For samples, examples, ties and sampling. Default: 0.", 0, kinds=())
    column: tuple[str, ...] = _data(
        "ROLE=NAME",
        "Say what a column holds, as in question=quesito.",
        (),
        repeatable=True,
        kinds=_IN_TABLES,
    )
    gold_as: GoldReading | None = _data(
        "READING",
        "What a gold is: letter, text, index0 or index1.",
        kinds=["choice"],
        requires=[_GOLD_COLUMN],
    )
    by: tuple[str, ...] = _data(
        "COLUMN",
        "Also give the scores for each value of this column.",
        (),
        repeatable=True,
        commands=("run", "score", "contamination"),
        kinds=_IN_TABLES,
    )
    group: str | None = _data(
        "COLUMN",
        "Items with the same value here are not independent.",
        commands=_READING - {"seal"},
        kinds=_IN_TABLES,
    )
    skip_pictures: bool = _data(
        None,
        "Leave out the questions that have a picture.",
        False,
        commands=_SCORING - {"pictures"},
        kinds=("choice", "text"),
    )
    skip_bad_pictures: bool = _data(
        None,
        "Leave out those whose picture cannot be used.",
        False,
        commands=_SCORING,
        kinds=("choice", "text"),
    )

    method: Literal["likelihood", "written", "first-token", "mask", "imported"] | None = _prompting(
        "METHOD",
        "likelihood, written or first-token. Default: the task's.",
        commands=_SCORING,
        requires=_METHOD,
    )
    preset: str | None = _prompting(
        "NAME",
        "One of the task's, as paper: the Invalsi authors' way.",
        commands=_SCORING - {"wording"},
    )
    prompt: tuple[int, ...] = _prompting(
        "N",
        "Only this one of the task's prompts, from 1.",
        (),
        repeatable=True,
        commands=_SCORING,
        requires=[_PROMPT],
    )
    chat: bool | None = _prompting(
        None, "Use the chat template. Default: only for writing.", kinds=_ASKED
    )
    system: str = _prompting("TEXT", "A system message.", "", kinds=_ASKED)
    thinking: bool | None = _prompting(
        None, "Let a reasoning model think before it writes.", kinds=_ASKED, requires=_THINKING
    )
    shots: int = _prompting(
        "N",
        "Examples before each item. Default: 0; constraints, 5.",
        0,
        ge=0,
        kinds=_ASKED,
        requires=_SHOTS,
    )
    shots_from: str | None = _prompting(
        "FILE", "Take the examples from here.", requires=[_WITH_SHOTS]
    )
    template: str | None = _prompting(
        "TEXT", "With {passage} and {question}, or {text} and {mask}."
    )
    choices: Literal["letters", "text"] = _prompting(
        "FORM",
        "Score options by their letters (the default) or their text.",
        "letters",
        commands=_ASKING - {"order"},
        kinds=["choice"],
        requires=_CHOICES,
    )
    cue: str | None = _prompting(
        "TEXT", "Start the reply so. In writing, '' asks for no reasoning.", requires=[_CUE]
    )

    max_tokens: int | None = _writing(
        "N", "A hard limit on a reply. Default: 768, and room to think.", ge=1
    )
    min_tokens: int | None = option(
        "", "N", "The shortest reply.", ge=0, commands=_ASKING, kinds=PROMPTED, requires=[WRITTEN]
    )
    temperature: float | None = _writing(
        "T", "Default: 0, which is greedy; with --samples, 0.7; constraints, 0.8.", ge=0
    )
    top_p: float | None = _writing(
        "P", "The nucleus. Default: 1; constraints, 0.9.", gt=0, le=1, requires=[WRITTEN, _SAMPLING]
    )
    beams: int | None = _writing("N", "Beam search with N beams.", ge=1)
    repetition_penalty: float | None = _writing("X", "Default: 1, which is none.", gt=0)
    stop: tuple[str, ...] | None = _writing(
        "TEXT", "End a reply here, unless within a think block.", repeatable=True
    )

    samples: int | None = _writing(
        "N",
        "Sample N replies to each item. For constraints, sentences for each value: 100.",
        ge=1,
        le=10_000,
        commands=_RUN,
        changes_prompts=False,
    )

    scorer: str | None = _scoring(
        "FILE.py:NAME", "Mark each reply with your function NAME(reply, row).", requires=[WRITTEN]
    )
    ask_again: bool = _scoring(
        None,
        "Ask for the answer alone where a reply is unclear.",
        False,
        commands=_RUN,
        requires=[WRITTEN, _ANSWERS],
    )
    reader_model: str | None = _scoring(
        "MODEL", "Have this model read the replies that are unclear.", requires=[WRITTEN, _ANSWERS]
    )

    judge: str | None = _judging(
        "MODEL",
        "Judge replies with this model, or none for now. For constraints, measure fluency.",
        min_length=1,
        kinds=_ASKED,
        requires=_JUDGE,
    )
    judge_endpoint: str | None = _judging("URL", "The judge's server.", kinds=_ASKED)
    judge_option: tuple[str, ...] = _judging(
        "NAME=VALUE",
        "A model's option for it, as dtype=bfloat16.",
        (),
        repeatable=True,
        kinds=_ASKED,
    )
    judge_method: Literal["likelihood", "written"] | None = _judging(
        "METHOD", "likelihood or written. Default: likelihood, where the judge gives it."
    )
    against: str | None = _judging(
        "RUN",
        "Have the judge compare each reply with this run's.",
        requires=[_WITH_JUDGE, _JUDGED_TASK],
        changes_prompts=True,
    )

    label: tuple[str, ...] = _labels(
        "NAME=WORDS",
        "A class and its words, as in sport=calcio,tennis.",
        (),
        repeatable=True,
        commands=_SCORING,
    )
    calibrate: Literal["texts", "empty"] = _labels(
        "ON",
        "Calibrate on the texts (the default) or on an empty one.",
        "texts",
        requires=[_LIKELIHOODS],
    )
    whole_word: bool = _labels(
        None,
        "Score all of a word's sub-tokens, not only the first.",
        False,
        requires=[_LIKELIHOODS],
    )

    properties: tuple[str, ...] = _constraints(
        "LIST", "Such as VERB,NOUN. Default: all eight.", PROPERTY_NAMES
    )
    values: tuple[int, ...] | None = _constraints(
        "LIST", "Such as 0,1,3. Default: five for each property."
    )
    parser: str | None = _constraints(
        "DIR",
        "A folder of Stanza models, or none to parse later.",
        min_length=1,
        changes_prompts=False,
    )

    window: int | None = option(
        "Corpus",
        "N",
        "Score documents N tokens at a time. Default: --max-length, or else up to 2,048.",
        ge=2,
        commands=_RUN,
        kinds=["corpus"],
    )

    # A file. What it held is stored in its place, so that the audit is scored without it.
    wordings: str | tuple[Wording, ...] | None = option(
        "Audits",
        "FILE",
        "Your own wordings: columns name, template and words.",
        commands=["wording"],
    )
    # The t-test needs ten shards, and six units fit a window of 1,024 tokens.
    shards: int = _contamination(
        "N", "The most shards to test for contamination. Default: 50.", 50, ge=10
    )
    shard_size: int = _contamination(
        "N", "The most units in a shard. Default: 6.", 6, ge=2, le=1000
    )
    permutations: int = _contamination(
        "N", "Shuffles of each shard. Default: 10.", 10, ge=1, le=1000
    )
    sealed: bool = _contamination(
        None, "The file's rows were shuffled before it was published.", False
    )
    audit: AuditName | None = None  # set by the command, so that the signature shows it

    @property
    def is_written(self) -> bool:
        return self.method == "written"

    @property
    def is_replied(self) -> bool:
        """Whether the answer is taken from a reply, which is all that a chat API gives."""
        return self.method in ("written", "first-token")

    @classmethod
    def applies(cls, name: str, command: str | None = None, kind: str | None = None) -> bool:
        declared = cls.declarations[name]
        suits_kind = kind is None or not declared.kinds or kind in declared.kinds
        return suits_kind and (command is None or command in declared.commands)

    def inapplicable(self, task: Task, names: Collection[str]) -> Iterator[tuple[str, str]]:
        """Yield each of these options that the task would ignore, with a message that says why."""
        for name, declared in self.declarations.items():
            if name not in names:
                continue
            messages = [r.message for r in declared.requires if not r.holds(task, self)]
            if not self.applies(name, kind=task.kind):
                messages = ["{flag} does not apply to {task}: leave it out."]
            for message in messages:
                yield name, message.format(flag=flag(name), task=task.name, **vars(self))

    def without(self, names: Collection[str]) -> Self:
        kept = self.model_fields_set - {*names}
        return self.model_construct(**{name: getattr(self, name) for name in kept})

    def stored(self, kind: KindName) -> tuple[dict[str, Any], list[str]]:
        """Return the options that a manifest lists, and the names of those not at their default."""
        values = self.model_dump(mode="json", exclude=_NOT_STORED)
        defaults = Options(**KIND_DEFAULTS[kind])
        chosen = [name for name in values if getattr(self, name) != getattr(defaults, name)]
        listed = [
            name
            for name in self.declarations.keys() & values
            if self.applies(name, self.audit or "run", kind)
            and not (self.audit and self.applies(name, "run") and name != "seed")
        ]
        return {name: value for name, value in values.items() if name in (*chosen, *listed)}, chosen

    @field_validator("properties", "values", mode="before")
    @classmethod
    def _split(cls, value: Any) -> Any:
        if isinstance(value, str):
            return re.findall(r"[^,;\s]+", value)
        return [value] if isinstance(value, int) else value

    @field_validator("properties")
    @classmethod
    def _known_properties(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        wanted = {name.lower() for name in names}
        known = tuple(name for name in PROPERTY_NAMES if name.lower() in wanted)
        if not known or len(known) < len(wanted):
            raise ValueError(f"choose from {', '.join(PROPERTY_NAMES)}")
        return known

    @field_validator("values")
    @classmethod
    def _possible_counts(cls, counts: tuple[int, ...] | None) -> tuple[int, ...] | None:
        if counts is not None and not (counts and all(0 <= n <= _LARGEST_COUNT for n in counts)):
            raise ValueError(f"give whole numbers from 0 to {_LARGEST_COUNT}, such as 0,1,3")
        return counts and tuple(sorted(set(counts)))

    @field_validator("parser", "judge")
    @classmethod
    def _none_in_any_case(cls, name: str | None) -> str | None:
        return "none" if name and name.lower() == "none" else name
