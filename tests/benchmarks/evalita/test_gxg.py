import re
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pagella.benchmarks.evalita.readers import read_documents
from pagella.core.errors import InputError

OPENING = '<doc id="7" genre="diary" gender="?">'


@pytest.mark.parametrize("gold", ["1\tF\n2\tM\n3\tM\n", "Diari\n\n3;m\r\n1;f\r\n2;m"])
def test_gold_goes_by_position_and_not_by_id(evalita, data, gold):
    (data / "gxg/Gold/test_DI.gold").write_text(gold)
    texts = evalita.read("gxg-di", data).items
    assert [(text.columns["doc"], text.gold[0], text.cells["text"]) for text in texts] == [
        ("30", "F", "Pane & burro, 2 < 3\nseconda riga\x85 e fine"),
        ("1", "M", "Ho scritto </doc> sul quaderno <3"),
        ("2", "M", "Oggi piove."),
    ]


@pytest.mark.parametrize(
    ("gold", "message"),
    [
        ("1\tF\n2\tM\n", "2 numbered lines for 3 documents, and none for position 3"),
        ("1\tF\n2\tM\n3\tM\n4\tF\n", "4 numbered lines for 3 documents"),
        ("1\tF\n2\tM\n3\tM\n3\tF\n", "4 numbered lines for 3 documents"),
        ("30\tF\n1\tM\n2\tM\n", "none for position 3"),
    ],
)
def test_a_gold_file_that_does_not_match_is_refused(evalita, data, gold, message):
    (data / "gxg/Gold/test_DI.gold").write_text(gold)
    with pytest.raises(InputError, match=message):
        evalita.read("gxg-di", data)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("<3\n</doc>\n", "<3\n", "lacks the </doc> of document 2"),
        ("piove.\n</doc>\n", "pio", "lacks the </doc> of document 3"),
        ('<doc id="1" genre="diary" gender="?">\n', "", "outside any <doc> after document 1"),
        ('gender="?"', 'gender="F"', "document 2 another gender"),
    ],
)
def test_damaged_or_training_texts_are_refused(evalita, data, old, new, message):
    file = data / "gxg/Test/GxG_Diary.txt"
    file.write_text(file.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        evalita.read("gxg-di", data)


LINE = st.lists(st.sampled_from(["è", "&", "<", ">", " ", "\x85", "</doc>", OPENING])).map(
    lambda parts: f"Oggi{''.join(parts)}"
)


@given(st.lists(st.lists(LINE, max_size=3).map("\n".join), min_size=1, max_size=4))
def test_any_text_survives(write, texts):
    file = write("x.txt", "".join(f"{OPENING}\n{text}\n</doc>\n" for text in texts))
    assert [document.text for document in read_documents(file)] == texts


@given(st.lists(st.sampled_from([OPENING, "</doc>", "\n", "\r", "<doc ", 'id="', "a"])))
def test_garbage_gives_every_document_or_a_message(write, parts):
    with suppress(InputError):
        documents = read_documents(write("x.txt", "".join(parts)))
        assert len(documents) == re.split("[\r\n]", "".join(parts)).count(OPENING)


def test_the_real_twitter_gold_is_joined_by_position(evalita, reference):
    folder = reference / "data/evalita/gxg"
    texts = evalita.read("gxg-tw", folder).items
    genders = (folder / "Gold/test_TW.gold").read_text().split()[1::2]
    ids = re.findall(r'<doc id="(\d+)"', (folder / "Test/GxG_Twitter.txt").read_text("utf-8"))
    assert ids[0] != "1"
    assert [(text.columns["doc"], text.gold[0]) for text in texts] == list(
        zip(ids, genders, strict=True)
    )
