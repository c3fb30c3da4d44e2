"""A user's own scorer: a function from a reply and its row to a mark, or marks made elsewhere."""

import inspect
import re
import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import module_from_spec, spec_from_file_location
from itertools import product
from math import inf, isfinite
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from pagella.core.digests import digest, without_addresses
from pagella.core.errors import InputError, listing
from pagella.core.options import Options
from pagella.core.replies import spoken
from pagella.core.task import Task
from pagella.data.dataset import Dataset
from pagella.results.items import ItemScore
from pagella.results.result import Result
from pagella.scorers.base import Sample, Scorer
from pagella.stats.metric import Metric
from pagella.store.evaluation import Evaluation
from pagella.store.marks import Marks, StoredMetric
from pagella.task.items import Item
from pagella.task.plan import (
    replies_of,
    request_name,
    sample_numbers,
    scored_turns,
    turn_name,
    turn_stages,
)

SCORE = "score"  # the metric of a mark that has no name of its own
_METRIC_NAME = re.compile(r"\w[\w .+-]{0,39}")
_RESERVED = (
    "cut_off",
    "wrong_language",
    "pass_at_k",
    "reviewed",
    "agreement",
    "accuracy_reviewed",
)  # Pagella adds these
_NUMBERS: Any = (Real, np.bool_)
_MOST_METRICS, _LARGEST_MARK = 50, 1e100


class UserScorer(Scorer):
    """Gives each item the marks that were stored for it."""

    def __init__(self, task: Task, options: Options, stored: Marks, files: str) -> None:
        super().__init__(task, options)
        self.stored = stored
        self.metrics = [_metric(stored, n, files) for n in range(len(stored.metrics))]

    def score(self, sample: Sample) -> ItemScore:
        marks = self.stored.marks[sample.name]
        correct = marks[0] == 1 if self.metrics[0].is_binary else None
        return ItemScore(
            {m.name: mark for m, mark in zip(self.metrics, marks, strict=True)}, correct
        )

    def complete(self, result: Result) -> Result:
        """Sign a result with these marks, and keep a benchmark's own figure beside them."""
        names, task = {metric.name for metric in self.metrics}, self.task
        signed = {"scorer_code": self.stored.checksum, "marks": digest(self.stored.marks)[:8]}
        official = task.metrics[0] if task.metrics and (task.published or task.groups) else ""
        return replace(
            result,
            references=[r for r in result.references if r.metric not in names],
            signed={**result.signed, **{name: part for name, part in signed.items() if part}},
            official_metric="" if official in names else official,
        )


def _metric(stored: Marks, position: int, files: str) -> Metric:
    metric, marks = stored.metrics[position], {row[position] for row in stored.marks.values()}
    is_binary = metric.range == (0, 1) and marks <= {0, 1} and not metric.lower_is_better
    plain = Metric(metric.name, *metric.range, metric.lower_is_better, is_binary)
    return replace(
        plain, is_users=True, checksum=stored.checksum, files_checksum=stored.checksum and files
    )


def marks_to_store(
    marks: Mapping[str, Mapping[str, float]], declared: Sequence[Metric] = (), checksum: str = ""
) -> Marks:
    """A metric that is not declared is a share if all its marks are, and else has no bounds."""
    metrics = []
    for name in next(iter(marks.values())):
        is_share = all(0 <= row[name] <= 1 for row in marks.values())
        metric = next((m for m in declared if m.name == name), None)
        metric = metric or (Metric(name) if is_share else Metric(name, -inf, inf))
        low, high = (end if isfinite(end) else None for end in (metric.low, metric.high))
        metrics.append(
            StoredMetric(name=name, low=low, high=high, lower_is_better=metric.lower_is_better)
        )
    rows = {request: [row[m.name] for m in metrics] for request, row in marks.items()}
    return Marks(checksum=checksum, metrics=metrics, marks=rows)


