import csv
import io
import unicodedata

import openpyxl
import pytest

from pagella.core.errors import InputError

IRONITA = [
    ("595524450503815168", "Che bello, piove ancora", "1"),
    ("5014366382", "Il treno è partito", "0"),
    ("595524450503815169", "Ottimo, un altro lunedì", "1"),
]
HATE = [("11", '"Il bar è chiuso', "0"), ("12", "Testo, uno, due", "1"), ("13", 'Fine"', "0")]
CLASSES = ["pos=bella", "neg=brutta"]


def triples(dataset):
    return [(text.id, text.cells["text"], "".join(text.gold)) for text in dataset.items]


def table(rows, separator, end="\n"):
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=separator, lineterminator=end).writerows(rows)
    return buffer.getvalue()


def raw(rows, end="\n"):
    return "".join("\t".join(row) + end for row in rows)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (table([("id", "text", "irony"), *IRONITA], ";"), "utf-8"),
        (table([("ID", " Text ", "IRONY"), *IRONITA], ";", "\r\n"), "cp1252"),
        (table([("IronITA",), (), ("id", "text", "irony"), (), *IRONITA], ","), "utf-8-sig"),
        (table([(*row, "0", "HSC") for row in IRONITA], "\t", "\r"), "utf-16"),
        (unicodedata.normalize("NFD", table([("id", "text", "label"), *IRONITA], ",")), "utf-8"),
        (
            table([("id", "text", "irony"), *((i, t, f"{g},0") for i, t, g in IRONITA)], ";"),
            "utf-8",
        ),
        (
            table([("id", "text", "irony"), *((f"{i}.0", t, g) for i, t, g in IRONITA)], ","),
            "utf-8",
        ),
    ],
)
def test_ironita_reads_the_same_however_it_was_saved(evalita, write, text, encoding):
    file = write("elg/test_gold_ironita2018_anon_REV_.csv", text, encoding)
    assert triples(evalita.read("ironita", file.parent)) == IRONITA


def test_a_spreadsheet_has_labels_and_some_ids_as_numbers(evalita, tmp_path):
    book = openpyxl.Workbook()
    for row in (
        ["id", "text", "irony"],
        [5014366382.0, "Uno", 1.0],
        [5.28476543472128e17, "Due", False],
    ):
        book.active.append(row)
    book.save(tmp_path / "test_gold_ironita2018.xlsx")
    assert triples(evalita.read("ironita", tmp_path)) == [
        ("5014366382", "Uno", "1"),
        ("528476543472128000", "Due", "0"),
    ]


@pytest.mark.parametrize("name", ["haspeede-tw", "haspeede2-tweets"])
@pytest.mark.parametrize(
    "text",
    [
        raw(HATE),
        raw(HATE, "\r\n"),
        table(HATE, "\t"),
        raw((id, gold, text) for id, text, gold in HATE),
        table([(id, gold, text) for id, text, gold in HATE], "\t"),
        raw([("id", "text ", "hs", "stereotype"), *((*row, "1") for row in HATE)]),
        table([("id", "full_text", "hs", "stereotype"), *((*row, "1") for row in HATE)], ","),
    ],
)
def test_haspeede_copies_read_like_the_original(evalita, write, name, text):
    assert triples(evalita.read(name, write("copy.tsv", text))) == HATE


def test_haspeede2_reads_hate_and_not_stereotype(evalita, data):
    assert triples(evalita.read("haspeede2-tweets", data)) == [
        ("31", '"Domani nevica', "1"),
        ("32", 'Oggi "forse" no', "0"),
        ("33", "Chi lo sa", "1"),
    ]


def test_the_grids_haspeede2_is_found_in_a_folder(evalita, write):
    name = "grid/Test_set/haspeede2_reference_taskAB-news_anon_revised.tsv"
    file = write(name, table([("id", "full_text", "hs"), *HATE], ","))
    assert triples(evalita.read("haspeede2-news", file.parents[1])) == HATE


def test_ami_takes_whole_texts_from_the_file_beside_its_gold(evalita, data):
    assert triples(evalita.read("ami", data)) == [
        ("5001", ("Una lunga gita. " * 20).strip(), "11"),
        ("5002", '"Ciao" disse', "10"),
        ("5003", "Buona sera", "00"),
    ]


