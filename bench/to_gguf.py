"""Writes a Hugging Face folder as a GGUF file that llama.cpp, Ollama and Giveway all load."""

import argparse
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open

Floats = NDArray[np.float32]
Settings = dict[str, Any]

ARCHITECTURES = {
    "llama": "llama",
    "mistral": "llama",
    "qwen2": "qwen2",
    "qwen3": "qwen3",
    "qwen3_moe": "qwen3moe",
    "qwen3_5_text": "qwen35",
    "gemma3_text": "gemma3",
}


def convert(folder: Path, out: Path, quant: str) -> None:
    config = read_settings(folder / "config.json")
    if config.get("model_type") not in ARCHITECTURES:
        raise ValueError(f"{folder} holds a {config.get('model_type')} model, which cannot be converted.")
    write(out, folder, config, quant, tensors(folder, config))


def write(out: Path, folder: Path, config: Settings, quant: str, weights: Iterator[tuple[str, Floats]]) -> None:
    """Stores matrices as `quant`, any type that `gguf.quants` writes, or as F16 where its blocks do not fit a row."""
    kind = gguf.GGMLQuantizationType[quant.upper()]
    partial = out.with_name(out.name + ".partial")
    writer = gguf.GGUFWriter(partial, ARCHITECTURES[config["model_type"]])
    writer.add_name(out.stem)
    writer.add_file_type(gguf.LlamaFileType["ALL_F32" if kind.name == "F32" else f"MOSTLY_{kind.name}"])
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    add_shape(writer, config)
    add_tokenizer(writer, folder, config)
    for name, values in weights:
        stored = stored_type(name, values, kind)
        writer.add_tensor(name, gguf.quants.quantize(values, stored), raw_dtype=stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    partial.replace(out)


def read_settings(path: Path) -> Settings:
    return dict(json.loads(path.read_text(encoding="utf-8")))


def head_size(config: Settings) -> int:
    return int(config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"])


def rope_settings(config: Settings) -> Settings:
    """transformers 5 keeps under `rope_parameters` what was `rope_theta` and `rope_scaling` before."""
    given: Settings = config.get("rope_parameters") or {}
    return {
        "rope_theta": config.get("rope_theta", 10000.0),
        **(config.get("rope_scaling") or {}),
        **given.get("full_attention", given),
    }


def add_shape(writer: gguf.GGUFWriter, config: Settings) -> None:
    writer.add_vocab_size(config["vocab_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config.get("num_key_value_heads") or config["num_attention_heads"])
    writer.add_key_length(head_size(config))
    writer.add_value_length(head_size(config))
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    add_rope(writer, config)
    if config["model_type"] == "gemma3_text":
        writer.add_sliding_window(config["sliding_window"])
    if config["model_type"] == "qwen3_moe":
        writer.add_expert_count(config.get("num_experts") or config["num_local_experts"])
        writer.add_expert_used_count(config["num_experts_per_tok"])
        writer.add_expert_feed_forward_length(config["moe_intermediate_size"])
    if config["model_type"] == "qwen3_5_text":
        writer.add_ssm_conv_kernel(config["linear_conv_kernel_dim"])
        writer.add_ssm_state_size(config["linear_key_head_dim"])
        writer.add_ssm_group_count(config["linear_num_key_heads"])
        writer.add_ssm_time_step_rank(config["linear_num_value_heads"])
        writer.add_ssm_inner_size(config["linear_num_value_heads"] * config["linear_value_head_dim"])
        writer.add_uint32("qwen35.full_attention_interval", config["layer_types"].index("full_attention") + 1)


def add_rope(writer: gguf.GGUFWriter, config: Settings) -> None:
    rope = rope_settings(config)
    rotated = int(head_size(config) * rope.get("partial_rotary_factor", 1))
    writer.add_rope_dimension_count(rotated)
    writer.add_rope_freq_base(rope["rope_theta"])
    if rope.get("rope_type") in ("linear", "yarn"):
        writer.add_rope_scaling_type(gguf.RopeScalingType(rope["rope_type"]))
        writer.add_rope_scaling_factor(rope["factor"])
    if rope.get("rope_type") == "yarn":
        writer.add_rope_scaling_orig_ctx_len(rope["original_max_position_embeddings"])
    if config["model_type"] == "qwen3_5_text":
        writer.add_rope_dimension_sections([*rope["mrope_section"], 0])


def add_tokenizer(writer: gguf.GGUFWriter, folder: Path, config: Settings) -> None:
    tokenizer = read_settings(folder / "tokenizer.json")
    entries = {index: (text, gguf.TokenType.NORMAL) for text, index in tokenizer["model"]["vocab"].items()}
    for added in tokenizer.get("added_tokens", []):
        entries[added["id"]] = (
            added["content"],
            gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED,
        )
    tokens = [entries.get(index, (f"[PAD{index}]", gguf.TokenType.UNUSED)) for index in range(config["vocab_size"])]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(split_pattern_name(tokenizer))
    writer.add_token_list([text for text, _ in tokens])
    writer.add_token_types([kind for _, kind in tokens])
    # The merges, the special tokens and the chat template.
    special = gguf.SpecialVocab(folder, load_merges=True, n_vocab=len(tokens))
    special.add_special_token.setdefault("bos", False)
    special.add_to_gguf(writer, quiet=True)


def split_pattern_name(tokenizer: Settings) -> str:
    """llama.cpp's name for the way that the tokenizer splits text before it merges."""
    splitter = tokenizer.get("pre_tokenizer") or {}
    steps = {step.get("type"): step for step in splitter.get("pretokenizers", [splitter])}
    if steps.keys() == {"ByteLevel"}:
        return "gpt-2"
    if steps.keys() == {"Digits", "ByteLevel"}:
        return "smollm"
    if steps.keys() == {"Split", "ByteLevel"}:
        return "llama-bpe" if r"\p{N}{1,3}" in steps["Split"]["pattern"].get("Regex", "") else "qwen2"
    raise ValueError("tokenizer.json is not a byte-level BPE with a split pattern that llama.cpp has a name for.")


def tensors(folder: Path, config: Settings) -> Iterator[tuple[str, Floats]]:
    architecture = ARCHITECTURES[config["model_type"]]
    known = next(key for key, name in gguf.MODEL_ARCH_NAMES.items() if name == architecture)
    names = gguf.get_tensor_name_map(known, config["num_hidden_layers"])
    if (factors := rope_factors(config)) is not None:
        yield "rope_freqs.weight", factors
    for key, values in stacked_experts(stored_tensors(folder)):
        name = names.get_name(key.replace(".dt_bias", ".dt_proj.bias"), try_suffixes=(".weight", ".bias"))
        if name is None:
            raise ValueError(f"{folder} has a tensor that a {architecture} model does not: {key}.")
        if architecture == "llama" and (".attn_q." in name or ".attn_k." in name):
            values = interleave_halves(values, head_size(config))
        if ".linear_attn." in key:
            values = delta_net_tensor(key, values, config)
        elif architecture in ("gemma3", "qwen35") and key.endswith("norm.weight"):
            values = values + 1
        yield name, values


def stored_tensors(folder: Path) -> Iterator[tuple[str, Floats]]:
    for shard in sorted(folder.glob("model*.safetensors")):
        with safe_open(shard, framework="pt") as file:
            for key in sorted(file.keys()):
                yield key, file.get_tensor(key).float().numpy()


def stacked_experts(weights: Iterator[tuple[str, Floats]]) -> Iterator[tuple[str, Floats]]:
    experts: dict[str, dict[int, Floats]] = {}
    for key, values in weights:
        if found := re.fullmatch(r"(.*\.experts)\.(\d+)(\..*)", key):
            experts.setdefault(found[1] + found[3], {})[int(found[2])] = values
        else:
            yield key, values
    for key, each in experts.items():
        yield key, np.stack([each[index] for index in sorted(each)])


def delta_net_tensor(key: str, values: Floats, config: Settings) -> Floats:
    """transformers keeps the value heads of a key head together, and llama.cpp deals them out in turn."""
    if ".norm." in key:
        return values
    values = -np.exp(values) if key.endswith("A_log") else values.squeeze()
    heads, keys = config["linear_num_value_heads"], config["linear_num_key_heads"]
    axis = 1 if "out_proj" in key else 0
    size = 1 if values.shape[axis] == heads else config["linear_value_head_dim"]
    first = values.shape[axis] - heads * size
    dealt = np.arange(heads * size).reshape(keys, -1, size).swapaxes(0, 1).ravel()
    return np.ascontiguousarray(values.take(np.r_[:first, first + dealt], axis))


def interleave_halves(values: Floats, head: int) -> Floats:
    """transformers rotates row i of a head with row i + head / 2, and llama.cpp rotates neighbours."""
    return values.reshape(-1, 2, head // 2, *values.shape[1:]).swapaxes(1, 2).reshape(values.shape)


def rope_factors(config: Settings) -> Floats | None:
    """What each rotary frequency is divided by, where the file keeps that as a tensor."""
    rope = rope_settings(config)
    kind = rope.get("rope_type", rope.get("type", "default"))
    if kind in ("default", "linear", "yarn"):
        return None
    if kind != "llama3":
        raise ValueError(f"RoPE scaling of type {kind} cannot be converted.")
    head = head_size(config)
    wavelengths = 2 * np.pi * rope["rope_theta"] ** (np.arange(0, head, 2) / head)
    turns = rope["original_max_position_embeddings"] / wavelengths
    kept = np.interp(turns, [rope["low_freq_factor"], rope["high_freq_factor"]], [0, 1])
    return np.asarray(1 / (kept + (1 - kept) / rope["factor"]), dtype=np.float32)


def stored_type(name: str, values: Floats, wanted: gguf.GGMLQuantizationType) -> gguf.GGMLQuantizationType:
    if values.ndim == 1 or "conv1d" in name or "ffn_gate_inp" in name:
        return gguf.GGMLQuantizationType.F32
    block, _ = gguf.GGML_QUANT_SIZES[wanted]
    return wanted if values.shape[-1] % block == 0 else gguf.GGMLQuantizationType.F16


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--quant", default="q8_0")
    args = parser.parse_args()
    convert(args.folder, args.out, args.quant)


if __name__ == "__main__":
    main()
