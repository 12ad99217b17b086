"""Tuning all-MiniLM-L6-v2 and embedding with it, beside transformers, on the paragraphs of a text.
The peer's batches are sorted by length. Sennit's times include loading and saving, and the peer's
do not."""

import json
import sys
import tempfile
import time
from pathlib import Path

from shared import (
    MINILM,
    SETUPS,
    Setup,
    download,
    fastest_setup,
    figures,
    print_product_rates,
    spread,
)

ROUNDS = 3
TUNED_TEXTS = 480
EMBEDDED_TEXTS = 1000


def paragraphs(text: Path, count: int) -> list[str]:
    return [part for part in text.read_text().split("\n\n") if part.strip()][:count]


def peer(job: str, text: Path) -> float:
    import torch_classifier as theirs
    from torch_products import follow_setup

    follow_setup()
    folder = download(MINILM)
    if job == "embed":
        texts = paragraphs(text, EMBEDDED_TEXTS)
        return theirs.embed(folder, texts, theirs.by_length(folder, texts, 32))[1]
    texts = paragraphs(text, TUNED_TEXTS)
    classes = [i % 4 for i in range(len(texts))]
    return theirs.tune(folder, texts, classes, theirs.by_length(folder, texts, theirs.BATCH))[1]


def ours(build: str, job: str, text: Path) -> float:
    model = download(MINILM)
    texts = paragraphs(text, EMBEDDED_TEXTS if job == "embed" else TUNED_TEXTS)
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, "texts.jsonl")
        records = ({"text": each, "label": i % 4} for i, each in enumerate(texts))
        data.write_text("\n".join(map(json.dumps, records)))
        words = ["embed", model, data, "--out", f"{folder}/vectors.npy"]
        if job == "tune":
            words = ["train", data, "--init", model, "--task", "classify", "--out", f"{folder}/run"]
            words += ["--steps", str(TUNED_TEXTS // 16), "--val-fraction", "0", "--quiet"]
        began = time.perf_counter()
        figures(f"{build}/sennit", *words, "--json")
        return time.perf_counter() - began


def compare(build: str, job: str, text: Path) -> None:
    def peer_seconds(setup: Setup) -> float:
        return float(figures(sys.executable, __file__, f"--{job}", text, setup=setup))

    best = fastest_setup(peer_seconds)
    ratios = []
    for _ in range(ROUNDS):
        own = ours(build, job, text)
        theirs = peer_seconds(SETUPS[best])
        print(f"{job}: Sennit {own:.1f} s, transformers with {best} {theirs:.1f} s", flush=True)
        ratios.append(theirs / own)
    print(f"{job}: {spread(ratios)} times as fast")


if sys.argv[1].startswith("--"):
    print(peer(sys.argv[1].removeprefix("--"), Path(sys.argv[2])))
else:
    print_product_rates(sys.argv[1])
    compare(sys.argv[1], "tune", Path(sys.argv[2]))
    compare(sys.argv[1], "embed", Path(sys.argv[2]))
