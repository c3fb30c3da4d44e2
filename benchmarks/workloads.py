"""Each workload, as Pagella does it and as its peer does, on the same weights."""

import io
import os
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext, redirect_stderr
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import engines
import numpy as np
import torch
import transformers

from pagella.api.demo import OPTIONS
from pagella.api.jobs import load_tasks
from pagella.benchmarks import SAMPLES
from pagella.benchmarks.own.figures import draw_exam
from pagella.core.replies import stop_position
from pagella.core.requests import Capabilities, Decoding, GenerateRequest, Prompt, RollingRequest
from pagella.data.pictures import cache_path, open_picture
from pagella.models.local.causal import CausalModel
from pagella.models.local.engine import matmul
from pagella.models.local.model import LocalModel
from pagella.models.settings import ModelSettings
from pagella.task.corpus import DEFAULT_WINDOW
from pagella.task.plan import plan_requests

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from samples import ntrex_documents

CAUSAL = os.environ.get("MODEL", "HuggingFaceTB/SmolLM2-135M-Instruct")
MASKED = os.environ.get("MASKED", "google-bert/bert-base-multilingual-uncased")
VISION = "HuggingFaceTB/SmolVLM-256M-Instruct"
LARGE = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
DTYPE = os.environ.get("DTYPE", "float32")
EXACT = DTYPE == "float32"
REFERENCE = os.environ.get("PAGELLA_REFERENCE_DIR")
TEST_ROWS = Path(__file__).parents[1] / "tests/benchmarks/rows"


Run = Callable[[list[Any]], Any]
Agreement = Callable[[list[Any], Any], tuple[bool, str]]


@dataclass(frozen=True)
class Peer:
    name: str
    settings: Mapping[str, Callable[[], AbstractContextManager[Run]]]  # the best on `trial` counts
    agreement: Agreement
    target: float | None = None  # times as fast


@dataclass(frozen=True)
class Workload:
    module: Any
    jobs: list[Any]
    ours: Run
    peers: list[Peer]
    trial: list[Any]
    share_of_rate: float | None = None  # the target
    warming: list[Any] | None = None  # or else the first job
    is_profiled: bool = True  # where it misses a target. A server's work is out of sight


@cache
def loaded(name: str, dtype: str = DTYPE) -> Any:
    model = LocalModel(name, ModelSettings(dtype=dtype)).loaded
    if isinstance(model, CausalModel):  # as a peer's loading, all this is done once and not timed
        model.network_for(sys.maxsize)
        _ = model.writing_route
    return model


def by_batch(run: Callable[..., Any], sizes: Iterable[int]) -> dict[str, Any]:
    return {f"batch {size}": partial(nullcontext, partial(run, size)) for size in sizes}


def other_engines(model: Any, agreement: Agreement, slots: Iterable[int] = (1,)) -> list[Peer]:
    served = {
        f"{count} slot{'s' if count > 1 else ''}": partial(engines.llama_cpp, model, count)
        for count in slots
    }
    unread = lambda *_: (True, "not read")  # noqa: E731
    peers = []
    if engines.HAS_LLAMA_CPP:
        peers.append(Peer("llama.cpp", served, agreement, 1.3))
    if engines.HAS_OPENVINO:
        peers.append(Peer("OpenVINO", {"": partial(engines.openvino, model)}, unread, 1.3))
    return peers if on_a_cpu() and EXACT else []


def on_a_cpu() -> bool:
    return loaded(CAUSAL).network.device.type == "cpu"


def data(path: str, sample: Path) -> Path:
    return Path(REFERENCE, "data", path) if REFERENCE else sample


def requests_of(task: str, file: Path, verb: str, **options: Any) -> list[Any]:
    [loaded], _ = load_tasks(task, file, options)
    stage = plan_requests(
        loaded.task, loaded.dataset, loaded.options, Capabilities(frozenset({verb}), vision=True)
    ).stages[0]
    return list(stage.requests(None).values())


def in_order(verb: Callable[..., Any], field: str) -> Callable[[list[Any]], list[Any]]:
    def run(requests: list[Any]) -> list[Any]:
        outputs = dict(verb({str(n): request for n, request in enumerate(requests)}))
        return [getattr(outputs[str(n)], field) for n in range(len(requests))]

    return run


def close(ours: list[Any], theirs: list[Any], exact: bool = EXACT) -> tuple[bool, str]:
    """A long answer's sum nears -500, and there lm-eval's own rounding reaches 1e-3."""
    one, other = np.hstack(ours), np.hstack(theirs)
    agree = np.allclose(one, other, rtol=3e-6, atol=1e-3 if exact else 0.5)
    return agree, f"within {np.abs(one - other).max():.1e}"


