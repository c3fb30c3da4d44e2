"""Scoring a stored evaluation from its records."""

from dataclasses import replace

from pagella import benchmarks
from pagella.audits import AUDITS
from pagella.core.errors import InputError
from pagella.core.options import Options
from pagella.core.task import Task
from pagella.results.result import Result
from pagella.scorers import scorer_for
from pagella.store.evaluation import Evaluation
from pagella.store.manifest import damaged


def score_evaluation(evaluation: Evaluation) -> Result:
    """Score an evaluation with its audit or its task's scorer. No model or data is needed."""
    manifest = evaluation.manifest
    if manifest.definition is None:
        manifest.definition = _task_of_format_1(evaluation)
    if manifest.audit:
        result: Result = AUDITS[manifest.audit].result(evaluation)
    else:
        result = scorer_for(evaluation.task, evaluation.options, evaluation).result(evaluation)
    warnings = [*manifest.data.warnings, *result.warnings]
    return replace(result, warnings=warnings, categories=evaluation.read_categories())


def _task_of_format_1(evaluation: Evaluation) -> Task:
    """Look the task up among the bundled ones, since format 1 stored only its name."""
    manifest = evaluation.manifest
    if manifest.task not in benchmarks.bundled():
        raise InputError(f"{evaluation.folder} holds a task that this Pagella lacks: upgrade it.")
    options = {n: v for n, v in manifest.chosen_settings.items() if n in Options.declarations}
    try:
        return benchmarks.bundled()[manifest.task].resolve(options, optional=options)[0]
    except InputError:
        raise damaged(evaluation.folder / "manifest.json") from None
