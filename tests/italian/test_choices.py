import csv

import pytest

from pagella.italian import read_choice


@pytest.mark.parametrize(
    ("reply", "choices", "answer"),
    [
        ("Risposta: SI'", ["Sì", "No"], "Sì"),
        ("Il testo non lo dice, perciò no.", ["Sì", "No"], "No"),
        ("Risposta: F", ["Vera", "Falsa"], "Falsa"),
        ("Non saprei.", ["Vero", "Falso"], None),
        ("Risposta: la parola va scelta con cura", ["la", "là"], None),
        ("Risposta: da'", ["da", "dà"], "dà"),
        ("Risposta: un", ["UN'", "UN"], "UN"),
        ("Risposta: 'un'", ["UN'", "UN"], "UN"),
        ("Non sono uguali.", ["Uguale", "Contrario"], "Contrario"),
        ("Non hanno lo stesso senso e sono contrari.", ["Uguale", "Contrario"], "Contrario"),
        ("Non è un avverbio.", ["Congiunzione", "Avverbio", "Aggettivo"], None),
        ("Risposta: prima o dopo", ["Prima", "Dopo"], None),
        (":\n- Articolo\n- Pronome", ["Articolo", "Pronome"], None),
        (":\n- Articolo\n- Pronome\n\nArticolo", ["Articolo", "Pronome"], "Articolo"),
        ("- Falso\n- Vero", ["Vero", "Falso"], None),
    ],
)
def test_choices(reply, choices, answer):
    assert read_choice(reply, choices).answer == answer


@pytest.mark.parametrize("template", ["{}", "Ci penso.\n\nLa risposta corretta è: **{}**."])
def test_every_real_choice_is_told_from_its_rivals(reference, template):
    with (reference / "data/exams/invalsi_ita.csv").open(encoding="utf-8", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["tipo"] == "binaria"]
    assert len(rows) == 202
    for choices in {tuple(filter(None, (row["alt1"], row["alt2"], row["alt3"]))) for row in rows}:
        for choice in choices:
            assert read_choice(template.format(choice), choices).answer == choice
