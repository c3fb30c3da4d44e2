"""Italian rules for the instructions that IFEval's get wrong. docs/instruct.md lists them."""

import re
import unicodedata
from collections.abc import Sequence

from pagella.scorers.instructions.ifeval import (
    COMPOUND_WORD,
    WORD,
    Count,
    Letter,
    Relation,
    Rules,
    Verdict,
    compare,
)
from pagella.scorers.instructions.sentences import ITALIAN_ABBREVIATIONS, count_sentences

_PLAIN_QUOTES = str.maketrans("’‘ʼ“”«»", '\'\'\'""""')
_ACCENT = re.compile("[\u0300-\u036f]")
_LIST_NUMBER = re.compile(r"^[^\w\n]*\d+\.(?=\**[ \t])", re.MULTILINE)
_WORDLESS = re.compile(r"(?<!\S)[^\w\s.!?]++(?!\S)")  # such as an emoji, which is no sentence
# A stop that follows a single letter, and yet ends a sentence: `Serie A. Il Bari`, `753 a.C. Poi`.
_LETTER_AT_END = re.compile(
    r"(?:(?<=\w [A-Z])|(?<=\b[ad]\.C))\."
    r"(?=\s+(?:Il|I|Gli|Un[ao]?|In|Nel\w*|Quest\w|Ma|Poi|È|L[aeo](?= [a-z]))\s)"
)
_PROSE_COMMA = re.compile(r"(?<!\d),|,(?!\d)")


class ItalianRules(Rules):
    fixed_answers = ("La mia risposta è sì.", "La mia risposta è no.", "La mia risposta è forse.")

    @staticmethod
    def fold(text: str) -> str:
        """Make texts equal that differ only in case, or in the shape of apostrophes and quotes."""
        return unicodedata.normalize("NFC", text).translate(_PLAIN_QUOTES).lower()

    def count_keyword(self, text: str, keyword: str) -> int:
        return len(re.findall(_whole_word(self.fold(keyword)), self.fold(text)))

    def has_word(self, text: str, word: str) -> bool:
        return self.count_keyword(text, word) > 0

    def starts_with_word(self, paragraph: str, word: str) -> bool:
        return bool(re.match(f"[\"']*{_whole_word(self.fold(word))}", self.fold(paragraph)))

    def allowed_answers(self) -> Sequence[str]:
        """Add the English answers where a translated prompt has kept them."""
        english = [answer for answer in Rules.fixed_answers if answer[:-1] in self.prompt]
        return [*self.fixed_answers, *english]

    def letter_frequency(
        self, text: str, letter: Letter, let_relation: Relation, let_frequency: Count
    ) -> Verdict:
        verdict = super().letter_frequency(text, letter, let_relation, let_frequency)
        if not letter.isascii():
            return verdict
        unaccented = _ACCENT.sub("", unicodedata.normalize("NFD", text))
        other = super().letter_frequency(unaccented, letter, let_relation, let_frequency)
        return _doubted_by(verdict, other, "accented letters counted too")

    def number_words(self, text: str, relation: Relation, num_words: Count) -> Verdict:
        verdict = super().number_words(text, relation, num_words)
        by_spaces = sum(bool(WORD.search(word)) for word in text.split())
        other = compare(by_spaces, relation, num_words, "words")
        return _doubted_by(verdict, other, f"words were split only at spaces ({by_spaces:,})")

    def number_sentences(self, text: str, relation: Relation, num_sentences: Count) -> Verdict:
        prose = _LIST_NUMBER.sub("", text).translate(_PLAIN_QUOTES).replace("…", "...")
        prose = _WORDLESS.sub("", _LETTER_AT_END.sub("!", prose))
        count = count_sentences(prose, ITALIAN_ABBREVIATIONS)
        lines = filter(WORD.search, prose.splitlines())
        by_lines = sum(count_sentences(line, ITALIAN_ABBREVIATIONS) for line in lines)
        verdict, other = (
            compare(n, relation, num_sentences, "sentences") for n in (count, by_lines)
        )
        return _doubted_by(verdict, other, f"every line ended a sentence ({by_lines:,})")

    def capital_word_frequency(
        self, text: str, capital_relation: Relation, capital_frequency: Count
    ) -> Verdict:
        # È, A and the L of L'Italia are capitals only because they open a sentence.
        words = [word for word in COMPOUND_WORD.findall(text) if sum(map(str.isalpha, word)) > 1]
        return super().capital_word_frequency(" ".join(words), capital_relation, capital_frequency)

    def quotation(self, text: str) -> Verdict:
        other = super().quotation(text.translate(_PLAIN_QUOTES))
        return _doubted_by(super().quotation(text), other, "«» and “” counted as quotes")

    def no_comma(self, text: str) -> Verdict:
        other = Verdict(not _PROSE_COMMA.search(text), "")
        return _doubted_by(super().no_comma(text), other, "a decimal comma were allowed")


def _whole_word(word: str) -> str:
    """Make a pattern that finds `arte` in `l'arte` but not in `parte`, and `l'` in `l'arte`."""
    start = r"(?<![^\W_])" if word[0].isalnum() else ""
    end = r"(?![^\W_])" if word[-1].isalnum() else ""
    return start + re.escape(word) + end


def _doubted_by(verdict: Verdict, other: Verdict, condition: str) -> Verdict:
    """Mark a verdict as doubtful where another fair rule gives the opposite one."""
    if verdict.followed == other.followed:
        return verdict
    outcome = "pass" if other.followed else "fail"
    return verdict._replace(doubt=f"it would {outcome} if {condition}")
