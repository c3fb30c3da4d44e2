"""Task files of each kind, from the file to the report."""

import json
import re
import tomllib

import numpy as np
import pandas
import pytest
import tiny
from commands import pagella as command
from hypothesis import given
from hypothesis import strategies as st
from scripted import Scripted, assess, evaluated, plan, requests, resolved, value
from sklearn.metrics import f1_score, matthews_corrcoef

import pagella
from pagella import InputError, benchmarks
from pagella.core.digests import draw
from pagella.core.requests import Filled, Generated, Scored

ENTAILMENT = """
title = "Entailment"
kind = "label"
data = "test.jsonl"
examples = "dev.jsonl"
gold = "implica"
metrics = ["accuracy", "macro_f1", "mcc"]
shots = 2

[[prompts]]
text = "Premessa: {premessa}\\nIpotesi: {ipotesi}\\nLa premessa implica l'ipotesi?"
labels = { SI = "Sì", NO = "No" }

[[prompts]]
text = "{premessa} Dunque {ipotesi} Vero o falso?"
labels = { SI = "Vero", NO = "Falso" }
"""
PAIRS = """
kind = "choice"
data = "pairs.jsonl"
gold_as = "first"
[[prompts]]
text = ""
choices = ["{giusta}", "{errata}"]
"""
SHORT = """
kind = "text"
data = "short.jsonl"
gold = "answers.text"
metrics = ["token_f1", "exact_match", "rouge1"]
[[prompts]]
text = "Domanda: {question}\\nRisposta:"
"""
LISTED = """
kind = "choice"
data = "listed.jsonl"
gold = "answer"
[[prompts]]
text = "{question} ({letters})\\n{choices}\\nRisposta:"
choices = "options"
listing = "{letter}) {text}"
"""
SPELT_OUT = LISTED[: LISTED.index("text =")] + (
    'text = "{question}\\nA. {options[0].A}\\nB. {options[1].B}\\nRisposta:"\n'
    'choices = ["A", "B"]\n'
)
ROWS = {
    "test": [
        {
            "premessa": f"P{n}.",
            "ipotesi": f"I{n}.",
            "implica": "SI" if n % 3 else "no",
            "fonte": "ab"[n % 2],
        }
        for n in range(30)
    ],
    "dev": [
        {"premessa": f"D{n}.", "ipotesi": f"E{n}.", "implica": "SI" if n else "NO"}
        for n in range(9)
    ],
    "pairs": [
        {"giusta": f"I gatti {n} dormono.", "errata": f"I gatti {n} dorme."} for n in range(8)
    ],
    "short": [
        {"question": "Quando?", "answers": {"text": ["ottobre 1973", "nel 1973"]}},
        {"question": "Quanto?", "answers": {"text": ["3,5 metri"]}},
        {"question": "Dove?", "answers": {"text": ["a Forlì"]}},
    ],
    "listed": [
        {
            "question": "Uno?",
            "options": [{"A": "giusta"}, {"B": "no"}, {"C": "mai"}],
            "answer": "A",
        },
        {"question": "Due?", "options": [{"A": "no"}, {"B": "giusta"}], "answer": "B"},
        {"question": "Tre?", "options": [{"A": "no"}, {"C": "giusta"}], "answer": "C"},
    ],
}


@pytest.fixture
def task(tmp_path):
    for name, rows in ROWS.items():
        (tmp_path / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))

    def write(text, name="mine"):
        (tmp_path / f"{name}.toml").write_text(text)
        return tmp_path / f"{name}.toml"

    return write


def random_output(request):
    if request.verb == "fill":
        return Filled("", tuple(draw(0, request.pieces, word) / 2**31 for word in request.words))
    text = request.prompt.plain()
    return Scored(text, tuple(-draw(0, text, choice) / 2**31 for choice in request.continuations))


def scored(file, script=random_output, **options):
    return assess(evaluated(file, None, Scripted(script), file.parent / "run", **options))


