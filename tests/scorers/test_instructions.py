"""The instruction checker, against IFEval's verdicts and on the cases that Italian adds.

The Italian prompts and replies are model-written.
"""

import json
import re
from pathlib import Path
from random import Random

import pytest
from commands import pagella as command
from scripted import Scripted, job, plan, requests

from pagella.core.errors import InputError
from pagella.core.options import Options
from pagella.core.requests import Generated
from pagella.core.task import Task, TaskPrompt
from pagella.data.tables import RowError
from pagella.scorers.base import Sample
from pagella.scorers.instructions import InstructionScorer
from pagella.scorers.instructions.ifeval import FAMILIES
from pagella.scorers.instructions.sentences import ITALIAN_ABBREVIATIONS, count_sentences
from pagella.task.items import Item, render_question

ROWS = Path(__file__).parents[1] / "benchmarks/rows"
TASK = 'kind = "text"\nscorer = "instructions"\n{}\n[[prompts]]\ntext = "{{prompt}}"\n'
IDS = {name: f"{family}:{name}" for family, names in FAMILIES.items() for name in names}
ITALIAN = "Il treno per Bologna parte alle otto, ma oggi è in ritardo di venti minuti."
ENGLISH = "The train to Bologna leaves at eight, but today it is twenty minutes late."
PRICE = "L'acqua dell'isola costa 3,50 euro."
CAPITALS = "È l'ONU, non L'Italia. A Roma E Milano"


def row(prompt="Scrivi.", **instructions):
    ids = [IDS.get(name, name) for name in instructions]
    return {"prompt": prompt, "instruction_id_list": ids, "kwargs": list(instructions.values())}


def score(row, reply, language="it"):
    task = Task(kind="text", language=language, prompts=(TaskPrompt(text="{prompt}"),))
    columns = {name: json.dumps(row[name]) for name in InstructionScorer.columns}
    item = Item(1, "", {"prompt": row["prompt"]}, (), columns=columns)
    sample = Sample("", render_question(task, task.prompts[0], item), Generated("", reply))
    return InstructionScorer(task, Options()).score(sample)


