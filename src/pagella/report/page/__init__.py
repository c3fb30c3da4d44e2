"""Build the report: one HTML file that needs nothing else."""

import base64
import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from pagella.core.errors import listing
from pagella.report import formatting
from pagella.report.diagnosis import diagnose_tasks
from pagella.report.names import in_step_order
from pagella.report.page import diagnosis, links, tables, terms
from pagella.report.page.cards import build_cards
from pagella.report.page.drawing import Chart, house_style
from pagella.report.page.items import pack, pack_items
from pagella.report.page.pairs import compare_all, difference_charts
from pagella.report.page.sections import build_sections
from pagella.report.page.tasks import group_by_task
from pagella.report.table import ScoreTable
from pagella.results.result import Result

_TEMPLATES = Path(__file__).with_name("templates")
_STYLES = ("page.css", "cards.css", "figures.css", "tables.css", "items.css")
_ITEM_SCRIPTS = ("packing.js", "address.js", "filters.js", "item.js", "items.js")
_RUNS_IN_DEPTH = 6  # with more, the pairs are so many that only headlines are tested


@dataclass(frozen=True)
class Page:
    html: str
    charts: Sequence[Chart]
    notes: Sequence[str]  # on the items that it holds, and those that it leaves out

    def pdfs(self) -> dict[str, bytes]:
        """Draw the page's figures as PDF, by file name."""
        pdfs, uses = {}, Counter[str]()
        for chart in self.charts:
            uses[chart.name] += 1
            number = f".{uses[chart.name]}" if uses[chart.name] > 1 else ""
            pdfs[f"{chart.name}{number}.pdf"] = chart.pdf()
        return pdfs


@house_style()
def build_page(
    results: Sequence[Result], warnings: Sequence[str], pictures: dict[str, str], items: bool | None
) -> Page:
    scores = ScoreTable(results)
    board = scores.ranking()
    best_first = {ranked.run: ranked.name for ranked in board.runs} | scores.models
    # The page lists the models by rank, but a training's checkpoints by step.
    by_run = {result.run.folder: result for result in results}
    listed = in_step_order([by_run[run] for run in best_first])
    scores.models = {result.run.folder: best_first[result.run.folder] for result in listed}
    tasks, glossary = group_by_task(scores, best_first.values(), items), terms.Glossary()
    diagnoses = diagnose_tasks(scores)
    browsable = [task for task in tasks if task.runs[0].has_items]
    withheld = [task.label for task in tasks if items is None and not task.runs[0].has_items]
    style, script = _read(_STYLES), _read(["page.js", *(_ITEM_SCRIPTS if browsable else ())])
    in_depth = len({r.run.folder for r in scores.results if not r.audit}) <= _RUNS_IN_DEPTH
    sections, pairs = build_sections(tasks), compare_all(scores, best_first, tasks, in_depth)
    charts = list(difference_charts(list(pairs.values()), list(best_first.values())))
    environment = _environment()
    environment.globals |= {"glossary": glossary, "links": links, "has_items": bool(browsable)}
    metrics = (metric for task in tasks for metric in task.metrics.values())
    environment.globals["with_metrics"] = terms.metric_finder(metrics)
    filters = diagnosis.by_task(diagnoses, tasks)
    html = environment.get_template("page.html").render(
        version=version("pagella"),
        style=style,
        script=script,
        scores=scores,
        tasks=tasks,
        ranking=board if len(scores.models) > 1 else None,
        cards=build_cards(tasks, scores.models),
        diagnoses=diagnosis.diagnosis_parts(diagnoses, tasks),
        pairs=pairs,
        in_depth=in_depth,
        difference_charts=charts,
        side_by_side=pairs and tables.side_by_side(scores, tasks),
        overall=tables.overall_tables(scores),
        sections=sections,
        warnings=warnings,
        pictures=pictures,
        items=pack_items(browsable, filters, glossary) if browsable else None,
        withheld=withheld,
    )
    for section in sections:
        charts += [*section.charts, *(chart for part in section.parts for chart in part.charts)]
    notes = []
    if browsable:
        notes.append("The report holds test items and replies: pass --no-items for one to publish.")
    if withheld:
        reason = f"The items of {listing(withheld)} are gated or given on request"
        notes.append(f"{reason}, and so are left out of the report: pass --items to include them.")
    return Page(html, charts, notes)


def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: formatting.printable(value) if type(value) is str else value,
    )
    filters = [formatting.as_published, formatting.number, formatting.p_value, listing, pack]
    filters += [formatting.score_text, terms.capitalised, terms.term_name, tables.common_size]
    filters.append(formatting.shortened)
    environment.filters |= {function.__name__: function for function in filters}
    environment.filters["percent"] = lambda share: f"{round(100 * min(max(share, 0), 1), 1):g}%"
    environment.filters |= {"thousands": "{:,}".format, "sha256": _sha256}
    return environment


def _sha256(text: str) -> str:
    """Return the checksum by which a content security policy allows a style or a script."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def _read(names: Iterable[str]) -> str:
    return "\n".join((_TEMPLATES / name).read_text(encoding="utf-8") for name in names)
