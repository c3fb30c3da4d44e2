"""Save a model of a real one's shape with random weights, to benchmark where none can be fetched.

python benchmarks/random_model.py llama-8b FOLDER --tokenizer HuggingFaceTB/SmolLM2-135M-Instruct
"""

import argparse

import torch
import transformers

from pagella.models.local.hardware import choose_device

# name: (model type, layers, width, inner width, heads, heads of keys, vocabulary, the rest)
SHAPES = {
    "llama-8b": ("llama", 32, 4096, 14336, 32, 8, 128_256, {}),
    "qwen2-7b": ("qwen2", 28, 3584, 18944, 28, 4, 152_064, {}),
    "gemma3-4b": ("gemma3_text", 34, 2560, 10240, 8, 4, 262_208, {"sliding_window": 1024}),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", choices=[*SHAPES, "bert"])
    parser.add_argument("folder")
    parser.add_argument("--tokenizer", required=True)
    arguments = parser.parse_args()

    tokenizer = transformers.AutoTokenizer.from_pretrained(arguments.tokenizer)
    torch.manual_seed(0)
    with choose_device("auto"):
        if arguments.shape == "bert":
            config = transformers.BertConfig(vocab_size=len(tokenizer))
            module = transformers.AutoModelForMaskedLM.from_config(config)
        else:
            model_type, layers, width, inner, heads, keys, vocabulary, rest = SHAPES[
                arguments.shape
            ]
            config = transformers.AutoConfig.for_model(
                model_type,
                num_hidden_layers=layers,
                hidden_size=width,
                intermediate_size=inner,
                num_attention_heads=heads,
                num_key_value_heads=keys,
                vocab_size=vocabulary,
                max_position_embeddings=8192,
                eos_token_id=tokenizer.eos_token_id,
                **rest,
            )
            module = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    module.save_pretrained(arguments.folder)
    tokenizer.save_pretrained(arguments.folder)


if __name__ == "__main__":
    main()
