"""The server sees real programs on its cores, and says what it does about them. The times are benchmarks."""

import os
import time

import pytest

import tiny
from harness import JOBS, every_cpu_busy, wait_for

CPUS = os.sched_getaffinity(0)
pytestmark = pytest.mark.skipif(len(CPUS) < 2, reason="needs two CPUs")


def machine_once(server, holds):
    def look():
        time.sleep(0.2)  # Fast polling would be a busy program too.
        machine = server.get("/v1/status")["machine"]
        return holds(machine) and machine

    return wait_for(look)


def long_job(server):
    job = server.start_job(tiny.chat_rows(400, length=40), epochs=1000)
    return server.wait_job(job, lambda job: job["giveway"]["tokens_done"] > 0)


def test_a_job_stands_aside_and_comes_back(serve, giveway, tiny_model):
    server = serve(tiny_model, "--threads", 2)
    job = long_job(server)
    with every_cpu_busy():
        machine_once(server, lambda machine: machine["standing_aside"] and machine["cores_wanted_by_others"] > 1.5)
        before = server.job(job)["giveway"]
        assert before["standing_aside"]
        later = server.wait_job(job, lambda job: job["giveway"]["tokens_done"] > before["tokens_done"] + 500)
        assert later["giveway"]["stood_aside_ms"] > before["stood_aside_ms"]
        assert "standing aside for other programs" in giveway("status", "--url", server.url).stdout
        assert 'giveway:standing_aside{model_name="tiny"} 1' in server.http.get("/metrics").text
        assert not server.post(f"{JOBS}/{job['id']}/pause")["giveway"]["standing_aside"]
        server.post(f"{JOBS}/{job['id']}/resume")
    machine_once(server, lambda machine: not machine["standing_aside"] and machine["background_threads"] == 2)
    with every_cpu_busy():
        machine_once(server, lambda machine: machine["standing_aside"])
        assert not server.post(f"{JOBS}/{job['id']}/cancel")["giveway"]["standing_aside"]


def test_a_dedicated_server_does_not(serve, tiny_model):
    server = serve(tiny_model, "--threads", 2, "--dedicated")
    job = long_job(server)
    with every_cpu_busy():
        machine = machine_once(server, lambda machine: machine["cores_wanted_by_others"] > 1.5)
        assert machine["dedicated"] and not machine["standing_aside"]
        assert server.job(job)["giveway"]["stood_aside_ms"] == 0


def test_the_threads_follow_the_affinity_mask_with_the_same_bits(serve, tiny_model):
    server = serve(tiny_model, "--threads", 2)

    def results():
        adapter = server.train(tiny.chat_rows(8, length=40))["fine_tuned_model"]
        return server.export(adapter), server.answer(tiny.words(200, 1), 30, model=adapter)

    def allow(cpus):
        for thread in os.listdir(f"/proc/{server.process.pid}/task"):
            os.sched_setaffinity(int(thread), cpus)

    wanted = results()
    allow([min(CPUS)])
    machine_once(server, lambda machine: machine["serving_threads"] == 1)
    assert results() == wanted
    allow(CPUS)
    machine_once(server, lambda machine: machine["serving_threads"] == 2)
