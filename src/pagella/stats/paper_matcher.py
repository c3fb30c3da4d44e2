"""The Invalsi paper's pattern matcher, faults included, for comparison with its Table 9 only.

It looks for the gold instead of reading the answer, so gold 5 matches `la risposta è 15`.
"""

import re
from typing import Literal

Kind = Literal["letter", "truth", "number", "words"]

_WINDOW = 35
_CUES = {
    "letter": ("risposta", "scelta"),
    "number": ("risposta", "risultato"),
    "words": ("risposta",),
}
_TRUTH = re.compile(r"(?:(?P<true>ver[oa]|\(V\))|fals[oa]|\(F\))\.")


def paper_matches(reply: str, gold: str, kind: Kind) -> bool:
    """Whether the authors' rule accepts `reply`. A true/false gold is `vero` or `falso`."""
    if kind == "truth":
        first = _TRUTH.search(reply)
        return first is not None and gold == ("vero" if first["true"] else "falso")
    last = reply.rfind(gold)
    if not gold or last < 0:
        return False
    return any(cue in reply[max(0, last - _WINDOW + 1) : last] for cue in _CUES[kind])
