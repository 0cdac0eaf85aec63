"""One model over several workers, on loopback."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Thread

import pytest

import tiny
from harness import refusal, wait_for
from places import Place
from servers import free_port
from test_real_model import EXAMPLE, QUESTION


@pytest.fixture
def pair(worker):
    return Place(workers=(worker(), worker()))


def test_the_real_model_answers_and_gives_way(serve, real_model, worker):
    pair = Place(workers=(worker(threads=2), worker(threads=2)))
    server = serve(real_model, *pair.flags)
    devices = server.get("/v1/status")["devices"]
    assert [each["name"] for each in devices] == [each.address for each in pair.workers]
    assert sum(each["layers"] for each in devices) == 30
    assert "Paris" in server.chat("What is the capital of France?")
    with ThreadPoolExecutor() as pool:
        read = pool.submit(server.complete, tiny.token_ids(1000), 1)
        wait_for(lambda: any(turn["read_tokens"] > 0 for turn in server.get("/v1/status")["turns"]))
        assert server.complete([9, 8, 7], 1)["giveway"]["boundaries_missed"] == 0
        assert not read.done()
        assert read.result()["giveway"]["gave_way"] == 1


@pytest.mark.long
def test_the_real_model_learns_a_fact(serve, real_model, worker):
    pair = Place(workers=(worker(threads=2), worker(threads=2)))
    server = serve(real_model, *pair.flags)
    server.train(EXAMPLE, epochs=8, suffix="lighthouse")
    assert "Pebble" in server.chat(QUESTION, model="lighthouse")


class Meter:
    """Passes connections on to a worker, and counts their bytes both ways."""

    def __init__(self, worker):
        self.bytes = 0
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self.listener.getsockname()[1]}"
        Thread(target=self._accept, args=(worker.port,), daemon=True).start()

    def _accept(self, port):
        while True:
            ends = [self.listener.accept()[0], socket.create_connection(("127.0.0.1", port))]
            for source, sink in (ends, ends[::-1]):
                sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                Thread(target=self._pass, args=(source, sink), daemon=True).start()

    def _pass(self, source, sink):
        with suppress(OSError):
            while data := source.recv(1 << 20):
                self.bytes += len(data)
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)


def test_a_step_sends_neither_weights_nor_pages(serve, tmp_path, worker):
    folder = tiny.write_model(tmp_path / "model", hidden_size=512, intermediate_size=1024)
    meters = (Meter(worker()), Meter(worker()))
    server = serve(folder, "--quant", "f32", *Place(workers=meters).flags)
    weights = sum(each.bytes for each in meters)

    def bytes_of_a_step(depth):
        prompt = tiny.token_ids(depth)
        server.complete(prompt, 1)
        before = sum(each.bytes for each in meters)
        server.complete(prompt, 50)
        return (sum(each.bytes for each in meters) - before) / 50

    shallow, deep = bytes_of_a_step(10), bytes_of_a_step(2010)
    pages = 2000 * 3 * 2 * 256 * 4
    assert shallow < weights / 100
    assert deep - shallow < pages / 100


def test_a_worker_that_dies_is_named_and_the_job_goes_on(serve, tiny_model, tmp_path, pair):
    flags = ["--state-dir", tmp_path / "state", *pair.flags]
    server = serve(tiny_model, *flags)
    job = server.start_job(tiny.chat_rows(8), epochs=30, suffix="new")
    server.wait_job(job, lambda job: job["giveway"]["step"] > 4)
    body = {"prompt": [5], "max_tokens": 4000, "ignore_eos": True}
    with ThreadPoolExecutor() as pool:
        whole = pool.submit(server.http.post, "/v1/completions", json=body)
        with server.http.stream("POST", "/v1/completions", json=body | {"stream": True}) as stream:
            wait_for(lambda: len(server.get("/v1/status")["turns"]) == 2)
            pair.workers[1].kill()
            last = [line for line in stream.iter_lines() if line][-1]
    message = json.loads(last.removeprefix("data: "))["error"]["message"]
    assert pair.workers[1].address in message
    assert pair.workers[0].address not in message
    assert refusal(whole.result(), 500) == message
    server.expect_exit(1)
    assert message in server.log.read_text()

    pair.workers[1].start()
    server = serve(tiny_model, *flags)
    assert server.wait_job(job)["status"] == "succeeded"
    assert "Going on from step" in server.log.read_text()


def test_a_checkpoint_goes_on_under_another_split(serve, tiny_model, tmp_path, pair):
    fields = {"epochs": 40, "learning_rate": 1e-3, "lora_config": {"rank": 3}}
    alone = serve(tiny_model, "--quant", "f32")
    wanted = alone.train(tiny.chat_rows(8), **fields)["giveway"]["train_loss"]
    first = serve(tiny_model, "--quant", "f32", "--state-dir", tmp_path / "state", *pair.flags)
    job = first.start_job(tiny.chat_rows(8), **fields)
    first.wait_job(job, lambda job: job["giveway"]["step"] > 10)
    first.kill()
    second = serve(tiny_model, "--quant", "f32", "--state-dir", tmp_path / "state")
    assert second.wait_job(job)["giveway"]["train_loss"] == pytest.approx(wanted, rel=2e-3)
    assert "Going on from step" in second.log.read_text()


def test_bad_devices_and_workers(giveway, serve, tiny_model, tmp_path, worker):
    def error(*flags):
        done = giveway("serve", tiny_model, "--port", 0, "--state-dir", tmp_path / "state", *flags)
        assert done.returncode == 1
        return done.stderr

    assert "no device called 'tpu'" in error("--device", "tpu")
    assert "auto, cpu" in error("--device", "tpu")
    assert "HOST:PORT" in error("--rpc", "nowhere")
    absent = f"127.0.0.1:{free_port()}"
    lent = worker()
    assert f"Cannot reach the worker {absent}" in error("--rpc", f"{lent.address},{absent}")
    assert "twice" in error("--rpc", f"{lent.address},{lent.address}")
    assert "side lane" in error("--rpc", lent.address, "--train-threads", 1)
    too_large = error("--rpc", lent.address, "--cache-mib", 10_000_000)
    assert all(words in too_large for words in (lent.address, "MiB free", "--cache-mib", "-ngl"))
    assert "Cannot listen" in giveway("worker", "--port", lent.port).stderr

    serve(tiny_model, "--rpc", lent.address)
    assert "busy with another server" in error("--rpc", lent.address)


def test_a_worker_is_on_loopback_and_warns(worker):
    lent = worker()
    assert "no authentication" in lent.log.read_text()
    with open("/proc/net/tcp") as table:
        assert f"0100007F:{lent.port:04X} 00000000:0000 0A" in table.read()
