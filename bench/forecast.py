"""What `sennit train --dry-run` forecasts for each workload, beside what the run then takes."""

import sys
import tempfile

from shared import WORKLOADS, figures, random_text

print("| Workload | Forecast, MiB | Peak, MiB | Error | Forecast, s | Taken, s |")
print("|---|---|---|---|---|---|")
for name, shape in WORKLOADS.items():
    with tempfile.TemporaryDirectory() as out:
        steps = 500 if name in ("tiny", "nano") else 10
        flags = f"{shape} --arch gpt2 --steps {steps} --val-fraction 0 --quiet --json".split()
        train = [f"{sys.argv[1]}/sennit", "train", random_text(out), "--out", out, *flags]
        said, taken = figures(*train, "--dry-run"), figures(*train)
    forecast, peak = said["memory_bytes"] / 2**20, taken["peak_memory_bytes"] / 2**20
    cells = f"{forecast:.0f} | {peak:.0f} | {forecast / peak - 1:+.0%}"
    print(f"| {name} | {cells} | {said['seconds']:.1f} | {taken['seconds']:.1f} |", flush=True)
