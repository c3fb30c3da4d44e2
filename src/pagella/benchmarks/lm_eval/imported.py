"""lm-eval's logs as the suites, outputs and marks that running those tasks would have given."""

import ast
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pagella.benchmarks.lm_eval.logs import Log, LoggedTask, Sample
from pagella.benchmarks.lm_eval.marking import GroupFigures, Marked, marks_of
from pagella.benchmarks.lm_eval.suite import (
    Call,
    Doc,
    Group,
    Subtask,
    Suite,
    key_of,
    leading_space,
    plain_prompt,
)
from pagella.core.requests import Generated, Output, RollingScore, Scored
from pagella.store.marks import LmEvalMarks


def suites_of(log: Log, names: Collection[str]) -> Iterator[Suite]:
    """Arrange these of a log's tasks in the groups that have figures, and leave the rest apart."""
    members, left = log.summary.group_subtasks, dict.fromkeys(names)

    def leaves(name: str, above: tuple[str, ...] = ()) -> list[str]:
        children = [] if name in above else members.get(name, [])
        return [leaf for child in children for leaf in leaves(child, (*above, name))] or [name]

    def groups(name: str, depth: int, above: tuple[str, ...]) -> Iterator[Group]:
        if members.get(name) and name not in above:
            has_figures = any("," in key for key in log.summary.results.get(name, {}))
            yield from [Group(name, list(dict.fromkeys(leaves(name))), depth)] * has_figures
            for child in members[name]:
                yield from groups(child, depth + has_figures, (*above, name))

    def suites(name: str, parents: tuple[str, ...]) -> Iterator[Suite]:
        inside = list(groups(name, 0, parents))
        if inside and inside[0].name == name and left.keys() >= {*inside[0].subtasks}:
            tasks = inside[0].subtasks
        elif name in left:
            tasks, inside = [name], []
        else:
            for child in () if name in parents else members.get(name, ()):
                yield from suites(child, (*parents, name))
            return
        for task in tasks:
            del left[task]
        yield Suite(name, [_subtask(log.tasks[task]) for task in tasks], inside, parents)

    inner = {child for children in members.values() for child in children}
    for name in [*(name for name in members if name not in inner), *names]:
        yield from suites(name, ())


def outputs_of(log: Log, suite: Suite) -> dict[str, Output]:
    """Return the logged outputs by the names of Pagella's requests."""
    outputs: dict[str, Output] = {}
    samples = (sample for subtask in suite.subtasks for sample in log.tasks[subtask.name].samples)
    for (row, _, doc), sample in zip(suite.rows(), samples, strict=True):
        position = 0
        for name, calls in doc.batches(row).items():
            call, positions = calls[0], range(position, position := position + len(calls))
            if call.verb == "generate":
                replies = zip(call.names(name), sample.resps[positions[0]], strict=True)
                outputs |= {n: Generated(call.prompt.text, str(reply)) for n, reply in replies}
            elif call.verb == "roll":
                outputs[name] = RollingScore(sample.logprob(positions[0]), 0)
            else:
                prompt = call.prompt.text + leading_space([call.continuation for call in calls])
                outputs[name] = Scored(prompt, tuple(map(sample.logprob, positions)))
    return outputs


def logged_marks(log: Log, suite: Suite) -> LmEvalMarks:
    summary, marked = log.summary, []
    for logged in (log.tasks[subtask.name] for subtask in suite.subtasks):
        values = {
            name: [s.model_extra or {} for s in rows] for name, rows in logged.by_filter.items()
        }
        answers = [sample.filtered_resps[0] for sample in logged.samples]
        directions = summary.higher_is_better.get(logged.name, {})
        marked.append(Marked(values, answers, logged.scores, directions))
    groups = {group.name: GroupFigures(summary.results[group.name]) for group in suite.groups}
    return marks_of(suite, marked, groups, summary.lm_eval_version or "")


def doc_of(sample: Sample) -> Doc:
    calls = [
        Call.of(plain_prompt(str(context)), arguments, len(resps))
        for (context, *arguments), resps in zip(sample.arguments, sample.resps, strict=True)
    ]
    return Doc(sample.doc_id, key_of(sample.doc), sample.target, calls)


def _subtask(logged: LoggedTask) -> Subtask:
    docs = _with_targets(list(map(doc_of, logged.samples)), logged.samples)
    size = max(logged.size, docs[-1].number + 1)
    return Subtask(logged.name, logged.config.model_dump(exclude_unset=True), docs, size)


def _with_targets(as_texts: list[Doc], samples: Sequence[Sample]) -> list[Doc]:
    """Give back to the targets the types that the logs have turned into text.

    `1` may be a choice's position or its text, so the reading that explains lm-eval's marks wins.
    """
    as_values = [
        replace(doc, target=_target(doc, s)) for doc, s in zip(as_texts, samples, strict=True)
    ]

    def fit(docs: Sequence[Doc]) -> tuple[int, int]:
        pairs = [(doc, s) for doc, s in zip(docs, samples, strict=True) if len(doc.choices) > 1]
        explained = sum((d.choices[_likeliest(d, s)] in d.golds) == s.accuracy for d, s in pairs)
        return explained, sum(bool(doc.golds) for doc, _ in pairs)

    return max(as_values, as_texts, key=fit)


def _target(doc: Doc, sample: Sample) -> Any:
    contexts = {call.prompt for call in doc.calls[: len(doc.choices)]}
    if len(contexts) > 1:  # the logs do not say which is right, but a mark may
        likeliest, is_pair = _likeliest(doc, sample), len(contexts) == 2
        return {1: likeliest, 0: 1 - likeliest if is_pair else None}.get(sample.accuracy)
    with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        value = ast.literal_eval(doc.target)
        if isinstance(value, list) or (doc.choices and isinstance(value, int)):
            return value
    return doc.target


def _likeliest(doc: Doc, sample: Sample) -> int:
    return max(range(len(doc.choices)), key=sample.logprob)
