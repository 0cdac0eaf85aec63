"""Stable names, the gate, evaluation and the rule, on a tiny model."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import reference
import tiny
from harness import JOBS, jsonl, refusal, wait_for

PROMPT = tiny.token_ids(20)


def same_answer(count, seed=0, answer="bado kemi lasu"):
    return [tiny.chat_row(tiny.words(6, seed + i), answer) for i in range(count)]


def gate_event(server, job):
    (event,) = [
        each for each in server.get(f"{JOBS}/{job['id']}/events", limit=999)["data"] if "passed" in each["data"]
    ]
    assert event["data"] == job["giveway"]["gate"]
    return event


def test_promotion_and_rollback(serve, tiny_model, tmp_path, giveway):
    server = serve(tiny_model, "--state-dir", tmp_path / "state", "--alias", "gpt-*=mine")
    answers = [server.answer(PROMPT)]
    for seed, name in enumerate("abc"):
        reference.with_lora(tiny_model, tmp_path / name, seed)
        server.send_adapter(name, tmp_path / name)
        assert server.post(f"/v1/adapters/{name}/promote", to="mine")["target"] == name
        answers.append(server.answer(PROMPT, model="mine"))
        assert answers[-1] == server.answer(PROMPT, model=name) == server.answer(PROMPT, model="gpt-4") != answers[-2]
    assert "mine" in [each.id for each in server.openai.models.list()]
    assert server.export("mine") == server.export("c")

    assert "'mine' points to" in refusal(server.http.delete("/v1/adapters/c"))
    assert "'mine' points to" in refusal(server.http.delete("/v1/models/c"))
    assert "of its own" in refusal(server.http.post("/v1/adapters/a/promote", json={"to": "b"}))
    assert "already" in refusal(server.send_adapter("mine", tmp_path / "a"))
    body = {"training_file": server.upload(same_answer(1)), "suffix": "mine"}
    assert "stable name" in refusal(server.http.post(JOBS, json=body))
    refusal(server.http.post("/v1/adapters/absent/promote", json={"to": "mine"}), 404)
    refusal(server.http.post("/v1/adapters/a/rollback"), 404)
    assert server.http.delete("/v1/adapters/b").status_code == 200

    server.kill()
    server = serve(tiny_model, "--state-dir", tmp_path / "state")
    assert server.answer(PROMPT, model="mine") == answers[3]
    assert "mine points to a" in giveway("adapters", "rollback", "mine", "--url", server.url).stdout
    assert server.answer(PROMPT, model="mine") == answers[1]
    assert server.post("/v1/adapters/mine/rollback")["target"] is None
    assert server.answer(PROMPT, model="mine") == answers[0]
    assert "base already" in refusal(server.http.post("/v1/adapters/mine/rollback"))
    assert giveway("adapters", "promote", "c", "mine", "--url", server.url).returncode == 0
    assert "mine points to c" in giveway("adapters", "--url", server.url).stdout
    assert server.http.delete("/v1/adapters/mine").status_code == 200
    assert server.answer(PROMPT, model="c") == answers[3]


def test_a_running_turn_keeps_its_weights(server, tiny_model, tmp_path):
    for seed, name in enumerate("ab"):
        reference.with_lora(tiny_model, tmp_path / name, seed)
        server.send_adapter(name, tmp_path / name)
    server.post("/v1/adapters/a/promote", to="mine")
    wanted = server.answer(PROMPT, 4000, model="a")
    with ThreadPoolExecutor() as pool:
        running = pool.submit(server.answer, PROMPT, 4000, model="mine")
        wait_for(lambda: server.get("/v1/status")["turns"])
        server.post("/v1/adapters/b/promote", to="mine")
        assert not running.done()
        assert running.result() == wanted


def test_the_gate(server):
    def attempt(rows, held_out, **fields):
        files = {"validation_file": server.upload(held_out)} if held_out else {}
        job = server.train(rows, **{"promote_to": "mine", "epochs": 6, "learning_rate": 3e-3} | files | fields)
        return job, gate_event(server, job)["message"]

    held_out = same_answer(4, 100)
    for few in ([], held_out[:3]):
        assert f"too few held-out rows: {len(few)}" in attempt(same_answer(4), few, epochs=1)[1]
    assert server.get("/v1/adapters/mine")["target"] is None

    good, message = attempt(same_answer(8), held_out)
    figures = good["giveway"]["gate"]
    assert message.startswith("Promoted to 'mine'")
    assert figures["held_out"]["loss_current"] == pytest.approx(good["giveway"]["valid_loss_before"])
    assert figures["held_out"]["loss_new"] == pytest.approx(good["giveway"]["valid_loss"])
    assert figures["check"]["rows"] == 24

    other = same_answer(8, answer="zuzu vivi")
    assert "which is no better" in attempt(other, held_out)[1]
    worse, message = attempt(other, same_answer(4, 100, "zuzu vivi"), check_file=server.upload(held_out))
    assert "past the margin of 25%" in message
    assert "no better" not in message
    assert worse["giveway"]["gate"]["against"] == server.get("/v1/adapters/mine")["target"] == good["fine_tuned_model"]

    pairs = [{"prompt": tiny.words(6, i), "chosen": "zuzu vivi", "rejected": "bado kemi lasu"} for i in range(12)]
    assert attempt(pairs[:8], pairs[8:], model="mine", learning_rate=1e-4)[1].startswith("Promoted")


def test_eval_agrees_with_transformers_and_runs_beside_a_job(serve, tiny_model, tiny_tokenizer, tmp_path, giveway):
    server = serve(tiny_model, "--quant", "f32")
    server.train(same_answer(16), epochs=15, learning_rate=5e-3, suffix="new")
    rows = same_answer(5, 100) + tiny.chat_rows(30)
    (tmp_path / "rows.jsonl").write_bytes(jsonl(rows))
    paused = server.start_job(tiny.chat_rows(40), epochs=1000)
    server.wait_job(paused, lambda job: job["giveway"]["step"] > 0)

    for verb in ("pause", "resume"):
        server.post(f"{JOBS}/{paused['id']}/{verb}")
        done = giveway("eval", tmp_path / "rows.jsonl", "tiny", "new", "--json", "--url", server.url)
        base, new = json.loads(done.stdout)["results"]
        with torch.no_grad():
            samples = [reference.sample(tiny_tokenizer, row["messages"]) for row in rows]
            assert base["loss"] == pytest.approx(
                reference.mean_loss(reference.load(tiny_model), samples).item(), rel=1e-4
            )
    answers = [server.chat(row["messages"][0]["content"], model="new") == row["messages"][1]["content"] for row in rows]
    assert base["exact_rows"] == 0 < new["exact_rows"] == sum(answers)
    assert f"{sum(answers)} of 35" in giveway("eval", tmp_path / "rows.jsonl", "new", "--url", server.url).stdout
    assert "no model 'absent'" in giveway("eval", tmp_path / "rows.jsonl", "absent", "--url", server.url).stderr


def test_the_rule(serve, tiny_model, tmp_path):
    def correct(seeds, answer):
        for seed in seeds:
            body = {"messages": [{"role": "user", "content": tiny.words(6, seed)}], "max_tokens": 2, "model": "mine"}
            server.post("/v1/feedback", id=server.post("/v1/chat/completions", body)["id"], correction=answer)

    def finished_round(count):
        wait_for(lambda: len(server.get(JOBS)["data"]) == count)
        job = server.wait_job(server.get(JOBS)["data"][0])
        wait_for(lambda: [each["purpose"] for each in server.get("/v1/files")["data"]] == ["fine-tune-results"] * count)
        return job

    flags = ["--record", "--learn", "mine", "--state-dir", tmp_path / "state"]
    server = serve(tiny_model, *flags)
    correct(range(19), "bado kemi")
    assert server.get("/v1/status")["learn"] == {"name": "mine", "after": 20, "new_corrections": 19}
    assert server.get(JOBS)["data"] == []
    server.kill()
    server = serve(tiny_model, *flags)
    correct([19], "bado kemi")
    first = finished_round(1)
    assert first["giveway"]["gate"]["promoted"]
    assert [each["id"] for each in server.get("/v1/adapters")["data"]] == [first["fine_tuned_model"]]
    assert "--learn" in refusal(server.http.delete("/v1/adapters/mine"))

    server.kill()
    server = serve(tiny_model, *flags)
    correct(range(20, 40), "zuzu vivi")
    second = finished_round(2)
    assert second["model"] == first["fine_tuned_model"]
    assert "Training on 92 rows" in server.log.read_text()  # 16 new ones four times, 16 earlier, and 12 to rehearse
    assert second["giveway"]["gate"]["held_out"]["rows"] == 8
    assert server.get("/v1/chat/completions", order="desc")["data"][0]["giveway"]["adapter"] == second["model"]
