"""Hidden states against transformers' output_hidden_states, for each family that it has."""

import torch
from safetensors.torch import load_file
from support import Case
from transformers import AutoModelForCausalLM


class HiddenStates(Case):
    def test_hidden_states(self):
        torch.manual_seed(0)
        for family in ["gpt2", "gptj", "llama"]:
            folder = f"tests/fixtures/hub/{family}"
            model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).eval()
            ids = torch.randint(model.config.vocab_size, (3, 16))
            theirs = torch.stack(model(ids, output_hidden_states=True).hidden_states).detach()
            out = self.drive("hidden_states", {"ids": ids.int()}, model=folder)
            ours = load_file(out)["states"]
            self.assertEqual(ours.shape, theirs.shape)
            sizes = theirs.abs().amax(dim=(1, 2, 3))
            self.assertGreater(sizes.min().item(), 0)
            gap = ((ours - theirs).abs().amax(dim=(1, 2, 3)) / sizes).max().item()
            print(f"{family}: {len(ours)} states, each within {gap:.1e} of its largest value")
            self.assertLess(gap, 1e-5)
