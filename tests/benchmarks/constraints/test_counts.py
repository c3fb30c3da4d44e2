import pytest
from hypothesis import given
from hypothesis import strategies as st

from pagella.benchmarks.constraints.counts import read_count
from pagella.linguistics.properties import PROPERTIES

SENTENCE = "Nel 2020 i due gatti mangiano, bevono e dormono in 5."


def count(reply, name="VERB", sentence=SENTENCE, **options):
    return read_count(reply, PROPERTIES[name], sentence, **options)


@pytest.mark.parametrize(
    "reply",
    [
        *("3", " 3.\n", "**3**", '"3"', "Tre", "TRE.", "Sono tre.", "Risposta: 3", "Verbi: 3"),
        "3 (mangiano, bevono, dormono)",
        "3. I verbi sono mangiano, bevono e dormono.",
        "3\n\nIl gatto ha 4 zampe e ne usa 2.",
        "Ci sono tre verbi: mangiano, bevono e dormono.",
        "Ce ne sono 3 in totale.",
        "Ce ne sono 3 nella frase.",
        "There are 3 verbs in the sentence.",
        f"Nella frase '{SENTENCE}' ci sono 3 verbi.",
        f"'{SENTENCE}' ne ha 3.",
        f"Quanti verbi ci sono nella seguente frase: '{SENTENCE}'? 3",
        "Ci sono 3 verbi: 2 verbi transitivi e 1 verbo intransitivo.",
        "La frase ha 12 parole e 3 verbi.",
        "Mangiano è un verbo, bevono è un verbo, dormono è un verbo. Sono 3.",
        "Ci sono 2 verbi... anzi no, 3.",
        "Due verbi nella prima parte e un verbo nella seconda, quindi 3 verbi.",
        "Ci sono 3 verbi:\n1. mangiano\n2. bevono\n3. dormono",
        "1. mangiano\n2. bevono\n3. dormono",
        "I verbi sono:\n1) mangiano 2) bevono 3) dormono",
        "1. mangiano\n2. bevono\n3. dormono\n4. gatti (no)\nTotale: 3",
        "Sei sicuro? Ce ne sono tre.",
    ],
)
def test_three_verbs(reply):
    assert count(reply) == 3


@pytest.mark.parametrize(
    ("reply", "name", "expected"),
    [
        ("0", "VERB", 0),
        ("Zero.", "VERB", 0),
        ("Nessuno.", "VERB", 0),
        ("Risposta: nessuno", "VERB", 0),
        ("Non ce ne sono.", "ADJ", 0),
        ("Non c'è nessun verbo.", "VERB", 0),
        ("Non ci sono avverbi nella frase.", "ADV", 0),
        ("La frase non contiene alcun aggettivo, ma 2 nomi.", "ADJ", 0),
        ("Nessuna subordinata: c'è una principale.", "subord", 0),
        ("Uno.", "VERB", 1),
        ("Una", "subord", 1),
        ("Un verbo.", "VERB", 1),
        ("C'è un verbo: dormono.", "VERB", 1),
        ("Nella frase c’è un solo aggettivo.", "ADJ", 1),
        ("Ce n'è solo uno.", "ADJ", 1),
        ("È presente una proposizione subordinata.", "subord", 1),
        ("1. dormono", "VERB", 1),
        ("Sei.", "ADJ", 6),
        ("Ci sono sei aggettivi.", "ADJ", 6),
        ("Due complementi oggetto.", "obj", 2),
        ("La frase ha venti parole.", "n_tokens", 20),
        ("Ventitré token", "n_tokens", 23),
    ],
)
def test_counts_in_words(reply, name, expected):
    assert count(reply, name) == expected


@pytest.mark.parametrize(
    "reply",
    [
        *("", "😺", "Non lo so.", "Non ne ho idea.", "È una bella frase.", "Sei un genio."),
        *("2 o 3", "2-3", "Ci sono due o tre verbi.", "1, 2, 3", "2,5", "-1", "30%"),
        "Ci sono 4 aggettivi.",
        "Nessuno lo sa.",
        "mangiano, bevono, dormono",
        SENTENCE,
        "i due gatti mangiano, bevono e dormono in 5.",
    ],
)
def test_no_one_count(reply):
    assert count(reply) is None


def test_a_list_that_was_cut_off_has_no_length():
    assert count("1. mangiano\n2. bevono", cut_off=True) is None


def test_an_answer_may_share_words_with_the_sentence():
    assert count("Ci sono tre verbi.", sentence="Ci sono tre gatti.") == 3


@pytest.mark.parametrize("unit", ["1 ", "un ", "1. a ", '"a ', "non ne ", "totale è ", "\n"])
def test_a_model_in_a_loop_is_read(unit):
    assert count("Ci sono 3 verbi.\n\nE poi " + unit * 5_000) == 3


PARTS = [*"123.,:-\n \"'", "un ", "sei ", "verbi", "nessun ", " o ", "totale", "non ci sono "]


@given(st.lists(st.sampled_from(PARTS)).map("".join) | st.text(), st.text())
def test_any_reply_gives_a_count_or_none(reply, sentence):
    number = count(reply, sentence=sentence)
    assert number is None or (isinstance(number, int) and number >= 0)


@given(st.integers(0, 999), st.sampled_from(list(PROPERTIES)))
def test_a_stated_count_is_read_back(number, name):
    assert count(f"Ci sono {number} {PROPERTIES[name].plural}.", name) == number
