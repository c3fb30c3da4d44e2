"""Pagella and lm-eval as clients of one vLLM server, whose cache is emptied before each.

    VLLM_SERVER_DEV_MODE=1 vllm serve MODEL --host 127.0.0.1 --dtype float32 --max-model-len 4096
    VLLM=http://127.0.0.1:8000 make bench ONLY="vllm-passages vllm-shots"

The first variable lets the cache be emptied. VLLM_LIMIT=2 tries each row on two questions.
"""

import io
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr
from functools import cache, partial
from itertools import groupby
from typing import Any

import httpx2
from workloads import (
    CAUSAL,
    EXACT,
    REFERENCE,
    Peer,
    Run,
    Workload,
    close,
    data,
    in_order,
    passages_file,
    requests_of,
)

from pagella.core.requests import GenerateRequest, Prompt, ScoreRequest
from pagella.models.opening import open_model

URL = os.environ.get("VLLM", "").removesuffix("/").removesuffix("/v1")
LIMIT = int(os.environ.get("VLLM_LIMIT", 0)) or None


def computed_tokens() -> int:
    """The tokens that the server has read, less those that it found in its cache, and written."""
    metrics = httpx2.get(f"{URL}/metrics", trust_env=False).text

    def total(name: str) -> float:
        return sum(map(float, re.findall(rf"^vllm:{name}_total\S* (\S+)", metrics, re.MULTILINE)))

    return round(total("prompt_tokens") - total("prefix_cache_hits") + total("generation_tokens"))


def from_an_empty_cache(run: Run, requests: list[Any]) -> tuple[list[Any], int]:
    httpx2.post(f"{URL}/reset_prefix_cache", trust_env=False).raise_for_status()
    before = computed_tokens()
    return run(requests), computed_tokens() - before


@cache
def endpoint() -> Any:
    return open_model(CAUSAL, {"endpoint": URL})


@contextmanager
def lm_eval(batch: int, concurrent: int) -> Iterator[Run]:
    from lm_eval.api.instance import Instance
    from lm_eval.models.openai_completions import LocalCompletionsAPI

    peer = LocalCompletionsAPI(
        model=CAUSAL,
        base_url=f"{URL}/v1/completions",
        tokenizer_backend="huggingface",
        batch_size=batch,
        num_concurrent=concurrent,
        max_length=endpoint().capabilities.window,
        timeout=3600,
    )

    def run(requests: list[Any]) -> list[Any]:
        if isinstance(requests[0], GenerateRequest):
            decoding = requests[0].decoding
            options = {"until": list(decoding.stop), "max_gen_toks": decoding.max_tokens}
            pairs = [(r.prompt.plain().rstrip(" "), options) for r in requests]
            return peer.generate_until([Instance("generate_until", {}, p, 0) for p in pairs], True)
        pairs = [(r.prompt.plain()[:-1], " " + c) for r in requests for c in r.continuations]
        instances = [Instance("loglikelihood", {}, pair, 0) for pair in pairs]
        return [logprob for logprob, _ in peer.loglikelihood(instances, disable_tqdm=True)]

    with redirect_stderr(io.StringIO()):  # its progress bars cannot be turned off
        yield partial(from_an_empty_cache, run)


def same_texts(ours: list[str], theirs: list[str]) -> tuple[bool, str]:
    same = sum(one == other for one, other in zip(ours, theirs, strict=True))
    return same >= 0.9 * len(ours) or not EXACT, f"{same} of {len(ours)} texts equal"


def beside_lm_eval(requests: list[Any], target: float, trial: int) -> Workload:
    """lm-eval's best setting is chosen on the first `trial` requests."""
    requests, is_written = requests[:LIMIT], isinstance(requests[0], GenerateRequest)

    def agreement(ours: Any, theirs: Any) -> tuple[bool, str]:
        agreed, how = (same_texts if is_written else close)(ours[0], theirs[0])
        return agreed, f"{how}; the server computed {ours[1]:,} tokens against {theirs[1]:,}"

    settings = {"64 in flight": partial(lm_eval, 1, 64), "batch 64": partial(lm_eval, 64, 1)}
    ours = partial(
        from_an_empty_cache, in_order(endpoint().answer, "text" if is_written else "logprobs")
    )
    peer = Peer("lm-eval", settings, agreement, target)
    return Workload(None, requests, ours, [peer], requests[:trial], is_profiled=False)


def italic(limit: int, **options: Any) -> list[Any]:
    return requests_of(
        "exam", data("exams/italic-1000.jsonl", None), "score", limit=limit, **options
    )


def squad() -> list[Any]:
    file = data("squad-it/SQuAD_it-test-300.json", None)
    return requests_of("squad-it", file, "generate", shots=0, max_tokens=32)


def passages() -> Workload:
    """Ten questions on the shorter passage."""
    requests = requests_of("exam", passages_file(), "score")
    groups = [list(group) for _, group in groupby(requests, lambda r: r.prompt.text[:200])]
    return beside_lm_eval([group for group in groups if len(group) > 2][-1][:10], 10, trial=1)


def long_options() -> Workload:
    """HellaSwag's layout: 30 words, and four endings of 14. They are cut from SQuAD's passages."""
    texts = {request.prompt.text.partition("\n")[0] for request in squad()}
    passages = [words for text in sorted(texts) if len(words := text.split()[1:]) >= 86]
    requests = [
        ScoreRequest(
            Prompt(" ".join(words[:30])),
            tuple(" ".join(words[start : start + 14]) for start in range(30, 86, 14)),
        )
        for words in passages[:24]
    ]
    return beside_lm_eval(requests, 1, trial=4)


def if_served(workload: Callable[[], Workload]) -> Callable[[], Workload | None]:
    return lambda: workload() if URL and REFERENCE else None


WORKLOADS = {
    "vllm-passages": if_served(passages),
    "vllm-shots": if_served(lambda: beside_lm_eval(italic(12, shots=5), 8, trial=1)),
    "vllm-no-sharing": if_served(lambda: beside_lm_eval(italic(32), 3, trial=4)),
    "vllm-long-options": if_served(long_options),
    "vllm-written": if_served(lambda: beside_lm_eval(squad()[:24], 1, trial=4)),
}
