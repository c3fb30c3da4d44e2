import csv
import datetime
import io
import json
import unicodedata
import zipfile

import openpyxl
import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pagella.core import limits
from pagella.core.errors import InputError
from pagella.core.tables import RowError, read_table, usable_rows

HEADER = ["domanda", "risposta", "id"]
ROWS = [
    ["Perché la città è così?\nDillo, se puoi; con “parole” tue.", "3.50", "007"],
    ['Un "no" costa 5 €', "NA", "123456789012345678"],
    ["Più o meno?", "nulla", "null"],
]


def delimited(separator=",", ending="\n", rows=(HEADER, *ROWS)):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="\n").writerows(rows)
    return text.getvalue().replace("\n", ending)


def workbook(**sheets):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(saved)
    return saved.getvalue()


def read(folder, name, content):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(path, HEADER)


def cells(table):
    return [[row.text(column) for column in HEADER] for row in table.rows]


OBJECTS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
TITLE = [["Prova di italiano, classe 5ª"], []]
FORMS = {
    "clean.csv": delimited(),
    "semicolons.csv": delimited(";"),
    "tabs.tsv": delimited("\t"),
    "tabs.txt": delimited("\t"),
    "windows.csv": delimited(";", "\r\n").encode("cp1252"),
    "utf16.txt": delimited("\t", "\r\n").encode("utf-16"),
    "bom.csv": delimited().encode("utf-8-sig"),
    "old_mac.csv": delimited(ending="\r"),
    "decomposed.csv": unicodedata.normalize("NFD", delimited()),
    "title.csv": delimited(";", rows=[*TITLE, HEADER, *ROWS]),
    "separator_line.csv": "sep=;\n" + delimited(";"),
    "empty_rows.csv": delimited(rows=[[], HEADER, [""] * 3, ROWS[0], [], *ROWS[1:], [" ", ""]]),
    "header_case.csv": delimited(rows=[[" Domanda", "RISPOSTA ", "Id"], *ROWS]),
    "empty_columns.csv": delimited(rows=[["", *row, "", ""] for row in [HEADER, *ROWS]]),
    "list.json": json.dumps(OBJECTS, indent=2),
    "wrapped.json": json.dumps({"version": 1, "data": OBJECTS}),
    "lines.json": "\n".join(map(json.dumps, OBJECTS)),
    "lines.jsonl": "\r\n\r\n".join(map(json.dumps, OBJECTS)).encode("utf-8-sig"),
    "table.parquet": pandas.DataFrame(OBJECTS).to_parquet(),
    "book.XLSX": workbook(Prova=[*TITLE, HEADER, ROWS[0], [], *ROWS[1:]]),
    "sheets.xlsx": workbook(Note=[["Leggimi"], ["id"]], Vuoto=[], Prova=[HEADER, *ROWS]),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_of_a_file_gives_the_same_cells(tmp_path, name):
    table = read(tmp_path, name, FORMS[name])
    assert cells(table) == ROWS
    assert [row.number for row in table.rows] == [1, 2, 3]


def test_json_numbers_keep_their_spelling(tmp_path):
    line = '{"domanda": NaN, "risposta": 3.50, "id": 123456789012345678}'
    assert cells(read(tmp_path, "t.jsonl", line)) == [["", "3.50", "123456789012345678"]]


def test_spreadsheet_values_read_as_their_author_saw_them(tmp_path):
    table = read(tmp_path, "t.xlsx", workbook(Prova=[HEADER, [True, 0.1 + 0.2, 1.0]]))
    assert cells(table) == [["Vero", "0.3", "1"]]


def test_a_fraction_turned_into_a_date_is_named(tmp_path):
    table = read(tmp_path, "t.xlsx", workbook(P=[HEADER, ["Quanto?", datetime.date(2026, 4, 3)]]))
    assert table.rows[0].text("domanda") == "Quanto?"
    with pytest.raises(RowError, match="turned risposta into a date"):
        table.rows[0].text("risposta")


def test_bare_quotes_in_tab_separated_text_swallow_no_row(tmp_path):
    rows = [['"Apre', "a", "1"], ["Niente", "b", "2"], ['Chiude"', "c", "3"]]
    assert cells(read(tmp_path, "t.tsv", "\n".join(map("\t".join, [HEADER, *rows])))) == rows


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.csv", "domanda,risposta,id\nUno,a,1\nDue, tre,b,2\nQuattro,c,3"),
        ("t.jsonl", '{"domanda": "Uno"}\n{"domanda": "Du\n{"domanda": "Quattro"}'),
    ],
)
def test_a_bad_row_is_named_and_shifts_no_other(tmp_path, name, content):
    table = read(tmp_path, name, content)
    found, [warning] = usable_rows(table, lambda row: (row.number, row.text("domanda")))
    assert found == [(1, "Uno"), (3, "Quattro")]
    assert warning.endswith("(row 2).")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "", "no rows"),
        ("t.csv", "domanda,risposta\n", "no rows"),
        ("t.csv", 'domanda,risposta\nUno,a\n"Due,b\nTre,c\n', "quotation mark at or after line 3"),
        ("t.csv", "domanda,Domanda\na,b", "two columns called 'domanda'"),
        ("t.csv", bytes(range(256)) * 9, "not UTF-8"),
        ("t.json", '[\n{"domanda": "a"},\n{"domanda" "b"}\n]', "line 3"),
        ("t.json", "[" * 100_000, "20 levels"),
        ("t.json", '{"domanda": ' + "[" * 30 + "]" * 30 + "}", "20 levels"),
        ("t.csv", "domanda\n" + "a" * 1_000_001, "1,000,000 characters"),
        ("t.xlsx", "domanda,risposta\na,b", "not a readable spreadsheet"),
        ("t.xlsx", workbook(Uno=[HEADER, *ROWS], Due=[HEADER, *ROWS]), "sheets Uno, Due"),
        ("t.parquet", "domanda", "not a readable Parquet"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_file_gets_its_cause(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, name, content)


def test_limits_on_size(tmp_path, monkeypatch):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1000000"] = "domanda", "x"
    book.save(tmp_path / "far.xlsx")
    with pytest.raises(InputError, match="cells in a sheet"):
        read_table(tmp_path / "far.xlsx", HEADER)

    monkeypatch.setattr(limits, "FILE_BYTES", 2000)
    with pytest.raises(InputError, match="2,000 bytes"):
        read(tmp_path, "t.csv", delimited() * 20)
    with zipfile.ZipFile(tmp_path / "packed.xlsx", "w", zipfile.ZIP_DEFLATED) as packed:
        packed.writestr("sheet.xml", " " * 10_000)
    with pytest.raises(InputError, match="once unpacked"):
        read_table(tmp_path / "packed.xlsx", HEADER)


cell = st.text('ab,;\t"\n|è', min_size=1, max_size=6).map(str.strip).filter(bool)


@given(
    rows=st.lists(st.lists(cell, min_size=3, max_size=3), min_size=1),
    separator=st.sampled_from(",;\t"),
)
def test_what_a_csv_writer_wrote_is_read_back(tmp_path, rows, separator):
    assert cells(read(tmp_path, "t.csv", delimited(separator, rows=[HEADER, *rows]))) == rows


@given(text=st.text('a1,;\t"\n{}[]: \x00'), name=st.sampled_from(["t.csv", "t.json", "t.jsonl"]))
def test_any_text_is_read_or_refused(tmp_path, text, name):
    try:
        assert read(tmp_path, name, text).rows
    except InputError as error:
        assert name in str(error)
