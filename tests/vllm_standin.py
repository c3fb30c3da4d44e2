"""A stand-in for vLLM's and SGLang's routes for tokens, over a transformers model.

tests/models/served/vllm/test_engine.py holds it and a real vLLM to the same tests. The SGLang
dialect follows that program's source code, and has never met the program.
"""

import sys
from pathlib import Path
from threading import Lock

import torch
from jinja2 import TemplateError
from standin import Fault, StandIn, written

BLOCK = 32


class VllmStandIn(StandIn):
    """`ignored` are the fields of a request that this version does not know."""

    def __init__(self, model, tokenizer, window=512, program="vllm", ignored=(), root="/models/x"):
        super().__init__(self._route)
        self.model, self.tokenizer, self.program, self.ignored = model, tokenizer, program, ignored
        self.entry = {"id": "tiny", "owned_by": program, "root": root, "max_model_len": window}
        self.pages = {"/v1/models": {"data": [self.entry]}, "/health": "ok"}
        self.computed, self._blocks, self._lock = 0, set(), Lock()
        self._count([], False)

    @property
    def completions(self):
        return [body for body in self.bodies if isinstance(body.get("prompt"), list)]

    def _route(self, body):
        body = {name: value for name, value in body.items() if name not in self.ignored}
        with self._lock:
            if "tokens" in body:
                skip = body.get("skip_special_tokens", self.program == "sglang")
                text = self.tokenizer.decode(body["tokens"], skip_special_tokens=skip)
                return {"text" if self.program == "sglang" else "prompt": text}
            if "input_ids" in body:
                return self._generate(body)
            if "max_tokens" not in body:
                return self._tokenize(body)
            if isinstance(body.get("prompt"), list):
                return self._complete(body)
            return written(body, "Risposta: A")

    def _tokenize(self, body):
        if "prompt" in body:
            special = body["add_special_tokens"]
            return {"tokens": self.tokenizer.encode(body["prompt"], add_special_tokens=special)}
        if not self.tokenizer.chat_template:
            return Fault(
                400, "As of transformers v4.44, default chat template is no longer allowed"
            )
        options = {"add_generation_prompt": body["add_generation_prompt"], "return_dict": False}
        try:
            options |= body["chat_template_kwargs"]
            return {"tokens": self.tokenizer.apply_chat_template(body["messages"], **options)}
        except TemplateError as error:
            return Fault(400, str(error))

    def _complete(self, body):
        prompts, wanted = body["prompt"], body.get("logprob_token_ids", [])
        if max(map(len, prompts)) + body["max_tokens"] > self.entry["max_model_len"]:
            return Fault(400, "This model's maximum context length is exceeded")
        if len(wanted) > 128:
            return Fault(400, "Requested logprob_token_ids is greater than max allowed: 128")
        choices = [{"index": n, **self._choice(prompt, body)} for n, prompt in enumerate(prompts)]
        usage = {"prompt_tokens": sum(map(len, prompts)), "completion_tokens": len(prompts)}
        return {"choices": choices, "usage": usage}

    def _choice(self, prompt, body):
        self._count(prompt, not body.get("echo"))
        tokens, choice = self._write(prompt, body)
        choice["token_ids"] = tokens if body.get("return_token_ids") else None
        choice["logprobs"] = None
        if body.get("logprobs") is not None:
            whole = prompt + tokens
            table, first = self._table(whole), 0 if body.get("echo") else len(prompt)
            as_ids = body.get("return_tokens_as_token_ids") and self.program == "vllm"
            name = "token_id:{}".format if as_ids else self.tokenizer.decode

            def top(n):
                listed = body.get("logprob_token_ids") or [table[n - 1].argmax().item()]
                return {name(token): table[n - 1, token].item() for token in [whole[n], *listed]}

            places = range(first, len(whole))
            choice["logprobs"] = {
                "tokens": [name(whole[n]) for n in places],
                "token_logprobs": [table[n - 1, whole[n]].item() if n else None for n in places],
                "top_logprobs": [top(n) if n else None for n in places],
            }
        return choice

    def _write(self, prompt, body):
        tokens, random = [], torch.Generator().manual_seed(body.get("seed", 0))
        endings = [self.tokenizer.eos_token_id, *body.get("stop_token_ids", [])]
        skip, penalty = body.get("skip_special_tokens", True), body["repetition_penalty"]
        while len(tokens) < body["max_tokens"]:
            logits, seen = self._logits(prompt + tokens)[-1], prompt + tokens
            logits[seen] *= torch.where(logits[seen] > 0, 1 / penalty, penalty)
            if len(tokens) < body.get("min_tokens", 0):
                logits[endings] = -torch.inf
            if body["temperature"]:
                noise = torch.empty_like(logits).exponential_(generator=random).log()
                logits = logits / body["temperature"] - noise
            [token] = body.get("allowed_token_ids") or [logits.argmax().item()]
            before = self.tokenizer.decode(tokens, skip_special_tokens=skip)
            tokens.append(token)
            text = self.tokenizer.decode(tokens, skip_special_tokens=skip)
            if token in endings:
                reason = None if token == endings[0] else token
                return tokens, {"text": before, "finish_reason": "stop", "stop_reason": reason}
            for stop in body.get("stop", []) if len(tokens) > body.get("min_tokens", 0) else []:
                if stop in text[max(len(before) - len(stop) + 1, 0) :]:
                    return tokens, {"text": text, "finish_reason": "stop", "stop_reason": stop}
        return tokens, {"text": text, "finish_reason": "length", "stop_reason": None}

    def _generate(self, body):
        tokens, start = body["input_ids"], body.get("logprob_start_len", len(body["input_ids"]))
        self._count(tokens[: start + 1], True)
        table = self._table(tokens)
        echoed = [
            [table[n - 1, tokens[n]].item() if n > start else None, tokens[n], None]
            for n in range(start, len(tokens))
        ]
        listed = [[table[-1, n].item(), n, None] for n in body.get("token_ids_logprob", [])]
        return {
            "meta_info": {"input_token_logprobs": echoed, "output_token_ids_logprobs": [listed]}
        }

    def _count(self, prompt, reads_cache):
        """The cache holds whole blocks, and never serves a prompt's last token."""
        blocks = [tuple(prompt[:end]) for end in range(BLOCK, len(prompt) + 1, BLOCK)]
        hits = [block for block in blocks if block in self._blocks and len(block) < len(prompt)]
        self.computed += len(prompt) - BLOCK * len(hits) * reads_cache
        self._blocks.update(blocks)
        self.pages["/metrics"] = (
            f'vllm:cache_config_info{{block_size="{BLOCK}",enable_prefix_caching="True"}} 1.0\n'
            f'vllm:prompt_tokens_by_source_total{{source="local_compute"}} {self.computed}\n'
        )

    @torch.no_grad()
    def _logits(self, tokens):
        return self.model(torch.tensor([tokens])).logits[0]

    def _table(self, tokens):
        return self._logits(tokens).log_softmax(-1)


