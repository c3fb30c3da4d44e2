"""Tokenizers of each kind that causal models ship, trained on the spot."""

import json
from functools import cache

import tiny
import transformers
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers

CORPUS = [*tiny.CORPUS, *["Perché l'età è 1000 o 000?\n\nDomanda: sì...  no\n", "aaaa aaa"] * 20]
_SPECIAL = ["<s>", "</s>", "<|turn|>", "<unk>"]
_LLAMA_3 = r"[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
KINDS = ["gpt2", "llama3", "llama2", "gemma", "unigram"]


@cache
def tokenizer(kind):
    if kind == "gpt2":
        return tiny.tokenizer()
    backend = _llama3() if kind == "llama3" else _unigram() if kind == "unigram" else _pieces(kind)
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, chat_template=tiny.CHAT, bos_token="<s>", eos_token="</s>"
    )


def _trained(backend, trainer, size, **options):
    options |= {"vocab_size": size, "special_tokens": _SPECIAL, "show_progress": False}
    backend.train_from_iterator(CORPUS, trainer(**options))
    return backend


def _llama3():
    backend = Tokenizer(models.BPE(ignore_merges=True))
    to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    split = pre_tokenizers.Split(Regex(_LLAMA_3), "isolated")
    backend.normalizer, backend.decoder = normalizers.NFC(), decoders.ByteLevel()
    backend.pre_tokenizer = pre_tokenizers.Sequence([split, to_bytes])
    return _trained(backend, trainers.BpeTrainer, 400, initial_alphabet=to_bytes.alphabet())


def _pieces(kind):
    """SentencePiece's BPE: no split into words, and bytes for what it lacks, line breaks too."""
    backend = Tokenizer(models.BPE())
    first = kind == "llama2"
    spaces = pre_tokenizers.Metaspace(prepend_scheme="first" if first else "never", split=False)
    backend.pre_tokenizer = spaces
    state = json.loads(_trained(backend, trainers.BpeTrainer, 200).to_str())["model"]
    pieces = [piece for piece in state["vocab"] if "\n" not in piece]
    pieces += [f"<0x{byte:02X}>" for byte in range(256)]
    merges = [tuple(pair) for pair in state["merges"] if "\n" not in "".join(pair)]
    backend = Tokenizer(
        models.BPE({p: n for n, p in enumerate(pieces)}, merges, byte_fallback=True)
    )
    backend.add_special_tokens(_SPECIAL)
    backend.pre_tokenizer = spaces
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    backend.decoder = decoders.Sequence([*steps, decoders.Strip(" ", int(first), 0)])
    return backend


def _unigram():
    backend = Tokenizer(models.Unigram())
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    alphabet = list("<>/|_")
    return _trained(
        backend, trainers.UnigramTrainer, 120, unk_token="<unk>", initial_alphabet=alphabet
    )
