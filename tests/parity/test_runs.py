"""A run's files against the programs that people read them with."""

import csv
import itertools
import json
import logging
import warnings
import zlib

import lightning
import numpy as np
import torch
from safetensors import safe_open
from support import Case, sennit
from tensorboard.backend.event_processing import event_accumulator, plugin_event_accumulator

SMALL = "--layers 1 --width 16 --heads 2 --seq 16 --batch 2 --steps 20 --log-every 1".split()  # noqa: SIM905


class Scored(lightning.LightningModule):
    def __init__(self, scores):
        super().__init__()
        self.scores = scores
        self.weight = torch.nn.Parameter(torch.ones(1))

    def training_step(self, batch, index):
        self.log("score", self.scores[index])
        return self.weight.sum()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


class Runs(Case):
    def test_safetensors_opens_a_checkpoint_and_zlib_agrees_with_its_checksums(self):
        sennit("train", self.text, "--out", self.folder, *SMALL)
        with safe_open(self.folder / "last.ckpt", "numpy") as file:
            tensors = {name: file.get_tensor(name) for name in sorted(file.keys())}
            metadata = file.metadata()
        self.assertEqual(tensors["model.tokens.weight"].shape, (256, 16))
        self.assertEqual((metadata["sennit.version"], metadata["trainer.step"]), ("1", "20"))
        checksums = [f"{zlib.crc32(tensor.tobytes()):08x}" for tensor in tensors.values()]
        self.assertEqual(metadata["sennit.tensor_crc32"].split(), checksums)
        weights = b"".join(t.tobytes() for name, t in tensors.items() if name.startswith("model."))
        self.assertEqual(
            sennit("inspect", self.folder / "last.ckpt")["weights_crc32"],
            f"{zlib.crc32(weights):08x}",
        )

    def test_tensorboard_shows_each_step_once_after_a_resume(self):
        train = ["train", self.text, "--out", self.folder, *SMALL]
        sennit(*train, "--stop-after", 10)
        at_ten = (self.folder / "last.ckpt").read_bytes()
        sennit(*train, "--resume", "--stop-after", 13, "--lr", 0.5)
        (self.folder / "last.ckpt").write_bytes(at_ten)  # as if it had died at step 13
        sennit(*train, "--resume")

        lines = map(json.loads, (self.folder / "metrics.jsonl").read_text().splitlines())
        losses = [(line["step"], line["train/loss"]) for line in lines]
        expected = [(step, np.float32(loss)) for step, loss in losses]
        self.assertEqual([step for step, _ in expected], list(range(1, 21)))
        classic = event_accumulator.EventAccumulator(str(self.folder)).Reload()
        self.assertEqual([(e.step, e.value) for e in classic.Scalars("train/loss")], expected)
        plugin = plugin_event_accumulator.EventAccumulator(str(self.folder)).Reload()
        self.assertEqual(
            [(e.step, e.tensor_proto.float_val[0]) for e in plugin.Tensors("train/loss")], expected
        )
        with (self.folder / "metrics.csv").open(newline="") as file:
            self.assertEqual(
                [(int(r["step"]), float(r["train/loss"])) for r in csv.DictReader(file)], losses
            )

    def test_lightning_keeps_the_same_top_k(self):
        logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
        warnings.simplefilter("ignore")
        for seed, (k, mode) in enumerate(itertools.product([1, 2, 4], ["min", "max"])):
            torch.manual_seed(seed)
            scores = torch.randint(8, (24,)) / 4  # few values, so that there are ties
            theirs = self.folder / f"theirs{seed}"
            keeper = lightning.pytorch.callbacks.ModelCheckpoint(
                theirs,
                "{step}-{score:.2f}",
                monitor="score",
                save_top_k=k,
                mode=mode,
                every_n_train_steps=1,
            )
            lightning.Trainer(
                max_epochs=1,
                callbacks=[keeper],
                logger=False,
                enable_progress_bar=False,
                enable_model_summary=False,
            ).fit(Scored(scores), torch.utils.data.DataLoader(range(24)))
            job = {"scores": scores, "k": torch.tensor(k), "maximize": torch.tensor(mode == "max")}
            ours = self.drive("top_k", job, f"ours{seed}")
            kept = sorted(path.name for path in theirs.iterdir())
            self.assertEqual(len(kept), k)
            self.assertEqual(sorted(path.name for path in ours.glob("step*")), kept)