def test_shots_of_each_class_come_before_each_prompt(task):
    sent = requests(task(ENTAILMENT), None)
    assert len(sent) == 60
    first, second = sent[0], sent[30]
    assert first.continuations == ("Sì", "No")
    assert first.prompt.plain().endswith(
        "\n\nPremessa: P0.\nIpotesi: I0.\nLa premessa implica l'ipotesi? "
    )
    assert sorted(answer for _, answer in second.prompt.examples) == ["Falso", "Vero"]
    assert "D0. Dunque E0. Vero o falso? Falso\n\n" in second.prompt.plain()
    assert not requests(task(ENTAILMENT), None, shots=0)[0].prompt.examples


def test_the_whole_is_the_mean_of_its_prompts(task):
    result = scored(task(ENTAILMENT), by="fonte")
    expected = {"accuracy": [], "macro_f1": [], "mcc": []}
    for number in (1, 2):
        items = [item for item in result.items if item.slice["prompt"] == number]
        golds, predicted = zip(*((item.gold, item.prediction) for item in items), strict=True)
        expected["accuracy"].append(np.mean([item.correct for item in items]))
        expected["macro_f1"].append(f1_score(golds, predicted, average="macro"))
        expected["mcc"].append(matthews_corrcoef(golds, predicted))
    for metric, values in expected.items():
        assert [value(result, metric, prompt=n) for n in (1, 2)] == pytest.approx(values)
        assert value(result, metric) == pytest.approx(np.mean(values))
    assert (result.headline.name, result.headline.estimate.n) == ("accuracy", 30)
    assert value(result, "accuracy_best_prompt") == max(expected["accuracy"])
    assert "chosen on the test set" in result.notes[0]
    halves = [value(result, "accuracy", fonte=name) for name in "ab"]
    assert np.mean(halves) == pytest.approx(value(result, "accuracy"))


@pytest.mark.parametrize("text", [ENTAILMENT, PAIRS])
def test_a_prompt_given_twice_adds_no_confidence(task, text):
    start = text.rindex("[[prompts]]")
    head = text[: text.index("[[prompts]]")].replace('["accuracy", ', "[")
    once, twice = (scored(task(head + text[start:] * n)).headline.estimate for n in (1, 2))
    assert (twice.low, twice.high) == pytest.approx((once.low, once.high))


def test_one_prompt_can_be_picked_and_is_not_asked_again(task):
    file, model = task(ENTAILMENT), Scripted(random_output)
    second = assess(evaluated(file, None, model, file.parent / "run", prompt=2))
    both = assess(evaluated(file, None, model, file.parent / "run"))
    assert (
        value(second, "accuracy")
        == value(second, "accuracy", prompt=2)
        == value(both, "accuracy", prompt=2)
    )
    assert len(model.asked) == 60
    with pytest.raises(InputError, match="no prompt 3"):
        plan(file, None, prompt=3)


def test_labels_can_be_answered_in_writing(task):
    def write(request):
        number = int(re.findall(r"P(\d+)", request.prompt.text)[0])
        return Generated("", "Boh." if number == 0 else "Sì, certo." if number % 3 else "No.")

    result = scored(task(ENTAILMENT), write, method="written", prompt=1)
    assert (value(result, "accuracy"), value(result, "unreadable")) == (29 / 30, 1 / 30)
    assert value(result, "macro_f1") == pytest.approx((1 + 18 / 19) / 2)
    assert value(result, "accuracy_at_most") == 1


def test_a_masked_model_gets_its_shots_filled_in(task):
    file = task(ENTAILMENT.replace("l'ipotesi?\"", "l'ipotesi? {mask}.\""))
    request = requests(file, None, frozenset({"fill"}), prompt=1)[0]
    assert "D0.\nIpotesi: E0.\nLa premessa implica l'ipotesi? No.\n\n" in request.pieces[0]
    assert request.pieces[1:] == (" P0.", "\nIpotesi: I0.\nLa premessa implica l'ipotesi?", ".")
    with pytest.raises(InputError, match=r"needs \{mask\} in each prompt of .*mine.toml"):
        plan(file, None, frozenset({"fill"}))


