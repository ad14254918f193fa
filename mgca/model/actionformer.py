"""The backbone, ActionFormer (Zhang, Wu and Li, ECCV 2022), which turns video features into a pyramid.

Activations are [T, channels], with a batch's videos end to end along T (see packing.py). `video` is [T]
and says which video each step belongs to. `mask` is [T, 1] and is False on padding.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, pad

from mgca.config.settings import Network
from mgca.model.packing import PADDING, Batch

NORM_EPS = 1e-6  # The authors' code uses this for every LayerNorm outside the transformer blocks.
QUERY_CHUNK = 32  # Local attention compares this many queries at a time with the keys around them.


def as_image(x: Tensor) -> Tensor:
    """View [T, channels] as [1, channels, 1, T]. Torch's 2-D layers run on that twice as fast as its 1-D."""
    return x[None, None].permute(0, 3, 1, 2)


def as_sequence(image: Tensor) -> Tensor:
    return image.permute(0, 2, 3, 1).flatten(0, 2)


class TemporalConv(nn.Conv1d):
    """An `nn.Conv1d`, padded with zeros, that takes and gives [T, channels]."""

    def forward(self, x: Tensor) -> Tensor:
        stride, dilation = (1, *self.stride), (1, *self.dilation)
        padding = self.padding if isinstance(self.padding, str) else (0, *self.padding)
        out = conv2d(as_image(x), self.weight.unsqueeze(2), self.bias, stride, padding, dilation, self.groups)
        # Return to float32 for the LayerNorm that follows. In bfloat16 its gradients are wrong on a CPU.
        return as_sequence(out).to(self.weight.dtype)


class ConvStack(nn.Module):
    """Applies a convolution, LayerNorm and ReLU, `depth` times."""

    def __init__(self, inputs: int, width: int, depth: int = 2) -> None:
        super().__init__()
        sizes = [inputs] + [width] * (depth - 1)
        self.convs = nn.ModuleList(TemporalConv(size, width, 3, padding=1, bias=False) for size in sizes)
        self.norms = nn.ModuleList(nn.LayerNorm(width, NORM_EPS) for _ in sizes)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        for conv, norm in zip(self.convs, self.norms, strict=True):
            x = norm(conv(x)).mul_(mask).relu_()
        return x


def local_attention(query: Tensor, key: Tensor, value: Tensor, video: Tensor, radius: int) -> Tensor:
    """Let each step attend to those within `radius` in its own video. Tensors are [T, heads, channels].

    This is written out, since `scaled_dot_product_attention` takes two to three times as long on a CPU.
    """
    steps, device = len(query), query.device
    size, margin = (steps, 0) if radius >= steps else (QUERY_CHUNK, radius)
    firsts = torch.arange(0, steps, size, device=device)[:, None]
    query_steps = firsts + torch.arange(size, device=device)  # [chunks, queries]
    key_steps = firsts + torch.arange(-margin, size + margin, device=device)  # [chunks, keys]

    # Steps before the first and after the last count as padding.
    video = pad(video, (0, size + margin), value=PADDING)
    same_video = video[query_steps][:, :, None] == video[key_steps][:, None]
    near = (query_steps[:, :, None] - key_steps[:, None]).abs() <= radius
    bias = torch.where(same_video & near, 0, -torch.inf).to(query.dtype)[:, None]

    def chunks(x: Tensor, index: Tensor) -> Tensor:
        """Return [chunks, heads, steps in a chunk, channels]."""
        rows = x.index_select(0, index.flatten().clamp(0, steps - 1))
        return rows.unflatten(0, index.shape).transpose(1, 2)

    scores = chunks(query, query_steps) @ chunks(key, key_steps).mT / math.sqrt(query.shape[2])
    out = (scores + bias).softmax(dim=3) @ chunks(value, key_steps)
    return out.transpose(1, 2).flatten(0, 1)[:steps]


class AttentionInput(nn.Module):
    """Makes the query, the key or the value: a depthwise convolution, LayerNorm and a linear layer."""

    def __init__(self, width: int, heads: int, stride: int) -> None:
        super().__init__()
        self.heads = heads
        self.conv = TemporalConv(width, width, 3, stride, padding=1, groups=width, bias=False)
        self.norm = nn.LayerNorm(width)
        self.linear = nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        return self.linear(self.norm(self.conv(x))).unflatten(1, (self.heads, -1))


