"""Tiny models with random weights, and tokenizers trained on the spot."""

import os
from functools import cache

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForMaskedLM,
    AutoModelForSeq2SeqLM,
)

CORPUS = [
    "TESTO: DOMANDA: RISPOSTA: Risposta: A B C D E vero falso Ragioniamo passo passo",
    "Questa frase è ironica normale offensiva positiva negativa",
    "Il gatto dorme sul divano e il cane corre nel prato con la palla rossa.",
] * 20
CHAT = (
    "{{ bos_token }}{% for m in messages %}<|turn|>{{ m.role }}\n{{ m.content }}</s>\n{% endfor %}"
    "{% if add_generation_prompt %}<|turn|>assistant\n{% endif %}"
)
VOCABULARY = 400
DEVICE = os.environ.get("PAGELLA_TEST_DEVICE", "cpu")

_SIZES = {
    "vocab_size": VOCABULARY,
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": 2048,
    # Large weights make every position and every key matter, so that a wrong mask shows.
    "initializer_range": 0.2,
    "bos_token_id": 0,
    "eos_token_id": 1,
    "pad_token_id": None,
}
_LLAMA = {"intermediate_size": 48, "num_key_value_heads": 2, "head_dim": 8}
_MIXED = {"sliding_window": 4, "layer_types": ["sliding_attention", "full_attention"]}
_LINEAR = {"layer_types": ["linear_attention", "full_attention"]}
_LINEAR |= {f"linear_{name}": 4 for name in ("key_head_dim", "value_head_dim")}
_LINEAR |= {f"linear_{name}": 2 for name in ("num_key_heads", "num_value_heads")}
_CHUNKED = {"attention_chunk_size": 8, "no_rope_layers": [1, 0]}
_CHUNKED |= {"intermediate_size_mlp": 48, "num_local_experts": 2}
_LONG_ROPE = {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [3.0] * 4}

# name: (model type, configuration, the path it must take)
FAMILIES = {
    "llama": ("llama", _LLAMA, "tree"),
    "gpt2": ("gpt2", {}, "tree"),
    "neox": ("gpt_neox", {"intermediate_size": 48}, "tree"),
    "opt": ("opt", {"ffn_dim": 48, "word_embed_proj_dim": 32, "init_std": 0.2}, "tree"),
    "qwen2": ("qwen2", _LLAMA | _MIXED | {"use_sliding_window": True}, "tree"),
    "qwen3": ("qwen3", _LLAMA, "tree"),
    "mistral": ("mistral", _LLAMA | {"sliding_window": 4}, "tree"),
    "mixtral": ("mixtral", _LLAMA | {"num_local_experts": 3}, "tree"),
    "gemma2": (
        "gemma2",
        _LLAMA | _MIXED | {"attn_logit_softcapping": 0.5, "final_logit_softcapping": 3.0},
        "tree",
    ),
    "gemma3": ("gemma3_text", _LLAMA | _MIXED, "tree"),
    "stray window": ("llama", _LLAMA | {"sliding_window": 20}, "tree"),
    "long rope": (
        "phi3",
        _LLAMA | {"original_max_position_embeddings": 20, "rope_parameters": _LONG_ROPE},
        "tree",
    ),
    "dynamic rope": (
        "llama",
        _LLAMA
        | {
            "max_position_embeddings": 20,
            "rope_parameters": {"rope_type": "dynamic", "factor": 4.0},
        },
        "tree",
    ),
    "sinks": ("gpt_oss", _LLAMA | _MIXED | {"num_local_experts": 4}, "cached"),
    "llama4": ("llama4_text", _LLAMA | _CHUNKED, "cached"),
    "bloom": ("bloom", {}, "cached"),
    "neo": (
        "gpt_neo",
        {"attention_types": [[["global", "local"], 1]], "window_size": 4},
        "cached",
    ),
    "lfm2": ("lfm2", _LLAMA | {"layer_types": ["conv", "full_attention"]}, "cached"),
    "qwen3.5": ("qwen3_5_text", _LLAMA | _LINEAR, "cached"),
    "mamba": ("mamba", {"state_size": 4}, "plain"),
}


def causal(family="llama", seed=0, **changes):
    model_type, settings, _ = FAMILIES[family]
    torch.manual_seed(seed)
    config = AutoConfig.for_model(model_type, **copy_of(_SIZES | settings | changes))
    return AutoModelForCausalLM.from_config(config).eval().to(DEVICE)


def copy_of(settings):
    return {name: dict(v) if isinstance(v, dict) else v for name, v in settings.items()}


@cache
def _trained():
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY,
        special_tokens=["<s>", "</s>", "<|turn|>", "<mask>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    backend.train_from_iterator(CORPUS, trainer)
    return backend.to_str()


def tokenizer(wrap="<s> $A", chat_template=CHAT, **names):
    """Byte-level BPE with no pad token. `wrap` says which special tokens it adds."""
    backend = Tokenizer.from_str(_trained())
    backend.post_processor = processors.TemplateProcessing(
        single=wrap, special_tokens=[("<s>", 0), ("</s>", 1)]
    )
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend,
        chat_template=chat_template,
        **{"bos_token": "<s>", "eos_token": "</s>"} | names,
    )


def masked(model_type="bert", seed=0, **changes):
    """A model and its tokenizer."""
    torch.manual_seed(seed)
    sizes = _SIZES | {"intermediate_size": 48, "pad_token_id": 2} | changes
    model = AutoModelForMaskedLM.from_config(AutoConfig.for_model(model_type, **sizes)).eval()
    vocabulary = tokenizer("<s> $A </s>", None, mask_token="<mask>", pad_token="<|turn|>")
    return model.to(DEVICE), vocabulary


def encoder_decoder(model_type="t5", seed=0):
    """A model and its tokenizer."""
    torch.manual_seed(seed)
    sizes = {"vocab_size": VOCABULARY, "d_model": 32, "eos_token_id": 1, "pad_token_id": 2}
    if model_type == "bart":
        settings = {"init_std": 0.2, "decoder_start_token_id": 1, "forced_eos_token_id": None}
        for side in ("encoder", "decoder"):
            settings |= {f"{side}_layers": 2, f"{side}_attention_heads": 4, f"{side}_ffn_dim": 48}
    else:
        settings = {
            "d_kv": 8,
            "d_ff": 48,
            "num_layers": 2,
            "num_heads": 4,
            "decoder_start_token_id": 2,
        }
    model = AutoModelForSeq2SeqLM.from_config(AutoConfig.for_model(model_type, **sizes, **settings))
    return model.eval().to(DEVICE), tokenizer("$A </s>", None, pad_token="<|turn|>")


def save(folder, model, vocabulary=None):
    model.save_pretrained(folder)
    (vocabulary or tokenizer()).save_pretrained(folder)
    return str(folder)


def batch(*rows):
    return torch.tensor(rows, device=DEVICE)


@torch.no_grad()
def logprob(model, context, continuation):
    """The oracle: one unpadded forward pass of the model as transformers runs it."""
    model(batch([0]))  # dynamic RoPE forgets the last long sequence
    tokens = batch([*context, *continuation][:-1])
    logprobs = model(tokens).logits[0, len(context) - 1 :].log_softmax(-1)
    return sum(logprobs[position, token].item() for position, token in enumerate(continuation))
