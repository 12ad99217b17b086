"""Real models against transformers. They are downloaded on first use."""

import itertools
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import snapshot_download
from peft import AutoPeftModelForCausalLM, LoraConfig, PeftModel, get_peft_model
from safetensors.torch import load_file
from support import Case, random_texts, sennit
from tokenizers import Tokenizer
from transformers import AutoModelForCausalLM, AutoTokenizer

MODELS = [
    "openai-community/gpt2",
    "distilbert/distilgpt2",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "EleutherAI/pythia-160m",
]
ARCHS = ["gpt2", "gptj", "gpt_neox", "llama", "mistral", "phi3"]
ARCHS += ["qwen2", "qwen3", "smollm3", "gemma3"]
FIXTURES = [path.parent for path in sorted(Path("tests/fixtures/hub").glob("*/config.json"))]


def download(name):
    return snapshot_download(
        name,
        allow_patterns=["*.json", "merges.txt", "vocab.txt", "model.safetensors"],
        ignore_patterns=["onnx/*"],
    )


class Hub(Case):
    def load(self, folder):
        model, info = AutoModelForCausalLM.from_pretrained(
            folder, dtype=torch.float32, output_loading_info=True
        )
        self.assertFalse(any(info.values()), info)
        return model.eval().requires_grad_(False)

    def test_logits_and_greedy_tokens(self):
        for name in MODELS:
            folder = download(name)
            model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).eval()
            ids = AutoTokenizer.from_pretrained(folder)(
                self.text.read_text()[:600], return_tensors="pt"
            ).input_ids
            theirs = model(ids).logits.detach()
            ours = load_file(self.drive("logits", {"ids": ids.int()}, model=folder))["logits"]
            gap = ((ours - theirs).abs().max() / (theirs.max() - theirs.min())).item()
            print(f"{name}: logits within {gap:.1e} of their range")
            self.assertLess(gap, 1e-3)

            greedy = model.generate(
                ids[:, :20], max_new_tokens=64, do_sample=False, eos_token_id=[], pad_token_id=0
            )
            prompt = ",".join(map(str, ids[0, :20].tolist()))
            result = sennit(
                "generate", folder, "--ids", prompt, "--tokens", 64, "--greedy", "--ignore-end"
            )
            self.assertEqual(result["ids"], greedy[0, 20:].tolist())

    def test_token_ids_of_a_text_and_of_ten_thousand_random_strings(self):
        texts = random_texts(["<|endoftext|>"])
        for name in MODELS:
            folder = download(name)
            tokenizer = AutoTokenizer.from_pretrained(folder)
            sennit("tokenize", folder, self.text, "--out", self.folder / "ids.npy", "--force")
            ours = np.load(self.folder / "ids.npy").tolist()
            print(f"{name}: {len(ours)} ids")
            self.assertTrue(ours == tokenizer(self.text.read_text(), verbose=False).input_ids)
            # The file itself is the reference: transformers 5 drops SmolLM2's splitting of digits.
            self.check_ids(folder, Tokenizer.from_file(f"{folder}/tokenizer.json"), texts)

    def check_export(self, *flags, dtype="f32"):
        run, out, sample = (
            self.folder / f"{name}{len(list(self.folder.iterdir()))}"
            for name in ["run", "out", "sample"]
        )
        sample.write_bytes(self.text.read_bytes()[:2000].decode(errors="ignore").encode())
        sennit("train", sample, "--out", run, "--steps", 3, "--batch", 2, "--seq", 64, *flags)
        sennit("export", run, out, "--dtype", dtype)
        model = self.load(out)
        ids = AutoTokenizer.from_pretrained(out)(
            sample.read_text(), return_tensors="pt", verbose=False
        ).input_ids[0]
        pairs = zip(ids[:-1].split(64), ids[1:].split(64), strict=True)
        total = sum(
            torch.nn.functional.cross_entropy(model(x[None]).logits[0], y, reduction="sum")
            for x, y in pairs
        )
        ours = sennit("eval", run if dtype == "f32" else out, sample, "--seq", 64)
        self.assertEqual(ours["tokens"], len(ids) - 1)
        self.assertAlmostEqual(ours["loss"], total.item() / ours["tokens"], delta=1e-4)

    def test_transformers_computes_our_loss_after_tuning_and_export(self):
        for name in MODELS:
            self.check_export("--init", download(name))

    def test_peft_loads_our_adapter_and_agrees_with_our_merged_model(self):
        ids = torch.arange(100, 132)[None]
        cases = [(MODELS[1], "*"), (MODELS[1], "attn.[qv]"), (MODELS[2], "*")]
        for i, (name, targets) in enumerate(cases):
            run, merged, adapter = (self.folder / f"{part}{i}" for part in "rma")
            flags = ["--lora", 4, "--lora-targets", targets, "--lr", 0.003, "--val-fraction", 0]
            flags += ["--steps", 3, "--batch", 2, "--seq", 32]
            sennit("train", self.text, "--init", download(name), "--out", run, *flags)
            sennit("export", run, merged)
            sennit("export", run, adapter, "--adapter")
            base = self.load(download(name))
            before, ours = base(ids).logits, self.load(merged)(ids).logits
            theirs = PeftModel.from_pretrained(base, adapter)(ids).logits
            self.assertLess((ours - theirs).abs().max(), 1e-3 * (ours - before).abs().max())

    def test_peft_finds_the_base_of_our_adapter_by_itself(self):
        ids = torch.arange(100, 132)[None]
        run, merged, adapter = (self.folder / name for name in ["run", "merged", "adapter"])
        base = "tests/fixtures/hub/gpt2"
        flags = ["--lora", 4, "--lr", 0.003, "--val-fraction", 0, "--steps", 3, "--batch", 2]
        sennit("train", self.text, "--init", base, "--out", run, *flags)
        sennit("export", run, merged)
        sennit("export", run, adapter, "--adapter")
        before, ours = self.load(base)(ids).logits, self.load(merged)(ids).logits
        theirs = AutoPeftModelForCausalLM.from_pretrained(adapter).eval()(ids).logits
        self.assertLess((ours - theirs).abs().max(), 1e-3 * (ours - before).abs().max())

    def test_transformers_loads_every_family_in_every_dtype_with_its_byte_tokenizer(self):
        for arch in ARCHS:
            for dtype in ["f32", "f16", "bf16"]:
                self.check_export("--arch", arch, "--layers", 2, "--width", 64, dtype=dtype)

    def test_transformers_loads_the_export_and_the_adapter_of_every_fixture(self):
        ids = torch.arange(100, 132)[None]
        for fixture in FIXTURES:
            run, merged, adapter = (self.folder / f"{part}{fixture.name}" for part in "rma")
            flags = ["--lora", 2, "--lr", 0.01, "--val-fraction", 0, "--steps", 3, "--batch", 2]
            sennit("train", self.text, "--init", fixture, "--out", run, *flags)
            sennit("export", run, merged)
            sennit("export", run, adapter, "--adapter")
            ours = load_file(self.drive("logits", {"ids": ids.int()}, model=run))["logits"]
            moved = (ours - self.load(fixture)(ids).logits).abs().max()
            for model in [
                self.load(merged),
                PeftModel.from_pretrained(self.load(fixture), adapter),
            ]:
                self.assertLess((ours - model(ids).logits).abs().max(), 1e-3 * moved, fixture)

    def test_we_compute_what_peft_does_with_its_own_adapters(self):
        ids = torch.arange(100, 132)[None]
        uneven = {"use_rslora": True, "rank_pattern": {"down_proj": 5, "dense": 5, "c_fc": 1}}
        uneven["alpha_pattern"] = {"o_proj": 20, "c_attn": 3}
        bases = [*FIXTURES, "EleutherAI/pythia-160m"]  # the last is found by name, in the cache
        download(bases[-1])
        for i, (base, options) in enumerate(itertools.product(bases, [{}, uneven])):
            torch.manual_seed(i)
            config = LoraConfig(
                r=3, target_modules="all-linear", init_lora_weights=False, **options
            )
            model = AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32).eval()
            before = model(ids).logits
            model = get_peft_model(model, config).eval()
            model.save_pretrained(self.folder / str(i))
            theirs = model(ids).logits
            ours = load_file(self.drive("logits", {"ids": ids.int()}, model=self.folder / str(i)))
            gap = (ours["logits"] - theirs).abs().max()
            self.assertLess(gap, 1e-3 * (theirs - before).abs().max(), base)
