import pytest
from hypothesis import given
from hypothesis import strategies as st

from pagella.core.errors import InputError
from pagella.linguistics.trees import parse_conllu, read_conllu

FALL = """\
# sent_id = caduta
1\tÈ\tessere\tAUX\t_\t_\t2\taux\t_\t_
2\tcascato\tcascare\tVERB\t_\tTense=Past|VerbForm=Part\t0\troot\t_\t_
3-4\tal\t_\t_\t_\t_\t_\t_\t_\t_
3\ta\ta\tADP\t_\t_\t5\tcase\t_\t_
4\til\til\tDET\t_\t_\t5\tdet\t_\t_
4.1\tduro\tduro\tADJ\t_\t_\t_\t_\t5:amod\t_
5\tsuolo\tsuolo\tNOUN\t_\t_\t2\tobl\t_\tSpaceAfter=No
6\t.\t.\tPUNCT\t_\t_\t2\tpunct\t_\t_
"""


def test_ranges_and_empty_nodes_are_not_words():
    [tree] = parse_conllu(FALL, "x")
    assert [word.form for word in tree.words] == ["È", "cascato", "a", "il", "suolo", "."]
    assert (tree.text, tree.id) == ("È cascato al suolo.", "caduta")
    assert (tree.root().feature("Tense"), tree.root().feature("Mood")) == ("Past", None)


def test_sentences_with_one_id_stay_apart():
    sentence = "# text = a = b\n" + FALL
    assert [(t.id, t.text) for t in parse_conllu(f"{sentence}\n" * 2, "x")] == [
        ("caduta", "a = b")
    ] * 2


@pytest.mark.parametrize(
    "saved",
    [
        FALL.encode("utf-8-sig"),
        FALL.encode("utf-16"),
        FALL.encode("cp1252"),
        FALL.replace("\n", "\r\n").encode(),
        FALL.replace("\n", "\r").encode(),
        FALL.replace("È", "E\u0300").encode(),
        FALL.rstrip().encode(),
        FALL.replace("\n", "\t \n").encode(),
        FALL.replace("caduta\n", "caduta\n\n").encode(),
        FALL.replace("root", "ROOT").replace("NOUN", "noun").encode(),
        f"\n\n{FALL}\n\t\t\n\n".encode(),
    ],
)
def test_however_the_file_was_saved(tmp_path, saved):
    (tmp_path / "a.conllu").write_bytes(saved)
    assert read_conllu(tmp_path / "a.conllu") == parse_conllu(FALL, "x")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("4\til\til", "4 il il", "line 6.*10 tab-separated columns, not 8"),
        ("4\til", "7\til", "line 6.*ID is 7: expected 4"),
        ("4\til", "1\til", "line 6.*blank line between sentences"),
        ("DET", "RD", "line 6.*UPOS is 'RD'"),
        ("5\tdet", "_\tdet", "line 6.*HEAD is _"),
        ("5\tdet", "-1\tdet", "line 6.*HEAD is -1"),
        ("5\tdet", "x\tdet", "line 6.*HEAD must be numbers"),
        ("5\tdet", "9\tdet", "line 6.*ends at word 6"),
        ("5\tdet", "5\t_", "line 6.*DEPREL"),
        ("5\tdet", "0\tdet", "line 6.*second word has HEAD 0"),
        ("5\tdet", "4\tdet", "line 6.*cycle"),
        ("2\tobl", "5\tobl", "line 8.*cycle"),
        ("0\troot", "5\troot", "line [38].*cycle"),
        ("3-4", "3-9", "line 9.*ends before its words"),
    ],
)
def test_a_malformed_line_is_named(old, new, message):
    with pytest.raises(InputError, match=f"a.conllu, {message}"):
        parse_conllu(FALL.replace(old, new), "a.conllu")


def test_a_file_without_sentences_is_refused(tmp_path):
    (tmp_path / "a.conllu").write_text("# text = niente\n")
    with pytest.raises(InputError, match="no sentences"):
        read_conllu(tmp_path / "a.conllu")


@given(st.integers(0, len(FALL)), st.integers(0, 5), st.text("0123456789\t\n_-.#x²", max_size=4))
def test_a_damaged_file_gives_trees_or_a_line_number(start, length, insert):
    try:
        trees = parse_conllu(FALL[:start] + insert + FALL[start + length :], "x")
    except InputError as error:
        assert ", line " in str(error)
    else:
        assert all(sorted(tree.top_down()) == list(tree.words) for tree in trees)
