"""Check that a masked model's sub-tokens tell the words of a label's classes apart."""

from collections.abc import Callable, Iterable, Iterator
from itertools import combinations, product

from pagella.core.errors import InputError
from pagella.task.labels import Label, all_words

Tokenize = Callable[[str], tuple[str, ...]]
_BARE_SPACES = {"▁", "Ġ"}  # of SentencePiece and byte-level BPE, where a rare word may start so


def needs_whole_words(labels: list[Label], tokenize: Tokenize) -> bool:
    """Whether first sub-tokens cannot tell the classes apart. Refuse words if no tokens can."""
    for fault in spelling_faults(labels, tokenize, whole=True):
        raise InputError(f"{fault}: choose other words with --label.")
    return any(spelling_faults(labels, tokenize, whole=False))


def spelling_faults(labels: Iterable[Label], tokenize: Tokenize, whole: bool) -> Iterator[str]:
    """Describe the words that cannot be scored, by their first sub-token or by the whole word."""
    shared = "all their sub-tokens" if whole else "their first sub-token"
    for label in labels:
        tokens = {word: tokenize(word)[: None if whole else 1] for word in all_words([label])}
        for word, parts in tokens.items():
            if _BARE_SPACES.issuperset(parts):
                yield f"The model reads {word!r} as {' '.join(parts)}, a bare space"
        for words, other_words in combinations(label.words.values(), 2):
            for one, other in product(words, other_words):
                if tokens[one] == tokens[other]:
                    text = " ".join(tokens[one])
                    yield f"{one!r} and {other!r} share {shared}, {text}, so they always tie"
