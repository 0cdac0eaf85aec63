"""Several models in one server: what is loaded, the budget of memory, and each base's jobs and adapters."""

import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

import reference
import tiny
from harness import JOBS, refusal, wait_for

SMALL = ("--ctx-size", 1024, "--cache-mib", 10)  # Each model then takes 11 MiB.
LONG = {"prompt": [5], "max_tokens": 1000, "ignore_eos": True, "stream": True}


@pytest.fixture(scope="module")
def three(tmp_path_factory):
    folder = tmp_path_factory.mktemp("three")
    for seed, name in enumerate("abc"):
        tiny.write_model(folder / name, seed=seed + 1)
    return folder


def loaded(server):
    return {name for name, state in server.states().items() if state == "loaded"}


def resident_mib(server):
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1]) / 1024


def test_each_model_answers_as_it_does_alone(serve, three):
    prompt = tiny.token_ids(300)
    alone = {name: serve(three / name).answer(prompt, 40) for name in "abc"}
    server = serve([three / "b", three / "a"], "--models-dir", three)
    assert server.states() == {"b": "loaded", "a": "loaded", "c": "unloaded"}
    assert server.answer(prompt, 40) == alone["b"]
    with ThreadPoolExecutor(30) as pool:
        answers = list(pool.map(lambda name: server.answer(prompt, 40, model=name), "abc" * 10))
    assert answers == [alone[name] for name in "abc" * 10]
    families = {each.name: each for each in text_string_to_metric_families(server.http.get("/metrics").text)}
    assert {each.labels["model_name"]: each.value for each in families["giveway:model_loads"].samples} == dict.fromkeys(
        "abc", 1
    )


def test_a_server_with_no_model(serve):
    server = serve([])
    assert server.get("/v1/models")["data"] == server.get(JOBS)["data"] == server.get("/v1/adapters")["data"] == []
    assert server.get("/v1/status")["model"] is None
    assert server.http.get("/metrics").status_code == 200
    assert "giveway pull" in refusal(server.http.post("/v1/completions", json={"prompt": "a"}), 404)
    assert server.get(f"/v1/files/{server.upload(b'kept')}")["bytes"] == 4


def test_the_folder_is_looked_at_again(serve, three, tiny_gguf, tmp_path):
    folder = tmp_path / "models"
    (folder / "repository").mkdir(parents=True)
    server = serve([], "--models-dir", folder)
    for name in ("repository/one.gguf", "repository/mmproj-one.gguf", "mtp-one.gguf", ".hidden.gguf"):
        shutil.copyfile(tiny_gguf, folder / name)
    (folder / "broken.gguf").write_bytes(b"GGUF cut")
    (folder / "notes.txt").write_text("not a model")
    assert server.answer("ba", model="one")
    assert server.states() == {"broken": "unloaded", "one": "loaded"}
    assert "cut short" in refusal(server.http.post("/v1/completions", json={"prompt": "a", "model": "broken"}))
    assert [each["id"] for each in server.get("/v1/models")["data"]] == ["one"]

    shutil.copytree(three / "a", folder / "two")
    first = server.answer("ba", model="two")
    server.post("/models/unload", model="two")
    shutil.copyfile(three / "b" / "model.safetensors", folder / "two" / "model.safetensors")
    assert server.answer("ba", model="two") == serve(three / "b").answer("ba") != first
    shutil.rmtree(folder / "repository")
    assert "one" not in server.states()
    assert "in --models-dir" in server.http.request("DELETE", "/api/delete", json={"model": "two"}).json()["error"]


def test_an_idle_model_goes_after_its_keep_alive_and_a_named_one_stays(serve, three):
    server = serve(three / "a", "--models-dir", three, "--keep-alive", "200ms")
    first = server.answer("ba", model="b")
    server.post("/models/load", model="c", keep_alive="1h")
    wait_for(lambda: loaded(server) == {"a", "c"})
    assert server.answer("ba", model="b") == first
    assert server.post("/models/unload", model="a")["unloaded"]
    assert server.get("/v1/status")["cache"]["held"] == 0
    assert server.complete("ba")["model"] == "a"


