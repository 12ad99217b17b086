"""Two ranks against one process, each on one thread, through `sennit train`."""

import sys
import tempfile

from shared import WORKLOADS, figures, random_text, spread, tokens_per_second

FLAGS = "--arch gpt2 --steps 7 --threads 1 --log-every 1 --val-fraction 0 --quiet --json"


def run(launcher: str, flags: str) -> tuple[float, float]:
    """Returns the median tokens per second, and the first process's peak MiB."""
    with tempfile.TemporaryDirectory() as out:
        train = [f"{sys.argv[1]}/sennit", "train", random_text(out), "--out", out]
        result = figures(*launcher.split(), *train, *f"{FLAGS} {flags}".split())
        return tokens_per_second(out, 2), result["peak_memory_bytes"] / 2**20


for name, kind, split in [("small", "data", 1), ("gpt2", "tensor", 2)]:
    ratios = []
    for _ in range(5):
        one = run("", WORKLOADS[name])
        two = run(
            "mpirun --allow-run-as-root -np 2", f"{WORKLOADS[name]} --tensor-parallel {split}"
        )
        ratios.append(two[0] / one[0])
    print(
        f"{name}, 2 {kind} ranks: {spread(ratios)} times as fast,",
        f"{two[1]:.0f} MiB a rank against {one[1]:.0f} ({two[1] / one[1]:.0%})",
    )
