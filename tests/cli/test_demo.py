import tiny
import tiny_vision
from commands import pagella

import pagella as api
from pagella.core.errors import PagellaError
from pagella.models.parser import Parser


def test_the_demo_runs_every_protocol_even_without_a_parser(tmp_path, monkeypatch):
    def offline(_):
        raise PagellaError("no network")

    monkeypatch.setattr(Parser, "prepare", offline)
    causal = tiny.save(tmp_path / "causal", tiny.causal())
    masked = tiny.save(tmp_path / "masked", *tiny.masked())
    out = tmp_path / "demo"
    vision = tiny.save(tmp_path / "vision", *tiny_vision.build("smolvlm"))
    finished = pagella("demo", "-m", causal, "--masked", masked, "--vision", vision, "--out", out)

    assert finished.status == 0, finished.err
    assert "consistency_success" in finished.out
    assert "the sentences were not parsed" in finished.err
    assert finished.out.splitlines()[-1] == f"Report: {out / 'report.html'}"
    assert "Linguistic control" in (out / "report.html").read_text()
    tasks = {"exam", "classify", "instructions", "constraints"}
    assert set(api.load(out / "causal").scores.task) == tasks
    assert "prompt_strict" in finished.out and "a fault in" not in finished.err
    assert set(api.load(out / "masked").scores.task) == {"classify"}
    assert set(api.load(out / "vision").scores.task) == {"figures"}
    assert len(finished.out.splitlines()) + finished.err.count("\n") < 55  # make has five more
