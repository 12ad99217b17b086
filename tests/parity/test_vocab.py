"""A learnt vocabulary against the `tokenizers` library and its trainer."""

import numpy as np
from support import Case, random_texts, sennit
from tokenizers import Tokenizer
from transformers import AutoTokenizer
from vocab import END_TOKEN, their_tokenizer


class Vocab(Case):
    def learn(self, text, size):
        folder = self.folder / str(size)
        self.assertEqual(sennit("vocab", text, "--size", size, "--out", folder)["size"], size)
        return folder

    def test_a_learnt_tokenizer_loads_and_gives_the_same_ids(self):
        folder = self.learn(self.text, 2048)
        reference = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.assertEqual(reference.get_vocab_size(), 2048)
        self.check_ids(folder, reference, random_texts([END_TOKEN]))

        sennit("tokenize", folder, self.text, "--out", self.folder / "ids.npy")
        ours = np.load(self.folder / "ids.npy").tolist()
        text = self.text.read_bytes().decode()
        self.assertTrue(ours == reference.encode(text).ids)
        self.assertTrue(text == reference.decode(ours, skip_special_tokens=False))
        in_transformers = AutoTokenizer.from_pretrained(folder)
        self.assertTrue(ours == in_transformers(text).input_ids)
        self.assertEqual(in_transformers.eos_token_id, 2047)

    def test_it_compresses_held_out_text_within_a_hundredth_of_the_librarys_trainer(self):
        text = self.text.read_text()
        border = len(text) * 9 // 10
        seen = self.folder / "seen.txt"
        seen.write_text(text[:border])
        for size in [512, 2048]:
            ours = Tokenizer.from_file(str(self.learn(seen, size) / "tokenizer.json"))
            theirs = their_tokenizer(seen, size)
            ratio = len(ours.encode(text[border:])) / len(theirs.encode(text[border:]))
            print(f"{size} ids: {ratio:.4f} times as many tokens")
            self.assertLess(ratio, 1.01)
