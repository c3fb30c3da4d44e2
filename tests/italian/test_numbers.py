from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pagella.italian.numbers import find_numbers


def values(text):
    return [number.value for number in find_numbers(text)]


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("4,2", "4.2"),
        ("0,125", "0.125"),
        ("0.125", "0.125"),
        ("6.12", "6.12"),
        ("1234.567", "1234.567"),
        ("1.234,5", "1234.5"),
        ("1,234.5", "1234.5"),
        ("1.000.000", "1000000"),
        ("1,000,000", "1000000"),
        ("2 602", "2602"),
        ("2\u202f602,5", "2602.5"),
        ("1'000", "1000"),
        ("3/4", "3/4"),
        ("3 / 4", "3/4"),
        ("1/2^3", "1/8"),
        ("¾", "3/4"),
        ("2⅓", "7/3"),
        ("-3", "-3"),
        ("−0,5", "-0.5"),
        ("meno tre", "-3"),
        ("-2^2", "-4"),
        ("10^26", "1e26"),
        ("10^{-3}", "0.001"),
        ("2^(-2)", "1/4"),
        ("10⁻²", "0.01"),
        ("2¹⁰", "1024"),
        ("3,2 × 10^5", "320000"),
        (r"3{,}2 \cdot 10^{5}", "320000"),
        ("1.5e-3", "0.0015"),
        (r"\frac{3}{4}", "3/4"),
        (r"-\dfrac{1}{10^{2}}", "-0.01"),
        (r"\frac{-1}{2}", "-0.5"),
        (r"2\frac{1}{2}", "2.5"),
        (r"12\,500", "12500"),
        ("ventitré", "23"),
        ("ventitrè", "23"),
        ("Tre", "3"),
        ("zero", "0"),
        ("duemilaventiquattro", "2024"),
        ("due milioni trecentomila", "2300000"),
        ("due milioni e mezzo", "2500000"),
        ("2,5 miliardi", "2500000000"),
        ("tre virgola cinque", "3.5"),
        ("sette e mezzo", "7.5"),
        ("tre quarti", "3/4"),
        ("un mezzo", "1/2"),
        ("sette ventesimi", "7/20"),
    ],
)
def test_one_number(written, value):
    [number] = find_numbers(f"Risposta: {written}.")
    assert number.value == Fraction(value)
    assert (number.start, number.end) == (10, 10 + len(written))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Ci sono tre verbi e 2 nomi", [3, 2]),
        ("tre e quattro", [3, 4]),
        ("1,2,3", [1, 2, 3]),
        ("4, 2", [4, 2]),
        ("il 12/03/2020", [12, 3, 2020]),
        ("pagine 10-12", [10, 12]),
        ("7 - 3 = - 4", [7, 3, -4]),
        ("- 3 mele", [3]),
        ("cinque meno tre", [5, 3]),
        ("12 cm^2, 5 m², 3 cm2, 4 m^{2}, 6 s^{-1}", [12, 5, 3, 4, 6]),
        ("dieci centesimi, 7 decimi, 4 mezzi", [10, 7, 4]),
        ("nel 2020 150 persone", [2020, 150]),
        ("settembre, il treno per Milano, un'ora, il terzo, ottobre", []),
        ("il treno tre", [3]),
        ("7 MİLA", [7]),
    ],
)
def test_running_text(text, expected):
    assert values(text) == expected


@pytest.mark.parametrize("text", ["25%", "25 %", r"25\%", "25 per cento", "venticinque percento"])
def test_percent(text):
    [number] = find_numbers(text)
    assert (number.value, number.percent, number.end) == (25, True, len(text))


@pytest.mark.parametrize(
    ("text", "italian", "english"),
    [("1.250", 1250, 1.25), ("1,250", 1.25, 1250), ("0.125", 0.125, None), ("1.25", 1.25, None)],
)
def test_separators_are_italian_and_the_english_value_is_kept(text, italian, english):
    [number] = find_numbers(text)
    assert (number.value, number.english) == (italian, english)


def test_words_that_may_be_no_number_are_marked():
    numbers = find_numbers("Sei sicuro? Una frase ha due verbi e un quarto di pagina.")
    assert [number.homograph for number in numbers] == [True, True, False, False]


@pytest.mark.parametrize("text", ["9" * 50_000, "10^999999999", "2e99999999", "1/0", "0^-1"])
def test_what_has_no_usable_value_is_passed_over(text):
    assert values(f"{text} e 7") == [7]


@given(st.integers(0, 10**15), st.text("0123456789", max_size=6), st.sampled_from([".", " ", ""]))
def test_italian_formatting_reads_back(whole, decimals, separator):
    written = f"{whole:,}".replace(",", separator) + (f",{decimals}" if decimals else "")
    assert values(written) == [Fraction(f"{whole}.{decimals or 0}")]


PIECES = [*"0123456789.,/^{}()-−%² e½٣", "000", r"\frac{", "}{", "tre", "mila", " quarti", "meno "]


@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join) | st.text())
def test_spans_are_ordered_and_within_the_text(text):
    position = 0
    for number in find_numbers(text):
        assert position <= number.start < number.end <= len(text)
        position = number.end
