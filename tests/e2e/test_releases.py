"""The two promises: what a release stored opens whole, and what it answered is still answered."""

import copy
import json
import random
import re
import subprocess

import pytest

from harness import JOBS
from releases import RELEASES, REQUESTS, scores_in, send, start, stored_in

ARCHIVES = sorted(RELEASES.glob("*.tar.xz"))


@pytest.fixture
def release(request, tmp_path):
    subprocess.run(["tar", "-xf", request.param, "--no-same-owner", "-C", tmp_path], check=True)
    server = start(tmp_path)
    yield server, json.loads((tmp_path / "notes.json").read_text())
    server.stop()


def holds(now, then):
    """Later releases may add fields."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], value) for key, value in then.items())
    return len(now) == len(then) and all(map(holds, now, then)) if isinstance(then, list) else now == then


@pytest.mark.parametrize("release", ARCHIVES, indirect=True, ids=lambda path: path.name)
def test_an_earlier_release(release):
    server, notes = release
    found = stored_in(server)
    for name, then in notes["stored"].items():
        assert holds(found[name], then), name
    assert scores_in(server) == {name: pytest.approx(scores, abs=0.01) for name, scores in notes["scores"].items()}

    server.post(f"{JOBS}/{notes['paused']}/resume")
    assert server.wait_job({"id": notes["paused"]})["giveway"]["train_loss"] == pytest.approx(notes["loss"], rel=1e-3)
    assert "Going on from step" in server.log.read_text()
    assert "damaged" not in server.log.read_text()

    ids = {"done": notes["done"]}
    for request, then in notes["requests"]:
        status, now = send(server, ids, *request)
        assert status == 200, request[:2]
        # A running job's figures are null until they have a sample, and its lists are empty.
        running = request[1].startswith((JOBS, "/train")) and "checkpoints" not in request[1]
        lost = [path for path in set(then) - now if "top_logprobs" not in path]
        assert not [path for path in lost if not (running and re.search(r":number$|epochs\[\]", path))], request[:2]


JUNK = [None, True, -1, 0, 1.5, 2**31, 2**64, 1e300, "", "../x", "\x00", "a" * 300, [], [[]], [None], {}, {"a": {}}]
OPTIONAL = ["model", "n", "tools", "stop", "seed", "store", "metadata", "priority", "lora", "method", "response_format"]


def spoil(value, draw):
    """Replaces one value, anywhere within."""
    keys = list(value) if isinstance(value, dict) else range(len(value))
    key = draw.choice(keys if draw.random() < 0.8 or isinstance(value, list) else OPTIONAL)
    inner = value.get(key) if isinstance(value, dict) else value[key]
    if isinstance(inner, dict | list) and inner and draw.random() < 0.7:
        spoil(inner, draw)
    else:
        value[key] = copy.deepcopy(draw.choice(JUNK))


@pytest.mark.parametrize("release", ARCHIVES[-1:], indirect=True, ids=["latest"])
def test_no_spoiled_request_is_the_servers_fault(release):
    server, notes = release
    draw = random.Random(0)
    ids = {"done": notes["done"]}
    for method, path, *rest in REQUESTS:
        for _ in range(60 if rest and rest[0] and "form" not in rest[0] and path not in (JOBS, "/train") else 0):
            body = copy.deepcopy(rest[0])
            spoil(body, draw)
            assert send(server, ids, method, path, body)[0] < 500, (path, body, server.log.read_text())
        send(server, ids, method, path, *rest)
    assert "error:" not in server.log.read_text()
