"""Worked solutions in several steps, and very long replies. All are model-written."""

import pytest

from pagella import italian

FILLER = "Ripenso al problema con calma e con attenzione.\n" * 300


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("Ne mangia 240, quindi 240/12 = 20 dozzine di uova #### 20", "20"),
        ("Calcolo 9 × 60 = 540.\n\n#### 540 metri\n\nGli sprint sono 3.", "540"),
        ("#### 1. Dati\nHa 3 mele e 4 pere.\n#### 2. Somma\nIn tutto sono 7.", "7"),
        ("Guadagna 150 + 390 = <<150+390=540>>540 corone.", "540"),
        ("Quante uova usa ogni giorno?\n3 + 4 = 7\nQuante ne vende al mercato?\n#### 9", "9"),
        ("1. Calcola le uova usate.\nQuindi sono 7.\n2. Calcola il resto.\nNe restano 9.", "9"),
        ("Eccola in 3 passaggi.\n\n**Problema:** Ha 3 mele e 4 pere.\n\n#### 7", "7"),
        ("**Dati:**\n- Mele: 3\n- Le pere sono 4.\n\n**Domanda:** quanti frutti?\n#### 7", "7"),
        ("Ne spende 50.\n\n1. **Calcola il totale:**\n50 + 20 = 70\n\n**Risposta:** 70", "70"),
        ("Ne ha 16.\n1. Calcola le usate: 3 + 4 = 7\n2. Calcola il resto: 16 - 7 = 9", "9"),
        ("Ne spende 50.\n\nQuanto vale ora la casa?\n\n#### 70 000", "70000"),
        # The model's own questions are still left out.
        ("Sono 7. #### 7\nQuante pere ha comprato Luca?\nSono 4. #### 4", "7"),
        ("Sono 7.\nDomanda: Quante pere ha Luca?\nSono 4. #### 4", "7"),
        ("Sono 7.\n\n**Domanda:** Quante pere ha Luca?\nRisposta: 4", "7"),
        ("Sono 7.\n2. Calcola il doppio di 2.\nRisposta: 4", "7"),
    ],
)
def test_the_result_of_a_worked_solution(reply, answer):
    assert italian.read_number(reply).answer == answer


@pytest.mark.parametrize(
    "reply",
    [
        f"{FILLER}La risposta è 125.",
        f"La risposta è 125.\n{FILLER}",
        f"{FILLER}La risposta è 125.\n{FILLER}",
        f"La risposta è 3.\n{FILLER}Ho sbagliato. Viene \\boxed{{125}}.\n{FILLER}",
        f"{FILLER}Quindi sono 125.\nDomanda: Quanto fa 2 + 2?\nRisposta: 4\n{FILLER}",
    ],
    ids=["end", "start", "middle", "corrected", "before a new question"],
)
def test_the_answer_of_a_very_long_reply_is_found_with_its_place(reply):
    reading = italian.read_number(reply)
    assert (reading.answer, reply[slice(*reading.span)]) == ("125", "125")