def lm_eval(model: Any, batch: int, requests: list[Any]) -> list[float]:
    from lm_eval.api.instance import Instance
    from lm_eval.models.huggingface import HFLM

    peer = HFLM(model.network.module, tokenizer=model.encoder.tokenizer, batch_size=batch)
    pairs = [(r.prompt.plain()[:-1], " " + option) for r in requests for option in r.continuations]
    instances = [Instance("loglikelihood", {}, pair, 0) for pair in pairs]
    return [logprob for logprob, _ in peer.loglikelihood(instances, disable_tqdm=True)]


def scoring(
    requests: list[Any], trial: list[Any], batches: list[int], target: float, name: str = CAUSAL
) -> Workload:
    model = loaded(name)
    peers = [Peer("lm-eval", by_batch(partial(lm_eval, model), batches), close, target)]
    peers = (peers if batches else []) + other_engines(model, partial(close, exact=False))
    return Workload(model.network.module, requests, in_order(model.score, "logprobs"), peers, trial)


def passages_file() -> Path:
    return data("exams/invalsi_ita_grade5.csv", SAMPLES["exam"])


def passages() -> Workload:
    requests = requests_of("exam", passages_file(), "score")
    if not on_a_cpu():
        return scoring(requests, requests, [1, 8], 6)
    longest = sorted(requests, key=lambda request: len(request.prompt.text))[-2:]
    return replace(scoring(requests, longest, [1, 2], 11), share_of_rate=0.75)


def passages_large() -> Workload:
    """The shortest passage. lm-eval would take half an hour, and OpenVINO more than 24 GB."""
    families = defaultdict(list)
    for request in requests_of("exam", passages_file(), "score"):
        families[request.prompt.text[:200]].append(request)
    shared = (group for group in families.values() if len(group) > 2)
    alike = min(shared, key=lambda group: len(group[0].prompt.text))
    workload = scoring(alike, [], [], 0, LARGE)
    workload.peers[:] = [peer for peer in workload.peers if peer.name != "OpenVINO"]
    return replace(
        workload, share_of_rate=0.85, warming=requests_of("exam", SAMPLES["exam"], "score")[-1:]
    )


def passages_bfloat16() -> Workload | None:
    if on_a_cpu() and torch.bfloat16 not in matmul.TYPES:
        return None
    half, single = (loaded(CAUSAL, dtype) for dtype in ("bfloat16", "float32"))
    run = {"": partial(nullcontext, in_order(single.score, "logprobs"))}
    peer = Peer("Pagella in float32", run, partial(close, exact=False), 1.7)
    requests = requests_of("exam", passages_file(), "score")
    return Workload(half.network.module, requests, in_order(half.score, "logprobs"), [peer], [])


def no_sharing() -> Workload:
    requests = requests_of("exam", data("exams/italic-1000.jsonl", SAMPLES["exam"]), "score")
    requests = requests[:: 10 if REFERENCE else 1]
    return scoring(requests, requests[:32], [1, 4, 16] if on_a_cpu() else [16, 64], 1.6)


def evalita_llm() -> Workload:
    """Two tasks have no rows among the reference data, and take the tests' model-written ones."""
    requests = []
    for name in ("hs", "wic", *(("te", "sa", "faq", "at") if REFERENCE else ())):
        folder = TEST_ROWS if name in ("hs", "wic") else data("hub", TEST_ROWS)
        limit = 2 if on_a_cpu() else 50
        requests += requests_of(f"evalita-llm-{name}", folder, "score", shots=5, limit=limit)
    workload = scoring(requests, requests[::24], [1, 4] if on_a_cpu() else [8, 32], 5)
    return replace(workload, peers=workload.peers[:1])


def corpus() -> Workload | None:
    """Ten articles in bits per byte, at the default window."""
    if not REFERENCE:
        return None
    from lm_eval.api.instance import Instance
    from lm_eval.models.huggingface import HFLM

    model = loaded(CAUSAL)
    articles = ntrex_documents(Path(REFERENCE))[:10]
    requests = [RollingRequest(text, DEFAULT_WINDOW) for text in articles]
    size = sum(len(request.text.encode()) for request in requests)

    def peer(batch: int, requests: list[RollingRequest]) -> list[float]:
        options = {"batch_size": batch, "max_length": DEFAULT_WINDOW}
        harness = HFLM(model.network.module, tokenizer=model.encoder.tokenizer, **options)
        instances = [Instance("loglikelihood_rolling", {}, (r.text,), 0) for r in requests]
        with redirect_stderr(io.StringIO()):  # its inner progress bars cannot be turned off
            return harness.loglikelihood_rolling(instances, disable_tqdm=True)

    def agreement(ours: list[float], theirs: list[float]) -> tuple[bool, str]:
        gap = abs(sum(ours) - sum(theirs)) / size / np.log(2)
        return gap < 1e-4 or not EXACT, f"bits per byte within {gap:.0e}"

    peers = [Peer("lm-eval", by_batch(peer, [1, 2] if on_a_cpu() else [4, 16]), agreement, 1.3)]
    ours = in_order(model.roll, "logprob")
    return Workload(model.network.module, requests, ours, peers, requests[:2])


