import re

import commands
import pytest
import samples
import tiny

EXAM = ("exam", "--data", samples.EXAM)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tiny.save(tmp_path_factory.mktemp("model"), tiny.causal())


@pytest.mark.parametrize(
    ("kind", "options", "headline"),
    [
        ("order", ["--limit", 8], "order_debiased_accuracy"),
        ("wording", ["--limit", 4], "wording_mean_accuracy"),
        ("contamination", ["--sealed", "--permutations", 1], "contamination_p"),
    ],
)
def test_an_audit_is_stored_shown_and_resumed(model, tmp_path, kind, options, headline):
    command = ["audit", kind, *EXAM, "-m", model, "--out", tmp_path, *options, "--json"]
    [rehearsed] = commands.pagella(*command, "--dry-run").json["tasks"]
    assert rehearsed["waiting"] == rehearsed["requests"] > 0
    first = commands.pagella(*command).json["scores"]
    assert first[0]["metric"] == headline
    assert f"audit:{kind}" in first[0]["signature"]
    assert commands.pagella("show", tmp_path, "--json").json["scores"] == first

    [records] = (tmp_path / "records").glob("*.jsonl")
    records.write_bytes(b"".join(records.read_bytes().splitlines(keepends=True)[:-2]))
    assert commands.pagella(*command, "--dry-run").json["tasks"][0]["waiting"] == 2
    resumed = commands.pagella(*command).json["scores"]
    assert resumed[0]["value"] == pytest.approx(first[0]["value"], abs=1e-3)


def test_a_table_puts_audits_last_and_calls_only_a_sample_one(model, tmp_path):
    run, table = tmp_path / "run", tmp_path / "table.tex"
    commands.pagella("audit", "order", *EXAM, "-m", model, "--out", run)  # leaves questions out
    commands.pagella("run", *EXAM, "-m", model, "--out", run, "--limit", 5)
    done = commands.pagella("export", run, "--format", "latex", "--out", table)
    assert re.findall(r"with \d+ of \d+ items", done.err) == ["with 5 of 36 items"]
    assert "\nModel & exam & exam order-audit \\\\\n" in table.read_text()


def test_sealing_needs_no_model(tmp_path):
    done = commands.pagella("audit", "contamination", *EXAM, "--seal", tmp_path / "sealed.csv")
    assert done.status == 0
    assert "pagella_seal" in (tmp_path / "sealed.csv").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["ordre", *EXAM, "-m", "."], "did you mean order?"),
        (["order", *EXAM], "needs a model"),
        (["order", "ironita", "-m", "."], "no order audit of ironita"),
        (["wording", "invalsi", "-m", "."], "is a group"),
        (["order", *EXAM, "-m", ".", "--permutations", 5], "--permutations has no effect"),
        (["order", *EXAM, "-m", ".", "--choices", "text"], "--choices has no effect"),
        (["order", *EXAM, "-m", ".", "--temperature", 1], "--temperature has no effect"),
        (["wording", *EXAM, "-m", ".", "--whole-word"], "--whole-word does not apply"),
        (["contamination", *EXAM, "-m", ".", "--limit", 5], "--limit has no effect"),
        (["contamination", *EXAM, "-m", ".", "--no-chat"], "--chat has no effect"),
        (["order", *EXAM, "--seal", "x.csv"], "--seal belongs to"),
        (["contamination", *EXAM, "--seal", "x.csv", "-m", "."], "--model has no effect"),
        (["contamination", *EXAM, "--seal", "x.csv", "--shards", 20], "--shards has no effect"),
        (["contamination", *EXAM, "--seal", "x.xlsx"], "CSV or JSON Lines"),
    ],
)
def test_mistakes_are_named(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    done = commands.pagella("audit", *arguments)
    assert (done.status, list(tmp_path.iterdir())) == (2, [])
    assert message in done.err
