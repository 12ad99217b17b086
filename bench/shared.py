"""What the comparisons have in common."""

import json
import os
import statistics
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

GPT2 = "openai-community/gpt2"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
TUNED_ALLOCATOR = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "17179869184"}

# As flags of `sennit train --arch gpt2`.
WORKLOADS = {
    "tiny": "--layers 3 --width 48 --heads 4 --seq 64 --batch 4 --vocab 16",
    "nano": "--layers 4 --width 128 --heads 4 --seq 64 --batch 12",
    "small": "--layers 6 --width 384 --heads 6 --seq 256 --batch 8",
    "gpt2": "--layers 12 --width 768 --heads 12 --seq 64 --batch 4 --vocab 50257",
    "long": "--layers 4 --width 128 --heads 4 --seq 8192 --batch 1",
    "deep": "--layers 48 --width 128 --heads 4 --seq 512 --batch 8",
}
WORKLOADS["long-linformer"] = WORKLOADS["long"] + " --attention linformer"

# The ways in which PyTorch can multiply, as variables of its environment.
Setup = dict[str, str]
SETUPS: dict[str, Setup] = {"its own BLAS": {}, "oneDNN": {"PEER_ONEDNN": "1"}}
for library in Path("/usr/lib").glob("*/openblas-openmp/libopenblas.so.0"):
    SETUPS["OpenBLAS"] = {"LD_PRELOAD": str(library)}


def figures(*words: object, setup: Setup | None = None) -> Any:
    """Runs a program, and returns the JSON that it prints. Python gets its best allocator."""
    env = os.environ | TUNED_ALLOCATOR | (setup or {}) if words[0] == sys.executable else None
    return json.loads(subprocess.check_output([str(word) for word in words], env=env))


def print_product_rates(build: Path | str) -> None:
    script = Path(__file__).with_name("torch_products.py")
    ours = figures(Path(build, "bench/gemm"), "--json")
    rates = {name: figures(sys.executable, script, setup=SETUPS[name]) for name in SETUPS}
    theirs = ", ".join(f"{rate:.0f} with {name}" for name, rate in rates.items())
    print(f"{processor()}\nGFLOP/s of bare products: Sennit {ours:.0f}; PyTorch {theirs}")
    if max(rates.values()) < 0.85 * ours:
        print("PyTorch is under 85% of our rate, so look for a build that suits this processor.")


def fastest_setup(cost: Callable[[Setup], float]) -> str:
    """Tries each on the job itself, for the one with the fastest bare products may lose there."""
    return min(SETUPS, key=lambda name: cost(SETUPS[name]))


def random_text(folder: str) -> Path:
    """A file of bytes that every workload's vocabulary has."""
    text = Path(folder, "text")
    text.write_bytes(bytes(1 + byte % 9 for byte in os.urandom(100_000)))
    return text


def tokens_per_second(run: str, warm_up: int) -> float:
    lines = Path(run, "metrics.jsonl").read_text().splitlines()[warm_up:]
    return float(statistics.median(json.loads(x)["train/tokens_per_second"] for x in lines))


def download(name: str) -> str:
    from huggingface_hub import snapshot_download

    patterns = ["*.json", "model.safetensors"]
    return str(snapshot_download(name, allow_patterns=patterns, ignore_patterns="onnx/*"))


def processor() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    facts = {key.strip(): value.strip() for key, _, value in (x.partition(":") for x in lines)}
    return (
        f"{facts.get('model name')}, family {facts.get('cpu family')}, model {facts.get('model')}; "
        f"{len(os.sched_getaffinity(0))} cores"
    )


def spread(ratios: list[float]) -> str:
    return f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
