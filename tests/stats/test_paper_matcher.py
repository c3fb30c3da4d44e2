import pytest

from pagella.benchmarks.invalsi.paper_matcher import paper_matches


@pytest.mark.parametrize(
    ("reply", "gold", "kind", "expected"),
    [
        ("La risposta è B.", "B", "letter", True),
        ("La scelta giusta è B.", "B", "letter", True),
        ("Il risultato è B.", "B", "letter", False),
        ("La risposta è C.", "B", "letter", False),
        ("B è la risposta.", "B", "letter", False),
        ("Il risultato è 12.", "12", "number", True),
        ("La scelta è 12.", "12", "number", False),
        ("La risposta è minore della", "minore della", "words", True),
        ("La risposta è questa", "", "words", False),
        ("La frase è vera.", "vero", "truth", True),
        ("Segno (F).", "falso", "truth", True),
        ("La frase è falsa.", "vero", "truth", False),
        ("Non saprei.", "falso", "truth", False),
    ],
)
def test_the_rule(reply, gold, kind, expected):
    assert paper_matches(reply, gold, kind) is expected


@pytest.mark.parametrize(("distance", "expected"), [(34, True), (35, False)])
def test_the_window_is_counted_from_the_start_of_the_cue(distance, expected):
    assert paper_matches("risposta".ljust(distance) + "7", "7", "number") is expected


@pytest.mark.parametrize(
    ("reply", "gold", "kind", "expected"),
    [
        ("la risposta è 15", "5", "number", True),
        ("la risposta è 2,5", "2.5", "number", False),
        ("La risposta è C. Allora ho finito.", "A", "letter", True),
        ("La risposta è B. Lo si vede dal testo, che parla di Bologna.", "B", "letter", False),
        ("Non è vero.", "vero", "truth", True),
        ("È vera. Anzi, è falsa.", "falso", "truth", False),
        ("La frase è vera", "vero", "truth", False),
    ],
)
def test_the_faults_are_kept(reply, gold, kind, expected):
    assert paper_matches(reply, gold, kind) is expected
