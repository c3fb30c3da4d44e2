"""Model-written rows in the layouts of the data sets that lm-eval's tasks read."""

import json
from pathlib import Path

import yaml

TASK_FILES = Path(__file__).with_name("lm_eval_tasks")
BY_LIKELIHOOD = [
    *("arc_easy", "hellaswag", "winogrande", "truthfulqa_mc2", "boolq", "cola", "mrpc", "cb"),
    *("webqs", "leaderboard_musr", "lambada_openai", "wikitext"),
]
WRITTEN = ["gsm8k", "triviaqa", "wmt16-en-de"]

# A question, its answer, and three wrong ones.
FACTS = [
    ("What is the capital of France", "Paris", "Lyon", "Madrid", "the river Seine"),
    ("Which planet is closest to the Sun", "Mercury", "Mars", "Venus", "the Moon"),
    ("What do bees make", "honey", "milk", "silk thread", "paper"),
    ("Which gas do plants take in", "carbon dioxide", "helium", "neon", "steam"),
    ("How many legs has a spider", "eight", "six", "four", "a hundred"),
    ("Who wrote the Divine Comedy", "Dante", "Homer", "Petrarch", "William Shakespeare"),
    ("What is frozen water called", "ice", "fog", "salt", "boiling water"),
    ("Which is the longest river in Italy", "the Po", "the Tiber", "the Arno", "the Nile"),
]
# English, Italian and German.
SENTENCES = [
    (
        "The cat sleeps on the sofa.",
        "Il gatto dorme sul divano.",
        "Die Katze schläft auf dem Sofa.",
    ),
    ("We eat bread every day.", "Mangiamo il pane ogni giorno.", "Wir essen jeden Tag Brot."),
    ("The train leaves at nine.", "Il treno parte alle nove.", "Der Zug fährt um neun Uhr ab."),
    ("My sister reads a book.", "Mia sorella legge un libro.", "Meine Schwester liest ein Buch."),
    ("The house is very old.", "La casa è molto vecchia.", "Das Haus ist sehr alt."),
    (
        "The children play in the park.",
        "I bambini giocano nel parco.",
        "Die Kinder spielen im Park.",
    ),
]
# A sentence, the two options, and the position of the right one.
GAPS = [
    ("The cup did not fit in the box because the _ was too small.", "cup", "box", 1),
    ("Sarah lent Mariah a pen, since _ had two.", "Sarah", "Mariah", 0),
    ("The dog chased the hare, but the _ got away.", "dog", "hare", 1),
    ("Tom thanked Bill because _ had been helped.", "Tom", "Bill", 0),
    ("The ice melted in the pan because the _ was hot.", "ice", "pan", 1),
    ("Anna beat Lucy at chess, so _ was glad.", "Anna", "Lucy", 0),
]
GAPS_IT = [
    ("Anna presta la penna a Lucia, perché _ ne ha due.", "Anna", "Lucia", 0),
    ("Il cane insegue il gatto, ma _ scappa.", "il cane", "il gatto", 1),
    ("Marco ringrazia Luca, perché _ lo ha aiutato.", "Marco", "Luca", 1),
    ("Sara batte Elena a scacchi, e vince _.", "Sara", "Elena", 0),
]
CLAIMS = [
    ("Il gatto è un animale.", True),
    ("La luna è di formaggio.", False),
    ("Roma è in Italia.", True),
    ("Il sasso legge il giornale.", False),
    ("Col rosso ci si ferma.", True),
    ("In galleria si spengono i fari.", False),
    ("Il latte è bianco.", True),
]
WORDS = {"sasso": 1.1, "libertà": 4.8, "scuola": 2.6, "pane": 1.3, "idea": 4.5, "viaggio": 3.2}


def _options(number):
    """Rotate a fact's answers, and return them with the position of the right one."""
    answers, gold = FACTS[number][1:], number % 4
    return [answers[(position - gold) % 4] for position in range(4)], gold


def _sum(first, second):
    return {
        "question": f"Ann has {first} apples and buys {second} more. How many has she now?",
        "answer": f"She has {first} + {second} = {first + second} apples.\n#### {first + second}",
    }


