"""Real tokenizers and chat templates against the `tokenizers` library and transformers.

REAL is a folder with templates/*.jinja, and with tokenizers/*/ that each have a tokenizer.json.gz,
and llama.cpp's vocabulary tests for it as cases.inp and cases.out.
"""

import gzip
import itertools
import json
import os
import re
import unittest
from pathlib import Path

import jinja2
import numpy as np
from safetensors import safe_open
from support import Case, random_texts, sennit
from tokenizers import Tokenizer
from transformers import PreTrainedTokenizerFast

REAL = Path(os.environ.get("REAL", ""))
VARIABLES = {"bos_token": "<s>", "eos_token": "</s>"}
MARKUP = r"<\|\w+\|>|<\w+_of_turn>|\[/?[A-Z_]+\]"


def say(role, content, **rest):
    return {"role": role, "content": content, **rest}


WEATHER = {
    "type": "function",
    "function": {
        "name": "weather",
        "description": 'The "sky" <today> in 東京',
        "parameters": {"type": "object", "properties": {"days": {"minimum": 0.5}}, "required": []},
    },
}
CALL = {"id": "abcdef123", "function": {"name": "weather", "arguments": {"days": 2, "at": "Köln"}}}
SYSTEM = say("system", "Be brief. ")
TURNS = [say("user", " Hello,\nfriend "), say("assistant", "Grüße!")]
THOUGHTS = [
    say("user", "2+2?"),
    say("assistant", "<think>\nAdd.\n</think>\n\nFour."),
    say("user", "3+3?"),
    say("assistant", "Six.", reasoning_content="Add again."),
]
CALLS = [
    say("user", "Will it rain?"),
    say("assistant", "", tool_calls=[CALL]),
    say("tool", '{"rain": true}', tool_call_id="abcdef123"),
    say("assistant", "Yes."),
]
CHATS = [(TURNS, None), (TURNS * 3, None), (THOUGHTS, None), (CALLS, [WEATHER, WEATHER])]


def unpacked(source, parent):
    folder = parent / source.name
    folder.mkdir()
    text = gzip.decompress((source / "tokenizer.json.gz").read_bytes())
    (folder / "tokenizer.json").write_bytes(text)
    for settings in source.glob("tokenizer_config.json"):
        (folder / settings.name).write_bytes(settings.read_bytes())
    return folder


def with_markup(source, templates, parent):
    """The tokenizer with the templates' special tokens: its file, and transformers' class."""
    markup = {token for path in templates for token in re.findall(MARKUP, path.read_text())}
    file = unpacked(source, parent) / "tokenizer.json"
    tokenizer = Tokenizer.from_file(str(file))
    known = {token.content for token in tokenizer.get_added_tokens_decoder().values()}
    tokenizer.add_special_tokens(sorted((markup | set(VARIABLES.values())) - known))
    tokenizer.save(str(file))
    return file, PreTrainedTokenizerFast(tokenizer_object=tokenizer, **VARIABLES)


@unittest.skipUnless(os.environ.get("REAL"), "REAL=folder gives the files")
class Text(Case):
    def test_published_cases_a_text_and_ten_thousand_random_strings(self):
        sources = sorted((REAL / "tokenizers").iterdir())
        self.assertTrue(sources)
        for source in sources:
            folder = unpacked(source, self.folder)
            cases = (source / "cases.inp").read_bytes().decode().split("\n__ggml_vocab_test__\n")
            lines = (source / "cases.out").read_text().splitlines()
            published = [[int(word) for word in line.split()] for line in lines]
            self.assertEqual(self.encode_each(folder, cases[:-1]), published)

            reference = Tokenizer.from_file(str(folder / "tokenizer.json"))
            tokens = [token.content for token in reference.get_added_tokens_decoder().values()]
            texts = random_texts(tokens)
            self.check_ids(folder, reference, texts)

            jumble = self.folder / "jumble"  # several blocks, with every kind of border
            jumble.write_bytes("".join(texts * 8).encode())
            for file in [self.text, jumble]:
                sennit("tokenize", folder, file, "--out", self.folder / "ids.npy", "--force")
                theirs = reference.encode(file.read_bytes().decode(), add_special_tokens=False).ids
                self.assertTrue(np.load(self.folder / "ids.npy").tolist() == theirs)
            print(f"{source.name}: {len(published)} cases, and {len(theirs)} ids of a jumble")

    def our_chat(self, tokenizer, template, messages, tools, asks):
        job = {"template": template, "messages": messages, "tools": tools, "asks": asks}
        chat = json.dumps(job | {"variables": VARIABLES})
        with safe_open(self.drive("chat", {}, model=tokenizer, chat=chat), "np") as file:
            parts = {name: file.get_tensor(name).tolist() for name in sorted(file.keys())}
            return file.metadata()["text"], parts

    def check_chat(self, reference, file, template, messages, tools, asks):
        options = {"tools": tools, "chat_template": template, "add_generation_prompt": asks}
        try:
            text = reference.apply_chat_template(messages, tokenize=False, **options)
        except jinja2.TemplateError as refusal:
            with self.assertRaisesRegex(AssertionError, re.escape(str(refusal))):
                self.our_chat(file, template, messages, tools, asks)
            return
        ours, parts = self.our_chat(file, template, messages, tools, asks)
        self.assertEqual(ours, text)
        ids = [id for part in parts.values() for id in part]
        theirs = reference.apply_chat_template(messages, **options)["input_ids"]
        self.assertEqual(ids, theirs[: len(ids)])
        self.assertIn(reference.decode(theirs[len(ids) :]).strip(), ["", "</s>"])

        answers = [reference.decode(part) for name, part in parts.items() if "answer" in name]
        said = [message for message in messages if message["role"] == "assistant" and not asks]
        for answer, message in zip(answers, said, strict=True):
            self.assertIn(message["content"].split("\n")[-1], answer)
            self.assertRegex(answer, r"(end\|>|eot_id\|>|_turn>|</s>)$")
            self.assertNotRegex(answer, r"assistant|model|user")

    def test_every_template_renders_and_encodes_as_in_transformers(self):
        templates = sorted((REAL / "templates").glob("*.jinja"))
        self.assertTrue(templates)
        names = ["qwen", "phi3", "llama3"]
        tokenizers = {
            n: with_markup(REAL / "tokenizers" / n, templates, self.folder) for n in names
        }
        cases = list(itertools.product(templates, CHATS, [[], [SYSTEM]], [False, True]))
        for path, (turns, tools), opening, asks in cases:
            with self.subTest(template=path.name, turns=turns, opening=opening, asks=asks):
                file, reference = tokenizers[next((n for n in names if n in path.name), "llama3")]
                messages = opening + (turns[:-1] if asks else turns)
                self.check_chat(reference, file, path.read_text(), messages, tools, asks)
        print(f"{len(cases)} chats under {len(templates)} templates")
