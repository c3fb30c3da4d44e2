"""GSM8K, MMLU-ProX and PolyMath, each from its rows to its scores."""

import json
import shutil
from pathlib import Path

import oracle
import pytest
from lm_eval.api.model import LM
from scripted import Scripted, assess, evaluated, requests, value

from pagella.core.requests import Generated

ROWS = Path(__file__).with_name("rows")


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def scored(task, data, replies, out, **options):
    """Give each reply to the question that is numbered as it is."""

    def answer(request):
        reply = replies[int(request.prompt.text.split("§")[1])]
        return reply if isinstance(reply, Generated) else Generated("", reply)

    return assess(evaluated(task, data, Scripted(answer), out, **options))


def gsm8k(cases, folder):
    """Score pairs of a reply and a gold."""
    rows = [
        {"input_translation": f"§{n}§", "label": gold, "metadata": {"explanation_translation": "."}}
        for n, (_, gold, *_) in enumerate(cases)
    ]
    data = write_lines(folder / "problems.jsonl", rows)
    return scored("gsm8k-it", data, [case[0] for case in cases], folder / "run")


def polymath(cases, folder, levels=None, **options):
    rows = [
        {"id": f"{levels[n] if levels else 'low'}-it-{n}", "question": f"§{n}§", "answer": gold}
        for n, (_, gold, *_) in enumerate(cases)
    ]
    data = write_lines(folder / "problems.jsonl", rows)
    return scored("polymath-it", data, [case[0] for case in cases], folder / "run", **options)


# The reply, the gold, what ITA-Bench's flexible rule reads, and the right mark.
WORKED = [
    ("Il totale è 70.000 euro.", "70000", "70.000", 1),
    ("Spende 18,00 €.", "18", "1800", 1),
    ("Restano 2,5 litri.", "25", "25", 0),
    ("Sono 1 200 metri.", "1200", "200", 1),
    ("Guadagna 18 euro in 7 giorni.", "18", "7", 1),
    ("Sono diciotto.", "18", None, 1),
    (r"\boxed{70.000}", "70000", "70.000", 1),
    (r"\boxed{2,5}", "2.5", "25", 1),
    (r"\boxed{2{,}5}", "2.5", "5", 1),
]


def test_gsm8k_reads_the_worked_examples_in_both_ways(tmp_path):
    items = gsm8k(WORKED, tmp_path).items
    assert [item.details["prediction_script"] for item in items] == [case[2] for case in WORKED]
    assert [item.marks["accuracy_corrected"] for item in items] == [case[3] for case in WORKED]
    assert [item.marks["accuracy"] for item in items] == [0, 0, 1, 0, 0, 0, 0, 0, 0]


def test_gsm8k_takes_three_digits_after_a_separator_for_thousands(tmp_path):
    cases = [
        ("Spende 1,250 euro.", "1250", 1),
        ("The total is 1.250.", "1250", 1),
        (r"\boxed{43{,}200}", "43200", 1),
        ("Sono 2.125 metri.", "2,125", 1),
        ("Costa 1.250,50 euro.", "1250.5", 1),
        ("Sono 70,000.", "70", 0),
        ("Pesa 82,3 kg.", "82,3", 1),
    ]
    marks = [item.correct for item in gsm8k(cases, tmp_path).items]
    assert marks == [case[2] for case in cases]


def test_gsm8k_on_a_model_that_goes_on_to_a_problem_of_its_own(tmp_path):
    reply = "Fa 3 * 6 = 18 uova. #### 18\n\nDomanda: Quanto fa 2 + 2?\nRisposta: Fa 4. #### 4"
    result = gsm8k([(reply, "18")], tmp_path)
    assert result.items[0].marks == {"accuracy": 0, "accuracy_corrected": 1, "accuracy_strict": 1}
    assert result.headline.name == "accuracy_corrected"


@pytest.mark.parametrize("score", [gsm8k, polymath])
def test_equal_numbers_give_one_prediction(score, tmp_path):
    replies = [r"\boxed{1.200}", r"\boxed{1200}", "Sono 1 200 metri.", r"\boxed{1200,00}"]
    result = score([(reply, "7") for reply in replies], tmp_path)
    assert {item.prediction for item in result.items} == {"1200"}


