"""Learning a byte-level BPE beside the trainer of the `tokenizers` library, on all cores."""

import argparse
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from shared import figures, spread

END_TOKEN = "<|endoftext|>"
PIECE_CHARACTERS = 1 << 16


def pieces_of(file: Path) -> list[str]:
    """The library shares its work by pieces. Its own reader would cut at every newline, and so
    never learn a token of a newline and the indentation after it."""
    text = file.read_bytes().decode()
    return [text[at : at + PIECE_CHARACTERS] for at in range(0, len(text), PIECE_CHARACTERS)]


def their_tokenizer(file: Path, size: int) -> Any:
    from tokenizers import Tokenizer, models, pre_tokenizers, trainers

    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    trainer = trainers.BpeTrainer(
        vocab_size=size,
        special_tokens=[END_TOKEN],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(pieces_of(file), trainer)
    return tokenizer


def seconds_of(job: Callable[[], object]) -> dict[str, float]:
    before = os.times()
    job()
    after = os.times()
    return {"wall": after.elapsed - before.elapsed, "CPU": sum(after[:4]) - sum(before[:4])}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("text", type=Path)
    parser.add_argument("--size", type=int, default=32768)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    sennit = args.build / "sennit"
    with tempfile.TemporaryDirectory() as folder:
        our_folder, their_file = Path(folder, "ours"), Path(folder, "theirs.json")
        flags = ["--size", args.size, "--out", our_folder, "--force", "--json"]

        def learn_ours() -> None:
            figures(sennit, "vocab", args.text, *flags)

        def learn_theirs() -> None:
            their_tokenizer(args.text, args.size).save(str(their_file))

        rounds = [(seconds_of(learn_ours), seconds_of(learn_theirs)) for _ in range(args.rounds)]
        for clock in "wall", "CPU":
            ours = [pair[0][clock] for pair in rounds]
            theirs = [pair[1][clock] for pair in rounds]
            ratios = [b / a for a, b in zip(ours, theirs, strict=True)]
            print(f"{clock} seconds: {spread(ours)} against {spread(theirs)}: {spread(ratios)}")
        for name, tokenizer in ("ours", our_folder), ("theirs", their_file):
            flags = ["--out", Path(folder, "ids.npy"), "--force", "--json"]
            print(f"tokens, {name}: {figures(sennit, 'tokenize', tokenizer, args.text, *flags)}")


if __name__ == "__main__":
    main()
