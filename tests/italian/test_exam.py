"""The reader as `pagella score exam` uses it."""

import json

import pytest

import pagella

PRODUCT = {"A": "3", "B": "10", "C": "7"}


@pytest.mark.parametrize(
    ("gold", "options", "reply"),
    [
        ("Ogni 90 giorni", {}, "La password scade ogni 90 giorni."),
        ("Dalle 9 alle 18", {}, "Lo sportello è aperto dalle 9 alle 18. Chiude la domenica."),
        ("-8", {}, "Il saldo è $- 8$"),
        ("B", PRODUCT, "2·5 = 10. Chi somma i due numeri ottiene 7 (risposta C)."),
    ],
)
def test_a_right_reply_is_marked_right(gold, options, reply, tmp_path):
    data = tmp_path / "exam.jsonl"
    row = {"question": "Che cosa risulta?", **options, "answer": gold, "response": reply}
    data.write_text(json.dumps(row), "utf-8")
    result = pagella.score("exam", data, data=data, out=tmp_path / "run")
    assert result.items.correct.tolist() == [True]
