"""How far llama.cpp is from the local engine on one model, and how much its cache saves.

    python benchmarks/gguf_agreement.py MODEL FILE.gguf [--endpoint URL] [--exam FILE]

FILE.gguf is written in float32 from MODEL, a Llama with SmolLM2's tokenizer, unless it exists.
The endpoint is a llama-server that serves that file, started with --metrics.
"""

import argparse
import re
import sys
from pathlib import Path

import httpx2

from pagella.api.jobs import job_for_tasks
from pagella.core.requests import Decoding, GenerateRequest, Prompt, ScoreRequest
from pagella.models.opening import open_model

QUESTIONS = {
    "Qual è la capitale d'Italia?": ("Roma è bellissima", "Forlì", "la città di Milano"),
    "Perché il gatto dorme?": ("perché è stanco", "È già sazio", "così può sognare"),
    "Che cosa si beve al bar?": ("un caffè", "il tè più caldo", "non si sa 😀"),
    "Quando si va a scuola?": ("da lunedì a venerdì", "mai più", "però non d'estate"),
}


def scorings() -> dict[str, list[ScoreRequest]]:
    groups: dict[str, list[ScoreRequest]] = {"letters": [], "Sì and No": [], "accents": []}
    for question, options in QUESTIONS.items():
        lettered = "".join(f"\n{n}. {option}" for n, option in zip("ABC", options, strict=True))
        for chat in (False, True):
            for group, text, continuations in [
                ("letters", question + lettered, ("A", "B", "C")),
                ("Sì and No", f"{question} {options[0]}. È giusto?", ("Sì", "No")),
                ("accents", question, options),
            ]:
                prompt = Prompt(text, reply_start="Risposta: ", separator="\n", chat=chat)
                groups[group].append(ScoreRequest(prompt, continuations))
    return groups


def writings() -> list[GenerateRequest]:
    starts = [("", True), ("Ragioniamo passo passo.", True), ("Risposta:", False)]
    return [
        GenerateRequest(Prompt(question, reply_start=start, chat=chat), Decoding(32))
        for question in QUESTIONS
        for start, chat in starts
    ]


def outputs(model, requests):
    by_key = dict(model.answer({str(n): request for n, request in enumerate(requests)}))
    return [by_key[str(n)] for n in range(len(requests))]


def compare(local, others, groups):
    for group, requests in groups.items():
        expected = outputs(local, requests)
        for name, model in others.items():
            pairs = list(zip(expected, outputs(model, requests), strict=True))
            gaps = [
                abs(x - y) for a, b in pairs for x, y in zip(a.logprobs, b.logprobs, strict=True)
            ]
            alike = sum(a.tokens == b.tokens for a, b in pairs)
            print(
                f"{name}, {group}: at most {max(gaps):.4f} apart in {len(gaps)} options; "
                f"the same numbers of tokens in {alike} of {len(pairs)} questions"
            )
    expected = outputs(local, writings())
    for name, model in others.items():
        pairs = list(zip(expected, outputs(model, writings()), strict=True))
        same = sum((a.text, a.cut_off) == (b.text, b.cut_off) for a, b in pairs)
        print(f"{name}: {same} of {len(pairs)} greedy replies are the same")


def evaluated(url: str) -> int:
    metrics = httpx2.get(url.removesuffix("/v1") + "/metrics", trust_env=False).text
    return int(float(re.search(r"^llamacpp:prompt_tokens_total (\S+)", metrics, re.M)[1]))


def reuse(local, served, url, exam, options):
    """The distinct tokens are the nodes of the prefix tree of all that must be read."""
    from pagella.models.encoding import Encoder

    [plan] = job_for_tasks("exam", local.checkpoint.name, exam, options).plans
    requests = list(plan.stages[0].requests(None).values())
    encoder, tree, distinct, total = Encoder(local.tokenizer, sys.maxsize), {}, 0, 0
    for request in requests:
        encoded = encoder.for_scoring(request.prompt, request.continuations)
        for continuation in encoded.continuations:
            node = tree
            for token in encoded.tokens + continuation[:-1]:
                distinct, total = distinct + (token not in node), total + 1
                node = node.setdefault(token, {})
    served.prepare()
    before = evaluated(url)
    actual = outputs(served, requests)
    read = evaluated(url) - before
    pairs = zip(outputs(local, requests), actual, strict=True)
    gap = max(abs(x - y) for a, b in pairs for x, y in zip(a.logprobs, b.logprobs, strict=True))
    print(
        f"{len(requests)} questions of {total:,} tokens, {distinct:,} distinct: the server "
        f"evaluated {read:,}, {read / distinct:.3f} times; at most {gap:.4f} apart"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("file", type=Path)
    parser.add_argument("--endpoint")
    parser.add_argument("--exam", help="count the endpoint's work on this exam instead")
    parser.add_argument("--choices", help="as for pagella run")
    arguments = parser.parse_args()
    local = open_model(arguments.model, {"dtype": "float32", "device": "cpu"})
    if not arguments.file.exists():
        sys.path.append(str(Path(__file__).parents[1] / "tests"))
        from models.converting import write_gguf

        write_gguf(arguments.file, *local.load(), splitting="smollm")
    others = {"file": open_model(arguments.file, {})}
    if arguments.endpoint:
        others["endpoint"] = open_model(arguments.file.name, {"endpoint": arguments.endpoint})
    try:
        if arguments.exam:
            reuse(
                local,
                others["endpoint"],
                arguments.endpoint,
                arguments.exam,
                {"choices": arguments.choices},
            )
        else:
            compare(local, others, scorings())
    finally:
        for model in others.values():
            model.close()


if __name__ == "__main__":
    main()
