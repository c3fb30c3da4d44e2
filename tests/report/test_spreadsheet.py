import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pagella.report.spreadsheet import to_csv


def read(text):
    return list(csv.reader(io.StringIO(text, newline="")))


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\n-A1", "\tx", "\rx"])
def test_a_formula_becomes_text(text):
    assert read(to_csv([{text: text}])) == [["'" + text]] * 2


def test_numbers_and_missing_values_stay_as_they_are():
    rows = [{"gold": "-3,5", "value": -0.5}, {"gold": "3-1", "slice": {"città": 5}}]
    assert read(to_csv(rows))[1:] == [["-3,5", "-0.5", ""], ["3-1", "", '{"città": 5}']]


@given(st.text('a,;"\r\n è'))
def test_any_text_stays_in_its_cell(text):
    assert read(to_csv([{"text": "a" + text, "n": 1}]))[1:] == [["a" + text, "1"]]
