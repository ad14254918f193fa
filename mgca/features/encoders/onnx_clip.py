"""Runs CLIP's ViT-B models on ONNX Runtime, on the CPU. Each is converted once, and then needs no torch."""

import math
import os
import zlib
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL.Image import Image, Resampling

from mgca.config.sources import ClipEncoder
from mgca.features.encoders.tokens import clip_tokens
from mgca.features.text import unit
from mgca.io.files import cache_folder, remove_partial_files, write_text
from mgca.resources import usable_threads
from mgca.run.reuse import key_of

_TOKENS_PER_BATCH = 400  # A larger batch would not fit in the processor's cache.


def import_runtime() -> Any:
    """Import ONNX Runtime with its telemetry off."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # The variable has no effect on Windows or in older releases.
    return onnxruntime


class _Session:
    """Runs a graph on one thread. Several calls at once use the cores better than one parallel call."""

    def __init__(self, path: Path) -> None:
        runtime = import_runtime()
        options = runtime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4  # fatal errors only
        options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.enable_mem_pattern = False
        self._session = runtime.InferenceSession(path, options, ["CPUExecutionProvider"])
        self.input_shape = self._session.get_inputs()[0].shape

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return self._session.run(None, {"input": values})[0]


def _write(writer: str, *arguments: object) -> None:
    """Call the function `writer` of `clip_graph`, which is imported only now because it loads torch."""
    from mgca.features.encoders import clip_graph

    getattr(clip_graph, writer)(*arguments)


def _graph_path(name: str) -> Path:
    """Graphs are kept in Hugging Face's cache, or in ours if that one is read-only."""
    from huggingface_hub.constants import HF_ASSETS_CACHE

    path = Path(HF_ASSETS_CACHE, "mgca", name)
    if path.exists() or os.access(next(filter(Path.exists, path.parents)), os.W_OK):
        return path
    return cache_folder() / "encoders" / name


def _checksum(graph: Path) -> str:
    """Return the CRC-32 of a graph and the weights beside it."""
    checksum = 0
    for path in (graph, graph.with_suffix(".weights")):
        with path.open("rb") as file:
            while block := file.read(2**20):
                checksum = zlib.crc32(block, checksum)
    return f"{checksum:08x}"


def _load_graph(writer: str, *arguments: object) -> _Session:
    """Open the graph that `writer` makes from `arguments`. A missing or damaged one is written first."""
    path = _graph_path(f"{key_of(_write, writer, arguments)}.onnx")
    with suppress(FileNotFoundError):
        if path.with_suffix(".crc32").read_bytes() == _checksum(path).encode():
            return _Session(path)
    remove_partial_files(path.parent)
    _write(writer, *arguments, path)
    write_text(path.with_suffix(".crc32"), _checksum(path))
    return _Session(path)


@cache
def max_int8_weight() -> int:
    """On x86 without VNNI, the sum of two products saturates at 16 bits, so weights get half the range."""
    sums = _load_graph("write_sum_graph")(np.full((16, 64), 255, np.uint8))
    return 127 if np.allclose(sums, 64 * 255) else 64


class OnnxImages:
    pictures_per_batch = 8
    is_thread_safe = True

    def __init__(self, settings: ClipEncoder, int8: bool) -> None:
        max_weight = max_int8_weight() if int8 else 0
        self._session = _load_graph("write_image_graph", settings.model, settings.pretrained, max_weight)
        self.size = self._session.input_shape[1]
        self.arithmetic = "int8" if int8 else "float32"

    def prepare(self, picture: Image) -> np.ndarray:
        """Resize the picture and crop its centre, exactly as open_clip does."""
        width, height = (int(self.size * length / min(picture.size)) for length in picture.size)
        left, top = (round((length - self.size) / 2) for length in (width, height))
        scaled = np.asarray(picture.resize((width, height), Resampling.BICUBIC))
        return scaled[top : top + self.size, left : left + self.size]

    def encode(self, windows: np.ndarray) -> np.ndarray:
        """Turn [N, 1, size, size, 3] pictures into [N, D] unit features."""
        return unit(self._session(windows[:, 0]))


class OnnxTexts:
    def __init__(self, settings: ClipEncoder) -> None:
        self._session = _load_graph("write_text_graph", settings.model, settings.pretrained)

    def encode_texts(self, texts: Sequence[str]) -> np.ndarray:
        """Return [texts, D] unit features. Only texts of equal length share a batch, so none is padded."""
        tokens, by_length = clip_tokens(texts), defaultdict(list)
        for index, sequence in enumerate(tokens):
            by_length[len(sequence)].append(index)
        batches = []
        for length, indices in by_length.items():
            batches += np.array_split(indices, math.ceil(len(indices) * length / _TOKENS_PER_BATCH))
        inputs = [np.array([tokens[index] for index in batch]) for batch in batches]
        with ThreadPoolExecutor(usable_threads()) as pool:
            features = np.concatenate(list(pool.map(self._session, inputs)))
        return unit(features)[np.argsort(np.concatenate(batches))]
