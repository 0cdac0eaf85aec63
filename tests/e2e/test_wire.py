"""Turns as OpenAI's SDK sees them, and the guards."""

import socket

import openai
import pytest

import tiny
from agents import RECEIPT
from harness import refusal

ASK = {"model": "tiny", "messages": [{"role": "user", "content": "ba de"}], "max_tokens": 60}


def raw(server, request):
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.sendall(request)
        return connection.makefile("rb").read()


def test_a_stream_joins_to_the_whole_reply(shared_server):
    """Random weights spell broken characters all the time."""
    create = shared_server.openai.chat.completions.create
    for seed in range(8):
        whole = create(**ASK, seed=seed)
        *chunks, last = create(**ASK, seed=seed, stream=True, stream_options={"include_usage": True})
        assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == whole.choices[0].message.content
        assert [chunk.choices[0].delta.role for chunk in chunks if chunk.choices[0].delta.role] == ["assistant"]
        assert chunks[-1].choices[0].finish_reason == whole.choices[0].finish_reason
        assert (last.choices, last.usage.total_tokens) == ([], whole.usage.total_tokens)
        assert set(whole.giveway) == set(chunks[-1].giveway) == RECEIPT
        assert whole.timings["predicted_n"] == whole.usage.completion_tokens
    assert all(chunk.choices for chunk in create(**ASK, stream=True))
    assert create(**ASK, seed=1).choices[0].message.content != create(**ASK, seed=2).choices[0].message.content


def test_a_stop_string_that_spans_tokens(shared_server):
    letters = {str(token): 100 for token in range(300, 512)}
    text = shared_server.complete("ba", 30, logit_bias=letters)["choices"][0]["text"]
    for stop in (text[20:28], ["never", text[20:28]]):
        choice = shared_server.complete("ba", 30, logit_bias=letters, stop=stop)["choices"][0]
        assert (choice["text"], choice["finish_reason"]) == (text[: text.index(text[20:28])], "stop")
    assert shared_server.complete("ba", 30, logit_bias=letters, stop=text[-5:] + "!")["choices"][0]["text"] == text


def test_logprobs_of_a_chat(shared_server):
    reply = shared_server.openai.chat.completions.create(**ASK, temperature=0, logprobs=True, top_logprobs=3)
    for entry in reply.choices[0].logprobs.content:
        scores = [other.logprob for other in entry.top_logprobs]
        assert (len(scores), scores, scores[0]) == (3, sorted(scores, reverse=True), entry.logprob)
    spelled = b"".join(bytes(entry.bytes) for entry in reply.choices[0].logprobs.content)
    assert spelled.decode(errors="replace") == reply.choices[0].message.content


def test_the_context_is_never_cut_in_silence(serve, tiny_model):
    server = serve(tiny_model, "-c", 64)
    response = server.http.post("/v1/completions", json={"prompt": tiny.token_ids(65), "stream": True})
    assert "65 tokens > 64 maximum" in refusal(response)
    reply = server.complete(tiny.token_ids(60), 100)
    assert (reply["usage"]["completion_tokens"], reply["choices"][0]["finish_reason"]) == (4, "length")


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"messages": []}, "messages"),
        ({"messages": [{"role": "king", "content": "a"}]}, "messages[0].role"),
        ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, "image_url"),
        ({"temperature": "hot"}, "temperature"),
        ({"max_tokens": -5}, "max_tokens"),
        ({"priority": 1.5}, "priority"),
        ({"priority": "high"}, "priority"),
        ({"stop": [1]}, "stop"),
        ({"logit_bias": {"9999": 1}}, "9999"),
        ({"n": 129}, "'n'"),
        ({"tools": [{"type": "function"}]}, "tools"),
    ],
)
def test_a_malformed_request_names_its_field(shared_server, change, named):
    assert named in refusal(shared_server.http.post("/v1/chat/completions", json=ASK | change))


@pytest.mark.parametrize("body", [b"", b"{", b"[]", b'{"prompt": "\xff"}', b"[" * 100_000, b'{"prompt": [512]}'])
def test_a_malformed_body(shared_server, body):
    assert refusal(shared_server.http.post("/v1/completions", content=body))
    assert shared_server.get("/health") == {"status": "ok"}


def test_a_priority_header_that_is_no_integer(shared_server):
    assert "X-Priority" in refusal(shared_server.http.post("/v1/completions", json={}, headers={"X-Priority": "top"}))


def test_names(serve, tiny_model):
    server = serve(tiny_model, "--alias", "gpt-*", "--alias", "local")
    assert [model.id for model in server.openai.models.list()] == ["tiny", "local"]
    assert server.complete("ba", model="gpt-4o")["model"] == "tiny"
    with pytest.raises(openai.NotFoundError, match="tiny, local.*--alias"):
        server.openai.chat.completions.create(**ASK | {"model": "../x"})


def test_keys_hosts_and_origins(serve, tiny_model):
    http = serve(tiny_model, "--api-key", "k", "--allow-origin", "http://app.test", "--allow-host", "box.test").http
    assert http.get("/health").status_code == 200
    assert "API key" in refusal(http.get("/v1/models", headers={"Authorization": "Bearer kk"}), 401)
    http.headers["Authorization"] = "Bearer k"
    assert "--allow-host" in refusal(http.get("/v1/models", headers={"Host": "other.test"}), 403)
    upload = {"data": {"purpose": "fine-tune"}, "files": {"file": b"{}"}}
    assert "--allow-origin" in refusal(http.post("/v1/files", **upload, headers={"Origin": "http://other.test"}), 403)
    allowed = http.get("/v1/files", headers={"Host": "box.test:1", "Origin": "http://app.test"})
    assert (allowed.json()["data"], allowed.headers["Access-Control-Allow-Origin"]) == ([], "http://app.test")


@pytest.mark.parametrize(
    ("rest", "status"),
    [
        (b"Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n", 400),
        (b"Transfer-Encoding: chunked\r\nContent-Length: 5\r\n\r\n0\r\n\r\n", 400),
        (b"X: " + b"a" * 100_000, 431),
        (b"Transfer-Encoding: chunked\r\n\r\n1;" + b"a" * 100_000, 400),
        (b"Content-Length: 999999999\r\n\r\n", 413),
    ],
    ids=["both lengths", "both, turned", "endless header", "endless chunk line", "huge body"],
)
def test_unsound_http(shared_server, rest, status):
    assert raw(shared_server, b"POST /tokenize HTTP/1.1\r\nHost: localhost\r\n" + rest).split()[1] == b"%d" % status
