import re

from hypothesis import given
from hypothesis import strategies as st

from pagella.report.exports.latex import escape


def test_what_tex_would_act_on_is_spelt_out():
    assert escape("[a]\n*b--c $^~") == r"{[}a] {*}b-{}-c \$\textasciicircum{}\textasciitilde{}"
    assert escape("Perché più") == "Perché più"


@given(st.text('\\{}$&#^_~%<>|"\n\r\x00\x0c\u2028 a'))
def test_only_known_commands_remain(text):
    escapes = r"\\[{}$&#_%]|\\text(backslash|ascii\w+|less|greater|bar)\{\}|\\texttt\{\\char34\}"
    assert re.fullmatch("[a ?]*", re.sub(escapes, "", escape(text)))
