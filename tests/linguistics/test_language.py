import pytest

from pagella.linguistics.language import is_wrong_language

ITALIAN = "Il treno per Bologna parte alle otto, ma oggi è in ritardo di venti minuti."
CODE = "```python\nfor line in open(path):\n    print('the first word of this line is', line)\n```"
FORMULA = r"$$\text{the total number of apples} = \frac{\text{price of the box}}{2}$$"


@pytest.mark.parametrize("text", [ITALIAN, ITALIAN.upper(), f"{CODE * 9}{ITALIAN}{FORMULA * 9}"])
def test_italian_is_italian(text):
    assert is_wrong_language(text, "it") is False
    assert is_wrong_language(text, "en") is True


@pytest.mark.parametrize(
    "text",
    [
        "The train to Bologna leaves at eight, but today it is twenty minutes late.",
        "El tren para Bolonia sale a las ocho, pero hoy lleva veinte minutos de retraso.",
        "Le train pour Bologne part à huit heures, mais il a vingt minutes de retard.",
        "The first ticket costs $5 and the second of the two tickets costs $12 in all.",
    ],
)
def test_other_languages_are_wrong(text):
    assert is_wrong_language(text, "it") is True
    assert is_wrong_language(text.upper(), "it") is True


@pytest.mark.parametrize("text", ["", "Roma.", "The answer is B.", "3,5 + 12 = 15,5 " * 9, CODE])
def test_too_little_prose_has_no_verdict(text):
    assert is_wrong_language(text, "it") is None


def test_an_unknown_code_has_no_verdict():
    assert is_wrong_language(ITALIAN, "xx") is None


@pytest.mark.parametrize(
    ("file", "is_wrong"), [("newstest2019-ref.ita.txt", False), ("newstest2019-src.eng.txt", True)]
)
def test_news_in_capitals(reference, file, is_wrong):
    lines = (reference / "data/ntrex-it" / file).read_text(encoding="utf-8").splitlines()
    verdicts = [is_wrong_language(line.upper(), "it") for line in lines]
    assert verdicts.count(is_wrong) > 0.9 * len(lines)
    assert verdicts.count(not is_wrong) < 0.005 * len(lines)
