"""The model files that every server in a comparison loads. They are made once, and kept beside the peers."""

import subprocess
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import hf_hub_download

import peers
import to_gguf

HUB_ID = "HuggingFaceTB/SmolLM2-135M-Instruct"
# SmolLM2-1.7B's, which has the same vocabulary.
LARGE_SHAPE = {
    "num_hidden_layers": 24,
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_attention_heads": 32,
    "num_key_value_heads": 32,
    "head_dim": 64,
}


@cache
def folder() -> Path:
    names = ["config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]
    paths = [Path(hf_hub_download(HUB_ID, name)) for name in names]
    return paths[0].parent


def small(quant: str) -> Path:
    """The real model, quantized by llama.cpp as the files that people download are."""
    path = file_named(f"SmolLM2-135M-{quant}")
    if not path.exists():
        if quant == "F32":
            to_gguf.convert(folder(), path, quant)
        else:
            quantize(small("F32"), path, quant)
    return path


def large(quant: str) -> Path:
    path = file_named(f"random-1.7B-{quant}")
    if not path.exists():
        if quant == "Q8_0":
            config = to_gguf.read_settings(folder() / "config.json") | LARGE_SHAPE
            to_gguf.write(path, folder(), config, quant, random_tensors(config))
        else:
            quantize(large("Q8_0"), path, quant)
    return path


def file_named(stem: str) -> Path:
    peers.FOLDER.mkdir(parents=True, exist_ok=True)
    return peers.FOLDER / f"{stem}.gguf"


def quantize(source: Path, out: Path, quant: str) -> None:
    print(f"Making {out}", flush=True)
    partial = out.with_suffix(".partial")
    command = [peers.llama_cpp() / "llama-quantize", "--allow-requantize", source, partial, quant]
    subprocess.run(list(map(str, command)), check=True, capture_output=True)
    partial.replace(out)


def random_tensors(config: to_gguf.Settings) -> Iterator[tuple[str, to_gguf.Floats]]:
    """The embedding outweighs the layers, so the model repeats its last token and its replies are valid text."""
    generator = np.random.default_rng(1)

    def normal(shape: tuple[int, int], deviation: float) -> to_gguf.Floats:
        return generator.normal(0, deviation, shape).astype(np.float32)

    width, inner = config["hidden_size"], config["intermediate_size"]
    shapes = {f"attn_{part}": (width, width) for part in ("q", "k", "v", "output")}
    shapes |= {"ffn_gate": (inner, width), "ffn_up": (inner, width), "ffn_down": (width, inner)}
    layer = {name: normal(shape, 0.002) for name, shape in shapes.items()}
    layer |= {f"{part}_norm": np.ones(width, np.float32) for part in ("attn", "ffn")}
    yield "token_embd.weight", normal((config["vocab_size"], width), 0.1)
    yield "output_norm.weight", np.ones(width, np.float32)
    for index in range(config["num_hidden_layers"]):
        for name, values in layer.items():
            yield f"blk.{index}.{name}.weight", values


def sizes(path: Path) -> tuple[int, int]:
    """The bytes of all weights, and how many weights the layers' matrices hold."""
    tensors = gguf.GGUFReader(path).tensors
    in_layers = [tensor for tensor in tensors if tensor.name.startswith("blk.") and len(tensor.shape) == 2]
    return sum(int(tensor.n_bytes) for tensor in tensors), sum(int(tensor.n_elements) for tensor in in_layers)
