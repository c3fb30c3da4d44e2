r"""What \n means in an option's text."""

import pytest
import tiny
from commands import pagella
from matplotlib._mathtext_data import tex2uni

from pagella.cli.options import with_line_breaks


def test_latex_reaches_the_prompt_as_typed(tmp_path):
    (tmp_path / "exam.csv").write_text("domanda,A,B,risposta\nQuale?,x,y,B\n")
    model = tiny.save(tmp_path / "model", tiny.causal())
    texts = [
        "--system",
        r"Sia x \neq 0.",
        "--template",
        r"{question}\nQuesta: $a\neq b$\nRisposta:\n",
    ]
    arguments = ["run", "exam", "-m", model, "--data", tmp_path / "exam.csv", *texts]
    assert pagella(*arguments, "--out", tmp_path / "run").status == 0
    [item] = pagella("show", tmp_path / "run", "--items").lines
    assert item["prompt"].startswith(
        "Sia x \\neq 0.\n\nQuale?\nA. x\nB. y\nQuesta: $a\\neq b$\nRisposta:\n"
    )


def test_every_symbol_that_matplotlib_knows_is_kept():
    formulas = [f"$a\\{name} b$" for name in tex2uni if name.startswith("n")]
    assert len(formulas) > 40
    assert with_line_breaks(formulas) == formulas


@pytest.mark.parametrize(
    "text", [r"x\neq0", r"x \ne y", r"\(x\ne y\)", r"\nabla f, \nu_0, \not= e \notin", r"\newline"]
)
def test_a_command_is_kept(text):
    assert with_line_breaks(text) == text


@pytest.mark.parametrize(
    "text",
    [
        "\n\n",
        "{text}\nrisposta:",
        "d) 4\ne) 5",
        "Leggi\ni testi\ne rispondi",
        "Scegli:\nequazione\nuno\notto\nè",
        "Costa 5$\ne non 6$",
        "$x$\ne $y$",
    ],
)
def test_any_other_breaks_the_line(text):
    assert with_line_breaks(text.replace("\n", r"\n")) == text


def test_a_second_backslash_keeps_it():
    assert with_line_breaks(r"C:\\nuovi") == r"C:\nuovi"
