"""A vision-language model's two verbs, for prompts with pictures.

A picture's tokens get numbers of their own, beyond any vocabulary. To the engine it is then text
like any other: prompts that begin with the same picture share it, and those with another do not.
"""

import copy
from collections.abc import Callable, Iterator, Mapping
from itertools import groupby
from typing import Any, TypeVar

import numpy as np
from PIL import Image

from pagella.core.errors import InputError
from pagella.core.requests import Generated, GenerateRequest, Prompt, Scored, ScoreRequest, marked
from pagella.models.local.causal import CausalModel
from pagella.models.local.engine.routes import Route, tolerance
from pagella.models.local.vision.encoding import PictureEncoder
from pagella.models.local.vision.image_cache import ImageCache
from pagella.models.local.vision.network import SeeingNetwork

Asked = TypeVar("Asked", ScoreRequest, GenerateRequest)
T = TypeVar("T")
_TRIAL = ScoreRequest(
    Prompt(marked(["trial"]) + "Che cosa si vede?", pictures=("trial",)),
    ("Un quadrato rosso su un fondo bianco", "Un cerchio"),
)


class SeeingModel:
    def __init__(self, reading: CausalModel, processor: Any, bos: bool | None) -> None:
        """`reading` is the same model for text, whose routes are known by now."""
        noise = np.random.default_rng(0).integers(256, size=(60, 90, 3), dtype=np.uint8)
        trial = ImageCache(processor, lambda _: Image.fromarray(noise), in_one_piece=True)
        for self.shares in (True, False):
            if _agrees(_showing(reading, trial, bos, self.shares), trial):
                self.model = _showing(reading, ImageCache(processor), bos, self.shares)
                return
        raise InputError(
            "Pagella cannot reproduce this model's own reading of a picture, and so would give "
            "wrong scores: serve the model, and use --endpoint with --method written."
        )

    def score(self, requests: Mapping[str, ScoreRequest]) -> Iterator[tuple[str, Scored]]:
        return self._in_turn(self.model.score, requests)

    def generate(self, requests: Mapping[str, GenerateRequest]) -> Iterator[tuple[str, Generated]]:
        return self._in_turn(self.model.generate, requests)

    def _in_turn(
        self, verb: Callable[[dict[str, Asked]], Iterator[T]], requests: Mapping[str, Asked]
    ) -> Iterator[T]:
        """A plain pass remembers only its last pictures, so those with the same go together."""

        def pictures(key: str) -> tuple[str, ...]:
            request = requests[key]
            is_searched = isinstance(request, GenerateRequest) and request.decoding.beams > 1
            return request.prompt.pictures if is_searched or not self.shares else ()

        for _, keys in groupby(sorted(requests, key=pictures), pictures):
            yield from verb({key: requests[key] for key in keys})


def _showing(
    reading: CausalModel, image_cache: ImageCache, bos: bool | None, shares: bool
) -> CausalModel:
    writing = reading.writing_route
    model = copy.copy(reading)
    model.network = SeeingNetwork(reading.network.module, image_cache, shares)
    model.encoder = PictureEncoder(model.network, reading.encoder.window, bos)
    model.has_tried_fusing = not shares
    if not shares:
        model.route = Route("plain", reading.route.longest)
    if not shares or writing.path != "tree":
        model.writing_route, model.network.most_rows = Route("plain", reading.route.longest), 1
    return model


def _agrees(model: CausalModel, image_cache: ImageCache) -> bool:
    """Beside the model's own pass on what its processor makes of the text and the picture."""
    network, encoder = model.network, model.encoder
    assert isinstance(network, SeeingNetwork)
    try:
        if network.shares and not network.reads_pictures_as_text("trial"):
            return False
        [(_, scored)] = model.score({"trial": _TRIAL})
        [wanted, _] = encoder.for_scoring(_TRIAL.prompt, _TRIAL.continuations).continuations
        inputs = image_cache.processed(
            scored.prompt + _TRIAL.continuations[0], ["trial"], encoder.opening
        )
        with network.running():
            logits = network.module(**network.on_device(inputs)).logits[0, -len(wanted) - 1 : -1]
    except InputError:
        raise
    except Exception:  # whatever an unknown architecture raises, the next way may serve it
        return False
    expected = float(logits.float().log_softmax(-1)[range(len(wanted)), wanted].sum())
    return abs(scored.logprobs[0] - expected) / len(wanted) <= tolerance(network)