def test_ami_without_that_file_names_the_cut_texts(evalita, data):
    (data / "ami/AMI2020_test_raw.tsv").unlink()
    dataset = evalita.read("ami", data)
    assert len(dataset.items[0].cells["text"]) == 255
    assert "put AMI2020_test_raw.tsv beside it (row 1)" in dataset.warnings[0]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [("5003", "7", "lacks id 5003"), ("Buona", "X", "differs at id 5003")],
)
def test_ami_texts_that_do_not_match_the_gold_are_refused(evalita, data, old, new, message):
    file = data / "ami/AMI2020_test_raw.tsv"
    file.write_text(file.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        evalita.read("ami", data)


def test_unusable_rows_are_counted_and_named(evalita, write):
    file = write("x.csv", "id,text,irony\n1,Uno,1\n2,,0\n3,Tre,2\n4,Quattro,\n5,a,b,1\n")
    dataset = evalita.read("ironita", file)
    assert dataset.size == 1
    for row, reason in enumerate(
        ["text is empty", "not one of 0, 1", "irony is empty", "cells"], 2
    ):
        assert reason in dataset.warnings[row - 2]
        assert f"(row {row})" in dataset.warnings[row - 2]


def test_other_data_of_the_official_size_is_told_from_the_test_set(evalita, write):
    def warnings(hateful):
        rows = [(str(n), "Testo", str(int(n < hateful))) for n in range(1000)]
        return evalita.read("haspeede-tw", write("x.tsv", raw(rows)), limit=5).warnings

    assert warnings(324) == []
    assert "not the official test set" in warnings(325)[0]


def test_classify_maps_columns_and_spellings(evalita, write):
    file = write("x.csv", "Codice;La Recensione;Voto\n007;Bello;POS\n008;Brutto; Neg\n")
    columns = ["text=la recensione", "label=Voto", "id=codice"]
    dataset = evalita.read("classify", file, label=CLASSES, column=columns)
    assert triples(dataset) == [("007", "Bello", "pos"), ("008", "Brutto", "neg")]


@pytest.mark.parametrize("text", ["testo\nBello\n", "text,label\nBello,\n"])
def test_classify_needs_no_gold(evalita, write, text):
    assert triples(evalita.read("classify", write("x.csv", text))) == [("1", "Bello", "")]


@pytest.mark.parametrize("text", ['text\n"Sì, certo; ""no"""\n', 'text\nSì, certo; "no"\n'])
def test_a_lone_column_of_texts_needs_no_quoting(evalita, write, text):
    assert (
        evalita.read("classify", write("x.csv", text)).items[0].cells["text"] == 'Sì, certo; "no"'
    )


def test_keys_pair_texts_across_files_and_tell_copies_apart(evalita, write):
    def keys(text, **options):
        return [
            item.key for item in evalita.read("classify", write("x.csv", text), **options).items
        ]

    first = keys("text\nUno\nDue\nUno\n")
    assert len(set(first)) == 3
    assert keys("id,text\n9,Due\n") == [first[1]]
    assert set(keys("text\nUno\nDue\nUno\n", limit=2)) < set(first)


@pytest.mark.parametrize(
    ("name", "text", "options", "message"),
    [
        ("classify", "corpo\nCiao\n", {}, "--column text=NAME"),
        ("classify", "text\nCiao\n", {"column": "label=voto"}, "no column 'voto'"),
        ("classify", "text\nCiao\n", {"column": "testo=text"}, "did you mean text"),
        ("classify", "text\nCiao\n", {"column": "text"}, "not ROLE=NAME"),
        ("classify", "text,a\nCiao,1\n", {"by": "a"}, "--by has no effect without gold"),
        ("classify", "text,label\nCiao,x\n", {"label": CLASSES}, "not one of pos, neg"),
        ("ironita", "text,irony\nCiao,1\n", {"column": "text=a"}, "no column 'a'"),
        ("ironita", "text,irony\nCiao,1\n", {"group": "autore"}, "no column 'autore'"),
    ],
)
def test_mistakes_name_their_cause(evalita, write, name, text, options, message):
    with pytest.raises(InputError, match=message):
        evalita.read(name, write("x.csv", text), **options)
