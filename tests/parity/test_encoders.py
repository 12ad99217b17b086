"""Real encoders and classifiers against transformers.

The labelled set is the TREC question classification data of Xin Li and Dan Roth ("Learning Question
Classifiers", COLING 2002), as the nltk_data package ships it.
"""

import csv
import json
import random
import sys
from pathlib import Path

import numpy as np
import torch
import torch_classifier
from safetensors.torch import load_file
from support import BUILD, Case, random_texts, run, sennit
from test_hub import FIXTURES, download
from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer, pipeline

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
BERT = "google-bert/bert-base-uncased"
SST2 = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


def questions():
    """Those of both its files, with their six coarse labels."""
    corpus = next(Path(sys.prefix).glob("**/nltk_data/corpora/qc"))
    text = "".join((corpus / name).read_text("latin-1") for name in ["train.txt", "test.txt"])
    return [(line.split(" ", 1)[1], line.split(":")[0]) for line in text.splitlines()]


class Encoders(Case):
    def paragraphs(self, count):
        return [part for part in self.text.read_text().split("\n\n") if part.strip()][:count]

    def write_sheet(self, name, header, rows):
        with (self.folder / name).open("w", newline="") as file:
            csv.writer(file).writerows([header, *rows])
        return self.folder / name

    def probabilities(self, model, sheet):
        lines = run(BUILD / "sennit", "classify", model, sheet, "--all", "--json").splitlines()
        return [json.loads(line)["probabilities"] for line in lines]

    def test_word_pieces_of_a_text_and_of_ten_thousand_random_strings(self):
        texts = [self.text.read_text()[:200000], *random_texts(["[SEP]", "[MASK]", "##"])]
        for name in [MINILM, BERT, SST2]:
            folder = download(name)
            tokenizer = AutoTokenizer.from_pretrained(folder).backend_tokenizer
            tokenizer.no_truncation()
            tokenizer.no_padding()
            self.check_ids(folder, tokenizer, texts)

    def test_hidden_states(self):
        for name in [MINILM, BERT]:
            folder = download(name)
            ids = AutoTokenizer.from_pretrained(folder)(self.text.read_text()[:900]).input_ids
            ids = torch.tensor([ids])
            theirs = AutoModel.from_pretrained(folder).eval()(ids).last_hidden_state
            ours = load_file(self.drive("logits", {"ids": ids.int()}, model=folder))["logits"]
            gap = (ours - theirs).abs().max().item()
            print(f"{name}: states within {gap:.1e}")
            self.assertLess(gap, 1e-4)

    def test_embeddings_of_texts_of_which_some_are_cut(self):
        folder, texts = download(MINILM), [*self.paragraphs(100), self.text.read_text()[:3000]]
        sheet = self.write_sheet("texts.csv", ["text"], [[text] for text in texts])
        result = sennit("embed", folder, sheet, "--out", self.folder / "ours.npy")
        theirs, _ = torch_classifier.embed(folder, texts, [[i] for i in range(len(texts))])
        gap = np.abs(np.load(self.folder / "ours.npy") - theirs.numpy()).max()
        print(f"embeddings within {gap:.1e}")
        self.assertEqual(result["cut"], 1)
        self.assertLess(gap, 1e-4)

    def test_the_probabilities_of_a_real_classifier(self):
        folder, texts = download(SST2), self.paragraphs(30)
        sheet = self.write_sheet("texts.csv", ["text"], [[text] for text in texts])
        inputs = AutoTokenizer.from_pretrained(folder)(texts, padding=True, return_tensors="pt")
        model = AutoModelForSequenceClassification.from_pretrained(folder).eval()
        theirs = model(inputs.input_ids, inputs.attention_mask).logits
        ours = torch.tensor([list(row.values()) for row in self.probabilities(folder, sheet)])
        gap = (ours.log() - theirs.log_softmax(1)).abs().max().item()
        print(f"log probabilities within {gap:.1e}")
        self.assertLess(gap, 1e-4)

    def test_the_pipeline_loads_our_export_of_any_family_and_agrees(self):
        texts = [text[:20] for text in self.paragraphs(13)]
        rows = [(texts[i][:10], texts[i + 1][10:] + "?", "abc"[i % 3]) for i in range(12)]
        sheet = self.write_sheet("pairs.csv", ["text", "text_pair", "label"], rows)
        bases = [download(MINILM), download(SST2), *FIXTURES]
        for i, base in enumerate(bases):
            with self.subTest(str(base)):
                tuned, out = self.folder / f"run{i}", self.folder / f"out{i}"
                flags = ["--task", "classify", "--steps", 3, "--lr", 0.003, "--lora", 2]
                sennit("train", sheet, "--init", base, *flags, "--out", tuned)
                sennit("export", tuned, out)
                config = out / "tokenizer_config.json"
                if base in FIXTURES:  # they name no class
                    named = {"tokenizer_class": "PreTrainedTokenizerFast"}
                    config.write_text(json.dumps(named | json.loads(config.read_text())))
                classifier = pipeline("text-classification", str(out), top_k=None)
                for row, ours in zip(rows, self.probabilities(tuned, sheet), strict=True):
                    for each in classifier({"text": row[0], "text_pair": row[1]}):
                        self.assertAlmostEqual(ours[each["label"]], each["score"], delta=1e-4)

    def test_tuning_on_real_questions_comes_within_a_point_of_transformers(self):
        folder, rows = download(MINILM), questions()
        taught, held_out = rows[:4000], rows[4000:]
        epochs, batch = 2, torch_classifier.BATCH
        train = self.write_sheet("train.csv", ["text", "label"], taught)
        flags = ["--task", "classify", "--steps", epochs * len(taught) // batch]
        flags += ["--val-fraction", 0, "--out", self.folder / "run"]
        sennit("train", train, "--init", folder, *flags)
        test = self.write_sheet("test.csv", ["text", "label"], held_out)
        ours = sennit("eval", self.folder / "run", test)["accuracy"]

        torch.manual_seed(0)
        draw = random.Random(0)
        order = [i for _ in range(epochs) for i in draw.sample(range(len(taught)), len(taught))]
        batches = [order[first : first + batch] for first in range(0, len(order), batch)]
        labels = sorted({label for _, label in taught})
        texts, classes = [text for text, _ in taught], [labels.index(label) for _, label in taught]
        model, _ = torch_classifier.tune(folder, texts, classes, batches)
        inputs = torch_classifier.encode(
            AutoTokenizer.from_pretrained(folder), [text for text, _ in held_out]
        )
        with torch.inference_mode():
            said = model(**inputs).logits.argmax(1).tolist()
        theirs = np.mean([labels[i] == label for i, (_, label) in zip(said, held_out, strict=True)])
        print(f"accuracy on {len(held_out)} questions: ours {ours:.4f}, theirs {theirs:.4f}")
        self.assertGreater(ours, theirs - 0.01)
