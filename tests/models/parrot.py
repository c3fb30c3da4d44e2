"""A real model whose weights make it write one text, whichever engine runs it."""

from itertools import pairwise

import tiny
import torch


def ended_by(ending, is_token=True):
    """A tokenizer whose template ends its turns so."""
    tokenizer = tiny.tokenizer(chat_template=tiny.CHAT.replace("</s>", ending))
    if is_token:
        tokenizer.add_tokens([ending], special_tokens=True)
    return tokenizer


@torch.no_grad()
def parrot(tokenizer, text):
    """After a line break it writes the text, whose tokens must all differ."""
    tokens = tokenizer.encode("\n" + text, add_special_tokens=False)
    assert len(set(tokens)) == len(tokens)
    model = tiny.causal(vocab_size=len(tokenizer))
    for layer in model.model.layers:  # each token then depends on the one before it alone
        layer.self_attn.o_proj.weight.zero_()
        layer.mlp.down_proj.weight.zero_()
    model.lm_head.weight.zero_()
    for index, (token, following) in enumerate(pairwise(tokens)):
        model.model.embed_tokens.weight[token] = torch.eye(model.config.hidden_size)[index]
        model.lm_head.weight[following, index] = 10
    return model
