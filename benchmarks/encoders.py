"""Our image encoder beside open_clip and ONNX Runtime as they come, on 64 central crops that are ready.

Run `python -m benchmarks.encoders VIDEO...`.
"""

import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL.Image import Image
from PIL.ImageOps import fit

from benchmarks.timing import race
from mgca.allowance import usable_cores
from mgca.features.encoders.clip import clip_images
from mgca.features.encoders.onnx_clip import import_runtime
from mgca.features.encoders.torch_clip import load_open_clip
from mgca.features.text import unit
from mgca.features.vocabulary import PLAIN_CLIP
from mgca.io.video import frames_at
from mgca.precision import fast_precision

_FRAMES, _BATCH = 64, 16
Run = Callable[[], np.ndarray]


@torch.inference_mode()
def _open_clip(network: torch.nn.Module, pictures: torch.Tensor, bf16: bool) -> np.ndarray:
    with fast_precision(torch.device("cpu"), bf16):
        return network(pictures).float().numpy()


def _onnx_runtime(network: torch.nn.Module, pictures: torch.Tensor, folder: Path) -> dict[str, Run]:
    runtime = import_runtime()
    from onnxruntime.quantization import quantize_dynamic

    files = {"float32": folder / "float32.onnx", "dynamic int8": folder / "int8.onnx"}
    torch.backends.mha.set_fastpath_enabled(False)  # which has no ONNX form
    torch.onnx.export(network, (pictures[:_BATCH],), files["float32"], input_names=["x"], dynamo=False)
    torch.backends.mha.set_fastpath_enabled(True)
    quantize_dynamic(*files.values(), op_types_to_quantize=["MatMul", "Gemm"], per_channel=True)

    def run(session: Any) -> np.ndarray:
        return np.concatenate([session.run(None, {"x": one.numpy()})[0] for one in pictures.split(_BATCH)])

    return {
        f"ONNX Runtime, {name}": partial(run, runtime.InferenceSession(file)) for name, file in files.items()
    }


def _ours(precision: str, frames: list[Image]) -> Run:
    encoder: Any = clip_images(PLAIN_CLIP.model_copy(update={"precision": precision}), "cpu")
    batches = np.split(np.stack(list(map(encoder.prepare, frames)))[:, None], _FRAMES // encoder.at_once)
    return lambda: np.concatenate(list(ThreadPoolExecutor(usable_cores()).map(encoder.encode, batches)))


def main(videos: list[str]) -> None:
    times = (np.arange(-(-_FRAMES // len(videos))) / 2).tolist()
    frames = [fit(one, (224, 224)) for path in videos for one in frames_at(Path(path), times, 224)][:_FRAMES]
    model, prepare, _ = load_open_clip(PLAIN_CLIP.model, PLAIN_CLIP.pretrained, "cpu")
    pictures = torch.stack(list(map(prepare, frames)))
    runs: dict[str, Run] = {
        f"open_clip, {name}": partial(_open_clip, model.visual, pictures, name == "bfloat16")
        for name in ("float32", "bfloat16")
    }
    with tempfile.TemporaryDirectory() as folder:
        runs |= _onnx_runtime(model.visual, pictures, Path(folder))
    runs |= {f"ours, {precision}": _ours(precision, frames) for precision in ("float32", "int8")}
    exact = unit(runs["open_clip, float32"]())
    print("| CLIP ViT-B/32 | frames a second | least cosine with float32 |\n|---|--:|--:|")
    for name, seconds in race(runs).items():
        print(f"| {name} | {_FRAMES / seconds:.0f} | {(unit(runs[name]()) * exact).sum(axis=1).min():.4f} |")


if __name__ == "__main__":
    main(sys.argv[1:] or sys.exit(__doc__))
