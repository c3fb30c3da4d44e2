"""How far a vLLM server in float32 is from the local engine on one model.

python benchmarks/vllm_agreement.py MODEL URL
"""

import sys
from contextlib import closing

from gguf_agreement import QUESTIONS, compare, scorings

from pagella.core.requests import Prompt, ScoreRequest
from pagella.models.opening import open_model

SHOTS = tuple((question, options[0]) for question, options in QUESTIONS.items()) * 3
PAIRS = [("Le città è belle.", "Le città sono belle."), ("Lui andò là.", "Lui andarono là.")]


def main(name: str, url: str) -> None:
    groups = scorings()
    groups["shots"] = [
        ScoreRequest(Prompt(question, SHOTS, chat=chat), ("Sì", "No", "però"))
        for question in QUESTIONS
        for chat in (False, True)
    ]
    groups["minimal pairs"] = [ScoreRequest(Prompt("", separator=""), pair) for pair in PAIRS]
    local = open_model(name, {"dtype": "float32", "device": "cpu"})
    with closing(open_model(name, {"endpoint": url})) as served:
        compare(local, {"vLLM": served}, groups)


if __name__ == "__main__":
    main(*sys.argv[1:])
