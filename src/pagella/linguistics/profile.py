"""The linguistic profile of Profiling-UD (Brunato et al. 2020), under that tool's feature names.

A word is a syntactic word, so `della` is two. Distributions and percentages run from 0 to 100, and
a zero denominator gives 0. A relation matches exactly, so `aux` is not `aux:pass`.

    n_tokens, tokens_per_sent    with punctuation, which char_per_tok leaves out
    ttr_*_chunks_N               types over tokens in the first N words, with case and without
                                 punctuation; undefined for a shorter text
    lexical_density              content words over words without punctuation, from 0 to 1
    upos_dist_*, dep_dist_*      over all words; relations keep their subtypes
    verbs_*_dist_*, aux_*_dist_* over the words that have the feature; persons over finite forms
    verbal_head_per_sent         clause heads, which are verbs and copular predicates
    verbal_root_perc             sentences whose root is a verb, an auxiliary or such a predicate
    avg_verb_edges               a verb's children other than `aux` and punctuation
    avg_max_depth                edges from the root to the deepest word that is not punctuation
    *_links_len                  from a word to its head, without the root and punctuation
    prep_dist_*                  chains of `nmod` words that have a `case` child
    subj_pre, obj_post           before or after their head
    subordinate_pre, _post       before or after the sentence's root
    subordinate_dist_*           chains of subordinate clause heads

A chain runs from a topmost member down to a lowest, each being the head of the next. One longer
than 5, or a verb with over 6 children, counts in means and denominators but has no column.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence

from pagella.linguistics.properties import PROPERTIES, clause_heads, subordinates
from pagella.linguistics.trees import UPOS, Tree, Word

Features = dict[str, float | None]
Trees = Sequence[Tree]

_CONTENT = ("ADJ", "ADV", "NOUN", "PROPN", "VERB")
_RELATIONS = """acl advcl advmod amod appos aux case cc ccomp clf compound conj cop csubj dep det
    discourse dislocated expl fixed flat goeswith iobj list mark nmod nsubj nummod obj obl orphan
    parataxis punct reparandum root vocative xcomp"""
# Each inflection's name in the profile and in FEATS, and the values that Italian has.
_INFLECTIONS = (
    ("mood", "Mood", ("Cnd", "Imp", "Ind", "Sub")),
    ("tense", "Tense", ("Fut", "Imp", "Past", "Pres")),
    ("form", "VerbForm", ("Fin", "Ger", "Inf", "Part")),
)
_PERSONS = [f"{number}+{person}" for number in ("Plur", "Sing") for person in (1, 2, 3)]


def profiles(texts: Sequence[Trees]) -> list[Features]:
    """Profile several texts under the same feature names. A label that a text lacks is 0 in it."""
    rows = [features(trees) for trees in texts]
    families: dict[str, set[str]] = {}
    for name in dict.fromkeys(name for row in rows for name in row):
        families.setdefault(name.partition("_dist_")[0], set()).add(name)
    names = [name for family in families.values() for name in sorted(family)]
    return [{name: row.get(name, 0.0) for name in names} for row in rows]


def features(trees: Trees) -> Features:
    """Compute every feature of a document, or of one sentence."""
    words = [word for tree in trees for word in tree.words]
    return {
        "n_sentences": len(trees),
        **{name: counter.count(*trees) for name, counter in PROPERTIES.items()},
        "tokens_per_sent": _ratio(len(words), len(trees)),
        **_vocabulary([word for word in words if word.upos != "PUNCT"]),
        **_label_distribution("upos_dist", [word.upos for word in words], UPOS),
        **_inflection("verbs", [word for word in words if word.upos == "VERB"]),
        **_inflection("aux", [word for word in words if word.upos == "AUX"]),
        **_predicates(trees),
        **_tree_shape(trees),
        **_prepositional_chains(trees),
        **_word_order(trees, "subj"),
        **_word_order(trees, "obj"),
        **_label_distribution("dep_dist", [word.relation for word in words], _RELATIONS.split()),
        **_subordination(trees),
    }


def _vocabulary(words: Sequence[Word]) -> Features:
    features: Features = {"char_per_tok": _mean([len(word.form) for word in words])}
    for unit in ("form", "lemma"):
        for size in (100, 200):
            types = {getattr(word, unit) for word in words[:size]}
            ratio = len(types) / size if len(words) >= size else None
            features[f"ttr_{unit}_chunks_{size}"] = ratio
    return features | {"lexical_density": _mean([word.upos in _CONTENT for word in words])}


def _inflection(prefix: str, verbs: Sequence[Word]) -> Features:
    features: Features = {}
    for name, feature, standard in _INFLECTIONS:
        values = [value for verb in verbs if (value := verb.feature(feature))]
        features |= _label_distribution(f"{prefix}_{name}_dist", values, standard)
    persons = [
        f"{verb.feature('Number') or ''}+{verb.feature('Person') or ''}"
        for verb in verbs
        if verb.feature("VerbForm") == "Fin"
    ]
    return features | _label_distribution(f"{prefix}_num_pers_dist", persons, _PERSONS)


def _predicates(trees: Trees) -> Features:
    heads = sum(len(clause_heads(tree)) for tree in trees)
    edges = []
    for tree in trees:
        arguments = Counter(w.head for w in tree.words if w.upos != "PUNCT" and w.relation != "aux")
        edges += [arguments[word.id] for word in tree.words if word.upos == "VERB"]
    return {
        "verbal_head_per_sent": _ratio(heads, len(trees)),
        "verbal_root_perc": _percentage([_has_principal_clause(tree) for tree in trees]),
        "avg_token_per_clause": _ratio(sum(len(tree.words) for tree in trees), heads),
        "avg_verb_edges": _mean(edges),
        **_size_distribution("verb_edges_dist", edges, range(7)),
    }


def _tree_shape(trees: Trees) -> Features:
    links = [
        [abs(word.id - word.head) for word in tree.words if word.head and word.upos != "PUNCT"]
        for tree in trees
    ]
    longest = [max(lengths, default=0) for lengths in links]
    return {
        "avg_max_depth": _mean([_depth(tree) for tree in trees]),
        "avg_links_len": _mean([length for lengths in links for length in lengths]),
        "max_links_len": max(longest, default=0),
        "avg_max_links_len": _mean(longest),
    }


def _depth(tree: Tree) -> int:
    depths = {0: -1}
    for word in tree.top_down():
        depths[word.id] = depths[word.head] + 1
    return max((depths[word.id] for word in tree.words if word.upos != "PUNCT"), default=0)


def _prepositional_chains(trees: Trees) -> Features:
    def complements(tree: Tree) -> list[Word]:
        with_case = {word.head for word in tree.words if word.relation == "case"}
        return [word for word in tree.words if word.relation == "nmod" and word.id in with_case]

    chains = _chain_lengths(trees, complements)
    return {
        "n_prepositional_chains": len(chains),
        "avg_prepositional_chain_len": _mean(chains),
        **_size_distribution("prep_dist", chains, range(1, 6)),
    }


def _word_order(trees: Trees, name: str) -> Features:
    words = [word for tree in trees for word in PROPERTIES[name].find(tree)]
    return {
        f"{name}_pre": _percentage([word.id < word.head for word in words]),
        f"{name}_post": _percentage([word.id > word.head for word in words]),
    }


def _subordination(trees: Trees) -> Features:
    offsets = []
    for tree in trees:
        root = tree.root()
        offsets += [word.id - root.id for word in subordinates(tree)]
    principals = sum(map(_has_principal_clause, trees))
    chains = _chain_lengths(trees, subordinates)
    return {
        "principal_proposition_dist": _ratio(100 * principals, principals + len(offsets)),
        "subordinate_proposition_dist": _ratio(100 * len(offsets), principals + len(offsets)),
        "subordinate_pre": _percentage([offset < 0 for offset in offsets]),
        "subordinate_post": _percentage([offset > 0 for offset in offsets]),
        "avg_subordinate_chain_len": _mean(chains),
        **_size_distribution("subordinate_dist", chains, range(1, 6)),
    }


def _has_principal_clause(tree: Tree) -> bool:
    root = tree.root()
    return root.upos == "AUX" or root in clause_heads(tree)


def _chain_lengths(trees: Trees, find_members: Callable[[Tree], Iterable[Word]]) -> list[int]:
    """Measure each path from a topmost member down to a lowest one, through members alone."""
    chains = []
    for tree in trees:
        members = set(find_members(tree))
        lengths: dict[int, int] = {}
        for word in tree.top_down():
            if word in members:
                lengths[word.id] = lengths.get(word.head, 0) + 1
        continued = {member.head for member in members}
        chains += [length for word, length in lengths.items() if word not in continued]
    return chains


def _label_distribution(family: str, labels: Sequence[str], standard: Collection[str]) -> Features:
    """Give the percentage of each standard label, and of any other that occurs."""
    counts = Counter(labels)
    return {
        f"{family}_{label}": _ratio(100 * counts[label], len(labels))
        for label in (*standard, *counts)
    }


def _size_distribution(family: str, sizes: Sequence[int], reported: range) -> Features:
    return {f"{family}_{size}": _ratio(100 * sizes.count(size), len(sizes)) for size in reported}


def _percentage(holds: Sequence[bool]) -> float:
    return _ratio(100 * sum(holds), len(holds))


def _mean(values: Sequence[int]) -> float:
    return _ratio(sum(values), len(values))


def _ratio(part: int, whole: int) -> float:
    return part / whole if whole else 0.0
