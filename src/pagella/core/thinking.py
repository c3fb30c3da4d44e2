"""A thought has a budget of its own: a task's limit on tokens is for the answer.

Whether a model thinks shows only in its replies. So one that was cut off in thought is asked for
again with more room, as another request with a record of its own.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace

from pagella.core.replies import has_thought, spoken
from pagella.core.requests import Generated, GenerateRequest
from pagella.core.workload import CHARACTERS_A_TOKEN

Requests = Mapping[str, GenerateRequest]
ROOMS = (4096, 16384, 32768)  # tokens for a thought, at each further attempt
TELLING = 16  # replies that show whether a model needs room for most items
_FEWEST_CHARACTERS_A_TOKEN = 2


def with_room_to_think(
    requests: Requests, stored: Callable[[Requests], Mapping[str, Generated]], window: int | None
) -> dict[str, GenerateRequest]:
    """Each request with the room that the `stored` replies show it to need."""
    found, asked = dict(requests), requests
    is_opened = False  # by a server's template, so that a thought shows only where it ends
    for room in ROOMS:
        replies = stored(asked)
        is_opened = is_opened or any(map(_closes_a_thought_it_never_opened, replies.values()))
        cut = {n for n, reply in replies.items() if _lacked_room(reply, requests[n], is_opened)}
        if asked is requests and len(replies) >= TELLING and 2 * len(cut) > len(replies):
            cut |= requests.keys() - replies.keys()  # their first attempt would be wasted
        roomier = {name: _widened(requests[name], room, window) for name in cut}
        asked = {name: request for name, request in roomier.items() if request != found[name]}
        if not asked:
            break
        found |= asked
    return found


def _closes_a_thought_it_never_opened(reply: Generated) -> bool:
    is_plain = not reply.starts_thinking and reply.text.lstrip()[:1].isalpha()
    return is_plain and not reply.text.startswith(spoken(reply)) and has_thought(reply)


def _lacked_room(reply: Generated, request: GenerateRequest, is_opened: bool) -> bool:
    if is_opened and not has_thought(reply):
        return reply.cut_off
    if not reply.text.strip():  # all its tokens, if any, went to a thought that is not shown
        return reply.cut_off or (bool(reply.prompt_tokens) and not reply.tokens)
    thought = has_thought(reply) or reply.hidden_tokens > 0
    has_room_left = len(spoken(reply)) < CHARACTERS_A_TOKEN * request.decoding.max_tokens
    return reply.cut_off and thought and has_room_left


def _widened(request: GenerateRequest, room: int, window: int | None) -> GenerateRequest:
    """Never at the prompt's cost, which would be cut to make way."""
    limit = request.decoding.max_tokens
    if window:
        prompt = len(request.prompt.plain()) // _FEWEST_CHARACTERS_A_TOKEN
        room = max(min(room, window * 7 // 8 - prompt - limit), 0)
    return replace(request, decoding=replace(request.decoding, max_tokens=limit + room, room=room))
