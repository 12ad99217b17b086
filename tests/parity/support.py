"""Running Sennit from the comparisons."""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

from safetensors.torch import save_file

BUILD = Path(os.environ.get("BUILD", "build"))


def run(*words):
    done = subprocess.run([str(word) for word in words], capture_output=True, text=True)
    if done.returncode != 0:
        raise AssertionError(f"{words} ended with {done.returncode}: {done.stderr}")
    return done.stdout


def sennit(*words):
    return json.loads(run(BUILD / "sennit", *words, "--json"))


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
