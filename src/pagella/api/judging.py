"""Open what a judged task needs beside the model: the judge, and the run to compare against."""

from collections.abc import Mapping
from typing import Any

from pagella.api.results import load
from pagella.benchmarks.loading import LoadedTask
from pagella.core.digests import digest
from pagella.core.errors import InputError, listing
from pagella.core.options import NO_JUDGE, Options
from pagella.core.replies import spoken
from pagella.core.requests import Backend, Generated
from pagella.core.task import JUDGE, TaskPrompt
from pagella.models.opening import open_model
from pagella.models.replay import OtherRun
from pagella.results.result import Result
from pagella.task.items import Item, count_turns
from pagella.task.plan import replies_of, request_name, sample_numbers, turn_name, turn_stages

_NOT_OF_REPLIES = ("judge", "against", "definition")  # parts of a setup


class Judges:
    """Opens each judge once, however many tasks it has."""

    def __init__(self, model_options: Mapping[str, Any]) -> None:
        self.device, self._opened = model_options.get("device"), dict[str, Backend]()

    def backends_for(self, task: LoadedTask) -> dict[str, Backend]:
        options = task.options
        if task.task.scorer == JUDGE and not options.judge:
            raise InputError(
                f"{task.task.name} is scored by another model: pass --judge MODEL, or "
                f"--judge {NO_JUDGE} to have the replies written now and judged later."
            )
        if options.judge in (None, NO_JUDGE):
            return {}
        key = repr([options.judge, options.judge_endpoint, options.judge_option])
        if key not in self._opened:
            self._opened[key] = self._open(options)
        backends = {"judge": self._opened[key]}
        return backends | (
            {"against": _other_run(options.against, task)} if options.against else {}
        )

    def _open(self, options: Options) -> Backend:
        endpoint = options.judge_endpoint
        settings = {"endpoint": endpoint} if endpoint else {"device": self.device}
        for pair in options.judge_option:
            name, _, value = pair.partition("=")
            if not value.strip():
                raise InputError("--judge-option takes NAME=VALUE, as in dtype=bfloat16.")
            settings[name.strip().lstrip("-").replace("-", "_")] = value.strip()
        try:
            # PAGELLA_API_KEY is for the model's server, so a judge gets only its host's key.
            return open_model(options.judge, settings, False)
        except InputError as error:
            raise InputError(f"For the judge: {error}") from None


def _other_run(run: str, task: LoadedTask) -> Backend:
    """Find another run's replies to the task's items, under the names of this one's requests."""
    name, keys = task.task.name, {item.key for item in task.dataset.items}
    results = [r for r in load(run).results if r.task == name and r.is_written and not r.audit]
    if not results:
        raise InputError(
            f"{run} has no replies to {name}: run that task there first, with --judge {NO_JUDGE}."
        )
    best = max(results, key=lambda r: (len(keys & r.keys), r.evaluation.manifest.last_requested))
    stored = _stored_replies(best)
    replies, missing = {}, []
    for prompt in task.task.prompts:
        for item in task.dataset.items:
            if not (by_sample := stored.get((item.key, prompt.number))):
                missing.append(item.row)
                continue
            for sample in sample_numbers(task.options):
                for turn, reply in by_sample.get(sample, by_sample[1]).items():
                    replies[turn_name(request_name(prompt, item.row, sample), turn)] = reply
    if missing:
        raise InputError(
            f"{run} has no reply to {len(missing):,} of these items (rows {listing(missing)}): "
            "run it on the same data, with the same --limit and --seed."
        )
    manifest = best.evaluation.manifest
    setup = {name: value for name, value in best.setup.items() if name not in _NOT_OF_REPLIES}
    checksum = digest(manifest.backends["model"], sorted(setup.items()), best.settings["seed"])
    return OtherRun(best.model, checksum[:8], replies)


def _stored_replies(result: Result) -> dict[tuple[str, int], dict[int, dict[int, Generated]]]:
    """Arrange a result's whole replies by item and prompt, then by sample, then by turn."""
    evaluation, items = result.evaluation, result.evaluation.items(Item)
    replies = replies_of(evaluation, turn_stages(evaluation.task, items))
    samples = sample_numbers(evaluation.options)

    def by_turn(prompt: TaskPrompt, item: Item, sample: int) -> dict[int, Generated]:
        name, turns = request_name(prompt, item.row, sample), count_turns(prompt, item)
        texts = (spoken(replies[turn_name(name, turn + 1)]) for turn in range(turns))
        return {turn: Generated("", text.strip()) for turn, text in enumerate(texts, 1)}

    return {
        (item.key, prompt.number): {n: by_turn(prompt, item, n) for n in samples}
        for prompt in evaluation.task.prompts
        for item in items
    }
