"""Decoding with SmolLM2 in each format of weights, beside llama.cpp on the same file, in
alternating rounds. LLAMA_BENCH names a llama-bench that was built for this machine."""

import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from shared import SMOLLM2, download, figures, processor, spread

FORMATS = ["f32", "bf16", "f16", "q8_0", "q4_0"]
ROUNDS = 3
SCORED_BYTES = 8000


def llama_cpp_rate(file: Path) -> float:
    program = os.environ.get("LLAMA_BENCH", "llama-bench")
    threads = len(os.sched_getaffinity(0))
    result = figures(program, "-m", file, "-p", 0, "-n", 128, "-r", 1, "-t", threads, "-o", "json")
    return float(result[0]["avg_ts"])


def seconds_to_start(build: str, model: object) -> float:
    began = time.perf_counter()
    figures(f"{build}/sennit", "generate", model, "--prompt", "Hello", "--tokens", 1, "--json")
    return time.perf_counter() - began


def compare(build: str, text: Path, folder: Path) -> None:
    model = download(SMOLLM2)
    sample = folder / "sample"
    sample.write_text(text.read_text()[:SCORED_BYTES])
    files = {name: folder / f"{name}.gguf" for name in FORMATS}
    for name, file in files.items():
        figures(f"{build}/sennit", "export", model, file, "--dtype", name, "--json")
    os.sync()

    rates: dict[str, list[float]] = {name: [] for name in FORMATS}
    shares: dict[str, list[float]] = {name: [] for name in FORMATS}
    leads: dict[str, list[float]] = {name: [] for name in FORMATS}
    for _ in range(ROUNDS):
        for name, file in files.items():
            ours = figures(f"{build}/bench/decode", file)
            rates[name].append(ours["tokens_per_second"])
            shares[name].append(ours["share_of_bandwidth"])
            leads[name].append(ours["tokens_per_second"] / llama_cpp_rate(file))

    print(processor())
    print("| Weights | Tokens/s | Over f32 | Over llama.cpp | Of bandwidth | Start, s | Loss |")
    print("|---" * 7 + "|")
    for name, file in files.items():
        gains = [own / plain for own, plain in zip(rates[name], rates["f32"], strict=True)]
        loss = figures(f"{build}/sennit", "eval", file, sample, "--seq", 512, "--json")["loss"]
        cells = [name, f"{statistics.median(rates[name]):.0f}", spread(gains), spread(leads[name])]
        cells += [f"{statistics.median(shares[name]):.0%}", f"{seconds_to_start(build, file):.2f}"]
        print(f"| {' | '.join(cells)} | {loss:.3f} |")
    print(f"From its Hugging Face folder, it starts in {seconds_to_start(build, model):.2f} s.")


with tempfile.TemporaryDirectory() as scratch:
    compare(sys.argv[1], Path(sys.argv[2]), Path(scratch))
