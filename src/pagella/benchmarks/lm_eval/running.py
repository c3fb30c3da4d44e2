"""Asking a model the requests that lm-eval builds, and having lm-eval mark the outputs."""

import io
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import redirect_stderr
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from itertools import groupby
from pathlib import Path
from statistics import fmean
from time import perf_counter
from typing import Any, NoReturn

from pagella.benchmarks import check_name
from pagella.benchmarks.lm_eval import library
from pagella.benchmarks.lm_eval.marking import GroupFigures, Marked, marks_of
from pagella.benchmarks.lm_eval.sources import Rows, hub_repositories, source_name
from pagella.benchmarks.lm_eval.suite import (
    PROMPT,
    WRITING_KEYS,
    Call,
    Doc,
    Group,
    Subtask,
    Suite,
    as_json,
    decoding_of,
    key_of,
    leading_space,
    plain_prompt,
    task_name,
)
from pagella.benchmarks.loading import LoadedTask
from pagella.core.declared import flag
from pagella.core.digests import digest, draw, sample
from pagella.core.errors import InputError, PagellaError, listing, rows_warning
from pagella.core.options import Options
from pagella.core.requests import (
    Backend,
    Decoding,
    Generated,
    GenerateRequest,
    Prompt,
    Request,
    RollingRequest,
    Scored,
    ScoreRequest,
    Verb,
)
from pagella.core.stages import Records, Stage
from pagella.core.task import Task
from pagella.data.dataset import Dataset
from pagella.data.hub import note_gating
from pagella.scorers.lm_eval import STAGES, reply_for_lm_eval, stored_outputs
from pagella.store.evaluation import Evaluation
from pagella.store.marks import LmEvalMarks
from pagella.task.items import Item
from pagella.task.plan import Plan, with_thinking
from pagella.task.prompts import as_sample, decoding

_WRITING = ("max_tokens", "temperature", "top_p", "beams", "repetition_penalty", "stop")
_TAKEN = ("name", "limit", "seed", "method", "chat", "system", "thinking", "shots", *_WRITING)
_GREEDY = "greedy"  # the stage that asks a server whether it would have written a continuation
_CHAT = re.compile(r"\0chat (\d+)\0")  # stands for a conversation, where lm-eval wants its text
_SLOW_SECONDS = 10  # of an aggregation, such as one that runs a model, that is called only once
_RULED_OUT = -700.0  # a log-probability whose exponential is still above 0


