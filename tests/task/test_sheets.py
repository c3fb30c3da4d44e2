"""What a sheet hides, leaves uncomputed, underlines or has pasted on it."""

import base64
import io
import json
import zipfile

import openpyxl
import pytest
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from openpyxl.chart import BarChart
from openpyxl.drawing.image import Image as Drawing
from openpyxl.drawing.spreadsheet_drawing import AnchorMarker, TwoCellAnchor
from openpyxl.styles import Font
from PIL import Image
from scripted import read

from pagella import InputError
from pagella.data import pictures

ROWS = [["domanda", "A", "B", "C", "risposta"], *([f"{n}?", "x", "y", "z", "A"] for n in "123")]


def png():
    Image.new("RGB", (8, 8), "red").save(file := io.BytesIO(), "png")
    return file.getvalue()


@pytest.fixture
def sheet():
    sheet = openpyxl.Workbook().active
    for row in ROWS:
        sheet.append(row)
    return sheet


@pytest.fixture
def exam(sheet, tmp_path):
    def exam(task="exam", **options):
        sheet.parent.save(tmp_path / "exam.xlsx")
        return read(task, tmp_path / "exam.xlsx", **options)

    return exam


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_a_hidden_sheet_is_never_read(sheet, exam, state):
    old = sheet.parent.create_sheet("vecchio")
    old.append(ROWS[0])
    old.append(["Vecchia?", "x", "y", "z", "B"])
    old.sheet_state = state
    assert [item.gold for item in exam().items] == [("A",)] * 3


def test_hidden_rows_are_named(sheet, exam):
    sheet.row_dimensions[3].hidden = True
    dataset = exam()
    assert len(dataset.items) == 3
    assert dataset.warnings == [
        "1 row hidden in the sheet, perhaps by a filter, scored all the same (row 2)."
    ]


def test_a_formula_with_no_stored_value_skips_its_row(sheet, exam):
    sheet["D3"] = "=1+1"
    dataset = exam()
    assert [item.row for item in dataset.items] == [1, 3]
    assert "c is a formula with no stored value" in dataset.warnings[0]


@pytest.mark.parametrize(
    ("question", "font", "shown"),
    [
        ("Che cos'è la parola sottolineata? ", {"u": "single"}, "<u>gatto</u>"),
        ("Analizza. ", {"u": "double", "b": True}, "<u>gatto</u>"),
        ("Analizza la parola in grassetto. ", {"b": True}, "<b>gatto</b>"),
        ("Analizza la parola in corsivo. ", {"i": True}, "<i>gatto</i>"),
        ("Analizza la parola evidenziata. ", {"color": "FFFF0000"}, "<mark>gatto</mark>"),
        ("Analizza. ", {"b": True}, "gatto"),
    ],
)
def test_words_that_are_set_apart_keep_a_mark(sheet, exam, question, font, shown):
    sheet["A2"] = CellRichText(f"{question}Il ", TextBlock(InlineFont(**font), "gatto "), "dorme.")
    sheet["B2"].font = Font(u="single", b=True)  # as teachers mark the right option
    sheet["E1"] = CellRichText("risposta ", TextBlock(InlineFont(u="single"), "corretta"))
    expected = f"{question}Il {shown} dorme.\nA. x\nB. y\nC. z"
    assert exam().items[0].cells["question"] == expected


def test_a_pasted_picture_goes_with_its_row_and_a_logo_with_none(sheet, exam):
    for cell_name in "F1", "F3":
        sheet.add_image(Drawing(io.BytesIO(png())), cell_name)
    first, second, third = exam().items
    assert (first.pictures, third.pictures) == ((), ())
    assert [pictures.cache_path(name).read_bytes() for name in second.pictures] == [png()]


