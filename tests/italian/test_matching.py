import json
import re

import pytest

from pagella.italian import read_words, same_words

PASSWORD, HOURS = "Ogni 90 giorni", "Dalle 9 alle 18"


def is_right(reply, gold):
    reading = read_words(reply)
    answers = [reading.answer, *reading.alternatives] if reading.answer else []
    return any(same_words(answer, gold) for answer in answers)


@pytest.mark.parametrize(
    ("reply", "gold"),
    [
        ("La password scade ogni 90 giorni.", PASSWORD),
        ("La password scade ogni **90 giorni**.", PASSWORD),
        ("La password scade ogni 90 giorni e va poi cambiata.", PASSWORD),
        ("La password, che è personale, scade ogni 90 giorni.", PASSWORD),
        ("Secondo il regolamento, ogni 90 giorni.", PASSWORD),
        ("In genere la password scade ogni 90 giorni.", PASSWORD),
        ("Certo! La password scade ogni 90 giorni. Dopo non si può più entrare.", PASSWORD),
        ("Ho letto il regolamento. La password scade ogni 90 giorni.", PASSWORD),
        ("Risposta: la password scade ogni 90 giorni, non ogni 60.", PASSWORD),
        ("Non scade ogni 60 giorni, ma ogni 90 giorni.", PASSWORD),
        ("Scade ogni 90 giorni.\n\nDomanda: Chi la cambia?\nRisposta: l'utente", PASSWORD),
        ("90 giorni", PASSWORD),
        ("Lo sportello è aperto dalle 9 alle 18.", HOURS),
        ("Lo sportello è aperto dalle 9 alle 18, dal lunedì al venerdì.", HOURS),
        ("Lo sportello è aperto dalle **9** alle **18** (sabato escluso).", HOURS),
        ("Lo sportello è aperto dalle 9:00 alle 18:00.", HOURS),
        ("Manzoni scrisse il romanzo.", "Manzoni"),
        ('Il romanzo "I promessi sposi" fu scritto da Alessandro Manzoni.', "Manzoni"),
        ("Dante nacque a Firenze, in Toscana.", "Firenze"),
        ("Firenze.", "A Firenze"),
        ("Dante nacque nel 1265 a Firenze.", "Nel 1265"),
        ("Le ferie vanno approvate dal responsabile.", "Il responsabile"),
        ("È partito perché aveva fame.", "Perché aveva fame"),
        ("Bisogna scrivere all'help desk.", "All'help desk"),
        ("Tra Roma e Milano, la più grande è Roma.", "Roma"),
        ("Va inviato all'ufficio del personale, entro venerdì.", "All'ufficio del personale"),
        ("Se perdi la password, contatta l'help desk.", "Contatta l'help desk"),
        ("Lo stabilisce l'art. 32 della Costituzione.", "Art. 32"),
        ("Il presidente era Dwight D. Eisenhower.", "Dwight D. Eisenhower"),
        ("### Plurale\nuova", "uova"),
        ("Servono nome e cognome.", "Nome e cognome"),
        ("Si paga in contanti o con carta.", "In contanti o con carta"),
        ("I dipendenti non possono fumare.", "Non possono fumare"),
        ("Il formato richiesto è PDF con firma.", "PDF"),
    ],
)
def test_the_gold_in_a_sentence_is_right(reply, gold):
    assert is_right(reply, gold)


