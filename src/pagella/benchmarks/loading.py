"""A task with its items read, and the plan that asks one model about them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from statistics import median
from typing import Any

from pagella.benchmarks import Resolved
from pagella.benchmarks.constraints.plan import plan_constraints
from pagella.benchmarks.constraints.read import read_constraints
from pagella.core.errors import InputError
from pagella.core.options import Options
from pagella.core.requests import Backend, Capabilities
from pagella.core.task import JUDGE, Task
from pagella.data.dataset import Dataset
from pagella.scorers import named_scorer, scorer_for
from pagella.scorers.task import Replies
from pagella.scorers.user import UserFunction
from pagella.task.corpus import plan_corpus, read_corpus
from pagella.task.items import Item
from pagella.task.plan import Plan, plan_requests, written_replies
from pagella.task.read import read

_READERS: dict[str, Any] = {"constraints": read_constraints, "corpus": read_corpus}
_SHORT_GOLD = 6  # words


@dataclass(frozen=True)
class LoadedTask:
    task: Task
    options: Options
    dataset: Dataset[Any]
    typed: frozenset[str]  # the options that came from the user, and not from the task's file
    left_out: Mapping[str, str]  # those that do not apply to it, and why
    function: UserFunction | None = None

    def plan(self, model: Backend, judges: Mapping[str, Backend]) -> Plan:
        """Plan the requests for the items, and then the scorer's own about the replies."""
        options, capabilities = self.options_for(model), model.capabilities
        if self.task.kind == "constraints":
            plan = plan_constraints(self.task, self.dataset, options, capabilities)
            return self.finish(replace(plan, backends=judges))
        if self.task.kind == "corpus":
            return plan_corpus(self.task, self.dataset, options, capabilities)
        plan = plan_requests(self.task, self.dataset, options, capabilities)
        readers = {"model": capabilities, "reader": Capabilities(model.verbs)}
        return self.finish(with_follow_ups(plan, partial(written_replies, plan), judges, readers))

    def options_for(self, model: Backend) -> Options:
        """A task's file may ask for plain text, which a chat API cannot go on from."""
        is_plain = self.options.is_replied and self.options.chat is False
        if is_plain and "chat" not in self.typed and model.needs_a_chat():
            return self.options.changed(chat=True)
        return self.options

    def finish(self, plan: Plan) -> Plan:
        """Add the user's scorer, and room to think unless the user typed a limit on tokens."""
        mark = partial(self.function.mark, self.dataset) if self.function else plan.mark
        return replace(plan, gives_room="max_tokens" not in self.typed, mark=mark)


def with_follow_ups(
    plan: Plan, replies: Replies, judges: Mapping[str, Backend], others: Mapping[str, Capabilities]
) -> Plan:
    """Add the scorer's own stages. `others` may read the replies too, and go by their roles."""
    options, capabilities = plan.options, {role: j.capabilities for role, j in judges.items()}
    if "judge" in judges:
        options = options.changed(judge_method=_judge_method(options, judges["judge"]))
    if "against" in judges:  # its folder may be private, and may move
        options = options.changed(against=judges["against"].identity["name"])
    stages = scorer_for(plan.task, options).stages(replies, {**others, **capabilities})
    return replace(plan, options=options, stages=[*plan.stages, *stages], backends=judges)


def _judge_method(options: Options, judge: Backend) -> str:
    """A judge that would think first is left to write, since likelihoods leave it no room to."""
    can = judge.capabilities
    if options.judge_method == "likelihood" and not can.scores_chats:
        raise InputError(
            f"{judge.identity['name']} gives no likelihoods in a chat: leave out --judge-method."
        )
    return options.judge_method or (
        "likelihood" if can.scores_chats and not can.thinks else "written"
    )


def load_task(resolved: Resolved, read_items: Any = None) -> LoadedTask:
    """Read a task's items. An audit has a function of its own for that."""
    task, function = resolved.task, resolved.function
    if resolved.options.audit and (task.has_turns or task.scorer == JUDGE):
        raise InputError(
            f"{task.name} has conversations or a judge, which no audit takes: use pagella run."
        )
    read_items = read_items or _READERS.get(task.kind, read)
    columns = scorer.columns_for(task) if (scorer := named_scorer(task)) else ()
    task = task.changed(keep=tuple(dict.fromkeys([*task.keep, *columns])))
    dataset = read_items(task, resolved.data, resolved.options)
    for column in columns:
        assert dataset.table is not None
        dataset.table.require(column, remedy=f"the scorer of {task.name} needs it")
    if resolved.has_default_metrics and task.kind == "text" and not resolved.options.audit:
        task = task.changed(metrics=() if resolved.options.scorer else _text_metrics(task, dataset))
    options, left_out = resolved.options.without(dataset.left_out), dataset.left_out
    if not options.audit:
        dataset = scorer_for(task, options).check_items(dataset)
    return LoadedTask(
        task, options, dataset, resolved.typed, {**resolved.left_out, **left_out}, function
    )


def _text_metrics(task: Task, dataset: Dataset[Item]) -> tuple[str, ...]:
    """Suit the default metrics to the golds. No reply is word for word a long one, as a summary."""
    if all(re.match(r'\{\s*"', item.gold[0]) for item in dataset.items):
        return ("json_fields",)
    is_short = median(len(item.gold[0].split()) for item in dataset.items) <= _SHORT_GOLD
    return tuple(name for name in task.metrics if is_short or name != "accuracy")
