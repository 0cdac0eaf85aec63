"""A model that cannot be served ends with a message that names the file and the cause."""

import json
import shutil
import struct

import pytest


@pytest.fixture
def refused(giveway, tmp_path):
    def run(model, *flags):
        done = giveway("serve", model, "--port", 0, "--state-dir", tmp_path / "state", *flags)
        assert done.returncode == 1, done.stderr
        return done.stderr

    return run


@pytest.fixture
def folder(tiny_model, tmp_path):
    return shutil.copytree(tiny_model, tmp_path / "copy")


def test_a_missing_model(refused, tmp_path):
    assert "nothing.gguf: There is no such file" in refused(tmp_path / "nothing.gguf")


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "model.safetensors"])
def test_a_missing_or_cut_file(refused, folder, name):
    whole = (folder / name).read_bytes()
    for size in (0, 5, len(whole) // 2):
        (folder / name).write_bytes(whole[:size])
        assert name.removesuffix(".json") in refused(folder)
    (folder / name).unlink()
    assert name in refused(folder)


def test_a_cut_gguf(refused, tiny_gguf, tmp_path):
    whole = tiny_gguf.read_bytes()
    for size in (4, 30, 3000, len(whole) // 2, len(whole) - 40):
        (tmp_path / "cut.gguf").write_bytes(whole[:size])
        assert "cut.gguf is cut short" in refused(tmp_path / "cut.gguf")


def test_impossible_sizes(refused, tiny_gguf, folder, tmp_path):
    whole = tiny_gguf.read_bytes()
    for at in (8, 16, 24):
        (tmp_path / "bad.gguf").write_bytes(whole[:at] + struct.pack("<Q", 1 << 60) + whole[at + 8 :])
        assert "bad.gguf is cut short or damaged" in refused(tmp_path / "bad.gguf")
    header = json.dumps({"x": {"dtype": "F32", "shape": [1 << 40, 1 << 40], "data_offsets": [0, 4]}}).encode()
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(header)) + header + bytes(4))
    assert "impossible shape" in refused(folder)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"model_type": "gpt2"}, "'gpt2' is not supported"),
        ({"hidden_act": "gelu"}, "hidden_act"),
        ({"num_hidden_layers": 4}, "model.layers.3.input_layernorm.weight is missing"),
        ({"num_hidden_layers": 2}, "has no place"),
        ({"intermediate_size": 64}, "where the model's settings call for"),
    ],
)
def test_an_unsupported_config(refused, folder, change, cause):
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | change))
    assert cause in refused(folder)


def test_flags_that_cannot_work(refused, tiny_model):
    assert "10%" in refused(tiny_model, "--max-slowdown", "10")
    assert "4096" in refused(tiny_model, "-c", 5000)
    assert "--cache-mib" in refused(tiny_model, "-c", 4096, "--cache-mib", 1)


def test_llama_servers_flags_and_our_variables(serve, tiny_gguf):
    flags = ["-c", 512, "-np", 3, "-t", 1, "-ngl", 99, "-ctk", "f16", "-ctv", "f16", "-fa", "on", "--jinja"]
    status = serve(tiny_gguf, *flags, env={"GIVEWAY_SLICE_MS": 3}).get("/v1/status")
    assert (status["ctx_size"], status["parallel"], status["threads"], status["slices"]["slice_ms"]) == (512, 3, 1, 3)
