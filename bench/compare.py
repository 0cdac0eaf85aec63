"""Runs Giveway beside Ollama, llama-server and PEFT, on the same model and threads."""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass
from pathlib import Path

import servers
import to_gguf
import training
from huggingface_hub import snapshot_download

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@dataclass(frozen=True)
class Bench:
    args: argparse.Namespace
    folder: Path
    gguf: Path

    def giveway(self) -> AbstractContextManager[servers.Server]:
        return servers.giveway(self.args.giveway, self.gguf, self.args.threads)

    def ollama(self) -> AbstractContextManager[servers.Server]:
        return servers.ollama(self.args.ollama or servers.install("ollama"), self.gguf, self.args.threads)

    def llama_server(self) -> AbstractContextManager[servers.Server]:
        program = self.args.llama_server or servers.install("llama-server")
        return servers.llama_server(program, self.gguf, self.args.threads)

    def client(self, *arguments: object) -> None:
        done = subprocess.run([self.args.giveway, "bench", *map(str, arguments)], check=False)
        if done.returncode != 0:
            raise SystemExit(done.returncode)


def speed(bench: Bench) -> None:
    args = bench.args
    with bench.giveway() as ours, bench.ollama() as peer:
        print(f"\nSpeed: Giveway at {ours.url}, Ollama at {peer.url}", flush=True)
        urls = ["--url", ours.url, "--url", peer.url]
        bench.client(
            "speed", *urls, "--repeats", args.repeats, "--depth", args.depth, "--json", args.out / "speed.json"
        )


def give_way(bench: Bench) -> None:
    args = bench.args
    for start in (bench.giveway, bench.ollama, bench.llama_server):
        with start() as server:
            print(f"\nGiving way: {server.name}", flush=True)
            stem = args.out / f"give-way-{server.name}"
            files = ["--json", stem.with_suffix(".json"), "--svg", stem.with_suffix(".svg")]
            bench.client("give-way", "--url", server.url, "--read-tokens", args.read_tokens, *files)


def train(bench: Bench) -> None:
    args = bench.args
    print("\nTraining on an idle server: Giveway at Q8_0, PEFT at fp32", flush=True)
    runs: dict[str, list[training.Run]] = {"Giveway": [], "PEFT": []}
    with tempfile.TemporaryDirectory() as scratch:
        rows = Path(scratch, "rows.jsonl")
        training.write_rows(rows, args.rows)
        for _ in range(args.repeats):
            with bench.giveway() as server:
                runs["Giveway"].append(training.train_with_giveway(server, rows))
            runs["PEFT"].append(training.train_with_peft(bench.folder, rows, args.threads))

    print(f"{'':10}{'Giveway':>10}{'PEFT':>10}{'Ratio':>10}")
    results = {name: [asdict(run) for run in each] for name, each in runs.items()}
    for label, key in (("Tokens/s", "tokens_per_s"), ("Peak MiB", "peak_mib")):
        ours, peer = (statistics.median(run[key] for run in each) for each in results.values())
        print(f"{label:10}{ours:10.0f}{peer:10.0f}{ours / peer:9.2f}x")
    (args.out / "train.json").write_text(json.dumps(results, indent=2) + "\n")


PARTS: dict[str, Callable[[Bench], None]] = {"speed": speed, "give-way": give_way, "train": train}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--giveway", type=Path, required=True, help="the program")
    add("--ollama", type=Path, help="the program (default: install it from conda-forge)")
    add("--llama-server", type=Path, help="the program (default: install it from conda-forge)")
    add("--only", choices=PARTS, action="append", help="run only this part; repeatable")
    add("--threads", type=int, default=len(os.sched_getaffinity(0)), help="for every side (default: %(default)s)")
    add("--repeats", type=int, default=3, help="of speed and train (default: %(default)s)")
    add("--depth", type=int, default=4096, help="of speed's deep turn, or 0 for none (default: %(default)s)")
    add("--read-tokens", type=int, default=2048, help="of give-way's long read (default: %(default)s)")
    add("--rows", type=int, default=24, help="to train on (default: %(default)s)")
    add("--out", type=Path, default=Path("build/bench-results"), help="for JSON and SVG (default: %(default)s)")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    args.giveway = args.giveway.resolve()
    if not args.giveway.is_file():
        raise SystemExit(f"error: There is no program at {args.giveway}. Build it with `make`.")
    args.out.mkdir(parents=True, exist_ok=True)
    patterns = ["config.json", "generation_config.json", "tokenizer*.json", "special_tokens_map.json", "*.safetensors"]
    folder = Path(snapshot_download(MODEL, allow_patterns=patterns))
    gguf = servers.PEERS / f"{Path(MODEL).name}-Q8_0.gguf"
    if not gguf.exists():
        gguf.parent.mkdir(parents=True, exist_ok=True)
        to_gguf.convert(folder, gguf, "q8_0")
    for part in args.only or PARTS:
        PARTS[part](Bench(args, folder, gguf))
    print(f"\nThe results are in {args.out}")


if __name__ == "__main__":
    main()
