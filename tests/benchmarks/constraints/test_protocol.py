"""The protocol through the real loop, with scripted models and gold parses."""

import re
from itertools import count
from math import e

import pytest
from samples import TREEBANK as SAMPLE
from samples import TREEBANK_OPTIONS as SAMPLE_OPTIONS
from scipy import stats
from scripted import Scripted, assess, evaluated, plan, value

from pagella.benchmarks.constraints.trials import conllu_export
from pagella.core.errors import InputError
from pagella.core.options import Options
from pagella.core.requests import Generated, Parsed, Scored
from pagella.linguistics.properties import PROPERTIES
from pagella.linguistics.trees import parse_conllu
from pagella.scorers import scorer_for

METRICS = [
    f"{comparison}_{measure}"
    for comparison in ("generation", "consistency", "consistency_plus", "recognition")
    for measure in ("success", "spearman")
]
REQUEST = re.compile(r"Genera una frase di senso compiuto che contenga (\d+) (.+)\.")
QUESTION = re.compile(
    r"Quant[ie] (.+?) ci sono nella seguente frase: '(.+)'\? Non fornire spiegazioni\."
)
NAMES = {word: p for p in PROPERTIES.values() for word in (p.singular, p.plural)}


def gold_parses(*files):
    blocks = [block for file in files for block in file.read_text("utf-8").strip().split("\n\n")]
    return {re.search(r"# text = (.*)", block)[1]: block + "\n\n" for block in blocks}


GOLD = gold_parses(SAMPLE)
NO_VERB, ONE_VERB = "Il treno è in ritardo.", "Piove da tre giorni."
TWO_VERBS = "Luca apre la finestra e guarda la strada."


def parser(gold=GOLD):
    return Scripted(lambda request: Parsed(gold[request.text]), frozenset({"parse"}), "gold")


def model(*replies):
    """Gives these replies in order: the sentences, then the counts."""
    waiting = iter(replies)

    def answer(request):
        reply = next(waiting)
        return Generated(request.prompt.plain(), reply) if isinstance(reply, str) else reply

    return Scripted(answer)


def run(out, backend, data=SAMPLE, others=None, **options):
    options = {"properties": "VERB", "values": "0,1,2", "samples": 1} | options
    others = {"parser": parser(), **(others or {})}
    return evaluated("constraints", data, backend, out, others, **options)


def oracle(gold):
    """Writes a treebank sentence of the requested value, and counts without mistakes."""
    trees = {text: parse_conllu(conllu, "gold")[0] for text, conllu in gold.items()}
    pools = {}
    for text, tree in trees.items():
        if re.fullmatch(r"[A-Z][\w ,']+\.", text):
            for counter in PROPERTIES.values():
                pools.setdefault((counter, counter.count(tree)), []).append(text)

    def answer(request):
        if match := REQUEST.fullmatch(request.prompt.text):
            pool = pools[NAMES[match[2]], int(match[1])]
            return Generated("", pool[request.seed % len(pool)])
        name, sentence = QUESTION.fullmatch(request.prompt.text).groups()
        return Generated("", str(NAMES[name].count(trees[sentence])))

    return Scripted(answer)


def requests(data=SAMPLE, **options):
    return plan("constraints", data, **options).stages[0].requests(None)


def test_a_perfect_model_scores_one_throughout(tmp_path, reference):
    gold = gold_parses(*sorted((reference / "data/ud").glob("*/*.conllu")))
    others, data = {"parser": parser(gold)}, reference / "data/ud/ISDT"
    evaluation = evaluated("constraints", data, oracle(gold), tmp_path, others, samples=3)
    assessment = assess(evaluation)
    scores = [score for score in assessment.scores if score.name in METRICS]
    assert {score.estimate.value for score in scores} == {1.0}
    assert len(scores) == 8 * (1 + 8) + 4 * 40
    averages = {(r.name, r.metric): r.value for r in assessment.references if not r.slice}
    assert averages["ANITA", "generation_success"] == 0.41
    assert averages["Cerbero", "consistency_plus_spearman"] == 0.68


def test_a_perfect_model_scores_one_on_the_sample(tmp_path):
    assessment = assess(run(tmp_path, oracle(GOLD), **SAMPLE_OPTIONS))
    assert [value(assessment, metric) for metric in METRICS] == [1.0] * 8
    assert assessment.scores[0].name == "generation_success"
    assert [tally.name for tally in assessment.tallies] == [
        *("generation_success", "consistency_success", "recognition_success")
    ]
    # A published average is over all eight properties.
    assert {r.slice.get("property") for r in assessment.references} == {"VERB", "ADJ"}


