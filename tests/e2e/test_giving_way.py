"""Order, the cache and admission, through the real binary. Their times are benchmarks."""

import json
import socket
import struct
from concurrent.futures import ThreadPoolExecutor

import pytest
from prometheus_client.parser import text_string_to_metric_families

import tiny
from harness import SANITIZED, cached, refusal, wait_for

LONG = tiny.token_ids(8_000 if SANITIZED else 30_000)  # A sanitizer takes over ten minutes to read the longer.


@pytest.fixture(scope="module")
def deep_model(tmp_path_factory):
    """It takes seconds to read LONG."""
    return tiny.write_model(tmp_path_factory.mktemp("deep") / "deep", max_position_embeddings=1 << 17)


def send(server, prompt, max_tokens=1, **fields):
    """A request that is left open."""
    body = json.dumps({"prompt": prompt, "max_tokens": max_tokens, "ignore_eos": True} | fields).encode()
    connection = socket.create_connection(("127.0.0.1", server.port))
    connection.sendall(b"POST /v1/completions HTTP/1.1\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
    return connection


def wait_turns(server, condition):
    wait_for(lambda: condition(server.get("/v1/status")["turns"]))


def test_a_long_read_gives_way_again_and_again(serve, deep_model):
    server = serve(deep_model)
    with ThreadPoolExecutor() as pool:
        read = pool.submit(server.complete, LONG, 1)
        for seed in range(1, 6):
            wait_turns(server, lambda turns, seed=seed: turns and turns[0]["read_tokens"] > 1000 * seed)
            assert server.complete(tiny.token_ids(10, seed))["giveway"]["boundaries_missed"] == 0
        assert not read.done()
        assert read.result()["giveway"]["gave_way"] == 5
        assert read.result()["giveway"]["gave_way_ms"] > 0
    assert cached(server.complete(LONG + [5, 6, 7])) >= len(LONG)


@pytest.mark.parametrize("reset", [False, True], ids=["FIN", "RST"])
@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_leaves_frees_its_place(serve, deep_model, stream, reset):
    server = serve(deep_model, "--parallel", 2)
    clients = [send(server, [5], 100_000, stream=stream)]
    wait_turns(server, lambda turns: turns and turns[0]["state"] == "decoding")
    clients += [send(server, LONG * 4, stream=stream)]
    wait_turns(server, lambda turns: len(turns) == 2 and turns[1]["read_tokens"] > 500)
    clients += [send(server, LONG[::-1], stream=stream)]
    wait_turns(server, lambda turns: [turn["state"] for turn in turns] == ["decoding", "reading", "queued"])
    assert len(server.answer([9, 9])) == 8  # In the place that is kept for short turns.
    for client in reversed(clients):
        client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", reset, 0))
        client.close()
    wait_turns(server, lambda turns: not turns)
    assert server.get("/v1/status")["cache"]["held"] == 0
    assert 'finished_reason="abort"} 3' in server.http.get("/metrics").text
    assert cached(server.complete(LONG[:500])) == 499


def test_a_waiting_stream_is_kept_alive(serve, deep_model):
    server = serve(deep_model, "--parallel", 1)
    with send(server, LONG * 4, 10_000):
        wait_turns(server, len)
        with server.http.stream("POST", "/v1/completions", json={"prompt": LONG[::-1], "stream": True}) as reply:
            assert next(reply.iter_lines()) == ": keep-alive"


def test_a_full_queue_answers_429(serve, deep_model):
    server = serve(deep_model, "--parallel", 1)
    clients = [send(server, LONG * 4)]
    wait_turns(server, len)
    clients += [send(server, LONG[:-600:-1]) for _ in range(256)]
    wait_turns(server, lambda turns: len(turns) == 257)
    assert "256" in refusal(server.http.post("/v1/completions", json={"prompt": "a"}), 429)
    for client in clients:
        client.close()
    wait_turns(server, lambda turns: not turns)


def test_the_same_bits_however_a_turn_was_run(serve, tiny_model, kernels):
    if kernels == "stock":
        pytest.skip("Identical bits are promised on the tuned path.")
    prompts = [tiny.token_ids(length, length) for length in (1, 7, 32, 33, 100, 250, 600, 700)]
    prompts += [prompts[-1][:333] + [4], prompts[-1]]
    alone = serve(tiny_model, "--kernels", kernels, "--slice-ms", 1e6, "--threads", 1)
    wanted = [alone.answer(prompt, 300, cache_prompt=False) for prompt in prompts]

    for flags in (["--slice-ms", 0], ["-c", 1024, "--cache-mib", 1.2]):
        server = serve(tiny_model, "--kernels", kernels, *flags)
        with ThreadPoolExecutor(len(prompts)) as pool:
            for _ in ("cold", "cached"):
                assert list(pool.map(lambda prompt, server=server: server.answer(prompt, 300), prompts)) == wanted
        totals = server.get("/v1/status")["totals"]
        assert totals["cached_tokens"] > 0
    assert totals["paused_for_pages"] > 0


def test_turns_that_are_read_together_end_at_different_times(serve, tiny_model):
    server = serve(tiny_model, "--slice-ms", 0)
    prompts = [tiny.token_ids(5, seed) for seed in range(4)]
    wanted = [server.answer(prompt, 1 + 5 * (i % 2), cache_prompt=False) for i, prompt in enumerate(prompts)]
    with ThreadPoolExecutor(len(prompts)) as pool:
        for _ in range(30):
            given = pool.map(lambda i: server.answer(prompts[i], 1 + 5 * (i % 2), cache_prompt=False), range(4))
            for ours, alone in zip(given, wanted, strict=True):
                assert [token for token, _ in ours] == [token for token, _ in alone]


def test_side_requests_do_not_evict_a_conversation(serve, tiny_model):
    server = serve(tiny_model, "-c", 2048, "--cache-mib", 2)
    server.complete(LONG[:2000])
    for seed in range(1, 60):
        server.complete(tiny.token_ids(50, seed))
    assert cached(server.complete(LONG[:1990] + [3] * 20)) == 1990


def test_metrics(server):
    for _ in range(2):
        server.complete(LONG[:100], 5)
    families = text_string_to_metric_families(server.http.get("/metrics").text)
    values = {sample.name: sample.value for family in families for sample in family.samples}
    assert values["vllm:prompt_tokens_total"] == 200
    assert values["vllm:prefix_cache_hits_total"] == 99
    assert values["vllm:generation_tokens_total"] == 10
    assert values["vllm:time_to_first_token_seconds_count"] == 2
    assert values["giveway:slices_total"] > values["giveway:slice_overruns_total"] >= 0
