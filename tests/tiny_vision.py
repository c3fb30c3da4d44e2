"""Tiny vision-language models with random weights, each with its family's real processor."""

import sys
from importlib import import_module

import tiny
import torch
import transformers
from transformers import AutoConfig, AutoModelForImageTextToText

from pagella.models.local.loading import without_video

_TEXT = {
    "vocab_size": 500,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "max_position_embeddings": 2048,
    "initializer_range": 0.2,
    "bos_token_id": 0,
    "eos_token_id": 1,
    "pad_token_id": 2,
}
_VISION = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 1}
_VISION |= {"num_attention_heads": 2, "patch_size": 8, "image_size": 32, "initializer_range": 0.2}


def _chat(picture):
    """As SmolVLM's first template did, it drops a turn that is not a list of parts."""
    return (
        "{{ bos_token }}{% for m in messages %}<|turn|>{{ m.role }}\n{% for part in m.content %}"
        f"{{% if part.type == 'image' %}}{picture}{{% else %}}{{{{ part.text }}}}{{% endif %}}"
        "{% endfor %}</s>\n{% endfor %}{% if add_generation_prompt %}<|turn|>assistant\n{% endif %}"
    )


def _tokenizer(picture, others=(), **named):
    tokenizer = tiny.tokenizer(chat_template=_chat(picture), extra_special_tokens=named)
    tokenizer.add_tokens(list(others), special_tokens=True)
    return tokenizer, tokenizer.convert_tokens_to_ids


def _smolvlm():
    tiles = [f"<row_{row}_col_{column}>" for row in (1, 2) for column in (1, 2)]
    tokenizer, number = _tokenizer("<image>", ["<image>", "<global-img>", *tiles])
    sizes = {"size": {"longest_edge": 64}, "max_image_size": {"longest_edge": 32}}
    images = transformers.Idefics3ImageProcessorPil(**sizes)
    processor = transformers.Idefics3Processor(images, tokenizer, image_seq_len=4)
    settings = {"image_token_id": number("<image>"), "scale_factor": 2, "pad_token_id": 2}
    text = _TEXT | {"model_type": "llama"}
    return AutoConfig.for_model(
        "idefics3", text_config=text, vision_config=_VISION, **settings
    ), processor


def _gemma3():
    named = {"boi_token": "<boi>", "eoi_token": "<eoi>", "image_token": "<soft>"}
    tokenizer, number = _tokenizer("<boi>", **named)
    images = transformers.Gemma3ImageProcessorPil(size={"height": 32, "width": 32})
    settings = {f"{name}_index": number(token) for name, token in named.items()}
    text = _TEXT | {"sliding_window": 16, "layer_types": ["sliding_attention", "full_attention"]}
    config = AutoConfig.for_model(
        "gemma3", text_config=text, vision_config=_VISION, mm_tokens_per_image=4, **settings
    )
    return config, transformers.Gemma3Processor(images, tokenizer, image_seq_length=4)


def _qwen(model_type, processor, **vision):
    names = {"vision_start": "vision_start", "image": "image_pad", "vision_end": "vision_end"}
    tokens = {name: f"<|{token}|>" for name, token in names.items()}
    tokenizer, number = _tokenizer("".join(tokens.values()), [*tokens.values(), "<|video_pad|>"])
    settings = {f"{name}_token_id": number(token) for name, token in tokens.items()}
    rope = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [1, 1, 2]}
    sizes = {"hidden_size": 32, "intermediate_size": 48, "out_hidden_size": 32, "patch_size": 8}
    config = AutoConfig.for_model(
        model_type,
        text_config=_TEXT | {"rope_parameters": rope},
        vision_config=sizes | {"depth": 1, "num_heads": 2, "initializer_range": 0.2} | vision,
        video_token_id=number("<|video_pad|>"),
        **settings,
    )
    size = {"shortest_edge": 32 * 32, "longest_edge": 64 * 64}
    images = transformers.Qwen2VLImageProcessorPil(patch_size=8, size=size)
    return config, without_video(processor)(images, tokenizer)


def _mistral3():
    tokenizer, number = _tokenizer("[IMG]", ["[IMG]", "[IMG_BREAK]", "[IMG_END]"])
    patch = {"height": 16, "width": 16}
    images = transformers.PixtralImageProcessorPil(size={"longest_edge": 64}, patch_size=patch)
    config = AutoConfig.for_model(
        "mistral3",
        text_config=_TEXT | {"model_type": "mistral"},
        vision_config=_VISION | {"model_type": "pixtral", "image_size": 64, "head_dim": 16},
        image_token_index=number("[IMG]"),
    )
    # Its module takes one function from another that needs torchvision, and Pillow's has it too.
    name = "transformers.models.pixtral.image_processing_pixtral"
    sys.modules.setdefault(name, import_module(name.replace("processing", "processing_pil")))
    processor_class = import_module(
        "transformers.models.pixtral.processing_pixtral"
    ).PixtralProcessor
    return config, processor_class(images, tokenizer, 8, spatial_merge_size=2)


# name: (its configuration and processor, the path that its pictures must take)
FAMILIES = {
    "smolvlm": (_smolvlm, "tree"),
    "mistral3": (_mistral3, "tree"),
    "gemma3": (_gemma3, "plain"),
    "qwen2.5-vl": (
        lambda: _qwen("qwen2_5_vl", transformers.Qwen2_5_VLProcessor, fullatt_block_indexes=[0]),
        "plain",
    ),
    "qwen3-vl": (
        lambda: _qwen("qwen3_vl", transformers.Qwen3VLProcessor, deepstack_visual_indexes=[0]),
        "plain",
    ),
}


def build(family):
    """A model and its processor."""
    config, processor = FAMILIES[family][0]()
    processor.chat_template = processor.tokenizer.chat_template
    torch.manual_seed(0)
    model = AutoModelForImageTextToText.from_config(config).eval()
    for name, weight in model.named_parameters():
        if "projector" in name or "connector" in name or "merger" in name:
            torch.nn.init.normal_(weight, std=0.3)  # Gemma's starts at 0, and would show nothing
    return model.to(tiny.DEVICE), processor


@torch.no_grad()
def logprob(model, processor, prompt, images, continuation, **options):
    """The oracle: one pass of transformers, on what the processor makes of the whole text."""
    before, whole = (
        processor(text=[text], images=[images] if images else None, return_tensors="pt", **options)
        for text in (prompt.rstrip(), prompt + continuation)
    )
    start, tokens = before.input_ids.shape[1], whole.input_ids[0].tolist()
    logprobs = model(**whole.to(model.device)).logits[0].log_softmax(-1)
    return sum(
        logprobs[position - 1, tokens[position]].item() for position in range(start, len(tokens))
    )
