"""CLIP's ViT-B models on ONNX Runtime, for the CPU. Each is converted once, and then needs no torch."""

import os
import re
import zlib
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub.constants import HF_ASSETS_CACHE
from PIL.Image import Image, Resampling

from mgca.allowance import usable_cores, usable_threads
from mgca.config.sources import ClipEncoder
from mgca.features.encoders.tokens import clip_tokens
from mgca.features.text import unit
from mgca.io.files import cache_folder, remove_partial_files, write_text
from mgca.run.reuse import key_of

_TOKENS_AT_ONCE = 400  # more would leave the processor's cache


def import_runtime() -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # it would report to its makers, from the moment of its import
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # on Windows and in older releases, the variable does nothing
    return onnxruntime


class _Session:
    """A call takes one thread. Several calls at once use the cores better than one spread over them."""

    def __init__(self, path: Path) -> None:
        runtime = import_runtime()
        options = runtime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        # The graphs are written as they should run.
        options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.enable_mem_pattern = False
        self._session = runtime.InferenceSession(path, options, ["CPUExecutionProvider"])
        self.shape = self._session.get_inputs()[0].shape

    def __call__(self, values: np.ndarray) -> np.ndarray:
        try:
            return self._session.run(None, {"input": values})[0]
        except Exception as error:
            if re.search("bad_alloc|Failed to allocate", str(error)):
                raise MemoryError from None
            raise


def _write(writer: str, *arguments: object) -> None:
    from mgca.features.encoders import clip_graph  # takes seconds, since it loads torch

    getattr(clip_graph, writer)(*arguments)


def _place(name: str) -> Path:
    """Beside the downloaded weights, unless those are in a folder that is shared and cannot be written."""
    path = Path(HF_ASSETS_CACHE, "mgca", name)
    if path.exists() or os.access(next(filter(Path.exists, path.parents)), os.W_OK):
        return path
    return cache_folder() / "encoders" / name


def _checksum(graph: Path) -> str:
    """The CRC-32 of a graph and of the weights beside it."""
    checksum = 0
    for path in (graph, graph.with_suffix(".weights")):
        with path.open("rb") as file:
            for block in iter(partial(file.read, 2**20), b""):
                checksum = zlib.crc32(block, checksum)
    return f"{checksum:08x}"


def _converted(writer: str, *arguments: object) -> _Session:
    """A conversion that is missing or damaged is made again."""
    path = _place(f"{key_of(_write, writer, arguments)}.onnx")
    with suppress(FileNotFoundError):
        if path.with_suffix(".crc32").read_bytes() == _checksum(path).encode():
            return _Session(path)
    remove_partial_files(path.parent)
    _write(writer, *arguments, path)
    write_text(path.with_suffix(".crc32"), _checksum(path))
    return _Session(path)


@cache
def has_exact_int8() -> bool:
    """Without VNNI, an x86 processor clips the sum of two products of bytes."""
    sums = _converted("write_sum_graph")(np.full((16, 64), 255, np.uint8))
    return np.allclose(sums, 64 * 255)


class OnnxImages:
    at_once, is_thread_safe = 8, True

    def __init__(self, settings: ClipEncoder, int8: bool) -> None:
        self._session = _converted("write_image_graph", settings.model, settings.pretrained, int8)
        self.size, self.arithmetic = self._session.shape[1], "int8" if int8 else "float32"

    def prepare(self, picture: Image) -> np.ndarray:
        """The central square, to the pixel as open_clip cuts it."""
        width, height = (int(self.size * length / min(picture.size)) for length in picture.size)
        left, top = (round((length - self.size) / 2) for length in (width, height))
        scaled = np.asarray(picture.resize((width, height), Resampling.BICUBIC))
        return scaled[top : top + self.size, left : left + self.size]

    def encode(self, windows: np.ndarray) -> np.ndarray:
        """[N, 1, size, size, 3] to unit rows."""
        return unit(self._session(windows[:, 0]))


class OnnxTexts:
    def __init__(self, settings: ClipEncoder) -> None:
        self._session = _converted("write_text_graph", settings.model, settings.pretrained)

    def encode_texts(self, texts: Sequence[str]) -> np.ndarray:
        """Sentences of one length go together, so none is padded."""
        tokens, by_length = clip_tokens(texts), defaultdict(list)
        for place, own in enumerate(tokens):
            by_length[len(own)].append(place)
        batches = [
            batch
            for length, places in by_length.items()
            for batch in np.array_split(places, -(-len(places) * length // _TOKENS_AT_ONCE))
        ]
        with ThreadPoolExecutor(usable_threads(usable_cores())) as pool:
            rows = list(
                pool.map(lambda batch: self._session(np.array([tokens[at] for at in batch])), batches)
            )
        return unit(np.concatenate(rows))[np.argsort(np.concatenate(batches))]
