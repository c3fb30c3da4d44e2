import pytest

from pagella.italian import read_words, same_words


@pytest.mark.parametrize(
    ("reply", "answer", "doubtful"),
    [
        ("Risposta: **talpa**.", "talpa", False),
        ("La risposta è 'talpa'.", "talpa", False),
        ("Risposta: perché", "perché", False),
        ("Risposta: perché aveva fame", "perché aveva fame", False),
        ("Risposta: 2,5", "2,5", False),
        ("Risposta: -3", "-3", False),
        ("Risposta: non **minore** della", "non minore della", True),
        ("Risposta: **minore** o **uguale**", "minore o uguale", True),
        ("Rileggo il testo. Nina è una talpa.", "Nina è una talpa", True),
        ("Che animale è Nina?", None, True),
    ],
)
def test_words(reply, answer, doubtful):
    reading = read_words(reply)
    assert (reading.answer, reading.doubtful) == (answer, doubtful)


@pytest.mark.parametrize(
    ("answer", "gold"),
    [
        ("Minore  della.", "minore della"),
        ("minore", "minore della"),
        ("La probabilità è minore della probabilità di prima", "minore della"),
        ("Quindi, Nina è una talpa", "talpa"),
        ("talpa", "la talpa"),
        ("PERCHE'", "perché"),
        ("perchè", "perché"),
        ("un po’", "un po'"),
        ("città", "citta'"),
        ("citta\u0300", "città"),
        ("'casa'", "casa"),
        ("l’amico", "l'amico"),
        ("dodici", "12"),
        ("<", "<"),
    ],
)
def test_same(answer, gold):
    assert same_words(answer, gold)


@pytest.mark.parametrize(
    ("answer", "gold"),
    [
        ("non minore della", "minore della"),
        ("La probabilità non è minore della seconda", "minore della"),
        ("maggiore della, minore della, uguale alla", "minore della"),
        ("maggiore della minore della uguale alla", "minore della"),
        ("è minore della oppure uguale alla", "minore della"),
        ("è minore o uguale", "minore"),
        ("impossibile", "possibile"),
        ("è quasi certo", "certo"),
        ("da", "dà"),
        ("da'", "dà"),
        ("un pò", "un po'"),
        ("il zaino", "lo zaino"),
        ("un'amico", "un amico"),
        ("3", "-3"),
        (">", "<"),
        ("", ""),
    ],
)
def test_different(answer, gold):
    assert not same_words(answer, gold)


@pytest.mark.parametrize(
    ("answer", "same"), [("Perché", True), ("perchè", False), ("perche'", False)]
)
def test_a_spelling_question_takes_only_the_golds_accents(answer, same):
    assert same_words(answer, "perché", spelling=True) is same
