"""Running Sennit from the comparisons."""

import json
import os
import random
import subprocess
import tempfile
import unicodedata
import unittest
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file

BUILD = Path(os.environ.get("BUILD", "build"))


def run(*words):
    done = subprocess.run([str(word) for word in words], capture_output=True, text=True)
    if done.returncode != 0:
        raise AssertionError(f"{words} ended with {done.returncode}: {done.stderr}")
    return done.stdout


def sennit(*words):
    return json.loads(run(BUILD / "sennit", *words, "--json"))


def random_texts(tokens):
    """Of characters as old as Unicode 3.2, on which both sides' tables agree, and emoji."""
    old = (chr(code) for code in range(0x20, 0x30000))
    letters = [c for c in old if unicodedata.ucd_3_2_0.category(c) not in ("Cn", "Cs")]
    groups = [
        letters + list("😀🧶" * 2000),
        " \n\t\r\u00a0\u2003\u180e\u3000",
        "abcdeST'sltvrmd\u0301\u0323\u1112\u1161ſ▁",
        "0123456789²٣",
        [*tokens, "'ll", "  "],
    ]
    draw = random.Random(0)
    return [
        "".join(draw.choice(draw.choice(groups)) for _ in range(draw.randrange(24)))
        for _ in range(10000)
    ]


class Case(unittest.TestCase):
    """A test with a folder of its own, and a text: DATA if that is set, or Sennit's headers."""

    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.text = Path(os.environ.get("DATA") or self.folder / "text")
        if not os.environ.get("DATA"):
            headers = sorted(Path("include/sennit").glob("*.h"))
            self.text.write_bytes(b"".join(path.read_bytes() for path in headers))

    def drive(self, job, tensors, out="out", **metadata):
        tensors = {name: tensor.contiguous().clone() for name, tensor in tensors.items()}
        save_file(tensors, self.folder / "in", {k: str(v) for k, v in metadata.items()})
        run(BUILD / "tests/parity/driver", job, self.folder / "in", self.folder / out)
        return self.folder / out

    def encode_each(self, folder, texts, **metadata):
        job = {
            "text": torch.tensor(list("".join(texts).encode()), dtype=torch.uint8),
            "ends": torch.tensor(np.cumsum([len(text.encode()) for text in texts])),
        }
        each = load_file(self.drive("encode", job, model=folder, **metadata))
        return [each[str(i)].tolist() for i in range(len(texts))]

    def check_ids(self, folder, reference, texts):
        theirs = reference.encode_batch(texts, add_special_tokens=False)
        for text, ours, its in zip(texts, self.encode_each(folder, texts), theirs, strict=True):
            self.assertEqual(ours, its.ids, ascii(text))
