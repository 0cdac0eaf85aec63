"""Deleting adapters, jobs and files, and what the disk then holds."""

import json

import pytest

import tiny
from harness import JOBS, refusal

ROWS = tiny.chat_rows(4)


@pytest.fixture
def server(serve, tiny_model, tmp_path):
    return serve(tiny_model, "--state-dir", tmp_path / "state")


@pytest.fixture
def run(giveway, server):
    def call(*arguments, status=0):
        done = giveway(*arguments, "--url", server.url)
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    return call


@pytest.fixture
def on_disk(tmp_path):
    return lambda folder: [path.stat().st_size for path in (tmp_path / "state").glob(f"*/{folder}/*")]


def checkpoints(server, job):
    """Oldest first."""
    return [each["fine_tuned_model_checkpoint"] for each in server.get(f"{JOBS}/{job['id']}/checkpoints")["data"]][::-1]


def names(server):
    return {each["id"] for each in server.get("/v1/adapters")["data"]}


def held_job(server, **fields):
    job = server.start_job(tiny.chat_rows(40), epochs=1000, **fields)
    server.post(f"{JOBS}/{job['id']}/pause")
    return job


def test_a_plain_delete_says_what_remains_and_how_to_delete_that(server, run, on_disk):
    job = server.train(ROWS, epochs=3, suffix="mine")
    said = run("adapters", "delete", "mine")
    assert "Its checkpoints remain: 3" in said
    assert names(server) == set(checkpoints(server, job))
    assert "with 3 checkpoints" in run(*said.split("giveway ")[1].split())
    assert names(server) == set()
    assert on_disk("adapters") == on_disk("resume") == []
    assert run("jobs", "checkpoints", job["id"]).count("(deleted)") == 3
    refusal(server.http.post("/v1/completions", json={"prompt": "ba", "model": checkpoints(server, job)[0]}), 404)
    assert "no adapter" in run("adapters", "delete", job["fine_tuned_model"], "--with-checkpoints", status=1)


def test_with_checkpoints_spares_what_a_stable_name_or_a_job_holds(server):
    other = server.train(ROWS)
    job = server.train(ROWS, epochs=4, suffix="mine")
    in_history, target, origin, free = checkpoints(server, job)
    for name in (in_history, target):
        server.post(f"/v1/adapters/{name}/promote", to="live")
    holder = held_job(server, model=origin)
    assert "true or false" in refusal(server.http.delete("/v1/adapters/mine?checkpoints=yes"))
    reply = server.http.delete("/v1/adapters/mine?checkpoints=true").json()
    assert reply["deleted_checkpoints"] == [free]
    assert set(reply["remaining_checkpoints"]) == {in_history, target, origin}
    assert [sum(words in notice for notice in reply["notices"]) for words in ("'live'", holder["id"])] == [2, 1]
    assert names(server) >= {in_history, target, origin, other["fine_tuned_model"], *checkpoints(server, other)}
    assert server.post("/v1/adapters/live/rollback")["target"] == in_history


def test_a_suffix_moves_and_falls_back_with_a_notice(server, run, tmp_path):
    old = server.train(ROWS, suffix="mine")["fine_tuned_model"]
    assert old in "".join(server.report(ROWS, suffix="mine")["warnings"])
    (tmp_path / "rows.jsonl").write_text(json.dumps(ROWS[0]))
    assert f"stays as {old}" in run("train", tmp_path / "rows.jsonl", "--name", "mine")
    assert server.get("/v1/adapters/mine")["id"] != old
    assert f"'mine' now answers for an older adapter, {old}" in run("adapters", "delete", "mine")
    assert server.get("/v1/adapters/mine")["id"] == old


def test_one_delete_takes_several_names_and_tries_them_all(server, run):
    for name in "abc":
        server.train(ROWS, suffix=name)
    said = run("adapters", "delete", "a", "absent", "c", "--with-checkpoints", status=1)
    assert "absent: There is no adapter" in said
    assert "1 of the 3" in said
    assert {each["short_name"] for each in server.get("/v1/adapters")["data"]} == {"b", None}
    turns = [server.post("/v1/completions", prompt=text, store=True)["id"] for text in ("ba", "de")]
    run("conversations", "delete", *turns)
    assert server.get("/v1/chat/completions")["data"] == []


