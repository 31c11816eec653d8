"""Real architectures with a few random weights."""

import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

LLAMA = {"hidden_size": 48, "intermediate_size": 64, "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 12}
SHAPES = {
    "gpt2": {"n_embd": 32, "n_head": 4},
    "opt": {"hidden_size": 32, "ffn_dim": 64, "num_attention_heads": 4, "word_embed_proj_dim": 32, "init_std": 0.2},
    "llama": LLAMA,
    "qwen2": LLAMA,
    "qwen3": LLAMA,
    "mistral": LLAMA | {"sliding_window": 6},
    "gemma2": LLAMA | {"sliding_window": 6},
    "gemma3_text": LLAMA | {"sliding_window": 6, "layer_types": ["sliding_attention", "full_attention"]},
    "gemma3": {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2, "image_size": 28},  # its vision
    "gpt_neox": {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 4},
    "bloom": {"hidden_size": 32, "n_head": 4},
    "mamba": {"hidden_size": 32, "state_size": 4},
}


def tiny(kind, vocabulary=300, seed=0):
    torch.manual_seed(seed)
    common = {"num_hidden_layers": 2, "initializer_range": 0.2, "bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 0}
    if kind == "gemma3":
        text = {"vocab_size": vocabulary, **common, **SHAPES["gemma3_text"]}
        vision = {"num_hidden_layers": 1, **SHAPES[kind]}
        config = AutoConfig.for_model(
            kind, text_config=text, vision_config=vision, eos_token_id=[2, 3], mm_tokens_per_image=4
        )
    else:
        config = AutoConfig.for_model(kind, vocab_size=vocabulary, **common, **SHAPES[kind])
    return AutoModelForCausalLM.from_config(config).eval()


END, END_OF_TURN = 2, 3
TEMPLATE = (
    "<s> {{ strftime_now('w%d') }} w4 w5 w6 w7 w8 w9 {% if enable_thinking is not false %}w10 {% endif %}"
    "{% for turn in messages %}{% if turn.role == 'tool' %}{{ raise_exception('no tools') }}{% endif %}"
    "{{ turn.role }} {{ turn.content }} <turn> {% endfor %}{% if add_generation_prompt %}assistant{% endif %}"
)


def save_chat_model(folder, kind="llama", template=TEMPLATE):
    """Its words are w4 to w39. Its config knows END, and only its template knows END_OF_TURN."""
    words = ["<unk>", "<s>", "</s>", "<turn>", *(f"w{number}" for number in range(4, 40)), "w01", "user", "assistant"]
    tokenizer = Tokenizer(models.WordLevel({word: id for id, word in enumerate(words)}, "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.add_special_tokens(words[1:4])
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, chat_template=template).save_pretrained(folder)
    tiny(kind, len(words)).save_pretrained(folder)
    return folder
