"""From results to the finished page."""

import base64
import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from pagella.core.errors import listing
from pagella.report import formatting
from pagella.report.page import links
from pagella.report.page.canvas import Chart, house_style
from pagella.report.page.cards import cards
from pagella.report.page.contrasts import contrasts
from pagella.report.page.entries import subjects_of
from pagella.report.page.items import packed, packed_items
from pagella.report.page.naming import capitalised, metric_name
from pagella.report.page.sections import group_parts, sections
from pagella.report.page.tables import side_by_side
from pagella.report.page.terms import Glossary
from pagella.report.table import ScoreTable
from pagella.results.result import Result

_TEMPLATES = Path(__file__).with_name("templates")
_STYLES = ("page.css", "cards.css", "figures.css", "tables.css", "items.css")
_ITEM_SCRIPTS = ("packing.js", "address.js", "filters.js", "item.js", "items.js")


@dataclass(frozen=True)
class Page:
    html: str
    charts: Sequence[Chart]
    notes: Sequence[str]  # on the items that it holds, and those that it leaves out

    def pdfs(self) -> dict[str, bytes]:
        """The page's figures, by file name."""
        with house_style():
            pdfs = (chart.pdf() for chart in self.charts)
            return dict(zip(_file_names(self.charts), pdfs, strict=True))


def build_page(
    results: Sequence[Result], warnings: Sequence[str], pictures: dict[str, str], items: bool | None
) -> Page:
    scores = ScoreTable(results)
    board = scores.ranking()
    scores.models = {place.run: place.name for place in board.places} | scores.models
    subjects, glossary = subjects_of(scores, items), Glossary()
    browsed = [subject for subject in subjects if subject.entries[0].has_items]
    withheld = [each.label for each in subjects if items is None and not each.entries[0].has_items]
    style, script = _joined(_STYLES), _joined(["page.js", *_ITEM_SCRIPTS * bool(browsed)])
    with house_style():
        body, compared = sections(subjects), contrasts(scores, subjects)
        environment = _environment()
        environment.globals |= {"glossary": glossary, "links": links, "has_items": bool(browsed)}
        html = environment.get_template("page.html").render(
            version=version("pagella"),
            policy=_policy(style, script),
            style=Markup(style),
            script=Markup(script),
            subjects=subjects,
            ranking=board if len(scores.models) > 1 else None,
            cards=list(cards(subjects, scores.models)),
            contrasts=compared,
            side_by_side=compared and side_by_side(scores, subjects),
            overall=group_parts(scores),
            sections=body,
            warnings=warnings,
            superseded=scores.superseded,
            pictures=pictures,
            items=packed_items(browsed, glossary) if browsed else None,
            withheld=withheld,
        )
    charts = [*compared.charts] if compared else []
    for section in body:
        charts += [*section.charts, *(chart for part in section.parts for chart in part.charts)]
    notes = {
        "The report holds test items and replies: pass --no-items for one to publish.": browsed,
        f"The items of {listing(withheld)} are gated or given on request, and so are left out of "
        "the report: pass --items to include them.": withheld,
    }
    return Page(html, charts, [note for note, holds in notes.items() if holds])


def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: formatting.printable(value) if type(value) is str else value,
    )
    environment.filters |= {
        "as_published": formatting.as_published,
        "capitalised": capitalised,
        "interval": formatting.interval,
        "listing": listing,
        "metric_name": metric_name,
        "number": formatting.number,
        "p_value": formatting.p_value,
        "packed": packed,
        "percent": lambda share: f"{round(100 * min(max(share, 0), 1), 1):g}%",
        "ranks": formatting.ranks,
        "thousands": "{:,}".format,
    }
    return environment


def _policy(style: str, script: str) -> str:
    """The page may use its own style and script, and nothing else from anywhere."""

    def only(text: str) -> str:
        checksum = base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
        return f"'sha256-{checksum}'"

    return (
        f"default-src 'none'; style-src {only(style)}; script-src {only(script)}; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )


def _joined(names: Iterable[str]) -> str:
    return "\n".join((_TEMPLATES / name).read_text(encoding="utf-8") for name in names)


def _file_names(charts: Sequence[Chart]) -> list[str]:
    names, uses = [], Counter[str]()
    for chart in charts:
        uses[chart.name] += 1
        names.append(f"{chart.name}{f'.{uses[chart.name]}' * (uses[chart.name] > 1)}.pdf")
    return names
