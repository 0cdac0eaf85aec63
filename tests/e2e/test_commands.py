"""The client commands and the benchmarks, against a real server."""

import json
import math
from xml.etree import ElementTree

import pytest

import tiny
from harness import jsonl, wait_for


@pytest.fixture
def run(giveway, server):
    def succeed(*arguments, **options):
        done = giveway(*arguments, "--url", server.url, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return succeed


@pytest.fixture
def rows(tmp_path):
    (tmp_path / "rows.jsonl").write_bytes(jsonl(tiny.chat_rows(8)))
    return tmp_path / "rows.jsonl"


def test_a_job_that_may_stop_early_has_a_likely_time_and_a_longest(run, server, tmp_path):
    long_rows = [{"prompt": "ba " * 200, "completion": f"ki {number}"} for number in range(32)]
    (tmp_path / "long.jsonl").write_bytes(jsonl(long_rows))
    assert "needs every step" not in run("train", tmp_path / "long.jsonl", "--dry-run", "--epochs", 60)
    enough = {"hyperparameters": {"n_epochs": "enough"}}
    report = server.report(long_rows, **enough)
    assert report["likely_s"] == math.ceil(report["expected_s"] / 2)
    job = server.start_job(long_rows, share_ppm=10_000, **enough)
    figures = server.wait_job(job, lambda job: job["giveway"]["eta_s"])["giveway"]
    assert 0 < figures["likely_eta_s"] < figures["eta_s"]


def test_train_and_look_at_the_result(run, server, rows):
    assert tiny.chat_rows(1)[0]["messages"][1]["content"] in run("train", rows, "--dry-run")
    assert server.get("/v1/files")["data"] == []
    run("train", rows, "--name", "mine", "--epochs", 2, "--rank", 4, "--validation", rows, "--max-slowdown", "5%")
    run("train", rows, "--from", "mine", "--name", "more")
    more, mine = json.loads(run("jobs", "--json"))["data"]
    assert (mine["max_slowdown_ppm"], more["lora_config"]["rank"], more["model"]) == (
        50_000,
        4,
        mine["fine_tuned_model"],
    )
    assert "succeeded" in run("jobs", "show", mine["id"])
    assert "ckpt-step-4" in run("jobs", "checkpoints", mine["id"])
    assert mine["fine_tuned_model"] in run("adapters")
    assert run("chat", "ba", "--model", "mine", "--max-tokens", 20).strip()
    run("adapters", "delete", "mine")
    assert "mine" not in [model["id"] for model in server.get("/v1/models")["data"]]


def test_a_detached_job_is_controlled(run, rows):
    job = run("train", rows, "--epochs", 1000, "--detach").strip()
    assert json.loads(run("jobs", "pace", job, "--share", "30%", "--json"))["share_ppm"] == 300_000
    for verb, status in (("pause", "paused"), ("resume", "queued"), ("cancel", "cancelled")):
        assert status in run("jobs", verb, job)


def test_failures_name_their_cause(giveway, server, rows):
    rows.write_text("\n{oops\n")
    for arguments, cause in (
        (["train", rows], "line 2"),
        (["train", rows, "--max-slowdown", 10], "10%"),
        (["chat", "a", "--model", "none"], "no model 'none'"),
    ):
        done = giveway(*arguments, "--url", server.url)
        assert (done.returncode, cause in done.stderr) == (1, True), done.stderr


def test_a_conversation_and_the_status(run):
    run("chat", "--max-tokens", 3, input="ba\nde\n")
    assert json.loads(run("status", "--json"))["totals"]["turns"] == 2
    assert "tiny" in run("status")


def test_the_benchmarks_run(run, tmp_path):
    files = ["--json", tmp_path / "out.json", "--svg", tmp_path / "out.svg"]
    for arguments in (
        ["give-way", "--read-tokens", 3500, "--delays", 2, "--repeats", 1],
        ["slowdown", "--workload", "streams", "--bound", "25%", "--seconds", 1, "--pairs", 2],
    ):
        assert run("bench", *arguments, *files)
        assert json.loads((tmp_path / "out.json").read_text())
        assert ElementTree.parse(tmp_path / "out.svg").getroot().tag.endswith("svg")
    trace = "".join(f"2023-11-16 18:15:{second:02}.5,{100 + 30 * second},9\n" for second in range(50))
    (tmp_path / "trace.csv").write_text("TIMESTAMP,ContextTokens,GeneratedTokens\n" + trace)
    assert "p95" in run("bench", "replay", tmp_path / "trace.csv", "--seconds", 1)
    speeds = run("bench", "speed", "--depth", 1000, "--repeats", 1, "--streams", 3)
    assert "Reading 1000 tokens" in speeds
    assert "Decoding, 3 streams" in speeds


def test_what_to_try_next_has_a_line_for_each_command(serve, tiny_model):
    server = serve(tiny_model, "--example", "rows.jsonl")
    wait_for(lambda: "--model lighthouse" in server.log.read_text())
    assert (
        f"\n  build/giveway train --url {server.url} rows.jsonl --name lighthouse --epochs enough\n"
        in server.log.read_text()
    )