def test_gsm8k_agrees_with_openais_verdicts(reference, tmp_path):
    lines = (reference / "data/gsm8k-solutions-en/solutions.jsonl").read_text("utf-8").splitlines()
    cases = [
        (solution["solution"], row["ground_truth"].rpartition("A: ")[2], solution["is_correct"])
        for row in map(json.loads, lines)
        for solution in row.values()
        if isinstance(solution, dict)
    ]
    marks = [item.marks["accuracy_corrected"] for item in gsm8k(cases, tmp_path).items]
    assert len(marks) == 2640
    assert marks == [case[2] for case in cases]


def test_gsm8k_as_ita_bench_asks_it():
    request = requests("gsm8k-it", ROWS, preset="ita-bench", shots=2)[0]
    *examples, question = request.prompt.plain().split("\n\n")
    assert sorted(examples) == [
        "Domanda: Ugo legge 20 pagine su 50. Quante ne restano?\n"
        "Risposta: Ne restano 50 - 20 = 30. #### 30",
        "Domanda: Una scatola contiene 6 uova. Quante ce ne sono in 3 scatole?\n"
        "Risposta: Ce ne sono 3 * 6 = 18. #### 18",
    ]
    assert (
        question == "Domanda: Due amici si dividono 4 pere. Quante ne riceve ciascuno?\nRisposta: "
    )
    assert request.decoding.stop == ("Question:", "</s>", "<|im_end|>")
    assert (request.decoding.max_tokens, request.prompt.chat) == (512, False)


# By a word of the question: the reply, and its marks by lm-eval's rule and by Pagella's.
MMLU_REPLIES = {
    "radice quadrata di 81": ("9 per 9 fa 81. La risposta è (I).", 1, 1),
    "derivata": ("Si abbassa l'esponente, quindi la risposta è (B).", 0, 1),
    "esagono": ("La risposta è Ardua, ma scelgo la C.", 1, 0),
    "struttura": ("La risposta corretta è **C**.", 0, 1),
    "un byte": ("La risposta è (B). Anzi no, sono 8. La risposta è (D).", 0, 1),
}


def mmlu_reply(prompt):
    return next(reply for words, (reply, *_) in MMLU_REPLIES.items() if words in prompt)


class Recorder(LM):
    def __init__(self):
        super().__init__()
        self.asked = set()

    def generate_until(self, requests):
        for prompt, settings in (request.args for request in requests):
            self.asked.add((prompt, tuple(settings["until"]), settings["max_gen_toks"]))
        return [mmlu_reply(request.args[0]) for request in requests]

    loglikelihood = loglikelihood_rolling = None


@pytest.mark.parametrize(("preset", "shots"), [(None, 5), ("lite", 0)])
def test_mmlu_prox_asks_and_scores_as_lm_eval_does(tmp_path, preset, shots):
    import lm_eval
    from lm_eval.tasks import TaskManager

    name, prefix = (
        ("MMLU-ProX-Lite", "mmlu_prox_lite_it") if preset else ("MMLU-ProX", "mmlu_prox_it")
    )
    shutil.copytree(ROWS / "li-lab/MMLU-ProX", tmp_path / "li-lab" / name)
    files = Path(lm_eval.tasks.__file__).parent / "mmlu_prox/it"
    manager, recorder = TaskManager(include_path=str(files), include_defaults=False), Recorder()
    tasks = {
        category: f"{prefix}_{category.replace(' ', '_')}"
        for category in ("math", "computer science")
    }
    with oracle._offline(tmp_path) as usual:
        usual["task_manager"] = manager
        theirs = lm_eval.simple_evaluate(
            recorder, tasks=[*tasks.values()], num_fewshot=shots, **usual
        )

    model = Scripted(lambda request: Generated("", mmlu_reply(request.prompt.text)))
    options = {"preset": preset, "shots": shots, "chat": False}
    result = assess(evaluated("mmlu-prox-it", tmp_path, model, tmp_path / "run", **options))
    assert recorder.asked == {
        (r.prompt.plain().removesuffix(" "), r.decoding.stop, r.decoding.max_tokens)
        for r in model.asked
    }
    for category, task in tasks.items():
        expected = theirs["results"][task]["exact_match,custom-extract"]
        assert value(result, "accuracy", category=category) == pytest.approx(expected)
    marks = [(item.marks["accuracy"], item.marks["accuracy_corrected"]) for item in result.items]
    assert marks == [tuple(case[1:]) for case in MMLU_REPLIES.values()]


