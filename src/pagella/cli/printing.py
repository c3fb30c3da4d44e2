"""Results on standard output, and warnings on standard error."""

import json
import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pagella.api.results import Results


def print_json(value: object) -> None:
    """Accents stay readable; characters that a terminal or a line splitter acts on are escaped."""
    text = json.dumps(value, ensure_ascii=False, allow_nan=False)
    print(re.sub("[\x7f-\x9f\u2028-\u202e]", lambda found: f"\\u{ord(found[0]):04x}", text))


def print_results(results: "Results", as_json: bool) -> None:
    from pagella.api.results import unwrap
    from pagella.report import terminal

    if as_json:
        print_json(results.to_dict())
        terminal.warn(results.warnings)
    else:
        terminal.show(*unwrap(results))


def print_finished(results: "Results", as_json: bool) -> None:
    """After a run. One task has its whole card, and several have a line or two each."""
    from pagella.api.results import unwrap
    from pagella.report import summary

    found, warnings = unwrap(results)
    if as_json or len(found) == 1 or len(results.runs) > 1:
        print_results(results, as_json)
    else:
        summary.summarise(found, warnings)
    if not as_json and len(found) > 1:
        print(summary.next_steps(results.runs))
