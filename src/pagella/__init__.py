"""Pagella measures how well a language model knows Italian.

The names in `__all__` are the public API, described in docs/python.md. All else is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # type checkers take `x as x` for an export
    from pagella.api.checking import check as check
    from pagella.api.comparing import Comparison as Comparison
    from pagella.api.comparing import Ranking as Ranking
    from pagella.api.comparing import compare as compare
    from pagella.api.comparing import rank as rank
    from pagella.api.diagnosing import Diagnosis as Diagnosis
    from pagella.api.diagnosing import diagnose as diagnose
    from pagella.api.importing import import_lm_eval as import_lm_eval
    from pagella.api.profiling import check_parser as check_parser
    from pagella.api.profiling import profile as profile
    from pagella.api.reporting import export as export
    from pagella.api.reporting import review as review
    from pagella.api.reporting import write_report as write_report
    from pagella.api.results import Results as Results
    from pagella.api.results import load as load
    from pagella.api.running import audit as audit
    from pagella.api.running import fetch as fetch
    from pagella.api.running import run as run
    from pagella.api.running import score as score
    from pagella.api.running import seal as seal
    from pagella.api.running import tune as tune
    from pagella.api.studying import study as study
    from pagella.api.tasks import tasks as tasks
    from pagella.api.tokenizing import tokens as tokens
    from pagella.core.errors import InputError as InputError
    from pagella.core.errors import PagellaError as PagellaError
    from pagella.stats.metric import Metric as Metric

# Each is imported when first used, so that `pagella --help` need not wait for them.
_NAMES_BY_MODULE = {
    "api.checking": ["check"],
    "api.comparing": ["Comparison", "Ranking", "compare", "rank"],
    "api.diagnosing": ["Diagnosis", "diagnose"],
    "api.importing": ["import_lm_eval"],
    "api.profiling": ["check_parser", "profile"],
    "api.reporting": ["export", "review", "write_report"],
    "api.results": ["Results", "load"],
    "api.running": ["audit", "fetch", "run", "score", "seal", "tune"],
    "api.studying": ["study"],
    "api.tasks": ["tasks"],
    "api.tokenizing": ["tokens"],
    "core.errors": ["InputError", "PagellaError"],
    "stats.metric": ["Metric"],
}
__all__ = [name for names in _NAMES_BY_MODULE.values() for name in names]


def __getattr__(name: str) -> Any:
    for module, names in _NAMES_BY_MODULE.items():
        if name in names:
            return getattr(import_module(f"pagella.{module}"), name)
    raise AttributeError(f"module 'pagella' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
