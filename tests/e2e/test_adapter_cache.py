"""The prompt cache knows an adapter by its content, whatever its name and whether or not it stayed in memory."""

import json
import shutil

import pytest
from safetensors.torch import load_file, save_file

import reference
import tiny
from harness import cached

PROMPT = tiny.token_ids(100)
# A model with recurrent layers goes on only from a snapshot, which it leaves at the end of a turn.
LONGER = PROMPT + tiny.token_ids(20, 1)

pages_and_snapshots = pytest.mark.parametrize("family", ["llama3", "qwen3.5"])


def read(server, prompt, name):
    return server.complete(prompt, 1, model=name)


def upload(server, name, folder):
    assert server.send_adapter(name, folder).status_code == 200


@pages_and_snapshots
def test_twelve_adapters_in_rotation_hit_the_cache(serve, model_of, tmp_path, family):
    server = serve(model_of(family), "--parallel", 12)  # Each place adds two snapshots, and each turn leaves one.
    names = [f"adapter-{seed}" for seed in range(12)]
    for seed, name in enumerate(names):
        reference.with_lora(model_of(family), tmp_path / name, seed)
        upload(server, name, tmp_path / name)

    assert [cached(read(server, PROMPT, name)) for name in names] == [0] * 12
    second = [read(server, LONGER, name) for name in names]
    assert [cached(reply) for reply in second] == [len(PROMPT)] * 12
    for name, reply in zip(names, second, strict=True):
        fresh = server.complete(LONGER, 1, model=name, cache_prompt=False)
        wanted = fresh["choices"][0]["logprobs"]["token_logprobs"]
        assert reply["choices"][0]["logprobs"]["token_logprobs"] == pytest.approx(wanted, abs=1e-2)


@pages_and_snapshots
def test_the_same_weights_under_two_names_share(serve, model_of, tmp_path, family):
    reference.with_lora(model_of(family), tmp_path / "adapter")
    server = serve(model_of(family), "--lora", f"flag={tmp_path / 'adapter'}")
    upload(server, "uploaded", tmp_path / "adapter")
    assert cached(read(server, PROMPT, "flag")) == 0
    assert cached(read(server, LONGER, "uploaded")) == len(PROMPT)


def change_the_last_value(folder):
    tensors = load_file(folder / "adapter_model.safetensors")
    tensors[max(name for name in tensors if "down_proj.lora_B" in name)][-1, -1] += 1e-3
    save_file(tensors, folder / "adapter_model.safetensors")


def change_alpha(folder):
    config = json.loads((folder / "adapter_config.json").read_text())
    (folder / "adapter_config.json").write_text(json.dumps(config | {"lora_alpha": 17}))


def change_the_projection(folder):
    tensors = load_file(folder / "adapter_model.safetensors")
    moved = {name.replace("gate_proj", "up_proj"): values for name, values in tensors.items()}
    save_file(moved, folder / "adapter_model.safetensors")


@pages_and_snapshots
@pytest.mark.parametrize("change", [change_the_last_value, change_alpha, change_the_projection])
def test_other_weights_under_a_reused_name_do_not_share(serve, model_of, tmp_path, family, change):
    reference.with_lora(model_of(family), tmp_path / "old", target_modules=["gate_proj", "down_proj"])
    change(shutil.copytree(tmp_path / "old", tmp_path / "new"))
    server = serve(model_of(family))
    upload(server, "mine", tmp_path / "old")
    read(server, PROMPT, "mine")
    assert server.http.delete("/v1/adapters/mine").status_code == 200
    upload(server, "mine", tmp_path / "new")
    assert cached(read(server, LONGER, "mine")) == 0