@pytest.mark.parametrize(
    ("anchor", "fault", "left"),
    [
        ("D3", "pasted as an option", [1, 3]),
        (TwoCellAnchor(_from=AnchorMarker(5, 0, 2), to=AnchorMarker(6, 0, 3, 9)), "one row", [1]),
        (None, "a chart", [1, 3]),
    ],
)
def test_what_is_pasted_and_cannot_be_shown_stops_its_rows(sheet, exam, anchor, fault, left):
    def paste():
        sheet._images.clear()  # saving closes a picture's file
        sheet.add_image(Drawing(io.BytesIO(png())), anchor)

    paste() if anchor else sheet.add_chart(BarChart(), "F3")
    with pytest.raises(InputError, match=f"in row 2.*{fault}"):
        exam()
    if anchor:
        paste()
    assert [item.row for item in exam(skip_bad_pictures=True).items] == left


def test_a_text_to_classify_is_not_asked_without_its_picture(sheet, exam):
    sheet["A1"], sheet["E1"] = "text", "label"
    sheet.add_image(Drawing(io.BytesIO(png())), "F3")
    assert [item.row for item in exam("classify").items] == [1, 3]


@pytest.mark.parametrize("column", ["immagine", "image_base64", "allegato"])
@pytest.mark.parametrize(
    "encode",
    [str, "data:image/png;base64,{}".format, lambda code: {"bytes": code}, lambda code: [code]],
)
def test_a_picture_in_base64_is_sent(tmp_path, column, encode):
    row = {"domanda": "Rosso?", "risposta": "V", column: encode(base64.b64encode(png()).decode())}
    (path := tmp_path / "exam.jsonl").write_text(json.dumps(row))
    [item] = read("exam", path).items
    assert [pictures.cache_path(name).read_bytes() for name in item.pictures] == [png()]


def test_an_ods_is_read_as_an_xlsx_is(tmp_path):
    def row(*cells, more=""):
        texts = (
            cell
            if cell.startswith("<table")
            else f'<table:table-cell office:value-type="string"><text:p>{cell}</text:p>'
            "</table:table-cell>"
            for cell in cells
        )
        return f"<table:table-row {more}>{''.join(texts)}</table:table-row>"

    picture = '<table:table-cell><draw:frame><draw:image xlink:href="Pictures/1.png"/></draw:frame>'
    quarter = '<table:table-cell office:value-type="percentage" office:value="0.25"><text:p>25%'
    rows = [
        row("domanda", "A", "B", "risposta"),
        row('Il <text:span text:style-name="U">gatto</text:span>?', "x", "y", "A"),
        row(
            "Due?",
            quarter + "</text:p></table:table-cell>",
            "y",
            "A",
            more='table:visibility="filter"',
        ),
        row("Tre?", "x", "y", "A", picture + "</table:table-cell>"),
        row("Quattro?", "x", '<table:table-cell table:formula="of:=1+1"/>', "A"),
    ]
    namespaces = {
        "office": "office",
        "table": "table",
        "text": "text",
        "style": "style",
        "draw": "drawing",
    }
    spaces = (
        f'xmlns:{n}="urn:oasis:names:tc:opendocument:xmlns:{k}:1.0"' for n, k in namespaces.items()
    )
    content = f"""<office:document-content {" ".join(spaces)} xmlns:xlink="http://www.w3.org/1999/xlink">
    <office:automatic-styles>
    <style:style style:name="U"><style:text-properties style:text-underline-style="solid"/>
    </style:style>
    <style:style style:name="H" style:family="table"><style:table-properties table:display="false"/>
    </style:style></office:automatic-styles><office:body><office:spreadsheet>
    <table:table table:name="nuovo">{"".join(rows)}</table:table>
    <table:table table:name="vecchio" table:style-name="H">{"".join(rows[:2])}</table:table>
    </office:spreadsheet></office:body></office:document-content>"""
    with zipfile.ZipFile(path := tmp_path / "exam.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", content)
        archive.writestr("Pictures/1.png", png())
    dataset = read("exam", path)
    assert [(item.cells["question"], len(item.pictures)) for item in dataset.items] == [
        ("Il <u>gatto</u>?\nA. x\nB. y", 0),
        ("Due?\nA. 25%\nB. y", 0),
        ("Tre?\nA. x\nB. y", 1),
    ]
    assert "no stored value" in dataset.warnings[0] and "hidden" in dataset.warnings[1]
