"""An evaluation with its scores, as tables, pages and exports take it."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from pagella.core.digests import digest
from pagella.core.evaluation import Evaluation
from pagella.core.requests import Identity
from pagella.core.runs import Run
from pagella.core.scores import Assessment, Score
from pagella.core.task import TaskInfo

# They say where a model was found, which changes nothing that it computes.
_WHEREABOUTS = ("name", "label", "origin", "revision")


@dataclass(frozen=True)
class Result:
    run: Run
    evaluation: Evaluation
    assessment: Assessment
    info: TaskInfo

    @property
    def task(self) -> str:
        return self.evaluation.task

    @property
    def model(self) -> str:
        """The run's, except where a run gathers several files of predictions."""
        return str(self.evaluation.manifest.answerers["model"]["name"])

    @property
    def suite(self) -> str:
        return self.evaluation.manifest.suite

    @property
    def is_audit(self) -> bool:
        return self.label != self.task

    @property
    def label(self) -> str:
        """The task, or the audit of it. Results with the same label can be compared."""
        return f"{self.task} {self.suite}" if self.suite.endswith("audit") else self.task

    @property
    def headline(self) -> Score:
        return self.assessment.scores[0]

    @property
    def settings(self) -> dict[str, Any]:
        stored = self.evaluation.manifest.settings
        given = {name: value for name, value in stored.items() if value not in (None, "", [], {})}
        return given | {"data": self.evaluation.source}

    @property
    def warnings(self) -> list[str]:
        return [*self.evaluation.manifest.data.warnings, *self.assessment.warnings]

    @cached_property
    def signature(self) -> str:
        """One line with all that affects the scores. A setting left out has its default."""
        manifest = self.evaluation.manifest
        parts = [f"pagella:{manifest.libraries.get('pagella')}"]
        parts += [f"task:{self.task}.v{manifest.version}", f"data:{manifest.data.digest[:8]}"]
        parts += [f"n:{manifest.data.items}"]
        for role, identity in manifest.answerers.items():
            parts += _identity_parts(role, identity)
        always = ["method", "shots", "seed"]
        for name in dict.fromkeys([*always, *manifest.chosen]):
            if manifest.settings.get(name) is not None and name not in manifest.answerers:
                parts.append(f"{name}:{_brief(manifest.settings[name])}")
        return "|".join(parts)

    def score_rows(self) -> Iterator[dict[str, Any]]:
        context = self._context() | {"settings": self.settings}
        for score in self.assessment.scores:
            place = {"metric": score.metric, "slice": dict(score.slice)}
            yield context | place | asdict(score.estimate) | {"signature": self.signature}

    def reference_rows(self) -> Iterator[dict[str, Any]]:
        for reference in self.assessment.references:
            yield self._context() | asdict(reference)

    def item_rows(self) -> Iterator[dict[str, Any]]:
        context = self._context()
        for outcome in self.assessment.outcomes:
            own = {name: getattr(outcome, name) for name in ("prompt", "gold", "prediction")}
            raw = {"logprobs": outcome.logprobs, "response": outcome.response}
            yield {
                **outcome.slice,
                **context,
                "row": outcome.row,
                **own,
                "correct": outcome.correct,
                **{name: value for name, value in raw.items() if value is not None},
                "flags": list(outcome.flags),
                **outcome.details,
            }

    def _context(self) -> dict[str, Any]:
        return {
            "run": str(self.run.folder),
            "model": self.model,
            "task": self.task,
            "evaluation": self.evaluation.name,
        }


def _identity_parts(role: str, identity: Identity) -> list[str]:
    revision = f"@{identity['revision'][:8]}" if identity.get("revision") else ""
    prefix = "" if role == "model" else f"{role}-"
    rest = [
        f"{prefix}{name}:{_brief(value)}"
        for name, value in identity.items()
        if name not in _WHEREABOUTS and value is not None
    ]
    return [f"{role}:{identity['name']}{revision}", *rest]


def _brief(value: object) -> str:
    """A short value as it is; a long one, or one that would break the line, as a checksum."""
    text = ";".join(map(str, value)) if isinstance(value, list) else str(value)
    if isinstance(value, bool):
        return "yes" if value else "no"
    fits = len(text) <= 48 and text.isprintable() and "|" not in text
    return text if fits else "#" + digest(value)[:8]
