"""A tiny Chronos-2 model with random weights, in the files of the published one."""

import json
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

LEVELS = [0.01, *(round(0.05 * step, 2) for step in range(1, 20)), 0.99]
# No two of these sizes are equal, so that a transposed matrix cannot pass.
WIDTH, HIDDEN_WIDTH, HEADS, HEAD_WIDTH, PATCH_STEPS = 24, 56, 3, 6, 16
BLOCKS = 2
LONGEST_CONTEXT = 200
# Among the series of `awkward_columns`, one has no target, and one has a constant last column.
WITHOUT_TARGET, WITH_CONSTANT = 4, 5


def tiny_config():
    return {
        "architectures": ["Chronos2Model"],
        "chronos_config": {
            "context_length": LONGEST_CONTEXT,
            "input_patch_size": PATCH_STEPS,
            "input_patch_stride": PATCH_STEPS,
            "max_output_patches": 64,
            "output_patch_size": PATCH_STEPS,
            "quantiles": LEVELS,
            "time_encoding_scale": 256,
            "use_arcsinh": True,
            "use_reg_token": True,
        },
        "chronos_pipeline_class": "Chronos2Pipeline",
        "d_ff": HIDDEN_WIDTH,
        "d_kv": HEAD_WIDTH,
        "d_model": WIDTH,
        "feed_forward_proj": "relu",
        "layer_norm_epsilon": 1e-6,
        "model_type": "t5",
        "num_heads": HEADS,
        "num_layers": BLOCKS,
        "rope_theta": 10000.0,
        "vocab_size": 2,
    }


def tiny_weights():
    """Random arrays by their published names, large enough for every layer to matter."""
    random = np.random.default_rng(0)
    weights = {"shared.weight": random.normal(size=(2, WIDTH))}

    def linear(name, inputs, outputs, *, bias=False):
        weights[f"{name}.weight"] = random.normal(0, 0.7 / inputs**0.5, (outputs, inputs))
        if bias:
            weights[f"{name}.bias"] = random.normal(0, 0.1, outputs)

    def norm(name):
        weights[f"{name}.weight"] = random.uniform(0.5, 1.5, WIDTH)

    def projection(name, inputs, outputs):
        linear(f"{name}.hidden_layer", inputs, HIDDEN_WIDTH, bias=True)
        linear(f"{name}.output_layer", HIDDEN_WIDTH, outputs, bias=True)
        linear(f"{name}.residual_layer", inputs, outputs, bias=True)

    projection("input_patch_embedding", 3 * PATCH_STEPS, WIDTH)
    for block in range(BLOCKS):
        *attentions, network = (f"encoder.block.{block}.layer.{index}" for index in range(3))
        for attention in attentions:
            norm(f"{attention}.layer_norm")
            for part in "qkv":
                linear(f"{attention}.self_attention.{part}", WIDTH, HEADS * HEAD_WIDTH)
            linear(f"{attention}.self_attention.o", HEADS * HEAD_WIDTH, WIDTH)
        norm(f"{network}.layer_norm")
        linear(f"{network}.mlp.wi", WIDTH, HIDDEN_WIDTH)
        linear(f"{network}.mlp.wo", HIDDEN_WIDTH, WIDTH)
    norm("encoder.final_layer_norm")
    projection("output_patch_embedding", WIDTH, len(LEVELS) * PATCH_STEPS)
    return {name: array.astype(np.float32) for name, array in weights.items()}


def write_tiny_chronos(folder, config=None, weights=None):
    """Write a folder that `--pretrained` takes, and return its path."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config or tiny_config()))
    save_file(weights or tiny_weights(), folder / "model.safetensors", {"format": "pt"})
    return str(folder)


def awkward_columns(count, context, horizon):
    """Return `[count, 8 series, context + horizon]` values, with gaps of every kind."""
    random, steps = np.random.default_rng(1), np.arange(context + horizon)
    phases = random.uniform(0, 6, (count, 8, 1))
    columns = 20 + 5 * np.sin(steps / 2 + phases) + random.normal(size=(count, 8, len(steps)))
    columns[:, 1][random.random((count, len(steps))) < 0.3] = np.nan
    columns[:, 2, : max(0, context - 5)] = np.nan  # A series that has just started.
    columns[0, 3, max(0, context - 50) : max(0, context - 10)] = np.nan  # Whole patches.
    columns[0, WITHOUT_TARGET] = np.nan
    columns[-1, WITH_CONSTANT] = 4.0
    columns[:, 6] *= -1e6
    columns[:, 7] = random.poisson(0.5, (count, len(steps)))
    return columns