class Attention(nn.Module):
    """Self-attention in a window around each step, or over the whole video if `window` is None."""

    def __init__(self, width: int, heads: int, stride: int, window: int | None) -> None:
        super().__init__()
        self.window = window
        self.query = AttentionInput(width, heads, stride)
        self.key = AttentionInput(width, heads, stride)
        self.value = AttentionInput(width, heads, stride)
        self.out = nn.Linear(width, width)

    def forward(self, x: Tensor, video: Tensor) -> Tensor:
        radius = len(video) if self.window is None else self.window // 2
        attended = local_attention(self.query(x), self.key(x), self.value(x), video, radius)
        return self.out(attended.flatten(1))


class ResidualBranch(nn.Module):
    """Scales each channel of a branch by a learned factor. In training, drops it for some whole videos."""

    def __init__(self, width: int, drop_path: float) -> None:
        super().__init__()
        self.scale = nn.Parameter(torch.full((width,), 1e-4))
        self.dropout = nn.Dropout(drop_path)

    def forward(self, x: Tensor, video: Tensor) -> Tensor:
        if self.training:
            factors = self.dropout(x.new_ones(len(x), 1))  # There are fewer videos than steps.
            x = x * factors[video]
        return x * self.scale


class Block(nn.Module):
    """A pre-norm transformer block. With a stride of 2 it halves the length."""

    def __init__(self, network: Network, stride: int, window: int | None) -> None:
        super().__init__()
        width, self.stride = network.width, stride
        self.attention_norm = nn.LayerNorm(width)
        self.attention = Attention(width, network.heads, stride, window)
        self.attention_branch = ResidualBranch(width, network.drop_path)
        self.pool = nn.MaxPool2d((1, 3), (1, stride), padding=(0, 1))
        self.mlp_norm = nn.LayerNorm(width)
        self.mlp = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))
        self.mlp_branch = ResidualBranch(width, network.drop_path)

    def forward(self, x: Tensor, video: Tensor) -> Tensor:
        mask, video = (video != PADDING)[:, None], video[:: self.stride]
        attended = self.attention(self.attention_norm(x) * mask, video)
        if self.stride > 1:
            # Padding must never be the maximum.
            pooled = as_sequence(self.pool(as_image(x.where(mask, -torch.inf))))
            x = pooled.where(mask[:: self.stride], 0)
        x = x + self.attention_branch(attended, video)
        return x + self.mlp_branch(self.mlp(self.mlp_norm(x)), video)


def sinusoids(step: Tensor, width: int) -> Tensor:
    """Return [T, width]: sines on even channels and cosines on odd ones, divided by √width."""
    channel = torch.arange(width, device=step.device)
    angle = step[:, None] / 10000 ** (2 * (channel // 2) / width)
    return torch.where(channel % 2 == 0, angle.sin(), angle.cos()) / math.sqrt(width)


def zero_biases(module: nn.Module) -> None:
    for layer in module.modules():
        if isinstance(layer, nn.Linear | nn.Conv1d) and layer.bias is not None:
            nn.init.zeros_(layer.bias)


class ActionFormer(nn.Module):
    """Two convolutions, two transformer blocks, and then one strided block for each further level."""

    def __init__(self, network: Network, inputs: int) -> None:
        super().__init__()
        self.network = network
        windows: list[int | None] = [network.window] * network.levels
        if network.global_last_level:
            windows[-1] = None
        self.channel_dropout = nn.Dropout(network.channel_dropout)
        self.embedding = ConvStack(inputs, network.width)
        self.stem = nn.ModuleList(Block(network, 1, windows[0]) for _ in range(2))
        self.pyramid = nn.ModuleList(Block(network, 2, window) for window in windows[1:])
        self.norms = nn.ModuleList(nn.LayerNorm(network.width, NORM_EPS) for _ in windows)
        zero_biases(self)

    def forward(self, batch: Batch) -> list[Tensor]:
        """Return each level's features, [T / 2^level, width]."""
        x, video = batch.features, batch.video
        if self.training:
            # Each video loses its own channels. There are fewer videos than steps on the last level.
            last_level_steps = len(x) // 2 ** len(self.pyramid)
            factors = self.channel_dropout(x.new_ones(last_level_steps, x.shape[1]))
            x = factors.index_select(0, video.clamp(min=0)).mul_(x)
        x = self.embedding(x, (video != PADDING)[:, None])
        if self.network.position_encoding:
            x = x + sinusoids(batch.step, self.network.width)
        for block in self.stem:
            x = block(x, video)
        levels = [x]
        for block in self.pyramid:
            x, video = block(x, video), video[::2]
            levels.append(x)
        return [norm(level) for norm, level in zip(self.norms, levels, strict=True)]
