"""CLIP's two transformers as ONNX graphs, from open_clip's weights.

Rounding to eight bits fails on CLIP as it is, since a few channels are far larger than the rest. So the
residual stream is rotated at random, as in QuaRot (Ashkboos et al., 2024). That spreads them over all
channels, and changes no result. Most of the error that is left is the class token's own, as that of
the patches averages out, so it gets twelve bits. Each token is rounded alone, so a picture's feature
depends on no other.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mgca.features.encoders.graph import Bytes, Graph, Value, in_eight_bits
from mgca.features.encoders.torch_clip import load_open_clip

Layer = tuple[np.ndarray, np.ndarray]  # [inputs, outputs], and the bias
_HEAD = 64  # channels
_DEVIATIONS = 4  # that a byte spans to either side, for a row that is normalized and rotated
_GELU_LEAST, _GELU_ZERO = (
    0.17,
    24,
)  # how far GELU goes below zero, and how many steps of a byte are kept for that


def _rotation(width: int) -> np.ndarray:
    """It leaves a constant row as it is, so it commutes with LayerNorm's centring and scaling."""
    bases = np.random.default_rng(0).normal(size=(2, width, width))
    bases[:, :, 0] = 1
    one, other = np.linalg.qr(bases).Q
    return (one @ other.T).astype(np.float32)


@dataclass(frozen=True)
class _Tower:
    graph: Graph
    weights: dict[str, np.ndarray]
    quick_gelu: bool
    rotation: np.ndarray | None = None  # of the residual stream, for eight bits

    @classmethod
    def of(cls, graph: Graph, model: Any, visual: bool, int8: bool) -> "_Tower":
        weights = {
            name.removeprefix("visual.").replace("in_proj_", "in_proj."): tensor.numpy()
            for name, tensor in model.state_dict().items()
            if name.startswith("visual.") == visual
        }
        quick_gelu = any(type(layer).__name__ == "QuickGELU" for layer in model.modules())
        width = weights["positional_embedding"].shape[1]
        return cls(graph, weights, quick_gelu, _rotation(width) if int8 else None)

    def _layer(self, name: str) -> Layer:
        return self.weights[f"{name}.weight"].T, self.weights[f"{name}.bias"]

    def _read(self, x: Value, norm: str, layers: Iterable[Layer], finer: Value | None) -> list[Value]:
        """Linear layers after a LayerNorm, whose gain and shift move into them."""
        (gain, shift), rotation = self._layer(norm), self.rotation
        rows = self.graph.LayerNormalization(x, np.ones_like(gain))
        rows = self.graph.rounded(rows, _DEVIATIONS / 127, 128, finer) if finer else rows
        return [
            self.graph.linear(
                rows,
                gain[:, None] * weight if rotation is None else rotation.T * gain @ weight,
                bias + shift @ weight,
            )
            for weight, bias in layers
        ]

    def _added(self, x: Value, rows: Value | Bytes, name: str) -> Value:
        layer = (one if self.rotation is None else one @ self.rotation for one in self._layer(name))
        return self.graph.Add(x, self.graph.linear(rows, *layer))

    def _with_attention(self, x: Value, attended: Value, block: str, finer: Value | None) -> Value:
        g, rows = self.graph, self.graph.Reshape(attended, self.graph.Shape(x))
        if finer:
            largest = g.ReduceMax(g.Abs(rows), [1], keepdims=0)
            rows = g.rounded(rows, g.Div(g.Max(largest, 1e-6), 127.0), 128, finer)
        return self._added(x, rows, f"{block}.attn.out_proj")

    def _with_mlp(self, x: Value, block: str, finer: Value | None) -> Value:
        g, [hidden] = self.graph, self._read(x, f"{block}.ln_2", [self._layer(f"{block}.mlp.c_fc")], finer)
        rows = g.QuickGelu(hidden, alpha=1.702) if self.quick_gelu else g.Gelu(hidden)
        if finer and not block.endswith(".0"):  # the first block's would make most of all the error
            step = g.Div(g.ReduceMax(rows, [1], keepdims=0), 255.0 - _GELU_ZERO)
            rows = g.rounded(rows, g.Max(step, _GELU_LEAST / _GELU_ZERO), _GELU_ZERO, finer)
        return self._added(x, rows, f"{block}.mlp.c_proj")

    def _first_tokens(self, x: Value, shape: Value) -> Value | None:
        """Their rows, as [N, 1], if the products are in eight bits."""
        if self.rotation is None:
            return None
        g = self.graph
        rows, sequences = (g.Gather(one, 0) for one in (g.Shape(x), shape))
        return g.Unsqueeze(g.Range(0, rows, g.Div(rows, sequences)), [1])

    def feature(self, tokens: Value, causal: bool, norm: str, projection: str) -> Value:
        """From [N, tokens, width], at the last token if `causal` and else at the first."""
        g, (width, outputs) = self.graph, self.weights[projection].shape
        blocks = [name.removesuffix(".ln_1.bias") for name in self.weights if name.endswith(".ln_1.bias")]
        shape, x = g.Shape(tokens), g.Reshape(tokens, [-1, width])
        x, finer = x if self.rotation is None else g.MatMul(x, self.rotation), self._first_tokens(x, shape)
        for block in blocks:
            weight, bias = self._layer(f"{block}.attn.in_proj")
            thirds = self._read(
                x, f"{block}.ln_1", zip(np.hsplit(weight, 3), np.split(bias, 3), strict=True), finer
            )
            attended = g.MultiHeadAttention(
                *(g.Reshape(one, shape) for one in thirds),
                num_heads=width // _HEAD,
                unidirectional=int(causal),
            )
            if block == blocks[-1]:  # no other token is read after this
                x, attended = (g.Gather(one, -int(causal), axis=1) for one in (g.Reshape(x, shape), attended))
                finer = self._first_tokens(x, shape)
            x = self._with_mlp(self._with_attention(x, attended, block, finer), block, finer)
        return self._read(x, norm, [(self.weights[projection], np.zeros(outputs))], None)[0]


