"""Having a chat server list the likeliest first tokens of its reply."""

from dataclasses import dataclass

from pagella.core.errors import InputError
from pagella.core.requests import Decoding, GenerateRequest, Scored, ScoreRequest
from pagella.models.first_token import LISTED, weigh
from pagella.models.served.protocol import Reply
from pagella.models.served.server import RefusalError, Server
from pagella.models.served.writing import THINKING_OFF, Writer, shown, trial_of

_FEWEST_LISTED = 5  # the limit of some hosted APIs, and of OpenAI's plain completions
_ONE_TOKEN = Decoding(max_tokens=1)


@dataclass(frozen=True)
class Lister:
    writer: Writer
    count: int

    @classmethod
    def probed(cls, server: Server, request: ScoreRequest) -> "Lister":
        trial = trial_of(GenerateRequest(request.prompt, _ONE_TOKEN))
        writer: Writer | None = Writer(server, {})
        if request.prompt.chat is not False:
            # As for likelihood, thinking is off. A server gets a switch only if it needs one.
            stated = request.prompt.thinking is False
            switches = THINKING_OFF if stated else [{}, *THINKING_OFF[:-1]]
            writer = Writer.without_thought(server, trial, switches)
        if writer is None:
            raise InputError(
                f"The model at {server.url} always thinks first, so its first token is no answer: "
                "use --method written."
            )
        for count in (LISTED, _FEWEST_LISTED):
            lister, why = cls(writer, count), "it lists none"
            try:
                if len(lister._ask(trial).choice.first_tokens) > 1:
                    return lister
                break
            except RefusalError as refusal:
                why = f"it says {refusal.reason[:200]!r}"
        raise InputError(f"{server.url} gives no top_logprobs ({why}): use --method written.")

    def score(self, request: ScoreRequest) -> Scored:
        asked = GenerateRequest(request.prompt, _ONE_TOKEN)
        reply = self._ask(asked)
        listed = reply.choice.first_tokens
        # A model may end its reply at once. If it wrote, the server has left the list out.
        if not listed and reply.choice.raw_text.strip("\ufffd"):
            raise InputError(
                f"{self.writer.server.url} gave no top_logprobs this time: use --method written."
            )
        logprobs, undecided = weigh(listed, request.continuations)
        return Scored(
            shown(request.prompt),
            logprobs,
            tokens=(1,) * len(logprobs),
            truncated=self.writer.read_in_part(asked, reply.tokens_read),
            path="endpoint",
            undecided=undecided,
            prompt_tokens=reply.tokens_read,
        )

    def _ask(self, request: GenerateRequest) -> Reply:
        if request.prompt.chat is False:
            return self.writer.ask(request, max_tokens=1, logprobs=self.count)
        return self.writer.ask(request, max_tokens=1, logprobs=True, top_logprobs=self.count)
