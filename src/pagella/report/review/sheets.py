"""Which answers of a run can be graded, in which order they come, and their grades so far."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from random import Random

from pagella.core.digests import digest, shuffled
from pagella.core.requests import Generated
from pagella.core.task import JUDGE, TaskPrompt
from pagella.report.review.answers import (
    CORRECTNESS,
    PREFERENCE,
    Answer,
    Choice,
    ComparedAnswer,
    Json,
    JudgedAnswer,
    Scale,
    fold,
)
from pagella.results.random_sample import review_position, sampled_groups
from pagella.results.result import Result
from pagella.scorers import scorer_for
from pagella.scorers.judge import JudgeScorer
from pagella.scorers.label.decisions import Classified
from pagella.store.grades import Act, Grade, Graded, Verdicts, current_grades, save_grade


@dataclass(frozen=True)
class Sheet:
    """One queue: the answers to one prompt, or all those of a judged task."""

    name: str
    result: Result
    # In the order they are shown, by number. That is the row, where a row has only one answer.
    answers: Mapping[int, Answer]

    @property
    def is_judged(self) -> bool:
        return _is_judged(self.result)

    @property
    def scale(self) -> Scale:
        if _is_preference(self.result):
            return PREFERENCE
        if ends := self.result.definition.scale:
            return Scale("rating", tuple(range(ends[0], ends[1] + 1)))
        return CORRECTNESS

    def entry(self, number: int) -> Json:
        """Name an answer, as every list on the page does."""
        answer = self.answers[number]
        return {"number": number, "row": answer.item.row, "label": answer.label}

    def queue(self) -> Iterator[Json]:
        """List the answers. Those of one passage or conversation are one question of a sample."""
        questions: dict[str, int] = {}
        for number, answer in self.answers.items():
            question = questions.setdefault(answer.item.group, len(questions) + 1)
            yield self.entry(number) | {"doubtful": answer.is_doubtful, "question": question}

    def verdicts(self) -> dict[int, Verdicts]:
        """Read the verdicts afresh, since another tab or process may be grading too."""
        current = current_grades(self.result.run.folder)
        return {n: current[a.graded] for n, a in self.answers.items() if a.graded in current}

    def grades(self) -> list[tuple[int, Grade]]:
        """List everyone's grades with their answers' numbers, oldest first."""
        grades = [(n, g) for n, v in self.verdicts().items() for g in v.grades.values()]
        return sorted(grades, key=lambda pair: pair[1].time)

    def progress(self, current: Mapping[Graded, Verdicts], grader: str) -> Json:
        """Count this grader's grades, and the questions in the whole team's random sample."""
        answers = self.answers.values()
        done = sum(grader in current[a.graded].grades for a in answers if a.graded in current)
        if not self.is_judged:
            return {"graded": done}
        items = [replace(a.item, verdicts=current.get(a.graded)) for a in answers]
        return {"graded": done, "sample": len(sampled_groups(items, self.result.settings["seed"]))}

    def grade(
        self,
        number: int,
        choice: Choice | None,
        grader: str,
        act: Act = "grade",
        replaces: str | None = None,
    ) -> None:
        answer = self.answers[number]
        value = None if choice is None else answer.to_store(choice)
        save_grade(self.result.run.folder, answer.graded, value, grader, act, replaces)

    def disagreements(self, grader: str) -> Iterator[Json]:
        """Yield the disputed answers. Who said what is kept from a grader who has yet to decide."""
        for number, verdicts in sorted(self.verdicts().items()):
            answer, settled = self.answers[number], verdicts.settlement
            if verdicts.differ or settled:
                has_decided = grader in verdicts.grades or (settled and settled.grader == grader)
                grades = {name: answer.to_show(value) for name, value in verdicts.by_grader.items()}
                yield self.entry(number) | {
                    "excerpt": answer.excerpt,
                    "grades": grades if has_decided else None,
                    "settled": settled and settled.grader,
                    "time": settled.time if settled else "",
                    "value": answer.to_show(settled.value) if settled and has_decided else None,
                    "correct": settled.correct if settled and has_decided else None,
                }

    def search(self, query: str) -> list[int]:
        """List the answers in the row of that number, then those that hold all its words."""
        words, row = fold(query).split(), query.lower().removeprefix("row").strip()
        in_row = (n for n, answer in self.answers.items() if str(answer.item.row) == row)
        matching = (n for n, a in self.answers.items() if all(w in a.search_text for w in words))
        return list(dict.fromkeys([*sorted(in_row), *sorted(matching)]))


def select_reviewable(results: Sequence[Result]) -> tuple[list[Result], list[str]]:
    """Return the evaluations to review, and why each other one with replies is left out."""
    written = [r for r in results if (r.is_written or r.kind == "constraints") and not r.audit]
    latest_last = sorted(written, key=lambda result: result.evaluation.manifest.last_requested)
    preferences = {result.task: result for result in latest_last if _is_preference(result)}
    selected, reasons = [], []
    for result in written:
        if reason := _why_not(result, preferences.get(result.task, result)):
            reasons.append(f"{result.evaluation.name} is not under review: {reason}.")
        else:
            selected.append(result)
    return selected, reasons


def sheets_of(result: Result) -> Iterator[Sheet]:
    """Make a judged task's one sheet, or else one for each prompt with the doubtful first."""
    name, prompts, seed = result.evaluation.name, result.definition.prompts, result.settings["seed"]
    if _is_judged(result):
        answers = _numbered([answer for prompt in prompts for answer in _answers(result, prompt)])
        answers.sort(key=lambda pair: review_position(pair[1].item, seed))
        yield Sheet(name, result, dict(answers))
        return
    for prompt in prompts:
        answers = shuffled(_numbered(list(_answers(result, prompt))), seed, "review")
        answers.sort(key=lambda pair: not pair[1].is_doubtful)
        suffix = f" prompt {prompt.number}" if prompt.number else ""
        yield Sheet(name + suffix, result, dict(answers))


