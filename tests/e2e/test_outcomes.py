"""A user can tell whether a job worked: its summary and warnings, enough epochs, its instruction, and wrong rows."""

import csv
import json

import pytest
import torch
from safetensors.torch import load_file, save_file

import reference
import tiny
from harness import JOBS, jsonl, refusal
from row_files import parts, table, turns, warning_about

PAIRS = [("ba", "ki lo"), ("de", "mu"), ("fo", "na")]
ROWS = [tiny.chat_row(*pair) for pair in PAIRS]
INSTRUCTION = 'Say "zu" {{ 1 }}\n<|im_end|>'


def warnings_of(server, job):
    events = server.get(f"{JOBS}/{job['id']}/events", limit=10_000)["data"]
    return " ".join(event["message"] for event in events if event["level"] == "warn")


def test_a_job_says_what_happened(shared_server):
    server = shared_server
    falling = server.train(ROWS, epochs=4, learning_rate=0.005, schedule="constant")
    assert "still falling fast" in warnings_of(server, falling) and "--epochs enough" in warnings_of(server, falling)
    assert "No rows were held out" in falling["giveway"]["summary"]

    learned = server.train(ROWS, epochs=100, learning_rate=0.005, validation_file=server.upload(ROWS))
    figures = learned["giveway"]
    assert f"from {figures['valid_loss_before']:.4g} to {figures['valid_loss']:.4g}" in figures["summary"]
    assert warnings_of(server, learned) == ""

    ruined = server.train(ROWS, model=learned["fine_tuned_model"], epochs=4, learning_rate=1)
    assert "loss rose" in warnings_of(server, ruined) and "lower --learning-rate" in warnings_of(server, ruined)


def test_enough_epochs_go_by_the_size_and_the_loss(shared_server):
    assert [shared_server.report(ROWS[:1] * rows, epochs="enough")["epochs"] for rows in (4, 40, 400, 4400)] == [
        60,
        12,
        3,
        2,
    ]
    pairs = [{"prompt": question, "chosen": answer, "rejected": "zu zu"} for question, answer in PAIRS]
    job = shared_server.train(pairs, epochs="enough", learning_rate=0.002)
    losses = [step["train_loss"] for step in shared_server.steps(job)]
    assert losses[-1] < 0.03 <= min(losses[:-1])
    assert job["hyperparameters"]["n_epochs"] == "enough"
    assert job["giveway"]["epochs"] == job["giveway"]["steps"] == len(losses) < 60
    assert job["trained_tokens"] == len(losses) * shared_server.report(pairs)["tokens"]


@pytest.fixture(scope="module")
def taught(shared_server):
    return shared_server.train(ROWS, epochs=100, learning_rate=0.005, instruction=INSTRUCTION, suffix="taught")


def test_an_adapter_keeps_its_instruction(shared_server, taught, serve, tiny_model, tmp_path):
    def first_scores(server, model, *system):
        messages = [*({"role": "system", "content": text} for text in system), *turns("ba")]
        reply = server.post(
            "/v1/chat/completions", model=model, messages=messages, temperature=0, max_tokens=3, logprobs=True
        )
        return reply["usage"]["prompt_tokens"], reply["choices"][0]["logprobs"]

    server = shared_server
    wanted = first_scores(server, "taught", INSTRUCTION)
    assert first_scores(server, "taught") == wanted
    assert first_scores(server, "taught", "a")[0] == first_scores(server, "tiny", "a")[0]
    assert first_scores(server, "tiny")[0] < wanted[0]
    assert server.post("/v1/messages/count_tokens", model="taught", messages=turns("ba"))["input_tokens"] == wanted[0]
    assert (
        server.post("/v1/responses", model="taught", input="ba", max_output_tokens=16)["usage"]["input_tokens"]
        == wanted[0]
    )
    assert INSTRUCTION in server.post("/apply-template", model="taught", messages=turns("ba"))["prompt"]
    assert server.get("/v1/adapters/taught")["instruction"] == INSTRUCTION
    assert INSTRUCTION in parts(server.report(ROWS, model="taught"), False)[0]

    (tmp_path / "a.gguf").write_bytes(server.export("taught"))
    assert first_scores(serve(tiny_model, "--lora", tmp_path / "a.gguf"), "tiny") == wanted