def test_the_budget_evicts_the_longest_idle_and_never_one_in_use(serve, three):
    server = serve([], "--models-dir", three, "--memory-mib", 25, "--slice-ms", 0, *SMALL)
    for name in "abac":
        server.answer("ba", model=name)
    assert loaded(server) == {"a", "c"}

    def use(name):
        with server.http.stream("POST", "/v1/completions", json=LONG | {"model": name}) as response:
            return response.status_code, response.read()

    # Each of three clients either gets its whole reply, or is told to wait.
    with ThreadPoolExecutor(3) as pool:
        for status, body in pool.map(use, "abc" * 4):
            assert body.endswith(b"[DONE]\n\n") if status == 200 else (status, b"are in use" in body) == (429, True)
    assert server.get("/models")["memory"]["held_bytes"] <= 25 << 20


def test_a_model_that_cannot_fit_gets_the_numbers(serve, giveway, three, tmp_path):
    server = serve([], "--models-dir", three, "--memory-mib", 5, *SMALL)
    message = refusal(server.http.post("/v1/completions", json={"prompt": "a"}))
    assert "a needs 11 MiB, and the budget of memory is 5 MiB" in message
    done = giveway(
        "serve", three / "a", three / "b", "--memory-mib", 15, *SMALL, "--port", 0, "--state-dir", tmp_path / "s"
    )
    assert "b needs 11 MiB, and 11 of the budget's 15 MiB (--memory-mib) are in use: a has 11" in done.stderr


def test_a_job_holds_its_base_and_its_memory(serve, three):
    server = serve([], "--models-dir", three, "--memory-mib", 40, "--ctx-size", 1024, "--cache-mib", 19)
    server.answer("ba", model="b")
    job = server.start_job(tiny.chat_rows(40), model="a", epochs=1000)
    server.wait_job(job, lambda job: job["giveway"]["step"])
    assert loaded(server) == {"a"}
    response = server.http.post("/v1/completions", json={"prompt": "a", "model": "b"})
    assert re.search(rf"b needs 20 MiB.* a has 20, The job {job['id']} has \d+", refusal(response, 429))
    assert not server.post("/models/unload", model="a")["unloaded"]
    server.post(f"{JOBS}/{job['id']}/cancel")
    wait_for(lambda: not loaded(server))
    assert server.answer("ba", model="b")


def test_an_unload_gives_the_memory_back(serve, real_model):
    server = serve(real_model)
    first = server.answer("The capital of France is")
    with_it = resident_mib(server)
    for _ in range(3):
        server.post("/models/unload", model=real_model.name)
        assert resident_mib(server) < with_it - 130
        assert server.answer("The capital of France is") == first


def test_turns_go_on_during_a_load_that_many_requests_wait_for(serve, tiny_model, real_model):
    server = serve(tiny_model, "--models-dir", real_model.parent, "--slice-ms", 0)
    with ThreadPoolExecutor(40) as pool:
        waiting = [pool.submit(server.complete, "Hello", 1, model=real_model.name) for _ in range(40)]
        wait_for(lambda: server.get("/v1/status")["computations"])
        assert server.complete("ba", 1)["giveway"]["boundaries_missed"] == 0
        assert server.states()[real_model.name] == "loading"
        assert len({each.result()["choices"][0]["text"] for each in waiting}) == 1


