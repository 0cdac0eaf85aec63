"""examples/replicas.sh: two replicas behind sglang-router."""

import os
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import httpx
import pytest

import reference
import tiny
from harness import BUILD, ROOT, cached, environment, wait_for
from servers import answers, free_port


def has_both(router):
    if not answers(router):
        return False
    return sum(each["is_healthy"] for each in httpx.get(f"{router}/workers", trust_env=False).json()["workers"]) == 2


@pytest.fixture
def replicas(tiny_model, tmp_path):
    """The router's URL, and each replica's process by its URL."""
    ports = [free_port() for _ in range(4)]
    settings = {
        "PATH": f"{BUILD}:{Path(sys.executable).parent}:{os.environ['PATH']}",
        "PORT": ports[0],
        "METRICS_PORT": ports[1],
        "REPLICA_PORTS": f"{ports[2]} {ports[3]}",
        "STATE": tmp_path,
    }
    log = tmp_path / "log.txt"
    with log.open("w") as out:
        command = [ROOT / "examples" / "replicas.sh", tiny_model, "--threads", "1"]
        script = subprocess.Popen(command, env=environment(settings), stdout=out, stderr=out, start_new_session=True)
    try:
        wait_for(lambda: script.poll() is not None or has_both(f"http://127.0.0.1:{ports[0]}"), 60)
        assert script.poll() is None, log.read_text()
        yield f"http://127.0.0.1:{ports[0]}", dict(re.findall(r"Replica at (\S+) is process (\d+)", log.read_text()))
    finally:
        with suppress(ProcessLookupError):
            os.killpg(script.pid, signal.SIGKILL)
        script.wait()


def test_follow_ups_hit_the_cache_and_a_dead_replica_is_left(replicas, giveway, tiny_model, tmp_path):
    router, processes = replicas
    first, second = processes
    http = httpx.Client(trust_env=False, timeout=120)

    def turn(messages, **fields):
        reply = http.post(f"{router}/v1/chat/completions", json={"messages": messages, "max_tokens": 8} | fields)
        assert reply.status_code == 200, reply.text
        return reply.json()

    conversations = [[] for _ in range(12)]

    def converse(index):
        """Whether each follow-up found the turn before it in the cache."""
        replies = []
        for round_ in range(5):
            messages = conversations[index]
            messages.append({"role": "user", "content": tiny.words(20 if round_ else 100, 100 * index + round_)})
            replies.append(turn(messages))
            messages.append({"role": "assistant", "content": replies[-1]["choices"][0]["message"]["content"]})
        return [cached(later) >= 0.9 * earlier["usage"]["prompt_tokens"] for earlier, later in pairwise(replies)]

    with ThreadPoolExecutor(4) as pool:
        hits = [hit for each in pool.map(converse, range(12)) for hit in each]
    print(f"{sum(hits)} of {len(hits)} follow-ups hit the cache")
    assert sum(hits) >= 0.9 * len(hits)
    assert all(http.get(f"{url}/v1/status").json()["totals"]["turns"] >= 5 for url in processes)

    reference.with_lora(tiny_model, tmp_path / "adapter")
    assert giveway("adapters", "load", "new", tmp_path / "adapter", "--url", first).returncode == 0
    assert giveway("adapters", "push", "new", first, second, "--url", first).returncode == 0
    assert len({http.get(f"{url}/v1/adapters/new/export").content for url in processes}) == 1
    assert all(turn(messages[:1], model="new")["model"] == "new" for messages in conversations)

    os.kill(int(processes[first]), signal.SIGKILL)
    for messages in conversations:
        turn(messages[:-1])
    pushed = giveway("adapters", "push", "new", first, "--url", second)
    assert pushed.returncode == 1
    assert first in pushed.stderr
