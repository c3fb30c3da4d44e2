"""What the page's words mean. It explains those that it uses, from terms.toml."""

import re
import tomllib
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from pagella.report.page.naming import capitalised, metric_name


@dataclass(frozen=True)
class Term:
    anchor: str
    title: str
    meaning: str


@dataclass
class Glossary:
    used: dict[str, Term] = field(default_factory=dict)

    def term(self, name: str) -> Term:
        """Of a metric, a detail of an answer, or one of the page's own words."""
        if name not in self.used:
            plain = re.sub(r"[^a-z0-9]+", "-", name.lower())
            anchor = f"term-{len(self.used)}-{plain}"
            meaning = _meaning(name) or _stored()["unknown"]["metric"]
            self.used[name] = Term(anchor, capitalised(metric_name(name)), meaning)
        return self.used[name]


@cache
def _stored() -> dict[str, dict[str, str]]:
    return tomllib.loads(Path(__file__).with_name("terms.toml").read_text("utf-8"))


def _meaning(name: str) -> str:
    """A name is a known one, or is built of one and some endings and beginnings."""
    stored = _stored()
    if name in stored["names"]:
        return stored["names"][name]
    for table, without in [("endings", name.removesuffix), ("beginnings", name.removeprefix)]:
        for part, meaning in stored[table].items():
            if without(part) != name and (rest := _meaning(without(part))):
                return f"{rest} {meaning}"
    return ""
