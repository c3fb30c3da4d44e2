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
