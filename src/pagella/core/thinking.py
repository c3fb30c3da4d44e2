"""Giving reasoning models extra tokens to think, since a task's limit is for the answer.

Whether a model thinks shows only in its replies. So one that was cut off in thought is asked for
again with more room, as another request with a record of its own.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace

from pagella.core.replies import has_thought, spoken
from pagella.core.requests import Capabilities, Generated, GenerateRequest
from pagella.core.workload import CHARACTERS_A_TOKEN

Requests = Mapping[str, GenerateRequest]
ROOMS = (4096, 16384, 32768)  # tokens for a thought, at each further attempt
PILOT_SIZE = 16  # replies that show whether a model needs room for most items
_MIN_CHARACTERS_A_TOKEN = 2


def with_room_to_think(
    requests: Requests, stored: Callable[[Requests], Mapping[str, Generated]], model: Capabilities
) -> dict[str, GenerateRequest]:
    """Give each request the room that the `stored` replies show it to need."""
    planned, attempt, window = dict(requests), requests, model.window
    # A server's template may open the thought, which then shows only where a reply closes it.
    replies = stored(requests)
    is_preopened = any(map(_closes_an_unopened_thought, replies.values()))
    in_chats = (key for key in replies if requests[key].prompt.chat is not False)
    endless = [key for key in in_chats if _is_plain_and_cut(replies[key])]
    if model.served and not is_preopened and 2 * len(endless) > len(replies):
        trial = {endless[0]: _with_room(requests[endless[0]], ROOMS[0], window)}
        if not (longer := stored(trial)):
            return planned | trial
        is_preopened = any(map(_closes_an_unopened_thought, longer.values()))
    for room in ROOMS:
        replies = replies if attempt is requests else stored(attempt)
        cut = {key for key in replies if _lacked_room(replies[key], requests[key], is_preopened)}
        if attempt is requests and len(replies) >= PILOT_SIZE and 2 * len(cut) > len(replies):
            cut |= requests.keys() - replies.keys()  # their first attempt would be wasted
        roomier = {key: _with_room(requests[key], room, window) for key in cut}
        attempt = {key: request for key, request in roomier.items() if request != planned[key]}
        if not attempt:
            break
        planned |= attempt
    return planned


def _is_plain_and_cut(reply: Generated) -> bool:
    """Whether the reply reached the token limit with no sign of a thought."""
    is_plain = reply.text.strip() and not (reply.hidden_tokens or has_thought(reply))
    return bool(is_plain) and (reply.cut_off or reply.overran)


def _closes_an_unopened_thought(reply: Generated) -> bool:
    is_plain = not reply.starts_thinking and reply.text.lstrip()[:1].isalpha()
    return is_plain and not reply.text.startswith(spoken(reply)) and has_thought(reply)


def _lacked_room(reply: Generated, request: GenerateRequest, is_preopened: bool) -> bool:
    if is_preopened and _is_plain_and_cut(reply):
        return True
    if not reply.text.strip():  # all its tokens, if any, went to a thought that is not shown
        return reply.cut_off or (bool(reply.prompt_tokens) and not reply.tokens)
    thought = has_thought(reply) or reply.hidden_tokens > 0
    has_room_left = len(spoken(reply)) < CHARACTERS_A_TOKEN * request.decoding.max_tokens
    # Some servers call it finished all the same.
    is_spent = not spoken(reply).strip() and reply.tokens >= request.decoding.max_tokens
    return (reply.cut_off or is_spent) and thought and has_room_left


def _with_room(request: GenerateRequest, room: int, window: int | None) -> GenerateRequest:
    """Add room to the token limit, but never so much that the prompt would be cut."""
    limit = request.decoding.max_tokens
    if window:
        prompt = len(request.prompt.plain()) // _MIN_CHARACTERS_A_TOKEN
        room = max(min(room, window * 7 // 8 - prompt - limit), 0)
    return replace(request, decoding=replace(request.decoding, max_tokens=limit + room, room=room))
