"""Every expected value here is worked out from the feature's definition, on the trees shown."""

import json

import pytest

from pagella.api.profiling import profile_rows
from pagella.linguistics.profile import features, profiles
from pagella.linguistics.properties import PROPERTIES
from pagella.linguistics.trees import Tree, Word, read_conllu


def tree(rows):
    """From lines of `form lemma UPOS head relation [feats]`."""
    words = []
    for number, row in enumerate(rows.strip().splitlines(), 1):
        form, lemma, upos, head, relation, *feats = row.split()
        words.append(Word(number, form, lemma, upos, "".join(feats) or "_", int(head), relation))
    return Tree(tuple(words), "")


# Se piove, Anna gli ha detto che è felice di restare.
SUBORDINATES = tree("""
    Se se SCONJ 2 mark
    piove piovere VERB 7 advcl Mood=Ind|Number=Sing|Person=3|Tense=Pres|VerbForm=Fin
    , , PUNCT 2 punct
    Anna Anna PROPN 7 nsubj
    gli gli PRON 7 iobj
    ha avere AUX 7 aux Mood=Ind|Number=Sing|Person=3|Tense=Pres|VerbForm=Fin
    detto dire VERB 0 root Number=Sing|Tense=Past|VerbForm=Part
    che che SCONJ 10 mark
    è essere AUX 10 cop Mood=Ind|Number=Sing|Person=3|Tense=Pres|VerbForm=Fin
    felice felice ADJ 7 ccomp
    di di ADP 12 mark
    restare restare VERB 10 advcl VerbForm=Inf
    . . PUNCT 7 punct
""")
# Fossero state aperte le porte di legno di noce di Sorrento con intagli!
OPENED = tree("""
    Fossero essere AUX 3 aux Mood=Sub|Number=Plur|Person=3|Tense=Imp|VerbForm=Fin
    state essere AUX 3 aux:pass Number=Plur|Tense=Past|VerbForm=Part
    aperte aprire VERB 0 root Number=Plur|Tense=Past|VerbForm=Part
    le il DET 5 det
    porte porta NOUN 3 nsubj:pass
    di di ADP 7 case
    legno legno NOUN 5 nmod
    di di ADP 9 case
    noce noce NOUN 7 nmod
    di di ADP 11 case
    Sorrento Sorrento PROPN 9 nmod
    con con ADP 13 case
    intagli intaglio NOUN 7 nmod
    ! ! PUNCT 3 punct
""")
# Mangiate mele!
EAT = tree("""
    Mangiate mangiare VERB 0 root Mood=Imp|Number=Plur|Person=2|Tense=Pres|VerbForm=Fin
    mele mela NOUN 1 obj
    ! ! PUNCT 1 punct
""")
# Molto bene.
WELL = tree("""
    Molto molto ADV 2 advmod
    bene bene ADV 0 root
    . . PUNCT 2 punct
""")

# 33 words, 28 without punctuation; 5 verbs, 4 auxiliaries; 6 clause heads.
EXPECTED = {
    "n_sentences": 4,
    "n_tokens": 33,
    "tokens_per_sent": 33 / 4,
    "NOUN": 5,
    "VERB": 5,
    "ADJ": 1,
    "ADV": 2,
    "subj": 2,
    "obj": 2,
    "subord": 3,
    "char_per_tok": (40 + 58 + 12 + 9) / 28,
    "lexical_density": 15 / 28,
    **{f"ttr_{unit}_chunks_{size}": None for unit in ("form", "lemma") for size in (100, 200)},
    **{
        f"upos_dist_{tag}": 100 * count / 33
        for tag, count in {
            "ADJ": 1,
            "ADP": 5,
            "ADV": 2,
            "AUX": 4,
            "DET": 1,
            "NOUN": 5,
            "PRON": 1,
            "PROPN": 2,
            "PUNCT": 5,
            "SCONJ": 2,
            "VERB": 5,
        }.items()
    },
    **{
        f"dep_dist_{relation}": 100 * count / 33
        for relation, count in {
            "advcl": 2,
            "advmod": 1,
            "aux": 2,
            "aux:pass": 1,
            "case": 4,
            "ccomp": 1,
            "cop": 1,
            "det": 1,
            "iobj": 1,
            "mark": 3,
            "nmod": 4,
            "nsubj": 1,
            "nsubj:pass": 1,
            "obj": 1,
            "punct": 5,
            "root": 4,
        }.items()
    },
    "verbs_mood_dist_Ind": 50,
    "verbs_mood_dist_Imp": 50,
    "verbs_tense_dist_Pres": 50,
    "verbs_tense_dist_Past": 50,
    "verbs_form_dist_Fin": 40,
    "verbs_form_dist_Part": 40,
    "verbs_form_dist_Inf": 20,
    "verbs_num_pers_dist_Sing+3": 50,
    "verbs_num_pers_dist_Plur+2": 50,
    "aux_mood_dist_Ind": 200 / 3,
    "aux_mood_dist_Sub": 100 / 3,
    "aux_tense_dist_Pres": 50,
    "aux_tense_dist_Imp": 25,
    "aux_tense_dist_Past": 25,
    "aux_form_dist_Fin": 75,
    "aux_form_dist_Part": 25,
    "aux_num_pers_dist_Sing+3": 200 / 3,
    "aux_num_pers_dist_Plur+3": 100 / 3,
    "verbal_head_per_sent": 6 / 4,
    "avg_token_per_clause": 33 / 6,
    "verbal_root_perc": 75,
    # piove 1, detto 4, restare 1, aperte 2 (state, porte), Mangiate 1
    "avg_verb_edges": 9 / 5,
    "verb_edges_dist_1": 60,
    "verb_edges_dist_2": 20,
    "verb_edges_dist_4": 20,
    "avg_max_depth": (3 + 5 + 1 + 1) / 4,
    "avg_links_len": (21 + 22 + 1 + 1) / 24,
    "max_links_len": 6,
    "avg_max_links_len": (5 + 6 + 1 + 1) / 4,
    # legno > noce > Sorrento, and legno > intagli
    "n_prepositional_chains": 2,
    "avg_prepositional_chain_len": 2.5,
    "prep_dist_2": 50,
    "prep_dist_3": 50,
    "subj_pre": 50,
    "subj_post": 50,
    "obj_pre": 50,
    "obj_post": 50,
    "principal_proposition_dist": 50,
    "subordinate_proposition_dist": 50,
    "subordinate_pre": 100 / 3,
    "subordinate_post": 200 / 3,
    # piove, and felice > restare
    "avg_subordinate_chain_len": 1.5,
    "subordinate_dist_1": 50,
    "subordinate_dist_2": 50,
}


