"""Compare our image encoder with plain open_clip and ONNX Runtime, on 64 crops that are already decoded."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from timeit import timeit
from typing import Any

import numpy as np
import torch
from PIL.Image import Image
from PIL.ImageOps import fit

from mgca.features.encoders.clip import clip_images
from mgca.features.encoders.onnx_clip import import_runtime
from mgca.features.encoders.torch_clip import load_open_clip
from mgca.features.text import unit
from mgca.features.vocabulary import DEFAULT_CLIP
from mgca.io.video import frames_at
from mgca.resources import usable_cores

_FRAMES, _BATCH_SIZE, _ROUNDS = 64, 16, 3
Contender = Callable[[], np.ndarray]  # encodes all the frames


@torch.inference_mode()
def _run_open_clip(network: torch.nn.Module, images: torch.Tensor, bf16: bool) -> np.ndarray:
    with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
        return network(images).float().numpy()


def _run_session(session: Any, images: torch.Tensor) -> np.ndarray:
    return np.concatenate([session.run(None, {"x": batch.numpy()})[0] for batch in images.split(_BATCH_SIZE)])


def _onnx_runtime(network: torch.nn.Module, images: torch.Tensor) -> dict[str, Contender]:
    runtime = import_runtime()
    from onnxruntime.quantization import quantize_dynamic

    with TemporaryDirectory() as folder:
        float32, int8 = Path(folder, "float32.onnx"), Path(folder, "int8.onnx")
        torch.backends.mha.set_fastpath_enabled(False)  # The fused attention cannot be exported.
        torch.onnx.export(network, (images[:_BATCH_SIZE],), float32, input_names=["x"], dynamo=False)
        torch.backends.mha.set_fastpath_enabled(True)
        quantize_dynamic(float32, int8, op_types_to_quantize=["MatMul", "Gemm"], per_channel=True)
        return {
            "ONNX Runtime, float32": partial(_run_session, runtime.InferenceSession(float32), images),
            "ONNX Runtime, dynamic int8": partial(_run_session, runtime.InferenceSession(int8), images),
        }


def _ours(precision: str, frames: list[Image]) -> Contender:
    encoder: Any = clip_images(DEFAULT_CLIP.model_copy(update={"precision": precision}), "cpu")
    windows = np.stack([encoder.prepare(frame) for frame in frames])[:, None]
    batches = np.split(windows, _FRAMES // encoder.pictures_per_batch)
    return lambda: np.concatenate(list(ThreadPoolExecutor(usable_cores()).map(encoder.encode, batches)))


def print_encoders(videos: list[Path]) -> None:
    times = [index / 2 for index in range(math.ceil(_FRAMES / len(videos)))]
    frames = [fit(frame, (224, 224)) for video in videos for frame in frames_at(video, times, 224)][:_FRAMES]
    model, prepare = load_open_clip(DEFAULT_CLIP.model, DEFAULT_CLIP.pretrained, "cpu")
    images = torch.stack([prepare(frame) for frame in frames])
    contenders: dict[str, Contender] = {
        "open_clip, float32": partial(_run_open_clip, model.visual, images, bf16=False),
        "open_clip, bfloat16": partial(_run_open_clip, model.visual, images, bf16=True),
        **_onnx_runtime(model.visual, images),
        "ours, float32": _ours("float32", frames),
        "ours, int8": _ours("int8", frames),
    }
    features = {name: unit(encode()) for name, encode in contenders.items()}  # This also warms them up.
    rounds = [{name: timeit(encode, number=1) for name, encode in contenders.items()} for _ in range(_ROUNDS)]
    print("| CLIP ViT-B/32 | frames a second | least cosine with float32 |\n|---|--:|--:|")
    for name in contenders:
        rate = _FRAMES / min(seconds[name] for seconds in rounds)
        cosines = (features[name] * features["open_clip, float32"]).sum(axis=1)
        print(f"| {name} | {rate:.0f} | {cosines.min():.4f} |")
