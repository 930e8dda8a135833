"""Checks architectures of transformers at tiny sizes, and prints the table of those that leak.

    survey.py [NAME ...]

Each is also run in tpusim against eager PyTorch, and each verdict is compared with the truth from
running every row alone. The exit status is 1 if anything differs. Nothing is downloaded.
"""

import os
import sys
import warnings
from dataclasses import dataclass

import torch
import transformers

import tpusim

TOLERANCE = 1e-4
VOCABULARY = 50
PAD = 1

# Each config takes those of these that it has.
TINY = {
    **dict.fromkeys(["hidden_size", "d_model", "n_embd", "dim", "emb_dim", "embedding_size"], 16),
    **dict.fromkeys(["intermediate_size", "d_ff", "d_inner", "ffn_dim", "hidden_dim"], 32),
    **dict.fromkeys(["encoder_ffn_dim", "decoder_ffn_dim", "moe_intermediate_size"], 32),
    **dict.fromkeys(["num_hidden_layers", "num_layers", "n_layer", "n_layers"], 2),
    **dict.fromkeys(["encoder_layers", "decoder_layers", "num_decoder_layers"], 1),
    **dict.fromkeys(["num_attention_heads", "num_heads", "n_head", "n_heads"], 2),
    **dict.fromkeys(["encoder_attention_heads", "decoder_attention_heads"], 2),
    **dict.fromkeys(["head_dim", "d_kv", "d_head"], 8),
    **dict.fromkeys(["num_experts", "num_local_experts"], 4),
    **dict.fromkeys(["bos_token_id", "eos_token_id", "decoder_start_token_id"], 2),
    **{"vocab_size": VOCABULARY, "pad_token_id": PAD, "initializer_range": 0.2},
    **{"num_key_value_heads": 1, "num_experts_per_tok": 2, "word_embed_proj_dim": 16},
    **{"conv_dim": (8, 8), "conv_kernel": (4, 3), "conv_stride": (2, 2)},
    **{"num_conv_pos_embeddings": 4, "num_conv_pos_embedding_groups": 2},
}


@dataclass
class Architecture:
    kind: str  # transformers' `model_type`
    inputs: str = "text"  # Or "text, left", "text to text" or "audio".
    options: dict | None = None

    def model(self):
        torch.manual_seed(0)
        config = transformers.CONFIG_MAPPING[self.kind]
        usual = config().to_dict()
        sizes = {key: value for key, value in TINY.items() if key in usual}
        model = transformers.AutoModel.from_config(config(**sizes | (self.options or {}))).eval()
        for weight in model.parameters():  # Fresh biases and pad embeddings are 0, hiding leaks.
            weight.data += 0.05 * torch.randn_like(weight)
        return model

    def batch(self, noisy=False):
        """With the usual padding, or if `noisy` with other values there."""
        lengths = torch.tensor([48, 14, 30] if self.inputs == "audio" else [12, 5, 8])
        mask = torch.arange(lengths.max()) < lengths[:, None]
        mask = mask.flip(1) if self.inputs == "text, left" else mask
        torch.manual_seed(1)
        if self.inputs == "audio":
            name, usual, (real, noise) = "input_values", 0, torch.randn(2, *mask.shape)
        else:
            ids = torch.randint(3, VOCABULARY, (2, *mask.shape))
            name, usual, (real, noise) = "input_ids", PAD, ids
        batch = {name: real.where(mask, noise if noisy else usual), "attention_mask": mask.long()}
        if self.inputs == "text to text":
            batch["decoder_input_ids"] = real[:, :3].clone()
        return batch

    def gap(self, model, batch, padded):
        """Between `padded` and each row alone, over the row's real positions."""
        gaps = []
        for i, real in enumerate(batch["attention_mask"].bool()):
            row = {k: v[i, real] if len(v[i]) == len(real) else v[i] for k, v in batch.items()}
            alone = model(**{k: v[None] for k, v in row.items()}).last_hidden_state[0]
            own = padded[i, real] if self.inputs == "text, left" else padded[i, : len(alone)]
            gaps.append((own - alone).abs().max())
        return torch.stack(gaps).max().item()


def several(kinds, inputs="text"):
    return [Architecture(kind, inputs) for kind in kinds.split()]


ARCHITECTURES = [
    *several("albert bert deberta deberta-v2 distilbert electra fnet modernbert mpnet"),
    *several("megatron-bert nystromformer roberta roformer xlm xlnet yoso"),
    Architecture("convbert", options={"conv_kernel_size": 3}),
    Architecture("funnel", options={"block_sizes": [1, 1], "architectures": ["FunnelModel"]}),
    Architecture("mobilebert", options={"intra_bottleneck_size": 16, "true_hidden_size": 16}),
    *several("bloom falcon gemma2 gpt2 gpt_bigcode gpt_neox llama mistral mixtral", "text, left"),
    *several("olmo2 opt phi3 qwen3 qwen3_moe", "text, left"),
    Architecture("mamba", "text, left", {"conv_kernel": 4}),
    Architecture("gptj", "text, left", {"rotary_dim": 4}),
    *several("bart m2m_100 pegasus t5", "text to text"),
    *several("data2vec-audio hubert wav2vec2 wavlm", "audio"),
    Architecture("wav2vec2-conformer", "audio", {"feat_extract_norm": "layer"}),
]


@torch.no_grad()
def examine(architecture):
    """Gives the check, the distance from eager PyTorch, and that from the rows alone."""
    model, batch, noisy = architecture.model(), architecture.batch(), architecture.batch(True)
    eager = model(**batch).last_hidden_state
    ours = tpusim.run(model, batch, precision="highest").outputs.last_hidden_state
    truth = max(
        architecture.gap(model, batch, eager),
        architecture.gap(model, noisy, model(**noisy).last_hidden_state),
    )
    return tpusim.check(model, batch), (ours - eager).abs().max().item(), truth


def main(names):
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity_error()
    chosen = [one for one in ARCHITECTURES if not names or one.kind in names]
    rows, clean, matching, right = [], [], 0, 0
    for one in chosen:
        try:
            check, distance, truth = examine(one)
        except tpusim.Error as error:
            print(f"{one.kind}: refused: {error}", file=sys.stderr)
            continue
        matching += distance <= TOLERANCE
        right += (check.verdict == "leak") == (truth > TOLERANCE)
        figures = f"{distance:.1e} from eager, {truth:.1e} from the rows alone"
        print(f"{one.kind}: {check.verdict}; {figures}", file=sys.stderr)
        if check.verdict == "leak":
            first = check.findings[0]
            place = f"`{os.path.basename(first.source or '')}` | `{first.module or '(top)'}`"
            rows.append(f"| `{one.kind}` | {one.inputs} | `{first.kind}` | {place} |")
        else:
            clean.append(f"`{one.kind}`")
    print("| Architecture | Input | Finding | Line | Module |", "|---" * 5 + "|", *rows, sep="\n")
    print(f"\nNo leak: {', '.join(clean)}.\n")
    print(f"transformers {transformers.__version__}: of {len(chosen)} architectures,", end=" ")
    print(f"{matching} match eager PyTorch and {right} have the true verdict.")
    return int(min(matching, right) < len(chosen))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
