"""Features of new videos and names, remembered in the user's cache."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from platformdirs import user_cache_path

from mgca.config.sources import ClipEncoder, Encoder, FeatureFiles
from mgca.data.media import feature_clock
from mgca.data.probes import Facts, Probes
from mgca.data.shelf import Item, Shelf
from mgca.features import arrays
from mgca.features.keys import encoded_name
from mgca.features.store import load_features
from mgca.features.streams import Stream
from mgca.features.vocabulary import TEXT_CODE
from mgca.progress import progress_bar
from mgca.storage import code_digest, is_stored, keyed, load_arrays, save_arrays

if TYPE_CHECKING:
    from mgca.features.encoding import Network


class Senses:
    """Encoders are loaded only for what the cache lacks."""

    def __init__(self, device: str) -> None:
        self._device = device
        self._cache = Path(os.environ.get("MGCA_CACHE") or user_cache_path("mgca"))
        self._networks: dict[Encoder, Network] = {}
        self._sentences: dict[Path, np.ndarray] = {}

    def _network(self, encoder: Encoder) -> Any:
        from mgca.devices import find_devices
        from mgca.features.encoding import load_network

        if encoder not in self._networks:
            self._networks[encoder] = load_network(encoder, find_devices(self._device)[0])
        return self._networks[encoder]

    def read(self, clip: ClipEncoder, sentences: Sequence[str]) -> np.ndarray:
        """[sentences, D]"""
        files = {
            text: keyed(self._cache, text, clip.signature.encoder, code_digest(*TEXT_CODE))
            for text in sentences
        }
        if new := [
            text for text, file in files.items() if file not in self._sentences and not is_stored(file)
        ]:
            for text, row in zip(new, self._network(clip).encode_texts(new), strict=True):
                save_arrays(files[text], "sentence", {"values": row})
        for file in set(files.values()) - self._sentences.keys():
            self._sentences[file] = load_arrays(file, "sentence")[0]["values"]
        return np.stack([self._sentences[files[text]] for text in sentences])

    def watch(self, video: Path, facts: Facts, encoders: Sequence[Encoder]) -> list[Stream]:
        files = {one: self._cache / encoded_name(facts["digest"], facts["duration"], one) for one in encoders}
        if new := {encoder: file for encoder, file in files.items() if not is_stored(file)}:
            from mgca.features.encoding import Order, encode_and_store

            order, networks = Order(video, facts["duration"], new), {one: self._network(one) for one in new}
            with progress_bar(video.name, sum(map(order.steps, new)), "step") as bar:
                encode_and_store([order], networks, bar.update)
        return [load_features(files[encoder], encoder.signature) for encoder in encoders]


def holds_one_video(place: Path) -> bool:
    return place.is_file() and place.suffix.lower() not in (".h5", ".hdf5")


def given_features(place: Path, video: Path, facts: Facts, files: FeatureFiles) -> Stream:
    """A video's own file, or its entry in a folder or in an HDF5 file of many."""
    item = Item(place) if holds_one_video(place) else Shelf(place, arrays.SUFFIXES).find(video.name)
    clock, _ = feature_clock(item, Probes().array(item, files.key), files, facts["duration"], facts["fps"])
    return Stream(arrays.read_array(item.path, item.member, files.key).astype(np.float32, copy=False), clock)
