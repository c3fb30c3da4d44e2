"""The same prompts and the same scores as lm-eval's own task files give, on every local row."""

import json
import os
from collections import Counter
from random import Random

import oracle
import pytest
import tiny
from lm_eval.api.model import LM
from scripted import Scripted, evaluated, requests, value

import pagella
from pagella.api.scoring import score_evaluation
from pagella.core.requests import Generated, Scored, ScoreRequest
from pagella.models.local.model import LocalModel
from pagella.models.settings import ModelSettings

METRICS = {"acc": "accuracy", "acc_norm": "accuracy_norm"}
BINARY = ("evalita-llm-hs", "evalita-llm-wic")
OWN_SHOTS = ("include-it", "evalita-llm-su-fanpage")  # lm-eval may show a question its own answer
# lm-eval takes long over these, which have many rows and six prompts.
SHOTS = {f"evalita-llm-{name}": (1,) for name in ("at", "faq", "sa")}
SHOTS |= {"evalita-llm-te": (5,), "multiblimp-it": (0,)}


def logprob(context, continuation):
    """Few enough values for ties to be common."""
    return -float(Random(context + continuation).randint(1, 6))


def reply_to(prompt, right):
    """The right answer, spoilt in the ways that the scorers differ on."""
    random = Random(prompt)
    separator = next((each for each in "%," if each in right), random.choice("%,"))
    pieces = [piece for piece in right.split(separator) if random.random() < 0.8]
    junk = ["Roma$loc", "x$y", " ", '"materia"', "a", "", "$", '""', "città\nRoma$LOC", *pieces]
    pieces += random.choices(junk, k=random.choice([0, 0, 1, 4, 12]))
    random.shuffle(pieces)
    joined = random.choice([separator, separator + " "]).join(pieces)
    return random.choice([*[joined] * 5, right, f" {right}.", "", "&&NOREL&&", "&&NOENT&&"])


class Fake(LM):
    tokenizer_name = "fake"

    def __init__(self):
        super().__init__()
        self.asked, self.replies = [], {}

    def loglikelihood(self, requests):
        self.asked += [request.args for request in requests]
        return [(logprob(*request.args), False) for request in requests]

    def generate_until(self, requests):
        from lm_eval.tasks.evalita_llm import utils

        shown = {
            "entities": utils.ner_doc_to_target,
            "relations": utils.re_doc_to_target,
            "answers": utils.ls_doc_to_target,
            "target": lambda doc: doc["target"],
        }
        for request in requests:
            prompt, settings = request.args
            [right] = [show(request.doc) for column, show in shown.items() if column in request.doc]
            self.replies.setdefault(prompt, reply_to(prompt, right))
            self.asked.append((prompt, tuple(settings["until"])))
        return [self.replies[request.args[0]] for request in requests]

    def loglikelihood_rolling(self, requests):
        raise NotImplementedError

    def apply_chat_template(self, chat_history, add_generation_prompt=True):
        return json.dumps(chat_history)

    def chat_template(self, chat_template=False):
        return "fake"


def as_sent(request):
    """As lm-eval parts it: the space before a choice goes with the choice."""
    prompt = request.prompt
    gap = "" if prompt.chat else prompt.separator
    text = json.dumps(prompt.messages()) if prompt.chat else prompt.plain().removesuffix(gap)
    if isinstance(request, ScoreRequest):
        return [(text, gap + each) for each in request.continuations]
    return [(text, request.decoding.stop)]


@pytest.mark.parametrize(
    ("name", "shots"),
    [(name, shots) for name in oracle.NAMES for shots in SHOTS.get(name, (0, 5))],
)
def test_prompts_and_scores(data_sets, tmp_path, name, shots):
    fake = Fake()
    theirs = oracle.evaluate([name], fake, data_sets, shots, log_samples=False)
    ours = {pair for each in requests(name, data_sets, shots=shots) for pair in as_sent(each)}

    def answer(request):
        if isinstance(request, ScoreRequest):
            return Scored("", tuple(logprob(*pair) for pair in as_sent(request)))
        return Generated("", fake.replies.get(as_sent(request)[0][0], ""))

    result = score_evaluation(evaluated(name, data_sets, Scripted(answer), tmp_path, shots=shots))
    if shots and name in OWN_SHOTS:
        differing = {prompt for prompt, _ in set(fake.asked) - ours}
        assert differing and all(map(shows_its_own_answer, differing))
        assert not any(shows_its_own_answer(prompt) for prompt, _ in ours)
        count = len(differing) // len(result.definition.prompts)
        assert any(
            text.startswith(f"{count} rows with another example") for text in result.warnings
        )
        return
    assert ours == set(fake.asked)
    compared = 0
    for key, expected in theirs["results"][oracle.NAMES[name]].items():
        metric, _, rest = key.partition(",")
        if rest and "stderr" not in metric:
            metric = "f1_positive" if name in BINARY else METRICS.get(metric, metric)
            assert value(result, metric) == pytest.approx(expected, abs=1e-9), metric
            compared += 1
    assert compared