# It starts a worker, as vLLM does, and passes its connections on to a stand-in.
_PROGRAM = """#!{python}
import json, os, socket, subprocess, sys, threading

def copy(source, target):
    while chunk := source.recv(65536):
        target.sendall(chunk)
    target.shutdown(socket.SHUT_WR)

def option(name):
    return sys.argv[sys.argv.index(name) + 1]

if sys.argv[1] == "--version":
    sys.exit(print("INFO 01-01 Automatically detected platform cpu.\\n0.32.0+cpu"))
if failure := os.environ.get("STANDIN_FAILURE"):
    sys.exit(failure)
worker = subprocess.Popen(["sleep", "600"])
with open({log!r}, "a") as log:
    print(json.dumps({{"argv": sys.argv, "pids": [os.getpid(), worker.pid]}}), file=log)
listener = socket.create_server((option("--host"), int(option("--port"))))
while True:
    near, far = listener.accept()[0], socket.create_connection(("127.0.0.1", {port}))
    for ends in (near, far), (far, near):
        threading.Thread(target=copy, args=ends, daemon=True).start()
"""


def install_program(folder: Path, server: VllmStandIn) -> Path:
    """Write a `vllm` command in the folder. Returns the log of its starts."""
    log, program = folder / "starts.jsonl", folder / "vllm"
    program.write_text(
        _PROGRAM.format(python=sys.executable, log=str(log), port=server.server_port)
    )
    program.chmod(0o755)
    return log
