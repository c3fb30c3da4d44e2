"""Backends that follow a script, so that tasks are tested without a model."""

from dataclasses import dataclass, field
from unittest.mock import patch

from pagella import benchmarks
from pagella.api import jobs, judging
from pagella.audits import AUDITS
from pagella.benchmarks.loading import load_task
from pagella.core.requests import Backend
from pagella.scorers import scorer_for
from pagella.store.runs import create_run
from pagella.task.run import evaluate


@dataclass
class Scripted(Backend):
    script: object  # request -> output
    verbs: frozenset = frozenset({"score", "generate"})
    name: str = "scripted"
    asked: list = field(default_factory=list)

    @property
    def identity(self):
        return {"name": self.name}

    def answer(self, requests):
        for key, request in requests.items():
            self.asked.append(request)
            yield key, self.script(request)


def resolved(name, data, **options):
    return benchmarks.resolve(benchmarks.find_one(name), data and str(data), options)


def read(name, data, **options):
    return load_task(resolved(name, data, **options)).dataset


def job(name, data, model, others=None, audit=None, **options):
    """What `run` or `audit` would carry out, with these backends for the models."""
    others = others or {}
    opened = iter([model, *(others[role] for role in ("judge", "reader") if role in others)])
    with (
        patch.object(jobs, "open_model", lambda *_: next(opened)),
        patch.object(judging, "open_model", lambda *_: next(opened)),
        patch.object(jobs, "Parser", lambda _: others.get("parser", Scripted(None, {"parse"}))),
    ):
        if audit:
            return jobs.job_for_audit(audit, name, model, data, options)
        return jobs.job_for_tasks(name, model, data, options)


def plan(name, data, verbs=frozenset({"score", "generate"}), **options):
    return job(name, data, Scripted(None, verbs), **options).plans[0]


def requests(name, data, verbs=frozenset({"score", "generate"}), **options):
    return list(plan(name, data, verbs, **options).stages[0].requests(None).values())


def evaluated(name, data, model, out, others=None, **options):
    """Run a task through the real loop, and return its stored evaluation."""
    planned = job(name, data, model, others, **options)
    return evaluate(planned.plans[0], planned.backends, create_run(model.identity, out))


def assess(evaluation):
    """Without the warnings that came from reading the data."""
    audit = evaluation.manifest.audit
    if audit:
        return AUDITS[audit].result(evaluation)
    return scorer_for(evaluation.task, evaluation.options, evaluation).result(evaluation)


def value(result, metric, **wanted):
    [score] = [s for s in result.scores if s.name == metric and s.slice == wanted]
    return score.estimate.value