def test_minimal_pairs_are_whole_sentences_and_a_tie_is_no_success(task):
    [request, *_] = requests(task(PAIRS), None)
    assert request.prompt.plain() == ""
    assert request.continuations == ("I gatti 0 dormono.", "I gatti 0 dorme.")
    assert value(scored(task(PAIRS), lambda _: Scored("", (-1, -2))), "accuracy") == 1
    tied = [task(text, name) for name, text in {"a": PAIRS, "b": 'ties = "first"' + PAIRS}.items()]
    model = Scripted(lambda _: Scored("", (-1, -1)), name="tied")
    drawn, first = (assess(evaluated(file, None, model, file.parent / "tied")) for file in tied)
    assert 0 < value(drawn, "accuracy") < value(first, "accuracy") == 1


def test_short_answers_take_the_gold_that_suits_them_best(task):
    replies = iter(["Nell'ottobre 1973.", "5,3 metri", "<think>Roma</think> A FORLÌ"])
    result = scored(task(SHORT), lambda _: Generated("", next(replies)))
    assert [item.extra_fields()["token_f1"] for item in result.items] == [0.8, 0.5, 1]
    assert (result.headline.name, value(result, "exact_match")) == ("token_f1", 1 / 3)
    assert value(result, "rouge1") == pytest.approx((0.8 + 1 + 1) / 3)  # it reads 5,3 as 5 and 3
    assert requests(task(SHORT), None, chat=False)[0].decoding.stop == ("\n\n",)


def test_options_are_listed_with_the_rows_own_letters(task):
    sent = requests(task(LISTED), None)
    assert sent[0].prompt.text == "Uno? (ABC)\nA) giusta\nB) no\nC) mai\nRisposta:"
    assert (sent[2].prompt.text, sent[2].continuations) == (
        "Tre? (AC)\nA) no\nC) giusta\nRisposta:",
        ("A", "C"),
    )
    written = scored(task(LISTED), lambda _: Generated("", "Direi: giusta"), method="written")
    assert [item.prediction for item in written.items] == ["A", "B", "C"]


@pytest.mark.parametrize(("text", "count"), [(LISTED, 3 + 2 + 2), (SPELT_OUT, 2 + 2)])
def test_the_order_audit_moves_a_files_options(task, text, count):
    def right_letter(request):
        right = re.search(r"(\w)[.)] giusta", request.prompt.text)[1]
        return Scored("", tuple(-2.0 + (choice == right) for choice in request.continuations))

    result = scored(task(text), right_letter, audit="order")
    assert (len(result.items), value(result, "order_always_right")) == (count, 1)


def test_a_files_own_prompts_are_its_wordings(task):
    file, model = task(ENTAILMENT), Scripted(random_output)
    plain, audit = (
        assess(evaluated(file, None, model, file.parent / "run", audit=name))
        for name in (None, "wording")
    )
    assert value(audit, "wording_mean_accuracy") == value(plain, "accuracy")
    assert value(audit, "wording_accuracy", wording="2") == value(plain, "accuracy", prompt=2)
    assert len(model.asked) == 60


def test_three_files_go_through_every_command_without_their_files(task, tmp_path):
    files = [
        task(text, name)
        for name, text in [("te", ENTAILMENT), ("pairs", PAIRS), ("qa", "max_tokens = 4" + SHORT)]
    ]
    runs = [tmp_path / "run0", tmp_path / "run1"]
    for seed, run in enumerate(runs):
        model = tiny.save(tmp_path / f"model{seed}", tiny.causal(seed=seed))
        assert command("run", *files, "-m", model, "--out", run).status == 0
    for path in [*files, *tmp_path.glob("*.jsonl")]:
        path.unlink()
    differences = pagella.compare(*runs).differences
    assert dict(differences[differences.p_holm.notna()][["task", "metric"]].values) == {
        "te": "accuracy",
        "pairs": "accuracy",
        "qa": "token_f1",
    }
    page = pagella.write_report(*runs, out=tmp_path / "report.html").read_text()
    assert all(f'id="task-{name}"' in page for name in ("te", "pairs", "qa"))
    assert str(tmp_path) not in page
    for format in ("csv", "latex", "eee"):
        assert pagella.export(*runs, format=format, out=f"{tmp_path}/{format}/")
    assert set(pagella.load(runs[0], task="pairs").scores.task) == {"pairs"}
    assert set(pagella.load(runs[0], task="te").items.prompt_number) == {1, 2}


