"""A cell's text where some of its words are raised, underlined or otherwise set apart."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

from pagella.data.tables.rows import CellText, Unreadable

_RAISED = str.maketrans(
    "0123456789+-−–=()abcdefghijklmnoprstuvwxyz°ªº*'’®™",
    "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁻⁼⁽⁾ᵃᵇᶜᵈᵉᶠᵍʰⁱʲᵏˡᵐⁿᵒᵖʳˢᵗᵘᵛʷˣʸᶻ°ªº*'’®™",
)
_LOWERED = str.maketrans("0123456789+-−=()aehijklmnoprstuvx", "₀₁₂₃₄₅₆₇₈₉₊₋₋₌₍₎ₐₑₕᵢⱼₖₗₘₙₒₚᵣₛₜᵤᵥₓ")
_SCRIPTS = {"superscript": _RAISED, "subscript": _LOWERED}
_ALWAYS = frozenset({"u", "s"})
# Bold, italics and colour are often mere emphasis, so they count only if the sheet names them.
_STYLE_WORDS = {
    "b": r"grassetto|neretto|\bbold",
    "i": r"corsiv|\bitalic",
    "mark": r"colorat[aeio]|\bin (?:rosso|blu|verde|colore|red|blue|green|colou?r)\b",
}
_ANY_STYLE = re.compile(r"evidenziat|in evidenza|in risalto|marcat[aeio]|highlighted", re.I)
_UNDERLINED = re.compile(r"sottolineat|underlined", re.I)
_NO_UNICODE = Unreadable("has raised or lowered text; write it plainly, as in x^(1/2)")


@dataclass(frozen=True)
class Font:
    script: str = ""  # superscript or subscript
    tags: frozenset[str] = frozenset()  # of HTML: u, s, b, i, and mark for a colour


Run = tuple[str, Font]


@dataclass(frozen=True)
class RichText:
    runs: tuple[Run, ...]

    def __str__(self) -> str:
        return "".join(text for text, _ in self.runs)

    def render(self, tags: frozenset[str]) -> str | Unreadable:
        """Write raised and lowered characters in Unicode, as in 10⁶, and styles as <u>tags</u>.

        A style that the whole cell has is left out, since it may give the right option away.
        """
        fonts = [font for text, font in self.runs if text.strip()]
        has_one_script = len({font.script for font in fonts}) == 1
        tags = frozenset(tag for tag in tags if len({tag in font.tags for font in fonts}) > 1)
        parts = []
        for text, font in self.runs:
            if not has_one_script and (script := _SCRIPTS.get(font.script)):
                if not all(ord(char) in script or char.isspace() for char in text):
                    return _NO_UNICODE
                text = text.translate(script)
            parts.append((text, sorted(font.tags & tags)))
        plain = "".join(text for text, _ in parts)
        if not tags:
            return plain
        groups = groupby(parts, key=lambda part: part[1])
        tagged = (_wrap("".join(text for text, _ in group), style) for style, group in groups)
        return CellText("".join(tagged), plain=CellText(plain))


def mentions_a_style(text: str) -> bool:
    return meaningful_tags([text]) > _ALWAYS or bool(_UNDERLINED.search(text))


def meaningful_tags(texts: Iterable[str]) -> frozenset[str]:
    """Choose the styles to keep in a sheet with these texts."""
    sheet = "\n".join(texts)
    if _ANY_STYLE.search(sheet):
        return _ALWAYS.union(_STYLE_WORDS)
    return _ALWAYS | {tag for tag, words in _STYLE_WORDS.items() if re.search(words, sheet, re.I)}


def _wrap(text: str, tags: Sequence[str]) -> str:
    """Put the text in the tags, and leave its outer spaces outside them."""
    words = tagged = text.strip()
    for tag in tags:
        tagged = f"<{tag}>{tagged}</{tag}>"
    return text.replace(words, tagged, 1) if words else text
