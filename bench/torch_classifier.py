"""Tuning a classifier and embedding texts in transformers, with Sennit's default recipe."""

import time
from typing import Any

import torch
from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer

BATCH = 16
RATE = 1e-4
LENGTH = 256


def trapezoid(step: int, steps: int) -> float:
    return min((step + 1) / (0.05 * steps), 1, (steps - step) / (0.6 * steps))


def encode(tokenizer: Any, texts: list[str]) -> Any:
    return tokenizer(texts, padding=True, truncation=True, max_length=LENGTH, return_tensors="pt")


def by_length(folder: str, texts: list[str], size: int) -> list[list[int]]:
    """Batches of the texts' indices, with the least padding that there can be."""
    ids = AutoTokenizer.from_pretrained(folder)(texts, verbose=False).input_ids
    order = sorted(range(len(texts)), key=lambda i: len(ids[i]))
    return [order[first : first + size] for first in range(0, len(order), size)]


def tune(
    folder: str, texts: list[str], classes: list[int], batches: list[list[int]]
) -> tuple[Any, float]:
    """Returns the model, and the seconds that its steps took."""
    tokenizer = AutoTokenizer.from_pretrained(folder)
    model = AutoModelForSequenceClassification.from_pretrained(folder, num_labels=max(classes) + 1)
    groups = [
        {"params": [p for p in model.parameters() if p.ndim > 1], "weight_decay": 0.1},
        {"params": [p for p in model.parameters() if p.ndim == 1], "weight_decay": 0},
    ]
    optimizer = torch.optim.AdamW(groups, lr=RATE, betas=(0.9, 0.99), fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda i: trapezoid(i, len(batches)))
    model.train()
    began = time.perf_counter()
    for batch in batches:
        labels = torch.tensor([classes[i] for i in batch])
        model(**encode(tokenizer, [texts[i] for i in batch]), labels=labels).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    return model.eval(), time.perf_counter() - began


def embed(folder: str, texts: list[str], batches: list[list[int]]) -> tuple[torch.Tensor, float]:
    """Returns the mean states at unit length, and the seconds that they took."""
    tokenizer = AutoTokenizer.from_pretrained(folder)
    model = AutoModel.from_pretrained(folder).eval()
    vectors = torch.empty(len(texts), model.config.hidden_size)
    began = time.perf_counter()
    with torch.inference_mode():
        for batch in batches:
            inputs = encode(tokenizer, [texts[i] for i in batch])
            states = model(**inputs).last_hidden_state * inputs.attention_mask[..., None]
            vectors[batch] = torch.nn.functional.normalize(states.sum(1))
    return vectors, time.perf_counter() - began
