"""A tiny model of each family, as changes to tiny.write_model's shape."""

import transformers

import reference
import tiny

LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 500000.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
YARN = {"rope_type": "yarn", "rope_theta": 1e6, "factor": 4.0, "original_max_position_embeddings": 1024}
UNEVEN = {"hidden_size": 96, "num_attention_heads": 6, "num_key_value_heads": 2, "head_dim": 32}
FAMILIES = {
    "llama3": UNEVEN | {"rope_parameters": LLAMA3_ROPE},
    "mistral": UNEVEN | {"model_type": "mistral", "sliding_window": None},
    "qwen2": {"model_type": "qwen2", "hidden_size": 160, "num_attention_heads": 5, "num_key_value_heads": 1},
    "qwen3": UNEVEN | {"model_type": "qwen3", "rope_parameters": YARN, "tie_word_embeddings": True},
    "qwen3_moe": UNEVEN
    | {
        "model_type": "qwen3_moe",
        "num_experts": 16,
        "num_experts_per_tok": 3,
        "moe_intermediate_size": 64,
        "norm_topk_prob": True,
    },
    "qwen3.5": UNEVEN
    | {
        "model_type": "qwen3_5_text",
        "num_hidden_layers": 8,
        "head_dim": 64,
        "linear_num_key_heads": 2,
        "linear_num_value_heads": 16,
        "linear_key_head_dim": 16,
        "linear_value_head_dim": 16,
        "rope_parameters": {
            "rope_type": "default",
            "rope_theta": 1e7,
            "partial_rotary_factor": 0.5,
            "mrope_section": [6, 5, 5],
            "mrope_interleaved": True,
        },
    },
    "gemma3": UNEVEN
    | {
        "model_type": "gemma3_text",
        "num_hidden_layers": 7,
        "sliding_window": 50,
        "query_pre_attn_scalar": 32,
        "pad_token_id": None,
        "rope_parameters": {
            "full_attention": {"rope_type": "linear", "factor": 8.0, "rope_theta": 1e6},
            "sliding_attention": {"rope_type": "default", "rope_theta": 1e4},
        },
    },
}
# What a folder can say, and GGUF cannot.
VARIANTS = {
    "mistral with a window": FAMILIES["mistral"] | {"sliding_window": 77},
    "gemma3 with its own scale": FAMILIES["gemma3"] | {"query_pre_attn_scalar": 50, "sliding_window": 7},
    "experts whose weights do not sum to one": FAMILIES["qwen3_moe"]
    | {"norm_topk_prob": False, "num_experts": 5, "moe_intermediate_size": 40},
    "delta nets with wide values": FAMILIES["qwen3.5"]
    | {
        "num_hidden_layers": 4,
        "linear_key_head_dim": 32,
        "head_dim": 32,
        "linear_value_head_dim": 48,
        "linear_num_value_heads": 6,
    },
}
TOWERS = {
    "gemma3": (
        "gemma3",
        {
            "hidden_size": 16,
            "intermediate_size": 16,
            "num_hidden_layers": 1,
            "num_attention_heads": 1,
            "image_size": 32,
        },
    ),
    "qwen3.5": ("qwen3_5", {"hidden_size": 16, "intermediate_size": 16, "depth": 1, "num_heads": 1}),
}


def write(folder, name):
    return tiny.write_model(folder, **(FAMILIES | VARIANTS)[name])


def targets_of(name):
    return reference.TARGETS[:4] if (FAMILIES | VARIANTS)[name].get("num_experts") else reference.TARGETS


def add_vision_tower(text_folder, name, folder):
    text = transformers.AutoModelForCausalLM.from_pretrained(text_folder)
    model_type, tower = TOWERS[name]
    config = transformers.AutoConfig.for_model(
        model_type,
        text_config=text.config.to_dict(),
        vision_config=tower,
        tie_word_embeddings=text.config.tie_word_embeddings,
    )
    whole = transformers.AutoModelForImageTextToText.from_config(config)
    whole.model.language_model.load_state_dict(text.model.state_dict())
    whole.lm_head.load_state_dict(text.lm_head.state_dict())
    whole.save_pretrained(folder)
    tiny.write_tokenizer(folder)
    return folder
