"""SGLang, whose tokenizer routes and `echo` are vLLM's, and whose `/generate` reads its cache.

It is used for likelihood alone. Written replies come through OpenAI's protocol.
"""

from collections.abc import Sequence
from typing import Any

from pagella.models.served.vllm.client import VllmApi

_ONE_TOKEN = {"sampling_params": {"max_new_tokens": 1, "temperature": 0}, "return_logprob": True}


class SglangApi(VllmApi):
    path = "SGLang"
    verbs = frozenset({"score", "roll"})
    reserved = 8  # its scheduler keeps a few more places free than vLLM's

    def detokenize(self, tokens: Sequence[int], skip_special: bool = False) -> str:
        body = {"tokens": tokens, "skip_special_tokens": skip_special}
        return str(self.server.ask("detokenize", body, "text"))

    def is_special(self, token: int) -> bool:
        return not self.detokenize([token], skip_special=True)

    def takes_tokens(self) -> bool:
        return self.has_cached_route

    def cached_logprobs(self, context: list[int], options: Sequence[list[int]]) -> list[float]:
        """Score all first tokens in one request, which also puts the context in the cache.

        The rest of an option takes one more, since the cache is read up to `logprob_start_len`.
        """
        firsts = sorted({option[0] for option in options})
        listed = self._generate(context, token_ids_logprob=firsts)["output_token_ids_logprobs"][0]
        first_logprobs = {token: logprob for logprob, token, *_ in listed}
        sums = []
        for first, *rest in options:
            logprobs = [first_logprobs[first]]
            if rest:
                meta = self._generate([*context, first, *rest], logprob_start_len=len(context))
                echoed = meta["input_token_logprobs"][-len(rest) :]
                if [token for _, token, *_ in echoed] != rest:
                    raise self.server.unexpected(meta)
                logprobs += [logprob for logprob, *_ in echoed]
            sums.append(sum(map(self._checked, logprobs)))
        return sums

    def _is_cache_cheaper(self, context: list[int], options: Sequence[list[int]]) -> bool:
        return all(options)

    def _generate(self, tokens: list[int], **fields: Any) -> Any:
        return self.server.ask(
            "generate", {"input_ids": tokens, **_ONE_TOKEN, **fields}, "meta_info"
        )
