"""How a batch is laid out: its videos end to end in one [rows, channels] tensor, on every pyramid level.

A blank row follows each video, so a convolution of kernel 3 sees zero past a video's end, exactly as it
would for that video alone. No video is padded to the length of another.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor

# Row counts are multiples of this. Attention works in blocks, and kernels are reused when shapes repeat.
ROW_MULTIPLE = 32
FEW_ROWS = 128  # so many are one block of attention
BLANK = -1


def _round_up(rows: int, multiple: int) -> int:
    return -(-rows // multiple) * multiple


def row_counts(needed: list[int], videos: int, device: torch.device) -> list[int]:
    """Each level's rows, of which the last are blank.

    cuDNN builds a plan for each shape that it meets, which takes longer than a step. So on a GPU all
    follow from a count of steps that is rounded up to 512, 768, 1024, 1536 and so on.
    """
    if device.type == "cpu":
        return [_round_up(rows, ROW_MULTIPLE if needed[0] > FEW_ROWS else 8) for rows in needed]
    steps = max(needed[0] - videos, 512)
    steps = _round_up(steps, 2 ** (steps.bit_length() - 2))
    return [_round_up((steps >> depth) + 2 * videos, ROW_MULTIPLE) for depth in range(len(needed))]


@dataclass(frozen=True)
class Level:
    longest: int  # the most rows that one video has
    video: Tensor  # [rows]: which video of the batch, or BLANK
    step: Tensor  # [rows]: the row's place in its video, in steps of level 0
    blanks: Tensor  # the numbers of the blank rows
    sources: Tensor  # [rows × 3]: the rows of the level below that each stride-2 window covers


@dataclass(frozen=True)
class Positions:
    """Every row of every level, finest level first. Each field is [P]."""

    video: Tensor  # which video of the batch; negative on a blank row
    step: Tensor  # in steps of level 0
    level: Tensor

    @cached_property
    def stride(self) -> Tensor:
        return 2.0**self.level


@dataclass(frozen=True)
class Layout:
    videos: int
    levels: list[Level]
    positions: Positions
    blanks: Tensor  # the numbers of the blank positions

    @classmethod
    def of(cls, lengths: Sequence[int], levels: int, device: torch.device, first_step: int = 0) -> "Layout":
        """`first_step` is where the videos begin, if they are stretches of longer ones."""
        videos = len(lengths)
        counts = -(-np.array(lengths) >> np.arange(levels)[:, None])  # [levels, videos]
        ends = (counts + 1).cumsum(axis=1)
        firsts, sizes = ends - counts - 1, row_counts(ends[:, -1].tolist(), videos, device)
        starts = np.array([0, *accumulate(sizes)])

        # For each real row:
        depth, owner = np.divmod(np.arange(counts.size).repeat(counts.ravel()), videos)
        place = np.arange(len(owner)) - (counts.cumsum().reshape(counts.shape) - counts)[depth, owner]
        rows, below = starts[depth] + firsts[depth, owner] + place, (depth - 1, owner)
        # At a video's ends the window repeats its own edge row, which a maximum does not notice.
        window = np.minimum(np.maximum(2 * place + [[-1], [0], [1]], 0), counts[below] - 1) + firsts[below]

        level = np.arange(levels).repeat(sizes)
        video, step, sources = np.full_like(level, BLANK), 0 * level, np.zeros((len(level), 3), np.int64)
        video[rows], step[rows], sources[rows] = owner, first_step + (place << depth), window.T
        blanks = np.flatnonzero(video == BLANK)

        # All go to the device in one piece.
        parts = {"video": video, "step": step, "level": level, "blanks": blanks, "sources": sources.ravel()}
        parts["own blanks"] = blanks - starts[level[blanks]]
        whole = torch.from_numpy(np.concatenate(list(parts.values())))
        whole = (whole.pin_memory() if device.type == "cuda" else whole).to(device, non_blocking=True)
        sent = dict(zip(parts, whole.split_with_sizes([len(part) for part in parts.values()]), strict=True))
        by_level = zip(
            counts.max(axis=1).tolist(),
            sent["video"].split_with_sizes(sizes),
            sent["step"].split_with_sizes(sizes),
            sent["own blanks"].split_with_sizes((sizes - counts.sum(axis=1)).tolist()),
            sent["sources"].split_with_sizes([3 * size for size in sizes]),
            strict=True,
        )
        positions = Positions(sent["video"], sent["step"].float(), sent["level"])
        return cls(videos, [Level(*fields) for fields in by_level], positions, sent["blanks"])

    def pack(self, sequences: Sequence[Tensor], dtype: torch.dtype, factors: Tensor | None) -> Tensor:
        """Videos of [T, D] each, as level 0's [rows, D]. `factors` are [videos, D], to multiply them by."""
        packed, row = sequences[0].new_zeros(len(self.levels[0].video), sequences[0].shape[1], dtype=dtype), 0
        for index, sequence in enumerate(sequences):
            own = packed[row : (row := row + len(sequence) + 1) - 1].copy_(sequence)
            if factors is not None:
                own.mul_(factors[index])
        return packed
