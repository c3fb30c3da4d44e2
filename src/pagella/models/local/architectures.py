"""The three kinds of language model, and what each can do."""

from collections.abc import Mapping
from typing import Any, Literal

from pagella.core.errors import InputError
from pagella.core.requests import Verb

Kind = Literal["causal", "encoder-decoder", "masked"]
VERBS: dict[Kind, frozenset[Verb]] = {
    "causal": frozenset({"score", "generate"}),
    "encoder-decoder": frozenset({"score", "generate"}),
    "masked": frozenset({"fill"}),
}


def kind_of(name: str, architecture: str, config: Mapping[str, Any]) -> Kind:
    names_no_head = "For" not in architecture  # loading then checks for a head
    if config.get("is_encoder_decoder"):
        if names_no_head or architecture.endswith("ForConditionalGeneration"):
            return "encoder-decoder"
    elif architecture.endswith(("ForMaskedLM", "ForPreTraining")):
        return "masked"
    elif architecture.endswith(("ForCausalLM", "ForConditionalGeneration")):
        return "causal"
    elif names_no_head:
        from transformers.models.auto.modeling_auto import MODEL_FOR_MASKED_LM_MAPPING_NAMES

        masked = config.get("model_type") in MODEL_FOR_MASKED_LM_MAPPING_NAMES
        return "masked" if masked and not config.get("is_decoder") else "causal"
    raise InputError(
        f"{name} is a {architecture}, and Pagella needs a causal, masked or encoder-decoder "
        "language model, with its language-model head."
    )
