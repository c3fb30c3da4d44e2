"""Scoring options by the likeliest first tokens that a chat server lists for its reply."""

from dataclasses import dataclass, replace

from pagella.core.errors import InputError
from pagella.core.requests import Decoding, GenerateRequest, Scored, ScoreRequest
from pagella.models.first_token import TOP_TOKENS, score_by_top_tokens
from pagella.models.served.openai.api import OpenAIApi
from pagella.models.served.openai.generation import Generator, probe_request, prompt_as_sent
from pagella.models.served.openai.protocol import Reply
from pagella.models.served.server import RefusalError

_FEW_TOP_TOKENS = 5  # the limit of some hosted APIs, and of OpenAI's plain completions
_ONE_TOKEN = Decoding(max_tokens=1)


@dataclass(frozen=True)
class FirstTokenScorer:
    generator: Generator
    top_count: int

    @classmethod
    def probe(cls, api: OpenAIApi, request: ScoreRequest) -> "FirstTokenScorer":
        """Find how to turn thinking off, and how many tokens the server will list."""
        trial = probe_request(GenerateRequest(request.prompt, _ONE_TOKEN))
        is_plain = request.prompt.chat is False
        generator = Generator(api, {}) if is_plain else Generator.find_switch(api, trial, False)
        if generator is None:
            raise InputError(
                f"The model at {api.url} always thinks first, so its first token is no answer: "
                "use --method written."
            )
        for count in (TOP_TOKENS, _FEW_TOP_TOKENS):
            scorer, reason = cls(generator, count), "it lists none"
            try:
                if len(scorer._complete(trial).top_tokens) > 1:
                    return scorer
                break
            except RefusalError as refusal:
                reason = f"it says {refusal.reason[:200]!r}"
        raise InputError(f"{api.url} gives no top_logprobs ({reason}): use --method written.")

    def score(self, request: ScoreRequest) -> Scored:
        one_token = GenerateRequest(request.prompt, _ONE_TOKEN)
        reply = self._complete(one_token)
        # A model may end its reply at once. If it wrote, the server has left the list out.
        if not reply.top_tokens and reply.raw_text.strip("\ufffd"):
            raise InputError(
                f"{self.generator.api.url} gave no top_logprobs this time: use --method written."
            )
        prompt, prompt_tokens = prompt_as_sent(request.prompt), reply.prompt_tokens or 0
        scored = score_by_top_tokens(prompt, request.continuations, reply.top_tokens)
        truncated = self.generator.was_truncated(one_token, prompt_tokens)
        return replace(scored, truncated=truncated, path="endpoint", prompt_tokens=prompt_tokens)

    def _complete(self, request: GenerateRequest) -> Reply:
        complete = self.generator.complete
        if request.prompt.chat is False:
            return complete(request, max_tokens=1, logprobs=self.top_count)
        return complete(request, max_tokens=1, logprobs=True, top_logprobs=self.top_count)