def read_lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def own_task(folder, rows):
    (folder / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (folder / "own.toml").write_text(TASK.format('data = "rows.jsonl"'))
    return str(folder / "own.toml")


def words(relation, number):
    return {"relation": relation, "num_words": number}


def capitals(relation, number):
    return {"capital_relation": relation, "capital_frequency": number}


def letters(letter, relation, number):
    return {"letter": letter, "let_relation": relation, "let_frequency": number}


def first_word(word):
    return {"num_paragraphs": 1, "nth_paragraph": 1, "first_word": word}


def sentences(relation, number):
    return {"relation": relation, "num_sentences": number}


def test_english_verdicts_are_ifevals(reference, tmp_path):
    folder = reference / "data/ifeval-verdicts-en"
    replies = folder / "llama-3.1-8b-awq.jsonl"
    (task := tmp_path / "english.toml").write_text(TASK.format('language = "en"'))
    data = ["--data", folder / "input_data.jsonl", "--predictions", replies]
    assert command("score", task, *data, "--out", tmp_path / "run").status == 0
    items = sorted(command("show", tmp_path / "run", "--items").lines, key=lambda i: i["row"])
    published = {line["key"]: line for line in read_lines(replies)}
    keys = [line["key"] for line in read_lines(folder / "input_data.jsonl")]

    def disagreements(ours, theirs):
        verdicts = [
            (key, name, verdict == expected)
            for key, item in zip(keys, items, strict=True)
            for name, verdict, expected in zip(
                item["instructions"], item[ours], published[key][theirs], strict=True
            )
        ]
        assert len(verdicts) == 834
        return {(key, name) for key, name, agrees in verdicts if not agrees}

    # Each is a name, or a list of names, that IFEval's detector does not take for English.
    names = {(1843, IDS["english_lowercase"]), (3456, IDS["english_capital"])}
    assert disagreements("followed", "strict") == names
    assert disagreements("followed_loose", "loose") == {*names, (3617, IDS["english_capital"])}


@pytest.mark.parametrize(
    ("name", "arguments", "reply", "followed", "doubtful"),
    [
        ("english_capital", {}, ITALIAN.upper(), True, False),
        ("english_capital", {}, f"IL 1º MAGGIO {ITALIAN.upper()}", True, False),
        ("english_capital", {}, ENGLISH.upper(), False, False),
        ("english_lowercase", {}, ITALIAN.lower(), True, False),
        ("english_lowercase", {}, ITALIAN, False, False),
        ("response_language", {"language": "it"}, ITALIAN.upper(), True, False),
        ("response_language", {"language": "it"}, "Roma.", True, True),
        ("response_language", {"language": "it"}, "I think that it is so.", False, True),
        ("response_language", {"language": "it"}, f'```\n["{ENGLISH}"]\n```', False, True),
        ("constrained_response", {}, "La mia risposta è sì.", True, False),
        ("constrained_response", {}, "La mia risposta è no.", True, False),
        ("constrained_response", {}, "La mia risposta e\u0300 forse.", True, False),
        ("constrained_response", {}, "My answer is yes.", False, False),
        ("number_words", words("at least", 8), PRICE, True, True),
        ("number_words", words("less than", 8), PRICE, False, True),
        ("number_words", words("meno di", 9), PRICE, True, False),
        ("number_words", words("almeno", 9), PRICE, False, False),
        ("number_words", words("at least", 5), PRICE, True, False),
        ("number_sentences", sentences("less than", 3), "1. Apri.\n2. Chiudi.", True, False),
        ("number_sentences", sentences("at least", 2), "È in Serie A. Il Bari no.", True, False),
        ("number_sentences", sentences("less than", 2), "Lo dice A. La Russa.", True, False),
        ("number_sentences", sentences("at least", 2), "Era il 753 a.C. Poi regnò.", True, False),
        ("number_sentences", sentences("at least", 2), "Non so… Forse sì.", True, False),
        ("number_sentences", sentences("less than", 2), "Buona giornata! 😊", True, False),
        ("number_sentences", sentences("at least", 2), "Il mare\nIl cielo", False, True),
        ("capital_word_frequency", capitals("at least", 1), CAPITALS, True, False),
        ("capital_word_frequency", capitals("less than", 2), CAPITALS, True, False),
        ("nth_paragraph_first_word", first_word("l'"), "L'Italia è lunga.", True, False),
        ("nth_paragraph_first_word", first_word("l'italia"), "L’Italia è lunga.", True, False),
        ("nth_paragraph_first_word", first_word("la"), "Laggiù piove.", False, False),
        ("nth_paragraph_first_word", first_word("fine settimana"), "Fine settimana!", True, False),
        ("no_comma", {}, "Costa 3,5 euro.", False, True),
        ("no_comma", {}, "Costa 3,5 euro, circa.", False, False),
        ("quotation", {}, '"Ciao"', True, False),
        ("quotation", {}, "«Ciao»", False, True),
        ("quotation", {}, "“Ciao”", False, True),
        ("quotation", {}, "Ciao", False, False),
        ("existence", {"keywords": ["arte"]}, "Fa parte del gioco.", False, False),
        ("existence", {"keywords": [" arte"]}, "L'Arte è un gioco.", True, False),
        ("forbidden_words", {"forbidden_words": ["a.C."]}, "Nel 44 a.C. morì.", False, False),
        ("end_checker", {"end_phrase": "C'è altro?"}, "Ecco. C’è altro?", True, False),
        ("repeat_prompt", {"prompt_to_repeat": "Cos'è l'oro?"}, "Cos’è l’oro? Oro.", True, False),
        ("letter_frequency", letters("a", "at least", 1), "Città", False, True),
        ("letter_frequency", letters("à", "at least", 1), "CITTÀ", True, False),
        ("letter_frequency", letters("#", "at least", 2), "#sole #mare", True, False),
        ("letter_frequency", letters("!", "less than", 2), "Su! Dai!", False, False),
        ("postscript", {"postscript_marker": "N.B."}, "Ciao.\nN.B. Torno.", True, False),
        ("postscript", {"postscript_marker": "N.B."}, "Una nube.", False, False),
    ],
)
def test_italian_rules(name, arguments, reply, followed, doubtful):
    prompt = f"La mia risposta è sì. {json.dumps(arguments, ensure_ascii=False)}"
    marks = score(row(prompt, **{name: arguments}), reply)
    assert marks.details["followed"] == [followed]
    assert (marks.doubtful, marks.flags) == (doubtful, ("doubtful",) if doubtful else ())


@pytest.mark.parametrize(
    "asks_for_english",
    [
        row("Rispondi in inglese, tutto in maiuscolo.", english_capital={}),
        row("Use capitals.", english_capital={}, response_language={"language": "en"}),
    ],
)
def test_capitals_are_in_the_language_that_the_prompt_asks_for(asks_for_english):
    assert score(asks_for_english, ENGLISH.upper()).details["followed"][0]
    assert not score(asks_for_english, ITALIAN.upper()).details["followed"][0]


def test_english_keeps_ifevals_own_rules():
    assert score(row("art", existence={"keywords": ["art"]}), "A part.", "en").correct
    assert score(row(capital_word_frequency=capitals("at least", 2)), "A or I", "en").correct
    assert not score(row(no_comma={}), "3,500", "en").doubtful


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("Il dott. Rossi cita l'art. 3 del codice. Ha ragione? Sì!", 3),
        ("Costa 3.500 euro... ma vale. Lo dice G. Verdi.", 2),
        ("Non so chi è. Forse lui. Dimmi com'è. Bene", 4),
        ("Mele, pere ecc. sono frutti. Nacque nel 1990. Poi partì.", 3),
    ],
)
def test_sentences_are_counted_past_abbreviations(text, count):
    assert count_sentences(text, ITALIAN_ABBREVIATIONS) == count