def test_jobs_adapters_and_names_of_two_bases(serve, three, tmp_path):
    flags = ("--models-dir", three, "--state-dir", tmp_path / "state")
    server = serve(three / "a", *flags)
    file = server.upload(tiny.chat_rows(8))
    jobs = [server.post(JOBS, model=name, training_file=file, suffix="mine", seed=1) for name in "ba"]
    jobs.append(server.post(JOBS, model="b", training_file=file, suffix="only-b", seed=2))
    ended = [server.wait_job(job) for job in jobs]
    assert [job["status"] for job in ended] == ["succeeded"] * 3
    assert {each.id for each in server.openai.fine_tuning.jobs.list(limit=1)} == {job["id"] for job in jobs}
    assert [each.id for each in server.openai.files.list(purpose="fine-tune", limit=1)] == [file]
    server.post("/v1/adapters/b/mine/promote", to="live")
    answers = {name: server.answer("ba", model=name) for name in ("mine", "a/mine", "b/mine", "only-b", "live")}
    assert answers["mine"] == answers["a/mine"] != answers["b/mine"] == answers["live"]
    listed = {each["id"]: each["parent"] for each in server.get("/v1/models")["data"]}
    assert listed.items() >= {"mine": "a", "b/mine": "b", "only-b": "b", "live": "b", "c": None}.items()
    results = server.post("/v1/evaluations", file=file, models=["a", "b", "b/mine"])["results"]
    assert results[0]["loss"] != results[1]["loss"] > results[2]["loss"]

    server.stop()
    server = serve(three / "a", *flags)
    assert server.export("only-b").startswith(b"GGUF")
    assert loaded(server) == {"a"}
    assert {name: server.answer("ba", model=name) for name in answers} == answers
    server.http.delete(f"/v1/files/{file}").raise_for_status()
    assert not list((tmp_path / "state").rglob(file))
    server.stop()
    assert serve(three / "b", "--state-dir", tmp_path / "state").answer("ba", model="mine") == answers["b/mine"]


def test_feedback_from_the_terminal_goes_to_the_base_that_answered(giveway, serve, three, lora_folder):
    server = serve([three / "a", three / "b"], "--alias", "gpt-*=live")
    for name in ("a/same", "b/same"):
        server.send_adapter(name, lora_folder).raise_for_status()
    server.post("/v1/adapters/b/same/promote", to="live")
    assert [server.get(f"/v1/models/{name}")["parent"] for name in ("a/same", "b/same", "live")] == ["a", "b", "b"]
    for name in ("live", "b/same", "same", "b", "b:latest", "gpt-4"):
        done = giveway("chat", "--url", server.url, "--model", name, "--max-tokens", 1, input="ba\n/bad\n")
        assert done.returncode == 0, done.stderr
    stored = [turn["model"] for turn in server.get("/v1/chat/completions")["data"]]
    assert sorted(stored) == ["b", "b", "b/same", "b/same", "b/same", "same"]


def test_one_job_at_a_time_and_a_paused_one_makes_room_for_another_bases(serve, three, tmp_path):
    flags = ("--models-dir", three, "--state-dir", tmp_path / "state")
    server = serve([], *flags)
    long = server.start_job(tiny.chat_rows(40), model="b", epochs=1000)
    server.wait_job(long, lambda job: job["giveway"]["step"])
    short = server.start_job(tiny.chat_rows(4), model="c")
    assert server.job(short)["status"] == "queued"
    assert "needs this file" in refusal(server.http.delete(f"/v1/files/{long['training_file']}"))
    server.post(f"{JOBS}/{long['id']}/pause")
    assert server.wait_job(short)["status"] == "succeeded"
    step = server.post(f"{JOBS}/{long['id']}/resume")["giveway"]["step"]
    server.kill()
    server = serve([], *flags)
    server.wait_job(long, lambda job: job["giveway"]["step"] > step + 1)
    assert loaded(server) == {"b"}


def test_two_files_of_one_base_share_its_adapters(serve, tiny_model, tiny_gguf, tmp_path):
    shutil.copyfile(tiny_gguf, tmp_path / "q8.gguf")
    server = serve([tiny_model, tmp_path / "q8.gguf"], "--quant", "f32")
    job = server.train(tiny.chat_rows(8), model="q8", suffix="mine")
    assert job["fine_tuned_model"].startswith("ft:q8:")
    assert len(server.get(JOBS)["data"]) == 1
    assert (
        server.answer("ba", model="tiny/mine")
        != server.answer("ba", model="q8/mine")
        != server.answer("ba", model="q8")
    )