def write_image_graph(name: str, pretrained: str, int8: bool, path: Path) -> None:
    """From [N, size, size, 3] bytes to [N, D]."""
    model = load_open_clip(name, pretrained, "cpu")[0]
    size, (mean, deviation) = (
        model.visual.image_size[0],
        (model.visual.preprocess_cfg[key] for key in ("mean", "std")),
    )
    tower = _Tower.of(g := Graph(np.uint8, [None, size, size, 3]), model, visual=True, int8=int8)
    kernel, places = tower.weights["conv1.weight"], tower.weights["positional_embedding"].copy()
    width, patch = len(kernel), kernel.shape[2]
    side = size // patch

    lines = g.Reshape("input", [-1, patch, side, 3 * patch])
    patches = g.Reshape(g.Transpose(lines, perm=[0, 2, 1, 3]), [-1, 3 * patch**2])
    # The embedding takes in the pixels' normalization.
    weight = (kernel.transpose(2, 3, 1, 0) / np.array(deviation)[:, None] / 255).reshape(-1, width)
    bias = -255 * np.tile(mean, patch**2) @ weight
    if int8:  # the pixels are exact, but the weights need sixteen bits
        coarse, pixels = np.multiply(*in_eight_bits(weight)), Bytes(patches, 0, 1.0)
        x = g.Add(g.linear(pixels, coarse, bias), g.linear(pixels, weight - coarse, 0 * bias))
    else:
        x = g.linear(g.Cast(patches, to=1), weight, bias)
    places[0] += tower.weights["class_embedding"]
    x = g.Add(g.Pad(g.Reshape(x, [-1, side**2, width]), [0, 1, 0, 0, 0, 0]), places)
    x = g.LayerNormalization(x, tower.weights["ln_pre.weight"], tower.weights["ln_pre.bias"])
    g.save(tower.feature(x, False, "ln_post", "proj"), path)


def write_text_graph(name: str, pretrained: str, path: Path) -> None:
    """From [N, length] tokens, with no padding, to [N, D]."""
    model = load_open_clip(name, pretrained, "cpu")[0]
    tower = _Tower.of(g := Graph(np.int64, [None, None]), model, visual=False, int8=False)
    places = g.Slice(tower.weights["positional_embedding"], [0], g.Shape("input", start=1))
    x = g.Add(g.Gather(tower.weights["token_embedding.weight"], "input"), places)
    g.save(tower.feature(x, True, "ln_final", "text_projection"), path)


def write_sum_graph(path: Path) -> None:
    """The sum of each row of bytes, as an eight-bit product with the largest weight."""
    graph = Graph(np.uint8, [None, 64])
    graph.save(graph.linear(Bytes("input", 0, 1.0), np.ones((64, 64)), np.zeros(64)), path)
