"""Saves and loads feature files, and the index through which later stages find them."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mgca.config.settings import Network
from mgca.config.sources import DEFAULT_MOTION, Kind, Signature
from mgca.data.dataset import Video
from mgca.errors import InputError
from mgca.features.streams import Stream
from mgca.features.text import ClassTexts, unit
from mgca.io.clock import Clock
from mgca.io.files import read_text, write_json
from mgca.io.storage import FEATURES, array_digest


def save_features(
    path: Path, values: np.ndarray, clock: Clock, signature: Signature, arithmetic: str | None = None
) -> None:
    """Save [steps, D] or [steps, tiles, D]. Tiles are saved with their normalized mean, for the detector."""
    digest = array_digest(values, clock, signature)
    header = {"clock": clock, "signature": signature, "width": values.shape[-1], "digest": digest}
    arrays = {"values": values.reshape(len(values), -1)}
    if values.ndim == 3 and values.shape[1] > 1:
        arrays = {"values": unit(values.mean(axis=1, dtype=np.float32)).astype(values.dtype), "tiles": values}
    FEATURES.save(path, arrays, **header, arithmetic=arithmetic)


def _read_header(path: Path, signature: Signature) -> dict[str, Any]:
    """Return the file's header. Features from another encoder or on another clock are refused."""
    header = FEATURES.metadata(path)
    recorded = Signature.model_validate(header["signature"])
    if recorded != signature:
        raise InputError(
            f"{path} records {recorded}, but {signature} is wanted. Delete it and run `dvc repro`."
        )
    return header


def load_features(path: Path, signature: Signature, seconds: tuple[float, float] | None = None) -> Stream:
    """Load all steps, or only those between two times, on a clock whose zero is the first time."""
    clock = Clock(**_read_header(path, signature)["clock"])
    if seconds:
        first, stop = np.ceil(clock.steps(np.array(seconds)).round(6)).clip(min=0).astype(int).tolist()
        arrays, first = FEATURES.load_rows(path, first, stop)
        clock = Clock(float(clock.seconds(np.array(first))) - seconds[0], clock.period)
    else:
        arrays, _ = FEATURES.load(path)
    # Motion has many more steps than the other streams, so it stays in float16 until it is used.
    dtype = np.float16 if signature.encoder == DEFAULT_MOTION.signature.encoder else np.float32
    return Stream(arrays["values"].astype(dtype, copy=False), clock, arrays.get("tiles"))


def write_index(
    path: Path, files: Mapping[str, Mapping[Kind, Path]], signatures: Mapping[Kind, Signature]
) -> None:
    """List each video's files with hashes of their values, so that later stages can depend on this alone."""
    videos: dict[str, dict[str, object]] = {name: {} for name in files}
    widths = {}
    for name, files_by_kind in files.items():
        for kind, file in files_by_kind.items():
            header = _read_header(file, signatures[kind])
            videos[name][kind] = {
                "file": file.relative_to(path.parent).as_posix(),
                "digest": header["digest"],
            }
            widths[kind] = header["width"]
    write_json(path, {"version": 1, "signatures": signatures, "widths": widths, "videos": videos})


class FeatureStore:
    """Reads a dataset's features through their index."""

    def __init__(self, index: Path) -> None:
        content = json.loads(read_text(index))
        self._folder, self._entries, self.widths = index.parent, content["videos"], content["widths"]
        self.signatures = {kind: Signature(**values) for kind, values in content["signatures"].items()}

    def fingerprint(self, videos: Iterable[Video], kind: Kind, with_motion: bool = False) -> list[object]:
        """Return a value that changes whenever these videos' features do."""
        kinds = [kind, "motion"] if with_motion and "motion" in self.signatures else [kind]
        return [
            (self._entries[video.name][name]["digest"], video.start, video.duration)
            for video in videos
            for name in kinds
        ]

    def clock(self, video: Video) -> Clock:
        """Return the clock of the video features."""
        return Clock(**FEATURES.metadata(self._folder / self._entries[video.name]["video"]["file"])["clock"])

    @property
    def motion_fps(self) -> float | None:
        """Return the steps a second of the motion features, if there are any."""
        file = next(iter(self._entries.values())).get("motion", {}).get("file")
        return file and round(1 / FEATURES.metadata(self._folder / file)["clock"]["period"], 6)

    def _load(self, video: Video, kind: Kind) -> Stream:
        file = self._folder / self._entries[video.name][kind]["file"]
        seconds = (video.start, video.start + video.duration) if video.cut_from else None
        return load_features(file, self.signatures[kind], seconds)

    def stream(self, video: Video, kind: Kind) -> Stream:
        """Return the image or video features, along with any motion features."""
        motion = self._load(video, "motion") if "motion" in self.signatures else None
        return replace(self._load(video, kind), motion=motion)

    def image(self, video: Video) -> Stream:
        """Return the frame features, which share a space with the text features."""
        return self.stream(video, "image")

    def video(self, video: Video, network: Network) -> Stream:
        """Return the detector's input."""
        return self.stream(video, "video").for_network(network, video.duration)


def require_same_space(store: FeatureStore, texts: ClassTexts) -> None:
    """Refuse image and text features that come from different encoders."""
    image_space = store.signatures["image"].encoder, store.widths["image"]
    text_space = texts.encoder, texts.fused.shape[1]
    if image_space != text_space:
        raise InputError(
            "The image features are from {} with width {}, but the text features from {} with width {}. "
            "Use one model for both, under `features` in params.yaml.".format(*image_space, *text_space)
        )