def test_a_changed_prompt_changes_the_signature_and_a_title_does_not(task):
    def signature(text):
        return scored(task(text)).signature

    assert (
        signature(PAIRS)
        == signature('title = "x"' + PAIRS)
        != signature(PAIRS.replace('""', '"Frase:"'))
    )


def test_a_printed_copy_behaves_as_its_original_until_it_is_changed(task, tmp_path):
    printed, data = command("tasks", "invalsi-mate").out, benchmarks.SAMPLES["exam"]
    assert printed.startswith("# invalsi-mate is a choice task of 400 items")
    copy = task(printed)
    for options in {}, {"method": "written"}, {"preset": "paper"}:
        assert requests(copy, data, **options) == requests("invalsi-mate", data, **options)
    assert resolved(copy, data).task.published
    assert not resolved(task(printed.replace("RISPOSTA:", "R:")), data).task.published


@pytest.mark.parametrize("name", benchmarks.bundled())
def test_every_bundled_file_is_sound_and_can_be_copied(task, name):
    original, copy = (
        resolved(name, None).task,
        resolved(task(command("tasks", name).out), None).task,
    )
    assert (copy.fingerprint, copy.published) == (original.fingerprint, original.published)
    assert original.title
    assert original.citation or name in ("exam", "classify", "corpus")


def test_exam_and_classify_can_be_named_and_take_a_data_frame(tmp_path):
    model, frame = (
        tiny.save(tmp_path / "m", tiny.causal()),
        pandas.read_csv(benchmarks.SAMPLES["exam"]),
    )
    options = {"out": tmp_path / "run", "limit": 5}
    named = pagella.run("exam", model, data=frame, name="verifica-3b", **options)
    plain = pagella.run("exam", model, data=benchmarks.SAMPLES["exam"], dry_run=True, **options)
    assert (set(named.scores.task), plain["tasks"][0]["waiting"]) == ({"verifica-3b"}, 0)
    for name in ("ironita", "../x"):
        with pytest.raises(InputError, match="--name"):
            pagella.run("exam", model, data=frame, name=name, **options)


