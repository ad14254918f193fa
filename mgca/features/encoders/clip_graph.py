"""Converts CLIP's two transformers from open_clip's weights to ONNX graphs, in float32 or in eight bits.

Plain eight-bit quantization fails on CLIP, because a few channels are far larger than the rest. A random
rotation of the residual stream, as in QuaRot (Ashkboos et al., 2024), spreads them over all channels without
changing the result. The class token causes most of the remaining error, so it gets twelve bits. Each token is
quantized separately, so a picture's feature does not depend on its batch.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from mgca.features.encoders.graph import Graph, Quantized, Value
from mgca.features.encoders.torch_clip import load_open_clip

Layer = tuple[np.ndarray, np.ndarray]  # an [inputs, outputs] weight and a bias
_HEAD_WIDTH = 64
_CLIP_SIGMAS = 4  # A byte covers this many standard deviations on each side of a normalized row.
_GELU_DIP = 0.17  # GELU goes this far below zero.
_GELU_ZERO_POINT = 24


def _random_rotation(width: int) -> np.ndarray:
    """Return a rotation that leaves constant rows unchanged, so that it commutes with LayerNorm."""
    bases = np.random.default_rng(0).normal(size=(2, width, width))
    bases[:, :, 0] = 1
    left, right = np.linalg.qr(bases).Q
    return (left @ right.T).astype(np.float32)


class _Transformer:
    """Adds CLIP's image or text transformer to a graph. Its activations are [N × tokens, width].

    In the methods, `class_rows` holds the rows of the class tokens when quantizing, and is None otherwise.
    """

    def __init__(self, graph: Graph, model: Any, visual: bool, int8: bool) -> None:
        self.graph = graph
        self.weights = {
            name.removeprefix("visual.").replace("in_proj_", "in_proj."): tensor.numpy()
            for name, tensor in model.state_dict().items()
            if name.startswith("visual.") == visual
        }
        self.quick_gelu = any(type(layer).__name__ == "QuickGELU" for layer in model.modules())
        self.rotation = _random_rotation(self.weights["positional_embedding"].shape[1]) if int8 else None

    def _layer(self, name: str) -> Layer:
        return self.weights[f"{name}.weight"].T, self.weights[f"{name}.bias"]

    def _norm_linear(
        self, x: Value, norm: str, layers: Iterable[Layer], class_rows: Value | None
    ) -> list[Value]:
        """Apply a LayerNorm and then each linear layer. The norm's gain and shift are folded into them."""
        gain, shift = self._layer(norm)
        normalized = self.graph.LayerNormalization(x, np.ones_like(gain))
        if class_rows:
            normalized = self.graph.quantize(normalized, _CLIP_SIGMAS / 127, 128, class_rows)
        outputs = []
        for weight, bias in layers:
            folded = gain[:, None] * weight if self.rotation is None else self.rotation.T * gain @ weight
            outputs.append(self.graph.linear(normalized, folded, bias + shift @ weight))
        return outputs

    def _add_residual(self, x: Value, branch: Value | Quantized, layer: str) -> Value:
        weight, bias = self._layer(layer)
        if self.rotation is not None:
            weight, bias = weight @ self.rotation, bias @ self.rotation
        return self.graph.Add(x, self.graph.linear(branch, weight, bias))

    def _add_attention(self, x: Value, attended: Value, block: str, class_rows: Value | None) -> Value:
        g = self.graph
        branch = g.Reshape(attended, g.Shape(x))
        if class_rows:
            largest = g.ReduceMax(g.Abs(branch), [1], keepdims=0)
            branch = g.quantize(branch, g.Div(g.Max(largest, 1e-6), 127.0), 128, class_rows)
        return self._add_residual(x, branch, f"{block}.attn.out_proj")

    def _add_mlp(self, x: Value, block: str, class_rows: Value | None) -> Value:
        g = self.graph
        [hidden] = self._norm_linear(x, f"{block}.ln_2", [self._layer(f"{block}.mlp.c_fc")], class_rows)
        branch = g.QuickGelu(hidden, alpha=1.702) if self.quick_gelu else g.Gelu(hidden)
        if class_rows and not block.endswith(".0"):  # Quantizing the first block here would cost the most.
            scale = g.Div(g.ReduceMax(branch, [1], keepdims=0), 255.0 - _GELU_ZERO_POINT)
            branch = g.quantize(
                branch, g.Max(scale, _GELU_DIP / _GELU_ZERO_POINT), _GELU_ZERO_POINT, class_rows
            )
        return self._add_residual(x, branch, f"{block}.mlp.c_proj")

    def _class_rows(self, x: Value, shape: Value) -> Value | None:
        if self.rotation is None:
            return None
        g = self.graph
        rows, sequences = g.Gather(g.Shape(x), 0), g.Gather(shape, 0)
        return g.Unsqueeze(g.Range(0, rows, g.Div(rows, sequences)), [1])

    def encode(self, tokens: Value, causal: bool, norm: str, projection: str) -> Value:
        """Turn [N, tokens, width] into [N, D], read at the last token if `causal` and else at the first."""
        g = self.graph
        width, outputs = self.weights[projection].shape
        blocks = [name.removesuffix(".ln_1.bias") for name in self.weights if name.endswith(".ln_1.bias")]
        shape, x = g.Shape(tokens), g.Reshape(tokens, [-1, width])
        if self.rotation is not None:
            x = g.MatMul(x, self.rotation)
        class_rows = self._class_rows(x, shape)
        for block in blocks:
            weight, bias = self._layer(f"{block}.attn.in_proj")
            layers = zip(np.hsplit(weight, 3), np.split(bias, 3), strict=True)
            qkv = [
                g.Reshape(part, shape) for part in self._norm_linear(x, f"{block}.ln_1", layers, class_rows)
            ]
            attended = g.MultiHeadAttention(*qkv, num_heads=width // _HEAD_WIDTH, unidirectional=int(causal))
            if block == blocks[-1]:  # From here on, only one token of each sequence is needed.
                token = -1 if causal else 0
                x, attended = g.Gather(g.Reshape(x, shape), token, axis=1), g.Gather(attended, token, axis=1)
                class_rows = self._class_rows(x, shape)
            x = self._add_mlp(self._add_attention(x, attended, block, class_rows), block, class_rows)
        return self._norm_linear(x, norm, [(self.weights[projection], np.zeros(outputs))], None)[0]


def write_image_graph(name: str, pretrained: str, max_weight: int, path: Path) -> None:
    """Write a graph from [N, size, size, 3] bytes to [N, D] features. A `max_weight` of 0 keeps float32."""
    model, int8 = load_open_clip(name, pretrained, "cpu")[0], max_weight > 0
    size, preprocess = model.visual.image_size[0], model.visual.preprocess_cfg
    g = Graph(np.uint8, [None, size, size, 3], max_weight)
    transformer = _Transformer(g, model, visual=True, int8=int8)
    weights = transformer.weights
    kernel, positions = weights["conv1.weight"], weights["positional_embedding"].copy()
    width, patch = len(kernel), kernel.shape[2]
    grid = size // patch

    lines = g.Reshape("input", [-1, patch, grid, 3 * patch])
    patches = g.Reshape(g.Transpose(lines, perm=[0, 2, 1, 3]), [-1, 3 * patch**2])
    # The normalization of the pixels is folded into the patch embedding.
    weight = (kernel.transpose(2, 3, 1, 0) / np.array(preprocess["std"])[:, None] / 255).reshape(-1, width)
    bias = -255 * np.tile(preprocess["mean"], patch**2) @ weight
    if int8:  # Pixels are bytes already. This weight needs sixteen bits, so it is split into two products.
        coarse, pixels = np.multiply(*g.quantize_weight(weight)), Quantized(patches, 0, 1.0)
        x = g.Add(g.linear(pixels, coarse, bias), g.linear(pixels, weight - coarse, 0 * bias))
    else:
        x = g.linear(g.Cast(patches, to=1), weight, bias)  # Type 1 is float32.
    positions[0] += weights["class_embedding"]
    x = g.Add(g.Pad(g.Reshape(x, [-1, grid**2, width]), [0, 1, 0, 0, 0, 0]), positions)
    x = g.LayerNormalization(x, weights["ln_pre.weight"], weights["ln_pre.bias"])
    g.save(transformer.encode(x, False, "ln_post", "proj"), path)


def write_text_graph(name: str, pretrained: str, path: Path) -> None:
    """Write a graph from [N, length] unpadded tokens to [N, D] features."""
    g = Graph(np.int64, [None, None])
    transformer = _Transformer(g, load_open_clip(name, pretrained, "cpu")[0], visual=False, int8=False)
    positions = g.Slice(transformer.weights["positional_embedding"], [0], g.Shape("input", start=1))
    x = g.Add(g.Gather(transformer.weights["token_embedding.weight"], "input"), positions)
    g.save(transformer.encode(x, True, "ln_final", "text_projection"), path)


def write_sum_graph(path: Path) -> None:
    """Write a graph that sums rows of bytes by an eight-bit product, to test whether that saturates."""
    g = Graph(np.uint8, [None, 64])
    g.save(g.linear(Quantized("input", 0, 1.0), np.ones((64, 64)), np.zeros(64)), path)
