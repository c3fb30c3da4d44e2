import pytest
from scripted import plan

from pagella.core.errors import InputError
from pagella.core.requests import FillRequest

MASKED, CAUSAL = frozenset({"fill"}), frozenset({"score", "generate"})
TEXT = "Che bello, piove ancora"


def first_request(name, data, verbs, **options):
    return next(iter(plan(name, data, verbs, **options).stages[0].requests(None).values()))


def test_the_default_is_the_papers_method(data):
    assert first_request("ironita", data, MASKED) == FillRequest(
        ("", TEXT, " Questa frase è", ""), mask=3, text=1, words=("normale", "ironica")
    )
    gxg = first_request("gxg-di", data, MASKED)
    assert (gxg.pieces[2], gxg.words) == (" L'autore di questa frase è", ("uomo", "donna"))


def test_sentipolcs_four_labels_cost_one_request_a_tweet(evalita, data):
    model = evalita.model(evalita.stated)
    assessment = evalita.assess("sentipolc", data, model)
    words = ("oggettiva", "soggettiva", "normale", "positiva", "negativa", "ironica")
    assert [request.words for request in model.asked] == [words] * 3
    assert len(assessment.items) == 12


@pytest.mark.parametrize(
    ("template", "pieces", "mask", "text"),
    [
        ("Frase: {text} È [MASK].", ("Frase:", f" {TEXT}", " È", "."), 3, 1),
        ('"{text}" {{è}} {mask} ?', ('"', TEXT, '" {è}', " ?"), 3, 1),
        ("È {mask} dire {text}!", ("È", " dire", f" {TEXT}", "!"), 1, 2),
        ("{mask}{text}", ("", "", TEXT, ""), 1, 2),
    ],
)
def test_a_space_goes_with_the_piece_after_it(data, template, pieces, mask, text):
    request = first_request("ironita", data, MASKED, template=template)
    assert (request.pieces, request.mask, request.text) == (pieces, mask, text)


def test_a_text_is_never_read_as_a_template(write):
    file = write("x.csv", "text,irony\n{mask} [MASK] {{x}},1\n")
    assert first_request("ironita", file, MASKED).pieces[1] == "{mask} [MASK] {{x}}"
    assert first_request("ironita", file, CAUSAL).prompt.text == "{mask} [MASK] {{x}}"


@pytest.mark.parametrize(
    ("template", "turn", "reply", "continuation"),
    [
        ("{text} Questa frase è {mask}", TEXT, "Questa frase è ", "ironica"),
        ("Frase: «{text}» è {mask}.", f"Frase: «{TEXT}»", "è ", "ironica."),
        ("{text}\nCom'è?\nRisposta: {mask}", f"{TEXT}\nCom'è?", "Risposta: ", "ironica"),
    ],
)
def test_a_causal_model_continues_the_template(data, template, turn, reply, continuation):
    request = first_request("ironita", data, CAUSAL, template=template)
    prompt = request.prompt
    assert prompt.plain() + request.continuations[1] == template.format(text=TEXT, mask="ironica")
    assert (prompt.text, prompt.reply_start, request.continuations[1]) == (
        turn,
        reply,
        continuation,
    )
    assert prompt.text[slice(*prompt.passage)] == TEXT


@pytest.mark.parametrize(("verbs", "method"), [(MASKED, "mask"), (CAUSAL, "likelihood")])
def test_the_method_is_recorded(data, verbs, method):
    assert plan("ironita", data, verbs).options.method == method


def test_calibrating_on_an_empty_text_costs_one_more_request(evalita, data):
    model = evalita.model(evalita.stated)
    evalita.run("ironita", data, model)
    evalita.run("ironita", data, model, calibrate="empty")
    assert [request.pieces[1] for request in model.asked[3:]] == [""]


@pytest.mark.parametrize(
    ("name", "label", "words"),
    [
        ("ironita", ["irony=buffa, comica"], ("normale", "buffa", "comica")),
        ("ironita", ["0=seria", "1=buffa"], ("seria", "buffa")),
        ("gxg-di", ["f=femmina"], ("uomo", "femmina")),
        ("ami", ["0=neutra", "aggressiveness=dura"], ("neutra", "misogina", "dura")),
        ("ami", ["misogynous.0=neutra"], ("neutra", "misogina", "normale", "aggressiva")),
    ],
)
def test_own_words_replace_only_those_named(data, name, label, words):
    assert first_request(name, data, MASKED, label=label).words == words


@pytest.mark.parametrize(
    ("verbs", "options", "message"),
    [
        (MASKED, {"chat": True}, "--chat has no effect on a masked model"),
        (MASKED, {"system": "Sei utile."}, "--system has no effect"),
        (CAUSAL, {"whole_word": True}, "--whole-word has no effect"),
        (CAUSAL, {"thinking": False}, "--thinking has no effect without --chat"),
        (CAUSAL, {"thinking": True, "chat": True}, "needs a written reply"),
        (CAUSAL, {"temperature": 0.5}, "no effect without --method written"),
        (CAUSAL, {"method": "imported"}, "use pagella score"),
        (CAUSAL, {"shots": 200}, "Too few items"),
        (CAUSAL, {"template": "{mask} {text}"}, "must read the text first"),
        (MASKED, {"template": "{text} è"}, "has no {mask}"),
        (MASKED, {"template": "{testo} {mask}"}, "has {testo}"),
        (MASKED, {"template": "{text} [MASK] {mask}"}, "twice"),
        (MASKED, {"label": ["ironia=buffa"]}, "use irony.0, irony.1"),
        (MASKED, {"label": ["1=normale"]}, "'normale' is twice"),
        (MASKED, {"label": ["1=a", "irony=b"]}, "irony.1 twice"),
        (MASKED, {"label": ["1=a,"]}, "lacks a name or a word"),
    ],
)
def test_what_would_be_ignored_or_is_unclear_is_refused(data, verbs, options, message):
    with pytest.raises(InputError, match=message):
        plan("ironita", data, verbs, **options)


@pytest.mark.parametrize(
    ("label", "message"),
    [([], r"the data has neg, pos"), (["pos"], "only one class"), (["a=x", "A=y"], "class twice")],
)
def test_classify_needs_two_or_more_classes(write, label, message):
    with pytest.raises(InputError, match=message):
        plan("classify", write("x.csv", "text,label\nUno,Pos\nDue,neg\n"), label=label)
