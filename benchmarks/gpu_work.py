"""Time what a processor does while a GPU waits for it. `python benchmarks/gpu_work.py`.

It needs no GPU. Times are this process's own, of all its threads, and the best of three.
"""

import os
import sys
import time
import timeit
from collections.abc import Callable
from functools import partial
from typing import Any

os.environ["TOKENIZERS_PARALLELISM"] = "false"

import numpy as np
import torch
import transformers
from workloads import CAUSAL, data, requests_of

from pagella.benchmarks import SAMPLES
from pagella.core.requests import Decoding, GenerateRequest, Prompt
from pagella.models.encoding import Encoder
from pagella.models.local.engine import tree
from pagella.models.local.engine.prefixes import Trie, pack
from pagella.models.local.generation.reply import Reply

PASS, ROWS = 16384, 512


def best(work: Callable[[], Any]) -> float:
    return min(timeit.repeat(work, timer=time.process_time, repeat=3, number=1))


def masks(passage: int, questions: int) -> float:
    """Build one pass's masks. On PyTorch's meta device, what a GPU would do takes no time."""
    words = partial(np.random.default_rng(0).integers, 1, 50_000)
    passages = [words(passage) for _ in range(PASS // passage + 1)]
    texts = sorted(pack([*text, *words(120)]) for text in passages for _ in range(questions))
    depths, like = Trie.of(texts, [1] * len(texts)).depths[:PASS], torch.empty(0, device="meta")
    return best(lambda: [block._view(0, None, like) for block in tree._blocks(depths, 0, 1024)])


def tokenising(encoder: Encoder, requests: list[Any]) -> float:
    """Encode one question, with its options."""
    seconds = best(lambda: [encoder.for_scoring(r.prompt, r.continuations) for r in requests])
    return seconds / len(requests)


def stop_strings(encoder: Encoder, text: str, length: int, thinking: bool) -> float:
    """Add a token to each of 512 replies of so many tokens. A thought is full of stop strings."""
    stop = ("\n\n", "Domanda:")
    text = text if thinking else " ".join(text.replace("Domanda:", "").split())
    tokens = encoder.tokenizer.encode(text, verbose=False) * 20
    opening = encoder.tokenizer.encode("<think>") if thinking else []
    request = GenerateRequest(Prompt("Scrivi."), Decoding(10**5, stop=stop))
    prompt = encoder.for_writing(request.prompt, 1)
    reply = Reply("", request, prompt, encoder.tokenizer, frozenset(), prompt.tokens)
    # Other replies would cost what this one does, and take far longer to bring to this length.
    seconds = []
    for _ in range(3):
        reply.restart()
        for token in opening + tokens[: length - 128]:
            reply.add(token)
        start = time.process_time()
        for token in tokens[length - 128 : length + 128]:
            reply.add(token)
        seconds.append(time.process_time() - start)
        assert not reply.finished
    return min(seconds) / 256 * ROWS


def main() -> None:
    encoder = Encoder(transformers.AutoTokenizer.from_pretrained(CAUSAL), sys.maxsize)
    file = data("exams/italic-1000.jsonl", SAMPLES["exam"])
    questions = partial(requests_of, "exam", file, "score", shots=5, limit=200)
    plain, chats = questions(chat=False), questions(chat=True)
    text = "\n\n".join(request.prompt.text for request in plain)
    rows = [
        ("Masks of a pass of 16,384 tokens, passages of 2,500", masks(2500, 20), 50),
        ("Masks of a pass of 16,384 tokens, nothing shared", masks(1, 1), 50),
        ("Tokenising a five-shot question", tokenising(encoder, plain), 3),
        ("Tokenising a five-shot question in a chat", tokenising(encoder, chats), 3),
    ]
    for thinking, kind in [(False, "replies"), (True, "thoughts")]:
        for length in (256, 4096):
            label = f"Stop strings in a step of {ROWS} {kind} of {length:,} tokens"
            rows.append((label, stop_strings(encoder, text, length, thinking), 10))
    print("| Work | Time | Target |\n|---|---|---|")
    for label, seconds, target in rows:
        print(f"| {label} | {1000 * seconds:.1f} ms | {target} ms |")


if __name__ == "__main__":
    main()
