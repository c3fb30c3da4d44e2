"""What a reply's `finish_reason` says, in the spellings of the various servers and APIs."""

import re

_FINISHED = {
    *("stop", "stopped", "stopsequence", "eos", "eostoken", "endturn", "end", "word"),
    *("complete", "completed", "finished", "done"),
}
_BLOCKED = re.compile(
    "content(?:filter|policy)|safety|prohibited|blocklist|recitation|refusal|spii|sensitive"
)
_AT_THE_LIMIT = re.compile("length|max.*tokens|limit")
_FAILURE = re.compile("abort|error|fail|resource|overload|timeout|cancel|interrupt")


def is_blocked(reason: str) -> bool:
    return bool(_BLOCKED.match(_normalise(reason)))


def is_failure(reason: str) -> bool:
    return bool(_FAILURE.search(_normalise(reason)))


def is_at_the_limit(reason: str) -> bool:
    return bool(_AT_THE_LIMIT.search(_normalise(reason)))


def is_finished(reason: str) -> bool:
    """There are many words for a reply that was cut off, so only known endings count."""
    return _normalise(reason) in _FINISHED


def _normalise(reason: str) -> str:
    """Keep only the letters: `FinishReason.MAX_TOKENS` becomes `maxtokens`."""
    return re.sub(r"[^a-z]", "", reason.lower()).removeprefix("finishreason")
