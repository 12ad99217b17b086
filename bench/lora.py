"""A LoRA step of GPT-2 124M beside transformers with PEFT: rank 8 on every linear layer, 4 x 256
tokens, recomputation and no dropout. Each side has a process of its own, and they alternate."""

import json
import resource
import statistics
import sys
import tempfile
import time
from pathlib import Path

from shared import (
    GPT2,
    SETUPS,
    download,
    fastest_setup,
    figures,
    print_product_rates,
    spread,
    tokens_per_second,
)

STEPS = 4  # the first is not timed
FLAGS = "--lora 8 --batch 4 --seq 256 --activations recompute --dropout 0 --val-fraction 0"


def peft_steps(folder: str) -> None:
    import torch
    from peft import LoraConfig, get_peft_model
    from torch_products import follow_setup
    from transformers import AutoModelForCausalLM

    follow_setup()
    base = AutoModelForCausalLM.from_pretrained(folder, attn_pdrop=0, embd_pdrop=0, resid_pdrop=0)
    base.gradient_checkpointing_enable()
    config = LoraConfig(r=8, lora_alpha=16, target_modules="all-linear", fan_in_fan_out=True)
    model = get_peft_model(base, config).train()
    trained = [p for p in model.parameters() if p.requires_grad]
    optimizer = torch.optim.AdamW(trained, fused=True)
    ids = torch.randint(50257, (4, 256))
    times = []
    for _ in range(STEPS):
        began = time.perf_counter()
        model(ids, labels=ids, use_cache=False).loss.backward()
        torch.nn.utils.clip_grad_norm_(trained, 1)
        optimizer.step()
        optimizer.zero_grad()
        times.append(time.perf_counter() - began)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(json.dumps([statistics.median(times[1:]), peak]))


def compare(build: str) -> None:
    folder = download(GPT2)
    print_product_rates(build)
    peer = [sys.executable, __file__, "--peft", folder]
    best = fastest_setup(lambda setup: figures(*peer, setup=setup)[0])
    print(f"PEFT is fastest with {best}")
    ratios = []
    for _ in range(3):
        with tempfile.TemporaryDirectory() as out:
            text = Path(out, "text")
            text.write_text(" ".join(map(str, range(20_000))))
            words = [f"{build}/sennit", "train", text, "--init", folder, "--out", out]
            flags = f"{FLAGS} --steps {STEPS} --log-every 1 --quiet --json".split()
            our_mib = figures(*words, *flags)["peak_memory_bytes"] / 2**20
            ours = 1024 / tokens_per_second(out, 1)
        theirs, their_mib = figures(*peer, setup=SETUPS[best])
        print(f"Sennit {ours:.2f} s, {our_mib:.0f} MiB; PEFT {theirs:.2f} s, {their_mib:.0f} MiB")
        ratios.append(theirs / ours)
    print(f"times as fast: {spread(ratios)}")


if sys.argv[1] == "--peft":
    peft_steps(sys.argv[2])
else:
    compare(sys.argv[1])
