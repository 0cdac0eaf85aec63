"""Large replies hold a bounded amount of memory, and reach a client however slowly it reads."""

import json
import re
import socket
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

import reference
import tiny
from harness import wait_for
from test_limits import MIB, connect, head

EXPORTS = ["/v1/adapters/large/export", "/v1/adapters/large/export?format=peft"]


def resident_mib(server):
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1]) / 1024


def get(path):
    return f"GET {path} HTTP/1.1\r\n\r\n".encode()


def body_of(connection, piece=MIB, pause=0):
    stream = connection.makefile("rb")
    assert stream.readline().split()[1] == b"200"
    headers = dict(line.decode().strip().split(": ") for line in iter(stream.readline, b"\r\n"))
    length, body = int(headers["Content-Length"]), b""
    while len(body) < length and (more := stream.read(min(piece, length - len(body)))):
        body += more
        time.sleep(pause)
    return body


def with_large_adapter(server, tiny_model, folder):
    """Of 11 MiB."""
    reference.with_lora(tiny_model, folder, r=512)
    assert server.send_adapter("large", folder).status_code == 200
    return server


@pytest.mark.capped
@pytest.mark.parametrize("path", EXPORTS)
def test_unread_exports_hold_no_memory(server, tiny_model, tmp_path, path):
    wanted = with_large_adapter(server, tiny_model, tmp_path / "large").http.get(path).content
    before = resident_mib(server)
    with ExitStack() as stack:
        connections = [stack.enter_context(connect(server, get(path))) for _ in range(60)]
        for each in connections:
            each.recv(1, socket.MSG_PEEK)
        assert resident_mib(server) - before < 6 * len(wanted) / MIB
        assert body_of(connections[-1]) == wanted


@pytest.mark.capped
def test_unread_replies_past_their_allowance_wait_on_disk(server):
    body = json.dumps({"prompt": [tiny.token_ids(2000)] * 8, "max_tokens": 0, "echo": True, "logprobs": 20}).encode()
    request = head("/v1/completions", len(body)) + body
    with connect(server, request) as connection:
        wanted = body_of(connection)
    before = resident_mib(server)
    with ExitStack() as stack:
        connections = []
        while len(connections) * len(wanted) < 256 * MIB:
            connections.append(stack.enter_context(connect(server, request)))
            connections[-1].recv(1, socket.MSG_PEEK)
        assert resident_mib(server) - before < 128
        for each in (connections[0], connections[-1]):
            assert json.loads(body_of(each))["choices"] == json.loads(wanted)["choices"]


@pytest.mark.capped
def test_many_choices_with_log_probabilities_are_never_one_value_in_memory(server):
    fields = {"n": 64, "max_tokens": 400, "ignore_eos": True, "logprobs": True, "top_logprobs": 20}
    server.chat("ba", **fields | {"logprobs": False})
    before = server.peak_mib()
    reply = server.http.post("/v1/chat/completions", json={"messages": [{"role": "user", "content": "ba"}]} | fields)
    choices = reply.json()["choices"]
    assert [each["index"] for each in choices] == list(range(64))
    assert {len(token["top_logprobs"]) for each in choices for token in each["logprobs"]["content"]} == {20}
    assert server.peak_mib() - before < 2 * len(reply.content) / MIB


@pytest.mark.parametrize("path", EXPORTS)
def test_a_steady_reader_is_not_cut_off_and_one_that_stops_is(serve, tiny_model, tmp_path, path):
    server = with_large_adapter(serve(tiny_model, "--timeout", 1), tiny_model, tmp_path / "large")
    wanted = server.http.get(path).content
    with connect(server, get(path)) as steady, connect(server, get(path)) as stopped:
        assert body_of(steady, piece=64 << 10, pause=0.02) == wanted
        assert len(body_of(stopped)) < len(wanted)


def test_percent_escapes_and_what_people_type_in_their_place(server, tiny_model, tmp_path):
    reference.with_lora(tiny_model, tmp_path / "adapter")
    for name, spellings in {
        "a b+é": ["a%20b+%C3%A9", "a%20b%2b%c3%a9"],
        "100% a%": ["100%25%20a%25", "100%%20a%"],
    }.items():
        server.send_adapter(name, tmp_path / "adapter")
        for spelling in spellings:
            with connect(server, get(f"/v1/adapters/{spelling}")) as connection:
                assert json.loads(body_of(connection))["id"] == name
    turn = server.post("/v1/completions", prompt="ba", store=True, metadata={"a key": '{"1+1"}=&'})["id"]
    wait_for(lambda: server.get("/v1/chat/completions")["data"])
    with connect(server, get('/v1/chat/completions?&metadata[a+key]={"1%2B1"}=%26')) as connection:
        assert json.loads(body_of(connection))["first_id"] == turn
