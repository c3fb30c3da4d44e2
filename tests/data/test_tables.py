import csv
import datetime
import gzip
import io
import json
import tracemalloc
import unicodedata
import zipfile

import openpyxl
import pandas
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from openpyxl.styles import Font
from PIL import Image

from pagella.core import limits
from pagella.core.errors import InputError
from pagella.data.tables import RowError, read_table, usable_rows
from pagella.data.text import read_raw_text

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
    "lines.jsonl.gz": gzip.compress("\n".join(map(json.dumps, OBJECTS)).encode()),
    "wrapped.json.gz": gzip.compress(json.dumps({"version": 1, "data": OBJECTS}).encode()),
    "windows.csv.gz": gzip.compress(delimited(";").encode("cp1252")),
    "utf16_big_endian.txt": ("\ufeff" + delimited("\t")).encode("utf-16-be"),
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
    usable, [warning] = usable_rows(table, lambda row: (row.number, row.text("domanda")))
    assert usable == [(1, "Uno"), (3, "Quattro")]
    assert warning.endswith("(row 2).")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "", "no rows"),
        ("t.csv", "domanda,risposta\n", "no rows"),
        ("t.csv", 'domanda,risposta\nUno,a\n"Due,b\nTre,c\n', "quotation mark at or after line 3"),
        ("t.csv", "domanda,Domanda\na,b", "two columns called 'domanda'"),
        ("t.csv", bytes(range(256)) * 9, "not UTF-8"),
        ("t.csv", "domanda\nChi è?\n".encode() + "Perché?".encode("cp1252"), "not UTF-8"),
        ("t.csv", "domanda\nChi è stato?".encode("cp850"), "not UTF-8"),
        ("t.csv", "domanda\nChi è?".encode("utf-16-le"), "not UTF-8"),
        ("t.csv.gz", gzip.compress(b"domanda\nChi?", mtime=0)[:-9], "is cut short"),
        ("t.arrow", "domanda", "not a readable Arrow"),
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
    monkeypatch.setattr(limits, "SHEET_CELLS", 8)
    with pytest.raises(InputError, match="cells in a sheet"):
        read(tmp_path, "t.xlsx", workbook(Prova=[HEADER, *ROWS]))
    with pytest.raises(InputError, match="8 cells"):
        read(tmp_path, "t.json", json.dumps([{"brano": "B", "anno": 1, "domande": OBJECTS}]))

    monkeypatch.setattr(limits, "FILE_BYTES", 2000)
    with pytest.raises(InputError, match="2,000 bytes"):
        read(tmp_path, "t.csv", delimited() * 20)
    with pytest.raises(InputError, match="once unpacked"):
        read(tmp_path, "t.csv.gz", gzip.compress(delimited().encode() * 20))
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


EXAM = [*HEADER, "brano", "tipo", "question", "context", "text", "label", "type", "answerKey"]
EXAM += ["options", "choices", "answers", *"abcde"]


def sheet_of(*rows):
    sheet = openpyxl.Workbook().active
    for row in rows:
        sheet.append(row)
    return sheet


def save_and_read(folder, sheet):
    sheet.parent.save(folder / "t.xlsx")
    return read_table(folder / "t.xlsx", EXAM)


def values(table):
    return [[row.cell(column) for column in table.columns] for row in table.rows]


def test_a_merged_passage_is_in_each_of_its_rows(tmp_path):
    sheet = sheet_of(
        ["Prova"], [], ["brano", "domanda"], ["Il mare", "a"], [None, "b"], [], [None, "c"]
    )
    sheet.append([None, "d"])
    sheet.merge_cells("A1:B2")
    sheet.merge_cells("A4:A7")
    table = save_and_read(tmp_path, sheet)
    assert table.columns == ("brano", "domanda")
    assert values(table) == [["Il mare", "a"], ["Il mare", "b"], ["Il mare", "c"], ["", "d"]]


def test_a_header_of_two_rows_is_not_repeated_as_a_question(tmp_path):
    sheet = sheet_of(["domanda", "opzioni", None, "risposta"], [None, "A", "B"], ["q", 1, 2, "B"])
    for merged in ("A1:A2", "B1:C1", "D1:D2"):
        sheet.merge_cells(merged)
    assert values(save_and_read(tmp_path, sheet)) == [["q", "1", "2", "B"]]
    sheet["B2"], sheet["C2"] = "prima", "seconda"
    assert [row.text("domanda") for row in save_and_read(tmp_path, sheet).rows] == ["", "q"]


