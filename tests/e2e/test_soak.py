"""The trials that take long: `make soak`. GIVEWAY_SOAK_MINUTES and GIVEWAY_SOAK_KILLS shorten them."""

import os
import random
import re
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from threading import Timer

import httpx
import pytest

import reference
import tiny
from harness import JOBS, wait_for

pytestmark = pytest.mark.long


def resident_mib(server):
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1]) / 1024


def test_mixed_work_leaves_nothing_behind(serve, tiny_model, tmp_path):
    server = serve(
        tiny_model, "--threads", 1, "--record", "--conversations-mib", 2, "--learn", "mine", "--cache-mib", 8
    )
    reference.with_lora(tiny_model, tmp_path / "adapter")
    server.post(f"/v1/adapters/{server.send_adapter('first', tmp_path / 'adapter').json()['id']}/promote", to="swapped")
    end = time.monotonic() + 60 * float(os.environ.get("GIVEWAY_SOAK_MINUTES", 30))
    memory = []

    def turn(draw):
        messages = [{"role": "user", "content": tiny.words(draw.choice([5, 50, 1000]), draw.randrange(50))}]
        body = {"model": draw.choice(["tiny", "mine", "swapped"]), "messages": messages, "input": messages}
        body |= {"max_tokens": draw.choice([1, 20, 200]), "stream": draw.random() < 0.5}
        route = draw.choice(["/v1/chat/completions", "/v1/messages", "/v1/responses"])
        with server.http.stream("POST", route, json=body) as reply:
            assert reply.status_code == 200, reply.read()
            if body["stream"] and draw.random() < 0.4:
                return  # It hangs up.
            assert b'"error":{' not in reply.read()
        if not body["stream"] and draw.random() < 0.1:
            server.post("/v1/feedback", id=reply.json()["id"], correction="bado kemi")

    def swap(draw):
        name = f"a{draw.getrandbits(60)}"
        assert server.send_adapter(name, tmp_path / "adapter").status_code == 200
        history = server.post(f"/v1/adapters/{name}/promote", to="swapped")["history"]
        if len(history) > 3:
            assert server.http.delete(f"/v1/adapters/{history[0]}").status_code == 200

    def job(draw):
        started = server.start_job(tiny.chat_rows(12, draw.randrange(99)), epochs=2)
        time.sleep(draw.random() / 4)
        assert server.http.post(f"{JOBS}/{started['id']}/{draw.choice(['cancel', 'resume'])}").status_code < 500
        assert server.wait_job(started)["status"] != "failed"

    def repeat(seed, action, pause):
        draw = random.Random(seed)
        while time.monotonic() < end:
            action(draw)
            time.sleep(pause * draw.random())

    work = [(turn, 1)] * 4 + [(swap, 4), (job, 10), (lambda _: memory.append(resident_mib(server)), 2)]
    with ThreadPoolExecutor(len(work)) as pool:
        for running in [pool.submit(repeat, seed, *each) for seed, each in enumerate(work)]:
            running.result()
    wait_for(lambda: not server.get("/v1/status")["turns"])
    status = server.get("/v1/status")
    third = len(memory) // 3
    warm, last = statistics.median(memory[third : 2 * third]), statistics.median(memory[2 * third :])
    print(f"{status['totals']['turns']} turns. Resident MiB in the second third: {warm:.1f}, in the last: {last:.1f}")
    assert status["cache"]["held"] == 0
    assert status["cache"]["free"] + status["cache"]["cached"] == status["cache"]["pages"]
    assert last < 1.05 * warm
    assert "error:" not in server.log.read_text()


def test_everything_acknowledged_outlives_kill_9(serve, tiny_model, tmp_path):
    rows = [tiny.chat_row(tiny.words(6, i), "bado kemi lasu") for i in range(44)]

    def start_job(server):
        return server.start_job(rows[4:], epochs=4, promote_to="gated", validation_file=server.upload(rows[:4]))

    calm = serve(tiny_model, "--threads", 1)
    wanted = calm.export(calm.wait_job(start_job(calm))["fine_tuned_model"])
    reference.with_lora(tiny_model, tmp_path / "adapter")
    draw = random.Random(0)
    files, adapters, jobs, targets = {}, [], [], [None]
    for kill in range(int(os.environ.get("GIVEWAY_SOAK_KILLS", 100)) + 1):
        server = serve(tiny_model, "--threads", 1, "--state-dir", tmp_path / "state")
        assert all(server.http.get(f"/v1/files/{id}/content").content == files[id] for id in list(files)[-10:])
        assert set(files) <= {each["id"] for each in server.get("/v1/files")["data"]}
        assert set(adapters) <= {each["id"] for each in server.get("/v1/adapters")["data"]}
        targets = [server.http.get("/v1/adapters/mine").json().get("target"), *targets]
        assert targets.pop(0) in targets
        if kill == int(os.environ.get("GIVEWAY_SOAK_KILLS", 100)):
            break
        timer = Timer(draw.uniform(0, 0.6), server.kill)
        timer.start()
        with suppress(httpx.TransportError):
            if not jobs or server.job(jobs[-1])["status"] == "succeeded":
                jobs.append(start_job(server))
            while True:
                content = draw.randbytes(draw.randrange(1, 200_000))
                files[server.upload(content)] = content
                name = server.send_adapter(f"a{draw.getrandbits(60)}", tmp_path / "adapter").json()["id"]
                adapters.append(name)
                targets.append(name)  # Until it is acknowledged, the old target and the new are both right.
                targets = [server.post(f"/v1/adapters/{name}/promote", to="mine")["target"]]
        timer.join()

    ended = [server.wait_job(job) for job in jobs]
    print(f"{len(files)} files, {len(adapters)} adapters and {len(jobs)} jobs were acknowledged")
    assert all(server.export(job["fine_tuned_model"]) == wanted for job in ended)
    assert ended[0]["giveway"]["gate"]["promoted"]
    assert len(server.get("/v1/adapters/gated")["history"]) == 1  # The same adapter again is no better.
    assert all(server.http.get(f"/v1/files/{id}/content").content == content for id, content in files.items())
    assert len({server.export(name) for name in adapters}) == 1