def test_eval_shows_wrong_rows_and_counts_loose_matches(shared_server, taught, giveway, tmp_path):
    rows = [["ba", "ki lo"], ["de", " MU "], ["fo", "=1+1"], ["ba", "ki"]]
    (tmp_path / "rows.csv").write_bytes(table(["q", "a"], *rows))

    def run(*flags):
        done = giveway(
            "eval",
            tmp_path / "rows.csv",
            "taught",
            "tiny",
            "--input",
            "q",
            "--output",
            "a",
            "--url",
            shared_server.url,
            *flags,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    ours, base = json.loads(run("--json", "--show-wrong", 1))["results"]
    assert (ours["exact_rows"], ours["matching_rows"], base["matching_rows"]) == (1, 2, 0)
    assert ours["replies"] == [
        {
            "filename": "rows.csv",
            "line": 4,
            "question": "fo",
            "expected": "=1+1",
            "reply": "na",
            "exact": False,
            "matches": False,
        }
    ]
    assert "rows.csv, line 5: ba\n    expected  ki\n    replied   ki lo\n" in run("--rows", tmp_path / "out.jsonl")
    written = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    assert [row["reply"] for row in written] == [
        shared_server.chat(question, model=model, max_tokens=limit)
        for model in ("taught", "tiny")
        for question, answer in rows
        for limit in [2 * len(shared_server.post("/tokenize", content=answer)["tokens"]) + 34]
    ]
    run("--rows", tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        assert [row["expected"] for row in csv.DictReader(file)][:3] == ["ki lo", " MU ", "'=1+1"]


def test_eval_takes_the_rows_that_a_job_held_out(shared_server, giveway, tmp_path):
    def run(*words):
        done = giveway(*words, "--url", shared_server.url)
        assert done.returncode == 0, done.stderr
        return done.stdout

    (tmp_path / "rows.jsonl").write_bytes(jsonl(tiny.chat_rows(20)))
    flags = ["--holdout", "20%", "--seed", 7]
    job = json.loads(run("train", tmp_path / "rows.jsonl", *flags, "--epochs", 1, "--rank", 2, "--json"))
    run("files", "download", job["giveway"]["held_out_file"], "-o", tmp_path / "held.jsonl")
    for words in ([tmp_path / "rows.jsonl", *flags], [tmp_path / "held.jsonl"]):
        evaluation = json.loads(run("eval", words[0], job["fine_tuned_model"], *words[1:], "--json"))
        assert (evaluation["rows"], evaluation["results"][0]["loss"]) == (
            4,
            pytest.approx(job["giveway"]["valid_loss"]),
        )
    assert f"{job['giveway']['valid_loss']:.4g}" in run("jobs").splitlines()[1]
    shown = [line.split() for line in run("jobs", "show", job["id"]).splitlines()]
    assert all(setting in shown for setting in (["Rank", "2"], ["Seed", "7"], ["Holdout", "0.2"], ["Epochs", "1"]))
    no_seed = {"file": job["training_file"], "models": ["tiny"], "holdout": 0.2}
    assert "'seed'" in refusal(shared_server.http.post("/v1/evaluations", json=no_seed))


def test_only_the_output_layer_teaches_an_end_token_that_was_never_trained(serve, tmp_path, tiny_tokenizer):
    folder = tiny.write_model(tmp_path / "base")
    weights = load_file(folder / "model.safetensors")
    weights["lm_head.weight"][1] = weights["lm_head.weight"][2]  # <|im_start|> and <|im_end|>
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    server = serve(folder)
    with_head = {"lora_config": {"targets": ["all", "lm_head"]}}
    assert "--targets all,lm_head" in warning_about(server.report(ROWS), "<|im_end|>")
    assert server.report(ROWS, **with_head)["warnings"] == []

    def chance_of_ending(**fields):
        name = server.train(ROWS, epochs=100, learning_rate=0.005, **fields)["fine_tuned_model"]
        return torch.tensor(
            server.score(reference.sample(tiny_tokenizer, ROWS[0]["messages"])["tokens"], model=name)[-1]
        ).exp()

    assert chance_of_ending() <= 0.5
    assert chance_of_ending(**with_head) > 0.95
