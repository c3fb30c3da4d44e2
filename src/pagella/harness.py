"""Pagella's engine as an lm-evaluation-harness model. `python -m pagella.harness` is its CLI."""

from collections.abc import Sequence
from typing import Any

from tqdm.auto import tqdm

from pagella.core.errors import InputError, require_extra

try:
    from lm_eval.__main__ import cli_evaluate
    from lm_eval.api.registry import register_model
    from lm_eval.models.huggingface import HFLM, eval_logger

    from pagella.models.local.engine.network import Network
    from pagella.models.local.engine.prefixes import pack
    from pagella.models.local.engine.routes import choose_route, fuse_if_worthwhile
    from pagella.models.local.engine.scoring import Target, tokens_in
    from pagella.models.local.hardware import choose_device
except ModuleNotFoundError:
    require_extra("lm-eval", "lm_eval", "pagella.harness")
    raise

__all__ = ["PagellaLM"]

# The two texts, if its result is to be cached, then the tokens of context and continuation.
_Request = tuple[tuple[str, str] | None, list[int], list[int]]


class PagellaLM(HFLM):  # type: ignore[misc]
    """lm-eval's `hf` model, with its arguments, that computes each shared prefix once.

    Loading, tokenising, truncating, chat templates and generation are all lm-eval's own.
    """

    def __init__(self, pretrained: Any, **options: Any) -> None:
        for name in ("mixed_precision_dtype", "tp_plan"):
            if options.get(name):
                raise InputError(f"PagellaLM does not take {name}: use lm-eval's hf model.")
        options.setdefault("device", str(choose_device("auto")))
        super().__init__(pretrained, **options)
        if self.backend != "causal":
            raise InputError("PagellaLM takes causal models only: use lm-eval's hf model.")
        self._network = Network(self.model)
        self._route = choose_route(self._network)

    def _loglikelihood_tokens(
        self, requests: Sequence[_Request], disable_tqdm: bool = False, override_bs: Any = None
    ) -> list[tuple[float, bool]]:
        """Score on Pagella's engine. It sizes its passes itself, so a batch size has no effect."""
        targets = list(map(self._target, requests))
        if cut := sum(len(ctx) + len(tokens) > self.max_length + 1 for _, ctx, tokens in requests):
            eval_logger.warning(f"{cut} requests lose their start to fit {self.max_length} tokens.")
        # Anew for each call, since fusing copies weights that the caller may go on training.
        network, answers = fuse_if_worthwhile(self._network, self._route, tokens_in(targets)), {}
        for index, likelihood, _ in tqdm(
            self._route.score(network, targets),
            desc="Running loglikelihood requests",
            total=len(targets),
            disable=disable_tqdm or self.rank != 0,
        ):
            answers[index] = likelihood.logprob, likelihood.greedy
            if texts := requests[index][0]:
                self.cache_hook.add_partial("loglikelihood", texts, answers[index])
        return [answers[index] for index in range(len(targets))]

    def _target(self, request: _Request) -> Target:
        texts, context, continuation = request
        if not context or not 0 < len(continuation) <= self.max_length:
            raise InputError(
                f"{texts[1][:60] if texts else ''!r} has {len(continuation):,} tokens after a "
                f"context of {len(context):,}: lm-eval scores from 1 to {self.max_length:,}, "
                "after at least one."
            )
        return Target(pack((context + continuation)[-self.max_length - 1 : -1]), continuation)


register_model("pagella")(PagellaLM)

if __name__ == "__main__":
    cli_evaluate()
