import json
import re
from collections import Counter

import pytest

from pagella.italian import read_choice, read_letter

NO_TEXTS = dict.fromkeys("ABCDE", "")
MONTHS = {"A": "ottobre", "B": "dicembre", "C": "novembre", "D": "a fine anno"}


@pytest.mark.parametrize(
    ("reply", "letter"),
    [
        ("Risposta: **B**", "B"),
        ("Risposta: (B)", "B"),
        ("Risposta: $B$", "B"),
        (r"Risposta: \boxed{B}", "B"),
        ("Risposta: la b)", "B"),
        ("(B)", "B"),
        ("$B$", "B"),
        (r"\boxed{B}", "B"),
        ("la b)", "B"),
        ("Risposta: A... anzi no. Risposta: b", "B"),
        ("Risposta: A... anzi no.", None),
        ("Risposta: Dobbiamo sommare i lati", None),
        ("Risposta: E' difficile dirlo", None),
        ("NOVEMBRE", None),
        ("A mio avviso è la C. E quindi ho finito.", "C"),
        ("Risposta: A o B", None),
        ("Risposta: B/C", None),
        ("Risposta: F", None),
        ("Risposta:\r\n\r\nC\r\n", "C"),
        ("", None),
        ("<answer>B", "B"),
        ("Secondo i dati B è corretta.", "B"),
        ("Si arriva al punto B.", None),
        ("A o B.\nRisposta: B", "B"),
        ("[x] A [x] B [ ] C", None),
        ('{"risposta_finale": "B", "risposta": "A"}', "B"),
        ("Non lo so.\n\nDOMANDA: Dove?\nRISPOSTA: C", None),
    ],
)
def test_letters(reply, letter):
    assert read_letter(reply, NO_TEXTS).answer == letter


@pytest.mark.parametrize(
    ("reply", "letter"),
    [
        (":\n\n- C: novembre\n- B: dicembre\n- D: a fine anno", None),
        ("A. ottobre\nB. dicembre\nD. a fine anno", None),
        ("1. ottobre\n2. dicembre\n3. novembre", None),
        ("Risposta:\n- dicembre\n- novembre", None),
        ("C. novembre\nB. dicembre\n\nC. novembre", "C"),
        ("- ottobre\n- dicembre\n\nLa risposta è ottobre.", "A"),
    ],
)
def test_options_copied_out_are_no_answer(reply, letter):
    assert read_letter(reply, MONTHS).answer == letter


@pytest.mark.parametrize(
    ("reply", "letter"),
    [
        ("NOVEMBRE", "C"),
        ("Risposta: A fine anno", "D"),
        ("Non è dicembre, è ottobre.", "A"),
        ("Non è dicembre.", None),
        ("Scegli la risposta:\nA. ottobre\nB. dicembre\nC. novembre\nD. a fine anno", None),
    ],
)
def test_an_option_is_named_by_its_text(reply, letter):
    assert read_letter(reply, MONTHS).answer == letter


@pytest.mark.parametrize(
    "reply", ["Risposta: 25", "Risposta: 5,5", "Risposta: -5", "Risposta: 5/2"]
)
def test_part_of_a_number_names_no_option(reply):
    assert read_letter(reply, {"A": "5", "B": "2", "C": "Nessuno di questi"}).answer is None


@pytest.mark.parametrize(
    ("explanation", "letter"),
    [
        ("Chi somma i due numeri ottiene 7 (risposta C).", "B"),
        ("Chi somma i due numeri, invece, ottiene 7, cioè la risposta C.", "C"),
        ("Sommando si otterrebbe 7, risposta C.", "C"),
        ("La somma invece è 7 (risposta C).", "C"),
        ("Per errore si può sommare, e quindi si ottiene 7 (C).", "C"),
    ],
)
def test_explaining_a_wrong_option_never_picks_it_for_sure(explanation, letter):
    reading = read_letter(f"2·5 = 10. {explanation}", {"A": "3", "B": "10", "C": "7"})
    assert reading.doubtful
    assert reading.answer in ("B", letter)


