"""Whether a masked model's sub-tokens tell the words of a label's classes apart."""

from collections.abc import Callable, Iterable, Iterator
from itertools import combinations, product

from pagella.core.errors import InputError
from pagella.task.labels import Label, all_words

Spell = Callable[[str], tuple[str, ...]]
_BARE_SPACES = {"▁", "Ġ"}  # of SentencePiece and byte-level BPE, where a rare word may start so


def needs_whole_words(labels: list[Label], spell: Spell) -> bool:
    """Whether first sub-tokens will not do. Words that are alike to the end are refused."""
    for fault in spelling_faults(labels, spell, whole=True):
        raise InputError(f"{fault}: choose other words with --label.")
    return any(spelling_faults(labels, spell, whole=False))


def spelling_faults(labels: Iterable[Label], spell: Spell, whole: bool) -> Iterator[str]:
    for label in labels:
        read = {word: spell(word)[: None if whole else 1] for word in all_words([label])}
        for word, parts in read.items():
            if _BARE_SPACES.issuperset(parts):
                yield f"The model reads {word!r} as {' '.join(parts)}, a bare space"
        for ours, theirs in combinations(label.words.values(), 2):
            for one, other in product(ours, theirs):
                if read[one] == read[other]:
                    shared = "all their sub-tokens" if whole else "their first sub-token"
                    spelt = " ".join(read[one])
                    yield f"{one!r} and {other!r} share {shared}, {spelt}, so they always tie"
