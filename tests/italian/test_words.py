import pytest

from pagella.italian import read_words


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
