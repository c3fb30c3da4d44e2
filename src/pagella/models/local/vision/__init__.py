"""Scoring and generating with a vision-language model, for prompts with pictures.

A picture's tokens get unique ids, beyond any vocabulary. To the engine it is then text
like any other: prompts that begin with the same picture share it, and those with another do not.
"""

import copy
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import groupby
from typing import Any

from pagella.core.errors import InputError
from pagella.core.requests import Output, Prompt, ScoreRequest, marked
from pagella.models.local.causal import CausalModel
from pagella.models.local.engine.routes import Route, tolerance
from pagella.models.local.vision.encoding import PictureEncoder
from pagella.models.local.vision.network import VisionNetwork

_TRIAL = ScoreRequest(
    Prompt(marked(["trial"]) + "Che cosa si vede?", pictures=("trial",)),
    ("Un quadrato rosso su un fondo bianco", "Un cerchio"),
)


class VisionModel:
    def __init__(self, text_model: CausalModel, processor: Any, bos: bool | None) -> None:
        """Extend `text_model` to pictures, by embeddings if that is right, or else by pixels."""
        config, window = text_model.network.module.config, text_model.encoder.window
        new_encoder = partial(PictureEncoder, processor, config.image_token_id, window, bos)
        trial = new_encoder(trial=True)
        for self.by_embeddings in (True, False):
            if _agrees_with_transformers(_with_pictures(text_model, trial, self.by_embeddings)):
                self.model = _with_pictures(text_model, new_encoder(), self.by_embeddings)
                return
        raise InputError(
            "Pagella cannot reproduce this model's own reading of a picture, and so would give "
            "wrong scores: serve the model, and use --endpoint with --method written."
        )

    def answer(self, verb: str, requests: Mapping[str, Any]) -> Iterator[tuple[str, Output]]:
        """Answer requests with the same pictures together: a plain pass caches only its last."""

        def pictures(key: str) -> tuple[str, ...]:
            request = requests[key]
            uses_beams = verb == "generate" and request.decoding.beams > 1
            return request.prompt.pictures if uses_beams or not self.by_embeddings else ()

        for _, keys in groupby(sorted(requests, key=pictures), pictures):
            yield from getattr(self.model, verb)({key: requests[key] for key in keys})


def _with_pictures(base: CausalModel, encoder: PictureEncoder, by_embeddings: bool) -> CausalModel:
    writing_route = base.writing_route
    model = copy.copy(base)
    model.network = VisionNetwork(base.network.module, encoder, by_embeddings)
    model.encoder = encoder
    model.has_tried_fusing = not by_embeddings
    if not by_embeddings:
        model.route = Route("plain", base.route.longest)
    if not by_embeddings or writing_route.path != "tree":
        model.writing_route, model.network.most_rows = Route("plain", base.route.longest), 1
    return model


def _agrees_with_transformers(model: CausalModel) -> bool:
    """Whether a trial score equals that of a plain pass on the processor's own output."""
    network, encoder = model.network, model.encoder
    assert isinstance(network, VisionNetwork) and isinstance(encoder, PictureEncoder)
    try:
        if network.by_embeddings and not network.reads_pictures_as_text("trial"):
            return False
        [(_, scored)] = model.score({"trial": _TRIAL})
        [targets, _] = encoder.for_scoring(_TRIAL.prompt, _TRIAL.continuations).continuations
        text = encoder.tokenizer.decode(encoder.opening) + scored.prompt + _TRIAL.continuations[0]
        inputs = encoder.process(text, ["trial"])
        with network.running():
            logits = network.module(**network.on_device(inputs)).logits[0, -len(targets) - 1 : -1]
    except InputError:
        raise
    except Exception:  # whatever an unknown architecture raises, the next route may serve it
        return False
    expected = float(logits.float().log_softmax(-1)[range(len(targets)), targets].sum())
    return abs(scored.logprobs[0] - expected) / len(targets) <= tolerance(network)
