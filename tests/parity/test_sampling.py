"""The repetition penalty and a folder's own settings against transformers' `generate()`."""

import json
import shutil

import torch
from support import Case, sennit
from transformers import AutoModelForCausalLM


class Sampling(Case):
    def test_a_folders_repetition_penalty_gives_the_same_tokens(self):
        folder = shutil.copytree("tests/fixtures/hub/llama", self.folder / "model")
        (folder / "tokenizer.json").unlink()  # or Sennit would not choose the ids that it lacks
        flags = ["--ids", "5,6,7", "--tokens", 24, "--model-settings"]
        texts = set()
        for penalty in [0.7, 1.0, 1.5]:
            settings = json.dumps({"repetition_penalty": penalty, "eos_token_id": 0})
            (folder / "generation_config.json").write_text(settings)
            model = AutoModelForCausalLM.from_pretrained(folder)
            theirs = model.generate(torch.tensor([[5, 6, 7]]), max_new_tokens=24)[0, 3:].tolist()
            self.assertEqual(sennit("generate", folder, *flags)["ids"], theirs)
            texts.add(tuple(theirs))
        self.assertEqual(len(texts), 3)
