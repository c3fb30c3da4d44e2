"""An OpenAI-compatible server on loopback, whose replies are shaped like vLLM's or SGLang's."""

import json
import math
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import accumulate
from threading import Thread

from pagella.models.served.recognition import PROBES

DROP = object()  # close the connection without a reply


@dataclass
class Fault:
    status: int
    message: str = "fault"
    headers: dict = field(default_factory=dict)
    code: str | None = None


class StandIn(ThreadingHTTPServer):
    """`script` turns a request's body into a reply's body, a Fault or DROP.

    `pages` has the replies to GET.
    """

    request_queue_size = 64

    def __init__(self, script, port=0):
        super().__init__(("127.0.0.1", port), _Handler)
        self.script, self.bodies, self.requests = script, [], []
        self.pages = {"/v1/models": {"data": [{"id": "tiny", "object": "model"}]}}
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    @property
    def asked(self):
        """The bodies, less the probes by which a model is recognised."""
        return [body for body in self.bodies if not is_probe(body)]

    def stop(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self)
        page = self.server.pages.get(self.path.partition("?")[0])
        self._send(200 if page else 404, page or {"error": "Not found"})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(self)
        self.server.bodies.append(body)
        reply = self.server.script(body)
        if isinstance(reply, Fault):
            error = {"message": reply.message, "type": "Error", "code": reply.code or reply.status}
            self._send(reply.status, {"error": error}, reply.headers)
        elif reply is not DROP:
            self._send(200, reply)

    def _send(self, status, body, headers=None):
        content = json.dumps(body).encode()
        self.send_response(status)
        standard = {"Content-Type": "application/json", "Content-Length": str(len(content))}
        for name, value in (standard | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


def text_of(body):
    return body.get("prompt") or "\n".join(turn["content"] for turn in body["messages"])


def is_probe(body):
    return text_of(body) in PROBES


def written(body, content, finish_reason="stop", window=10**9, **message):
    """A reply to either route, from a server that takes three characters for a token."""
    chat_fields = {"message": {"role": "assistant", "content": content, **message}}
    choice = {"index": 0, "finish_reason": finish_reason}
    choice |= chat_fields if "messages" in body else {"text": content, "logprobs": None}
    usage = {"prompt_tokens": min(len(text_of(body)) // 3 + 9, window), "completion_tokens": 7}
    return {"choices": [choice], "usage": usage}


def listing(body, probabilities):
    """A reply of one token, with the likeliest ones as OpenAI lists them on either route."""
    logprobs = {token: math.log(p) for token, p in probabilities.items()}
    reply = written(body, next(iter(logprobs)), "length")
    top = [{"token": t, "logprob": p, "bytes": list(t.encode())} for t, p in logprobs.items()]
    chat = {"content": [top[0] | {"top_logprobs": top}]}
    reply["choices"][0]["logprobs"] = chat if "messages" in body else {"top_logprobs": [logprobs]}
    return reply


def echoing(model, tokenizer, dialect="vllm", keep=slice(None)):
    """Completions with `echo`: a log-probability for each token but the first, and one token more.

    vLLM's offsets add up the decoded tokens, BOS included. SGLang's are -1, it has no token ids,
    and it refuses max_tokens 0.
    """
    import torch

    def script(body):
        if dialect == "sglang" and body["max_tokens"] < 1:
            return Fault(400, "max_tokens must be positive")
        read = tokenizer(body["prompt"]).input_ids[keep]
        with torch.no_grad():
            table = model(torch.tensor([read])).logits[0].log_softmax(-1)
        ids = [*read, table[-1].argmax().item()]
        tokens = [tokenizer.decode(token_id) for token_id in ids]
        if dialect == "vllm" and body.get("return_tokens_as_token_ids"):
            tokens = [f"token_id:{token_id}" for token_id in ids]
        offsets = [0, *accumulate(map(len, tokens[:-1]))]
        logprobs = {
            "tokens": tokens,
            "token_logprobs": [
                None,
                *(table[i, token_id].item() for i, token_id in enumerate(ids[1:])),
            ],
            "text_offset": offsets if dialect == "vllm" else [-1] * len(ids),
        }
        text = body["prompt"] + tokenizer.decode(ids[-1])
        return {
            "choices": [
                {"index": 0, "text": text, "logprobs": logprobs, "finish_reason": "length"}
            ],
            "usage": {"prompt_tokens": len(read), "completion_tokens": 1},
        }

    return script