@dataclass(frozen=True)
class UserFunction:
    name: str  # as in marks.py:check
    function: Callable[[str, dict[str, Any]], Any]
    checksum: str
    declared: Sequence[Metric]

    def mark(self, dataset: Dataset[Item], evaluation: Evaluation) -> Marks:
        """Call it on every reply. No mark is reused, since what it imports may have changed."""
        assert dataset.table is not None
        rows = {row.number: row for row in dataset.table.rows}
        task = evaluation.task
        replies = replies_of(evaluation, turn_stages(task, dataset.items))
        marks: dict[str, dict[str, float]] = {}
        samples = sample_numbers(evaluation.options)
        for prompt, item, sample in product(task.prompts, dataset.items, samples):
            for turn in scored_turns(task, item):
                name = turn_name(request_name(prompt, item.row, sample), turn)
                try:
                    first = next(iter(marks.values()), None)
                    marks[name] = self._call(
                        spoken(replies[name]).strip(), rows[item.row].typed(), first
                    )
                except _Unusable as fault:
                    raise InputError(
                        f"On row {item.row} of {task.name}, the scorer {self.name} "
                        f"{fault}. The replies are stored: correct it, and run the command again."
                    ) from fault.__cause__
        return marks_to_store(marks, self.declared, self.checksum)

    def _call(
        self, reply: str, row: dict[str, Any], first: Mapping[str, float] | None
    ) -> dict[str, float]:
        """Return its marks by metric, which must be the same metrics as the `first` reply's."""
        try:
            returned = self.function(reply, row)
        except (Exception, SystemExit) as error:
            raise _Unusable(f"raised {_describe(error)}") from error
        only = self.declared[0].name if len(self.declared) == 1 else SCORE
        marks = dict(returned) if isinstance(returned, Mapping) else {only: returned}
        for name, mark in marks.items():
            if not isinstance(name, str) or not _METRIC_NAME.fullmatch(name) or name in _RESERVED:
                raise _Unusable(f"returned the key {name!r:.60}, which cannot name a metric")
            if not (isinstance(mark, _NUMBERS) and -_LARGEST_MARK < mark < _LARGEST_MARK):
                raise _Unusable(
                    f"returned {mark!r:.60} for {name}, and not a bool or a finite number"
                )
        if not 0 < len(marks) <= _MOST_METRICS:
            raise _Unusable(f"returned {len(marks):,} marks, and not from 1 to {_MOST_METRICS}")
        if first is not None and marks.keys() != first.keys():
            raise _Unusable(f"returned {listing(marks)}, and on the first row {listing(first)}")
        for metric in self.declared:
            if metric.name not in marks:
                raise _Unusable(
                    f"declares the metric {metric.name}, but returned only {listing(marks)}"
                )
            if not metric.low <= marks[metric.name] <= metric.high:
                bounds = f"its range of {metric.low:g} to {metric.high:g}"
                raise _Unusable(
                    f"returned {marks[metric.name]} for {metric.name}, outside {bounds}"
                )
        return {name: float(mark) for name, mark in marks.items()}


class _Unusable(Exception):
    """What a scorer did, in words that follow its name."""


def load_function(scorer: object) -> UserFunction:
    """Take a function, or run the file of FILE.py:NAME and take that name from it."""
    if isinstance(scorer, UserFunction):
        return scorer
    if callable(scorer):
        function, name = scorer, getattr(scorer, "__name__", type(scorer).__name__)
        # A script or a notebook also holds what changes from run to run, such as the model.
        is_imported = function.__module__ != "__main__" and inspect.isfunction(function)
        path = Path(inspect.getfile(function)) if is_imported else None
    else:
        file, _, name = str(scorer).rpartition(":")
        if not file.endswith(".py") or not name:
            raise InputError(
                f"--scorer takes FILE.py:NAME, as in marks.py:check, and {scorer} is not that."
            )
        function = _run_file(path := Path(file).expanduser(), name)
    code = _source_of(function)
    if path and path.is_file():
        code, name = (
            "\n".join(path.read_text("utf-8", "replace").splitlines()),
            f"{path.name}:{name}",
        )
    try:
        inspect.signature(function).bind("", {})
    except TypeError:
        raise InputError(f"The scorer {name} must take two arguments: reply and row.") from None
    declared = getattr(function, "metrics", ())
    if not isinstance(declared, list | tuple) or not all(
        isinstance(metric, Metric) and metric.low < metric.high for metric in declared
    ):
        raise InputError(f"{name}.metrics must be a list of pagella.Metric, each with low < high.")
    return UserFunction(name, function, digest(code, name.rpartition(":")[2])[:8], declared)


def _run_file(path: Path, name: str) -> Any:
    if not path.is_file():
        raise InputError(f"The scorer's file {path} does not exist: check --scorer.")
    # Dataclasses look their module up by name, and the file may import those beside it.
    spec = spec_from_file_location(f"pagella_scorer_{path.stem}", path)
    assert spec is not None
    module = sys.modules[spec.name] = module_from_spec(spec)
    if (folder := str(path.resolve().parent)) not in sys.path:
        sys.path.append(folder)
    try:
        # Not through the loader, whose cache misses an edit that is made within a second.
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        raise InputError(f"The scorer's file {path} raised {_describe(error)}.") from error
    if not callable(function := vars(module).get(name)):
        functions = [n for n, value in vars(module).items() if inspect.isfunction(value)]
        raise InputError(f"{path} has no function {name}, only {listing(functions) or 'none'}.")
    return function


def _source_of(function: Any) -> str:
    if isinstance(function, partial):
        arguments = repr((function.args, sorted(function.keywords.items())))
        return _source_of(function.func) + without_addresses(arguments)
    try:
        return inspect.getsource(function if inspect.isroutine(function) else type(function))
    except (OSError, TypeError):  # it was typed at a prompt
        code = getattr(function, "__code__", None)
        return repr((code.co_code, code.co_names, code.co_consts) if code else function)


def _describe(error: BaseException) -> str:
    """Name an exception, with the last line of the user's own file that it went through."""
    frames = traceback.extract_tb(error.__traceback__)[1:]
    lines = [frame for frame in frames if frame.filename == frames[0].filename]
    where = f" at line {lines[-1].lineno} of {Path(lines[-1].filename).name}" if lines else ""
    return f"{type(error).__name__}{where}: {str(error)[:200]}".rstrip(": .")
