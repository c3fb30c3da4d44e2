import os
import shutil
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
import tiny
from vllm_standin import BLOCK, VllmStandIn

from pagella.models.served.process import launch


@pytest.fixture(scope="session")
def model():
    """Heads of 32 are the smallest that vLLM takes. It writes only ASCII, and never ends."""
    model, tokenizer = tiny.causal(head_dim=32, vocab_size=tiny.VOCABULARY + 1), tiny.tokenizer()
    others = [n for n in range(tiny.VOCABULARY) if n < 4 or not tokenizer.decode(n).isascii()]
    model.lm_head.weight.data[others] *= 0.01
    return model


@pytest.fixture(scope="session")
def tokenizer():
    """As Gemma 4's, it leaves BOS to its template. It thinks when asked, and has an added word."""
    thought = "{% if enable_thinking %}<think>\n{% endif %}"
    tokenizer = tiny.tokenizer("$A", tiny.CHAT.replace("assistant\n", f"assistant\n{thought}"))
    tokenizer.add_tokens(["<b>"])
    return tokenizer


@pytest.fixture
def stand_in(model, tokenizer):
    with ExitStack() as servers:

        def start(model=model, tokenizer=tokenizer, **options):
            server = VllmStandIn(model, tokenizer, **options)
            servers.callback(server.stop)
            return server

        yield start


@pytest.fixture(scope="session")
def real_vllm(tmp_path_factory, model, tokenizer):
    if not shutil.which("vllm"):
        pytest.skip("vllm is not on the PATH")
    command = ["vllm", "serve", tiny.save(tmp_path_factory.mktemp("vllm"), model, tokenizer)]
    command += ["--served-model-name", "tiny", "--dtype", "float32", "--max-model-len", "512"]
    # Its own defaults are not Pagella's.
    command += ["--override-generation-config", '{"repetition_penalty": 3, "top_k": 1}']
    environment = {**os.environ, "VLLM_NO_USAGE_STATS": "1", "VLLM_HOST_IP": "127.0.0.1"}
    command += ["--block-size", str(BLOCK)]
    with launch(command, environment, "UNUSED_KEY", "tiny", "check vllm") as process:
        yield SimpleNamespace(url=process.server.url)


@pytest.fixture(params=["stand-in", "real"])
def server(request, stand_in):
    return request.getfixturevalue("real_vllm") if request.param == "real" else stand_in()