def test_italian_paragraphs_in_capitals_pass(reference):
    lines = (reference / "data/ntrex-it/newstest2019-ref.ita.txt").read_text("utf-8").splitlines()
    paragraphs = [" ".join(lines[start : start + 3]).upper() for start in range(0, 600, 3)]
    assert all(score(row(english_capital={}), text).correct for text in paragraphs)


def test_a_blank_reply_breaks_everything():
    marks = score(row(no_comma={}, number_words=words("less than", 5)), " \n")
    assert marks.details["followed"] == marks.details["followed_loose"] == [False, False]


def test_one_short_line_does_not_make_a_reply_loosely_italian():
    marks = score(row(response_language={"language": "it"}), f"{ENGLISH}\nOK")
    assert marks.details["followed_loose"] == [False]


def test_a_users_task_gets_the_four_scores_its_families_and_the_reasons(tmp_path):
    rows = [
        row("Uno", no_comma={"num_words": None}, number_words=words("at least", 2.0), title=None),
        row("Due", json_format={}),
        row("Tre", no_comma={}, number_words=words("at least", 3)),
    ]
    replies = {"Uno": "<<Sole>>\nÈ caldo.", "Due": "Ecco:\n{}", "Tre": "Sì, certo"}
    model = Scripted(lambda request: Generated("", replies[request.prompt.text]))
    results = job(own_task(tmp_path, rows), None, model).run(tmp_path / "run")
    scores = {
        (line["metric"], *line["slice"].values()): line["value"]
        for line in results.to_dict()["scores"]
        if line["metric"].startswith(("prompt_", "instruction_"))
    }
    assert scores == pytest.approx(
        {
            ("prompt_strict",): 1 / 3,
            ("instruction_strict",): 3 / 6,
            ("prompt_loose",): 2 / 3,
            ("instruction_loose",): 4 / 6,
            ("instruction_strict", "detectable_format"): 1 / 2,
            ("instruction_loose", "detectable_format"): 1,
            ("instruction_strict", "length_constraints"): 1 / 2,
            ("instruction_loose", "length_constraints"): 1 / 2,
            ("instruction_strict", "punctuation"): 1 / 2,
            ("instruction_loose", "punctuation"): 1 / 2,
        }
    )
    items = {item["row"]: item for item in command("show", tmp_path / "run", "--items").lines}
    assert (items[1]["followed"], items[1]["broken"]) == ([True, True, True], None)
    assert items[3]["broken"] == (
        "punctuation:no_comma: it has a comma. "
        "length_constraints:number_words: it must have at least 3 words, and has 2."
    )


