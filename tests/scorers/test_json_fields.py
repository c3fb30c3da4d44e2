import json

import pytest
from scripted import Scripted, assess, evaluated, value

import pagella
from pagella.core.requests import Generated

GOLD = {"text": "Anna", "anni": 34, "sede": {"città": "Bari"}, "lingue": ["it", "en"]}
RIGHT = json.dumps(GOLD)


@pytest.fixture
def scored(tmp_path):
    def scored(reply, gold=GOLD, keys='metrics = ["json_fields"]'):
        (data := tmp_path / "rows.jsonl").write_text(
            json.dumps({"q": "?", "gold": gold, "response": reply})
        )
        (task := tmp_path / "t.toml").write_text(
            f'kind = "text"\ngold = "gold"\n{keys}\n[[prompts]]\ntext = "{{q}}"'
        )
        return pagella.score(task, data, data=data, out=tmp_path / "run")

    return scored


@pytest.mark.parametrize(
    ("reply", "fields", "valid"),
    [
        (RIGHT, 1, 1),
        (f"Ecco:\n```json\n{RIGHT}\n```\nAltro {{?}}", 1, 1),
        (
            '{"Lingue": ["EN", "it"], "sede": {"città": " bari"}, "anni": "34", "text": "Anna"}',
            1,
            1,
        ),
        (RIGHT.replace("Anna", "X").replace("Bari", "Anna").replace("X", "Bari"), 0.5, 1),
        (RIGHT.replace('"it", ', ""), 0.75, 1),
        (RIGHT[:-1], 0, 0),
        (RIGHT.replace('"', "'"), 0, 0),
        ('{"a":' * 5000, 0, 0),
        ("{}", 0, 1),
        ("", 0, 0),
    ],
)
def test_the_share_of_right_fields(scored, reply, fields, valid):
    scores = scored(reply).scores
    assert list(zip(scores.metric, scores.value, strict=True))[:2] == [
        ("json_fields", fields),
        ("json_valid", valid),
    ]


def test_codes_booleans_and_nulls_keep_their_meaning(scored):
    gold = {"cap": "00100", "socio": True, "note": None}
    [item] = scored('{"cap": 100, "socio": 1}', json.dumps(gold)).items.itertuples()
    assert (item.json_fields, item.wrong_fields) == (pytest.approx(1 / 3), "cap, socio")


def test_it_is_the_default_for_a_gold_that_is_an_object(scored):
    scores = scored('{"a": 2, "b": 1', {"a": 1, "b": 2}, keys="").scores
    assert (scores.metric[0], scores.value[0]) == ("json_fields", 0)


def test_a_gold_that_is_no_object_is_refused(scored):
    with pytest.raises(pagella.InputError, match="needs golds that are JSON objects"):
        scored(RIGHT, "Anna")


def test_half_an_emoji_in_a_key_can_be_printed(scored):
    assert scored('{"a": 1}', '{"b\\ud83d": 1}').items.wrong_fields[0] == "b?"


@pytest.mark.parametrize(
    ("reply", "gold", "mark"),
    [
        ({"a": [{"n": 2, "x": 0}, {"n": 1}]}, {"a": [{"n": 1, "nota": None}, {"n": 2}]}, 1),
        ({"a": [{"n": 1, "nota": "x"}]}, {"a": [{"n": 1, "nota": None}]}, 0),
        ({"a": {"via": "Roma"}}, {"a": None}, 0),
        ({"a": {}}, {"a": []}, 0),
        ({"a": 1}, {"a": "1.000"}, 0),
        ({"a": 12.5, "b": 0.125}, {"a": "12.50", "b": "0.125"}, 1),
    ],
)
def test_the_same_rules_hold_at_any_depth(scored, reply, gold, mark):
    assert scored(json.dumps(reply), gold).scores.value[0] == mark


def test_an_indented_gold_is_an_object_too(scored):
    scores = scored('{"a": 2, "b": 1', json.dumps({"a": 1, "b": 2}, indent=2), keys="").scores
    assert (scores.metric[0], scores.value[0]) == ("json_fields", 0)


@pytest.mark.parametrize("reply", [RIGHT[1:], RIGHT])
def test_a_cue_may_open_the_object(scored, tmp_path, reply):
    scored("")
    model = Scripted(lambda _: Generated("", reply))
    stored = evaluated(tmp_path / "t.toml", tmp_path / "rows.jsonl", model, tmp_path / "m", cue="{")
    assert value(assess(stored), "json_fields") == 1
