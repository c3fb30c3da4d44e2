"""The two kinds of language model, and what each can do."""

from collections.abc import Mapping
from typing import Any, Literal

from pagella.core.errors import InputError
from pagella.core.requests import Verb

Kind = Literal["causal", "masked"]
VERBS: dict[Kind, frozenset[Verb]] = {
    "causal": frozenset({"score", "generate"}),
    "masked": frozenset({"fill"}),
}


def kind_of(name: str, architecture: str, config: Mapping[str, Any]) -> Kind:
    if not config.get("is_encoder_decoder"):
        if architecture.endswith(("ForMaskedLM", "ForPreTraining")):
            return "masked"
        if architecture.endswith(("ForCausalLM", "ForConditionalGeneration")):
            return "causal"
        if "For" not in architecture:  # the name does not say, and loading checks for a head
            from transformers.models.auto.modeling_auto import MODEL_FOR_MASKED_LM_MAPPING_NAMES

            masked = config.get("model_type") in MODEL_FOR_MASKED_LM_MAPPING_NAMES
            return "masked" if masked and not config.get("is_decoder") else "causal"
    raise InputError(
        f"{name} is a {architecture or 'sequence-to-sequence model'}, "
        "and Pagella needs a causal or masked language model, with its language-model head."
    )
