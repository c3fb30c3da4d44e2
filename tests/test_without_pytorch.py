"""The install that leaves out PyTorch: its list of requirements, and what works in it."""

import json
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import tiny
from models.converting import write_gguf
from standin import StandIn, written

ROOT = Path(__file__).parents[1]
NEED_PYTORCH = ("accelerate", "stanza", "torch")
# Runs each command line in a process that finds none of those, nor the extra for tuning.
SCRIPT = f"""
import json, sys
from importlib.machinery import PathFinder

class Finder(PathFinder):
    @classmethod
    def find_spec(cls, name, *rest):
        return None if name in {(*NEED_PYTORCH, "peft")} else super().find_spec(name, *rest)

sys.meta_path[sys.meta_path.index(PathFinder)] = Finder
sys.path.append({str(ROOT / "tests")!r})
from commands import pagella

print(json.dumps([vars(pagella(*line.split())) for line in sys.argv[1:]]))
"""


def test_the_list_is_the_dependencies_less_those_that_need_pytorch():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    lines = (ROOT / "requirements-no-torch.txt").read_text("utf-8").splitlines()
    assert [line for line in lines if not line.startswith("#")] == [
        line for line in project["dependencies"] if line.partition(">")[0] not in NEED_PYTORCH
    ]


@pytest.fixture
def run(tmp_path):
    (tmp_path / "exam.csv").write_text("domanda,A,B,risposta\nUno?,sì,no,A\nDue?,sì,no,B", "utf-8")

    def run(*lines):
        command = [sys.executable, "-c", SCRIPT, *lines]
        process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert process.returncode == 0, process.stderr
        return json.loads(process.stdout)

    return run


def test_servers_predictions_and_reports_need_no_pytorch(run, tmp_path):
    (tmp_path / "replies.csv").write_text("response\nA\nB")
    server = StandIn(lambda body: written(body, "Risposta: A"))
    try:
        results = run(
            f"run exam --data exam.csv -m tiny --endpoint {server.url} --method written --out a",
            "score exam --data exam.csv --predictions replies.csv --out b",
            "compare a b",
            "rank a b",
            "report a b",
            "export a b --format markdown --out table.md",
        )
    finally:
        server.stop()
    assert [result["err"] for result in results if result["status"]] == []
    assert (tmp_path / "report.html").exists() and "tiny" in (tmp_path / "table.md").read_text()


@pytest.mark.skipif(not shutil.which("llama-server"), reason="llama-server is not on the PATH")
def test_a_gguf_file_needs_no_pytorch(run, tmp_path):
    write_gguf(tmp_path / "tiny.gguf", tiny.causal(), tiny.tokenizer())
    [result] = run("run exam --data exam.csv -m tiny.gguf --chat")
    assert result["status"] == 0 and "exam: tiny.gguf" in result["out"], result["err"]


def test_what_needs_pytorch_says_what_to_install(run, tmp_path):
    (tmp_path / "text.txt").write_text("Il gatto dorme.")
    remedies = {
        "run exam --data exam.csv -m .": "needs torch: in your clone of Pagella, run pip install .",
        "check -m .": "needs torch",
        "profile text.txt": "needs stanza",
        "tune -m . --data exam.csv --out adapter": "pip install '.[tune]'",
    }
    for result, remedy in zip(run(*remedies), remedies.values(), strict=True):
        [line] = result["err"].splitlines()
        assert result["status"] == 2 and remedy in line
