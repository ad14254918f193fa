"""The motion stream, on rendered videos whose true motion is known, and the rate at which it is read."""

from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from builders import params, video
from numpy.testing import assert_allclose

from mgca.config.sources import DEFAULT_MOTION
from mgca.data.dataset import Dataset
from mgca.data.step_rate import needed_motion_fps, step_rate, too_short_warnings
from mgca.features.encoding import VideoTask, encode_videos, load_encoder
from mgca.features.streams import Stream
from mgca.features.text import unit
from mgca.io.clock import Clock

SECONDS = 1
DOWN, UP, RIGHT, STILL = (0, 0.3), (0, -0.3), (0.3, 0), (0, 0)


def texture(seed, x, y):
    """The brightness of a smooth random pattern at these coordinates, which are in frame heights."""
    pattern = cv2.resize(np.random.default_rng(seed).random((48, 48), "f4"), (1536, 1536), None, 0, 0, 2)
    return cv2.remap(pattern, *np.float32([x, y]) * 384 + 768, cv2.INTER_LINEAR).clip(0, 1) * 255


def render(path, velocity, pan=STILL, zoom=0, fps=32, size=(160, 120), rotation=0, cut_at=SECONDS):
    """A square crosses the middle of a scene. Velocities are in frame heights a second."""
    width, height = size
    columns, rows = np.meshgrid(np.arange(width) - width / 2, np.arange(height) - height / 2)
    with av.open(str(path), "w") as file:
        stream = file.add_stream("libx264", Fraction(fps), options={"crf": "12"})
        stream.width, stream.height = size[::-1] if rotation else size
        stream.set_display_rotation(rotation)
        for time in np.arange(SECONDS * fps) / fps:
            scene, offset = int(time >= cut_at), time - SECONDS / 2
            x = columns / height * (1 - zoom * offset) + pan[0] * offset
            y = rows / height * (1 - zoom * offset) + pan[1] * offset
            own = x - velocity[0] * offset, y - velocity[1] * offset
            grey = np.where(np.abs(own).max(axis=0) < 0.17, texture(9, *own), texture(scene, x, y))
            pixels = np.ascontiguousarray(np.rot90(grey.astype(np.uint8), -rotation // 90))
            file.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "gray")))
        file.mux(stream.encode())
    return path


@pytest.fixture
def flow(tmp_path):
    """Return a function that renders a video and gives its [steps, D] motion features."""

    def encode(*args, **keys):
        path = render(tmp_path / "video.mp4", *args, **keys)
        task = VideoTask(path, SECONDS, {DEFAULT_MOTION: tmp_path / "features"})
        [(_, _, values)] = encode_videos([task], {DEFAULT_MOTION: load_encoder(DEFAULT_MOTION, "cpu")})
        return values[:, 0].astype("f4")

    return encode


def summary(values):
    """Whether anything moves, and how much of it goes right and down."""
    return values[:, -3:].mean(axis=0)


def similarity(first, second):
    return unit(first.mean(axis=0)) @ unit(second.mean(axis=0))


@pytest.mark.parametrize(
    ("velocity", "expected"), [(STILL, (0, 0, 0)), (DOWN, (1, 0, 1)), (UP, (1, 0, -1)), (RIGHT, (1, 1, 0))]
)
def test_the_summary_says_whether_and_where_something_moves(flow, velocity, expected):
    assert_allclose(summary(flow(velocity)), expected, atol=0.15)


@pytest.mark.parametrize("camera", [{"pan": (0.2, -0.1)}, {"zoom": 0.2}])
def test_the_camera_s_own_motion_is_removed(flow, camera):
    assert summary(flow(STILL, **camera))[0] < 0.25
    assert_allclose(summary(flow(DOWN, **camera)), (1, 0, 1), atol=0.2)


