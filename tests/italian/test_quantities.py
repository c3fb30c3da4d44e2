from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pagella.italian import ambiguous_number, final_answer, plain_number, read_number, same_number


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("4,2", "4,2"),
        ("0,125", "0,125"),
        ("1.234,5", "1234,5"),
        ("2 602", "2602"),
        ("3/4", "0,75"),
        ("1/3", "1/3"),
        ("-3", "-3"),
        ("25%", "25%"),
        ("ventitré", "23"),
        ("Sono 72, in tutto, direi.", "72"),
        ("Risposta: 3*4", None),
        ("Risposta: (-2)^2", None),
        ("Risposta: 5 al quadrato", None),
        ("Risposta: 2x", None),
        ("Risposta: più di 10", None),
        ("Risposta: 250g", "250"),
        ("Passo 3: 15 mele", "15"),
        ("Risposta: 10^999999999", None),
        ("Risposta: twenty-one", "21"),
        ("Risposta: 12. Aspetta, ricontrollo: 12 : 4 = 3. Torna.", "12"),
        ("Dati: 3 mele e 4 pere.\nDomanda: quante sono?\n3 + 4 = 7", "7"),
        ("1. Sommo 3 e 4.\n2. Ho finito.\nRisposta:\n7. Infatti torna.", "7"),
        ("Con 3 amici, come detto, spende 12 euro.", "12"),
        ("The house is worth more.\nA: 90,000", "90000"),
    ],
)
def test_numbers(reply, answer):
    assert read_number(reply).answer == answer


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("Il saldo è $- 8$", "-8"),
        ("Il saldo è $ - 8 $.", "-8"),
        (r"Il saldo è \(-\,8\) euro.", "-8"),
        ("Il saldo è\n$$\n- 8\n$$", "-8"),
        (r"\boxed{- 8}", "-8"),
        (r"Il saldo è $\frac{- 1}{2}$.", "-0,5"),
        ("Risposta:\n- 8 mele", "8"),
        ("$$x$$\n- 8 mele\n$$y$$", "8"),
        ("Il saldo è $10 - 8$.", None),
        ("Restano 10$ - 3$ = 7$", "7"),
    ],
)
def test_a_dash_that_opens_a_formula_is_a_sign(reply, answer):
    assert read_number(reply).answer == answer


@pytest.mark.parametrize(
    ("reply", "answer", "span", "doubtful"),
    [
        ("3 + 4 = 7. Risposta: **7** euro", "7", "7", False),
        ("Risposta: 1.250", "1250", "1.250", True),
        ("Risposta: 1,250", "1,25", "1,250", True),
        ("Risposta: 0.125", "0,125", "0.125", False),
        ("Risposta: il doppio di 10", "10", "10", True),
        ("Risposta: 12. Però manca un giorno, quindi 13.", "13", "13", True),
        ("Risposta: 10/3 ≈ 3,33", "10/3", "10/3", False),
        ("Ne restano nove.", "9", "nove", False),
        ("Parto da 3", "3", "3", True),
        ("Parto da 12. Poi 12 × 4 = 48.", "48", "48", True),
    ],
)
def test_span_and_doubt(reply, answer, span, doubtful):
    reading = read_number(reply)
    assert (reading.answer, reply[slice(*reading.span)]) == (answer, span)
    assert reading.doubtful is doubtful


@pytest.mark.parametrize(
    ("reply", "gold", "expected"),
    [
        ("La risposta è 15", "5", False),
        ("711", "11", False),
        ("-5", "5", False),
        ("6,12 euro", "6.12", True),
        ("2.50", "2,5", True),
        ("3/4", "0,75", True),
        ("1/3", "0.33", False),
        ("$10^{26}$", "10^26", True),
        ("10^25", "10^26", False),
        ("10^-300", "10^{-300}", True),
        ("12", "12 cm^2", True),
        ("25%", "25", True),
        ("25%", "0.25", True),
        ("0,25", "25%", True),
        ("25%", "0,25%", False),
        ("0,125", "0.125", True),
        ("125", "0.125", False),
        ("1250", "1.250", True),
        ("1,25", "1.250", True),
        ("1250", "1,250", False),
        ("Alle 10:30", "10:30", True),
        ("10", "10:30", False),
        ("3", "3π", False),
        ("3", "non si può dire", False),
    ],
)
def test_grading(reply, gold, expected):
    assert same_number(read_number(reply).answer, gold) is expected


@pytest.mark.parametrize("gold", ["1.250", "-3.125 m", "3 e 5", "10:30", "2√3", "x + 1", "boh", ""])
def test_ambiguous_golds(gold):
    assert ambiguous_number(gold)


@pytest.mark.parametrize(
    "gold", ["0.125", "1,250", "6.12", "10^26", "1.250.000", "1.250,5", "4 cm"]
)
def test_plain_golds(gold):
    assert not ambiguous_number(gold)


@given(st.fractions(max_denominator=10**6, min_value=-(10**9), max_value=10**9))
def test_the_canonical_text_keeps_the_value(value):
    answer = read_number(f"Risposta: {value}").answer
    assert Fraction(answer.replace(",", ".")) == value
    assert same_number(answer, str(value))
    assert not same_number(answer, str(value + 1))


@pytest.mark.parametrize(
    ("reply", "answer", "alternatives"),
    [
        ("Risposta: 3 m (300 cm)", "3", ("300",)),
        ("Risposta: 3 m = 300 cm = 3000 mm", "3", ("300", "3000")),
        ("Risposta: 2 ore e mezza, cioè 150 minuti", "2,5", ("150",)),
        ("Risposta: 2 m² (20000 cm²)", "2", ("20000",)),
        ("Risposta: 10/3 ≈ 3,33", "10/3", ("3,33",)),
        ("Risposta: 3/4 (75%)", "0,75", ("75%",)),
        ("Risposta: 3 m (30 cm)", "3", ()),
        ("Risposta: 3,14 m (3,1 kg)", "3,14", ()),
        ("Risposta: 12 (7 rosse)", "12", ()),
        ("Risposta: 12 (non 13)", "12", ()),
        ("Risposta: 3 m (300 cm). Anzi no. Risposta: 4 m", "4", ()),
    ],
)
def test_only_an_equal_amount_is_an_alternative(reply, answer, alternatives):
    reading = read_number(reply)
    assert (reading.answer, reading.alternatives) == (answer, alternatives)


@pytest.mark.parametrize(
    ("gold", "number"),
    [
        ("12", "12"),
        ("12 cm", "12"),
        ("12 cm²", "12"),
        ("60 km/h", "60"),
        ("€ 3,50", "3,50"),
        ("-€20", "-20"),
        ("45°", "45"),
        ("25%", "25%"),
        ("1.250 euro", "1.250"),
        ("5 maggio", None),
        ("1984 di Orwell", None),
        ("tre porcellini", None),
        ("sei", None),
        ("10:30", None),
        ("3π", None),
        ("", None),
    ],
)
def test_plain_number(gold, number):
    assert plain_number(gold) == number


@pytest.mark.parametrize(
    ("gold", "answer"),
    [("2 + 2 = 4\n#### 4\n", "4"), ("4", "4"), ("####", "####"), ("#### A\nb", "#### A\nb")],
)
def test_final_answer(gold, answer):
    assert final_answer(gold) == answer