def test_faulty_rows_are_named_before_a_run(tmp_path):
    rows = [
        row("Uno", no_comma={}),
        row("Due", **{"style:rhyme": {}}),
        row("Tre", number_words={"relation": "at least"}),
        row("Quattro", number_words=words("circa", 9)),
        row("Cinque", response_language={"language": "xx"}),
        row("Sei", no_comma={}) | {"kwargs": []},
        row("Sette", end_checker={"end_phrase": "Anything else?"}),
    ]
    task = own_task(tmp_path, rows)
    warnings = " ".join(plan(task, None).dataset.warnings)
    for expected in [
        "skipped: the instruction style:rhyme is unknown (row 2)",
        "number_words lacks num_words (row 3)",
        "cannot have 'circa' as relation (row 4)",
        "cannot have 'xx' as language (row 5)",
        "kwargs does not have one object for each instruction (row 6)",
        "“Anything else?” is not in the prompt (row 7)",
    ]:
        assert expected in warnings
    assert [request.prompt.text for request in requests(task, None)] == ["Uno", "Sette"]
    assert score(rows[-1], "Ecco.").doubtful


def test_data_without_a_checkable_row_is_refused(tmp_path):
    with pytest.raises(InputError, match="style:rhyme is unknown"):
        requests(own_task(tmp_path, [row(**{"style:rhyme": {}})]), None)


def test_marcos_faulty_rows_are_named_and_none_is_skipped(reference):
    data = reference / "data/marco-mif-it"
    keys = [line["key"] for line in read_lines(data / "it.jsonl")]
    warnings = plan("marco-mif-it", data).dataset.warnings
    numbers = re.findall(r"\d+", " ".join(warning.rpartition("(")[2] for warning in warnings))
    named = {keys[int(number) - 1] for number in numbers}
    assert named == {1361, 2577, 3166, 3367}
    assert len(requests("marco-mif-it", data)) == 541


@pytest.mark.parametrize(
    ("task", "data"), [("ifeval-it", ROWS), ("marco-mif-it", ROWS / "Marco-Bench-MIF")]
)
def test_a_bundled_task_sends_its_prompts_alone(task, data):
    first, *_ = requests(task, data)
    assert first.prompt.messages() == [
        {"role": "user", "content": "Descrivi il tuo quartiere senza usare virgole."}
    ]
    assert (first.decoding.max_tokens, first.decoding.stop) == (1280, ())
    assert not first.decoding.temperature


def test_no_reply_or_argument_raises():
    random = Random(0)
    pieces = [
        *"*[]<>\"'’«.,!\\()$`\n\n -#1aAèİßº\0\u0301😀",
        "***",
        "```",
        "<<",
        "P.S.",
        "l'",
        "\n\n",
    ]

    def text():
        return "".join(random.choices(pieces, k=random.choice([1, 1, 3, 30])))

    def value(usual):
        odd = [None, -1, 10**30, 2.5, True, "", [], {}, [None], text()]
        return random.choice(odd) if random.random() < 0.1 else usual

    numbers = "frequency let_frequency capital_frequency nth_paragraph num_words num_sentences"
    numbers += " num_paragraphs num_placeholders num_bullets num_highlights num_sections"
    phrases = "keyword letter first_word postscript_marker section_spliter end_phrase"
    phrases += " prompt_to_repeat"
    scored = set()
    for _ in range(3000):
        arguments = {
            **{name: random.randrange(4) for name in numbers.split()},
            **{name: text() for name in phrases.split()},
            **{name: [text(), text()] for name in ("keywords", "forbidden_words")},
            **dict.fromkeys(["relation", "let_relation", "capital_relation"], "at least"),
            "language": "it",
        }
        name = random.choice(list(IDS))
        item = row(text(), **{name: {key: value(usual) for key, usual in arguments.items()}})
        try:
            details = score(item, text(), random.choice(["it", "en"])).details
        except RowError:  # such a row is skipped before the run
            continue
        assert details["followed"] <= details["followed_loose"]
        scored.add(name)
    assert len(scored) == 25
    assert not score(row(json_format={}), "[" * 100_000).correct
