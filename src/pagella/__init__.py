"""Pagella measures how well a language model knows Italian.

The names in `__all__` are the public API, described in docs/python.md. All else is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pagella.api.checking import check
    from pagella.api.comparing import Comparison, compare
    from pagella.api.exporting import export
    from pagella.api.importing import import_lm_eval
    from pagella.api.pages import review, write_report
    from pagella.api.profiling import check_parser, profile
    from pagella.api.ranking import Ranking, rank
    from pagella.api.results import Results, load
    from pagella.api.running import audit, fetch, run, score, seal, tune
    from pagella.api.studying import study
    from pagella.api.tasks import tasks
    from pagella.core.errors import InputError, PagellaError
    from pagella.stats.metric import Metric

__all__ = [
    "Comparison",
    "InputError",
    "Metric",
    "PagellaError",
    "Ranking",
    "Results",
    "audit",
    "check",
    "check_parser",
    "compare",
    "export",
    "fetch",
    "import_lm_eval",
    "load",
    "profile",
    "rank",
    "review",
    "run",
    "score",
    "seal",
    "study",
    "tasks",
    "tune",
    "write_report",
]

# Each is imported when first used, so that `pagella --help` need not wait for them.
_HOMES = {
    "core.errors": ("InputError", "PagellaError"),
    "stats.metric": ("Metric",),
    "api.checking": ("check",),
    "api.comparing": ("Comparison", "compare"),
    "api.exporting": ("export",),
    "api.importing": ("import_lm_eval",),
    "api.ranking": ("Ranking", "rank"),
    "api.studying": ("study",),
    "api.pages": ("review", "write_report"),
    "api.profiling": ("check_parser", "profile"),
    "api.results": ("Results", "load"),
    "api.running": ("audit", "fetch", "run", "score", "seal", "tune"),
    "api.tasks": ("tasks",),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"pagella.{module}"), name)
    raise AttributeError(f"module 'pagella' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
