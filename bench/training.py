"""One epoch of LoRA training by Giveway or by PEFT, on the same rows and with the same settings."""

import json
import multiprocessing
import random
import re
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx

from servers import Server

RANK = 16
ALPHA = 32
BATCH_SIZE = 4
LEARNING_RATE = 2e-4
TARGETS = ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"]
IGNORED_LABEL = -100


@dataclass(frozen=True)
class Run:
    """The rate counts real tokens, never padding, and leaves out loading and the first step."""

    tokens_per_s: float
    peak_mib: float


def write_rows(path: Path, count: int) -> None:
    """Rows of nearly one length, so that PEFT loses little to padding."""
    generator = random.Random(1)
    with path.open("w") as file:
        for _ in range(count):
            numbers = [generator.randrange(10, 100) for _ in range(6)]
            sums = [sum(numbers[: index + 1]) for index in range(len(numbers))]
            steps = [f"Adding {number} to the total makes {total}." for number, total in zip(numbers, sums)]
            messages = [
                {"role": "user", "content": f"Add these numbers one at a time: {', '.join(map(str, numbers))}."},
                {"role": "assistant", "content": " ".join(steps)},
            ]
            file.write(json.dumps({"messages": messages}) + "\n")


def peak_mib(process: int | str) -> float:
    peak = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{process}/status").read_text())
    assert peak is not None
    return int(peak[1]) / 1024


def measured(progress: list[tuple[float, float]], process: int | str) -> Run:
    """`progress` holds moments after the first step, each with the tokens done by then."""
    if len(progress) < 2:
        raise SystemExit("error: Training ended too soon to be timed. Give more --rows.")
    (start, first), (end, last) = progress[0], progress[-1]
    return Run((last - first) / (end - start), peak_mib(process))


def train_with_giveway(server: Server, rows: Path) -> Run:
    with httpx.Client(base_url=f"{server.url}/v1", trust_env=False, timeout=60) as client, rows.open("rb") as file:
        upload = client.post("/files", data={"purpose": "fine-tune"}, files={"file": file}).raise_for_status().json()
        request = {
            "training_file": upload["id"],
            "hyperparameters": {"n_epochs": 1, "batch_size": BATCH_SIZE},
            "learning_rate": LEARNING_RATE,
            "lora_config": {"rank": RANK, "alpha": ALPHA, "targets": TARGETS},
        }
        job = client.post("/fine_tuning/jobs", json=request).raise_for_status().json()
        progress = []
        while job["status"] not in ("succeeded", "failed", "cancelled"):
            figures = job["giveway"]
            if figures["step"] and figures["tokens_done"] < figures["tokens_total"]:
                progress.append((time.monotonic(), figures["tokens_done"]))
            time.sleep(0.25)
            job = client.get(f"/fine_tuning/jobs/{job['id']}").raise_for_status().json()
    if job["status"] != "succeeded":
        raise SystemExit(f"error: Giveway's job ended as {job['status']}: {job['error']}")
    return measured(progress, server.pid)


def peft_types() -> list[str]:
    has_bf16 = re.search(r"\b(avx512_|amx_)?bf16\b", Path("/proc/cpuinfo").read_text())
    return ["float32", "bfloat16"] if has_bf16 else ["float32"]


def train_with_peft(folder: Path, rows: Path, threads: int, dtype: str) -> Run:
    """Runs in a new process, so that the peak memory is that of this run alone."""
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        return pool.submit(peft_epoch, folder, rows, threads, dtype).result()


def labelled(tokenizer: Any, messages: list[dict[str, str]]) -> dict[str, list[int]]:
    """The row's tokens, with loss on its last message alone."""
    prompt = tokenizer.apply_chat_template(messages[:-1], add_generation_prompt=True, return_dict=False)
    tokens = tokenizer.apply_chat_template(messages, return_dict=False)
    return {"input_ids": tokens, "labels": [IGNORED_LABEL] * len(prompt) + tokens[len(prompt) :]}


def peft_epoch(folder: Path, rows: Path, threads: int, dtype: str) -> Run:
    # Imported here, since only the process that trains needs them.
    import peft
    import torch
    import transformers

    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    torch.set_num_threads(threads)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    base = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=getattr(torch, dtype))
    model = peft.get_peft_model(base, peft.LoraConfig(r=RANK, lora_alpha=ALPHA, target_modules=TARGETS))
    model.train()
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(trained, lr=LEARNING_RATE)
    collate = transformers.DataCollatorForSeq2Seq(tokenizer, label_pad_token_id=IGNORED_LABEL)
    examples = [labelled(tokenizer, json.loads(line)["messages"]) for line in rows.read_text().splitlines()]

    progress: list[tuple[float, float]] = []
    tokens = 0
    for start in range(0, len(examples), BATCH_SIZE):
        batch = collate(examples[start : start + BATCH_SIZE])
        model(**batch, use_cache=False).loss.backward()
        torch.nn.utils.clip_grad_norm_(trained, 1.0)
        optimizer.step()
        optimizer.zero_grad()
        tokens += int(batch["attention_mask"].sum())
        progress.append((time.monotonic(), tokens))
    return measured(progress, "self")
