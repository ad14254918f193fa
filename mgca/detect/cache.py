"""Features of new videos and names, remembered in the user's cache."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, cached_property, partial
from pathlib import Path

import numpy as np

from mgca.allowance import usable_cores, usable_threads
from mgca.config.sources import Encoder, FeatureFiles, TextEncoder
from mgca.data.file_index import FileIndex, Item
from mgca.data.media import feature_clock
from mgca.data.probes import Facts, Probes
from mgca.devices import find_devices
from mgca.errors import InputError
from mgca.features.encoding import VideoEncoder, VideoTask, encode_and_store, load_encoder
from mgca.features.fixed_texts import shipped_first
from mgca.features.keys import text_inputs, video_inputs
from mgca.features.store import load_features
from mgca.features.streams import Stream
from mgca.features.vocabulary import load_text_encoder
from mgca.io import arrays
from mgca.io.files import cache_folder
from mgca.io.storage import ARRAY
from mgca.progress import progress_bar
from mgca.run.reuse import Store, is_stored


def limit_threads() -> None:
    """If torch is loaded, to no more than this process may use."""
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(min(torch.get_num_threads(), usable_threads(usable_cores())))


class FeatureCache:
    """Encoders are loaded only for what the cache lacks."""

    def __init__(self, device: str) -> None:
        self._choice = device
        self._store = Store(cache_folder())
        self._encoders: dict[Encoder, VideoEncoder] = {}
        self._text_encoder = cache(lambda encoder: load_text_encoder(encoder, self.device))

    @cached_property
    def device(self) -> str:
        return find_devices(self._choice)[0]

    def _remembered(self, encoder: TextEncoder, sentences: Sequence[str]) -> np.ndarray:
        inputs = text_inputs(encoder)
        files = {text: self._store.file(text, inputs) for text in sentences}
        rows = {text: ARRAY.load(file)[0]["values"] for text, file in files.items() if is_stored(file)}
        if new := [text for text in files if text not in rows]:
            encode = self._text_encoder(encoder)
            limit_threads()
            for text, row in zip(new, encode(new), strict=True):
                ARRAY.save(files[text], {"values": row})
                rows[text] = row
        return np.stack([rows[text] for text in sentences])

    def of_sentences(self, encoder: TextEncoder, sentences: Sequence[str]) -> np.ndarray:
        """[sentences, D]"""
        return shipped_first(encoder, sentences, partial(self._remembered, encoder))

    def facts(self, video: Path, fps: float | None) -> Facts:
        """They are remembered until the file changes, since hours of video take long to scan and hash."""
        try:
            probes = Probes(self._store.file(str(video.resolve()), suffix=".jsonl"))
        except OSError:  # A cache that holds every answer need not be writable.
            probes = Probes()
        return probes.video(Item(video), fps)

    def file_of(self, facts: Facts, encoder: Encoder) -> Path:
        return self._store.file(video_inputs(facts["digest"], facts["duration"], encoder))

    def of_video(self, video: Path, facts: Facts, encoders: Sequence[Encoder]) -> list[Stream]:
        files = {encoder: self.file_of(facts, encoder) for encoder in encoders}
        streams = {}
        for encoder, file in files.items():
            with suppress(InputError):  # One that is missing or damaged is encoded.
                streams[encoder] = load_features(file, encoder.signature)
        if new := {encoder: file for encoder, file in files.items() if encoder not in streams}:
            for encoder in new.keys() - self._encoders.keys():
                self._encoders[encoder] = load_encoder(encoder, self.device)
            limit_threads()
            task = VideoTask(video, facts["duration"], new)
            with progress_bar(video.name, sum(map(task.steps, new)), "step") as bar:
                encode_and_store([task], self._encoders, bar.update)
            streams |= {encoder: load_features(file, encoder.signature) for encoder, file in new.items()}
        return [streams[encoder] for encoder in encoders]


def holds_one_video(place: Path) -> bool:
    return place.is_file() and place.suffix.lower() not in (".h5", ".hdf5")


def given_features(place: Path, video: Path, facts: Facts, files: FeatureFiles) -> Stream:
    """A video's own file, or its entry in a folder or in an HDF5 file of many."""
    item = Item(place) if holds_one_video(place) else FileIndex(place, arrays.SUFFIXES).find(video.name)
    clock, _ = feature_clock(
        item, Probes().array(item, files.key), files, facts["duration"], facts["fps"], facts["held"]
    )
    return Stream(arrays.read_array(item.path, item.member, files.key).astype(np.float32, copy=False), clock)
