"""The scorers, and the choice of a task's scorer. To add one, write its file and list it here."""

from pkgutil import resolve_name
from typing import cast

from pagella.core.digests import digest
from pagella.core.options import NO_JUDGE, Options
from pagella.core.task import JUDGE, LM_EVAL, LOGGED, Task
from pagella.scorers.answer import AnswerScorer
from pagella.scorers.base import Scorer
from pagella.scorers.choice import ChoiceScorer
from pagella.scorers.judge import DoubtJudge, JudgeScorer, PendingJudge
from pagella.scorers.label import LabelScorer
from pagella.scorers.logged import LoggedScorer
from pagella.scorers.second_reading import SecondReading
from pagella.scorers.task import TaskScorer
from pagella.scorers.user import UserScorer
from pagella.store.evaluation import Evaluation
from pagella.store.manifest import Manifest

# A task file gets one of these by naming any of its metrics.
BY_METRIC = [
    "scorers.overlap:OverlapScorer",
    "scorers.translation:TranslationScorer",
    "scorers.json_fields:JsonFieldScorer",
    "benchmarks.invalsi.paper_matcher:PaperMatcher",
]
# A task file gets one of these by its key `scorer`.
BY_NAME = {
    "admission": "benchmarks.evalita_llm.admission:AdmissionScorer",
    "sentiment": "benchmarks.evalita_llm.sentiment:SentimentScorer",
    "entities": "benchmarks.evalita_llm.extraction:EntityScorer",
    "relations": "benchmarks.evalita_llm.extraction:RelationScorer",
    "substitutes": "benchmarks.evalita_llm.substitutes:SubstituteScorer",
    "italic-short": "benchmarks.italic.scorer:ShortReplyScorer",
    "italic-cot": "benchmarks.italic.scorer:ChainOfThoughtScorer",
    "squad-it": "benchmarks.calamita.squad_it:SquadScorer",
    "magnet": "benchmarks.translation.magnet:MagnetScorer",
    "instructions": "scorers.instructions:InstructionScorer",
    JUDGE: "scorers.judge:JudgeScorer",
    "gsm8k": "benchmarks.maths.gsm8k:Gsm8kScorer",
    "mmlu-prox": "benchmarks.maths.mmlu_prox:MmluProxScorer",
    "polymath": "benchmarks.maths.polymath:PolyMathScorer",
}
# Tasks without prompts have one scorer each.
_BY_KIND = {
    "constraints": "benchmarks.constraints.scorer:ConstraintScorer",
    "corpus": "scorers.corpus:CorpusScorer",
}
_LM_EVAL = "scorers.lm_eval:LmEvalScorer"
_DEFAULT_METRICS = {
    "choice": ("accuracy", "accuracy_norm"),
    "label": ("macro_f1",),
    "text": ("accuracy", "token_f1", "exact_match"),
}


def scorer_for(task: Task, options: Options, stored: Evaluation | None = None) -> TaskScorer:
    """Choose how a task is scored. Once it is `stored`, its judge and a user's marks are known."""
    if task.scorer == LM_EVAL:
        return cast(TaskScorer, load(_LM_EVAL)(task, options))
    if task.kind in _BY_KIND:
        return cast(TaskScorer, load(_BY_KIND[task.kind])(task, options))
    by_rules = task
    if task.scorer == JUDGE:  # whose one metric follows from the options
        others = tuple(name for name in task.metrics if name not in JudgeScorer.metric_names())
        by_rules = task.changed(scorer="", metrics=others)
    scorers = [scorer(by_rules, options) for scorer in _needed(by_rules)]
    metrics = [] if task.kind == "label" else list(by_rules.metrics)
    metrics += [name for scorer in scorers for name in scorer.always]
    if (options.ask_again or options.reader_model) and any(s.reads_answers for s in scorers):
        scorers.append(SecondReading(task, options))
        metrics[1:1] = SecondReading.metric_names()
    doubt_judge, backends = None, stored.manifest.backends if stored else {}
    files = _files_checksum(stored.manifest) if stored else ""
    if task.scorer == JUDGE and options.judge in (None, NO_JUDGE):
        scorers.insert(0, PendingJudge(task, options))
    elif task.scorer == JUDGE:
        scorers.insert(0, JudgeScorer(task, options, backends, files))
        metrics.insert(0, scorers[0].metrics[0].name)
    elif options.judge:
        doubt_judge = DoubtJudge(task, options, backends)
        metrics.insert(1, doubt_judge.metrics[0].name)
    user = UserScorer(task, options, stored.marks, files) if stored and stored.marks else None
    return (LabelScorer if task.kind == "label" else TaskScorer)(
        task, options, scorers, metrics, user, doubt_judge
    )


def _files_checksum(manifest: Manifest) -> str:
    """Return a checksum of the data, since a rubric or a user's code may read any column.

    A file that also holds a system's replies is that system's own, and so gets none.
    """
    checksums = manifest.data.checksums
    has_replies = manifest.is_of_predictions and manifest.backends["model"]["name"] in checksums
    return "" if has_replies else digest(sorted(checksums.values()))[:8]


def _needed(task: Task) -> list[type[Scorer]]:
    """Pick the scorers that give the task's metrics. The first says which items are right."""
    if task.scorer == LOGGED:
        return [LoggedScorer]
    if task.kind == "label":
        return [AnswerScorer]
    named = named_scorer(task)
    always = (ChoiceScorer, named) if task.metrics else ()
    # Beside a named scorer's accuracy the answer reader marks the items, unless that scorer does.
    shared = set() if named and named.reads_answers else {"accuracy"}
    others = {*task.metrics} - (named.metric_names() - shared if named else set())
    return [
        scorer for scorer in available(task) if scorer in always or scorer.metric_names() & others
    ]


def available(task: Task) -> list[type[Scorer]]:
    """List the scorers whose metrics a task may name, in the order in which they run."""
    default = {"choice": ChoiceScorer, "label": LabelScorer, "text": AnswerScorer}[task.kind]
    paths = [BY_NAME[task.scorer], *BY_METRIC] if task.scorer in BY_NAME else BY_METRIC
    return [default, *(scorer for scorer in map(load, paths) if scorer.suits(task))]


def named_scorer(task: Task) -> type[Scorer] | None:
    return load(BY_NAME[task.scorer]) if task.scorer in BY_NAME else None


def default_metrics(task: Task) -> tuple[str, ...]:
    """Name the metrics of a task whose file names none."""
    if scorer := named_scorer(task):
        return tuple(metric.name for metric in scorer.metrics)
    return _DEFAULT_METRICS[task.kind]


def load(path: str) -> type[Scorer]:
    """Import a scorer. Most need a library of their own, which other tasks should not wait for."""
    return cast(type[Scorer], resolve_name(f"pagella.{path}"))
