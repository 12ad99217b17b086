"""Two ranks against one process, each on one thread, through `sennit train`."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

CASES = {
    "small, 2 data ranks": ("--layers 6 --width 384 --heads 6 --seq 256 --batch 8", 1),
    "gpt2, 2 tensor ranks": (
        "--layers 12 --width 768 --heads 12 --seq 64 --batch 4 --vocab 50257",
        2,
    ),
}


def run(launcher: list[str], command: list[str]) -> tuple[float, float]:
    """Returns the median tokens per second, and the largest process's peak MiB."""
    with tempfile.TemporaryDirectory() as folder:
        text = Path(folder, "text")
        text.write_bytes(os.urandom(100_000))
        flags = "--arch gpt2 --steps 7 --threads 1 --log-every 1 --val-fraction 0 --quiet"
        process = subprocess.Popen(
            [*launcher, *command, str(text), "--out", folder, *flags.split()],
            stdout=subprocess.DEVNULL,
        )
        _, status, usage = os.wait4(process.pid, 0)
        if status != 0:
            sys.exit(f"{command} failed")
        lines = Path(folder, "metrics.jsonl").read_text().splitlines()[2:]
        return statistics.median(
            json.loads(line)["train/tokens_per_second"] for line in lines
        ), usage.ru_maxrss / 1024


for name, (shape, tensor_ranks) in CASES.items():
    train = [f"{sys.argv[1]}/sennit", "train", *shape.split()]
    ratios = []
    for _ in range(5):
        one = run([], train)
        two = run(
            ["mpirun", "--allow-run-as-root", "-np", "2"],
            [*train, f"--tensor-parallel={tensor_ranks}"],
        )
        ratios.append(two[0] / one[0])
    print(
        f"{name}: {statistics.median(ratios):.2f} times as fast",
        f"({min(ratios):.2f} to {max(ratios):.2f}),",
        f"{two[1]:.0f} MiB a rank against {one[1]:.0f} ({two[1] / one[1]:.0%})",
    )
