"""Training steps beside PyTorch's. The two alternate, on the same cores, in one run."""

import argparse
import os
import statistics
import sys
from pathlib import Path

from shared import SETUPS, WORKLOADS, fastest_setup, figures, print_product_rates, spread

HEADINGS = "Workload, Sennit ms, PyTorch ms, Ratio (range), GFLOP/s, Of the limit, MiB, PyTorch MiB"


def compare(build: Path, name: str, rounds: int) -> str:
    """One row. A first round finds PyTorch's best set-up, and whether compiling helps."""
    script = Path(__file__).with_name("torch_step.py")
    threads = len(os.sched_getaffinity(0))
    eager = [sys.executable, script, name.split("-")[0], "--seconds", 2, "--threads", threads]
    products = fastest_setup(lambda setup: figures(*eager, setup=setup)["step_ms"])
    setup = SETUPS[products]
    forms = [eager, [*eager, "--compile"]]
    peer = min(forms, key=lambda words: figures(*words, setup=setup)["step_ms"])

    ours, theirs, shares = [], [], []
    for _ in range(rounds):
        before = figures(build / "bench/limit")
        ours.append(figures(build / "bench/step", "--json", "--seconds", 2, name))
        shares.append(ours[-1]["gflops"] / max(before, figures(build / "bench/limit")))
        theirs.append(figures(*peer, setup=setup))
    middle = {
        key: [statistics.median(run[key] for run in runs) for runs in (ours, theirs)]
        for key in ["step_ms", "gflops", "peak_mib"]
    }
    form = "eager" if peer is eager else "compiled"
    cells = [
        name,
        f"{middle['step_ms'][0]:.4g}",
        f"{middle['step_ms'][1]:.4g}, {form} with {products}",
        spread([b["step_ms"] / a["step_ms"] for a, b in zip(ours, theirs, strict=True)]),
        f"{middle['gflops'][0]:.0f}",
        f"{statistics.median(shares):.0%}",
        *(f"{mib:.0f}" for mib in middle["peak_mib"]),
    ]
    return f"| {' | '.join(cells)} |"


def print_gain_of_threads(build: Path, name: str, rounds: int) -> None:
    step = [build / "bench/step", "--json", "--seconds", 2, "--threads"]
    gains = [
        figures(*step, 1, name)["step_ms"] / figures(*step, 2, name)["step_ms"]
        for _ in range(rounds)
    ]
    print(f"On {name}, two threads are {spread(gains)} times as fast as one.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()

    print_product_rates(args.build)
    print(f"\n| {HEADINGS.replace(', ', ' | ')} |\n{'|---' * 8}|")
    for name in args.workloads:
        print(compare(args.build, name, args.rounds), flush=True)
    print()
    if "small" in args.workloads:
        print_gain_of_threads(args.build, "small", args.rounds)
    if "long" in args.workloads:
        print_gain_of_threads(args.build, "long-one-key-head", args.rounds)


if __name__ == "__main__":
    main()
