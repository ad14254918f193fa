"""Stored features, and the index through which later stages read them."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from mgca.config.settings import Network
from mgca.config.sources import Kind, Signature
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
    """From [steps, D], or from [steps, tiles, D], of which the detector reads the unit mean."""
    digest = array_digest(values, clock, signature)
    about = {"clock": clock, "signature": signature, "width": values.shape[-1], "digest": digest}
    arrays = {"values": values.reshape(len(values), -1)}
    if values.ndim == 3 and values.shape[1] > 1:
        arrays = {"values": unit(values.mean(axis=1, dtype=np.float32)).astype(values.dtype), "tiles": values}
    FEATURES.save(path, arrays, **about, arithmetic=arithmetic)


def _require(path: Path, about: Mapping[str, object], signature: Signature) -> None:
    if (recorded := Signature.model_validate(about["signature"])) != signature:
        raise InputError(
            f"{path} records {recorded}, but {signature} is wanted. Delete it and run `dvc repro`."
        )


def load_features(path: Path, signature: Signature, seconds: tuple[float, float] | None = None) -> Stream:
    """With `seconds`, only the steps from the first time to the second, on a clock that starts there."""
    _require(path, about := FEATURES.about(path), signature)
    clock = Clock(**about["clock"])
    if seconds:
        first, stop = np.ceil(clock.steps(np.array(seconds)).round(6)).clip(min=0).astype(int).tolist()
        arrays, first = FEATURES.load_rows(path, first, stop)
        clock = Clock(float(clock.seconds(np.array(first))) - seconds[0], clock.period)
    else:
        arrays, _ = FEATURES.load(path)
    return Stream(arrays["values"].astype(np.float32, copy=False), clock, arrays.get("tiles"))


def write_index(
    path: Path, files: Mapping[str, Mapping[Kind, Path]], signatures: Mapping[Kind, Signature]
) -> None:
    """List each video's files with hashes of their values, so that later stages can depend on this alone."""
    videos: dict[str, dict[str, object]] = {name: {} for name in files}
    widths = {}
    for name, own in files.items():
        for kind, file in own.items():
            _require(file, about := FEATURES.about(file), signatures[kind])
            videos[name][kind] = {"file": file.relative_to(path.parent).as_posix(), "digest": about["digest"]}
            widths[kind] = about["width"]
    write_json(path, {"version": 1, "signatures": signatures, "widths": widths, "videos": videos})


class FeatureStore:
    def __init__(self, index: Path) -> None:
        content = json.loads(read_text(index))
        self._folder, self._entries, self.widths = index.parent, content["videos"], content["widths"]
        self.signatures = {kind: Signature(**values) for kind, values in content["signatures"].items()}

    def fingerprint(self, videos: Iterable[Video], kind: Kind) -> list[tuple[str, float, float]]:
        """Changes when anything that is read for these videos does."""
        return [(self._entries[video.name][kind]["digest"], video.start, video.duration) for video in videos]

    def clock(self, video: Video) -> Clock:
        """Of the video features."""
        return Clock(**FEATURES.about(self._folder / self._entries[video.name]["video"]["file"])["clock"])

    def stream(self, video: Video, kind: Kind) -> Stream:
        file = self._folder / self._entries[video.name][kind]["file"]
        seconds = (video.start, video.start + video.duration) if video.cut_from else None
        return load_features(file, self.signatures[kind], seconds)

    def image(self, video: Video) -> Stream:
        """Frame features in the space of the text features."""
        return self.stream(video, "image")

    def video(self, video: Video, network: Network) -> Stream:
        """The detector's input."""
        return self.stream(video, "video").for_network(network, video.duration)


def require_same_space(store: FeatureStore, texts: ClassTexts) -> None:
    ours, theirs = (
        (store.signatures["image"].encoder, store.widths["image"]),
        (texts.encoder, texts.fused.shape[1]),
    )
    if ours != theirs:
        raise InputError(
            "The image features are from {} with width {}, but the text features from {} with width {}. "
            "Use one model for both, under `features` in params.yaml.".format(*ours, *theirs)
        )