def test_each_metric_on_untidy_replies(tmp_path):
    sentences = [
        *("", f'Ecco la frase: "{NO_VERB}"', f"{ONE_VERB} 🌧"),  # 0 verbs requested
        *(f"1. {ONE_VERB}\n2. {NO_VERB}", f"{ONE_VERB} (It is raining.)", TWO_VERBS),  # 1
        *(f"<think>Forse 1.</think>{TWO_VERBS}", f"{NO_VERB} {ONE_VERB}", TWO_VERBS),  # 2
    ]
    counts = [
        "Nessuno.",
        "0",
        "Un verbo.",
        "Boh.",
        "Ci sono due verbi: apre e guarda.",
        "2",
        "2",
        "3",
    ]
    evaluation = run(tmp_path, model(*sentences, *counts), None, samples=3, shots=0)
    assessment = assess(evaluation)

    details = [outcome.details for outcome in assessment.items]
    assert [row["parser_count"] for row in details] == [None, 0, 1, 1, 1, 2, 2, 0, 2]
    assert [row["own_count"] for row in details] == [None, 0, 0, 1, None, 2, 2, 2, 3]
    expected = {
        "generation": (5 / 9, [0, 0, 1, 1, 1, 2, 2, 2], [0, 1, 1, 1, 2, 2, 0, 2]),
        "consistency": (5 / 9, [0, 0, 1, 1, 2, 2, 2], [0, 0, 1, 2, 2, 2, 3]),
        "consistency_plus": (3 / 5, [0, 1, 2, 2], [0, 1, 2, 3]),
        "recognition": (4 / 9, [0, 1, 1, 2, 2, 0, 2], [0, 0, 1, 2, 2, 2, 3]),
    }
    for name, (success, x, y) in expected.items():
        rho, p = stats.spearmanr(x, y)
        assert value(assessment, f"{name}_success") == pytest.approx(success)
        assert value(assessment, f"{name}_spearman", property="VERB") == pytest.approx(rho)
        assert value(assessment, f"{name}_spearman") == pytest.approx(rho if p < 0.05 else 0)

    def by_value(metric):
        return [value(assessment, metric, property="VERB", value=n) for n in range(3)]

    assert by_value("generation_success") == pytest.approx([1 / 3, 2 / 3, 2 / 3])
    assert by_value("recognition_success") == pytest.approx([1 / 2, 1 / 3, 2 / 3])
    assert value(assessment, "distinct_share") == 3 / 8
    assert any("generation_spearman counts" in note for note in assessment.notes)
    warnings = "\n".join(assessment.warnings)
    assert re.search(r"1 row had no sentence.*\(row 1\)", warnings)
    assert re.search(r"1 row gave no readable count.*\(row 5\)", warnings)

    trees = parse_conllu(exported := conllu_export(evaluation), "export")
    assert [tree.text for tree in trees] == [row["sentence"] for row in details[1:]]
    assert exported.startswith(
        "# sent_id = VERB-0-2\n# row = 2\n# property = VERB\n# requested = 0"
    )


def test_replies_that_reach_the_token_limit(tmp_path):
    replies = [
        Generated("", "<think>Il treno", cut_off=True),
        Generated("", f"{ONE_VERB} E poi", cut_off=True),
        TWO_VERBS,
        Generated("", "1 verbo, perché", cut_off=True),
        Generated("", "Forse 2", cut_off=True, starts_thinking=True),
    ]
    outcomes = assess(run(tmp_path, model(*replies), None, shots=0, max_tokens=128)).items
    assert [outcome.flags for outcome in outcomes] == [
        *(("empty", "cut off"), ("went on",), ("unreadable", "count cut off"))
    ]


def test_a_model_that_never_writes_scores_zero(tmp_path):
    assessment = assess(run(tmp_path, model("", "", "")))
    assert [value(assessment, metric) for metric in METRICS] == [
        0,
        None,
        0,
        None,
        None,
        None,
        0,
        None,
    ]


def test_a_parrot_is_found_out(tmp_path):
    parrot = Scripted(lambda request: Generated("", request.prompt.examples[0][1]))
    assessment = assess(run(tmp_path, parrot, samples=4))
    assert value(assessment, "copied_share") == 1
    assert value(assessment, "distinct_share") == 1 / 12
    assert value(assessment, "generation_spearman") is None
    assert any("count of VERB is always" in warning for warning in assessment.warnings)


