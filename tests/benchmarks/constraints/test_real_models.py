"""The whole protocol, small, with a real language model and real Stanza."""

from scripted import assess, evaluated, value

from pagella.benchmarks.constraints.trials import conllu_export
from pagella.linguistics.properties import PROPERTIES
from pagella.linguistics.trees import parse_conllu
from pagella.models.local.model import LocalModel
from pagella.models.parser import Parser
from pagella.models.settings import ModelSettings

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def test_all_eight_properties_first_without_and_then_with_the_parser(tmp_path, reference):
    folder = str(reference / "models/stanza-it-small")

    def run(model, parser):
        options = {"values": "2", "samples": 1, "shots": 1, "max_tokens": 12, "parser": parser}
        data, others = reference / "data/ud/ParTUT", {"parser": Parser(folder)}
        return evaluated("constraints", data, model, tmp_path, others, **options)

    first = assess(run(LocalModel(MODEL, ModelSettings()), "none"))
    silent = LocalModel(MODEL, ModelSettings())
    silent.load = None  # so that asking it anything fails
    evaluation = run(silent, folder)
    second = assess(evaluation)

    assert [item.response for item in second.items] == [item.response for item in first.items]
    assert value(second, "consistency_success") == value(first, "consistency_success")
    assert {item.slice["property"] for item in second.items} == set(PROPERTIES)
    written = [item for item in second.items if item.details["sentence"]]
    assert len(written) > 5
    trees = parse_conllu(conllu_export(evaluation), "export")
    for outcome, tree in zip(written, trees, strict=True):
        assert tree.text == outcome.details["sentence"]
        assert outcome.prediction == str(PROPERTIES[outcome.slice["property"]].count(tree))
    hits = [item.prediction == item.gold for item in second.items]
    assert value(second, "generation_success") == sum(hits) / 8
