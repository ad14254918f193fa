"""Local attention along packed rows, as plain matrix products.

torch's own `scaled_dot_product_attention` would go to cuDNN on recent GPUs, which builds a plan for each
shape, and on a CPU its gradient takes several times as long as these.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from mgca.model.packing import FEW_ROWS, ROW_MULTIPLE, Level, sent


@dataclass(frozen=True)
class Windows:
    """Where a level's rows may look. Queries go in blocks, each against the keys that its rows can reach."""

    heads: int
    barred: Tensor  # [blocks, 1, queries, keys]: −∞ on a key that is too far, or of another video
    gathered: Tensor | None  # each block's queries, keys and values, head by head; None if there is one block

    @classmethod
    def of(cls, level: Level, window: int | None, heads: int, dtype: torch.dtype) -> "Windows":
        """`window` is None for attention over the whole video."""
        rows, device = len(level.owner), level.video.device
        radius = level.longest - 1 if window is None else window // 2
        if rows <= max(FEW_ROWS, ROW_MULTIPLE + 2 * radius):
            queries, reach, gathered = np.arange(rows)[None], np.arange(rows)[None], None
        else:
            queries = np.arange(rows).reshape(-1, ROW_MULTIPLE)
            reach = queries[:, :1] + np.arange(-radius, ROW_MULTIPLE + radius)
            streams = queries, reach % rows + rows, reach % rows + 2 * rows
            by_head = [(own[:, None] * heads + np.arange(heads)[:, None]).ravel() for own in streams]
            gathered = sent(np.concatenate(by_head), device)
        owner = level.owner.astype(np.int16)
        near = np.abs(queries[0, :, None] - reach[0]) <= radius
        others = np.where((reach >= 0) & (reach < rows), owner[reach % rows], -2)  # off an end: no video
        allowed = near & (owner[queries][:, :, None] == others[:, None])
        barred = np.subtract(allowed[:, None], 1, dtype=np.float32) * 1e30
        return cls(heads, sent(barred, device).to(dtype), gathered)


def local_attention(streams: Tensor, windows: Windows) -> Tensor:
    """From the query, key and value, [3, rows, width], to [rows, width]."""
    (_, rows, width), heads, (blocks, _, queries, keys) = streams.shape, windows.heads, windows.barred.shape
    dim = width // heads
    if windows.gathered is None:
        query, key, value = streams.view(3, rows, heads, dim).transpose(1, 2).unbind()
        scores = windows.barred[0].add(query.bmm(key.mT), alpha=dim**-0.5)
        return scores.softmax(dim=2).bmm(value).transpose(0, 1).reshape(rows, width)
    parts = streams.view(-1, dim).index_select(0, windows.gathered)
    sizes = [blocks * heads * size for size in (queries, keys, keys)]
    query, key, value = (part.view(blocks * heads, -1, dim) for part in parts.split(sizes))
    scores = windows.barred.add(query.bmm(key.mT).view(blocks, heads, queries, keys), alpha=dim**-0.5)
    out = scores.view(-1, queries, keys).softmax(dim=2).bmm(value)
    return out.view(blocks, heads, queries, dim).transpose(1, 2).reshape(rows, width)
