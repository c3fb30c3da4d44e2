"""Other inference engines on the same weights, through a GGUF file.

llama.cpp takes part if llama-server is on the PATH, and OpenVINO GenAI if it can be imported.
"""

import importlib.util
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import torch

from pagella.core.requests import ScoreRequest
from pagella.models.served.address import parse_address
from pagella.models.served.llama.client import LlamaApi
from pagella.models.served.server import Server

sys.path.append(str(Path(__file__).parents[1] / "tests/models"))
from converting import write_gguf

_SCRATCH = tempfile.TemporaryDirectory()
HAS_LLAMA_CPP = bool(shutil.which("llama-server"))
HAS_OPENVINO = bool(importlib.util.find_spec("openvino_genai"))


@cache
def gguf_of(model: Any, half: bool = False) -> Path:
    path = Path(_SCRATCH.name, f"{id(model)}-{half}.gguf")
    return write_gguf(path, model.network.module, model.encoder.tokenizer, "smollm", half)


def _encoded(model: Any, request: Any) -> Any:
    if isinstance(request, ScoreRequest):
        return model.encoder.for_scoring(request.prompt, request.continuations)
    return model.encoder.for_writing(request.prompt, request.decoding.max_tokens)


@contextmanager
def llama_cpp(model: Any, slots: int) -> Iterator[Any]:
    """With flash attention, its prompt cache, and keys and values in its default float16."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    command = ["llama-server", "--model", gguf_of(model), "--host", "127.0.0.1", "--port", port]
    command += ["--threads", str(torch.get_num_threads()), "--flash-attn", "on", "--offline"]
    command += ["--parallel", str(slots), "--ctx-size", str(max(4096, 512 * slots))]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    server = Server(parse_address(f"http://127.0.0.1:{port}"), "peer")
    with subprocess.Popen(command, **quiet) as process, closing(server):
        try:
            client = LlamaApi(server)
            while not server.is_ready():
                assert process.poll() is None, "llama-server has ended"
                time.sleep(0.1)
            client.complete([1, 2, 3], n_predict=2)
            yield lambda requests: _by_llama_cpp(client, slots, model, requests)
        finally:
            process.kill()


def _by_llama_cpp(client: LlamaApi, slots: int, model: Any, requests: list[Any]) -> list[Any]:
    """In the order of their prompts, so that its cache serves each passage."""
    encoded = [_encoded(model, request) for request in requests]

    def answer(index: int) -> Any:
        request, prompt = requests[index], encoded[index]
        if isinstance(request, ScoreRequest):
            return client.logprobs(prompt.tokens, prompt.continuations)
        decoding = request.decoding
        return client.complete(prompt.tokens, stop=decoding.stop, **_sampling(decoding)).tokens

    if len({request.prompt for request in requests}) == 1 < len(requests):  # samples of one prompt
        body = {"prompt": encoded[0].tokens, "n_cmpl": len(requests), "return_tokens": True}
        body |= _sampling(requests[0].decoding) | {"samplers": ["temperature", "top_p"]}
        written = client.server.call(f"{client.server.root}/completion", body)
        return [reply["tokens"] for reply in written]
    order = sorted(range(len(requests)), key=lambda index: encoded[index].tokens)
    with ThreadPoolExecutor(slots) as pool:
        results = dict(zip(order, pool.map(answer, order), strict=True))
    return [results[index] for index in range(len(requests))]


def _sampling(decoding: Any) -> dict[str, Any]:
    limits = {"n_predict": decoding.max_tokens, "ignore_eos": bool(decoding.min_tokens)}
    return limits | {"temperature": decoding.temperature, "top_p": decoding.top_p}


@contextmanager
def openvino(model: Any) -> Iterator[Any]:
    """With prefix caching and continuous batching. It is timed, and its results are not read.

    It lists no option's probability, so a question costs it only its prompt and one token. It reads
    no GGUF file in float32, so its weights are stored in float16, and widened as it computes.
    """
    import numpy as np
    import openvino
    import openvino_genai as genai

    scheduler = genai.SchedulerConfig()
    scheduler.enable_prefix_caching, scheduler.cache_size = True, 2  # GB
    scheduler.max_num_batched_tokens = 512
    exact = {"INFERENCE_PRECISION_HINT": "f32", "KV_CACHE_PRECISION": "f16"}
    exact |= {"DYNAMIC_QUANTIZATION_GROUP_SIZE": 0}
    pipeline = genai.ContinuousBatchingPipeline(
        str(gguf_of(model, half=True)), scheduler, "CPU", exact
    )

    def settings(request: Any, samples: int) -> Any:
        if isinstance(request, ScoreRequest):
            return genai.GenerationConfig(max_new_tokens=1)
        decoding = request.decoding
        options = {"max_new_tokens": decoding.max_tokens, "min_new_tokens": decoding.min_tokens}
        options |= {"stop_strings": {*decoding.stop}}
        options |= {"stop_token_ids": {model.encoder.tokenizer.eos_token_id}}
        if decoding.temperature:
            options |= {
                "do_sample": True,
                "temperature": decoding.temperature,
                "top_p": decoding.top_p,
            }
        return genai.GenerationConfig(num_return_sequences=samples, **options)

    def run(requests: list[Any]) -> None:
        by_prompt: dict[Any, list[Any]] = {}
        for request in requests:
            by_prompt.setdefault(request.prompt, []).append(request)
        prompts = sorted(
            (_encoded(model, samples[0]).tokens, samples) for samples in by_prompt.values()
        )
        inputs = [openvino.Tensor(np.array([tokens])) for tokens, _ in prompts]
        configs = [settings(samples[0], len(samples)) for _, samples in prompts]
        # Prompts that are read together cannot yet find each other in its cache.
        step = 1 if isinstance(requests[0], ScoreRequest) else len(inputs)
        for start in range(0, len(inputs), step):
            pipeline.generate(inputs[start : start + step], configs[start : start + step])

    pipeline.generate(
        [openvino.Tensor(np.array([[1, 2, 3]]))], [genai.GenerationConfig(max_new_tokens=2)]
    )
    yield run
