import shutil
import threading
from itertools import pairwise

import numpy as np
import pytest
import torch
from builders import SYNTHETIC, frame_number, video, write_video
from PIL import Image

from mgca.config.declarations import Templates
from mgca.config.sources import ClipEncoder, XClipEncoder
from mgca.errors import InputError
from mgca.features import encoding, extract
from mgca.features.encoding import VideoTask, count_tiles, cut_tiles, encode_videos
from mgca.features.extract import extract_features
from mgca.features.prompts import Prompts
from mgca.features.store import FeatureStore, require_same_space, save_features, write_index
from mgca.features.text import ClassTexts
from mgca.io.arrays import read_array
from mgca.io.clock import Clock
from mgca.io.storage import file_digest
from mgca.run.job import ThisProcess
from mgca.run.reuse import Store

FRAMES = ClipEncoder(model="frames", pretrained="none", fps=2)
WINDOWS = XClipEncoder(model="windows", fps=5, window=4, stride=3)


class Reader:
    """An encoder whose features are the numbers of the frames that it was shown."""

    size = 64

    def prepare(self, picture):
        return torch.tensor(frame_number(picture.resize((64, 64))))

    def encode(self, windows):
        return windows.numpy()


class Extraction:
    def __init__(self, folder, monkeypatch):
        self.folder, self.decoded = folder, []
        read_frames = encoding.read_frames
        monkeypatch.setattr(extract, "load_encoder", lambda *_: Reader())
        monkeypatch.setattr(
            encoding,
            "read_frames",
            lambda path, *rest: self.decoded.append(path.stem) or read_frames(path, *rest),
        )

    def make_video(self, name, frames):
        path = write_video(self.folder / f"{name}.mp4", np.arange(frames) / 10)
        return video(name, "test", frames / 10).model_copy(
            update={"path": str(path), "digest": file_digest(path)}
        )

    def run(self, videos, image=FRAMES, detector_input=WINDOWS):
        self.decoded.clear()
        sources, index = {"image": image, "video": detector_input}, self.folder / "index.json"
        self.files = extract_features(
            videos,
            sources,
            self.folder / "features",
            Store(self.folder / "store"),
            lambda: ThisProcess("cpu", 2),
        )
        write_index(index, self.files, {kind: source.signature for kind, source in sources.items()})
        return FeatureStore(index)


@pytest.fixture
def extraction(tmp_path, monkeypatch):
    return Extraction(tmp_path, monkeypatch)


def test_two_encoders_share_one_decoding_and_keep_their_own_clocks(extraction):
    clip = extraction.make_video("a", 24)
    store = extraction.run([clip])
    assert extraction.decoded == ["a"]
    image, windows = store.image(clip), store.stream(clip, "video")
    assert image.values.flatten().tolist() == [2, 7, 12, 17, 22]
    assert windows.values.tolist() == [[1, 3, 5, 7], [7, 9, 11, 13], [13, 15, 17, 19]]
    assert (image.clock, windows.clock) == (Clock(0.25, 0.5), Clock(0.4, 0.6))


def test_windows_may_leave_gaps_and_span_many_batches(extraction):
    clip = extraction.make_video("a", 250)
    store = extraction.run([clip], detector_input=XClipEncoder(model="m", fps=10, window=2, stride=3))
    assert store.stream(clip, "video").values.tolist() == [[first, first + 1] for first in range(0, 249, 3)]


def test_a_video_shorter_than_a_window_repeats_its_last_frame(extraction):
    clip = extraction.make_video("a", 2)
    store = extraction.run([clip])
    assert store.image(clip).values.tolist() == [[1]]
    assert store.stream(clip, "video").values.tolist() == [[1, 1, 1, 1]]


def test_only_what_changed_is_redone(extraction):
    first, second = extraction.make_video("a", 20), extraction.make_video("b", 30)
    extraction.run([first])
    extraction.run([first, second])
    assert extraction.decoded == ["b"]
    replaced = extraction.make_video("a", 25)
    extraction.run([replaced, second])
    assert extraction.decoded == ["a"]
    extraction.run([replaced, second], image=FRAMES.model_copy(update={"fps": 3}))
    assert sorted(extraction.decoded) == ["a", "b"]
    extraction.run([second])
    assert extraction.decoded == []
    assert set((extraction.folder / "features").iterdir()) == set(extraction.files["b"].values())


def test_a_video_replaced_after_it_was_checked_is_not_stored_as_the_old_one(extraction):
    checked = extraction.make_video("a", 20)
    extraction.make_video("a", 21)
    with pytest.raises(InputError, match=r"a\.mp4, or the code that encodes it, changed during this run"):
        extraction.run([checked])
    assert not list((extraction.folder / "store").glob("*.safetensors"))


def test_truncated_feature_files_are_encoded_again(extraction):
    clips = [extraction.make_video("a", 20), extraction.make_video("b", 30)]
    whole = extraction.run(clips).image(clips[0]).values
    file = extraction.files["a"]["image"]
    for copy in (file, extraction.folder / "store" / file.name):
        copy.write_bytes(copy.read_bytes()[:-1])
    np.testing.assert_array_equal(extraction.run(clips).image(clips[0]).values, whole)
    assert extraction.decoded == ["a"]


def test_decoding_runs_ahead_of_the_encoder_but_not_far(tmp_path):
    class Watcher(Reader):
        pictures_per_batch, prepared, ahead, progress = 10, 0, (), threading.Condition()

        def prepare(self, picture):
            with self.progress:
                self.prepared += 1
                self.progress.notify()
            return super().prepare(picture)

        def encode(self, windows):
            done = int(windows.max()) + 1
            with self.progress:
                assert self.progress.wait_for(lambda: self.prepared >= min(45, done + 10), timeout=30)
                self.ahead += (self.prepared - done,)
            return super().encode(windows)

    encoder, watcher = FRAMES.model_copy(update={"fps": 10}), Watcher()
    order = VideoTask(write_video(tmp_path / "a.mp4", np.arange(45) / 10), 4.5, {encoder: None})
    list(encode_videos([order], {encoder: watcher}))
    assert watcher.ahead == (10, 10, 10, 5, 0)