def test_polymath_asks_with_the_benchmarks_note():
    prompts = [request.prompt.text for request in requests("polymath-it", ROWS)]
    assert len(prompts) == 8
    assert prompts[5] == (
        "Quanti divisori positivi ha 360?\n\n"
        r"Nota: Per favore, metti la risposta finale nel $\boxed\{\}$."
    )


def test_polymath_weighs_its_levels(tmp_path):
    right = {"low": 8, "medium": 4, "high": 2, "top": 1}  # of ten each
    levels = [level for level in right for _ in range(10)]
    cases = [(rf"\boxed{{{int(n < count)}}}", "1") for count in right.values() for n in range(10)]
    result = polymath(cases, tmp_path, levels)
    assert result.headline.name == "weighted_accuracy_corrected"
    assert value(result, "weighted_accuracy") == pytest.approx(0.2133, abs=1e-4)
    assert result.headline.estimate.low < 0.2133 < result.headline.estimate.high
    assert value(result, "weighted_accuracy", level="medium") == pytest.approx(0.4)


def test_polymath_weighs_levels_that_come_as_files(tmp_path):
    model = Scripted(lambda request: Generated("", r"\boxed{1}"))  # half of high and of top
    result = assess(evaluated("polymath-it", ROWS, model, tmp_path))
    assert value(result, "weighted_accuracy_corrected") == pytest.approx((4 + 8) / 2 / 15)


def test_polymath_gives_the_worked_examples_their_right_marks(tmp_path):
    assert [item.correct for item in polymath(WORKED, tmp_path).items] == [c[3] for c in WORKED]


def test_polymath_keeps_the_faults_of_its_script(tmp_path):
    cases = [  # with the script's mark, and the right one
        (r"\boxed{2,5}", "25", 1, 0),
        (r"\boxed{70.000}", "70000", 0, 1),
        (r"\boxed{500}", "5", 1, 0),
        (r"\boxed{100001}", "100000", 1, 0),
        (r"\boxed{25\%}", "0.25", 1, 1),
        (r"Provo \boxed{3}, ma non torna. Quindi \boxed{4}.", "4", 0, 1),
        ("La risposta è 4.", "4", 0, 1),
        (r"$\boxed\{4\}$", "4", 0, 1),
        (r"\boxed{18 \text{ euro}}", "18", 0, 1),
        (r"\boxed{\dfrac{1}{2}}", r"$\frac{1}{2}$", 1, 1),
        (r"<think>\boxed{3}</think>\boxed{4}", "4", 1, 1),
    ]
    marks = [
        (item.marks["weighted_accuracy"][0], item.marks["weighted_accuracy_corrected"][0])
        for item in polymath(cases, tmp_path).items
    ]
    assert marks == [case[2:] for case in cases]


