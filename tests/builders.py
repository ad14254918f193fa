"""Small inputs that several test files need."""

import copy
import re
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import yaml

from mgca.config.declarations import Declarations
from mgca.config.params import Params
from mgca.config.shipped import SHIPPED_PARAMS
from mgca.config.sources import Signature
from mgca.data.dataset import Dataset, Instance, Video
from mgca.features.store import FeatureStore, save_features, write_index
from mgca.features.text import ClassTexts, unit
from mgca.io.clock import Clock
from mgca.io.timeline import read_timeline
from mgca.segments import Segments

ROOT = Path(__file__).parent.parent
SYNTHETIC = Signature(encoder="synthetic", clock="1 fps, window 1, stride 1")
_SHIPPED = yaml.safe_load(SHIPPED_PARAMS.read_text(encoding="utf-8"))


def raw_params(changes=None):
    """The shipped params.yaml with `{"dotted.key": value}` changes."""
    values = copy.deepcopy(_SHIPPED)
    for dotted, value in (changes or {}).items():
        *parents, key = dotted.split(".")
        place = values
        for parent in parents:
            place = place[parent]
        place[key] = value
    return values


def params(changes=None):
    return Params(Declarations.model_validate(raw_params(changes)))


def paper_model(**overrides):
    """A model at the paper's sizes, but for `overrides`."""
    empty = {name: {} for name in _SHIPPED["defaults"]}
    changes = {
        "datasets.demo": {"source": "folder", "benchmark": None, **empty},
        "models.ablation.own": overrides,
    }
    return params(changes).models["ablation"]["own"]


def small_model(**overrides):
    small = {"width": 16, "heads": 2, "levels": 3, "window": 5, "epochs": 2, "warmup_epochs": 1}
    return paper_model(
        **small | {"learning_rate": 0.003, "crop_steps": 32, "n_neg": 1, "bf16": False} | overrides
    )


def decoding(**overrides):
    return params({"datasets.demo.decoding": {}}).decoding.model_copy(update=overrides)


def segments(*rows):
    """From (video, label, start, end[, score])."""
    return Segments.from_rows([(*row, 1.0)[:5] for row in rows])


def rows_of(found):
    return np.column_stack(found.columns())


def video(name, subset, duration, *instances):
    """Instances are (label, start, end)."""
    listed = tuple(Instance(label=label, start=start, end=end) for label, start, end in instances)
    return Video(
        name=name, subset=subset, path=f"{name}.mp4", digest=name, duration=duration, instances=listed
    )


def synthetic_dataset(classes="abcd", count=8):
    """Videos of 30 seconds, each with two instances of one class and one of the next."""
    rng, videos = np.random.default_rng(0), []
    for subset in ("train", "test"):
        for number in range(count):
            labels = [classes[(number + shift) % len(classes)] for shift in (0, 0, 1)]
            starts = np.array([1, 11, 21]) + rng.integers(0, 3, 3)
            instances = zip(labels, starts, starts + rng.integers(3, 7, 3), strict=True)
            videos.append(video(f"{subset}{number}", subset, 30, *instances))
    return Dataset(classes=tuple(classes), videos=tuple(videos))


def synthetic_store(index, dataset, width=8, fps=1, kinds=("image", "video")):
    """Noise, plus a shared direction and the class's own during an instance. All `kinds` are the same."""
    rng, files = np.random.default_rng(1), {}
    for one in dataset.videos:
        values = rng.normal(0, 0.15, (round(one.duration * fps), width))
        for instance in one.instances:
            values[
                round(instance.start * fps) : round(instance.end * fps),
                [dataset.classes.index(instance.label), -1],
            ] += 1
        files[one.name] = dict.fromkeys(kinds, index.parent / f"{one.name}.safetensors")
        save_features(
            files[one.name]["image"], values.astype(np.float16), Clock(0.5 / fps, 1 / fps), SYNTHETIC
        )
    write_index(index, files, dict.fromkeys(kinds, SYNTHETIC))
    return FeatureStore(index)


def synthetic_texts(classes, vectors):
    """`vectors` are the single, fused and described features. The background prompts are random."""
    background = unit(np.random.default_rng(2).normal(size=(20, vectors.shape[2])).astype("f4"))
    kinds = np.full((len(classes), 6), 1 / 6, "f4")
    return ClassTexts(classes, "synthetic", *vectors, background, background, kinds)


def write_video(path, times, size=(64, 48), codec="libx264", rotation=0, title=None, options=None):
    """Frame i appears at `times[i]` seconds. Upright, it shows i in binary as eight stripes, and `size`."""
    width, height = size
    stored = size if rotation % 180 == 0 else size[::-1]
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", options=options) as container:
        rate = Fraction(1 / (times[-1] - times[-2])).limit_denominator(1001)
        stream = container.add_stream(codec, rate, width=stored[0], height=stored[1], pix_fmt="yuv420p")
        stream.codec_context.time_base = 1 / rate if path.suffix == ".avi" else Fraction(1, 30000)
        if rotation:
            stream.set_display_rotation(rotation)
        if title:
            container.metadata["title"] = title
        for number, time in enumerate(times):
            stripes = np.repeat(np.unpackbits(np.uint8(number)) * 255, width // 8)
            pixels = np.rot90(np.tile(stripes[None, :, None], (height, 1, 3)), -rotation // 90)
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format="rgb24")
            frame.pts = round(time / stream.codec_context.time_base)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def measure_video(path):
    """Its seconds and its number of frames."""
    line = read_timeline(path)
    return line.duration, line.shown.sum()


def frame_number(picture):
    stripes = np.asarray(picture.convert("L")).mean(axis=0).reshape(8, -1).mean(axis=1)
    return int(np.packbits(stripes > 127)[0])


def documented(page, heading, language):
    """The first block of code in that language under a heading of the docs."""
    text = (ROOT / f"docs/{page}.md").read_text(encoding="utf-8")
    return re.search(rf"## {heading}\n.*?```{language}\n(.*?)```", text, re.DOTALL)[1]
