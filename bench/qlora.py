"""LoRA of rank 8 on a random model of Llama 3.2 1B's shape, stored in bf16: steps of 1 x 256 with
recomputation, over Q4_0 and over float32 in turn. It needs 12 GB of disk."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from shared import processor, spread, tokens_per_second

ROUNDS = int(os.environ.get("ROUNDS", "3"))
SEQ = 256
FLAGS = f"--lora 8 --batch 1 --seq {SEQ} --activations recompute --val-fraction 0 --steps 3"


def write_model(folder: str) -> None:
    import torch
    from transformers import LlamaConfig, LlamaForCausalLM

    config = LlamaConfig.from_dict(
        {
            "vocab_size": 128256,
            "hidden_size": 2048,
            "intermediate_size": 8192,
            "num_hidden_layers": 16,
            "num_attention_heads": 32,
            "num_key_value_heads": 8,
            "tie_word_embeddings": True,
        }
    )
    torch.set_default_dtype(torch.bfloat16)
    LlamaForCausalLM(config).save_pretrained(folder)


def step_seconds(build: str, folder: Path, weights: str) -> float:
    """Prints the most memory that was resident, by the kernel's count, which has mapped pages."""
    run = folder / "run"
    words = [f"{build}/sennit", "train", f"{folder}/ids.bin", "--init", f"{folder}/model"]
    words += f"{FLAGS} --weights {weights} --log-every 1 --quiet --out".split()
    os.sync()
    with subprocess.Popen([*words, str(run)], stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"the run over {weights} failed")
    seconds = SEQ / tokens_per_second(str(run), 1)
    checkpoint_mib = (run / "last.ckpt").stat().st_size / 2**20
    print(
        f"{weights}: {seconds:.1f} s a step, {usage.ru_maxrss / 2**20:.3f} GiB resident,",
        f"a checkpoint of {checkpoint_mib:.0f} MiB",
        flush=True,
    )
    shutil.rmtree(run)
    return seconds


def compare(build: str, folder: Path) -> None:
    subprocess.run([sys.executable, __file__, "--write", folder / "model"], check=True)
    (folder / "ids.bin").write_bytes(os.urandom(20_000))
    print(processor())
    ratios = [
        step_seconds(build, folder, "q4_0") / step_seconds(build, folder, "f32")
        for _ in range(ROUNDS)
    ]
    print(f"A step over Q4_0 takes {spread(ratios)} times as long.")


if sys.argv[1] == "--write":
    write_model(sys.argv[2])
else:
    with tempfile.TemporaryDirectory() as scratch:
        compare(sys.argv[1], Path(scratch))