SAME = [
    (r"\frac{3}{\sqrt5}", r"$\frac{3\sqrt{5}}{5}$"),
    (r"\dfrac{\sqrt{5}-1}{4}", r"$\frac{-1+\sqrt{5}}{4}$"),
    (r"\frac\pi3", r"$\frac{\pi}{3}$"),
    (r"\angle C = π/3", r"$\frac{\pi}{3}$"),
    (r"\frac12", "0.5"),
    (r"0{,}65", "0.65"),
    (r"2\frac{1}{2}", "2.5"),
    (r"1,200 \text{ dollari}", "1200"),
    (r"1\,200", "1,200"),
    (r"1.414", "1.414"),
    (r"\text{diciotto}", "18"),
    (r"2 \text{ milioni}", "2000000"),
    (r"18 mele", "18"),
    (r"60^\circ", "60"),
    (r"12\,\text{cm}^2", "12"),
    (r"m + n = 113", "113"),
    (r"\sqrt{2} \approx 1{,}41", r"$\sqrt{2}$"),
    (r"\sqrt[3]{27}", "3"),
    (r"4^{1012}-1", "$2^{2024} - 1$"),
    (r"n^2 + (n-1)^2", "$2n^2 - 2n + 1$"),
    (r"\binom{n+1}{2}", r"$\frac{1}{2}n(n+1)$"),
    (r"\left\lfloor \frac{n+3}{2} \right\rfloor", r"$\lceil \frac{n}{2} \rceil + 1$"),
    (r"\lceil \log_2 (n+1) \rceil", r"$\lfloor \log_{2} n \rfloor + 1$"),
    (r"2\sin x\cos x", r"$\sin 2x$"),
    (r"\frac{1}{\sqrt{e^\pi}}", r"$e^{-\pi/2}$"),
    (r"a_{1} + |b_2|", r"$|b_{2}| + a_1$"),
    (r"1 + x", "$f(x) = x + 1$"),
    (r"2x^2 - y^2 = 4", r"$\frac{x^{2}}{2} - \frac{y^{2}}{4}=1$"),
    (r"\left[2; 3\right)", "$[2,3)$"),
    (r"2 \le \omega < 3", "$[2,3)$"),
    (r"(0,5; 1,5)", "$(0.5, 1.5)$"),
    (r"b \in [-\frac23, +\infty)", r"$b \geq -\frac{2}{3}$"),
    (r"b > a > c", "$c < a < b$"),
    (r"(1,\infty) \cup (-\infty,0)", r"$(-\infty, 0)\cup(1,+\infty)$"),
    (r"\{0, \pm 2\}", r"$\{-2,0,2\}$"),
    (r"7, 3 \text{ e } 2", "$p=2,3,7$"),
    (r"3}$ e $\boxed{2", "$2, 3$"),
    (r"f(x)=x^2 \text{ oppure } f(x)=0", "$f(x)=0$ and $f(x)=x^2$"),
    (r"\prod_{i=1}^{5} (4i - 1)", r"\prod_{i=1}^{5}(4i-1)"),
]
DIFFERENT = [
    (r"2^{2024}", "$2^{2024} - 1$"),
    (r"0,3333", r"$\frac{1}{3}$"),
    (r"1.41421", r"$\sqrt{2}$"),
    (r"70.000", "70"),
    (r"2 3", "6"),
    (r"2m", "2"),
    (r"2e", "2"),
    (r"2\text{e}", "2"),
    (r"3 \text{ o } 4", "4"),
    (r"3}$ oppure $\boxed{4", "4"),
    (r"\pm 2", "2"),
    (r"x \ge 5", "5"),
    (r"x \ne 5", "5"),
    (r"(0,1)", "0.1"),
    (r"[2,3]", "$[2,3)$"),
    (r"(2,1)", "$(1,2)$"),
    (r"\{2,3\}", "$(2,3)$"),
    (r"2, 2", "$2, 3$"),
    (r"a=2, b=1", "$a=1, b=2$"),
    (r"a < b < c", "$c < a < b$"),
    (r"\lfloor n/2 \rfloor", r"$\lceil n/2 \rceil$"),
    (r"|x|", "$x$"),
    (r"k + 4", "$n + 4$"),
    (r"x^2 + y^2 = 2", "$x^2 + y^2 = 1$"),
    (r"1", "$x^2 + y^2 = 1$"),
    (r"2500\%", r"$25\%$"),
    (r"\frac{1}{0}", r"$\frac{2}{0}$"),
    # These would take a computer algebra system for ever.
    (r"9^{9^{9^9}}", "1"),
    (r"(10^{9})!", "1"),
    (r"(n+1)^{10^{8}}", "$n$"),
    ("(" * 140 + "2" + ")" * 140, "1"),
    ("{" * 50_000 + "}" * 50_000, "1"),
]


def test_polymath_compares_formulas_by_their_values(tmp_path):
    cases = [(rf"Quindi $\boxed{{{box}}}$.", gold) for box, gold in SAME + DIFFERENT]
    items = polymath(cases, tmp_path).items
    pairs = zip(SAME + DIFFERENT, items, strict=True)
    assert [case for case, item in pairs if item.correct != (case in SAME)] == []