def test_files_are_listed_and_deleted(server, run, on_disk):
    ids = [server.upload(ROWS, f"rows-{i}.jsonl") for i in range(2)]
    needed = held_job(server)["training_file"]
    assert all(each in run("files") for each in (*ids, needed, "rows-1.jsonl"))
    assert "needs this file" in run("files", "delete", *ids, needed, status=1)
    assert [each["id"] for each in json.loads(run("files", "--json"))["data"]] == [needed]
    assert len(on_disk("files")) == 1


def test_a_job_is_deleted_with_all_but_its_adapter_and_its_upload(server, run, on_disk):
    done = server.train(ROWS, epochs=2)
    failed = server.wait_job(server.start_job(ROWS, epochs=5, learning_rate=1e30))
    assert on_disk("resume")
    running = server.wait_job(server.start_job(tiny.chat_rows(8), epochs=1000), lambda job: job["giveway"]["step"] > 4)
    assert "cancel it" in run("jobs", "delete", running["id"], status=1)
    server.post(f"{JOBS}/{running['id']}/cancel")
    said = run("jobs", "delete", running["id"], done["id"], failed["id"])
    assert f"adapters delete {done['fine_tuned_model']}" in said
    assert f"files delete {done['training_file']}" in said
    assert server.get(JOBS)["data"] == []
    refusal(server.http.get(f"{JOBS}/{done['id']}/events"), 404)
    assert names(server) == {done["fine_tuned_model"]}
    assert [len(on_disk(folder)) for folder in ("adapters", "resume", "files")] == [1, 0, 3]


def test_prune(server, run, on_disk):
    done = server.train(ROWS, epochs=3)
    promoted, *others = checkpoints(server, done)
    server.post(f"/v1/adapters/{promoted}/promote", to="live")
    unfinished = server.start_job(tiny.chat_rows(8), epochs=1000)
    server.wait_job(unfinished, lambda job: job["giveway"]["step"] > 4)
    server.post(f"{JOBS}/{unfinished['id']}/pause")
    its_checkpoints = checkpoints(server, unfinished)

    before = names(server)
    assert "Would delete 2 checkpoints and 1 upload" in run("prune", "--dry-run", "--uploads")
    assert names(server) >= before
    assert "Deleted 2 checkpoints" in run("prune")
    assert not names(server) & set(others)
    assert names(server) >= {done["fine_tuned_model"], promoted, *its_checkpoints}
    assert len(on_disk("files")) == 3
    run("prune", "--uploads")
    assert {each["id"] for each in server.get("/v1/files")["data"]} == {
        unfinished["training_file"],
        *done["result_files"],
    }


def test_disk_use_is_foretold_and_reported(server, run, on_disk):
    fields = {"epochs": 5, "lora_config": {"rank": 128}}
    report = server.report(ROWS, **fields)
    server.train(ROWS, **fields)
    assert report["disk_mib"] == pytest.approx(sum(on_disk("adapters")) / 2**20, abs=1)
    assert report["disk_peak_mib"] > report["disk_mib"]
    disk = server.get("/v1/status")["disk"]
    assert disk["adapters_bytes"] + disk["checkpoints_bytes"] == sum(on_disk("adapters"))
    assert disk["checkpoints_bytes"] == 5 * disk["adapters_bytes"]
    assert disk["files_bytes"] == sum(on_disk("files"))
    assert disk["total_bytes"] == sum(value for key, value in disk.items() if key != "total_bytes")
    assert f'kind="checkpoints"}} {disk["checkpoints_bytes"]}' in server.http.get("/metrics").text
    assert f"{disk['checkpoints_bytes'] / 2**20:.1f} MiB of checkpoints" in run("status")


def test_an_unknown_model_gets_a_short_list_of_names(server):
    server.train(ROWS[:1], epochs=60, suffix="mine", lora_config={"rank": 1})
    for index in range(15):
        server.train(ROWS[:1], suffix=f"other{index}", lora_config={"rank": 1})
    message = refusal(server.http.post("/v1/completions", json={"prompt": "ba", "model": "x" * 5000}), 404)
    assert all(words in message for words in ("tiny, other14", "more that /v1/models lists"))
    assert "ckpt" not in message
    assert len(message) < 600
