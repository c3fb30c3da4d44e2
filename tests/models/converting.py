"""A Llama as a GGUF file. PyPI's gguf has no converter."""

import json

import gguf
from sentencepiece import SentencePieceProcessor


def write_gguf(path, model, tokenizer, splitting="gpt-2", half=False, **options):
    """`splitting` is llama.cpp's name for the tokenizer's rules of splitting a text."""
    config = model.config
    writer = gguf.GGUFWriter(path, "llama", **options)
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16 if half else gguf.LlamaFileType.ALL_F32)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    if isinstance(tokenizer, SentencePieceProcessor):
        _add_pieces(writer, tokenizer)
    else:
        _add_vocabulary(writer, tokenizer, config.vocab_size, splitting)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    heads = {"q_proj": config.num_attention_heads, "k_proj": config.num_key_value_heads}
    for name, parameter in model.named_parameters():
        weight = parameter.detach().float().cpu().numpy()
        if count := heads.get(name.split(".")[-2]):
            # llama.cpp rotates neighbouring dimensions, and transformers the halves of a head.
            halves = weight.reshape(count, 2, -1, weight.shape[1])
            weight = halves.swapaxes(1, 2).reshape(weight.shape)
        weight = weight.astype("float16") if half and weight.ndim > 1 else weight
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), weight)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def _add_pieces(writer, pieces):
    def token_type(number):
        tests = {"UNKNOWN": pieces.is_unknown, "CONTROL": pieces.is_control, "BYTE": pieces.is_byte}
        return gguf.TokenType[next((name for name in tests if tests[name](number)), "NORMAL")]

    numbers = range(pieces.vocab_size())
    writer.add_tokenizer_model("llama")
    writer.add_token_list(list(map(pieces.id_to_piece, numbers)))
    writer.add_token_scores(list(map(pieces.get_score, numbers)))
    writer.add_token_types(list(map(token_type, numbers)))


def _add_vocabulary(writer, tokenizer, size, splitting):
    stored = json.loads(tokenizer.backend_tokenizer.to_str())
    tokens = {number: token for token, number in tokenizer.get_vocab().items()}
    types = dict.fromkeys(tokens, gguf.TokenType.NORMAL)
    for added in stored["added_tokens"]:
        special = added["special"]
        types[added["id"]] = gguf.TokenType.CONTROL if special else gguf.TokenType.USER_DEFINED
    writer.add_tokenizer_model("gpt2")
    if splitting:
        writer.add_tokenizer_pre(splitting)
    writer.add_token_list([tokens.get(number, f"[PAD{number}]") for number in range(size)])
    writer.add_token_types([types.get(number, gguf.TokenType.UNUSED) for number in range(size)])
    writer.add_token_merges([" ".join(pair) for pair in stored["model"]["merges"]])
    writer.add_bos_token_id(tokenizer.bos_token_id)
    writer.add_eos_token_id(tokenizer.eos_token_id)
    writer.add_add_bos_token(tokenizer("a").input_ids[0] == tokenizer.bos_token_id)
    if tokenizer.chat_template:
        writer.add_chat_template(tokenizer.chat_template)