def _is_judged(result: Result) -> bool:
    return result.definition.scorer == JUDGE


def _is_preference(result: Result) -> bool:
    return bool(result.settings.get("against"))


def _why_not(result: Result, preference: Result) -> str | None:
    if preference is not result:
        return (
            f"it would show which replies in {preference.evaluation.name} are this run's, so "
            f"grade it afterwards, with --evaluation {result.evaluation.name}"
        )
    if _is_judged(result):
        return None
    if result.kind == "constraints":
        return "its replies are measured, and a grade would change no score"
    if not result.scores:
        return "it has no gold to grade its replies against"
    if all(item.correct is None for item in result.items):
        return (
            f"{result.headline.name} marks no reply right or wrong. To rate them, score them with "
            'a task file that has scorer = "judge" and a scale'
        )
    return None


def _answers(result: Result, prompt: TaskPrompt) -> Iterator[Answer]:
    evaluation, task = result.evaluation, result.definition
    scorer = scorer_for(task, evaluation.options, evaluation)
    judge = JudgeScorer(task, evaluation.options) if _is_judged(result) else None
    for number in scorer.samples:
        scored = scorer.score_prompt(evaluation, prompt, number)
        if isinstance(scored, Classified) and scored.replies:
            scored = scored.replies  # as they were read: words, and not yet classes
        for sample, item in zip(scored.samples, scored.items, strict=True):
            question, reply = sample.question, sample.output
            assert isinstance(reply, Generated)
            if not judge:
                yield Answer(question, reply, item)
                continue
            item, sides = replace(item, prompt_number=prompt.number), judge.sides(sample)
            if not sides[1:]:
                yield JudgedAnswer(question, reply, item, task, sides)
                continue
            is_swapped = Random(digest(result.settings["seed"], "sides", item.key)).random() < 0.5
            shown = sides[::-1] if is_swapped else sides
            yield ComparedAnswer(question, reply, item, task, shown, is_swapped)


def _numbered(answers: Sequence[Answer]) -> list[tuple[int, Answer]]:
    """Number the answers by their rows, or from 1 if a row has several."""
    in_order = sorted(answers, key=lambda answer: answer.item.row)
    rows = [answer.item.row for answer in in_order]
    numbers = rows if len({*rows}) == len(rows) else range(1, len(rows) + 1)
    return list(zip(numbers, in_order, strict=True))
