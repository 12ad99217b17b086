"""inference.py BUILD TEXT: greedy decoding with GPT-2 124M beside transformers, from the start of
TEXT. Each side has a process of its own, and they alternate."""

import sys
import time
from pathlib import Path

from shared import GPT2, SETUPS, download, fastest_setup, figures, print_product_rates, spread

PROMPT_TOKENS, NEW_TOKENS = 8, 64
ROUNDS = 5


def transformers_speed(folder: str, text: str) -> float:
    """Tokens a second. The first of two runs warms the caches, and the second counts."""
    from torch_products import follow_setup
    from transformers import AutoModelForCausalLM, AutoTokenizer

    follow_setup()
    model = AutoModelForCausalLM.from_pretrained(folder).eval()
    tokenizer = AutoTokenizer.from_pretrained(folder)
    start = Path(text).read_text()[:200]
    prompt = tokenizer(start, return_tensors="pt").input_ids[:, :PROMPT_TOKENS]
    length = {"min_new_tokens": NEW_TOKENS, "max_new_tokens": NEW_TOKENS}
    for _ in range(2):
        began = time.perf_counter()
        model.generate(prompt, do_sample=False, pad_token_id=0, **length)
    return NEW_TOKENS / (time.perf_counter() - began)


def compare(build: str, text: str) -> None:
    folder = download(GPT2)
    print_product_rates(build)
    peer = [sys.executable, __file__, "--transformers", folder, text]
    best = fastest_setup(lambda setup: 1 / figures(*peer, setup=setup))
    ratios = []
    for _ in range(ROUNDS):
        ours = figures(f"{build}/bench/inference", folder, text)
        theirs = figures(*peer, setup=SETUPS[best])
        print(f"Sennit {ours}; transformers with {best} {theirs:.1f} tokens/s")
        ratios.append(ours["tokens_per_second"] / theirs)
    print(f"times as fast: {spread(ratios)}")


if sys.argv[1] == "--transformers":
    print(transformers_speed(sys.argv[2], sys.argv[3]))
else:
    compare(sys.argv[1], sys.argv[2])
