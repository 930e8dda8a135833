"""Finds the padding leak in facebook/wav2vec2-base-960h. It downloads 380 MB.

The first convolution is followed by a group norm over time, whose mean takes in the padding.
So a clip's transcript depends on the longest clip in its batch, with or without a mask.
"""

import numpy as np
from transformers import AutoFeatureExtractor, AutoModelForCTC

import tpusim

NAME = "facebook/wav2vec2-base-960h"

model = AutoModelForCTC.from_pretrained(NAME)
extractor = AutoFeatureExtractor.from_pretrained(NAME)
clips = [np.random.default_rng(0).normal(size=samples) for samples in (8000, 5000)]
batch = extractor(
    clips, sampling_rate=16_000, padding=True, return_attention_mask=True, return_tensors="pt"
)
print(tpusim.check(model, batch))