def test_a_merged_passage_in_ods(tmp_path):
    def text(words, span=1):
        return (
            f'<table:table-cell office:value-type="string" table:number-rows-spanned="{span}">'
            f"<text:p>{words}</text:p></table:table-cell>"
        )

    gap = '<table:table-cell table:number-columns-repeated="2"/>'
    rows = [text("brano") + text("domanda"), text("Il mare", 2) + text("a")]
    rows += ["<table:covered-table-cell/>" + text("b"), "<table:table-cell/>" + text("c")]
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    with zipfile.ZipFile(tmp_path / "t.ods", "w") as ods:
        ods.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        ods.writestr("META-INF/manifest.xml", "<manifest/>")
        ods.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet>"
            '<table:table table:name="Prova">'
            f'<table:table-row table:number-rows-repeated="3">{gap}</table:table-row>'
            + "".join(f"<table:table-row>{gap}{row}</table:table-row>" for row in rows)
            + "</table:table></office:spreadsheet></office:body></office:document-content>",
        )
    table = read_table(tmp_path / "t.ods", EXAM)
    assert values(table) == [["Il mare", "a"], ["Il mare", "b"], ["", "c"]]


@pytest.mark.parametrize(
    ("value", "code", "shown"),
    [
        (1 / 3, "# ?/?", "1/3"),
        (-2.5, r"#\ ??/??", "-2 1/2"),
        (3, "# ?/?", "3"),
        (2.5, "?/?", "5/2"),
        (0.5, "# ?/8", "4/8"),
        (10 / 3, "0.00", "3,33"),
        (2.675, "0.00", "2,68"),
        (3.5, "0.00", "3,50"),
        (3.5, "0.0#", "3,5"),
        (-0.001, "0.00", "0,00"),
        (9.6, "0", "10"),
        (0.25, "0%", "25%"),
        (1, "0.0%", "100,0%"),
        (25, '0"%"', "25%"),
        (7, "000", "007"),
        (12, 'General" cm"', "12 cm"),
        (1234.5, '#,##0.00 "€"', "1234,50 €"),
        (-3, r"#,##0.00\ [$€-410];[Red]\-#,##0.00\ [$€-410]", "-3,00 €"),
        (-3.5, "0.0;[Red]0.0", "-3,5"),
        (6.02e23, "0.00E+00", "6,02E+23"),
        (3.5, "@", "3.5"),
        (2, "0.00", "2"),
        (1234, "#,##0", "1234"),
        *((2**59 + 2**10, code, "576460752303424512") for code in ("General", "0", "0.00E+00")),
    ],
)
def test_a_number_is_read_as_the_sheet_shows_it(tmp_path, value, code, shown):
    sheet = sheet_of(["risposta"], [value])
    sheet["A2"].number_format = code
    assert values(save_and_read(tmp_path, sheet)) == [[shown]]


def aligned(text, alignment="superscript"):
    return TextBlock(InlineFont(vertAlign=alignment), text)


def test_raised_and_lowered_text_stays_so(tmp_path):
    power, water = CellRichText("10", aligned("-6")), CellRichText("H", aligned("2", "subscript"))
    isotope = CellRichText("14", aligned("C", "baseline"))
    sheet = sheet_of(HEADER, [power, water, isotope])
    sheet["C2"].font = Font(vertAlign="superscript")
    assert cells(save_and_read(tmp_path, sheet)) == [["10⁻⁶", "H₂", "¹⁴C"]]


@pytest.mark.parametrize(
    ("value", "code", "reason"),
    [
        (CellRichText("4", aligned("1/2")), "General", "has raised or lowered text"),
        (123456, "000-000", "has a number format"),
        (1500, "0.0,", "has a number format"),
        (5, "[<10]0.0;0", "has a number format"),
        ("#DIV/0!", "General", "shows the error #DIV/0!"),
    ],
)
def test_a_cell_that_cannot_be_read_as_shown_is_named(tmp_path, value, code, reason):
    sheet = sheet_of(HEADER, ["Quanto?", value])
    sheet["B2"].number_format = code
    [row] = save_and_read(tmp_path, sheet).rows
    assert row.text("domanda") == "Quanto?"
    with pytest.raises(RowError, match=f"risposta {reason}"):
        row.text("risposta")


def edit_xml(xlsx, replacements):
    edited, unused = io.BytesIO(), set(replacements)
    with zipfile.ZipFile(io.BytesIO(xlsx)) as original, zipfile.ZipFile(edited, "w") as archive:
        for name in original.namelist():
            content = original.read(name)
            for old, new in replacements.items():
                unused -= {old} if old.encode() in content else set()
                content = content.replace(old.encode(), new.encode())
            archive.writestr(name, content)
    assert not unused
    return edited.getvalue()


