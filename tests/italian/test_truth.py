import pytest

from pagella.italian import read_truth


@pytest.mark.parametrize(
    ("reply", "answer", "doubtful"),
    [
        ("Non è vero.", "falso", False),
        ("ovvero.", None, True),
        ("Risposta: V", "vero", False),
        ("Quindi la frase è falsa.", "falso", False),
        ("La frase non è quindi vera.", "falso", False),
        ("La frase non può essere falsa.", "vero", False),
        ("La frase non è né vera né falsa.", None, True),
        ("La frase è vera. La frase è falsa.", "falso", True),
        ("La frase è vera solo per i numeri pari.", "vero", True),
        ("È un vero e proprio rompicapo.", None, True),
    ],
)
def test_truth(reply, answer, doubtful):
    reading = read_truth(reply)
    assert (reading.answer, reading.doubtful) == (answer, doubtful)
