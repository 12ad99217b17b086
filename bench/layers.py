"""An LSTM, a GRU and a stack of convolutions against PyTorch's. The two alternate in one run."""

import argparse
import os
import statistics
import sys
from pathlib import Path

from shared import SETUPS, fastest_setup, figures, processor, spread

RECURRENT_FORMS = ["time-first", "batch-first"]

# The ways to write each workload in PyTorch, as arguments of torch_layers.py. torch.compile does
# not trace nn.LSTM or nn.GRU.
FORMS = {
    "lstm": RECURRENT_FORMS,
    "gru": RECURRENT_FORMS,
    "conv": [
        f"{layout}{padding}{mode}"
        for layout in ["channels-last", "channels-first"]
        for padding in ["", " --pad-first"]
        for mode in ["", " --compile"]
    ],
}


def compare(name: str, args: argparse.Namespace) -> str:
    """One row. A first round finds PyTorch's fastest form, and then its best set-up."""
    key = "cpu_ms" if args.cpu_time else "step_ms"
    script = Path(__file__).with_name("torch_layers.py")
    peer = [sys.executable, script, "--threads", args.threads, "--seconds", args.seconds, name]
    best = min(FORMS[name], key=lambda form: figures(*peer, *form.split())[key])
    peer += best.split()
    products = fastest_setup(lambda setup: figures(*peer, setup=setup)[key])

    ours, theirs = [], []
    for _ in range(args.rounds):
        ours.append(figures(args.build / "bench/layers", name, args.threads, args.seconds))
        theirs.append(figures(*peer, setup=SETUPS[products]))
    onednn = "with" if theirs[0]["onednn"] else "without"
    cells = [
        name,
        f"{statistics.median(run[key] for run in ours):.3g}",
        f"{statistics.median(run[key] for run in theirs):.3g}",
        spread([b[key] / a[key] for a, b in zip(ours, theirs, strict=True)]),
        ours[0]["kernels"],
        f"{theirs[0]['torch']} {onednn} oneDNN, {best}, products by {products}",
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("workloads", nargs="*", default=list(FORMS))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=2, help="of each side in a round")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--cpu-time", action="store_true", help="compare that, not elapsed time")
    args = parser.parse_args()
    for name in args.workloads:
        if name not in FORMS:
            parser.error(f"there is no workload {name}; choose from {', '.join(FORMS)}")

    print(f"{processor()}, threads: {args.threads}\n")
    print("| Workload | Sennit, ms | PyTorch, ms | Ratio (range) | Kernels | PyTorch |")
    print("|---" * 6 + "|")
    for name in args.workloads:
        print(compare(name, args), flush=True)


if __name__ == "__main__":
    main()
