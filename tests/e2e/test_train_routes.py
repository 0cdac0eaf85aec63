"""/train, as the client of CambrianTech's llama.cpp fork uses it."""

import pytest

import tiny
from harness import refusal, wait_for

EXAMPLES = [{"prompt": tiny.words(5, i), "completion": tiny.words(9, -i)} for i in range(20)]


@pytest.fixture
def server(serve, tiny_model, tmp_path):
    return serve(tiny_model, "--train-dir", tmp_path / "out")


def reach(server, state):
    return wait_for(lambda: (status := server.get("/train"))["state"] == state and status)


def test_train_load_and_unload(server, tmp_path):
    idle = server.get("/train")
    assert (idle["state"], idle["paused"], idle["epochs"], idle["yielded_ms"]) == ("idle", False, [], 0)
    assert server.post("/train", out="a.gguf", examples=EXAMPLES, epochs=2, lr=1e-3, chunk=8, walk_x=1)["ok"]
    done = reach(server, "done")
    assert done.keys() == idle.keys()
    assert (done["examples"], done["batch"], done["batch_max"], done["share_ppm"]) == (20, 18, 18, 250_000)
    assert (done["ignored"], done["adapter"]) == (["chunk", "walk_x"], str(tmp_path / "out" / "a.gguf"))
    assert done["epochs"][1]["train_loss"] < done["epochs"][0]["train_loss"]
    assert done["epochs"][1]["eval_loss"] > 0 < done["eval_trainable_tokens"]

    base = server.answer("ba")
    slot = server.post("/lora-adapters/load", name="a.gguf")["id"]
    assert server.answer("ba") == base != server.answer("ba", lora=[{"id": slot, "scale": 1}])
    assert server.post("/lora-adapters/unload", id=slot) == {"success": True, "retired": False, "id": slot}
    assert server.post("/lora-adapters/load", name="a.gguf")["id"] != slot


def test_one_at_a_time_with_pause_and_cancel(server):
    assert "No training" in refusal(server.http.post("/train/cancel"))
    request = {"out": "a.gguf", "text": tiny.words(20_000), "epochs": 1000, "max_slowdown_ppm": 50_000}
    server.post("/train", request)
    assert reach(server, "running")["examples"] > 100
    assert "busy" in refusal(server.http.post("/train", json=request))
    assert "out" in refusal(server.http.post("/train/pause", json={"out": "b.gguf"}))
    assert server.post("/train/pause", out="a.gguf") == {"ok": True, "pause_requested": True, "paused": True}
    assert server.get("/train")["paused"]
    assert not server.post("/train/resume", out="a.gguf")["paused"]
    assert server.post("/train/cancel") == {"ok": True}
    assert server.get("/train")["state"] == "cancelled"


def test_measure(server):
    history = tiny.chat_row(tiny.words(100), "a")["messages"] + tiny.chat_row("b", "c")["messages"]
    examples = [EXAMPLES[0], {"messages": history}, tiny.chat_row(tiny.words(100), "a")]
    middle = server.post("/train/measure", examples=examples, window=64, fit="middle")["examples"]
    assert [each["fit"] for each in middle] == ["kept", "truncated", "skipped"]
    assert middle[1]["tokens_full"] > 65 > middle[1]["tokens_min"] == middle[1]["tokens_trained"]
    assert (
        server.post("/train/measure", examples=examples, window=64, fit="left")["examples"][2]["tokens_trained"] == 65
    )


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"out": "../a.gguf"}, "'out'"),
        ({"out": "a.txt"}, "'out'"),
        ({"share_ppm": 1, "max_slowdown_ppm": 1}, "share_ppm"),
        ({"window": 8}, "longer than the limit"),
        ({"examples": [{"prompt": "a"}]}, "completion"),
        ({"memory_budget_mib": 1, "rank": 64}, "1 MiB"),
    ],
)
def test_a_refusal_starts_nothing(server, change, named):
    assert named in refusal(server.http.post("/train", json={"out": "a.gguf", "examples": EXAMPLES} | change))
    assert (server.get("/train")["state"], server.get("/v1/files")["data"]) == ("idle", [])