@pytest.mark.parametrize(
    ("reply", "gold"),
    [
        ("La password non scade ogni 90 giorni.", PASSWORD),
        ("La password non scade ogni **90 giorni**.", PASSWORD),
        ("Non è vero che la scadenza è ogni 90 giorni.", PASSWORD),
        ("Scade ogni 60 giorni, non ogni 90 giorni.", PASSWORD),
        ("Scade ogni 60 giorni invece che ogni 90 giorni.", PASSWORD),
        ("Nessuna password scade ogni 90 giorni.", PASSWORD),
        ("Ogni 90 giorni non è la scadenza.", PASSWORD),
        ("Scade ogni 90 giorni. Anzi no, ogni 60.", PASSWORD),
        ("Scade ogni 90 giorni. Oppure scade ogni 60.", PASSWORD),
        ("Scade ogni 90 giorni o ogni 60 giorni.", PASSWORD),
        ("Scade ogni 60 giorni oppure ogni 90 giorni.", PASSWORD),
        ("Scade ogni 90 giorni, oppure ogni anno.", PASSWORD),
        ("Ogni 30 giorni, ogni 60 giorni, ogni 90 giorni.", PASSWORD),
        ("Le possibilità sono:\n- ogni 60 giorni\n- ogni 90 giorni", PASSWORD),
        ("Le possibilità sono:\n- ogni 90 giorni\n- ogni 60 giorni", PASSWORD),
        ("La password scade ogni 90 giorni?", PASSWORD),
        ("Mi chiedi se la password scade ogni 90 giorni.", PASSWORD),
        ("Non so se scade ogni 90 giorni.", PASSWORD),
        ("La password scade ogni 190 giorni.", PASSWORD),
        ("La password scade ogni 1.090 giorni.", "90 giorni"),
        ("La password dura più di 90 giorni.", "90 giorni"),
        ("La password dura 60-90 giorni.", "90 giorni"),
        ("Lo sportello è aperto dalle 9 alle 18:30.", HOURS),
        ("Lo sportello è aperto dalle 9 alle 18.30.", HOURS),
        ("Lo sportello è aperto dalle 9 alle 18 e 30.", HOURS),
        ("Lo sportello è aperto dalle 9 alle 18 e mezza.", HOURS),
        ("La capitale è in Romagna.", "Roma"),
        ("Si trova in Emilia-Romagna.", "Emilia"),
        ("Le città sono Roma e Milano.", "Roma"),
        ("Le città sono Roma e Milano.", "Milano"),
        ("Si trova a Roma, a Milano, a Torino.", "Roma"),
        ("Talpa, riccio, volpe.", "talpa"),
        ("Milano è più grande di Roma.", "Roma"),
        ("La capitale è Milano, che è a nord di Roma.", "Roma"),
        ("La capitale è Milano perché Roma è a sud.", "Roma"),
        ("Milano. Roma è più a sud.", "Roma"),
        ("Nel testo c'è una talpa. Quindi Nina è un riccio.", "talpa"),
        ('Nella frase "Marco mangia la mela" il soggetto è la mela.', "Marco"),
        ("Il plurale di città è cittadi.", "città"),
        ("Di solito è un pronome, ma qui è un articolo.", "pronome"),
        ("Risposta: A-", "A+"),
        ("Penso che vada usato cui.", "che"),
        ("Si dice il zaino.", "lo zaino"),
    ],
)
def test_a_gold_that_is_denied_listed_echoed_or_part_of_something_longer_is_wrong(reply, gold):
    assert not is_right(reply, gold)


def test_the_sentence_of_a_passage_that_holds_the_gold_is_mostly_right(reference):
    articles = json.loads((reference / "data/squad-it/SQuAD_it-test-300.json").read_text("utf-8"))
    marks = []
    for paragraph in (p for article in articles["data"] for p in article["paragraphs"]):
        sentences = re.split(r"(?<=[a-z0-9)]\.) +(?=[A-Z])", paragraph["context"])
        for question in paragraph["qas"]:
            golds = {answer["text"] for answer in question["answers"]}
            holding = [sentence for sentence in sentences if any(g in sentence for g in golds)]
            marks += [any(is_right(sentence, gold) for gold in golds) for sentence in holding[:1]]
    assert (sum(marks), len(marks)) == (242, 298)


@pytest.mark.parametrize(
    ("answer", "gold"),
    [
        ("Minore  della.", "minore della"),
        ("minore", "minore della"),
        ("La probabilità è minore della probabilità di prima", "minore della"),
        ("Quindi, Nina è una talpa", "talpa"),
        ("talpa", "la talpa"),
        ("PERCHE'", "perché"),
        ("perchè", "perché"),
        ("un po’", "un po'"),
        ("città", "citta'"),
        ("citta\u0300", "città"),
        ("'casa'", "casa"),
        ("l’amico", "l'amico"),
        ("dodici", "12"),
        ("<", "<"),
    ],
)
def test_the_same_words(answer, gold):
    assert same_words(answer, gold)


@pytest.mark.parametrize(
    ("answer", "gold"),
    [
        ("non minore della", "minore della"),
        ("La probabilità non è minore della seconda", "minore della"),
        ("maggiore della, minore della, uguale alla", "minore della"),
        ("maggiore della minore della uguale alla", "minore della"),
        ("è minore della oppure uguale alla", "minore della"),
        ("è minore o uguale", "minore"),
        ("impossibile", "possibile"),
        ("è quasi certo", "certo"),
        ("da", "dà"),
        ("da'", "dà"),
        ("un pò", "un po'"),
        ("il zaino", "lo zaino"),
        ("un'amico", "un amico"),
        ("3", "-3"),
        (">", "<"),
        ("", ""),
    ],
)
def test_different_words(answer, gold):
    assert not same_words(answer, gold)


@pytest.mark.parametrize(
    ("answer", "same"), [("Perché", True), ("perchè", False), ("perche'", False)]
)
def test_a_spelling_question_takes_only_the_golds_accents(answer, same):
    assert same_words(answer, "perché", spelling=True) is same
