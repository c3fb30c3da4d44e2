import json
import random
import runpy
from dataclasses import replace
from pathlib import Path

import pytest
import samples
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ttest_1samp
from scripted import Scripted, plan, value

import pagella
from pagella import InputError
from pagella.audits.contamination import t_test, zlib_logprob
from pagella.audits.shards import Shard, entry_of, exchangeable
from pagella.core.requests import Scored
from pagella.data.tables import read_table
from pagella.task.items import Item


def entry(text, row=1, **others):
    return entry_of(
        Item(row, "", {"passage": "", "question": text}, ("io",), form="words", **others)
    )


def words(seed, count=8):
    letters = random.Random(seed)
    return " ".join("".join(letters.choices("aeioulmnrst", k=5)) for _ in range(count))


def rows(count):
    return [{"domanda": words(n) + "?", "risposta": n} for n in range(count)]


def scoring(logprob):
    return Scripted(lambda request: Scored("", tuple(map(logprob, request.continuations))))


def remembering(path):
    """A model that knows every stretch of twenty characters in this file."""
    text = path.read_text(encoding="utf-8")
    seen = {text[i : i + 20] for i in range(len(text))}
    return scoring(lambda read: -sum(read[i : i + 20] not in seen for i in range(len(read) - 19)))


def units(*questions):
    entries = [
        entry(text, row=row, slice={"grade": grade}, group=group)
        for row, (text, group, grade) in enumerate(questions, 1)
    ]
    return [
        [[entry.row for entry in unit] for unit in stretch] for stretch in exchangeable(entries)
    ]


def test_passages_numbers_and_grades_are_not_shuffled_apart():
    assert units(
        ("Chi?", "lupo", 5),
        ("Dove?", "lupo", 5),
        ("C1. Prima", "", 5),
        ("C1.b Ancora", "", 5),
        ("C3. Terza", "", 5),
        ("Domanda 1 Altro", "", 5),
        ("2) Altro", "", 5),
        ("3 mele costano?", "", 5),
        ("Sola", "", 8),
    ) == [[[1, 2], [3, 4, 5], [6, 7], [8]], [[9]]]


def test_a_questions_number_is_not_shown():
    assert entry("B12.   Chi?").text == "Chi?\nio\n"


@given(st.integers(2, 7), st.integers(1, 30), st.integers())
def test_shuffles_are_distinct_orders_of_the_same_units(size, shuffles, seed):
    published, *others = Shard(1, tuple("abcdefg"[:size]), False).texts(shuffles, seed)
    assert published == "abcdefg"[:size]
    assert len({*others} - {published}) == min(shuffles, [1, 5, 23, 99, 99, 99][size - 2])
    assert {"".join(sorted(text)) for text in others} == {published}


def test_the_t_test_is_scipys():
    gains = [0.3, -1.2, 2.5, 0.9, 1.1, -0.2, 0.8]
    mean, p = t_test(gains)
    assert p == pytest.approx(ttest_1samp(gains, 0, alternative="greater").pvalue)
    assert (mean.low, mean.high) == pytest.approx(ttest_1samp(gains, 0).confidence_interval())
    assert t_test([0.0] * 10)[1] == 1


def test_only_the_model_that_saw_the_sealed_order_is_flagged(table, audited, tmp_path):
    data = table(rows(60))
    sealed, other = (
        pagella.seal("exam", tmp_path / f"{seed}.csv", data=data, seed=seed) for seed in (0, 1)
    )
    result = audited("contamination", "exam", sealed, remembering(sealed))
    assert value(result, "contamination_p") < 1e-6
    assert result.notes[0].startswith("Flagged")
    assert "very probably" in result.notes[0]
    assert all(outcome.prompt in sealed.read_text() for outcome in result.items)
    twin = remembering(other)
    assert audited("contamination", "exam", sealed, twin, seed=1).notes[0].startswith("Not flagged")


def test_a_predictable_order_is_inconclusive(table, audited):
    chained = [{"domanda": f"{words(n)} {words(n + 1)}?", "risposta": "x"} for n in range(120)]
    result = audited("contamination", "exam", table(chained), scoring(zlib_logprob))
    assert value(result, "contamination_p") == value(result, "zlib_control_p") < 0.01
    assert "predictable without training" in result.notes[0]
    assert "inconclusive" in result.warnings[0]


def test_too_little_that_is_exchangeable_gets_no_p_value(table):
    numbered = table([{"domanda": f"{n + 1}. {words(n)}", "risposta": n} for n in range(90)])
    with pytest.raises(InputError, match=r"Too little .* is exchangeable"):
        plan("exam", numbered, audit="contamination")
    assert len(plan("exam", numbered, sealed=True, audit="contamination").dataset.items) == 30


