"""Loading a checkpoint's tokenizer, which needs neither its weights nor PyTorch."""

from typing import Any

import transformers

from pagella.core.errors import InputError
from pagella.models.checkpoint import Checkpoint
from pagella.models.failures import explain_failure


def load_tokenizer(checkpoint: Checkpoint, trust_remote_code: bool = False) -> Any:
    def load(**options: Any) -> Any:
        # With mistral-common installed, transformers would pick a class that takes few options.
        with explain_failure(f"The tokenizer of {checkpoint.name}"):
            return transformers.AutoTokenizer.from_pretrained(
                checkpoint.download(weights=False),
                trust_remote_code=trust_remote_code,
                mistral_format=False,
                **options,
            )

    tokenizer = load() if checkpoint.has_tokenizer else None
    # Where it finds no files that it knows, transformers makes up a tokenizer with no words.
    if tokenizer is None or len(tokenizer) <= len(tokenizer.get_added_vocab()) + 1:
        raise InputError(f"{checkpoint.name} has no tokenizer: name one with --tokenizer.")
    return load(fix_mistral_regex=True) if has_wrong_split_pattern(tokenizer) else tokenizer


def has_wrong_split_pattern(tokenizer: Any) -> bool:
    """Whether it is a tokenizer that Mistral published with another model's split pattern.

    transformers suspects every large vocabulary of a Mistral architecture. Its fix would ruin
    those that are not over bytes, as Mistral's are.
    """
    backend = getattr(tokenizer, "backend_tokenizer", None)
    suspected = getattr(backend, "fix_mistral_regex", None) is False
    return suspected and "ByteLevel" in repr(tokenizer.backend_tokenizer.pre_tokenizer)
