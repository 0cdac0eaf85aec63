"""Adapters that come from PEFT and go back, many at once."""

import json
from concurrent.futures import ThreadPoolExecutor

import gguf
import peft
import pytest
import torch

import reference
import tiny
from harness import JOBS, refusal, wait_for

TOKENS = tiny.token_ids(50)


def agrees(server, wanted, **fields):
    return (torch.tensor(server.score(TOKENS, **fields)) - reference.logprobs(wanted, TOKENS)).abs().max() < 1e-3


@pytest.mark.parametrize("settings", [{}, {"use_rslora": True}, {"target_modules": ["k_proj"], "r": 5}])
def test_from_peft_through_gguf_and_back(serve, giveway, tiny_model, tmp_path, settings):
    model = reference.with_lora(tiny_model, tmp_path / "in", **settings)
    server = serve(tiny_model, "--quant", "f32")
    for command in (
        ["adapters", "load", "first", tmp_path / "in"],
        ["export", "first", "-o", tmp_path / "a.gguf"],
        ["adapters", "load", "second", tmp_path / "a.gguf"],
        ["export", "second", "--format", "peft", "-o", tmp_path / "out"],
    ):
        done = giveway(*command, "--url", server.url)
        assert done.returncode == 0, done.stderr
    assert agrees(server, model, model="first")
    assert agrees(server, peft.PeftModel.from_pretrained(reference.load(tiny_model), tmp_path / "out"), model="first")
    assert not agrees(server, model)

    # GGUF's row h*D + 2*i + j of k is Hugging Face's row h*D + j*D/2 + i.
    stored = {tensor.name: tensor.data for tensor in gguf.GGUFReader(tmp_path / "a.gguf").tensors}
    b = model.base_model.model.model.layers[0].self_attn.k_proj.lora_B.default.weight.detach().numpy()
    assert (stored["blk.0.attn_k.weight.lora_b"][32 + 2 * 3 + 1] == b[32 + 16 + 3]).all()


def test_many_in_one_batch_and_none_shares_a_cache(server, tiny_model, tmp_path):
    names = ["tiny", "a", "b", "c"]
    for seed, name in enumerate(names[1:]):
        reference.with_lora(tiny_model, tmp_path / name, seed, r=4 + 6 * seed)
        assert server.send_adapter(name, tmp_path / name).status_code == 200
    wanted = [server.answer(TOKENS, 200, model=name, cache_prompt=False) for name in names]
    assert len({str(each) for each in wanted}) == 4
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda name: server.answer(TOKENS, 200, model=name), names * 2)) == wanted * 2


def test_a_running_turn_keeps_its_weights(server, tiny_model, tmp_path):
    for seed, name in enumerate("ab"):
        reference.with_lora(tiny_model, tmp_path / name, seed)
        server.send_adapter(name, tmp_path / name)
    old, new = server.answer(TOKENS, 4000, model="a"), server.answer(TOKENS, model="b")
    assert "already" in refusal(server.send_adapter("a", tmp_path / "b"))
    with ThreadPoolExecutor() as pool:
        running = pool.submit(server.answer, TOKENS, 4000, model="a")
        wait_for(lambda: server.get("/v1/status")["turns"])
        assert server.http.delete("/v1/adapters/a").json()["deleted"]
        server.send_adapter("a", tmp_path / "b")
        assert server.answer(TOKENS, model="a") == new
        assert running.result() == old


def test_llama_servers_scales(serve, tiny_model, tmp_path):
    model = reference.with_lora(tiny_model, tmp_path / "a")
    server = serve(tiny_model, "--quant", "f32", "--lora", tmp_path / "a")
    assert server.get("/lora-adapters") == [{"id": 0, "path": str(tmp_path / "a"), "scale": 1}]
    assert agrees(server, model)
    assert agrees(server, reference.load(tiny_model), lora=[])
    server.post("/lora-adapters", [{"id": 0, "scale": 0.5}])
    assert agrees(server, reference.with_lora(tiny_model, tmp_path / "half", lora_alpha=8))


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"use_dora": True}, "DoRA"),
        ({"init_lora_weights": "pissa_niter_4"}, "pissa"),
        ({"modules_to_save": ["lm_head"]}, "modules_to_save"),
    ],
)
def test_other_methods_are_refused_by_name(shared_server, tiny_model, tmp_path, change, named):
    reference.with_lora(tiny_model, tmp_path)
    config = tmp_path / "adapter_config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | change))
    assert named in refusal(shared_server.send_adapter("a", tmp_path))


def test_an_adapter_for_another_base_is_refused(serve, shared_server, tmp_path):
    reference.with_lora(tiny.write_model(tmp_path / "narrow", hidden_size=64), tmp_path / "a")
    assert "another base" in refusal(shared_server.send_adapter("a", tmp_path / "a"))
    twin = serve(tiny.write_model(tmp_path / "twin", seed=1))
    content = twin.export(twin.train(tiny.chat_rows(1))["fine_tuned_model"])
    for sent, cause in ((content, "another base (twin)"), (content[:-100], "cut short")):
        assert cause in refusal(shared_server.http.post("/v1/adapters", data={"name": "a"}, files={"file": sent}))


@pytest.mark.parametrize("settings", [{"r": 513}, {"lora_alpha": 20000}])
def test_a_job_from_an_adapter_past_its_limits_is_refused_at_once(serve, giveway, tiny_model, tmp_path, settings):
    reference.with_lora(tiny_model, tmp_path / "in", target_modules=["k_proj"], **settings)
    server = serve(tiny_model)
    assert giveway("adapters", "load", "large", tmp_path / "in", "--url", server.url).returncode == 0
    job = {"model": "large", "training_file": server.upload(tiny.chat_rows(4))}
    assert "cannot go on from an adapter of rank" in refusal(server.http.post(JOBS, json=job))
    assert server.get(JOBS)["data"] == []
