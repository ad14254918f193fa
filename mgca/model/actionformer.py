"""The backbone, ActionFormer (Zhang, Wu and Li, ECCV 2022): from video features to a pyramid."""

import math
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn

from mgca.config.settings import Network
from mgca.model.attention import Windows, local_attention
from mgca.model.layers import (
    NORM_EPS,
    BranchDense,
    Conv,
    ConvStack,
    Dense,
    Norm,
    Residual,
    StreamNorm,
    dropout_factors,
    max_pool,
    runs,
    store_apart,
    zero_biases,
)
from mgca.model.packing import Layout, Level


class _Streams(nn.Module):
    """Makes the query, the key and the value: [3, rows, width]."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv = Conv(3 * width, 3 * width, groups=3 * width)
        self.norm = Norm(width, branches=3)
        self.linear = BranchDense(width, branches=3)

    def forward(self, x: Tensor, centres: Tensor | None) -> Tensor:
        streams = []
        for own, (conv, norm, linear) in runs(
            [self.conv, self.norm, self.linear], x, 3, x.numel() * x.shape[1]
        ):
            own = conv(own)
            streams.append(linear(norm(own if centres is None else own.index_select(0, centres))))
        return torch.cat(streams) if streams[1:] else streams[0]


class Attention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.streams, self.out = _Streams(width), Dense(width, width)
        store_apart(self, "streams", {"query": 1, "key": 1, "value": 1})

    def forward(self, x: Tensor, centres: Tensor | None, windows: Windows) -> Tensor:
        return self.out(local_attention(self.streams(x, centres), windows))


def sinusoids(step: Tensor, width: int) -> Tensor:
    """[rows, width]: sines on even channels and cosines on odd ones, divided by √width."""
    channel = torch.arange(width, device=step.device)
    angle = step[:, None] / 10000 ** (2 * (channel // 2) / width)
    return torch.where(channel % 2 == 0, angle.sin(), angle.cos()) / math.sqrt(width)


class Block(nn.Module):
    """A pre-norm transformer block. A strided one takes the rows of the level below its own."""

    def __init__(self, width: int, strided: bool) -> None:
        super().__init__()
        self.strided = strided
        self.attention_norm = StreamNorm(width)
        self.attention = Attention(width)
        self.attention_branch = Residual(width)
        self.mlp_norm = StreamNorm(width)
        self.mlp = nn.Sequential(Dense(width, 4 * width), nn.GELU(), Dense(4 * width, width))
        self.mlp_branch = Residual(width)

    def forward(
        self, x: Tensor, blanks: Tensor, level: Level, windows: Windows, kept: Sequence[Tensor | None]
    ) -> Tensor:
        """`blanks` are those of `x`, and `kept` has drop-path's factors for the two branches."""
        precision = windows.barred.dtype  # the stream itself keeps its own
        normed = self.attention_norm(x).to(precision).index_fill_(0, blanks, 0)
        attended = self.attention(normed, level.sources[1::3] if self.strided else None, windows)
        x = self.attention_branch(max_pool(x, level.sources) if self.strided else x, attended, kept[0])
        return self.mlp_branch(x, self.mlp(self.mlp_norm(x).to(precision)), kept[1])


class ActionFormer(nn.Module):
    def __init__(self, network: Network, inputs: int) -> None:
        super().__init__()
        self.network, width = network, network.width
        self.windows: list[int | None] = [network.window] * network.levels
        if network.global_last_level:
            self.windows[-1] = None
        self.embedding = ConvStack(inputs, width)
        self.stem = nn.ModuleList(Block(width, strided=False) for _ in range(2))
        self.pyramid = nn.ModuleList(Block(width, strided=True) for _ in self.windows[1:])
        self.norms = nn.ModuleList(StreamNorm(width, NORM_EPS) for _ in self.windows)
        zero_biases(self)

    def _drop_paths(self, layout: Layout, depths: list[int], like: Tensor) -> list[Sequence[Tensor | None]]:
        """Each block's factors for its two branches. A branch is dropped on all the rows of a video."""
        if not (self.training and self.network.drop_path):
            return [(None, None)] * len(depths)
        drawn = dropout_factors(self.network.drop_path, (2 * len(depths), layout.videos), like)
        by_level = drawn[:, layout.positions.video, None].split([len(one.video) for one in layout.levels], 1)
        return [(by_level[at][2 * block], by_level[at][2 * block + 1]) for block, at in enumerate(depths)]

    def forward(self, videos: Sequence[Tensor], layout: Layout, precision: torch.dtype) -> Tensor:
        """Videos of [T, inputs] to [P, width] in `precision`, in which blank rows are zero."""
        network, levels, kept_channels = self.network, layout.levels, None
        if self.training and network.channel_dropout:
            shape = layout.videos, videos[0].shape[1]
            kept_channels = dropout_factors(network.channel_dropout, shape, videos[0]).to(precision)
        [x] = self.embedding(layout.pack(videos, precision, kept_channels), levels[0].blanks)
        x = x.to(videos[0].dtype)
        kept = iter(self._drop_paths(layout, [0, *range(len(levels))], x))
        if network.position_encoding:
            x = x + sinusoids(levels[0].step, network.width)
        outputs, blanks = [], levels[0].blanks
        stages: list[Iterable[nn.Module]] = [self.stem, *([block] for block in self.pyramid)]
        for blocks, norm, level, window in zip(stages, self.norms, levels, self.windows, strict=True):
            windows = Windows.of(level, window, network.heads, precision)
            for block in blocks:
                x, blanks = block(x, blanks, level, windows, next(kept)), level.blanks
            outputs.append(norm(x))
        return torch.cat(outputs).to(precision).index_fill_(0, layout.blanks, 0)
