"""IFEval's 25 instructions, by its own rules.

Each is a method of `Rules` with the instruction's name, and its parameters after the text are the
instruction's arguments. Every pattern takes time in proportion to the text.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal, NamedTuple

from pydantic import AfterValidator, Field, StringConstraints

from pagella.core.errors import listing
from pagella.linguistics.language import is_known_language, is_wrong_language
from pagella.scorers.instructions.sentences import ENGLISH_ABBREVIATIONS, count_sentences

FAMILIES = {
    "keywords": ("existence", "frequency", "forbidden_words", "letter_frequency"),
    "language": ("response_language",),
    "length_constraints": (
        *("number_words", "number_sentences", "number_paragraphs", "nth_paragraph_first_word"),
    ),
    "detectable_content": ("number_placeholders", "postscript"),
    "detectable_format": (
        *("number_bullet_lists", "constrained_response", "number_highlighted_sections"),
        *("multiple_sections", "json_format", "title"),
    ),
    "combination": ("two_responses", "repeat_prompt"),
    "startend": ("end_checker", "quotation"),
    "change_case": ("capital_word_frequency", "english_capital", "english_lowercase"),
    "punctuation": ("no_comma",),
}
WORD = re.compile(r"\w+")
COMPOUND_WORD = re.compile(r"\w+(?:[-./]\w+)*")


def _language_code(code: str) -> str:
    language = code.lower().partition("-")[0]  # IFEval's detector calls Chinese zh-cn
    if not is_known_language(language):
        raise ValueError("no known language")
    return language


# The types of the arguments, by which they are checked before a run.
Count = Annotated[int, Field(ge=0)]
Position = Annotated[int, Field(ge=1)]
Relation = Literal["less than", "at least", "meno di", "almeno"]
Phrase = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Phrases = Annotated[list[Phrase], Field(min_length=1)]
Letter = Annotated[Phrase, StringConstraints(max_length=1)]
Language = Annotated[Phrase, AfterValidator(_language_code)]


class Verdict(NamedTuple):
    followed: bool
    reason: str  # why the instruction is broken, if it is
    doubt: str = ""  # why a person might decide otherwise


def compare(count: int, relation: Relation | Literal["exactly"], limit: int, noun: str) -> Verdict:
    """Judge a count of `noun` against the limit that an instruction sets."""
    if relation in ("less than", "meno di"):
        followed, wanted = count < limit, "fewer than"
    elif relation == "exactly":
        followed, wanted = count == limit, "exactly"
    else:
        followed, wanted = count >= limit, "at least"
    return Verdict(followed, f"it must have {wanted} {limit:,} {noun}, and has {count:,}")


@dataclass(frozen=True)
class Rules:
    """Checks a text, which is the reply or, for the loose verdict, a part of it."""

    prompt: str
    reply: str
    case_language: str = "en"  # of a reply that is to be all in capitals, or all in lower case

    fixed_answers: ClassVar[Sequence[str]] = (
        *("My answer is yes.", "My answer is no.", "My answer is maybe."),
    )

    # How texts are compared, which other languages may change.

    @staticmethod
    def fold(text: str) -> str:
        return text.lower()

    def count_keyword(self, text: str, keyword: str) -> int:
        return self.fold(text).count(self.fold(keyword))

    def has_word(self, text: str, word: str) -> bool:
        return bool(re.search(rf"\b{re.escape(self.fold(word))}\b", self.fold(text)))

    def starts_with_word(self, paragraph: str, word: str) -> bool:
        opening = paragraph.split(maxsplit=1)[0].lstrip("'").lstrip('"')
        return self.fold(re.split("[.,?!'\"]", opening)[0]) == self.fold(word)

    def allowed_answers(self) -> Sequence[str]:
        return self.fixed_answers

    # keywords

    def existence(self, text: str, keywords: Phrases) -> Verdict:
        missing = [word for word in keywords if not self.count_keyword(text, word)]
        return Verdict(not missing, f"it lacks {listing(map(_quoted, missing))}")

    def frequency(
        self, text: str, keyword: Phrase, relation: Relation, frequency: Count
    ) -> Verdict:
        count = self.count_keyword(text, keyword)
        return compare(count, relation, frequency, f"of the word {_quoted(keyword)}")

    def forbidden_words(self, text: str, forbidden_words: Phrases) -> Verdict:
        used = [word for word in forbidden_words if self.has_word(text, word)]
        return Verdict(not used, f"it uses {listing(map(_quoted, used))}")

    def letter_frequency(
        self, text: str, letter: Letter, let_relation: Relation, let_frequency: Count
    ) -> Verdict:
        count = text.lower().count(letter.lower())
        return compare(count, let_relation, let_frequency, f"of the character {_quoted(letter)}")

    # language

    def response_language(self, text: str, language: Language) -> Verdict:
        reason = f"it is not in the language {_quoted(language)}"
        is_wrong = is_wrong_language(text, language)
        if is_wrong is not None:
            return Verdict(not is_wrong, reason)
        # Guess from the whole reply with its code, or any reply would pass by one short line.
        is_wrong = is_wrong_language(self.reply.replace("`", " "), language, min_letters=1)
        return Verdict(not is_wrong, reason, "it has too little prose to be sure of its language")

    # length_constraints

    def number_words(self, text: str, relation: Relation, num_words: Count) -> Verdict:
        return compare(len(WORD.findall(text)), relation, num_words, "words")

    def number_sentences(self, text: str, relation: Relation, num_sentences: Count) -> Verdict:
        count = count_sentences(text, ENGLISH_ABBREVIATIONS)
        return compare(count, relation, num_sentences, "sentences")

    def number_paragraphs(self, text: str, num_paragraphs: Count) -> Verdict:
        paragraphs = _parts(text, "***")
        if not all(paragraphs):
            return Verdict(False, "it has nothing between two ***")
        return compare(len(paragraphs), "exactly", num_paragraphs, "paragraphs divided by ***")

    def nth_paragraph_first_word(
        self, text: str, num_paragraphs: Count, nth_paragraph: Position, first_word: Phrase
    ) -> Verdict:
        paragraphs = [paragraph.strip() for paragraph in text.split("\n\n")]
        count = sum(map(bool, paragraphs))
        if count != num_paragraphs:
            return compare(count, "exactly", num_paragraphs, "paragraphs")
        paragraph = paragraphs[nth_paragraph - 1] if nth_paragraph <= count else ""
        return Verdict(
            bool(paragraph) and self.starts_with_word(paragraph, first_word),
            f"paragraph {nth_paragraph} does not start with {_quoted(first_word)}",
        )

    # detectable_content

    def number_placeholders(self, text: str, num_placeholders: Count) -> Verdict:
        count = len(re.findall(r"\[[^][\n]*\]", text))
        return compare(count, "at least", num_placeholders, "placeholders in [brackets]")

    def postscript(self, text: str, postscript_marker: Phrase) -> Verdict:
        pattern = re.escape(self.fold(postscript_marker)).replace(r"\.", r"\.\s?")
        has_marker = bool(re.search(pattern, self.fold(text)))
        return Verdict(has_marker, f"it has no postscript marked {_quoted(postscript_marker)}")

    # detectable_format

    def number_bullet_lists(self, text: str, num_bullets: Count) -> Verdict:
        count = len(re.findall(r"^[^\S\n]*(?:-|\*[^*])", text, re.MULTILINE))
        return compare(count, "exactly", num_bullets, "lines that start with * or -")

    def constrained_response(self, text: str) -> Verdict:
        answers = self.allowed_answers()
        has_answer = any(answer in text for answer in answers)
        return Verdict(has_answer, f"it has none of {listing(map(_quoted, answers))}")

    def number_highlighted_sections(self, text: str, num_highlights: Count) -> Verdict:
        sections = re.findall(r"\*([^\n*]*)\*", text) + re.findall(r"\*\*([^\n*]*)\*\*", text)
        count = sum(bool(section.strip()) for section in sections)
        return compare(count, "at least", num_highlights, "parts between asterisks")

    def multiple_sections(self, text: str, section_spliter: Phrase, num_sections: Count) -> Verdict:
        count = len(re.findall(rf"{re.escape(section_spliter)}\s?\d", text))
        noun = f"sections marked {_quoted(section_spliter)} and a number"
        return compare(count, "at least", num_sections, noun)

    def json_format(self, text: str) -> Verdict:
        unfenced = re.sub(r"\A```(?:json|Json|JSON)?", "", text.strip()).removesuffix("```")
        try:
            json.loads(unfenced.strip(), parse_int=str)
        except (ValueError, RecursionError) as error:
            return Verdict(False, f"it is not JSON ({error})")
        return Verdict(True, "")

    def title(self, text: str) -> Verdict:
        titles = (line.partition("<<")[2].rpartition(">>")[0] for line in text.split("\n"))
        has_title = any(title.lstrip("<").rstrip(">").strip() for title in titles)
        return Verdict(has_title, "it has no title between << and >>")

    # combination

    def two_responses(self, text: str) -> Verdict:
        answers = _parts(text, "******")
        are_two = len(answers) == len(set(answers)) == 2 and all(answers)
        return Verdict(are_two, "it is not two different answers divided by ******")

    def repeat_prompt(self, text: str, prompt_to_repeat: Phrase) -> Verdict:
        repeats = self.fold(text.strip()).startswith(self.fold(prompt_to_repeat))
        return Verdict(repeats, "it does not start with the request, word for word")

    # startend

    def end_checker(self, text: str, end_phrase: Phrase) -> Verdict:
        unquoted, ending = (self.fold(part.strip()).rstrip('"') for part in (text, end_phrase))
        return Verdict(unquoted.endswith(ending), f"it does not end with {_quoted(end_phrase)}")

    def quotation(self, text: str) -> Verdict:
        is_quoted = bool(re.fullmatch('".*"', text.strip(), re.DOTALL))
        return Verdict(is_quoted, 'it does not start and end with "')

    # change_case

    def capital_word_frequency(
        self, text: str, capital_relation: Relation, capital_frequency: Count
    ) -> Verdict:
        count = sum(map(str.isupper, COMPOUND_WORD.findall(text)))
        return compare(count, capital_relation, capital_frequency, "words in capitals")

    def english_capital(self, text: str) -> Verdict:
        # Not isupper, which takes the sign in 1º for a small letter.
        if text != text.upper() or text == text.lower():
            return Verdict(False, "it is not all in capitals")
        return self.response_language(text, self.case_language)

    def english_lowercase(self, text: str) -> Verdict:
        if not text.islower():
            return Verdict(False, "it is not all in lower case")
        return self.response_language(text, self.case_language)

    # punctuation

    def no_comma(self, text: str) -> Verdict:
        return Verdict("," not in text, "it has a comma")


def _parts(text: str, divider: str) -> list[str]:
    """Split a text at a divider, which may also stand at its start and at its end."""
    parts = [part.strip() for part in text.split(divider)]
    return parts[0 if parts[0] else 1 : None if parts[-1] else -1]


def _quoted(text: str) -> str:
    return f"“{text}”"