STRICT = {
    f"schemas.openxmlformats.org/{part}/2006/": f"purl.oclc.org/ooxml/{part}/"
    for part in ("spreadsheetml", "officeDocument", "drawingml")
}


@pytest.mark.parametrize(
    "replacements",
    [
        STRICT | {"<workbook ": '<workbook conformance="strict" '},
        {"</fills>": "<fill/></fills>"},
        {'<family val="2"/>': '<family val="34"/>'},
        {"<rPr>": '<rPr><family val="34"/>'},
        {'<color theme="1"/>': '<color rgb="#000"/>'},
        {"<xf ": '<xf xxid="1" '},
        {"builtinId": "biltinId"},
        {"<left/>": '<left style="solid"/>'},
    ],
    ids=["strict", "fill", "family", "run's family", "colour", "xxid", "named style", "border"],
)
def test_an_xlsx_that_openpyxl_rejects_is_read_with_its_formats(tmp_path, replacements):
    sheet = sheet_of(HEADER, [CellRichText("10", aligned("6")), 0.25, "q1"])
    sheet["B2"].number_format = "0%"
    Image.new("RGB", (8, 8)).save(png := io.BytesIO(), "png")
    sheet.add_image(openpyxl.drawing.image.Image(png), "D2")
    sheet.parent.save(saved := io.BytesIO())
    table = read(tmp_path, "t.xlsx", edit_xml(saved.getvalue(), replacements))
    assert cells(table) == [["10⁶", "25%", "q1"]]
    assert [picture.content[1:4] for _, picture in table.rows[0].pasted] == [b"PNG"]


def test_rich_text_and_formulas_as_excel_writes_them(tmp_path):
    """openpyxl writes neither a bare <u/>, nor a formula's value, nor a picture in a cell."""
    rich_text = "<r><t>Il </t></r><r><rPr><u/></rPr><t>gatto</t></r><r><t>_x000D_\n?</t></r>"
    row = (
        f'<row r="2"><c r="A2" t="inlineStr"><is>{rich_text}</is></c>'
        '<c r="B2"><f>1+1</f><v>2</v></c><c r="C2" t="str"><f>""</f><v></v></c>'
        '<c r="D2" t="e" vm="1"><v>#VALUE!</v></c></row></sheetData>'
    )
    table = read(tmp_path, "t.xlsx", edit_xml(workbook(Prova=[HEADER]), {"</sheetData>": row}))
    assert cells(table) == [["Il <u>gatto</u>\n?", "2", ""]]
    assert len(table.rows[0].pasted) == 1


@pytest.mark.parametrize(("stray", "more"), [("x", [["", "", ""]]), (None, [])])
def test_a_far_cell_costs_no_more_than_a_near_one(tmp_path, stray, more):
    sheet = sheet_of(HEADER, *ROWS)
    sheet["XFD1048576"] = stray
    sheet["XFD1048576"].font = Font(bold=True)
    sheet.merged_cells.add("D1:XFC1048576")
    sheet.parent.save(tmp_path / "t.xlsx")
    tracemalloc.start()
    try:
        assert cells(read_table(tmp_path / "t.xlsx", HEADER)) == ROWS + more
        assert tracemalloc.get_traced_memory()[1] < 50_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("lines", "replies"),
    [
        ('"Penso.\nRisposta: B"', ["Penso.\nRisposta: B"]),
        ('A\n"Penso, poi\n\ndico:\t""B"""', ["A", 'Penso, poi\n\ndico:\t"B"']),
        ('"A"\n""\n\nC', ["A", "", "C"]),
        ('"Sì" direi\nB, forse', ['"Sì" direi', "B, forse"]),
    ],
)
def test_quotes_in_a_lone_column(tmp_path, lines, replies):
    table = read(tmp_path, "t.csv", f"risposta\n{lines}\n")
    assert [row.text("risposta") for row in table.rows] == replies


def test_a_lone_column_with_quotes_of_both_kinds_is_refused(tmp_path):
    with pytest.raises(InputError, match="quotation mark"):
        read(tmp_path, "t.csv", 'risposta\n"Sì" direi\n"Penso.\nRisposta: B"\n')


def read_json(folder, content, expected=EXAM):
    (folder / "t.json").write_text(json.dumps(content))
    return read_table(folder / "t.json", expected)