@pytest.mark.parametrize(
    ("text", "old", "new", "message"),
    [
        (ENTAILMENT, "shots", "shot", "at shot: a label task has no such key; did you mean shots"),
        (ENTAILMENT, "shots = 2", "shots = -1", "at shots: it cannot be -1"),
        (ENTAILMENT, "labels", "lables", r"at prompts\[1\].lables: .*did you mean labels"),
        (PAIRS, '"]\n', '"]\nshots = 1', "shots is a key of the whole task, so move it above"),
        (
            ENTAILMENT,
            "shots = 2",
            'endpoint = "http://127.0.0.1:1"',
            "at endpoint: .*no option of a model",
        ),
        (ENTAILMENT, "shots = 2", "trust_remote_code = true", "no option of a model"),
        (ENTAILMENT, "shots = 2", 'reader_model = "x"', "no option of a model"),
        (ENTAILMENT, 'gold = "implica"', "", "at gold: it is missing"),
        (ENTAILMENT, '"implica"', '"esito"', "no column 'esito'.*correct gold in"),
        (
            ENTAILMENT,
            "{ipotesi} Vero",
            "{tesi} Vero",
            "no column 'tesi'.*correct the text of prompt 2 in",
        ),
        (ENTAILMENT, "NO =", "MAI =", "gold 'no' .*no class in the labels of .*add it to labels"),
        (
            ENTAILMENT,
            'NO = "Falso"',
            'MAI = "Falso"',
            r"at prompts\[2\].labels: the first prompt has",
        ),
        (ENTAILMENT, '"No"', '"Sì"', "stands twice"),
        (ENTAILMENT, '"mcc"', '"token_f1"', "at metrics: a label task has no 'token_f1'"),
        (ENTAILMENT, '"mcc"', '"f1_positive"', "set positive ="),
        (ENTAILMENT, '"label"', '"labels"', "at kind: it must be"),
        (ENTAILMENT, '"test.jsonl"', '"prova.jsonl"', "at data: .*prova.jsonl does not exist"),
        (ENTAILMENT, '"dev.jsonl"', '"prova.jsonl"', "at examples: .*prova.jsonl does not exist"),
        (ENTAILMENT, "{premessa} Dunque", "{premessa!r} Dunque", "{premessa!r} is no placeholder"),
        (
            ENTAILMENT,
            "{premessa} Dunque",
            "{premessa.__class__} Dunque",
            "has anything at {premessa.__class__}",
        ),
        (ENTAILMENT, "title =", "title", "is not valid TOML"),
        (PAIRS, 'gold_as = "first"', "", 'at gold: it is missing.*gold_as = "first"'),
        (PAIRS, ', "{errata}"', "", r"at prompts\[1\].choices: give a list of two or more"),
        (
            PAIRS,
            'kind = "choice"',
            'kind = "choice"\nprepare = "os.system"',
            "at prepare: choose from",
        ),
        (
            PAIRS,
            "gold_as =",
            "positives = { a = 1 }\ngold_as =",
            'at positives: only kind = "label"',
        ),
        (SHORT, "{question}", "ciao", "shows nothing of the item"),
        (SHORT, "gold =", 'passage = "brani"\ngold =', "at passage: no prompt shows {brani}"),
        (SHORT, "gold =", "gold_optional = true\ngold =", "at gold_optional"),
        (SHORT, "gold =", 'parts = { a = "x", b = "{a}" }\ngold =', "at parts.b: it uses"),
        (SHORT, "gold =", 'scorer = "sentiment"\ngold =', "at scorer: a text task has entities"),
        (SHORT, "gold =", 'trimmed = ["question"]\ngold =', "at trimmed"),
    ],
)
def test_a_mistake_names_the_file_the_key_and_the_remedy(task, text, old, new, message):
    finished = command("run", task(text.replace(old, new)), "-m", "/no/such/model")
    assert (finished.status, finished.err.count("\n")) == (2, 1)
    assert "mine.toml" in finished.err
    assert re.search(message, finished.err)


VALUES = st.recursive(
    st.sampled_from(
        [
            *(0, -1, 1.5, True, "", "x", "{x}", "{mask}", "first", "written", "paper", "exam"),
            *("lm-eval", "entities", "substitutes", "sentiment", "admission", "italic-cot", "arc"),
        ]
    ),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(["text", "labels", "choices", "by", "cases", "x"]), inner, max_size=2
        )
    ),
    max_leaves=4,
)
KEYS = [
    *benchmarks.Task.model_fields,
    "written",
    "presets",
    "preset",
    "method",
    "shots",
    "prompt",
    "stop",
]


def as_toml(content):
    if isinstance(content, dict):
        return "{" + ", ".join(f"{key} = {as_toml(part)}" for key, part in content.items()) + "}"
    return (
        "[" + ", ".join(map(as_toml, content)) + "]"
        if isinstance(content, list)
        else json.dumps(content)
    )


@pytest.mark.parametrize(
    "text", [ENTAILMENT, PAIRS, SHORT, LISTED], ids=["label", "pairs", "text", "listed"]
)
@given(changes=st.dictionaries(st.sampled_from(KEYS), VALUES, min_size=1, max_size=2))
def test_any_file_runs_or_is_refused_in_a_sentence(task, text, changes):
    keys = tomllib.loads(text) | changes
    file = task("".join(f"{key} = {as_toml(part)}\n" for key, part in keys.items()))
    try:
        assert requests(file, None)
    except InputError as error:
        assert str(error).endswith((".", "?"))