@pytest.mark.parametrize(
    "form", [{"fps": 5}, {"fps": 25}, {"fps": 60}, {"size": (480, 360)}, {"rotation": 90}], ids=str
)
def test_the_rate_size_and_storage_of_a_video_hardly_matter(flow, form):
    usual, other = flow(DOWN), flow(DOWN, **form)
    assert similarity(usual, other) > 0.95 > 0.8 > similarity(usual, flow(UP, **form))
    assert np.linalg.norm(other, axis=1).mean() == pytest.approx(np.linalg.norm(usual, axis=1).mean(), 0.15)


@pytest.mark.parametrize("size", [(300, 100), (90, 160)])
def test_a_direction_does_not_depend_on_the_frame_s_shape(flow, size):
    assert_allclose(summary(flow((0.2, 0.2), size=size)), (1, 0.7, 0.7), atol=0.2)


def test_a_shot_cut_is_not_motion(flow):
    assert flow(STILL, cut_at=0.5)[:, -3].max() < 0.15


def test_a_video_of_one_frame_has_no_motion(flow):
    values = flow(DOWN, fps=1)
    assert np.isfinite(values).all()
    assert_allclose(summary(values), 0)


def test_a_long_stretch_of_unknown_flow_does_not_borrow_the_motion_after_it(flow):
    moving = flow(DOWN)[:, None]
    values = load_encoder(DEFAULT_MOTION, "cpu").finish(np.concatenate([np.nan * moving[[0] * 80], moving]))
    assert_allclose(values[:72, 0, -3:], 0)
    assert_allclose(values[72:80], moving[[0] * 8])


def dataset_of(seconds, fps=30):
    """The class `quick` lasts this long. Only a test video has a shorter instance."""
    train = video("a", "train", 60, ("quick", 1, 1 + seconds), ("slow", 20, 50))
    test = video("b", "test", 60, ("quick", 1, 1.01))
    return Dataset(classes=("quick", "slow"), videos=(train.model_copy(update={"fps": fps}), test))


@pytest.mark.parametrize(("seconds", "rate"), [(10, 4), (1, 8), (0.27, 16)])
def test_the_rate_of_steps_follows_the_shortest_class(seconds, rate):
    assert step_rate(dataset_of(seconds).training_instances, 16) == rate


def test_motion_is_measured_more_often_only_as_far_as_the_video_has_frames():
    assert [needed_motion_fps(dataset_of(0.125, fps)) for fps in (25, 120)] == [25, 32]


def test_a_class_that_is_too_short_is_named_with_the_fix():
    [warning] = too_short_warnings(dataset_of(0.25, fps=10), 16)
    assert "quick usually lasts 0.25 s" in warning
    assert "Record at 16 frames a second" in warning
    [warning] = too_short_warnings(dataset_of(0.125, fps=60), 16)
    assert "Raise `features.motion.fps` to 32" in warning
    assert not list(too_short_warnings(dataset_of(0.27), 16))


def test_the_detector_reads_both_streams_on_one_clock():
    """Each stream's feature is the time of its step."""
    motion = Stream(np.arange(1, 160, dtype="f4")[:, None] / 16, Clock.windowed(16, 2, 1))
    image = Stream(np.arange(0.125, 10, 0.25, dtype="f4")[:, None], Clock(0.125, 0.25), motion=motion)
    network = params({"dataset": "custom"}).models["main"]["ov"].network
    network = network.model_copy(update={"motion_rate": 8, "change_gain": 0})
    whole = image.for_network(network, 10)
    times = whole.clock.seconds(np.arange(80))
    assert_allclose(whole.values[2:-2], times[2:-2, None] * [1, 0.25], atol=1e-4)
    assert_allclose(image.for_network(network, 10, slice(30, 50)).values, whole.values[30:50], atol=1e-5)


def test_one_s_own_videos_get_motion_and_the_benchmarks_keep_their_features():
    names = ("custom", "thumos14", "activitynet")
    assert ["motion" in params({"dataset": name}).features.sources for name in names] == [True, False, False]
