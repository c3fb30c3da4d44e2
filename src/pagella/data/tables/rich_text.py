"""A cell's text where some of its words are raised, underlined or otherwise set apart."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

from pagella.data.tables.rows import Styled, Unreadable

_SCRIPTS = {
    "superscript": dict(
        zip(
            "0123456789+-−–=()abcdefghijklmnoprstuvwxyz°ªº*'’®™",
            "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁻⁼⁽⁾ᵃᵇᶜᵈᵉᶠᵍʰⁱʲᵏˡᵐⁿᵒᵖʳˢᵗᵘᵛʷˣʸᶻ°ªº*'’®™",
            strict=True,
        )
    ),
    "subscript": dict(
        zip("0123456789+-−=()aehijklmnoprstuvx", "₀₁₂₃₄₅₆₇₈₉₊₋₋₌₍₎ₐₑₕᵢⱼₖₗₘₙₒₚᵣₛₜᵤᵥₓ", strict=True)
    ),
}
_ALWAYS = frozenset({"u", "s"})
# Bold, italics and colour are often mere emphasis, so they count where the sheet speaks of them.
_SPOKEN_OF = {
    "b": r"grassetto|neretto|\bbold",
    "i": r"corsiv|\bitalic",
    "mark": r"colorat[aeio]|\bin (?:rosso|blu|verde|colore|red|blue|green|colou?r)\b",
}
_ANY_STYLE = re.compile(r"evidenziat|in evidenza|in risalto|marcat[aeio]|highlighted", re.I)


@dataclass(frozen=True)
class Font:
    script: str = ""  # superscript or subscript
    tags: frozenset[str] = frozenset()  # of HTML: u, s, b, i, and mark for a colour


Run = tuple[str, Font]


def speaks_of_a_style(text: str) -> bool:
    return tags_that_count([text]) > _ALWAYS or bool(
        re.search("sottolineat|underlined", text, re.I)
    )


def tags_that_count(texts: Iterable[str]) -> frozenset[str]:
    whole = "\n".join(texts)
    is_any = bool(_ANY_STYLE.search(whole))
    return _ALWAYS | {
        tag for tag, words in _SPOKEN_OF.items() if is_any or re.search(words, whole, re.I)
    }


def rich_text(runs: Sequence[Run], tags: frozenset[str]) -> str | Unreadable:
    """With raised and lowered characters as such, since 10⁶ is not 106, and with <u>tags</u>.

    A style that the whole cell has sets no word apart, and may give the right option away.
    """
    fonts = [font for text, font in runs if text.strip()]
    uniform = len({font.script for font in fonts}) == 1
    tags = frozenset(tag for tag in tags if len({tag in font.tags for font in fonts}) > 1)
    parts = []
    for text, font in runs:
        if not uniform and (script := _SCRIPTS.get(font.script)):
            if not all(sign in script or sign.isspace() for sign in text):
                return Unreadable("has raised or lowered text; write it plainly, as in x^(1/2)")
            text = "".join(script.get(sign, sign) for sign in text)
        parts.append((text, sorted(font.tags & tags)))
    plain = "".join(text for text, _ in parts)
    if not tags:
        return plain
    stretches = groupby(parts, key=lambda part: part[1])
    tagged = (_tagged("".join(text for text, _ in same), own) for own, same in stretches)
    return Styled.of("".join(tagged), plain)


def _tagged(text: str, tags: Sequence[str]) -> str:
    words = marked = text.strip()
    for tag in tags:
        marked = f"<{tag}>{marked}</{tag}>"
    return text.replace(words, marked, 1) if words else text
