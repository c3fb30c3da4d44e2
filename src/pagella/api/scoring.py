"""Scoring a stored evaluation from its records."""

from dataclasses import replace

from pagella import benchmarks
from pagella.audits import AUDITS
from pagella.benchmarks.planning import ALL_SETTINGS
from pagella.core.errors import InputError
from pagella.core.task import Task
from pagella.results.result import Result
from pagella.scorers import scorer_for
from pagella.store.evaluation import Evaluation
from pagella.store.manifest import damaged


def assess(evaluation: Evaluation) -> Result:
    manifest = evaluation.manifest
    if manifest.definition is None:
        manifest.definition = _of_format_1(evaluation)
    if manifest.audit:
        result = AUDITS[manifest.audit].assess(evaluation)
    else:
        settings = evaluation.settings(ALL_SETTINGS[evaluation.task.kind])
        result = scorer_for(evaluation.task, settings).result(evaluation)
    return replace(result, warnings=[*manifest.data.warnings, *result.warnings])


def _of_format_1(evaluation: Evaluation) -> Task:
    """That format stored only the task's name. A test holds these files to what it meant."""
    manifest = evaluation.manifest
    if manifest.task not in benchmarks.bundled():
        raise InputError(f"{evaluation.folder} holds a task that this Pagella lacks: upgrade it.")
    file = benchmarks.bundled()[manifest.task]
    own = ALL_SETTINGS[file.kind].model_fields
    try:
        return file.resolve({n: manifest.settings[n] for n in manifest.chosen if n in own})[0]
    except InputError:
        raise damaged(evaluation.folder / "manifest.json") from None