def shows_its_own_answer(prompt):
    *examples, question = prompt.split("\n\n")
    return any(question + " " in example for example in examples)


@pytest.mark.parametrize("name", ["include-it", "xcopa-it", "evalita-llm-ls"])
@pytest.mark.parametrize("chat", [False, True])
def test_a_system_message_and_a_chat(data_sets, name, chat):
    fake, shots = Fake(), 2 * (name != "include-it")
    options = {"apply_chat_template": chat, "fewshot_as_multiturn": chat, "predict_only": True}
    oracle.evaluate([name], fake, data_sets, shots, system_instruction="Sii breve.", **options)
    ours = requests(name, data_sets, shots=shots, chat=chat, system="Sii breve.")
    assert {pair for each in ours for pair in as_sent(each)} == set(fake.asked)


def test_a_sample_keeps_each_items_shots(data_sets):
    whole = Counter(map(repr, requests("evalita-llm-ner", data_sets, shots=3)))
    some = Counter(map(repr, requests("evalita-llm-ner", data_sets, shots=3, limit=7)))
    assert some.total() == 14 and some <= whole


@pytest.mark.parametrize("name", ["arc-it", "multiblimp-it"])
def test_a_long_prompt_is_cut_as_lm_eval_cuts_it(data_sets, tmp_path, name):
    from lm_eval.models.huggingface import HFLM

    model, tokenizer = tiny.causal(), tiny.tokenizer("$A")
    shots, window = 2 * (name == "arc-it"), 200
    peer = HFLM(model, tokenizer=tokenizer, max_length=window)
    peer.get_model_info = dict  # it would ask the Hub
    [theirs] = oracle.evaluate([name], peer, data_sets, shots, limit=30)["samples"].values()
    options = {"tokenizer": tokenizer, "max_length": window, "shots": shots, "bos": False}
    ours = pagella.run(name, model, data=data_sets, out=tmp_path, **options).items[:30]
    assert any("truncated" in flags for flags in ours["flags"]) == bool(shots)
    for found, sample in zip(ours.logprobs, theirs, strict=True):
        expected = [logprob for logprob, _ in sample["filtered_resps"]]
        assert list(found.values()) == pytest.approx(expected, abs=1e-3)


@pytest.fixture(scope="module")
def real():
    return LocalModel("HuggingFaceTB/SmolLM2-135M-Instruct", ModelSettings(dtype="float32")).loaded


BY_LIKELIHOOD = [name for name in oracle.NAMES if pagella.benchmarks.bundled()[name].kind != "text"]


@pytest.mark.parametrize(
    "name", BY_LIKELIHOOD if os.environ.get("PAGELLA_THOROUGH") else ["xcopa-it", "multiblimp-it"]
)
def test_a_real_models_log_probabilities_on_five_rows(data_sets, real, name):
    from lm_eval.models.huggingface import HFLM

    peer = HFLM(real.network.module, tokenizer=real.encoder.tokenizer)
    peer.get_model_info = dict  # it would ask the Hub
    limit = 1 if name in ("global-mmlu-it", "include-it") else 5  # of each of their six subsets
    expected = {
        tuple(pair): logprob
        for samples in oracle.evaluate([name], peer, data_sets, 0, limit=limit)["samples"].values()
        for each in samples
        for pair, (logprob, _) in zip(each["arguments"], each["filtered_resps"], strict=True)
    }
    asked = [each for each in requests(name, data_sets, shots=0) if as_sent(each)[0] in expected]
    found = {}
    for key, scored in real.score({str(n): each for n, each in enumerate(asked)}):
        found |= dict(zip(as_sent(asked[int(key)]), scored.logprobs, strict=True))
    # On FAQ's long answers, near -500, lm-eval's own rounding passes 1e-3.
    tolerance = 1.5e-3 if name == "evalita-llm-faq" else 1e-3
    assert {pair: found[pair] for pair in expected} == pytest.approx(expected, abs=tolerance)