def test_conversations_of_every_base(serve, three):
    server = serve([three / "a", three / "b"], "--record")
    ids = []
    for index, name in enumerate("abbaab"):
        body = {"messages": [{"role": "user", "content": tiny.words(3, index)}], "max_tokens": 3, "model": name}
        ids.append(server.post("/v1/chat/completions", body)["id"])
    server.post("/v1/feedback", id=ids[1], correction="gu")
    assert server.post("/v1/files/from_conversations", model="b", hold_out=False)["giveway"]["rows"] == 1
    assert len(server.get("/v1/chat/conversations")["data"]) == 6
    seen = []
    for turn in server.openai.chat.completions.list(limit=2):
        seen.append(server.openai.chat.completions.delete(turn.id).id)
    assert sorted(seen) == sorted(ids)


def test_flags_for_one_model_go_to_the_first_and_a_config_gives_each_its_own(serve, three, tmp_path):
    for name in "ab":
        reference.with_lora(three / name, tmp_path / f"lora-{name}")
    (tmp_path / "b.jinja").write_text("B {{ messages[0].content }}")
    (tmp_path / "giveway.toml").write_text(
        f"""
        ctx_size = 512
        parallel = 3
        record = true
        [models.b]
        ctx-size = 256
        lora = ["own={tmp_path / "lora-b"}"]
        chat-template-file = "{tmp_path / "b.jinja"}"
        alias = "second"
        [models."third-1.0"]
        model = "{three / "c"}"
        """
    )
    flags = ("--config", tmp_path / "giveway.toml", "--parallel", 2, "--lora", f"first={tmp_path / 'lora-a'}")
    server = serve([three / "a", three / "b"], *flags)
    listed = {each["id"]: (each["parent"], each["max_model_len"]) for each in server.get("/v1/models")["data"]}
    assert listed == {
        "a": (None, 512),
        "b": (None, 256),
        "third-1.0": (None, 512),
        "first": ("a", 512),
        "own": ("b", 256),
        "second": ("b", 256),
    }
    assert loaded(server) == {"a", "b"}
    status = server.get("/v1/status")
    assert (status["parallel"], status["record"]) == (2, True)
    assert (
        server.post("/apply-template", model="second", messages=[{"role": "user", "content": "x"}])["prompt"] == "B x"
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("port = ", "line 1"),
        ("prot = 1", "'prot' is not a flag"),
        ("parallel = 0", "'parallel' is wrong"),
        ("[models.a]\nport = 1", "[models.a]: 'port' is not a flag that one model can have"),
        ("[models.SmolLM2-1.7B]\nparallel = 1", '[models."SmolLM2-1.7B"]'),
        ("keep-alive = 'soon'", "as in 300, 5m"),
        ("lora = 'x.gguf'", "first chat model"),
        ("[models.a]\nmodel = 'owner/absent'", "giveway pull owner/absent"),
    ],
)
def test_a_wrong_config_names_its_cause(giveway, tmp_path, text, cause):
    (tmp_path / "giveway.toml").write_text(text)
    done = giveway(
        "serve", "--config", tmp_path / "giveway.toml", "--state-dir", tmp_path / "state", env={"GIVEWAY_PORT": 0}
    )
    assert (done.returncode, cause in done.stderr) == (1, True), done.stderr


def test_the_models_command(serve, giveway, three):
    server = serve([], "--models-dir", three)
    env = {"GIVEWAY_URL": server.url}
    assert giveway("models", "load", "a", "b", env=env).stdout == "Loaded a\nLoaded b\n"
    assert giveway("models", "unload", "a", env=env).stdout == "Unloaded a\n"
    rows = giveway("models", env=env).stdout.splitlines()
    assert ["unloaded" in row for row in rows[1:4]] == [True, False, True]
    assert "1 of 3 models loaded: b" in giveway("status", env=env).stdout
    assert "There is no model 'x'" in giveway("models", "load", "x", env=env).stderr
