"""Compare an answer in words with the gold, which may stand in a whole sentence."""

import re
import unicodedata

from pagella.italian import prose
from pagella.italian.numbers import find_numbers

_TOKEN = re.compile(r"-?[0-9]+(?:[.,:/][0-9]+)*|[^\W_]+'?(?:[-+](?![\w-]))?|[<>=≤≥/]")
# Here the apostrophe marks a dropped syllable, so `pò` and `dà` are other spellings.
_TRUNCATED = {"po'", "mo'", "be'", "da'", "di'", "fa'", "sta'", "va'", "to'", "ca'"}
_ARTICLE = re.compile(r"il|l[oae']|i|gli|un[oa']?")
_PREPOSITION = re.compile(r"di|a|da|in|su|ogni|(?:de|a|da|ne|su)(?:l|ll[oae']|i|gli)")
_SHORT_WORD = re.compile("[a-zàèéìòù]{1,3}")  # `che`, `la` and `se` fill any sentence
_CLAUSE_END = re.compile(r"[,;:](?=\s)|[()]|\b(?:ma|bensì|però|ed?)\b(?!')", re.I)
# In a clause where `#` stands for the gold.
_NOT_ASSERTED = re.compile(
    r"\b(?:non|né|mai|not?|nessun\w?|o|oppure|or|fals[oa]|sbagliat[oa]|errat[oa]|qual[e']? ?è)\b|/"
    rf"|.{prose.EXPLANATION.pattern}.*#|\b(?:di|de\w{{1,3}}|d')\W*#\W*(?:è|sono)\b",
    re.I,
)
_QUALIFIER = re.compile(
    r"\b(?:quasi|poco|senza|tranne|oltre|(?:più|meno)(?: (?:\w+ )?(?:che|d\w+))?|(?<=, )che [^,]*)"
    r"\W*\Z|\w-\Z",
    re.I,
)
_AFTERTHOUGHT = re.compile(
    r"[^,;(]*[,;(] *(?:ma )?(?:o|oppure|or|forse|qui|oggi|in realtà)\b| e mezz[oa]\b|-\w", re.I
)
_IGNORED = re.compile(r"\b(?:di solito|in genere)\b|(?<=[0-9])[:.]00\b", re.I)
_NEXT_ITEM = re.compile(
    r'[ "]*(?:[,;]|ed?\b) +(?:(?:a|il|l[oa]|un[oa]?) )?([^,;]+?)(?:[,;]| ed? |\Z)'
)
_PREVIOUS_ITEM = re.compile(r"([^,;]+)(?:[,;]| ed?) +(?!ma )(?:\w{1,3} |\w+')?\Z")


def same_words(answer: str, gold: str, *, spelling: bool = False) -> bool:
    """Whether `answer` is the gold, alone or plainly asserted in a sentence.

    Case, punctuation and the way an accent is typed are ignored; a missing accent is a mistake,
    and so is `pò` for `po'`. With `spelling`, every accent and apostrophe must be the gold's own.
    """
    answer, gold = _clean(answer), _clean(gold)
    tokens, gold_tokens = list(_TOKEN.finditer(answer)), _TOKEN.findall(gold)
    words = [_normalise(token[0], spelling) for token in tokens]
    gold_words = [_normalise(token, spelling) for token in gold_tokens]
    if not gold_words:
        return False
    # `La talpa` may be given as `talpa`, `nel 1881` as `1881` and `minore della` as `minore`.
    first, *rest = gold_words
    needs_object = bool(rest and _PREPOSITION.fullmatch(rest[-1]))
    leads_name = rest and _PREPOSITION.fullmatch(first) and not gold_tokens[1].islower()
    has_article = rest and _ARTICLE.fullmatch(first)
    forms = [gold_words, rest] if has_article or leads_name else [gold_words]
    if words in forms or (needs_object and words == gold_words[:-1]) or _same_value(answer, gold):
        return True
    spans = (
        (tokens[index].start(), tokens[index + len(form) - 1].end())
        for form in (forms if has_article else forms[:1])
        for index in range(len(words))
        if words[index : index + len(form)] == form
        and (form is gold_words or not _ARTICLE.fullmatch(words[index - 1]))  # `il zaino`
        and (not needs_object or words[index - 1] in ("e\u0300", "sono", "era", "risulta"))
    )
    return any(_is_asserted(answer, *span) for span in spans)


def _clean(text: str) -> str:
    return _IGNORED.sub("", unicodedata.normalize("NFC", prose.blank_markup(text)))


def _normalise(token: str, spelling: bool) -> str:
    """Lower the case, and write `é`, `è` and `e'` all as `e` with a combining grave."""
    token = unicodedata.normalize("NFD", token.lower())
    if spelling or token in _TRUNCATED:
        return token
    return re.sub(r"\u0301|(?<=[aeiou])'", "\u0300", token)


def _same_value(answer: str, gold: str) -> bool:
    """Whether both are the same number and nothing else, as `dodici` and `12` are."""
    values = [
        (number.value, number.percent)
        for text in (answer.strip(), gold.strip())
        for number in find_numbers(text)
        if (number.start, number.end) == (0, len(text)) and not number.homograph
    ]
    return len(values) == 2 and values[0] == values[1]


def _is_asserted(sentence: str, start: int, end: int) -> bool:
    """Whether `start:end` is not denied, supposed, qualified, part of a reason or one of a list."""
    before, words = prose.line_before(sentence, start), sentence[start:end]
    after = sentence[end : end + prose.WINDOW]
    clause = f"{prose.clause_before(sentence, start)}#{_CLAUSE_END.split(after)[0]}"
    is_short = _SHORT_WORD.fullmatch(words if before.strip() else words.lower())
    return not (
        _NOT_ASSERTED.search(clause)
        or prose.is_denied(sentence, start)
        or prose.is_hypothetical(sentence, start, end)
        or _QUALIFIER.search(before)
        or _AFTERTHOUGHT.match(after)
        or (is_short and re.search(r"#.*\w", clause))
        or _is_listed(before, words, after)
    )


def _is_listed(before: str, words: str, after: str) -> bool:
    """Whether a like item stands beside `words`, as in `a Roma, a Milano` or `alle 18 e 30`."""
    length = len(words.split())
    previous, following = _PREVIOUS_ITEM.search(before), _NEXT_ITEM.match(after)
    items = [previous[1].split()[-length:]] if previous else []
    items += [following[1].split()] if following else []
    # A capital that opens the sentence does not show a name.
    classes = {_word_class(words), _word_class(words if before.strip() else words.lower())}
    if re.findall(r"[,;]|\bed?\b", before + after) == [","] and len((before + after).split()) > 3:
        classes.discard("word")  # one comma in a longer sentence only parts its clauses
    return any(len(item) <= length and _word_class(" ".join(item)) in classes for item in items)


def _word_class(words: str) -> str:
    if re.search("[0-9]", words):
        return "number"
    return "name" if re.search(r"\b[A-Z]\w*\W*\Z", words) else "word"