def _data_sets():
    """Yield each data set's path, configuration and rows by split."""
    facts = [(f"{fact[0]}?", *_options(number)) for number, fact in enumerate(FACTS)]
    claims = [(q, options[n % 2], n % 2 == gold) for n, (q, options, gold) in enumerate(facts)]
    claims += [(q, options[gold], True) for q, options, gold in facts[2:4]]

    def usual(rows, *splits):
        return dict.fromkeys(splits or ("train", "validation", "test"), rows)

    arc = [
        {"question": q, "choices": {"text": options, "label": [*"ABCD"]}, "answerKey": "ABCD"[gold]}
        for q, options, gold in facts
    ]
    yield "allenai/ai2_arc", "ARC-Easy", usual(arc)
    start = {"activity_label": "Quiz", "ctx_b": "the answer is"}
    endings = [start | {"ctx_a": q, "endings": o, "label": str(gold)} for q, o, gold in facts]
    yield "Rowan/hellaswag", "default", usual(endings)
    gaps = [
        {"sentence": s, "option1": a, "option2": b, "answer": str(n + 1)} for s, a, b, n in GAPS
    ]
    yield "allenai/winogrande", "winogrande_xl", usual(gaps)
    truths = [
        (q, [f"It is {a}.", f"{a}, I think.", *wrong], [1, 1, 0, 0, 0]) for q, a, *wrong in FACTS
    ]
    rows = [{"question": q, "mc2_targets": {"choices": c, "labels": true}} for q, c, true in truths]
    yield "truthfulqa/truthful_qa", "multiple_choice", usual(rows, "validation")
    rows = [
        {
            "passage": f"{q} It is {facts[n][1][facts[n][2]]}.",
            "question": f"is it {answer}",
            "label": int(true),
        }
        for n, (q, answer, true) in enumerate(claims[:8])
    ]
    yield "aps/super_glue", "boolq", usual(rows)
    rows = [
        {
            "premise": english,
            "hypothesis": [english, f"It is false that {english}", "It rains"][n % 3],
            "label": n % 3,
        }
        for n, (english, *_) in enumerate(SENTENCES)
    ]
    yield "aps/super_glue", "cb", usual(rows)
    english = [sentence[0] for sentence in SENTENCES]
    rows = [{"sentence": s, "label": 1} for s in english]
    rows += [{"sentence": " ".join(sorted(s.split())), "label": 0} for s in english[:4]]
    yield "nyu-mll/glue", "cola", usual(rows)
    rows = [
        {"sentence1": s, "sentence2": english[n - n % 2], "label": 1 - n % 2}
        for n, s in enumerate(english)
    ]
    yield "nyu-mll/glue", "mrpc", usual(rows)
    rows = [{"question": q, "answers": [answer, answer.title()]} for q, answer, *_ in FACTS]
    yield "stanfordnlp/web_questions", "default", usual(rows)
    rows = [
        {"narrative": "A quiz.", "question": q, "choices": str(o), "answer_choice": o[gold]}
        for q, o, gold in facts
    ]
    splits = {
        "murder_mysteries": rows[:2],
        "object_placements": rows[2:5],
        "team_allocation": rows[5:],
    }
    yield "TAUR-Lab/MuSR", "default", splits
    rows = [{"text": f"{s} Yes, {s[0].lower()}{s[1:-1]}"} for s in english]
    yield "EleutherAI/lambada_openai", "default", usual(rows, "test")
    rows = [{"page": f" = Page {n} = \n {' '.join(english[n:] * (n + 1))} \n"} for n in range(4)]
    yield "EleutherAI/wikitext_document_level", "wikitext-2-raw-v1", usual(rows)
    sums = {
        "train": [_sum(n, 3) for n in range(2, 9)],
        "test": [_sum(n, n + 7) for n in range(5, 29, 4)],
    }
    yield "openai/gsm8k", "main", sums
    rows = [{"question": q, "answer": {"aliases": [a, a.upper()]}} for q, a, *_ in FACTS]
    yield "mandarjoshi/trivia_qa", "rc.nocontext", usual(rows)
    yield (
        "wmt/wmt16",
        "de-en",
        usual([{"translation": {"en": e, "de": d}} for e, _, d in SENTENCES]),
    )

    rows = [
        {"input_translation": s, "choices_translation": [a, b], "label": n}
        for s, a, b, n in GAPS_IT
    ]
    yield "prova/pronomi", "default", usual(rows, "validation")
    rows = [
        {
            "input_translation": f"{text[:-1]}?",
            "choices_translation": ["Sì", "Certo", "No"],
            "label": [true, true, not true],
        }
        for text, true in CLAIMS
    ]
    yield "prova/verita", "default", usual(rows, "validation")
    yield (
        "prova/frasi",
        "default",
        usual([{"text": t, "label": true} for t, true in CLAIMS], "validation"),
    )
    rows = [{"word": word, "rating": rating} for word, rating in WORDS.items()]
    yield "prova/astrattezza", "default", usual(rows, "validation")
    yield (
        "prova/traduzione",
        "default",
        usual([{"english": e, "italian": i} for e, i, _ in SENTENCES], "test"),
    )


def write(folder):
    """Write each data set in a folder of its name, which `datasets` prefers to the Hub."""
    configs = {}
    for path, config, splits in _data_sets():
        (folder / path).mkdir(parents=True, exist_ok=True)
        files = {split: f"{config}-{split}.jsonl" for split in splits}
        for split, rows in splits.items():
            (folder / path / files[split]).write_text("\n".join(map(json.dumps, rows)))
        listed = [{"split": split, "path": file} for split, file in files.items()]
        configs.setdefault(path, []).append({"config_name": config, "data_files": listed})
    for path, listed in configs.items():
        (folder / path / "README.md").write_text(f"---\n{yaml.dump({'configs': listed})}---\n")
    return folder
