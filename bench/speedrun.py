"""speedrun.py BUILD TEXT: the wall time, from start to exit, to a validation loss of 1.88.

It runs nanoGPT's recipe in PyTorch and in Sennit, which differ by the engine alone, and the recipe
of speedrun.flags before, between and after those, so that a drift of the machine touches all.
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

from shared import SETUPS, WORKLOADS, Setup, fastest_setup, figures

TARGET = 1.88
SEEDS = [101, 102, 103]  # the recipe was tuned on 0 to 6
NANOGPT = "--arch gpt2 --steps 2000 --lr 0.001 --warmup 100 --schedule cosine --val-every 2000"
HERE = Path(__file__).parent
build, text = sys.argv[1:]


def timed(name: str, *words: object, setup: Setup | None = None) -> tuple[float, float]:
    began = time.perf_counter()
    loss = figures(*words, setup=setup)["val_loss"]
    seconds = time.perf_counter() - began
    print(f"| {name} | {loss:.3f} | {seconds:.2f} |", flush=True)
    return seconds, loss


def sennit(name: str, flags: str) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as out:
        train = [f"{build}/sennit", "train", text, "--out", out, "--quiet", "--json"]
        return timed(name, *train, *flags.split())


def speedrun(seed: int) -> tuple[float, float]:
    flags = (HERE / "speedrun.flags").read_text()
    return sennit(f"Sennit, speedrun.flags, seed {seed}", f"{flags} --seed {seed}")


def pytorch(products: str) -> tuple[float, float]:
    recipe = [sys.executable, "-B", HERE / "torch_recipe.py", text]
    return timed(f"PyTorch with {products}, nanoGPT's recipe", *recipe, setup=SETUPS[products])


step = [sys.executable, "-B", HERE / "torch_step.py", "nano"]
best = fastest_setup(lambda setup: figures(*step, setup=setup)["step_ms"])
print("| Run | Validation loss | Seconds |\n|---|---|---|")
runs = [speedrun(SEEDS[0])]
theirs, _ = pytorch(best)
runs.append(speedrun(SEEDS[1]))
same, _ = sennit("Sennit, nanoGPT's recipe", f"{WORKLOADS['nano']} {NANOGPT}")
runs.append(speedrun(SEEDS[2]))

ours = statistics.median(seconds for seconds, _ in runs)
print(f"\n{theirs / ours:.1f} times as fast: {theirs / same:.1f} from the engine,", end=" ")
print(f"and {same / ours:.1f} from the recipe")
if any(loss > TARGET for _, loss in runs):
    sys.exit(f"a run did not reach {TARGET}")
