"""Against a real Ollama, in a network namespace of its own, since it may call home."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import tiny
from commands import Finished
from models.converting import write_gguf

from pagella.core.requests import Decoding, GenerateRequest, Prompt
from pagella.models.local.causal import CausalModel

# With a namespace of processes too, all that Ollama starts ends with the first of them.
ISOLATED = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child"]
START = """
ip link set lo up
ollama serve >ollama.log 2>&1 &
for attempt in $(seq 300); do ollama list >/dev/null 2>&1 && break; sleep 0.2; done
ollama create tiny -f Modelfile >&2 && exec "$@"
"""
COMMANDS = """
import dataclasses, json, sys
from commands import pagella

for line in sys.stdin:
    print(json.dumps(dataclasses.asdict(pagella(*json.loads(line)))), flush=True)
"""
MODELFILE = '''FROM {}
TEMPLATE """{{{{ range .Messages }}}}<|turn|>{{{{ .Role }}}}
{{{{ .Content }}}}</s>
{{{{ end }}}}<|turn|>assistant
"""
PARAMETER num_thread 1
PARAMETER repeat_penalty 3
'''
SERVED = ["-m", "tiny", "--endpoint", "http://127.0.0.1:11434"]


@pytest.fixture(scope="module")
def pagella(tmp_path_factory, ascii_model):
    """Runs a command beside Ollama."""
    if missing := [name for name in ("ollama", "unshare", "ip") if not shutil.which(name)]:
        pytest.skip(f"{missing[0]} is not on the PATH")
    if subprocess.run([*ISOLATED, "true"]).returncode:
        pytest.skip("This user cannot make a network namespace")
    home = tmp_path_factory.mktemp("ollama")
    gguf = write_gguf(home / "tiny.gguf", ascii_model, tiny.tokenizer())
    (home / "Modelfile").write_text(MODELFILE.format(gguf))
    variables = {name: value for name, value in os.environ.items() if "OLLAMA" not in name}
    variables |= {"HOME": str(home), "PAGELLA_CACHE": str(home), "OLLAMA_CONTEXT_LENGTH": "512"}
    folders = [Path(__file__).parents[3], Path(__file__).parents[4] / "src"]
    variables["PYTHONPATH"] = os.pathsep.join(map(str, folders))
    command = [*ISOLATED, "sh", "-c", START, "sh", sys.executable, "-c", COMMANDS]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=home, env=variables, text=True, **pipes) as process:

        def run(*arguments):
            print(json.dumps(list(map(str, arguments))), file=process.stdin, flush=True)
            return Finished(**json.loads(process.stdout.readline()))

        yield run
        process.kill()


@pytest.mark.parametrize("chat", [True, False])
def test_an_exam_gets_the_models_greedy_replies(pagella, ascii_model, exam, tmp_path, chat):
    options = ["--method", "written", "--max-tokens", 6, "--limit", 4]
    finished = pagella(*exam, *SERVED, *options, "--chat" if chat else "--no-chat")
    assert "|ollama:" in finished.json["scores"][0]["signature"]
    rows = pagella("show", tmp_path / "run", "--items").lines
    prompts = [Prompt(row["prompt"].removeprefix("[user]\n"), chat=chat) for row in rows]
    requests = {n: GenerateRequest(prompt, Decoding(6)) for n, prompt in enumerate(prompts)}
    local = dict(CausalModel(ascii_model, tiny.tokenizer()).generate(requests))
    assert [row["response"].strip() for row in rows] == [local[n].text.strip() for n in range(4)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "--method first-token or --method written"),
        (["--method", "written", "--repetition-penalty", 1.2], "ignores repetition_penalty"),
        (["--method", "written", "--system", "uno due tre " * 200], "OLLAMA_CONTEXT_LENGTH"),
    ],
)
def test_what_ollama_cannot_do_is_refused(pagella, exam, options, message):
    finished = pagella(*exam, *SERVED, *options)
    assert finished.status and message in finished.err


@pytest.mark.parametrize("method", ["written", "first-token"])
def test_a_classification_counts_every_item(pagella, tmp_path, method):
    data = tmp_path / "frasi.csv"
    data.write_text("testo,etichetta\nChe bello,pos\nChe noia,neg\nOttimo,pos\n", encoding="utf-8")
    options = ["--label", "pos=positiva", "--label", "neg=negativa", "--method", method]
    options += ["--max-tokens", 6] if method == "written" else []
    command = ["run", "classify", "--data", data, "--out", tmp_path / "run", "--json"]
    [score, *_] = pagella(*command, *SERVED, *options).json["scores"]
    assert score["n"] == 3 and f"method:{method}" in score["signature"]
