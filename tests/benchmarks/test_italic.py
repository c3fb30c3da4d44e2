"""ITALIC, by its authors' prompts and their script's reading."""

import json

import pytest
from scripted import requests

import pagella
from pagella.core.requests import Decoding

SHORT = (
    "Rispondi alla seguente domanda a scelta multipla sull'argomento '{category}'. La tua risposta "
    "deve essere nel seguente formato: 'LETTERA' (senza virgolette) dove LETTERA è una tra "
    "{letters}. Scrivi solo la lettera corrispondente alla tua risposta senza spiegazioni."
    "\n\n{question}\n\n{listed}\n\nRisposta:"
)
COT = (
    "Rispondi alla seguente domanda a scelta multipla sull'argomento '{category}'. L'ultima riga "
    "della tua risposta deve essere nel seguente formato: 'Risposta: LETTERA' (senza virgolette) "
    "dove LETTERA è una tra {letters}. Ragiona brevemente prima di rispondere."
    "\n\n{question}\n\n{listed}"
)
ROW = {
    "question": "Il plurale di labbro? ",
    "options": [{"A": "labbro"}, {"B": "labbra"}, {"C": "Dante"}, {"D": "labbri"}],
    "answer": "B",
    "category": "orthography",
    "macro_category": "language capability",
}


def turn(template, row):
    options = {letter: text for option in row["options"] for letter, text in option.items()}
    listed = "\n".join(f"{letter}) {text}" for letter, text in options.items())
    content = template.format(**row, letters="".join(options), listed=listed)
    return {"role": "user", "content": content}


def rows_of(path):
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


@pytest.mark.parametrize("shots", [0, 5])
@pytest.mark.parametrize(("preset", "template"), [(None, SHORT), ("cot", COT)])
def test_the_authors_messages_on_real_rows(data_sets, preset, template, shots):
    before = [{"role": "system", "content": "Sei un assistente utile."}]
    for row in rows_of(data_sets / "italic-5-shots.jsonl")[:shots]:
        before += [turn(template, row), {"role": "assistant", "content": row["answer"]}]
    expected = [[*before, turn(template, row)] for row in rows_of(data_sets / "italic-1000.jsonl")]
    sent = requests("italic", data_sets, preset=preset, **({} if shots else {"shots": 0}))
    assert [request.prompt.messages() for request in sent] == expected
    assert {(r.decoding, r.prompt.chat, r.prompt.reply_start) for r in sent} == {
        (Decoding(350), None, "")
    }


def test_letters_come_from_the_row_and_are_what_likelihood_scores(tmp_path):
    row = ROW | {"options": [{"A": "sì"}, {"C": "no"}], "answer": "C"}
    (data := tmp_path / "italic.jsonl").write_text(json.dumps(row))
    [request] = requests("italic", data, shots=0, method="likelihood")
    assert (request.prompt.text, request.continuations) == (turn(SHORT, row)["content"], ("A", "C"))


READINGS = {
    None: [
        *((reply, "B", "B") for reply in ["B", "B) labbra", "**B**"]),
        ("Risposta: B", "R", "B"),
        ("La risposta è B", "L", "B"),
        ("Certo! B", "C", "B"),
        ("<think>Devo scegliere.</think>B", "B", "B"),
        ("b", None, "B"),
    ],
    "cot": [
        *(
            (r, "B", "B")
            for r in ["Risposta: B", "**Risposta:** B", "**Risposta**: B", "RISPOSTA: B"]
        ),
        ("La risposta corretta è C.", "C", "C"),
        *((reply, None, "B") for reply in ["B", "B) labbra", "Risposta: b", "Answer: B"]),
        *((reply, "L", "B") for reply in ["Risposta: La B", "Risposta: LETTERA B"]),
        ("Risposta: Dante (C)", "D", "C"),
        ("Risposta: A\nAnzi no.\nRisposta: C", "A", "C"),
        ("La risposta non è A, ma C.", "A", "C"),
        ("L'opzione A è errata. La B è giusta.", "A", "B"),
        ("Risposta: A o B", "A", None),
    ],
}


@pytest.mark.parametrize("preset", READINGS)
def test_the_scripts_reading_stands_beside_pagellas(tmp_path, preset):
    replies, script, person = zip(*READINGS[preset], strict=True)
    rows = (ROW | {"question": f"Domanda {n}?", "response": r} for n, r in enumerate(replies))
    (data := tmp_path / "italic.jsonl").write_text("\n".join(map(json.dumps, rows)))
    results = pagella.score("italic", data, data=data, out=tmp_path / "run", preset=preset)
    items = results.items.astype(object).where(results.items.notna(), None)
    assert (tuple(items.prediction_script), tuple(items.prediction)) == (script, person)
    scores = {s["metric"]: s["value"] for s in results.to_dict()["scores"] if not s["slice"]}
    assert scores["accuracy"] == pytest.approx(script.count("B") / len(script))
    assert scores["accuracy_corrected"] == pytest.approx(person.count("B") / len(script))