def masks() -> Workload:
    model = loaded(MASKED)
    if REFERENCE:
        file = data("evalita/ironita/test_gold_ironita2018.xlsx", SAMPLES["classify"])
        requests = requests_of("ironita", file, "fill", limit=200)
    else:
        requests = requests_of("classify", SAMPLES["classify"], "fill", **OPTIONS["classify"])
    tokenizer, fill = model.tokenizer, in_order(model.fill, "logits")
    pipeline = transformers.pipeline(
        "fill-mask", model.network.module, tokenizer=tokenizer, device=model.network.device
    )
    words = [tokenizer.tokenize(word)[0] for word in requests[0].words[:2]]

    def peer(batch: int, requests: list[Any]) -> list[float]:
        texts = [" ".join([*r.pieces[: r.mask], "[MASK]", *r.pieces[r.mask :]]) for r in requests]
        filled = pipeline(texts, targets=words, batch_size=batch)
        scores = [{word["token_str"]: word["score"] for word in text} for text in filled]
        return [np.log(score[words[0]] / score[words[1]]) for score in scores]

    def ours(requests: list[Any]) -> list[float]:
        return [first - second for first, second, *_ in fill(requests)]

    peers = [Peer("fill-mask", by_batch(peer, (1, 8, 32)), close, 3.4)]
    return Workload(model.network.module, requests, ours, peers, requests[:32])


def prompt_tokens(requests: list[GenerateRequest]) -> list[list[int]]:
    encoder = loaded(CAUSAL).encoder
    return [encoder.for_writing(r.prompt, r.decoding.max_tokens).tokens for r in requests]


def generate(batch: int, requests: list[GenerateRequest], **options: Any) -> list[list[int]]:
    """transformers' generate, on batches of like length."""
    model, prompts = loaded(CAUSAL), prompt_tokens(requests)
    tokenizer, replies, stop = model.encoder.tokenizer, {}, list(requests[0].decoding.stop)
    order = sorted(range(len(prompts)), key=lambda index: len(prompts[index]))
    for start in range(0, len(order), batch):
        members = order[start : start + batch]
        rows = {"input_ids": [prompts[index] for index in members]}
        inputs = tokenizer.pad(rows, padding_side="left", return_tensors="pt")
        output = model.network.module.generate(
            **inputs.to(model.network.device),
            max_new_tokens=requests[0].decoding.max_tokens,
            **({"stop_strings": stop, "tokenizer": tokenizer} if stop else {}),
            **options,
        )
        replies |= dict(zip(members, output[:, inputs.input_ids.shape[1] :].tolist(), strict=True))
    return [replies[index] for index in range(len(prompts))]


def generate_batch(requests: list[GenerateRequest]) -> list[list[int]]:
    model = loaded(CAUSAL)
    config = transformers.GenerationConfig(
        max_new_tokens=requests[0].decoding.max_tokens,
        eos_token_id=model.encoder.tokenizer.eos_token_id,
    )
    cache = transformers.ContinuousBatchingConfig(num_blocks=128, max_batch_tokens=512)
    outputs = model.network.module.generate_batch(
        prompt_tokens(requests), config, continuous_batching_config=cache, progress_bar=False
    )
    return [output.generated_tokens for output in outputs.values()]


def samples() -> Workload:
    model = loaded(CAUSAL)
    tokenizer = model.encoder.tokenizer
    text = " ".join(
        request.prompt.text for request in requests_of("exam", SAMPLES["exam"], "score")
    )
    prompt = Prompt(tokenizer.decode(tokenizer.encode(text[:4000])[:376]), separator="")
    decoding = Decoding(max_tokens=48, min_tokens=48, temperature=0.8, top_p=0.9)
    requests = [GenerateRequest(prompt, decoding, seed) for seed in range(50)]
    options = {"do_sample": True, "temperature": 0.8, "top_p": 0.9, "top_k": 0}
    sampling = by_batch(partial(generate, min_new_tokens=48, **options), [50])

    def agreement(ours: list[int], theirs: list[list[int]]) -> tuple[bool, str]:
        """Random draws differ, so the same prompt is also decoded greedily by both."""
        greedy = [GenerateRequest(prompt, Decoding(48))]
        same, _ = same_texts(in_order(model.generate, "text")(greedy), generate(1, greedy))
        return same and ours == list(map(len, theirs)), "same lengths, same greedy text"

    ours = in_order(model.generate, "tokens")
    lengths = lambda ours, theirs: (ours == list(map(len, theirs)), "same lengths")  # noqa: E731
    peers = [Peer("generate", sampling, agreement, 10), *other_engines(model, lengths, [50])]
    return Workload(model.network.module, requests, ours, peers, [])


