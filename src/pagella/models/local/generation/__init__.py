"""Writing replies: on the tree where it can, and otherwise, as for beams, through transformers."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import GenerationConfig

from pagella.models.local.engine.network import Network, require_finite
from pagella.models.local.engine.routes import Path, Route, reset_rope, tolerance
from pagella.models.local.generation.continuous import write_continuously
from pagella.models.local.generation.reply import Reply, advance

_BATCH = 16  # rows whose prompts are read in one pass, however long


def write(network: Network, route: Route, replies: Sequence[Reply]) -> Iterator[tuple[Reply, Path]]:
    """Write each reply from its start, and yield it with the path that it took."""
    together: list[Reply] = []
    alone: list[Reply] = []
    for reply in replies:
        reply.restart()
        fits = reply.decoding.beams == 1 and reply.longest <= route.longest
        (together if fits else alone).append(reply)
    if together and route.path == "tree":
        yield from ((reply, "tree") for reply in write_continuously(network, together))
    elif together:
        rows = _rows_by_length(network, len(together))
        for batch in network.in_batches(together, lambda reply: reply.longest, rows):
            _write_stepwise(network, route, batch)
            yield from ((reply, "plain") for reply in batch)
    for reply in alone:
        _write_alone(network, route, reply)
        yield reply, "plain"


def _rows_by_length(network: Network, replies: int) -> Callable[[int], int]:
    """Say how many replies of a length are written together: on a GPU, all that it can hold."""
    if replies == 1 or not _ignores_padding(network):
        return lambda _: 1
    has_many = network.on_gpu and min(replies, network.most_rows) > _BATCH
    by_memory = has_many and _takes_large_batches(network)

    def rows(length: int) -> int:
        # From there on, Llama 4 scales its queries by a position that counts the padding.
        if length > getattr(network.config, "floor_scale", length):
            return 1
        return network.affordable_rows(length) if by_memory else min(_BATCH, network.most_rows)

    return rows


def _takes_large_batches(network: Network) -> bool:
    """Whether its cache can be measured, and padded prompts can be read a part at a time."""
    if network.decoder_start is not None:
        return False
    try:
        network.affordable_rows(1)
        return _ignores_padding(network, prefill_chunk_size=4)
    except Exception:  # whatever an unknown architecture raises, small batches still serve it
        return False


def _write_alone(network: Network, route: Route, reply: Reply) -> None:
    if not reply.prompt.is_seq2seq:
        reset_rope(network)
    decoding = reply.decoding
    if decoding.beams == 1:
        _write_stepwise(network, route, [reply])
        return

    def checked(_: Tensor, scores: Tensor) -> Tensor:
        require_finite(scores.amax())
        return scores

    [tokens] = _generate(
        network,
        [reply.prompt.tokens],
        logits_processor=[checked],
        num_beams=decoding.beams,
        max_new_tokens=decoding.max_tokens,
        min_new_tokens=decoding.min_tokens,
        repetition_penalty=decoding.repetition_penalty,
        eos_token_id=sorted(reply.eos_ids) or None,
        **_prefill_options(network, route, [reply]),
    ).tolist()
    for token in tokens[len(reply.preceding) :]:
        if not reply.finished:
            reply.add(token)


def _write_stepwise(network: Network, route: Route, batch: Sequence[Reply]) -> None:
    """Generate with transformers' cache, but choose the tokens as on the tree."""

    def choose(_: Tensor, scores: Tensor) -> Tensor:
        live = [row for row, reply in enumerate(batch) if not reply.finished]
        forced = torch.zeros_like(scores)
        if live:
            forced[live, advance([batch[row] for row in live], scores[live])] = 1
        return forced

    def finished(tokens: Tensor, *_: Any, **__: Any) -> Tensor:
        return torch.tensor([reply.finished for reply in batch], device=tokens.device)

    _generate(
        network,
        [reply.prompt.tokens for reply in batch],
        logits_processor=[choose],
        stopping_criteria=[finished],
        max_new_tokens=max(reply.decoding.max_tokens for reply in batch),
        **_prefill_options(network, route, batch),
    )


def _prefill_options(network: Network, route: Route, batch: Sequence[Reply]) -> dict[str, int]:
    """Ask for chunked prefill in a large batch, or if memory has run out and the cache allows."""
    if len(batch) > _BATCH:
        return {"prefill_chunk_size": max(network.pass_tokens // len(batch), 1)}
    possible = route.path != "plain" and len(batch) == 1 and batch[0].longest <= route.longest
    return {"prefill_chunk_size": network.pass_tokens} if possible and network.has_shrunk else {}


def _ignores_padding(network: Network, **prefill: int) -> bool:
    """Whether left padding is harmless. Some recurrent and convolutional models read it."""
    short, long = [5, 6, 7], list(range(10, 20))
    options = {"max_new_tokens": 2, "output_logits": True, "return_dict_in_generate": True}
    alone, beside = (
        torch.stack(_generate(network, prompts, **settings).logits)[:, 0].log_softmax(-1)
        for prompts, settings in [([short], options), ([short, long], options | prefill)]
    )
    return float((alone - beside).abs().mean()) <= tolerance(network)


def _generate(network: Network, prompts: Sequence[list[int]], **options: Any) -> Any:
    module, left = network.module, network.decoder_start is None  # an encoder is padded after
    # Whatever is left unset, generate would take from the checkpoint's generation_config.json.
    neutral = GenerationConfig(pad_token_id=0, decoder_start_token_id=network.decoder_start)
    stored, module.generation_config = module.generation_config, neutral
    try:
        tokens = network.padded(prompts, left=left)
        options["attention_mask"] = network.padding_mask(prompts, left)
        with network.model_inputs(tokens, whole=True) as token_inputs, network.running():
            return module.generate(**token_inputs, **options, do_sample=False, use_cache=True)
    finally:
        module.generation_config = stored