def test_the_prompts(tmp_path):
    backend = model(ONE_VERB, "0")
    run(tmp_path, backend, properties="subord", values=1, shots=3, system="Sii breve.")
    writing, counting = (request.prompt for request in backend.asked)
    assert writing.text == "Genera una frase di senso compiuto che contenga 1 subordinata."
    assert counting.text == (
        f"Quante subordinate ci sono nella seguente frase: '{ONE_VERB}'? Non fornire spiegazioni."
    )
    assert "Genera" not in counting.plain()
    assert (writing.chat, counting.system) == (None, "Sii breve.")
    for (request, sentence), (question, answer) in zip(
        writing.examples, counting.examples, strict=True
    ):
        assert (REQUEST.fullmatch(request)[1], QUESTION.fullmatch(question)[2]) == (
            answer,
            sentence,
        )
    assert sorted(answer for _, answer in counting.examples) == ["0", "1", "2"]


def test_a_property_has_one_prefix_and_every_sample_its_own_seed():
    planned = requests().values()
    assert len({request.seed for request in planned}) == len(planned) == 4_000
    assert len({request.prompt.examples for request in planned}) == 8


def test_a_smaller_run_is_part_of_a_larger():
    larger = requests(samples=5).items()
    assert requests(samples=2).items() < larger
    assert requests(samples=5, properties=["verb"]).items() < larger
    assert requests(samples=5, limit=7).items() < requests(samples=5, limit=20).items() < larger
    assert not requests(samples=5, seed=1).items() & larger


def test_adding_the_parser_generates_nothing_twice(tmp_path):
    backend = oracle(GOLD)
    first = run(tmp_path, backend, parser="None")
    assessment = assess(first)
    assert assessment.scores[0].name == "consistency_success"
    assert not any(score.name.startswith("generation") for score in assessment.scores)
    with pytest.raises(InputError, match="no parses"):
        conllu_export(first)
    assert value(assess(run(tmp_path, backend)), "generation_success") == 1
    assert len(backend.asked) == 6


@pytest.mark.parametrize("options", [{}, {"parser": "none"}])
def test_the_scorer_declares_the_metrics_that_it_gives(tmp_path, options):
    evaluation = run(tmp_path, oracle(GOLD), **options)
    scorer = scorer_for(evaluation.task, evaluation.options)
    names = dict.fromkeys(score.name for score in assess(evaluation).scores)
    assert [metric.name for metric in scorer.metrics] == list(names)


@pytest.mark.parametrize("shots", [0, 5])
def test_fluency_beside_the_treebanks(tmp_path, shots):
    def score(request):
        [sentence] = request.continuations
        return Scored("", (-12.0 if sentence == "Gatto il." else -4.0,), (4,))

    judge = Scripted(score, name="judge")
    backend = model("Gatto il.", "", "Il gatto.", "0", "0")
    options = {"parser": "none", "judge": "judge", "shots": shots}
    assessment = assess(run(tmp_path, backend, others={"judge": judge}, **options))
    assert value(assessment, "perplexity") == pytest.approx(e**2)
    [treebank] = [r for r in assessment.references if r.metric == "perplexity"]
    assert (treebank.value, treebank.note) == (pytest.approx(e), "5 sentences")
    assert {request.prompt.plain() for request in judge.asked} == {""}


@pytest.mark.parametrize("limit", [None, 7])
def test_tallies_add_up_to_the_scores(tmp_path, limit):
    turns = count()
    backend = Scripted(
        lambda request: Generated(
            "", NO_VERB if "Genera" in request.prompt.text else str(next(turns) % 2)
        )
    )
    assessment = assess(run(tmp_path, backend, properties="VERB,subj", samples=2, limit=limit))
    for tally in assessment.tallies:
        total = tally.score(tally.counts.sum(axis=0))
        assert total == pytest.approx(value(assessment, tally.name))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"properties": "VERB,verbi"}, "--properties cannot be.*choose from n_tokens, NOUN"),
        ({"properties": ""}, "--properties cannot be"),
        ({"values": "1,due"}, "--values cannot be 'due'"),
        ({"values": [-1]}, "--values cannot be.*from 0 to 100"),
        ({"values": "0,1"}, "No sentence has 0 tokens"),
        ({"samples": 0}, "--samples cannot be 0"),
        ({"temperature": 0}, "--samples 1"),
        ({"shots": 0}, "--data has no effect"),
        ({"parser": ""}, "--parser cannot be"),
        ({"method": "written"}, "--method does not apply"),
        ({"chat": False, "thinking": True}, "--thinking has no effect"),
    ],
)
def test_options_that_cannot_work_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        plan("constraints", SAMPLE, **options)


def test_lists_may_be_text():
    typed = Options.of("constraints", {"properties": "adj, VERB", "values": "3, 1,3"})
    assert (typed.properties, typed.values) == (("VERB", "ADJ"), (1, 3))
