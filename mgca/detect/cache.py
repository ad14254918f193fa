"""Computes the features of new videos and names, and keeps them in the user's cache."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path

import numpy as np

from mgca.config.sources import Encoder, FeatureFiles, FlowEncoder, TextEncoder
from mgca.data.media import FileInfo, FileInfoCache, array_info, feature_clock
from mgca.data.video_files import FileIndex, MediaFile
from mgca.devices import find_devices
from mgca.errors import InputError
from mgca.features.encoding import VideoEncoder, VideoTask, encode_and_store, load_encoder, video_inputs
from mgca.features.prompts import Prompts
from mgca.features.store import load_features
from mgca.features.streams import Stream
from mgca.features.text import ClassTexts, text_inputs
from mgca.features.vocabulary import encode_unless_shipped, load_text_encoder
from mgca.io import arrays
from mgca.io.files import cache_folder
from mgca.io.storage import ARRAY
from mgca.progress import progress_bar
from mgca.resources import limit_torch_threads
from mgca.run.reuse import Store


class FeatureCache:
    """An encoder is loaded only once a feature turns out to be missing or damaged."""

    def __init__(self, device: str) -> None:
        self._device_choice = device
        self._store = Store(cache_folder())
        self._networks: dict[Encoder, VideoEncoder] = {}
        self._text_encoder = cache(lambda encoder: load_text_encoder(encoder, self.device))

    @cached_property
    def device(self) -> str:
        return find_devices(self._device_choice)[0]

    def _load_or_encode(self, encoder: TextEncoder, sentences: Sequence[str]) -> np.ndarray:
        inputs = text_inputs(encoder)
        files = {text: self._store.file(text, inputs) for text in sentences}
        features = {}
        for text, file in files.items():
            with suppress(InputError):
                features[text] = ARRAY.load(file)[0]["values"]
        missing = [text for text in files if text not in features]
        if missing:
            encode = self._text_encoder(encoder)
            limit_torch_threads()
            for text, feature in zip(missing, encode(missing), strict=True):
                ARRAY.save(files[text], {"values": feature})
                features[text] = feature
        return np.stack([features[text] for text in sentences])

    def of_sentences(self, encoder: TextEncoder, sentences: Sequence[str]) -> np.ndarray:
        """Return the [sentences, D] text features."""
        return encode_unless_shipped(encoder, sentences, partial(self._load_or_encode, encoder))

    def of_prompts(self, encoder: TextEncoder, prompts: Prompts) -> ClassTexts:
        return prompts.encoded(encoder.signature.encoder, partial(self.of_sentences, encoder))

    def facts(self, video: Path, fps: float | None) -> FileInfo:
        """Return the video's duration, rate and hash. They are cached, as a long video is slow to scan."""
        try:
            probes = FileInfoCache(self._store.file(str(video.resolve()), suffix=".jsonl"))
        except OSError:  # The cache may be read-only.
            probes = FileInfoCache()
        return probes.video(MediaFile(video), fps)

    def file_of(self, facts: FileInfo, encoder: Encoder) -> Path:
        return self._store.file(video_inputs(facts["digest"], facts["duration"], encoder))

    def of_video(
        self, video: Path, facts: FileInfo, encoders: Sequence[Encoder], motion: FlowEncoder | None = None
    ) -> list[Stream]:
        """Return the video's features from each encoder, each along with those from `motion`."""
        streams, missing = {}, {}
        for encoder in dict.fromkeys([*encoders, motion] if motion else encoders):
            try:
                streams[encoder] = load_features(self.file_of(facts, encoder), encoder.signature)
            except InputError:
                missing[encoder] = self.file_of(facts, encoder)
        if missing:
            for encoder in missing.keys() - self._networks.keys():
                self._networks[encoder] = load_encoder(encoder, self.device)
            limit_torch_threads()
            task = VideoTask(video, facts["duration"], missing)
            with progress_bar(video.name, sum(map(task.steps, missing)), "step") as bar:
                encode_and_store([task], self._networks, bar.update)
            streams |= {encoder: load_features(file, encoder.signature) for encoder, file in missing.items()}
        return [replace(streams[encoder], motion=streams[motion] if motion else None) for encoder in encoders]


def holds_one_video(features: Path) -> bool:
    return features.is_file() and features.suffix.lower() not in (".h5", ".hdf5")


def read_given_features(path: Path, video: Path, facts: FileInfo, source: FeatureFiles) -> Stream:
    """Read `--features`, which is the video's own file, or a folder or HDF5 file with an entry for it."""
    item = MediaFile(path) if holds_one_video(path) else FileIndex(path, arrays.SUFFIXES).find(video.name)
    values = arrays.read_array(item.path, item.member, source.key)
    info = array_info(item, values)
    clock, _ = feature_clock(item, info, source, facts["duration"], facts["fps"], facts["held"])
    return Stream(values.astype(np.float32, copy=False), clock)