def test_polymath_leaves_to_a_person_what_it_cannot_decide(tmp_path):
    cases = [
        (r"\boxed{\sum_{k=1}^n k}", r"$\frac{n(n+1)}{2}$"),
        (r"Quindi l'angolo è $\frac{\pi}{3}$.", r"$\frac{\pi}{3}$"),
        (Generated("", "Sommo 3 + 4 = 7, poi", cut_off=True), "7"),
        (r"Metto la risposta nel $\boxed{}$.", "7"),
        (r"\boxed{8}", "7"),
    ]
    assert [(i.correct, i.doubtful, i.flags) for i in polymath(cases, tmp_path).items] == [
        (False, True, ()),
        (True, True, ()),
        (False, True, ("cut off",)),
        (False, True, ("unreadable",)),
        (False, False, ()),
    ]


def test_polymath_drops_only_units_and_approximations(tmp_path):
    cases = [
        (r"3+4i", r"3+4\mathrm{i}", True),
        (r"2\mathrm{i}", "2", False),
        (r"n \text{ dispari}", r"n \text{ pari}", False),
        (r"2 \text{ ore e mezza}", "2", False),
        (r"2 \text{ ore e mezza}", "2.5", True),
        (r"3 \text{ millimetri}", "3", True),
        (r"2\pi \text{ cm}", r"2\pi", True),
        (r"x \approx 12", "12", True),
    ]
    items = polymath([(rf"\boxed{{{box}}}", gold) for box, gold, _ in cases], tmp_path).items
    assert [item.correct for item in items] == [case[2] for case in cases]


def test_polymath_takes_an_angle_in_degrees_or_in_radians(tmp_path):
    cases = [
        (r"\frac{\pi}{3}", r"60^\circ", True),
        ("2π/3", r"120^{\circ}", True),
        ("45°", r"\frac{\pi}{4}", True),
        (r"\frac\pi6, \frac{5\pi}{6}", r"30^\circ, 150^\circ", True),
        (r"\frac{\pi}{4}", r"60^\circ", False),
        (r"\frac{\pi}{3}", "60", False),
        (r"\pi^\circ", r"180^\circ", False),
        (r"1^\circ", r"\frac{180}{\pi}^\circ", False),
    ]
    items = polymath([(rf"\boxed{{{box}}}", gold) for box, gold, _ in cases], tmp_path).items
    assert [item.correct for item in items] == [case[2] for case in cases]


def test_a_judge_leaves_polymaths_headline_weighted(tmp_path):
    cases = [(r"\boxed{5}", "5"), (r"\boxed{6}", "5")]
    judge = {"others": {"judge": Scripted(None, {"generate"})}, "judge": "j"}
    result = polymath(cases, tmp_path, ["low", "top"], **judge)
    assert result.headline.estimate.value == pytest.approx(1 / 9)
    assert value(result, "accuracy_judged") == 0.5


def test_polymath_doubts_an_answer_that_may_only_have_another_form(tmp_path):
    cases = [(r"\boxed{x=1,\ y=2}", "(1,2)"), (r"\boxed{x+c}", "x+C"), (r"\boxed{x != 3}", "3")]
    assert {(i.correct, i.doubtful) for i in polymath(cases, tmp_path).items} == {(False, True)}


@pytest.mark.parametrize("samples", [None, 2])
def test_a_judges_verdicts_reach_polymaths_headline_at_their_weight(tmp_path, samples):
    cases = [(r"\boxed{6}", "5"), (r"\boxed{\sum_{k=1}^n k}", r"\frac{n(n+1)}{2}")]
    judge = Scripted(lambda _: Generated("", "[[yes]]"), frozenset({"generate"}))
    options = {"others": {"judge": judge}, "judge": "j", "samples": samples}
    result = polymath(cases, tmp_path, ["low", "top"], **options)
    assert result.headline.name == "weighted_accuracy_judged"
    assert result.headline.estimate.value == pytest.approx(8 / 9)
    assert value(result, "weighted_accuracy_corrected") == 0