def test_every_core_decodes_and_batches_keep_their_order(tmp_path, monkeypatch):
    class Meeting(Reader):
        pictures_per_batch, is_thread_safe, barrier = 3, True, threading.Barrier(3, timeout=30)

        def prepare(self, picture):
            self.barrier.wait()  # which only three videos at once can pass
            return super().prepare(picture).numpy()

        def encode(self, windows):
            return windows

    monkeypatch.setattr(encoding, "usable_threads", lambda: 3)
    encoder = FRAMES.model_copy(update={"fps": 10})
    tasks = [
        VideoTask(write_video(tmp_path / f"{n}.mp4", np.arange(20) / 10), 2, {encoder: None}) for n in "abc"
    ]
    found = {
        task.path.stem: values.ravel().tolist()
        for task, _, values in encode_videos(tasks, {encoder: Meeting()})
    }
    assert found == {name: list(range(20)) for name in "abc"}


def test_a_bad_video_stops_the_others(tmp_path, monkeypatch):
    monkeypatch.setattr(encoding, "usable_threads", lambda: 2)
    (tmp_path / "bad.mp4").write_text("no video")
    encoder, steps = FRAMES.model_copy(update={"fps": 1000}), []
    long = VideoTask(write_video(tmp_path / "a.mp4", np.arange(2) / 10), 100, {encoder: None})
    tasks = [long, VideoTask(tmp_path / "bad.mp4", 1, {encoder: None})]
    with pytest.raises(InputError, match=r"bad\.mp4"):
        list(encode_videos(tasks, {encoder: Reader()}, lambda: steps.append(1)))
    assert len(steps) < long.steps(encoder)


def test_an_interrupted_encoding_resumes_within_its_video(extraction, monkeypatch):
    clip, whole = extraction.make_video("a", 200), FRAMES.model_copy(update={"frame": "whole"})
    shown, stops = [], [9, 5]

    def encode(self, windows):
        if stops and len(shown) == stops[0]:
            stops.pop(0)
            raise KeyboardInterrupt
        shown.append(len(windows))
        return windows.numpy()

    def features():
        store = extraction.run([clip], whole)
        return store.image(clip).frames.tolist(), store.stream(clip, "video").values.tolist()

    monkeypatch.setattr(Reader, "pictures_per_batch", 8, raising=False)
    monkeypatch.setattr(Reader, "encode", encode)
    monkeypatch.setattr(encoding, "_CHECKPOINT_SECONDS", 0)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            features()
        shown.clear()
    resumed, last_batches = features(), len(shown)
    assert len(list((extraction.folder / "store").glob("*.safetensors"))) == 2  # The parts are gone.
    for folder in ("store", "features"):
        shutil.rmtree(extraction.folder / folder)
    shown.clear()
    assert resumed == features()
    assert last_batches == len(shown) - 9 - 5


def test_features_that_record_another_encoder_or_clock_are_refused(extraction):
    clip = extraction.make_video("a", 20)
    store = extraction.run([clip])
    with pytest.raises(InputError, match="from frames/none with width 1, but the text features from other"):
        require_same_space(store, ClassTexts(("a",), "other", *np.ones((6, 1, 1))))
    save_features(extraction.files["a"]["image"], np.ones((4, 1)), Clock(0.5, 1), SYNTHETIC)
    for read in (lambda: store.image(clip), lambda: extraction.run([clip])):
        with pytest.raises(InputError, match=r"records synthetic \(1 fps.*but frames/none \(2 fps"):
            read()


def test_a_prompt_uses_the_description_or_else_the_name_split_into_words():
    expected = [["Of clean and jerk.", "clean and jerk"], ["Of a dog {barking}.", "a dog {barking}"]]
    prompts = Prompts.of(
        {"CleanAndJerk": "", "x1": "a dog {barking}."}, Templates(single="{}", fused=("Of {}.", "{}")), {}
    )
    assert prompts.sentences["fused"] == expected


@pytest.mark.parametrize(
    ("size", "count"), [((256, 224), 1), ((320, 240), 2), ((640, 360), 2), ((90, 320), 4), ((4000, 10), 16)]
)
def test_tiles_cover_a_frame_of_any_shape(size, count):
    along = np.linspace(0, 255, max(size), dtype="f4")
    picture = Image.fromarray(
        np.ascontiguousarray(np.broadcast_to(along if size[0] > size[1] else along[:, None], size[::-1]))
    )
    tiles = [np.asarray(tile) for tile in cut_tiles(picture, count_tiles(picture), 224)]
    assert [tile.shape for tile in tiles] == [(224, 224)] * count
    assert (tiles[0].min(), tiles[-1].max()) == pytest.approx((0, 255), abs=1)
    assert all(one.max() > other.min() - 1 for one, other in pairwise(tiles))


def test_a_wide_frame_is_stored_as_its_tiles_and_records_that(extraction):
    clip, whole = extraction.make_video("a", 20), FRAMES.model_copy(update={"frame": "whole"})
    store = extraction.run([clip], whole, FRAMES)
    assert store.image(clip).frames.shape == (2, 4, 1)
    assert [store.signatures[kind].frame for kind in ("image", "video")] == ["whole", "centre"]
    assert read_array(extraction.files["a"]["image"]).shape == (4, 1)