def written() -> Workload:
    model = loaded(CAUSAL)
    file = data("exams/italic-1000.jsonl", SAMPLES["exam"])
    requests = requests_of("exam", file, "generate", method="written", limit=64)
    requests = [replace(request, decoding=Decoding(max_tokens=96)) for request in requests]
    settings = by_batch(generate, [32] if on_a_cpu() else [64])
    if on_a_cpu():  # its cache is sized for that
        settings["generate_batch"] = partial(nullcontext, generate_batch)
    peers = [Peer("generate", settings, same_texts, 1.5)]
    peers += other_engines(model, partial(same_texts, exact=False), [64])
    return Workload(
        model.network.module, requests, in_order(model.generate, "text"), peers, requests
    )


def copying(task: str, file: Path | None, count: int, **options: Any) -> Workload | None:
    """The first rows as they come, since a sample would part the questions on one passage."""
    if not REFERENCE:
        return None
    model, requests = loaded(CAUSAL), requests_of(task, file, "generate", max_tokens=48, **options)
    agreement = partial(same_texts, stop=requests[0].decoding.stop)
    peers = [Peer("generate", by_batch(generate, [8, count]), agreement, 3)]
    jobs = requests[:count]
    return Workload(model.network.module, jobs, in_order(model.generate, "text"), peers, jobs)


def squad() -> Workload | None:
    return copying("squad-it", data("squad-it/SQuAD_it-test-300.json", None), 32, shots=0)


def entities() -> Workload | None:
    return copying("evalita-llm-ner", data("hub", None), 16, shots=5, prompt=1)


def pictures() -> Workload:
    """Three questions of four options on one picture."""
    model = LocalModel(VISION, ModelSettings(dtype=DTYPE, bos=False))
    requests = requests_of("exam", draw_exam(Path(mkdtemp()), 2), "score", chat=False)
    warming, requests = requests[-1:], requests[:3]  # or the first picture would be remembered
    network, processor = model.loaded.network, model.load_processor()

    @torch.inference_mode()
    def plain(requests: list[Any]) -> list[float]:
        logprobs = []
        for prompt, choice in ((r.prompt, option) for r in requests for option in r.continuations):
            text = processor.image_token.join(prompt.parted(prompt.plain())[::2]) + choice
            images = [open_picture(cache_path(name)) for name in prompt.pictures]
            inputs = processor(text=text, images=images, return_tensors="pt").to(network.device)
            logits = network.module(**inputs, logits_to_keep=2).logits[0, 0].float()
            logprobs.append(logits.log_softmax(-1)[inputs.input_ids[0, -1]].item())
        return logprobs

    ours = in_order(partial(model.vision_model.answer, "score"), "logprobs")
    peer = Peer("one pass for each option", {"": partial(nullcontext, plain)}, close, 8)
    return Workload(None, requests, ours, [peer], [], warming=warming)


def same_texts(
    ours: list[str], theirs: list[list[int]], exact: bool = EXACT, stop: tuple[str, ...] = ()
) -> tuple[bool, str]:
    texts = loaded(CAUSAL).encoder.tokenizer.batch_decode(theirs, skip_special_tokens=True)
    texts = [text[: stop_position(text, stop)] for text in texts]
    same = sum(one == other for one, other in zip(ours, texts, strict=True))
    # Rounding may turn a near tie, after which two greedy texts part for good. In half
    # precision most do, so the count is only reported, and `pagella check` is the test.
    return same >= 0.95 * len(ours) or not exact, f"{same} of {len(ours)} texts equal"


# None where this machine or the bundled samples cannot give it.
WORKLOADS: dict[str, Callable[[], Workload | None]] = {
    "passages": passages,
    "passages-bfloat16": passages_bfloat16,
    "no-sharing": no_sharing,
    "samples": samples,
    "written": written,
    "squad": squad,
    "entities": entities,
    "evalita-llm": evalita_llm,
    "corpus": corpus,
    "masks": masks,
    "pictures": pictures,
    "passages-1.7b": passages_large,
}
