"""An evaluation with its scores: the one view that terminal, page and exports draw from."""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from math import isclose
from typing import Any

from pagella.core.digests import digest
from pagella.core.options import AuditName
from pagella.core.requests import Identity
from pagella.core.task import JUDGE, Area, KindName, Task
from pagella.data.dataset import Categories
from pagella.results.items import ScoredItem
from pagella.results.signature import signature
from pagella.stats.metric import ACCURACY_REVIEWED, AT_LEAST, AT_MOST, CALIBRATED, CORRECTED
from pagella.stats.scores import Reference, Score, Slice
from pagella.stats.tally import Tally
from pagella.store.evaluation import Evaluation
from pagella.store.runs import Run
from pagella.task.items import Item

_AREAS: dict[KindName, Area] = {
    "label": "classification",
    "constraints": "linguistic control",
    "corpus": "language modelling",
}
_TWINS = (CALIBRATED, "cps", "estimated")  # variants that stand beside a main score
_FLAGGED = {
    "cut off": "some replies were cut off",
    "blocked": "some replies were blocked",
    "truncated": "some prompts were cut to fit the model",
    "no verdict": "some of the judge's verdicts were unreadable",
}


@dataclass(frozen=True)
class Result:
    evaluation: Evaluation
    scores: Sequence[Score]  # the first is the task's headline
    items: Sequence[ScoredItem]
    references: Sequence[Reference] = ()
    warnings: Sequence[str] = ()  # what makes a score doubtful
    notes: Sequence[str] = ()  # how to read it
    caveats: Sequence[str] = ()  # how far the published figures compare
    tallies: Sequence[Tally] = ()  # the scores that runs are compared on, the headline first
    signed: Mapping[str, str | int] = field(default_factory=dict)  # more parts of its signature
    metrics_version: int = 1  # raised where a corrected rule scores these records otherwise
    official_metric: str = ""  # the benchmark's own, where the headline is better evidence
    is_test_set: bool = True  # or the task has no official one
    categories: Categories | None = None  # None where none were stored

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
    def model_path(self) -> str:
        """A local model's whole path, or else the name of the run's model."""
        origin = str(self._identity.get("origin"))
        return origin if origin.endswith(f"/{self._identity['name']}") else self.run.model

    @property
    def predictions(self) -> str | None:
        """The name of the file of predictions, where the outputs were made elsewhere."""
        return str(self._identity["name"]) if self.evaluation.manifest.is_of_predictions else None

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

    @cached_property
    def setup(self) -> dict[str, Any]:
        """The options that decide how its items were put to the model."""
        setup = self.evaluation.manifest.setup
        if self.kind == "label" and self.method in ("mask", "imported"):
            setup["method"] = "likelihood"  # which of them it is follows from the kind of model
        return setup

    @cached_property
    def setup_id(self) -> str:
        """A checksum of `setup`, equal for results that were asked alike."""
        return digest(sorted(self.setup.items()))

    @cached_property
    def conditions(self) -> dict[str, Any]:
        """What may move a score, though the items are asked alike."""
        conditions = {
            name: self._identity.get(name) for name in ("dtype", "quantize", "max_length")
        }
        conditions |= {"seed": self.settings.get("seed"), "predictions": self.predictions}
        return {name: value for name, value in conditions.items() if value}

    @property
    def size(self) -> int:
        return self.evaluation.manifest.data.items

    @cached_property
    def keys(self) -> frozenset[str]:
        return frozenset(item.key for item in self.items)

    def is_same_task(self, other: "Result") -> bool:
        """Tell whether two results share most questions, or are samples of one file."""
        ours, theirs = (result.evaluation.manifest.data for result in (self, other))
        files = {digest(sorted(d.checksums.values()), d.size, d.columns) for d in (ours, theirs)}
        if ours.digest == theirs.digest or (len(files) == 1 and ours.checksums):
            return True
        if (
            self.kind == "label"
            and self.setup_id != other.setup_id
            and ours.columns != theirs.columns
        ):
            return False  # another label of the same texts

        def overlap(a: frozenset[Any], b: frozenset[Any]) -> bool:
            return bool(a and b) and 2 * len(a & b) >= min(len(a), len(b))

        return overlap(self.keys, other.keys) or overlap(self._questions, other._questions)

    def newer(self, other: "Result") -> list[str]:
        """List what has changed since the other was last requested: data, weights or scorer."""
        ours, theirs = self.evaluation.manifest, other.evaluation.manifest
        changed = {
            "data": not ours.data.has_files_of(theirs.data),
            "weights": ours.weights != theirs.weights,
            "scorer code": self.signed.get("scorer_code") != other.signed.get("scorer_code"),
        }
        is_later = ours.last_requested > theirs.last_requested
        return [what for what, differs in changed.items() if differs and is_later]

    @property
    def sample(self) -> str | None:
        """How much of the data --limit left, Pagella's or lm-eval's, if not all of it."""
        data = self.evaluation.manifest.data
        is_sample = (self.settings.get("limit") or not self.audit) and data.items < data.size
        return f"{data.items:,} of {data.size:,} items" if is_sample else None

    @property
    def skipped(self) -> str | None:
        count = self.evaluation.manifest.data.skipped_for_pictures
        noun = "question with a picture" if count == 1 else "questions with pictures"
        return f"{count:,} {noun} skipped" if count else None

    @cached_property
    def limitations(self) -> list[str]:
        """What a table says of these scores wherever it goes, in a few words each."""
        flags = {flag for item in self.items for flag in item.flags}
        flagged = dict(_FLAGGED)
        if self.settings.get("shots"):
            flagged["truncated"] += ", and so had fewer shots"
        limits = {
            "a sample of the items": bool(self.sample),
            "not the official test set": not self.is_test_set,
            "questions with pictures were skipped": bool(self.skipped),
            **{words: flag in flags for flag, words in flagged.items()},
        }
        return [words for words, holds in limits.items() if holds]

    @property
    def is_restricted(self) -> bool:
        """Whether its items are gated or given only on request, and so are not for passing on."""
        data = self.evaluation.manifest.data
        may_be_gated = data.source.startswith("hf:") or self.evaluation.manifest.is_of_logs
        is_gated = may_be_gated if data.is_gated is None else data.is_gated
        return is_gated or bool(self.definition.ask_at)

    @property
    def has_prompts(self) -> bool:
        """Whether its prompts are known, which those behind a file of predictions are not."""
        return not self.predictions

    @property
    def tokens(self) -> tuple[int, int] | None:
        """How many tokens the model's server read and wrote, where it counted them."""
        if self.evaluation.manifest.is_local:
            return None
        return self._tokens([name for name in self.evaluation.stages if not name.startswith(JUDGE)])

    @property
    def judge_tokens(self) -> tuple[int, int] | None:
        return self._tokens([name for name in self.evaluation.stages if name.startswith(JUDGE)])

    @property
    def why_no_score(self) -> str:
        return "no judge" if self.definition.scorer == JUDGE else "no gold"

    @property
    def headline(self) -> Score:
        return self.scores[0]

    @property
    def official(self) -> Score:
        """The figure to set against published ones."""
        return self.find(self.official_metric, self.headline.slice) or self.headline

    @cached_property
    def main_scores(self) -> list[Score]:
        """The headline and the official figure, each subtask's, and their twins."""
        if not self.scores:
            return []
        names = [self.headline.name, self.official.name]
        names += [f"{self.official.name}_{variant}" for variant in _TWINS]
        level = self.headline.slice.keys()
        return [
            score for score in self.scores if score.name in names and score.slice.keys() == level
        ]

    def find(self, metric: str, slice_: Slice) -> Score | None:
        """Look a score up. Where nothing was graded or corrected, give the plain one."""
        names = [metric, metric.removesuffix(f"_{CORRECTED}")]
        official = self.official_metric or (self.headline.name if self.scores else "")
        if metric == ACCURACY_REVIEWED.name and self.scores and self.headline.metric.is_binary:
            names.append(self.headline.name)
        names.append(f"{official}_{metric}")  # cps, whichever metric it combines
        scores = (self._scores_by_name.get((name, *sorted(slice_.items()))) for name in names)
        return next(filter(None, scores), None)

    def says_nothing(self, score: Score) -> bool:
        """Tell whether a diagnostic is idle: a count of faults of 0, or a bound at its score."""
        if score.metric.variant not in (AT_LEAST, AT_MOST):
            return score.metric.counts_faults and score.estimate.value == 0
        bounded = self.find(score.name.removesuffix(f"_{score.metric.variant}"), score.slice)
        value, bound = bounded.estimate.value if bounded else None, score.estimate.value
        return value is not None and bound is not None and isclose(value, bound)

    def label_of(self, item: ScoredItem) -> str:
        """Name the label that a text was classified by. Other tasks, and audits, have none."""
        return str(item.slice.get("label", "")) if self.kind == "label" else ""

    def tally_of(self, score: Score) -> Tally | None:
        """Return the tally behind a score, cut down to the items of the score's slice."""
        for tally in self.tallies:
            if tally.name == score.name and tally.slice.items() <= score.slice.items():
                if not (rest := score.slice.items() - tally.slice.items()):
                    return tally
                inside = {
                    items[0].row
                    for items in self.by_item
                    if all(rest <= item.slice.items() for item in items)
                }
                positions = [n for n, row in enumerate(self.tallied_rows) if row in inside]
                return tally.on(positions) if positions else None
        return None

    def chance(self, score: Score) -> float | None:
        """Return what guessing would score, by this metric or by another variant of it."""
        names = {s.name for s in self.scores if s.metric.base == score.metric.base}
        chances = (r for r in self.references if r.name == "chance" and r.slice == score.slice)
        return next((reference.value for reference in chances if reference.metric in names), None)

    @property
    def settings(self) -> dict[str, Any]:
        stored = self.evaluation.manifest.settings
        chosen = {name: value for name, value in stored.items() if value not in (None, "", [], {})}
        return chosen | {"data": self.evaluation.manifest.data.source}

    @cached_property
    def data_digest(self) -> str:
        """A checksum of the items that were scored, whichever format stored them."""
        return digest(list(dict.fromkeys((item.key, item.gold) for item in self.items)))[:8]

    @cached_property
    def by_item(self) -> list[list[ScoredItem]]:
        """Each item's scores, under all its prompts and labels."""
        by_row = defaultdict(list)
        for item in self.items:
            by_row[item.row].append(item)
        return list(by_row.values())

    @cached_property
    def tallied_rows(self) -> list[int]:
        """The row of each item in a tally. A file may hold an item twice."""
        rows: defaultdict[str, deque[int]] = defaultdict(deque)
        for row, key in {item.row: item.key for item in self.items}.items():
            rows[key].append(row)
        return [rows[key].popleft() for key in self.tallies[0].keys]

    @cached_property
    def signature(self) -> str:
        return signature(self.evaluation, self.metrics_version, self.signed)

    def score_rows(self, superseded: bool = False) -> Iterator[dict[str, Any]]:
        context = self._context() | {"settings": self.settings}
        for score in self.scores:
            about_metric = {"metric": score.name, "slice": dict(score.slice)}
            about = {"signature": self.signature, "headline": score is self.headline}
            yield (
                context | about_metric | asdict(score.estimate) | about | {"superseded": superseded}
            )

    def reference_rows(self) -> Iterator[dict[str, Any]]:
        for reference in self.references:
            yield self._context() | asdict(reference)

    def item_rows(self) -> Iterator[dict[str, Any]]:
        context = self._context()
        for item in self.items:
            fields = {"row": item.row, "prompt": item.prompt, "gold": item.gold}
            answer = {"prediction": item.prediction, "correct": item.correct}
            output = {"logprobs": item.logprobs, "response": item.response}
            row = {**item.slice, **context, **fields, **answer}
            row |= {name: value for name, value in output.items() if value is not None}
            row["flags"] = list(item.flags)
            # A user's metric may have any name, and must not replace a field.
            yield row | {name: v for name, v in item.extra_fields().items() if name not in row}

    @cached_property
    def _questions(self) -> frozenset[tuple[str, ...]]:
        has_items = self.kind != "constraints" and not self.audit
        items = self.evaluation.items(Item) if has_items else ()
        return frozenset((*item.cells.values(), *sorted(item.choices)) for item in items)

    @cached_property
    def _scores_by_name(self) -> dict[tuple[object, ...], Score]:
        return {
            (score.name, *sorted(score.slice.items())): score for score in reversed(self.scores)
        }

    @property
    def _identity(self) -> Identity:
        return self.evaluation.manifest.backends["model"]

    def _tokens(self, stages: Sequence[str]) -> tuple[int, int] | None:
        outputs = {
            record.key: record.output
            for stage in stages
            for record in self.evaluation.records(stage, dict[str, Any]).values()
        }.values()
        read = sum(output.get("prompt_tokens", 0) for output in outputs)
        written = sum(output.get("tokens", 0) for output in outputs if "text" in output)
        if self.method == "first-token":
            written += len(outputs)
        return (read, written) if read else None

    def _context(self) -> dict[str, Any]:
        return {
            "run": str(self.run.folder),
            "model": self.model,
            "task": self.task,
            "evaluation": self.evaluation.name,
            **({"predictions": self.predictions} if self.predictions else {}),
        }
