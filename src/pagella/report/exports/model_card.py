"""A run's scores as the evaluation metadata of a model card on the Hugging Face Hub."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from yaml import YAMLError

from pagella.core.errors import InputError
from pagella.report.exports.files import File, file_safe
from pagella.report.exports.grid import Layout, grid
from pagella.report.exports.markdown import as_markdown
from pagella.report.table import ScoreTable
from pagella.results.result import Result

_HUB_ADDRESS = re.compile(r"hf:((?:[\w.-]+/)?[\w.-]+)(?:@([^/]+))?(?:/([^/]*)(?:/([^/]+))?)?")
_START, _END = "<!-- Written by Pagella, down to the next such mark -->", "<!-- End of Pagella -->"
_TASKS = {"choice": "multiple-choice", "label": "text-classification"}


def model_cards(table: ScoreTable) -> list[File]:
    """For each run, the metadata and a table, to paste into the model's README.md."""
    from huggingface_hub import ModelCardData

    files = []
    for folder, name in table.models.items():
        scores = ScoreTable(
            [r for r in (*table.results, *table.superseded) if r.run.folder == folder]
        )
        entries = [
            entry
            for column in scores.columns
            if column.is_main  # the Hub files a data set's scores under one number of shots
            for entry in _entries(column.first, column.task, scores.marks(column.first))
        ]
        model = scores.results[0].run.model.rpartition("/")[2]
        data = ModelCardData(model_name=model, eval_results=entries)
        shown = as_markdown(grid(scores, Layout()))
        card = partial(
            _card, data.to_dict(), f"{_START}\n## Evaluation in Italian\n\n{shown}{_END}"
        )
        files.append(File(f"{file_safe(name)}.md", card(None), card))
    return files


def _card(scores: dict[str, Any], section: str, earlier: Path | None) -> bytes:
    """Of an earlier card, only Pagella's own scores and section are replaced."""
    from huggingface_hub import RepoCard
    from huggingface_hub.repocard_data import CardData

    keys, text = {}, ""
    if earlier:
        try:
            card = RepoCard(earlier.read_text("utf-8-sig"))
            keys, text = card.data.to_dict(), card.text
            [index], [ours] = keys.get("model-index") or [{}], scores["model-index"]
            theirs = [each for each in index.get("results", ()) if "pagella:" not in str(each)]
        except (ValueError, TypeError, AttributeError, YAMLError):
            raise InputError(
                f"{earlier} is no model card in UTF-8: choose another --out."
            ) from None
        scores = {"model-index": [ours | index | {"results": [*theirs, *ours["results"]]}]}
    before, _, rest = text.partition(_START)
    body = "\n\n".join(
        filter(None, [before.strip("\n"), section, rest.partition(_END)[2].strip("\n")])
    )
    return f"---\n{CardData(**keys | scores).to_yaml()}\n---\n\n{body}\n".encode()


def _entries(result: Result, task: str, marks: Sequence[str]) -> Iterator[Any]:
    from huggingface_hub import EvalResult

    manifest = result.evaluation.manifest
    # Only data that came from the Hub is credited to a data set there.
    address = _HUB_ADDRESS.fullmatch(manifest.data.source)
    repository, revision, config, split = address.groups() if address else [None] * 4
    arguments = {"num_few_shot": manifest.settings.get("shots", 0), "items": manifest.data.items}
    arguments |= {"caveats": "; ".join(marks)} if marks else {}
    for score in (each for each in result.main_scores if each.estimate.value is not None):
        yield EvalResult(
            task_type=_TASKS.get(result.kind, "text-generation"),
            dataset_type=repository or file_safe(task),
            dataset_name=task,
            dataset_config=config if config and "{" not in config else None,
            dataset_split=split,
            dataset_revision=revision,
            dataset_args=arguments,
            metric_type=score.name,
            metric_name=" ".join([*map(str, score.slice.values()), score.name]),
            metric_value=round(score.estimate.value or 0.0, 4),
            metric_args={"signature": result.signature},
        )
