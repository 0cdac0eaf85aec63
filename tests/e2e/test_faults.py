"""Signals, damage, and what is kept private."""

import shutil
import socket
import sqlite3
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

import tiny
from harness import BUILD, JOBS, refusal, wait_for
from test_jobs import past_step

JOB = {"rows": tiny.chat_rows(200), "epochs": 3}


def test_sigterm_drains_turns_and_saves_the_job(serve, tiny_model, tmp_path):
    server = serve(tiny_model, "--state-dir", tmp_path / "state", "--drain-seconds", 600)
    wanted = server.export(server.train(**JOB)["fine_tuned_model"])
    job = server.start_job(**JOB)
    server.wait_job(job, past_step(6))
    step = server.post(f"{JOBS}/{job['id']}/pause")["giveway"]["step"]
    server.post(f"{JOBS}/{job['id']}/resume")
    with ThreadPoolExecutor() as pool:
        turn = pool.submit(server.complete, [5], 4000)
        wait_for(lambda: server.get("/v1/status")["turns"])
        server.process.terminate()
        assert turn.result()["usage"]["completion_tokens"] == 4000
    server.expect_exit(0)

    server = serve(tiny_model, "--state-dir", tmp_path / "state")
    assert server.export(server.wait_job(job)["fine_tuned_model"]) == wanted
    assert int(server.log.read_text().split("Going on from step ")[1].split()[0]) >= step


def test_turns_that_outlast_the_drain_get_an_error(serve, tiny_model):
    server = serve(tiny_model, "--drain-seconds", 0)
    with ThreadPoolExecutor() as pool:
        body = {"prompt": [5], "max_tokens": 4000, "ignore_eos": True, "n": 50}
        turn = pool.submit(server.http.post, "/v1/completions", json=body)
        wait_for(lambda: server.get("/v1/status")["turns"])
        server.process.terminate()
        assert "shutting down" in refusal(turn.result(), 500)
    server.expect_exit(0)


@pytest.mark.parametrize("damage", ["one bit", "cut short", "both"])
def test_a_damaged_checkpoint_falls_back(serve, tiny_model, tmp_path, damage):
    server = serve(tiny_model, "--state-dir", tmp_path / "state")
    wanted = server.export(server.train(**JOB)["fine_tuned_model"])
    job = server.start_job(**JOB)
    server.wait_job(job, past_step(53))
    server.stop()
    newest, previous = sorted((tmp_path / "state").glob("*/resume/*"))
    content = bytearray(newest.read_bytes())
    content[len(content) // 2] ^= 1
    newest.write_bytes(content if damage == "one bit" else content[:5000])
    if damage == "both":
        previous.write_bytes(b"")

    server = serve(tiny_model, "--state-dir", tmp_path / "state")
    assert server.export(server.wait_job(job)["fine_tuned_model"]) == wanted
    log = server.log.read_text()
    assert log.count("A checkpoint is damaged") == 1 + (damage == "both")
    assert ("Going on from step" in log) == (damage != "both")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_state_of_a_newer_release_or_another_base_is_left_alone(serve, giveway, tiny_model, tmp_path):
    other = tiny.write_model(tmp_path / "other", seed=1)
    for model in (tiny_model, other):
        server = serve(model, "--state-dir", tmp_path / "state" / model.name)
        server.train(tiny.chat_rows(1))
        server.stop()
    (ours,), (theirs,) = ((tmp_path / "state" / model.name).iterdir() for model in (tiny_model, other))
    shutil.rmtree(theirs)
    shutil.copytree(ours, theirs)
    database = sqlite3.connect(ours / "giveway.db")
    database.execute("PRAGMA user_version = 99")
    database.close()

    before = contents(tmp_path / "state")
    assert "Use a newer one" in giveway("serve", tiny_model, "--port", 0, "--state-dir", ours.parent).stderr
    assert "of another model" in giveway("serve", other, "--port", 0, "--state-dir", theirs.parent).stderr
    assert contents(tmp_path / "state") == before


def test_state_is_private_and_logs_hold_no_prompts_or_keys(serve, tiny_model, tmp_path):
    server = serve(tiny_model, "--state-dir", tmp_path / "state", "--api-key", "hush-key", "--record", umask=0)
    server.http.get("/v1/models", headers={"Authorization": "Bearer hush-wrong"})
    server.http.headers["Authorization"] = "Bearer hush-key"
    server.chat("hush-prompt")
    server.http.post("/v1/chat/completions", content=b'{"messages": "hush-broken')
    server.train([tiny.chat_row("hush-row", "hush-answer")])
    assert "hush-bad-row" in server.failure([{"conversations": [{"from": "hush-bad-row", "value": "a"}]}])
    assert "hush" not in server.log.read_text()
    assert not [path for path in (tmp_path / "state").rglob("*") if stat.S_IMODE(path.stat().st_mode) & 0o077]


def test_binding_wider_without_a_key_warns(serve, tiny_model):
    for flags, warns in (([], False), (["--host", "0.0.0.0"], True), (["--host", "0.0.0.0", "--api-key", "k"], False)):
        server = serve(tiny_model, *flags)
        assert ("Consider --api-key" in server.log.read_text()) == warns
        socket.create_connection(("127.0.0.1", server.port)).close()
        server.stop()


@pytest.mark.parametrize(("umask", "mode"), [(0o022, 0o644), (0o027, 0o640)])
def test_what_is_written_for_the_user_follows_the_umask(serve, tiny_model, tmp_path, umask, mode):
    out = tmp_path / "out"
    server = serve(tiny_model, "--train-dir", out, umask=umask)
    server.train(tiny.chat_rows(1), suffix="mine")
    server.post("/v1/feedback", **tiny.chat_row("ba", "de"), rating="good")
    server.post("/train", out="trained.gguf", examples=tiny.chat_rows(2))
    wait_for(lambda: server.get("/train")["state"] == "done")
    for name, *command in (
        ["a.gguf", "export", "mine"],
        ["peft", "export", "mine"],
        ["rows.jsonl", "conversations", "export"],
    ):
        subprocess.run([BUILD / "giveway", *command, "-o", out / name, "--url", server.url], umask=umask, check=True)
    assert [stat.S_IMODE(path.stat().st_mode) for path in out.rglob("*.*")] == [mode] * 5