@dataclass(frozen=True)
class _Unit:
    """lm-eval's objects for one evaluation."""

    name: str
    tasks: Sequence[Any]
    groups: Sequence[tuple[Any, int]]  # each with its depth
    parents: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class LoadedSuite(LoadedTask):
    unit: _Unit
    suite: Suite
    given: Options  # as the user typed them
    instances: Mapping[int, Sequence[Any]]  # lm-eval's requests, by row
    code: str  # a checksum of the tasks' Python files, as they were when loaded

    def plan(self, model: Backend, judges: Mapping[str, Backend]) -> Plan:
        if self.options.is_replied and self.given.chat is None and model.needs_a_chat():
            return _build(self.unit, self.given.changed(chat=True), self.left_out).plan(
                model, judges
            )
        options = self.options
        if options.chat and options.is_written:
            options = with_thinking(options, model.capabilities)
        requests = dict(self._requests(options, model.capabilities.max_length))
        stages = [
            Stage(name, verb, partial(_of_verb, requests, verb))
            for verb, (name, _) in STAGES.items()
            if _of_verb(requests, verb)
        ]
        if any(map(_needs_greedy, self.suite.subtasks)):
            stages.append(Stage(_GREEDY, "generate", self._greedy_requests))
        gives_room = bool(options.chat) and options.is_written and "max_tokens" not in self.typed
        return Plan(self.task, options, self.dataset, stages, gives_room, self._mark)

    def _requests(self, options: Options, window: int | None) -> Iterator[tuple[str, Request]]:
        for row, _, doc in self.suite.rows():
            for name, calls in doc.batches(row).items():
                call = calls[0]
                if call.verb == "roll":
                    yield name, RollingRequest(call.prompt.text, window, lm_eval=True)
                elif call.verb == "score":
                    gap = leading_space([call.continuation for call in calls])
                    prompt = replace(call.prompt, reply_start=call.prompt.reply_start + gap)
                    texts = tuple(call.continuation.removeprefix(gap) for call in calls)
                    yield name, ScoreRequest(prompt, texts, options.method == "first-token")
                else:
                    prompt = replace(
                        call.prompt, thinking=options.thinking if options.chat else None
                    )
                    first = GenerateRequest(
                        prompt, self._decoding(call), draw(options.seed, doc.key)
                    )
                    for number, repeat in enumerate(call.names(name), 1):
                        yield repeat, as_sample(first, number)

    def _decoding(self, call: Call) -> Decoding:
        return decoding(self.given, decoding_of(call.writing))

    def _greedy_requests(self, records: Records) -> dict[str, Request]:
        """Only Pagella's engine says if each token was the likeliest, so others have to write."""
        outputs, requests = records.outputs(STAGES["score"][0], Scored), dict[str, Request]()
        for row, subtask, doc in self.suite.rows():
            for name, calls in doc.batches(row).items() if _needs_greedy(subtask) else ():
                prompt = calls[0].prompt
                if prompt.chat:
                    prompt = replace(
                        prompt, reply_start=prompt.reply_start.rstrip(), thinking=False
                    )
                else:
                    prompt = replace(prompt, text=prompt.text.rstrip())
                for n, tokens in enumerate(() if outputs[name].greedy else outputs[name].tokens):
                    requests[f"{name}/{n}"] = GenerateRequest(prompt, Decoding(tokens))
        return requests

    def _mark(self, evaluation: Evaluation) -> LmEvalMarks:
        outputs = stored_outputs(evaluation, evaluation.stages)
        if _GREEDY in evaluation.stages:
            outputs |= evaluation.outputs(_GREEDY, Generated)
        instances: dict[str, list[Sequence[Any]]] = {}
        for row, subtask, doc in self.suite.rows():
            responses = self._responses(row, subtask, doc, outputs)
            for instance, resps in zip(self.instances[row], responses, strict=True):
                instance.resps, instance.filtered_resps = (
                    resps * (instance.repeats // len(resps)),
                    {},
                )
            instances.setdefault(subtask.name, []).append(self.instances[row])
        try:
            with library.lm_eval_at_work():
                marked = [_marked(task, instances[task.task_name]) for task in self.unit.tasks]
                groups = _group_figures(self.unit, marked)
                marks = marks_of(self.suite, marked, groups, version("lm_eval"))
                return marks.model_copy(update={"code": self.code})
        except PagellaError:
            raise
        except Exception as error:
            remedy = "the outputs are stored, so correct the task and run the command again"
            raise library.failure(f"lm-eval cannot mark {self.unit.name}", error, remedy) from error

    def _responses(
        self, row: int, subtask: Subtask, doc: Doc, outputs: Mapping[str, Any]
    ) -> Iterator[list[Any]]:
        """Yield what a model of lm-eval's would have given for each call."""
        # lm-eval's own marking always reads is_greedy, but uses it only where `_needs_greedy`.
        unknown = _Unknown(subtask.name) if subtask.config.get("process_results") else False
        choices = iter(doc.choices)
        for name, calls in doc.batches(row).items():
            call, output = calls[0], outputs[name]
            if call.verb == "roll":
                yield [output.logprob]
            elif call.verb == "generate":
                stop, is_chat = self._decoding(call).stop, bool(call.prompt.chat)
                yield [reply_for_lm_eval(outputs[n], stop, is_chat) for n in call.names(name)]
            else:
                for n, logprob in enumerate(output.logprobs):
                    greedy = output.greedy[n] if output.greedy else unknown
                    if reply := outputs.get(f"{name}/{n}"):
                        greedy = reply.text.strip() == calls[n].continuation.strip()
                    if next(choices, None) in doc.golds and (output.blocked or output.undecided):
                        logprob, greedy = _RULED_OUT, False  # or it could win a tie
                    yield [(logprob, greedy)]


class _Unknown:
    """Whether a continuation is the greedy one, where the backend did not say."""

    def __init__(self, task: str) -> None:
        self.task = task

    def _refuse(self, *_: object) -> NoReturn:
        raise InputError(
            f"The code of {self.task} reads is_greedy, which this backend does not give: "
            "run the model on Pagella's own engine."
        )

    __bool__ = __int__ = __float__ = __index__ = __radd__ = __eq__ = _refuse


def load_suites(spec: str, folders: Sequence[Path], typed: Mapping[str, Any]) -> list[LoadedSuite]:
    """Load the evaluations that a name or file stands for. Unsuited options are `left_out`."""
    given = Options.of(library.PREFIX + spec, {"chat": typed.get("thinking") or None, **typed})
    name, loaded = library.load(spec, folders)
    if name in loaded["groups"]:
        units = list(_units(loaded["groups"][name], ()))
    else:
        parents = () if name in loaded["tasks"] else (name,)
        units = [unit for task in loaded["tasks"].values() for unit in _units(task, parents)]
    if not units:
        raise InputError(f"The group {name} holds no task: list some under its key task.")
    if given.name and len(units) > 1:
        raise InputError(f"--name names one task, and {name} holds {len(units)}.")
    suites = []
    for unit in units:
        left_out = dict(_inapplicable(unit, given, typed))
        suites.append(_build(unit, given.without(left_out), left_out))
    return suites


def _units(node: Any, parents: tuple[str, ...]) -> Iterator[_Unit]:
    """A group without figures of its own is only a list, so its members are evaluated apart."""

    def groups(node: Any, depth: int) -> Iterator[tuple[Any, int]]:
        has_figures = bool(node.aggregate_metric_list)
        yield from [(node, depth)] if has_figures else ()
        for child in node.get_all_groups(recursive=False):
            yield from groups(child, depth + has_figures)

    if hasattr(node, "task_name"):
        yield _Unit(node.task_name, [node], [], parents)
    elif not node.aggregate_metric_list:
        yield from (unit for child in node for unit in _units(child, (*parents, node.name)))
    elif tasks := {task.task_name: task for task in node.get_all_tasks()}:
        yield _Unit(node.name, list(tasks.values()), list(groups(node, 0)), parents)


def _inapplicable(
    unit: _Unit, given: Options, typed: Mapping[str, Any]
) -> Iterator[tuple[str, str]]:
    name, types = task_name(unit.name), {task.OUTPUT_TYPE for task in unit.tasks}
    methods = ["written"] if types == {"generate_until"} else ["likelihood"]
    methods += ["first-token"] if types == {"multiple_choice"} else []
    if any(getattr(task, "multiple_input", 0) for task in unit.tasks):
        methods = methods[:1]
    reasons = {option: "" for option in typed if option not in _TAKEN}
    if given.method not in (None, *methods):
        reasons["method"] = f", which lm-eval asks by --method {methods[0]}"
    if "generate_until" not in types:
        reasons |= dict.fromkeys([*_WRITING, "thinking"], ", which has nothing written")
    if types == {"loglikelihood_rolling"}:
        reasons |= dict.fromkeys(["shots", "chat", "system"], ", which has no prompt")
    elif given.shots and all(task.get_config("num_fewshot") == 0 for task in unit.tasks):
        reasons["shots"] = ", whose file fixes num_fewshot at 0"
    for option in (option for option in typed if option in reasons):
        yield option, f"{flag(option)} does not apply to {name}{reasons[option]}: leave it out."
    if "generate_until" in types:
        like = Task(kind="text", version=1, name=name, prompts=(PROMPT,))
        yield from given.changed(method="written").inapplicable(like, typed.keys() & {"thinking"})


def _build(unit: _Unit, given: Options, left_out: Mapping[str, str]) -> LoadedSuite:
    """Have lm-eval build the requests, and choose the rows among them."""
    subtasks, instances, digests = [], [], {}
    for task in unit.tasks:
        try:
            with library.lm_eval_at_work(), redirect_stderr(io.StringIO()):  # its bars
                subtask, by_doc = _subtask(task, given)
        except Exception as error:
            what = f"lm-eval cannot build the prompts of {task.task_name}"
            remedy = "try fewer --shots" if given.shots else "check the task's files"
            raise library.failure(what, error, remedy) from error
        digests[subtask.name] = digest([doc.key for doc in subtask.docs])
        docs = sample(subtask.docs, given.limit, given.seed)
        subtasks.append(replace(subtask, docs=docs))
        instances += [by_doc[doc.number] for doc in docs]
    groups = [Group(g.name, [t.task_name for t in g.get_all_tasks()], n) for g, n in unit.groups]
    suite = Suite(unit.name, subtasks, groups, unit.parents)
    task = suite.task.changed(name=check_name(given.name)) if given.name else suite.task
    typed = given.model_dump(exclude_unset=True, exclude={"shots", "chat"})
    options = Options.of(task.name, suite.settings(bool(given.chat)) | typed)
    configs = [subtask.config for subtask in subtasks]
    # `datasets` takes a folder before a data set of that name.
    note_gating(on_hub := [name for name in hub_repositories(configs) if not Path(name).exists()])
    source = Rows(source_name(configs, on_hub), (), digests=digests, repositories=on_hub)
    dataset: Dataset[Item] = Dataset(source, suite.items, suite.size, list(_warnings(suite)))
    return LoadedSuite(
        task,
        options,
        dataset,
        frozenset({*given.model_fields_set, *left_out}),
        left_out,
        unit=unit,
        suite=suite,
        given=given,
        instances=dict(zip((item.row for item in suite.items), instances, strict=True)),
        code=library.code_checksum(unit.tasks),
    )


def _subtask(task: Any, given: Options) -> tuple[Subtask, dict[int, list[Any]]]:
    """Build all of a task's requests, since a row's examples depend on the rows before it."""
    shots = task.get_config("num_fewshot")
    is_typed = "shots" in given.model_fields_set and shots != 0
    task.set_config("num_fewshot", given.shots if is_typed else shots or 0)
    task.set_fewshot_seed(library.SEED + given.seed)
    chats: list[Prompt] = []

    def chat_template(messages: list[dict[str, str]], **_: Any) -> str:
        chats.append(_chat_prompt(messages))
        return f"\0chat {len(chats) - 1}\0"

    def call_of(instance: Any) -> Call:
        context, *arguments = instance.args
        prompt = plain_prompt(context)
        if chats and (
            chat := _CHAT.search(context)
        ):  # a task may have added to the template's text
            prompt, before, after = (
                chats[int(chat[1])],
                context[: chat.start()],
                context[chat.end() :],
            )
            prompt = replace(
                prompt, text=before + prompt.text, reply_start=prompt.reply_start + after
            )
        return Call.of(prompt, arguments, instance.repeats)

    task.build_all_requests(
        system_instruction=given.system or None,
        apply_chat_template=bool(given.chat),
        fewshot_as_multiturn=True,
        chat_template=chat_template if given.chat else None,
    )
    by_doc = {n: list(run) for n, run in groupby(task.instances, lambda instance: instance.doc_id)}
    docs = []
    for number, instances in by_doc.items():
        fields = instances[0].doc
        # Where the choices are contexts, doc_to_text gives the position of the right one.
        read = task.doc_to_text if getattr(task, "multiple_input", 0) else task.doc_to_target
        target = json.loads(as_json(read(fields)))
        docs.append(Doc(number, key_of(fields), target, list(map(call_of, instances))))
    config = json.loads(as_json(task.dump_config()))
    return Subtask(task.task_name, config, docs, len(docs)), by_doc


def _chat_prompt(messages: Sequence[Mapping[str, str]]) -> Prompt:
    """Keep a conversation as turns, so that each backend can apply the model's template."""
    runs = groupby(messages, lambda message: message["role"])
    turns = [(role, "\n\n".join(message["content"] for message in run)) for role, run in runs]
    system = turns.pop(0)[1] if turns[0][0] == "system" else ""
    reply_start = turns.pop()[1] if turns[-1][0] == "assistant" else ""
    *earlier, text = (content for _, content in turns)
    examples = tuple(zip(earlier[::2], earlier[1::2], strict=True))
    return Prompt(text, examples, system, reply_start, chat=True, lm_eval=True, verbatim=True)


def _warnings(suite: Suite) -> Iterator[str]:
    keys = {key for subtask in suite.subtasks for key in subtask.writing or ()}
    if ignored := sorted(keys - WRITING_KEYS):
        yield f"Pagella does not apply the task's {listing(ignored)}, so replies may differ."
    unanswerable = [
        row
        for row, subtask, doc in suite.rows()
        if doc.choices and not doc.golds and not subtask.config.get("process_results")
    ]
    if unanswerable:
        yield rows_warning(
            "with a target that is none of the choices, counted as wrong", unanswerable
        )


def _of_verb(requests: Mapping[str, Request], verb: Verb, *_: Records) -> dict[str, Request]:
    return {name: request for name, request in requests.items() if request.verb == verb}


def _needs_greedy(subtask: Subtask) -> bool:
    config = subtask.config
    metrics = [entry.get("metric") for entry in config.get("metric_list") or [{"metric": "acc"}]]
    if config.get("output_type") == "loglikelihood":
        return bool(config.get("process_results")) or "acc" in metrics
    is_plain = config.get("output_type") == "multiple_choice" and not config.get("process_results")
    return is_plain and "exact_match" in metrics


def _marked(task: Any, by_doc: Sequence[Sequence[Any]]) -> Marked:
    """Filter, mark and aggregate a task's responses, as lm-eval's evaluator does."""
    task.instances[:] = [instance for instances in by_doc for instance in instances]
    task.apply_filters()
    values = {
        name: [
            task.process_results(run[0].doc, [i.filtered_resps[name] for i in run])
            for run in by_doc
        ]
        for name in task.instances[0].filtered_resps
    }
    figures, functions = {}, {}
    for name, rows in values.items():
        for metric in dict.fromkeys(metric for row in rows for metric in row):
            function, start = task.aggregation().get(metric, fmean), perf_counter()
            figures[f"{metric},{name}"] = function([row[metric] for row in rows if metric in row])
            if perf_counter() - start < _SLOW_SECONDS:
                functions[metric] = function
    answers = [run[0].filtered_resps[next(iter(values))] for run in by_doc]
    return Marked(values, answers, figures, task.higher_is_better(), functions)


def _group_figures(unit: _Unit, marked: Sequence[Marked]) -> dict[str, GroupFigures]:
    by_task = {
        task.task_name: {"sample_len": len(part.answers), **part.figures}
        for task, part in zip(unit.tasks, marked, strict=True)
    }
    return {
        group.name: GroupFigures(
            group.aggregate(by_task),
            [entry.metric for entry in group.aggregate_metric_list if not entry.weight_by_size],
        )
        for group, _ in unit.groups
    }
