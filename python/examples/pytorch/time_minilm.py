"""Times all-MiniLM-L6-v2 on 8 x 64 tokens: a check, and a step beside eager PyTorch's.

It downloads 90 MB. A step's time is what each further step adds, so it leaves out the export.
"""

import time

import torch
from transformers import AutoModel, AutoTokenizer

import tpusim

NAME = "sentence-transformers/all-MiniLM-L6-v2"
WORDS = [62, 14, 35, 50, 22, 41, 9, 28]
STEPS, TURNS = 30, 3

model = AutoModel.from_pretrained(NAME)
texts = [" ".join(["word"] * count) for count in WORDS]
batch = AutoTokenizer.from_pretrained(NAME)(texts, padding=True, return_tensors="pt")


def seconds(function, *arguments, **keywords):
    start = time.perf_counter()
    function(*arguments, **keywords)
    return time.perf_counter() - start


def simulated_step(**settings):
    # Each step gets other tokens, so that none can reuse the work of the one before.
    steps = tpusim.PerStep([{**batch, "input_ids": batch["input_ids"] + i} for i in range(2)])
    short, long = (
        min(seconds(tpusim.run, model, steps, steps=count, **settings) for _ in range(TURNS))
        for count in (2, 2 + STEPS)
    )
    return (long - short) / STEPS


for turn in ("first, with imports", "second"):
    took = seconds(lambda: tpusim.check(model, batch).assert_clean())
    print(f"check of {list(batch['input_ids'].shape)} ({turn}): {took:.2f} s")

with torch.inference_mode():
    eager = min(seconds(model, **batch) for _ in range(STEPS))
print(f"step in eager PyTorch, {torch.get_num_threads()} threads: {eager * 1e3:.1f} ms")
for precision in ("default", "highest"):
    step = simulated_step(precision=precision)
    print(f"step in tpusim, {precision} precision: {step * 1e3:.1f} ms ({eager / step:.2f}x)")
