"""Each stated limit, at ten times its value, under a cap on memory."""

import json
import re
import resource
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

import reference
import tiny
from harness import JOBS, refusal, wait_for

CHAT = "/v1/chat/completions"
ASK = {"messages": [{"role": "user", "content": "ba"}], "max_tokens": 1}
MIB = 1 << 20


def cap_memory(server, more):
    """It may map only so much more than it has."""
    server.complete("ba")
    mapped = int(re.search(r"VmData:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1]) * 1024
    resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (mapped + more, resource.RLIM_INFINITY))


def connect(server, request=b""):
    connection = socket.create_connection(("127.0.0.1", server.port))
    connection.sendall(request)
    return connection


def head(path, length, kind="application/json"):
    return f"POST {path} HTTP/1.1\r\nContent-Type: {kind}\r\nContent-Length: {length}\r\n\r\n".encode()


def status_of(connection):
    return int(connection.makefile("rb").readline().split()[1])


def long_schema():
    return {"type": "object", "properties": {f"key{i}": {"type": "string"} for i in range(90_000)}}


PAST_A_LIMIT = {
    "prompt": (lambda: ASK | {"messages": [{"role": "user", "content": tiny.words(25_000)}]}, "too long"),
    "prompt that fills a body": (lambda: {"messages": [{"role": "user", "content": "ba " * 5 * MIB}]}, "too long"),
    "messages": (lambda: ASK | {"messages": ASK["messages"] * 163_840}, "16384"),
    "tools": (lambda: ASK | {"tools": [{"name": f"f{i}"} for i in range(10_240)]}, "1024"),
    "schema": (
        lambda: ASK | {"response_format": {"type": "json_schema", "json_schema": {"schema": long_schema()}}},
        "256 KiB",
    ),
    "n": (lambda: ASK | {"n": 1280}, "128"),
    "stop strings": (lambda: ASK | {"stop": ["a"] * 640}, "64"),
    "a stop string": (lambda: ASK | {"stop": "a" * 40_960}, "4096"),
    "metadata": (lambda: ASK | {"store": True, "metadata": {"a": "b" * 655_360}}, "64 KiB"),
    "depth": (lambda: b"[" * 640, "64 levels"),
    "values": (lambda: b"[" + b"0," * 20 * MIB + b"0]", "values"),
}


@pytest.mark.capped
@pytest.mark.parametrize("limit", PAST_A_LIMIT)
def test_ten_times_a_limit_is_refused(server, limit):
    make, words = PAST_A_LIMIT[limit]
    body = make()
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    cap_memory(server, 400 * MIB)
    began = time.monotonic()
    assert words in refusal(server.http.post(CHAT, content=body))
    print(f"{limit}: refused in {time.monotonic() - began:.2f} s")
    assert len(server.answer("ba")) == 8


def test_bodies_and_uploads_are_refused_before_they_are_read(shared_server):
    for request in (head(CHAT, 640 * MIB), head("/v1/files", 40 << 30, "multipart/form-data; boundary=a")):
        with connect(shared_server, request) as connection:
            assert status_of(connection) == 413


def test_an_object_of_very_many_keys_is_served(shared_server):
    variables = {f"key{i}": i for i in range(300_000)}
    assert shared_server.post(CHAT, ASK | {"chat_template_kwargs": variables})["usage"]["completion_tokens"] == 1


def test_a_huge_prompt_is_refused_in_the_words_that_agents_know(shared_server):
    text = tiny.words(100_000)
    message = refusal(shared_server.http.post("/v1/completions", json={"prompt": text}))
    estimate = int(re.search(r"prompt is too long: (\d+) tokens > 4096 maximum", message)[1])
    assert estimate == pytest.approx(len(shared_server.post("/tokenize", content=text)["tokens"]), rel=0.02)
    events = shared_server.http.post("/v1/responses", json={"input": text, "stream": True}).text
    assert "response.failed" in events
    assert "context_length_exceeded" in events


@pytest.mark.capped
def test_a_table_s_row_and_a_job_s_metadata(server):
    rows = b'question,answer\nba,de\nba,"' + b"de " * 107 * MIB
    body = {"training_file": server.upload(rows, "rows.csv"), "dry_run": True}
    small = {"training_file": server.upload(tiny.chat_rows(1)), "metadata": {"a": "b" * 655_360}}
    cap_memory(server, 400 * MIB)
    began = time.monotonic()
    assert "line 3: The row is larger than 32 MiB" in refusal(server.http.post(JOBS, json=body))
    print(f"a table's row: refused in {time.monotonic() - began:.2f} s")
    assert "64 KiB" in refusal(server.http.post(JOBS, json=small))


def test_large_bodies_share_a_budget(server):
    with ExitStack() as stack:
        piece = head(CHAT, 64 * MIB) + b" " * (63 * MIB)
        connections = [stack.enter_context(connect(server, piece)) for _ in range(8)]
        last = stack.enter_context(connect(server, piece[: 30 * MIB]))
        assert status_of(last) == 429
        assert len(server.answer("ba")) == 8
        connections[0].sendall(b" " * MIB)
        assert status_of(connections[0]) == 400


def test_past_the_connections_only_health_is_answered(server):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with ExitStack() as stack:
        for _ in range(1024):
            stack.enter_context(connect(server))
        assert "1024 connections" in refusal(server.http.post(CHAT, json=ASK), 429)
        assert server.get("/health") == {"status": "ok"}
    wait_for(lambda: server.http.post(CHAT, json=ASK).status_code == 200)


def test_five_hundred_connections_of_which_some_never_read(server):
    body = json.dumps({"prompt": [5], "max_tokens": 30, "ignore_eos": True, "stream": True}).encode()
    with ExitStack() as stack:
        connections = [
            stack.enter_context(connect(server, head("/v1/completions", len(body)) + body)) for _ in range(500)
        ]
        waits = []
        for _ in range(20):
            began = time.monotonic()
            assert server.get("/health") == {"status": "ok"}
            waits.append(time.monotonic() - began)
        print(f"/health took at most {1000 * max(waits):.0f} ms")
        for connection in connections[::2]:
            lines = connection.makefile("rb")
            status = int(lines.readline().split()[1])
            assert status in (200, 429)
            assert status == 429 or any(b"[DONE]" in line for line in lines)
        wait_for(lambda: not server.get("/v1/status")["turns"])
        assert server.get("/v1/status")["cache"]["held"] == 0


def test_idle_and_slow_clients_are_dropped(serve, tiny_model):
    server = serve(tiny_model, "--timeout", 0.5)
    for request in (b"", b"GET /v1/mod", head(CHAT, 100) + b"{"):
        with connect(server, request) as connection:
            assert connection.recv(1) == b""


def test_adapters_in_memory(serve, tiny_model, tmp_path):
    server = serve(tiny_model, "--parallel", 1, "--slice-ms", 0)
    reference.with_lora(tiny_model, tmp_path / "adapter", r=1)
    for index in range(65):
        server.send_adapter(f"a{index}", tmp_path / "adapter")
    with ExitStack() as stack:
        for index in range(64):
            body = json.dumps(
                {"model": f"a{index}", "prompt": [5], "max_tokens": 4000, "n": 3, "ignore_eos": True}
            ).encode()
            stack.enter_context(connect(server, head("/v1/completions", len(body)) + body))
        wait_for(lambda: len(server.get("/v1/status")["turns"]) > 189)
        assert "64 adapters" in refusal(server.http.post(CHAT, json=ASK | {"model": "a64"}), 429)
    wait_for(lambda: server.http.post(CHAT, json=ASK | {"model": "a64"}).status_code == 200)


def test_checking_huge_files_leaves_workers_for_turns(server):
    body = {"training_file": server.upload(tiny.chat_rows(50, length=200) * 400), "dry_run": True}
    request = head(JOBS, len(json.dumps(body))) + json.dumps(body).encode()
    with ExitStack() as stack, ThreadPoolExecutor(20) as pool:
        connections = [stack.enter_context(connect(server, request)) for _ in range(20)]
        answers = [pool.submit(lambda each=each: each.recv(12)) for each in connections]
        wait_for(lambda: sum(each.done() for each in answers) >= 16)
        assert len(server.answer("ba")) == 8
        assert [each.result() for each in answers if each.done()] == [b"HTTP/1.1 429"] * 16
        for each in connections:
            each.shutdown(socket.SHUT_RDWR)


@pytest.mark.capped
def test_a_failed_allocation_fails_one_thing(server):
    server.train(tiny.chat_rows(1))
    cap_memory(server, 30 * MIB)
    assert "too little memory" in refusal(server.http.post(CHAT, content=b" " * 40 * MIB), 500)
    assert len(server.answer("ba")) == 8
    assert "memory" in server.failure(tiny.chat_rows(2, length=500), lora_config={"rank": 512})
    assert len(server.answer("ba")) == 8


@pytest.mark.capped
def test_running_out_of_memory_within_json_is_survived(server):
    cap_memory(server, 30 * MIB)
    assert "too little memory" in refusal(server.http.post(CHAT, content=b"[" + b"[]," * 2_000_000 + b"0]"), 500)
    # glibc keeps the small blocks mapped for that one thread, and this kind of cap goes on counting them.
    resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (resource.RLIM_INFINITY,) * 2)
    assert len(server.answer("ba")) == 8
