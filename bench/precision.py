"""Training in bf16: a step beside our float32 one and PyTorch's autocast, then a run's loss."""

import argparse
import os
import statistics
import sys
import tempfile
from pathlib import Path

from shared import WORKLOADS, figures, processor, spread

HEADINGS = [
    "Workload",
    "Step, ms",
    "Times float32 (range)",
    "Times autocast (range)",
    "Loss",
    "In float32",
]


def time_steps(build: Path, name: str, rounds: int) -> list[str]:
    """A first round finds whether compiling helps PyTorch."""
    script = Path(__file__).with_name("torch_step.py")
    threads = len(os.sched_getaffinity(0))
    eager = [sys.executable, script, name, "--bf16", "--seconds", 2, "--threads", threads]
    forms = [eager, [*eager, "--compile"]]
    autocast = min(forms, key=lambda words: figures(*words)["step_ms"])
    step = [build / "bench/step", "--json", "--seconds", 2]

    times, over_float32, over_autocast = [], [], []
    for _ in range(rounds):
        plain_ms = figures(*step, name)["step_ms"]
        mixed_ms = figures(*step, "--bf16", name)["step_ms"]
        peer_ms = figures(*autocast)["step_ms"]
        times.append(mixed_ms)
        over_float32.append(plain_ms / mixed_ms)
        over_autocast.append(peer_ms / mixed_ms)
    form = "compiled" if "--compile" in autocast else "eager"
    median_ms = statistics.median(times)
    return [f"{median_ms:.4g}", spread(over_float32), f"{spread(over_autocast)}, {form}"]


def final_loss(build: Path, name: str, text: Path, precision: str) -> str:
    recipe = f"{WORKLOADS[name]} --arch gpt2 --optimizer adamw --activations store --steps 100"
    flags = f"{recipe} --val-tokens 8192 --precision {precision} --quiet --json".split()
    with tempfile.TemporaryDirectory() as out:
        result = figures(build / "sennit", "train", text, "--out", out, *flags)
    return f"{result['val_loss']:.4f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("text", type=Path)
    parser.add_argument("workloads", nargs="*", default=["nano", "small", "gpt2"])
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()

    print(f"{processor()}\n\n| {' | '.join(HEADINGS)} |\n{'|---' * len(HEADINGS)}|")
    for name in args.workloads:
        speeds = time_steps(args.build, name, args.rounds)
        losses = [final_loss(args.build, name, args.text, kind) for kind in ("bf16", "f32")]
        print(f"| {' | '.join([name, *speeds, *losses])} |", flush=True)


if __name__ == "__main__":
    main()
