"""Auditing a score, and sealing a benchmark so that later models can be audited on it."""

from collections.abc import Mapping
from os import fspath
from pathlib import Path
from typing import Any

from pagella import audits, catalog
from pagella.api.planning import Plan, Read, plan_found, split_options
from pagella.api.results import Folder, Results
from pagella.audits import contamination
from pagella.audits.settings import AuditSettings
from pagella.core.errors import InputError, listing, unknown

_KINDS = {suite.name.removesuffix("-audit"): suite for suite in audits.SUITES}


def audit(
    kind: str,
    task: str,
    model: Any,
    *,
    data: Folder | None = None,
    out: Folder | None = None,
    **options: Any,
) -> Results:
    """Audit a model on one task, for `order`, `wording` or `contamination`.

    `model` and `options` are as for `run`. The audit is stored in the run, and resumes.
    """
    return plan_audit(kind, task, model, data, options).carry_out(out)


def seal(
    task: str, out: Folder, *, data: Folder | None = None, seed: int = 0, **options: Any
) -> Path:
    """Write a benchmark's rows in a random order, to be published in place of the original."""
    name, path = _one_task(task), Path(out).expanduser()
    settings = AuditSettings.of("sealing", {**options, "seed": seed})
    contamination.seal(name, None if data is None else fspath(data), settings, path)
    return path


def plan_audit(
    kind: str, task: str, model: Any, data: Folder | None, options: Mapping[str, Any]
) -> Plan:
    if kind.lower() not in _KINDS:
        raise unknown("audit", kind, _KINDS)
    suite, name = _KINDS[kind.lower()], _one_task(task)
    if name not in suite.tasks:
        raise InputError(f"There is no {kind} audit of {name}: choose from {listing(suite.tasks)}.")
    task_options, model_options = split_options(options)
    settings = suite.settings.of(name, task_options)
    owned = {field for each in audits.SUITES for field in each.settings.model_fields}
    settings.leave_out(sorted(owned - suite.settings.model_fields.keys()), f"on the {kind} audit")
    dataset = suite.read(name, None if data is None else fspath(data), settings)
    return plan_found([Read(name, suite, settings, dataset)], model, model_options)


def _one_task(task: str) -> str:
    names = catalog.expand([task])
    if len(names) > 1:
        raise InputError(f"{task} is a group: name one of its tasks, {listing(names)}.")
    return names[0]
