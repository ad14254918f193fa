"""Local attention along packed rows, as plain matrix products.

torch's own `scaled_dot_product_attention` would go to cuDNN on recent GPUs, which builds a plan for each
shape, and on a CPU its gradient takes several times as long as these.
"""

from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor

from mgca.model.packing import FEW_ROWS, ROW_MULTIPLE, Level


@lru_cache(64)
@torch.inference_mode(False)  # what inference made, a training could not use
def _blocks(
    rows: int, radius: int, heads: int, device: torch.device, dtype: torch.dtype
) -> tuple[Tensor, Tensor, Tensor | None]:
    """All that depends on the shape alone: each block's keys, −∞ on those too far, and what to gather."""
    queries = reach = torch.arange(rows, device=device)[None]
    gathered = None
    if rows > max(FEW_ROWS, ROW_MULTIPLE + 2 * radius):
        queries = queries.view(-1, ROW_MULTIPLE)
        reach = queries[:, :1] + torch.arange(-radius, ROW_MULTIPLE + radius, device=device)
        streams = queries, reach % rows + rows, reach % rows + 2 * rows
        head = torch.arange(heads, device=device)
        gathered = torch.cat([(own[:, None] * heads + head[:, None]).flatten() for own in streams])
    keys = reach[:, None, None]
    near = ((queries[:, None, :, None] - keys).abs() <= radius) & (keys >= 0) & (keys < rows)
    return keys % rows, torch.where(near, 0, -torch.inf).to(dtype), gathered


@dataclass(frozen=True)
class Windows:
    """Where a level's rows may look. Queries go in blocks, each against the keys that its rows can reach."""

    heads: int
    barred: Tensor  # [blocks, 1, queries, keys]: −∞ on a key that is too far, or of another video
    gathered: Tensor | None  # each block's queries, keys and values, head by head; None if there is one block

    @classmethod
    def of(cls, level: Level, window: int | None, heads: int, dtype: torch.dtype) -> "Windows":
        """`window` is None for attention over the whole video."""
        video, radius = level.video, level.longest - 1 if window is None else window // 2
        blocks = _blocks.__wrapped__ if window is None else _blocks  # those grow with the square of the rows
        keys, far, gathered = blocks(len(video), radius, heads, video.device, dtype)
        of_another = video.view(len(keys), 1, -1, 1) != video[keys]
        return cls(heads, far.masked_fill(of_another, -torch.inf), gathered)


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
