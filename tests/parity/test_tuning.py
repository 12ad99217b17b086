"""A real model learns a small task from records, and its export answers in transformers."""

import json
import random

import torch
from peft import AutoPeftModelForCausalLM
from support import Case, sennit
from test_hub import download
from transformers import AutoModelForCausalLM, AutoTokenizer

FRUITS = ["apples", "pears", "plums", "limes", "figs", "dates", "melons", "lemons"]
NAMES = ["Ada", "Ben", "Cleo", "Dan", "Eve", "Finn", "Gus", "Hana", "Ivo", "June"]


def orders():
    every = [(name, n, fruit) for name in NAMES for n in range(2, 10) for fruit in FRUITS]
    for name, n, fruit in random.Random(0).sample(every, 190):
        yield f"{name} wants {n} {fruit}.", f"{fruit};{n};{name}"


def write_chats(path, pairs):
    with path.open("w") as file:
        for question, answer in pairs:
            turns = [("user", question), ("assistant", answer)]
            messages = [{"role": role, "content": words} for role, words in turns]
            print(json.dumps({"messages": messages}), file=file)
    return path


class Tuning(Case):
    def test_a_tuned_model_answers_held_out_prompts_and_stops(self):
        base = download("HuggingFaceTB/SmolLM2-135M-Instruct")
        run, out = (self.folder / name for name in ["run", "out"])
        pairs = list(orders())
        data = write_chats(self.folder / "chats.jsonl", pairs[10:])
        sennit("train", data, "--init", base, "--lora", 8, "--out", run)
        sennit("export", run, out)

        model = AutoModelForCausalLM.from_pretrained(out)
        tokenizer = AutoTokenizer.from_pretrained(out)
        for question, answer in pairs[:10]:
            flags = ["--chat", "--prompt", question, "--greedy", "--tokens", 16]
            self.assertNotEqual(sennit("generate", base, *flags)["text"], answer)
            self.assertEqual(sennit("generate", run, *flags)["text"], answer)
            prompt = tokenizer.apply_chat_template(
                [{"role": "user", "content": question}],
                add_generation_prompt=True,
                return_tensors="pt",
            )
            ids = model.generate(**prompt, max_new_tokens=16, do_sample=False)
            added = ids[0, prompt["input_ids"].shape[1] :]
            self.assertEqual(tokenizer.decode(added), answer + "<|im_end|>")

    def test_peft_and_sennit_agree_on_an_adapter_with_new_tokens(self):
        template = self.folder / "chat.jinja"
        template.write_text(
            "{% for m in messages %}<|turn|>{{ m.content }}<|done|>{% endfor %}"
            "{% if add_generation_prompt %}<|turn|>{% endif %}"
        )
        data = self.folder / "pairs.jsonl"
        pairs = list(orders())
        lines = [json.dumps({"prompt": asked, "completion": said}) for asked, said in pairs[10:]]
        data.write_text("\n".join(lines))
        for name in ["openai-community/gpt2", "EleutherAI/pythia-160m"]:
            with self.subTest(name):
                run, out = (self.folder / name / part for part in ["run", "out"])
                run.parent.mkdir(parents=True)
                flags = ["--chat", "--chat-template", template, "--lora", 8, "--lr", 1e-3]
                flags += ["--train-tokens", "<|turn|>,<|done|>", "--steps", 40, "--batch", 4]
                sennit("train", data, "--init", download(name), *flags, "--out", run)
                sennit("export", run, out, "--adapter")

                model = AutoPeftModelForCausalLM.from_pretrained(out, dtype=torch.float32)
                tokenizer = AutoTokenizer.from_pretrained(out)
                question = pairs[0][0]
                prompt = tokenizer(f"<|turn|>{question}<|done|><|turn|>", return_tensors="pt")
                ids = model.generate(**prompt, max_new_tokens=12, do_sample=False)
                theirs = tokenizer.decode(ids[0, prompt["input_ids"].shape[1] :])
                asking = ["--chat", "--prompt", question, "--greedy", "--tokens", 12]
                ours = sennit("generate", run, *asking)["text"]
                self.assertTrue(theirs.startswith(ours + "<|done|>"), (ours, theirs))

                saved = out.with_name("saved")
                model.save_pretrained(saved, save_embedding_layers=False)
                tokenizer.save_pretrained(saved)
                self.assertEqual(sennit("generate", saved, *asking)["text"], ours)