def test_a_label_in_brackets_is_sure_where_it_has_no_rival():
    reading = read_letter("2·5 = 10 (risposta B).", {"A": "3", "B": "10", "C": "7"})
    assert (reading.answer, reading.doubtful) == ("B", False)


def test_a_letter_that_is_the_text_of_another_option_is_doubtful():
    reading = read_letter("Risposta: a", {"A": "ha", "B": "a"})
    assert (reading.answer, reading.doubtful) == ("B", True)


def test_a_text_shared_by_two_options_names_neither():
    assert read_letter("Risposta: Roma", {"A": "Roma", "B": "Roma"}).answer is None


@pytest.mark.parametrize(
    "spellings", [("perchè", "perché"), ("pò", "po'", "po"), ("da'", "dà", "da"), ("Roma", "roma")]
)
def test_an_exact_spelling_wins(spellings):
    options = dict(zip("ABC", spellings, strict=False))
    for letter, spelling in options.items():
        assert read_letter(f"Risposta: {spelling}", options).answer == letter
        assert read_choice(f"Risposta: {spelling}", spellings).answer == spelling


def test_a_spelling_that_fits_two_options_names_neither():
    assert read_letter("Risposta: perche'", {"A": "perchè", "B": "perché"}).answer is None


def test_an_ordinal_is_no_position_among_options_that_are_ordinals():
    persons = {"A": "terza persona", "B": "prima persona", "C": "seconda persona"}
    assert read_letter("È la terza.", persons).answer != "C"


def test_a_paraphrase_is_read_and_doubted():
    options = {"A": "Per difendere i confini", "B": "Per riscuotere le tasse sui commerci"}
    reading = read_letter("La torre serviva a riscuotere una tassa su ogni commercio.", options)
    assert (reading.answer, reading.doubtful) == ("B", True)


@pytest.mark.parametrize(
    ("reply", "span", "doubtful"),
    [
        ("Penso a dicembre. Risposta: **C**", "C", False),
        ("Risposta: C) novembre", "C) novembre", False),
        ("Risposta: C) ottobre", "C) ottobre", True),
        ("Risposta: A. Risposta: C", "C", True),
        ("Risposta: B. Però la C è corretta.", "C", True),
        ("Risposta: C. Anche la B può andare.", "C", True),
        ("Piove molto in novembre, di solito.", "novembre", True),
    ],
)
def test_span_and_doubt(reply, span, doubtful):
    reading = read_letter(reply, MONTHS)
    assert (reading.answer, reply[slice(*reading.span)], reading.doubtful) == ("C", span, doubtful)


@pytest.fixture(scope="module")
def magistral(reference):
    lines = (reference / "data/responses/italic-magistral.jsonl").read_text("utf-8").splitlines()
    rows = [json.loads(line) for line in lines]
    for row in rows:
        row["options"] = dict(pair for option in row["options"] for pair in option.items())
        row["final"] = re.findall(r"(?i)finale: ([A-E])\b", row["response"])[-1]
    return rows


def test_real_replies_are_all_read(magistral):
    letters = [read_letter(row["response"], row["options"]).answer for row in magistral]
    assert letters == [row["final"] for row in magistral]
    assert len(letters) == 500
    assert (
        sum(letter == row["answer"] for letter, row in zip(letters, magistral, strict=True)) == 394
    )


def test_real_replies_without_their_last_line(magistral):
    outcomes = Counter()
    sure_but_wrong = 0
    for row in magistral:
        reading = read_letter(row["response"].strip().rpartition("\n")[0], row["options"])
        if reading.answer:
            outcomes["agrees" if reading.answer == row["final"] else "differs"] += 1
            sure_but_wrong += reading.answer != row["final"] and not reading.doubtful
    assert outcomes.total() >= 0.70 * len(magistral)
    assert outcomes["agrees"] / outcomes.total() >= 0.97
    assert sure_but_wrong <= 1  # one reply concludes with B and then writes D on its last line
