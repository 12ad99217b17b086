"""Public files of records, as they are, against transformers' `apply_chat_template()`.

REAL is as in test_text.py, and also has records/*.json and records/*.jsonl.
"""

import itertools
import json
import math
import os
import unittest

import jinja2
from safetensors.numpy import load_file
from support import Case, sennit
from test_text import REAL, VARIABLES, say, with_markup

EXPRESSES_ALL = REAL / "templates/qwen3.jinja"
SMALL_MODEL = ["--arch", "llama", "--layers", 1, "--width", 16, "--heads", 2, "--seq", 8192]
SHAREGPT_ROLES = {"system": "system", "human": "user", "gpt": "assistant", "observation": "tool"}


def rows_of(path):
    if path.suffix == ".jsonl":
        return [json.loads(line) for line in path.read_text().splitlines()]
    content = json.loads(path.read_text())
    return content if isinstance(content, list) else [content]


def as_function(given):
    return given if "function" in given else {"type": "function", "function": given}


def from_sharegpt(turn):
    if turn["from"] == "function_call":
        return say("assistant", "", tool_calls=[as_function(json.loads(turn["value"]))])
    return say(SHAREGPT_ROLES[turn["from"]], turn["value"])


def from_parts(message):
    if isinstance(message["content"], str):
        return message
    parts = {"text": [], "reasoning": [], "tool_call": []}
    for part in message["content"]:
        parts[part["type"]].append(part["value"])
    plain = say(message["role"], "".join(parts["text"]))
    if parts["reasoning"]:
        plain["reasoning_content"] = "".join(parts["reasoning"])
    if parts["tool_call"]:
        plain["tool_calls"] = [as_function(json.loads(call)) for call in parts["tool_call"]]
    return plain


def messages_of(row):
    """What a user's conversion script would make of a row."""
    if "messages" in row:
        return [from_parts(message) for message in row["messages"]]
    if "conversations" in row:
        chosen = [row["chosen"]] if "chosen" in row else []
        return [from_sharegpt(turn) for turn in row["conversations"] + chosen]
    question = "\n".join(filter(None, [row["instruction"], row.get("input")]))
    return [say("user", question), say("assistant", row.get("output", row.get("response")))]


def tools_of(row):
    return [as_function(tool) for tool in json.loads(row.get("tools") or "[]")] or None


@unittest.skipUnless(os.environ.get("REAL"), "REAL=folder gives the files")
class Records(Case):
    def setUp(self):
        super().setUp()
        self.files = sorted((REAL / "records").glob("*.json*"))
        self.assertTrue(self.files)
        self.templates = sorted((REAL / "templates").glob("*.jinja"))
        file, self.reference = with_markup(REAL / "tokenizers/qwen", self.templates, self.folder)
        self.tokenizer = file.parent
        (self.tokenizer / "tokenizer_config.json").write_text(json.dumps(VARIABLES))

    def train(self, file, steps):
        run = self.folder / file.stem
        model = [*SMALL_MODEL, "--tokenizer", self.tokenizer, "--chat-template", EXPRESSES_ALL]
        recipe = ["--steps", steps, "--batch", 1, "--val-fraction", 0, "--lr", 0.01]
        return run, sennit("train", file, *model, *recipe, "--out", run)

    def test_every_file_trains_as_it_is(self):
        for file in self.files:
            with self.subTest(file=file.name):
                run, result = self.train(file, steps=4)
                self.assertEqual(result["step"], 4)
                score = sennit("eval", run, file)
                wanted = [row for row in rows_of(file) if row.get("label", True)]
                self.assertEqual(score["records"], len(wanted))
                self.assertLess(score["loss"], math.log(len(self.reference)))

    def their_ids(self, file, template):
        """By the number of each record that is not labelled false."""
        return {
            number: self.reference.apply_chat_template(
                messages_of(row), tools=tools_of(row), chat_template=template.read_text()
            )["input_ids"]
            for number, row in enumerate(rows_of(file), start=1)
            if row.get("label", True)
        }

    def our_ids(self, run, file, template):
        each = load_file(self.drive("records", {}, model=run, data=file, template=template))
        numbers = {name.split(".")[0] for name in each}
        return {
            int(n): [*each[f"{n}.inputs"][0].tolist(), int(each[f"{n}.targets"][0, -1])]
            for n in numbers
        }

    def check_file(self, run, file, template):
        """Returns how many chats were compared: none, if the template cannot express them."""
        try:
            theirs = self.their_ids(file, template)
        except jinja2.TemplateError:
            self.assertRaises(AssertionError, self.our_ids, run, file, template)
            return 0
        try:
            ours = self.our_ids(run, file, template)
        except AssertionError as refusal:
            self.assertRegex(str(refusal), "the chat template drops the (tool calls|reasoning)")
            return 0
        self.assertEqual(ours.keys(), theirs.keys())
        for number, ids in ours.items():
            self.assertEqual(ids, theirs[number][: len(ids)], f"record {number}")
            after_last_answer = self.reference.decode(theirs[number][len(ids) :])
            self.assertIn(after_last_answer.strip(), ["", "</s>"], f"record {number}")
        return len(ours)

    def test_the_ids_of_every_chat_are_those_of_apply_chat_template(self):
        run, _ = self.train(self.files[0], steps=1)
        counts = []
        for file, template in itertools.product(self.files, self.templates):
            with self.subTest(file=file.name, template=template.name):
                counts.append(self.check_file(run, file, template))
                self.assertTrue(counts[-1] > 0 or template != EXPRESSES_ALL)
        print(f"{sum(counts)} chats; {counts.count(0)} of {len(counts)} pairings are refused")