def test_long_passages_keep_their_ends_only(table):
    data = table([{"testo": f"Inizio {words(n, 900)}", **row} for n, row in enumerate(rows(400))])
    shards = plan("exam", data, audit="contamination").dataset.items
    assert len(shards) == 50
    assert max(len("".join(shard.units)) for shard in shards) < 1850
    assert all(unit.startswith("Inizio") and "?\n" in unit for unit in shards[0].units)


def test_texts_are_shuffled_by_group(table):
    texts = [{"text": words(n), "label": "x", "autore": n // 2} for n in range(60)]
    [first, *_] = plan(
        "classify", table(texts), group="autore", audit="contamination"
    ).dataset.items
    assert first.units[0] == f"{words(0)}\n{words(1)}\n"


@pytest.mark.parametrize("suffix", [".csv", ".jsonl"])
@pytest.mark.parametrize(("task", "data"), [("exam", samples.EXAM), ("classify", samples.TEXTS)])
def test_a_sealed_file_has_the_same_rows_and_columns(tmp_path, task, data, suffix):
    before = [dict(row.cells) for row in read_table(data, ["text", "domanda"]).rows]
    sealed = pagella.seal(task, tmp_path / f"sealed{suffix}", data=data)
    after = [dict(row.cells) for row in read_table(sealed, ["text", "domanda"]).rows]
    assert len({cells.pop("pagella_seal") for cells in after}) == 1
    assert after != before
    assert sorted(after, key=str) == sorted(before, key=str)


def test_a_sealed_file_that_was_sorted_is_no_longer_trusted(table, tmp_path):
    sealed = pagella.seal("exam", tmp_path / "sealed.csv", data=table(rows(40)))
    assert plan("exam", sealed, audit="contamination").dataset.items[0].sealed
    header, *lines = sealed.read_text().splitlines(keepends=True)
    sealed.write_text("".join([header, *sorted(lines)]))
    dataset = plan("exam", sealed, audit="contamination").dataset
    assert not dataset.items[0].sealed
    assert "changed or moved" in dataset.warnings[0]


def test_sealing_loses_and_overwrites_nothing(table, tmp_path):
    data = table(rows(5))
    with pytest.raises(InputError, match="is the file to be sealed"):
        pagella.seal("exam", data, data=data)
    sealed = pagella.seal("exam", tmp_path / "sealed.csv", data=data)
    assert pagella.seal("exam", sealed, data=data) == sealed
    with pytest.raises(InputError, match="overwrites nothing"):
        pagella.seal("exam", sealed, data=data, seed=1)
    listed = tmp_path / "listed.jsonl"
    listed.write_text(json.dumps({"question": "Chi?", "options": ["io", "tu"], "answer": "A"}))
    with pytest.raises(InputError, match=r"seal as \.jsonl"):
        pagella.seal("exam", tmp_path / "listed.csv", data=listed)
    data.write_text(data.read_text() + "una, riga, lunga\n")
    with pytest.raises(InputError, match=r"Row 6 .* would be lost"):
        pagella.seal("exam", tmp_path / "again.csv", data=data)


def test_models_trained_from_scratch(tmp_path):
    script = runpy.run_path(Path(__file__).parents[2] / "benchmarks/contamination.py")
    p_values = script["experiment"](tmp_path)
    assert p_values["trained on the sealed file"] < 0.01 < p_values["trained on another shuffle"]


def test_the_control_on_a_real_exam(reference, audited):
    data, model = reference / "data/exams/invalsi_ita.csv", scoring(zlib_logprob)
    assert audited("contamination", "invalsi-ita", data, model).notes[0].startswith("Not flagged")
    naive = audited("contamination", "invalsi-ita", data, model, sealed=True)
    assert naive.notes[0].startswith("Inconclusive")


@pytest.mark.parametrize(
    "name", ["invalsi_ita.csv", "admission-maths.jsonl", "invalsi-eval-suite.jsonl"]
)
def test_a_real_exam_is_the_same_once_sealed(reference, tmp_path, name):
    def questions(data):
        items = plan("exam", data).dataset.items
        return sorted(repr(replace(question, row=0)) for question in items)

    data = reference / "data/exams" / name
    sealed = pagella.seal("exam", tmp_path / name, data=data)
    assert questions(sealed) == questions(data)
    assert plan("exam", sealed, audit="contamination").dataset.items[0].sealed
