"""The eight properties: how each is counted, as Profiling-UD does, and how it is asked for."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from pagella.linguistics.trees import Tree, Word


def tagged(upos: str) -> Callable[[Tree], list[Word]]:
    return lambda tree: [word for word in tree.words if word.upos == upos]


def attached(relation: str) -> Callable[[Tree], list[Word]]:
    """Find words whose relation contains this: `nsubj:pass` is a subject, `iobj` an object."""
    return lambda tree: [word for word in tree.words if relation in word.relation]


def clause_heads(tree: Tree) -> list[Word]:
    """Find the verbs and the copular predicates."""
    with_copula = {word.head for word in tree.words if word.relation == "cop"}
    return [
        word
        for word in tree.words
        if word.upos == "VERB"
        or (word.upos in ("ADJ", "NOUN", "PRON", "ADV") and word.id in with_copula)
    ]


def subordinates(tree: Tree) -> list[Word]:
    return [
        word
        for word in clause_heads(tree)
        if word.relation not in ("cop", "conj", "root")
        and not (word.upos == "VERB" and word.relation in ("parataxis", "amod"))
    ]


@dataclass(frozen=True)
class Property:
    find: Callable[[Tree], Iterable[Word]]
    values: tuple[int, ...]
    singular: str
    plural: str
    mentions: str  # a pattern for what a reply may call it
    how_many: str = "Quanti"

    def count(self, *trees: Tree) -> int:
        return sum(1 for tree in trees for _ in self.find(tree))

    def request(self, value: int) -> str:
        name = self.singular if value == 1 else self.plural
        return f"Genera una frase di senso compiuto che contenga {value} {name}."

    def question(self, sentence: str) -> str:
        return (
            f"{self.how_many} {self.plural} ci sono nella seguente frase: '{sentence}'? "
            "Non fornire spiegazioni."
        )


PROPERTIES = {
    "n_tokens": Property(
        lambda tree: tree.words, (5, 10, 15, 20, 30), "token", "token", "tokens?|parol[ae]|words?"
    ),
    "NOUN": Property(
        tagged("NOUN"), (0, 1, 2, 4, 7), "sostantivo", "sostantivi", "sostantiv[oi]|nom[ei]|nouns?"
    ),
    "VERB": Property(
        tagged("VERB"), (0, 1, 3, 5, 7), "verbo", "verbi", "verb[ois]?|form[ae] verbal[ei]"
    ),
    "ADJ": Property(
        tagged("ADJ"), (0, 1, 2, 4, 6), "aggettivo", "aggettivi", "aggettiv[oi]|adjectives?"
    ),
    "ADV": Property(tagged("ADV"), (0, 1, 2, 4, 6), "avverbio", "avverbi", "avverbio?|adverbs?"),
    "subj": Property(
        attached("subj"), (0, 1, 2, 3, 4), "soggetto", "soggetti", "soggett[oi]|subjects?"
    ),
    "obj": Property(
        attached("obj"),
        (0, 1, 2, 3, 5),
        "complemento oggetto",
        "complementi oggetto",
        "complement[oi](?: oggett[oi])?|oggett[oi]|objects?",
    ),
    "subord": Property(
        subordinates,
        (0, 1, 2, 4, 6),
        "subordinata",
        "subordinate",
        "(?:(?:proposizion[ei]|fras[ei]|clausol[ae]) )?subordinat[ae]",
        how_many="Quante",
    ),
}
