"""Small random ``transformers`` models of each architecture."""

import random

import tokenizers
import torch
import transformers

from pytest_rukh._models.language.base import Request
from pytest_rukh._suite.sampling import Sampling

GREEDY = Sampling()
CHATML = (
    "{% for m in messages %}[{{ m.role }}]{{ m.content }}{% endfor %}"
    "{% if add_generation_prompt %}[assistant]{% endif %}"
)
SIZES = {"vocab_size": 100, "hidden_size": 32, "num_hidden_layers": 2, "initializer_range": 0.3}
SIZES |= {"eos_token_id": 0, "bos_token_id": 0, "pad_token_id": 0}
HEADS = {"num_attention_heads": 2, "num_key_value_heads": 2, "intermediate_size": 32}
MAMBA = {"mamba_n_heads": 4, "mamba_d_head": 16, "mamba_d_state": 8, "mamba_chunk_size": 8}
LINEAR = {"linear_key_head_dim": 8, "linear_value_head_dim": 8, "head_dim": 16}
LINEAR |= {"linear_num_key_heads": 2, "linear_num_value_heads": 2}
ARCHITECTURES = {
    "llama": HEADS,
    "gemma3_text": HEADS | {"head_dim": 16, "sliding_window": 6},
    "qwen3_5_text": HEADS | LINEAR | {"layer_types": ["linear_attention", "full_attention"]},
    "lfm2": HEADS | {"layer_types": ["conv", "full_attention"]},
    "granitemoehybrid": HEADS | MAMBA | {"layer_types": ["mamba", "attention"]},
    "falcon_h1": HEADS | MAMBA | {"mamba_d_ssm": 64},
    "mamba": {"state_size": 8},
    "mamba2": {"state_size": 8, "num_heads": 4, "head_dim": 16, "n_groups": 1, "chunk_size": 8},
    "rwkv": {},
    "openai-gpt": {"n_head": 2},  # it has no cache at all
}


def letters(chat_template=CHATML, alphabet=None, unknown="<unk>"):
    """A tokenizer with a token for each character."""
    alphabet = alphabet or ["\n", *map(chr, range(32, 127))]
    vocabulary = {token: n for n, token in enumerate(["<end>", "<unk>", *alphabet])}
    inner = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, [], unk_token=unknown))
    inner.decoder = tokenizers.decoders.Fuse()
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=inner, eos_token="<end>", chat_template=chat_template
    )


def tiny(architecture="llama", **more):
    torch.set_num_threads(1)  # as in a run; more only spin while other tests hold the cores
    torch.manual_seed(0)
    sizes = SIZES | ARCHITECTURES.get(architecture, {}) | more
    config = transformers.AutoConfig.for_model(architecture, **sizes)
    return transformers.AutoModelForCausalLM.from_config(config).eval()


def request(prompt, **more):
    return Request(prompt, random.Random(0), **more)


@torch.no_grad()
def plain_log_probs(model, tokens):
    return model(torch.tensor([tokens])).logits[0].log_softmax(-1)
