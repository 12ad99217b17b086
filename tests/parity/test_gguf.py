"""GGUF files in llama.cpp and Ollama, and theirs in Sennit."""

import gzip
import os
import shutil
import unittest
from pathlib import Path

import gguf
import torch
from safetensors.torch import load_file, save_file
from servers import llama_server, ollama
from support import Case, run, sennit
from test_hub import ARCHS, FIXTURES, download
from test_tuning import orders, write_chats
from transformers import AutoModelForCausalLM, LlamaConfig

REAL_MODELS = [
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "openai-community/gpt2",
    "EleutherAI/pythia-160m",
]
# The other fixtures have heads, patterns of layers or scales that llama.cpp cannot.
RUNNABLE_NAMES = ["gpt2", "gpt_neox", "llama", "llama3", "mistral", "qwen3"]
RUNNABLE = [path for path in FIXTURES if path.name in RUNNABLE_NAMES]
MIXED = "It's 12345 o'clock.\n\n  Naïve café,\t日本語 🧶 (x += 1);  WE'LL   see\n"


class Gguf(Case):
    def export(self, model, *flags):
        path = self.folder / f"{len(list(self.folder.iterdir()))}.gguf"
        sennit("export", model, path, *flags)
        return path

    def quantise(self, path, kind):
        out = path.with_suffix(f".{kind}.gguf")
        run("llama-quantize", "--allow-requantize", path, out, kind, 2)
        return out

    def ours(self, model, prompt, count):
        ids = ",".join(map(str, prompt))
        flags = ["--ids", ids, "--tokens", count, "--greedy", "--ignore-end"]
        return sennit("generate", model, *flags)["ids"]

    def theirs(self, server, prompt, count):
        """The server refuses to return broken UTF-8, which random models write. So it is made to
        say "a", and asked which tokens were likeliest. Ids with no token have no text."""
        ids = list(prompt)
        body = {"n_predict": 1, "n_probs": 64, "logit_bias": [["a", 1000]]}
        for _ in range(count):
            step = server("/completion", {**body, "prompt": ids})["completion_probabilities"][0]
            likeliest = (each["id"] for each in step["top_logprobs"] if each["bytes"])
            ids.append(next(likeliest))
        return ids[len(prompt) :]

    def logits(self, model, ids):
        job = {"ids": torch.tensor([ids], dtype=torch.int32)}
        return load_file(self.drive("logits", job, model=model))["logits"][0]

    def check_ids_in(self, server, model, path):
        texts = [self.text.read_text()[:20000], MIXED]
        ours = self.encode_each(model, texts, whole=1)
        self.assertEqual(self.encode_each(path, texts, whole=1), ours)
        for text, ids in zip(texts, ours, strict=True):
            self.assertEqual(server("/tokenize", {"content": text})["tokens"], ids)
        return ours[0]

    def check_export(self, model, length, count):
        path = self.export(model)
        with llama_server(path, "--special") as server:
            prompt = self.check_ids_in(server, model, path)[:length]
            theirs = self.theirs(server, prompt, count)
        self.assertEqual(self.ours(model, prompt, count), theirs)
        self.assertEqual(self.ours(path, prompt, count), theirs)
        return path, prompt

    def check_quantised(self, path, prompt, count):
        """llama.cpp also rounds activations to 8 bits, which we do not. So the exact comparison is
        with its own float32 copy of the file. On the file itself, most of its tokens are ours."""
        exact = self.quantise(path, "F32")
        with llama_server(exact, "--special") as server:
            self.assertEqual(self.ours(path, prompt, count), self.theirs(server, prompt, count))
        exact.unlink()

        with llama_server(path, "--special") as server:
            theirs = self.theirs(server, prompt, count)
        ours = self.logits(path, prompt + theirs[:-1])[len(prompt) - 1 :].argmax(-1)
        same = int((ours == torch.tensor(theirs)).sum())
        types = sorted({tensor.tensor_type.name for tensor in gguf.GGUFReader(path).tensors})
        print(f"{path.name}: {same} of {count} tokens are ours too; {', '.join(types)}")
        self.assertGreaterEqual(same, 0.75 * count)

    def check_adapter(self, base, path, prompt, count):
        tuned = path.with_suffix("")
        flags = ["--lora", 2, "--lr", 0.05, "--val-fraction", 0, "--steps", 6, "--batch", 2]
        sennit("train", self.text, "--init", base, "--out", tuned, *flags)
        adapter = self.export(tuned, "--adapter")
        with llama_server(path, "--special", "--lora", adapter) as server:
            theirs = self.theirs(server, prompt, count)
        self.assertEqual(self.ours(tuned, prompt, count), theirs)
        self.assertNotEqual(self.ours(base, prompt, count), theirs)

    def random_model(self, arch):
        """Its rows are whole blocks of the K types."""
        flags = ["--arch", arch, "--layers", 6, "--width", 256, "--hidden", 256, "--heads", 4]
        flags += ["--seq", 48, "--steps", 1, "--batch", 1, "--val-fraction", 0]
        if arch == "gemma3":
            flags += ["--sliding-window", 8]
        fresh, folder = self.folder / f"{arch}.run", self.folder / arch
        sennit("train", self.text, *flags, "--out", fresh)
        sennit("export", fresh, folder)
        torch.manual_seed(0)
        weights = load_file(folder / "model.safetensors")
        noisy = {name: each + 0.05 * torch.randn_like(each) for name, each in weights.items()}
        if arch == "gemma3":  # or its scaled embedding would make it repeat one token
            noisy["model.embed_tokens.weight"] /= 16
        save_file(noisy, folder / "model.safetensors")
        return folder

    def test_llama_cpp_runs_the_random_fixtures_and_their_adapters(self):
        for fixture in RUNNABLE:
            with self.subTest(fixture.name):
                count = 4 if fixture.name == "mistral" else 24  # within its sliding window
                path, prompt = self.check_export(fixture, 2, count)
                self.check_adapter(fixture, path, prompt, count)

    def test_a_tiny_model_of_each_family_both_ways(self):
        for arch in sorted(set(ARCHS) - {"gptj"}):
            with self.subTest(arch):
                folder = self.random_model(arch)
                path, prompt = self.check_export(folder, 20, 24)
                self.check_quantised(self.quantise(path, "Q4_K_M"), prompt, 24)
                self.check_adapter(folder, path, prompt, 24)

    def test_real_models_both_ways(self):
        for name in REAL_MODELS:
            with self.subTest(name):
                path, prompt = self.check_export(download(name), 20, 32)
                for kind in ["Q8_0", "Q4_K_M"]:
                    self.check_quantised(self.quantise(path, kind), prompt, 32)
                self.check_quantised(self.export(download(name), "--dtype", "q4_0"), prompt, 32)

    @unittest.skipUnless(os.environ.get("REAL"), "REAL names no folder of tokenizers")
    def test_llama_cpp_gives_the_ids_of_real_tokenizers(self):
        for tokenizer in sorted(Path(os.environ["REAL"], "tokenizers").iterdir()):
            with self.subTest(tokenizer.name):
                folder = self.folder / tokenizer.name
                sizes = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
                config = LlamaConfig(vocab_size=152064, num_hidden_layers=1, **sizes)
                AutoModelForCausalLM.from_config(config).save_pretrained(folder)
                packed = (tokenizer / "tokenizer.json.gz").read_bytes()
                (folder / "tokenizer.json").write_bytes(gzip.decompress(packed))
                for settings in tokenizer.glob("tokenizer_config.json"):
                    shutil.copy(settings, folder)
                path = self.export(folder)
                with llama_server(path) as server:
                    self.check_ids_in(server, folder, path)

    def test_a_tuned_model_answers_and_stops_in_llama_cpp_and_ollama(self):
        base = download(REAL_MODELS[0])
        tuned = self.folder / "run"
        pairs = list(orders())
        data = write_chats(self.folder / "chats.jsonl", pairs[10:])
        flags = ["--lora", 8, "--weights", "q8_0", "--val-fraction", 0]
        sennit("train", data, "--init", base, *flags, "--out", tuned)
        merged = self.export(tuned, "--dtype", "q8_0")
        with_adapter = [self.export(base), "--lora", self.export(tuned, "--adapter")]
        chats = [([{"role": "user", "content": asked}], said) for asked, said in pairs[:10]]

        for flags in [[merged], with_adapter]:
            with llama_server(*flags) as server:
                for messages, said in chats:
                    body = {"messages": messages, "temperature": 0, "max_tokens": 32}
                    choice = server("/v1/chat/completions", body)["choices"][0]
                    self.assertEqual(choice["message"]["content"], said)
                    self.assertEqual(choice["finish_reason"], "stop")

        with ollama(merged.with_suffix(".Modelfile"), self.folder) as chat:
            for messages, said in chats:
                answer = chat(messages)
                self.assertEqual(answer["message"]["content"], said)
                self.assertEqual(answer["done_reason"], "stop")
