"""How ITALIC's script reads a reply. Its faults are kept, since the published figures have them."""

import re
from collections.abc import Callable

from pagella.stats.marks import Answer, Scorer

_NEXT_OPTION = re.compile(r"\n[A-Z]\)")
_FALLBACKS = ("quindi, la risposta è", "risposta", "soluzione|opzione|scelta|alternativa")


def first_capital(reply: str) -> str | None:
    found = re.search("[A-Z]", reply)
    return found[0] if found else None


def capital_after_the_cue(reply: str) -> str | None:
    if letter := _capital_after(re.search("Risposta:", reply)):
        return letter
    if "nessuna delle opzioni" in reply.lower():
        return None
    cues = (re.search(cue, reply, re.IGNORECASE) for cue in _FALLBACKS)
    return next(filter(None, map(_capital_after, cues)), None)


def _capital_after(cue: re.Match[str] | None) -> str | None:
    rest = cue.string[cue.end() :].lstrip() if cue else ""
    return first_capital(_NEXT_OPTION.split(rest, maxsplit=1)[0])


def _scorer(reads: Callable[[str], str | None], where: str) -> Scorer:
    return Scorer(
        "choice",
        {
            "accuracy": lambda answer: reads(answer.reply) in answer.golds,
            "accuracy_corrected": Answer.is_chosen_rightly,
        },
        f"accuracy is by the authors' script, which takes the first capital letter {where}, even "
        "the L of 'La B'. accuracy_corrected is by Pagella's reading, as are the items' marks.",
        reads=reads,
    )


SHORT = _scorer(first_capital, "of a reply")
CHAIN_OF_THOUGHT = _scorer(capital_after_the_cue, "after the first 'Risposta:'")