def test_every_feature_of_a_document():
    profile = features([SUBORDINATES, OPENED, EAT, WELL])
    assert profile == pytest.approx(dict.fromkeys(profile, 0) | EXPECTED)


def test_what_comes_first_and_what_is_principal():
    profile = features([SUBORDINATES])
    assert (profile["subj_pre"], profile["obj_pre"], profile["obj_post"]) == (100, 100, 0)
    assert (profile["principal_proposition_dist"], profile["subordinate_proposition_dist"]) == (
        25,
        75,
    )


@pytest.mark.parametrize(
    ("rows", "percentage"),
    [("Sono essere AUX 0 root", 100), ("È essere AUX 2 cop\nbello bello ADJ 0 root", 100),
     ("È essere AUX 2 cop\nRoma Roma PROPN 0 root", 0)],
)  # fmt: skip
def test_which_roots_are_verbal(rows, percentage):
    assert features([tree(rows)])["verbal_root_perc"] == percentage


@pytest.mark.parametrize(
    ("relation", "as_verb", "as_predicate"),
    [("acl:relcl", 1, 1), ("xcomp", 1, 1), ("conj", 0, 0), ("parataxis", 0, 1), ("amod", 0, 1)],
)
def test_which_clauses_are_subordinate(relation, as_verb, as_predicate):
    count, root = PROPERTIES["subord"].count, "a a NOUN 0 root\n"
    assert count(tree(f"{root}b b VERB 1 {relation}")) == as_verb
    assert count(tree(f"{root}b b ADJ 1 {relation}\nè è AUX 2 cop")) == as_predicate
    assert count(tree(f"{root}b b ADJ 1 {relation}")) == 0


def test_a_complement_without_a_preposition_starts_no_chain():
    profile = features([tree("treno treno NOUN 0 root\nmerci merce NOUN 1 nmod")])
    assert profile["n_prepositional_chains"] == 0


def test_type_token_ratios_keep_case_and_skip_punctuation():
    three = tree("Casa casa NOUN 0 root\ncasa casa NOUN 1 conj\n, , PUNCT 1 punct")
    profile = features([three] * 50 + [EAT] * 49)
    assert (profile["ttr_form_chunks_100"], profile["ttr_lemma_chunks_100"]) == (0.02, 0.01)
    assert profile["ttr_form_chunks_200"] is None
    profile = features([three] * 50 + [EAT] * 50 + [WELL])
    assert (profile["ttr_form_chunks_200"], profile["ttr_lemma_chunks_200"]) == (4 / 200, 3 / 200)


def test_a_zero_denominator_gives_zero():
    profile = {name: value for name, value in features([tree("! ! PUNCT 0 root")]).items() if value}
    ones = dict.fromkeys(["n_sentences", "n_tokens", "tokens_per_sent"], 1)
    assert profile == ones | {"upos_dist_PUNCT": 100, "dep_dist_root": 100}


def test_all_texts_have_the_same_features():
    opened, eat = profiles([[OPENED], [EAT]])
    assert list(opened) == list(eat)
    assert eat["dep_dist_aux:pass"] == 0


def test_a_very_deep_sentence(tmp_path):
    size = 30_000
    lines = [f"{n}\tva\t_\tVERB\t_\t_\t{n - 1}\txcomp\t_\t_" for n in range(1, size + 1)]
    (tmp_path / "deep.conllu").write_text("\n".join(lines).replace("xcomp", "root", 1))
    profile = features(read_conllu(tmp_path / "deep.conllu"))
    assert profile["avg_max_depth"] == profile["avg_subordinate_chain_len"] == size - 1


def test_the_values_that_profiling_ud_published(reference):
    rows = profile_rows(reference / "expected/profiling.conllu", None, per_sentence=True)
    lines = (reference / "expected/profiling.jsonl").read_text().splitlines()
    for row, line in zip(rows, lines, strict=True):
        expected = json.loads(line)
        assert row["sentence"] == expected.pop("row")
        assert {name: row[name] for name in expected} == pytest.approx(expected, abs=1e-6)


def test_every_treebank_is_profiled(reference):
    files = sorted((reference / "data/ud").glob("*/*.conllu"))
    assert files
    for file in files:
        firsts = [line.split("\t")[0] for line in file.read_text("utf-8").split("\n")]
        [row] = profile_rows(file, None, per_sentence=False)
        assert row["n_sentences"] == firsts.count("1")
        assert row["n_tokens"] == sum(map(str.isdigit, firsts))
