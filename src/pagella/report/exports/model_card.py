"""Write a run's scores as the evaluation metadata of a model card on the Hugging Face Hub."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from huggingface_hub import CardData, EvalResult, ModelCardData, RepoCard
from yaml import YAMLError

from pagella.core.errors import InputError
from pagella.report.exports.files import File, file_safe
from pagella.report.exports.grid import Layout, grid
from pagella.report.exports.markdown import as_markdown
from pagella.report.formatting import extra_digits, metric_label
from pagella.report.table import ScoreTable
from pagella.results.result import Result

_HUB_ADDRESS = re.compile(r"hf:((?:[\w.-]+/)?[\w.-]+)(?:@([^/]+))?(?:/([^/]*)(?:/([^/]+))?)?")
_START, _END = "<!-- Written by Pagella, down to the next such mark -->", "<!-- End of Pagella -->"
_TASKS = {"choice": "multiple-choice", "label": "text-classification"}


def model_cards(table: ScoreTable) -> list[File]:
    """Write each run's metadata and table, to paste into the model's README.md."""
    files, results = [], [*table.results, *table.superseded]
    for run, name in table.models.items():
        scores = ScoreTable([result for result in results if result.run.folder == run])
        entries: list[EvalResult] = []
        for column in scores.columns:
            if column.is_main:  # the Hub files a data set's scores under one number of shots
                entries += _eval_results(column.first, column.task, scores.caveats(column.first))
        model = scores.results[0].run.model.rpartition("/")[2]
        metadata = ModelCardData(model_name=model, eval_results=entries).to_dict()
        card = partial(_card, metadata, as_markdown(grid(scores, Layout())))
        files.append(File(f"{file_safe(name)}.md", card(None), card))
    return files


def _card(scores: dict[str, Any], table: str, earlier: Path | None) -> bytes:
    """Write a card. Of an earlier one, only Pagella's own scores and section are replaced."""
    keys, text = {}, ""
    if earlier:
        try:
            card = RepoCard(earlier.read_text("utf-8-sig"))
            keys, text = card.data.to_dict(), card.text
            [index], [ours] = keys.get("model-index") or [{}], scores["model-index"]
            theirs = [entry for entry in index.get("results", ()) if "pagella:" not in str(entry)]
        except (ValueError, TypeError, AttributeError, YAMLError):
            message = f"{earlier} is no model card in UTF-8: choose another --out."
            raise InputError(message) from None
        scores = {"model-index": [ours | index | {"results": [*theirs, *ours["results"]]}]}
    section = f"{_START}\n## Evaluation in Italian\n\n{table}{_END}"
    before, _, rest = text.partition(_START)
    parts = [before.strip("\n"), section, rest.partition(_END)[2].strip("\n")]
    body = "\n\n".join(filter(None, parts))
    return f"---\n{CardData(**keys | scores).to_yaml()}\n---\n\n{body}\n".encode()


def _eval_results(result: Result, task: str, caveats: Sequence[str]) -> Iterator[EvalResult]:
    manifest = result.evaluation.manifest
    # Only data that came from the Hub is credited to a data set there.
    address = _HUB_ADDRESS.fullmatch(manifest.data.source)
    repository, revision, config, split = address.groups() if address else [None] * 4
    arguments = {"num_few_shot": manifest.settings.get("shots", 0), "items": manifest.data.items}
    arguments |= {"caveats": "; ".join(caveats)} if caveats else {}
    for score in result.main_scores:
        if (value := score.estimate.value) is None:
            continue
        yield EvalResult(
            task_type=_TASKS.get(result.kind, "text-generation"),
            dataset_type=repository or file_safe(task),
            dataset_name=task,
            dataset_config=config if config and "{" not in config else None,
            dataset_split=split,
            dataset_revision=revision,
            dataset_args=arguments,
            metric_type=score.name,
            metric_name=metric_label(score.metric, score.slice),
            metric_value=round(value, 4 + extra_digits(score.metric, value)),
            metric_args={"signature": result.signature},
        )
