"""LoRA of rank 8 on SmolLM2-135M-Instruct, beside transformers with PEFT. A step has 8 short chats
that share a system message, and scores their answers. The two sides alternate."""

import json
import random
import resource
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from shared import (
    SETUPS,
    SMOLLM2,
    download,
    fastest_setup,
    figures,
    print_product_rates,
    spread,
    tokens_per_second,
)

ROUNDS = 3
STEPS = 4  # the first is not timed
BATCH = 8
SYSTEM = (
    "You route messages for a hardware shop. Answer with one JSON object and nothing else. It has "
    "the keys intent, item and count. The intent is order, return or ask. The item is a singular "
    "noun in lower case. The count is a whole number, and is 1 when the message gives none."
)
ITEMS = ["hammer", "ladder", "hinge", "bucket", "chisel", "padlock", "trowel", "clamp", "shovel"]
MESSAGES = [
    ("order", "Please send me {count} of the {item}."),
    ("order", "I would like to buy the {item}, {count} if you have them in stock."),
    ("return", "The {item} arrived broken, and I want to send back all {count}."),
    ("return", "Refund {count}: wrong {item}."),
    ("ask", "Do you have {count} of the {item}?"),
    ("ask", "How long would it take to get {count} of the {item} to the coast?"),
]

Chat = list[dict[str, str]]


def chat_number(number: int) -> Chat:
    draw = random.Random(number)
    intent, message = draw.choice(MESSAGES)
    facts = {"item": draw.choice(ITEMS), "count": draw.randint(2, 99)}
    return [
        {"role": "system", "content": SYSTEM},
        {"role": "user", "content": message.format(**facts)},
        {"role": "assistant", "content": json.dumps({"intent": intent} | facts)},
    ]


def peft_backward(model: Any, tokenizer: Any, chats: list[Chat]) -> int:
    """Returns how many tokens it scored. Its head, like ours, skips the prompts."""
    import torch

    batch = tokenizer.apply_chat_template(chats, padding=True, return_tensors="pt")
    prompts = tokenizer.apply_chat_template([c[:-1] for c in chats], add_generation_prompt=True)
    starts = torch.tensor([len(ids) for ids in prompts.input_ids])
    ends = batch.attention_mask.sum(1) - 1  # the newline after a turn is not scored
    positions = torch.arange(int(starts.min()), int(ends.max()))
    is_scored = (positions >= starts[:, None]) & (positions < ends[:, None])
    logits = model(**batch, use_cache=False, logits_to_keep=positions - 1).logits
    targets = batch.input_ids[:, positions]
    torch.nn.functional.cross_entropy(logits[is_scored], targets[is_scored]).backward()
    return int(is_scored.sum())


def peft_steps() -> list[float]:
    import torch
    from peft import LoraConfig, get_peft_model
    from torch_products import follow_setup
    from transformers import AutoModelForCausalLM, AutoTokenizer

    follow_setup()
    folder = download(SMOLLM2)
    tokenizer = AutoTokenizer.from_pretrained(folder, padding_side="right")
    base = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    model = get_peft_model(base, LoraConfig(r=8, lora_alpha=16, target_modules="all-linear"))
    trained = [p for p in model.train().parameters() if p.requires_grad]
    optimizer = torch.optim.AdamW(trained, lr=5e-4, fused=True)
    rates = []
    for step in range(STEPS):
        chats = [chat_number(step * BATCH + i) for i in range(BATCH)]
        began = time.perf_counter()
        scored = peft_backward(model, tokenizer, chats)
        torch.nn.utils.clip_grad_norm_(trained, 1)
        optimizer.step()
        optimizer.zero_grad()
        rates.append(scored / (time.perf_counter() - began))
    return [statistics.median(rates[1:]), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024]


def our_steps(build: str) -> list[float]:
    with tempfile.TemporaryDirectory() as out:
        data = Path(out, "chats.jsonl")
        records = ({"messages": chat_number(i)} for i in range(STEPS * BATCH))
        data.write_text("\n".join(map(json.dumps, records)))
        words = [f"{build}/sennit", "train", data, "--init", download(SMOLLM2), "--out", out]
        flags = f"--lora 8 --batch {BATCH} --steps {STEPS} --val-fraction 0 --log-every 1"
        peak = figures(*words, *flags.split(), "--quiet", "--json")["peak_memory_bytes"]
        return [tokens_per_second(out, 1), peak / 2**20]


def compare(build: str) -> None:
    print_product_rates(build)
    peer = [sys.executable, __file__, "--peft"]
    best = fastest_setup(lambda setup: 1 / figures(*peer, setup=setup)[0])
    ratios = []
    for _ in range(ROUNDS):
        ours, our_mib = our_steps(build)
        theirs, their_mib = figures(*peer, setup=SETUPS[best])
        print(f"scored tokens/s: Sennit {ours:.1f}, PEFT with {best} {theirs:.1f}", end="; ")
        print(f"MiB: Sennit {our_mib:.0f}, PEFT {their_mib:.0f}", flush=True)
        ratios.append(ours / theirs)
    print(f"times as fast: {spread(ratios)}")


if sys.argv[1] == "--peft":
    print(json.dumps(peft_steps()))
else:
    compare(sys.argv[1])
