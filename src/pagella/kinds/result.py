"""An evaluation with its scores: the one view that terminal, page and exports draw from."""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

from pagella.core.digests import digest
from pagella.core.plan import AuditName
from pagella.core.requests import Identity
from pagella.core.task import Area, KindName, Task
from pagella.metrics.scores import Outcome, Reference, Score, Tally
from pagella.store.evaluation import Evaluation
from pagella.store.runs import Run

# They say where a model was found, which changes nothing that it computes.
_WHEREABOUTS = ("name", "label", "origin", "revision")
_AREAS: dict[KindName, Area] = {"label": "classification", "constraints": "linguistic control"}
# Each is raised when a correction can change the score of records that are already stored.
METRICS_VERSION, READER_VERSION = 1, 2


@dataclass(frozen=True)
class Result:
    evaluation: Evaluation
    scores: Sequence[Score]  # the first is the task's headline
    outcomes: Sequence[Outcome]
    references: Sequence[Reference] = ()
    warnings: Sequence[str] = ()  # what makes a score doubtful
    notes: Sequence[str] = ()  # how to read it
    caveats: Sequence[str] = ()  # how far the published figures compare
    tallies: Sequence[Tally] = ()  # the scores that runs are compared on, the headline first
    scorers: Mapping[str, str | int] = field(default_factory=dict)  # besides the metrics

    @property
    def run(self) -> Run:
        return Run(self.evaluation.folder.parent, self.evaluation.run_model)

    @property
    def definition(self) -> Task:
        return self.evaluation.task

    @property
    def task(self) -> str:
        return self.evaluation.manifest.task

    @property
    def kind(self) -> KindName:
        return self.definition.kind

    @property
    def area(self) -> Area:
        return self.definition.area or _AREAS.get(self.kind, "other")

    @property
    def audit(self) -> AuditName | None:
        return self.evaluation.manifest.audit

    @property
    def model(self) -> str:
        return self.run.model if self.predictions else str(self._identity["name"])

    @property
    def predictions(self) -> str | None:
        """The name of their file, where the outputs were made elsewhere."""
        return str(self._identity["name"]) if self._identity.get("origin") == "" else None

    @property
    def label(self) -> str:
        """The task, or the audit of it. Results with the same label can be compared."""
        return f"{self.task} {self.audit}-audit" if self.audit else self.task

    @property
    def method(self) -> str | None:
        return self.evaluation.manifest.settings.get("method")

    @property
    def is_written(self) -> bool:
        return self.method == "written"

    @property
    def sample(self) -> str | None:
        """How much of the data --limit left, if not all of it."""
        data = self.evaluation.manifest.data
        is_sample = self.settings.get("limit") and data.items < data.size
        return f"{data.items:,} of {data.size:,} items" if is_sample else None

    @property
    def skipped(self) -> str | None:
        count = self.evaluation.manifest.data.skipped_for_pictures
        noun = "question with a picture" if count == 1 else "questions with pictures"
        return f"{count:,} {noun} skipped" if count else None

    @property
    def has_prompts(self) -> bool:
        """A file of predictions does not say how its system was asked."""
        return not self.predictions

    @property
    def tokens(self) -> tuple[int, int] | None:
        """How many a server read and wrote for these records, where it counted them."""
        evaluation = self.evaluation
        if "dtype" in self._identity:  # no server had a part in it
            return None
        outputs = {
            record.key: record.output
            for stage in evaluation.stages
            for record in evaluation.records(stage, dict[str, Any]).values()
        }.values()
        read = sum(each.get("prompt_tokens", 0) for each in outputs)
        written = sum(each.get("tokens", 0) for each in outputs if "text" in each)
        if self.method == "first-token":
            written += len(outputs)
        return (read, written) if read else None

    @property
    def headline(self) -> Score:
        return self.scores[0]

    @property
    def settings(self) -> dict[str, Any]:
        stored = self.evaluation.manifest.settings
        given = {name: value for name, value in stored.items() if value not in (None, "", [], {})}
        return given | {"data": self.evaluation.manifest.data.source}

    @cached_property
    def data_digest(self) -> str:
        """Of the items that were scored, whichever format stored them."""
        return digest(list(dict.fromkeys((each.key, each.gold) for each in self.outcomes)))[:8]

    @cached_property
    def tallied_rows(self) -> list[int]:
        """The row of each item in a tally. A file may hold an item twice."""
        rows: defaultdict[str, deque[int]] = defaultdict(deque)
        for row, key in {each.row: each.key for each in self.outcomes}.items():
            rows[key].append(row)
        return [rows[key].popleft() for key in self.tallies[0].keys]

    @cached_property
    def signature(self) -> str:
        """One line with all that affects the scores. A setting left out has its default."""
        manifest = self.evaluation.manifest
        parts = [f"pagella:{manifest.libraries.get('pagella')}"]
        parts += [f"task:{_brief(self.task)}.v{manifest.version}"]
        parts += [f"definition:{self.definition.checksum}"] if self.definition.checksum else []
        parts += [f"data:{manifest.data.digest[:8]}", f"n:{manifest.data.items}"]
        for role, identity in manifest.answerers.items():
            parts += _identity_parts(role, identity)
        always = ["method", "shots", "seed"]
        for name in dict.fromkeys([*always, *manifest.chosen]):
            role = name.removesuffix("_model")
            if manifest.settings.get(name) is not None and role not in manifest.answerers:
                parts.append(f"{name}:{_brief(manifest.settings[name])}")
        # A signature of format 1 may be in print, and stays as it was while its score does.
        if (manifest.format, METRICS_VERSION) != (1, 1):
            parts.append(f"metrics:{METRICS_VERSION}")
        return "|".join([*parts, *(f"{name}:{value}" for name, value in self.scorers.items())])

    def score_rows(self) -> Iterator[dict[str, Any]]:
        context = self._context() | {"settings": self.settings}
        for score in self.scores:
            place = {"metric": score.metric, "slice": dict(score.slice)}
            yield context | place | asdict(score.estimate) | {"signature": self.signature}

    def reference_rows(self) -> Iterator[dict[str, Any]]:
        for reference in self.references:
            yield self._context() | asdict(reference)

    def item_rows(self) -> Iterator[dict[str, Any]]:
        context = self._context()
        for outcome in self.outcomes:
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

    @property
    def _identity(self) -> Identity:
        return self.evaluation.manifest.answerers["model"]

    def _context(self) -> dict[str, Any]:
        return {
            "run": str(self.run.folder),
            "model": self.model,
            "task": self.task,
            "evaluation": self.evaluation.name,
            **({"predictions": self.predictions} if self.predictions else {}),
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