QUESTIONS = [{"Domanda": "Chi?", "risposta": "B"}, {"domanda": "Dove?", "risposta": "A"}]
PASSAGE = {"brano": "Il mare", "tipo": "multipla", "domande": QUESTIONS}
CHOICES = [{"label": "A", "text": "sì"}, {"label": "B", "text": "no"}]


@pytest.mark.parametrize("content", [[PASSAGE], PASSAGE, {"version": 1, "data": [PASSAGE]}])
def test_each_nested_question_is_a_row_with_its_parents_fields(tmp_path, content):
    table = read_json(tmp_path, content)
    assert table.columns == ("brano", "tipo", "domanda", "risposta")
    assert values(table) == [
        ["Il mare", "multipla", "Chi?", "B"],
        ["Il mare", "multipla", "Dove?", "A"],
    ]


def test_squads_layout(tmp_path):
    answers = [{"text": "Roma", "answer_start": 2}, {"text": "a Roma", "answer_start": 0}]
    paragraph = {"context": "a Roma", "qas": [{"question": "Dove?", "answers": answers}] * 2}
    table = read_json(tmp_path, {"data": [{"title": "T", "paragraphs": [paragraph] * 2}]})
    assert table.columns == ("title", "context", "question", "answers")
    assert [row.cell("answers.text") for row in table.rows] == [["Roma", "a Roma"]] * 4


def test_nesting_loses_no_field_and_no_row(tmp_path):
    questions = [QUESTIONS[0] | {"id": "q"}, 7, QUESTIONS[1] | {"brano": None}]
    parts = [{"id": "p", "brano": "Il mare", "domande": questions}, {"brano": "Solo"}]
    table = read_json(tmp_path, [{"id": "t", "parti": parts}])
    first, broken, last, childless = table.rows
    assert [first.text(name) for name in ("id", "parent.id", "parent.parent.id")] == [*"qpt"]
    assert broken.problem
    assert last.text("brano") == "Il mare"
    assert (childless.text("brano"), childless.text("domanda")) == ("Solo", "")


@pytest.mark.parametrize(
    "row",
    [
        {"question": "Chi?", "choices": CHOICES, "answerkey": "B"},
        {"domanda": "Chi?", "varianti": CHOICES, "risposta": "B"},
        {"domanda": "Chi?", "options": [{"A": "sì"}, {"B": "no"}]},
        {"domanda": "Chi?", "risposta": "B", "esempi": [{"question": "Che?", "answerKey": "A"}]},
        {"text": "A Roma", "entities": [{"entity_text": "Roma", "type": "LOC"}]},
        {"frase": "A Roma", "entities": [{"text": "Roma", "label": "LOC"}], "note": ["x"]},
    ],
)
def test_lists_that_are_parts_of_a_row_stay_cells(tmp_path, row):
    for content in ([row], row):
        assert [read_row.cells for read_row in read_json(tmp_path, content).rows] == [row]


def test_questions_in_two_lists_are_refused(tmp_path):
    with pytest.raises(InputError, match="rows under each of train, test"):
        read_json(tmp_path, {"train": QUESTIONS, "test": QUESTIONS})


def test_dotted_names(tmp_path):
    question = {"Stem": "Chi?", "choices": CHOICES, "a": "inner"}
    table = read_json(tmp_path, [{"question": question, "question.a": "own", "options": [*"xyz"]}])
    assert table.paths() == (*table.columns, "question.stem", "question.choices")
    assert table.find("question.none", "options[3]", "Question.STEM") == "question.stem"
    [row] = table.rows
    reached = {
        "question.stem": "Chi?",
        "question.choices": CHOICES,
        "question.choices.text": ["sì", "no"],
        "question.choices.text[1]": "no",
        "question.choices[0].Label": "A",
        "question.a": "own",
        "options[2]": "z",
    }
    assert {name: row.cell(table.require(name)) for name in reached} == reached
    for name in ("options[3]", "options.text", "question.stem[0]", "none.stem", "options[x]"):
        assert (table.find(name), row.text(name)) == (None, "")


@given(st.text(st.characters(codec="utf-8", exclude_characters="\r\ufeff"), min_size=1))
@example("id\ttext\tirony\n1\tДега Визану\t1\n2\tPiove\t0\n")
@example("id\ttext\tirony\n1\tChe bello, è lunedì\0\t1\n2\tPiove\t0\n")
def test_utf_8_is_never_taken_for_another_encoding(tmp_path, text):
    (tmp_path / "x.txt").write_bytes(text.encode())
    assert read_raw_text(tmp_path / "x.txt") == text
