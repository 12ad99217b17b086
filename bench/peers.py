"""Sennit against PyTorch and transformers. The two alternate, on the same cores, in one run."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

WORKLOADS = ["tiny", "nano", "small", "gpt2", "long", "deep", "long-linformer"]
TUNED_ALLOCATOR = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "17179869184"}


def figures(*words: object) -> Any:
    command = [str(word) for word in words]
    return json.loads(
        subprocess.check_output(
            command, env=os.environ | TUNED_ALLOCATOR if words[0] == sys.executable else None
        )
    )


def spread(ratios: list[float]) -> str:
    return f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"


def training(build: Path, names: list[str], rounds: int) -> None:
    script = Path(__file__).with_name("torch_step.py")
    threads = len(os.sched_getaffinity(0))
    print("| Workload | Sennit, ms | PyTorch, ms | Ratio (range) | GFLOP/s |", end=" ")
    print("Sennit, MiB | PyTorch, MiB |")
    print("|---|---|---|---|---|---|---|")
    for name in names:
        ours, theirs = [], []
        for _ in range(rounds):
            ours.append(figures(build / "bench/step", "--json", "--seconds", 2, name))
            theirs.append(
                figures(
                    sys.executable, script, name.split("-")[0], "--seconds", 2, "--threads", threads
                )
            )
        cells = [
            f"{statistics.median(run[key] for run in runs):.4g}"
            for key in ["step_ms", "gflops", "peak_mib"]
            for runs in (ours, theirs)
        ]
        ratio = spread([b["step_ms"] / a["step_ms"] for a, b in zip(ours, theirs, strict=True)])
        print(
            "|",
            " | ".join([name, cells[0], cells[1], ratio, cells[2], cells[4], cells[5]]),
            "|",
            flush=True,
        )


def inference(build: Path, text: Path, rounds: int) -> None:
    from huggingface_hub import snapshot_download
    from transformers import AutoModelForCausalLM, AutoTokenizer

    folder = snapshot_download(
        "openai-community/gpt2",
        allow_patterns=["*.json", "model.safetensors"],
        ignore_patterns=["onnx/*"],
    )
    model = AutoModelForCausalLM.from_pretrained(folder).eval()
    tokenizer = AutoTokenizer.from_pretrained(folder)
    prompt = tokenizer(text.read_text()[:200], return_tensors="pt").input_ids[:, :8]
    decoding, encoding = [], []
    for _ in range(rounds):
        ours = figures(build / "bench/inference", folder, text)
        for _ in range(2):
            began = time.perf_counter()
            model.generate(
                prompt, max_new_tokens=64, min_new_tokens=64, do_sample=False, pad_token_id=0
            )
        decoded = time.perf_counter()
        tokenizer.backend_tokenizer.encode(text.read_text())
        speeds = 64 / (decoded - began), text.stat().st_size / 1e6 / (time.perf_counter() - decoded)
        print(f"Sennit {ours}; transformers {speeds[0]:.1f} tokens/s, {speeds[1]:.2f} MB/s")
        decoding.append(ours["tokens_per_second"] / speeds[0])
        encoding.append(ours["megabytes_per_second"] / speeds[1])
    print(f"times as fast: decoding {spread(decoding)}, encoding {spread(encoding)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("workloads", nargs="*", default=WORKLOADS)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--inference", type=Path, metavar="TEXT", help="decode, and encode TEXT")
    args = parser.parse_args()
    if args.inference:
        inference(args.build, args.inference, args.rounds)
    else:
        training(args.build, args.workloads, args.rounds)


if __name__ == "__main__":
    main()
