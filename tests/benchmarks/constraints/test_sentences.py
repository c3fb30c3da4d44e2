import pytest
from hypothesis import given
from hypothesis import strategies as st

from pagella.benchmarks.constraints.sentences import MAX_CHARACTERS, Sentence, find_sentence

CAT = "Il gatto dorme."


@pytest.mark.parametrize(
    "reply",
    [
        "  Il  gatto\tdorme.\r\n",
        '"Il gatto dorme."',
        '"Il gatto dorme".',
        "«Il gatto dorme.»",
        "“Il gatto dorme.”",
        "'Il gatto dorme.'",
        '"Il gatto dorme.',
        "Il gatto **dorme**.",
        "```\nIl gatto dorme.\n```",
        "> Il gatto dorme.",
        "Frase: Il gatto dorme.",
        "**Risposta:** Il gatto dorme.",
        "1 verbo: Il gatto dorme.",
        "Ecco una frase con 1 verbo: Il gatto dorme.",
        "Certo! Ecco la frase:\n\nIl gatto dorme.",
        "Certo, ecco una frase che contiene un verbo.\n\nIl gatto dorme.",
        "Ecco un esempio. Il gatto dorme.",
        'Sure! Here is a sentence with 1 verb: "Il gatto dorme."',
        'Una frase di senso compiuto con un verbo è "Il gatto dorme".',
        'La frase "Il gatto dorme." contiene 1 verbo.',
        "Genera una frase di senso compiuto che contenga 1 verbo.\nIl gatto dorme.",
        "Ti propongo questa:\n- Il gatto dorme.\n- Il cane abbaia.",
        "1. Il gatto dorme.\n2. Il cane abbaia.",
        "Il gatto dorme. Il cane abbaia.",
        '"Il gatto dorme. Il cane abbaia."',
        "Il gatto dorme. (The cat sleeps.)",
        "Il gatto dorme (The cat sleeps).",
        "Il gatto dorme (trad. Cat naps).",
        "Il gatto dorme (1 verbo).",
        "Il (1) gatto (soggetto 1) dorme [verbo].",
        "### Frase\nIl gatto dorme.",
        '"Il gatto dorme." (The cat sleeps.)',
        '"Il gatto dorme" (The cat sleeps).',
        "Il gatto dorme.\n\nQuesta frase contiene un verbo: dorme.",
        "Il gatto dorme. 😺",
        "Il gatto dorme.😺",
    ],
)
def test_the_sentence_is_found(reply):
    assert find_sentence(reply).text == CAT


@pytest.mark.parametrize(
    "sentence",
    [
        "L'uomo beve un po' d'acqua.",
        "Il dott. Rossi abita in via G. Verdi, al n. 3.",
        "La disposizione dell'art. 941 non si applica.",
        "Costa 3.50 euro, cioè 6.777 lire.",
        "Ho un solo desiderio: dormire.",
        "Ha pronunciato una frase terribile: non tornerò.",
        "Una frase può cambiare il senso delle parole.",
        "Il maestro ha letto in classe una frase di senso compiuto.",
        "Ecco un buon esempio di architettura barocca.",
        'Disse: "Parto. Non cercarmi."',
        '"Vieni?" chiese Anna.',
        '"Roma" è più bella di "Milano".',
        "Abito a Roma (nel Lazio).",
        "Forse... non lo so.",
        "Certo, il gatto dorme.",
        "Amo 😺 i gatti",
        "3 gatti dormono.",
        "Ciao!",
    ],
)
def test_a_plain_sentence_is_left_whole(sentence):
    assert find_sentence(sentence) == Sentence(sentence)


@pytest.mark.parametrize(
    "reply",
    [
        *("", " \n", "😺", "...", "3", '""'),
        "Ecco una frase con 2 verbi:",
        "Certo! Ecco la frase.",
        'Ecco una frase con il verbo "dormire".',
        "Genera una frase di senso compiuto che contenga 2 verbi.",
    ],
)
def test_a_reply_may_have_no_sentence(reply):
    assert find_sentence(reply).text == ""


def test_what_follows_the_sentence_is_noticed():
    assert find_sentence("Lo è. Il cane no.") == Sentence("Lo è.", followed=True)
    assert find_sentence(f"{CAT}\nAltro").followed
    assert not find_sentence(f"{CAT} 😺").followed


def test_accents_are_composed():
    assert find_sentence("Il caffe\u0300 bolle.").text == "Il caffè bolle."


@pytest.mark.parametrize(
    "unit", ["la ", "(", "'a ", "frase ", "ecco ", ". ", "a. A", "ok! ", "1. "]
)
def test_a_model_in_a_loop_gives_a_bounded_sentence(unit):
    assert len(find_sentence((unit * 5_000 + "\n") * 10).text) <= MAX_CHARACTERS


PARTS = [*"\"'«»“”()[].!:*-\n 😺", "Il gatto", "dorme", "frase", "Ecco", "2 verbi", "the", "1. "]


@given(st.lists(st.sampled_from(PARTS)).map("".join) | st.text())
def test_any_reply_gives_one_tidy_line(reply):
    text = find_sentence(reply).text
    assert text == " ".join(text.split())
    assert text == "" or any(character.isalnum() for character in text)
