"""Encoding beside the `tokenizers` library, on one thread each, and on one very long word."""

import argparse
import os
import random
import tempfile
import time
from pathlib import Path

from shared import figures, spread

WORD_BYTES = 50_000_000


def their_seconds(file: Path, text: str) -> float:
    """At its best: without offsets, and on the whole text or line by line, whichever is faster."""
    from tokenizers import Tokenizer

    times = []
    for batch in [text], text.splitlines(keepends=True):
        tokenizer = Tokenizer.from_file(str(file))  # with an empty cache, as ours has
        began = time.perf_counter()
        tokenizer.encode_batch_fast(batch, add_special_tokens=False)
        times.append(time.perf_counter() - began)
    return min(times)


def compare(program: Path, file: Path, text: Path, rounds: int) -> None:
    ours, ratios = [], []
    for _ in range(rounds):
        ours.append(figures(program, file, text)["seconds"])
        ratios.append(their_seconds(file, text.read_text()) / ours[-1])
    speeds = [text.stat().st_size / 1e6 / seconds for seconds in ours]
    print(f"{file}: {spread(speeds)} MB/s, {spread(ratios)} times as fast")


def time_long_words(program: Path, file: Path) -> None:
    words = {
        "one letter": b"a" * WORD_BYTES,
        "random letters": bytes(random.Random(0).choices(b"etaoinsr", k=WORD_BYTES // 50)) * 50,
    }
    for name, word in words.items():
        with tempfile.NamedTemporaryFile() as saved:
            Path(saved.name).write_bytes(word)
            cost = figures(program, file, saved.name)
        print(f"  a word of 50 MB, of {name}: {cost['seconds']:.1f} s, {cost['mib']:.0f} MiB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("text", type=Path)
    parser.add_argument("tokenizers", type=Path, nargs="+", help="tokenizer.json files")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    for file in args.tokenizers:
        compare(args.build / "bench/encode", file, args.text, args.rounds)
        time_long_words(args.build / "bench/encode", file)


if __name__ == "__main__":
    main()
