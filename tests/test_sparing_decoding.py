"""Decoding only what the wanted frames need gives the pictures that decoding everything gives."""

from fractions import Fraction

import av
import numpy as np
import pytest

from mgca.io import video
from mgca.io.video import frames_at

STEADY = np.arange(150) / 30
VARIABLE = np.cumsum(np.random.default_rng(0).choice([1, 1, 1, 2, 7, 40], 150)) / 30
X264, X265 = (
    "keyint=24:scenecut=0:b-adapt=0:bframes=",
    "log-level=none:pools=none:frame-threads=1:keyint=24:b-adapt=0:bframes=",
)
CASES = {
    "closed.mp4": ("libx264", {"x264-params": X264 + "3"}),
    "open.mkv": ("libx264", {"x264-params": X264 + "4:open-gop=1"}),
    "open.ts": ("libx264", {"x264-params": X264 + "4:open-gop=1"}),
    "forward only.mp4": ("libx264", {"x264-params": X264 + "0"}),
    "refreshing.mp4": ("libx264", {"x264-params": X264 + "0:intra-refresh=1"}),
    "hevc.mp4": ("libx265", {"x265-params": X265 + "4"}),
    "layered hevc.mp4": ("libx265", {"x265-params": X265 + "7:temporal-layers=4"}),
    "mpeg2.mkv": ("mpeg2video", {"g": "12", "bf": "2"}),
    "vp9.webm": ("libvpx-vp9", {"g": "24", "cpu-used": "8"}),
    "ffv1.mkv": ("ffv1", {"g": "12"}),
    "huffyuv.avi": ("ffvhuff", {}),
}


def write_drift(path, times, codec, options):
    """Write a sliding texture, so that each frame is predicted from others."""
    texture = np.kron(
        np.random.default_rng(0).integers(0, 256, (16, 60), np.uint8), np.ones((4, 4), np.uint8)
    )
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, 30, options, width=64, height=64, pix_fmt="yuv420p")
        stream.thread_count, packets = 1, []
        for number, time in enumerate(times):
            frame = av.VideoFrame.from_ndarray(texture[:, number : number + 64].copy(), "gray")
            frame.pts, frame.time_base = round(time * 30), Fraction(1, 30)
            packets += stream.encode(frame)
        for number, packet in enumerate(packets + stream.encode()):
            if codec == "libx265":  # which miscounts where there are layers
                packet.dts = number - 8
            container.mux(packet)
    return path


@pytest.mark.parametrize(
    ("name", "variable"), [*((name, False) for name in CASES), ("closed.mp4", True), ("open.mkv", True)]
)
def test_the_pictures_are_those_of_a_plain_decoding(name, variable, tmp_path):
    times = VARIABLE if variable else STEADY
    path = write_drift(tmp_path / name, times, *CASES[name])
    with av.open(str(path)) as container:
        stream = container.streams.video[0]
        every = [hash(frame.to_image().tobytes()) for frame in container.decode(stream)]
    assert len(set(every)) == len(times)
    random = np.random.default_rng(1)
    for count, threads in [(1, 1), (4, 3), (10, 1), (25, 2), (100, 1)]:
        numbers = np.sort(random.integers(0, len(times), count))
        pictures = frames_at(path, (times[numbers] - times[0] + 0.01).tolist(), threads=threads)
        assert [every.index(hash(one.tobytes())) for one in pictures] == numbers.tolist()


@pytest.mark.parametrize("name", [*CASES, "closed.avi"])
def test_times_that_begin_hours_in_give_the_tail_of_a_whole_pass(name, tmp_path):
    """A frame every 100 seconds, for four hours. TS and AVI, which store no such steps, get two a second."""
    step = 0.5 if name.endswith((".ts", ".avi")) else 100
    path = write_drift(tmp_path / name, np.arange(150) * step, *CASES.get(name, CASES["closed.mp4"]))
    with av.open(str(path)) as container:
        every = [frame.to_image().tobytes() for frame in container.decode(video=0)]
    numbers = np.arange(0, 150, 5)
    times = (numbers + 0.5) * step
    for done in (0, 14, 19, 24, 29):
        pictures = frames_at(path, times[done:].tolist())
        assert [every.index(one.tobytes()) for one in pictures] == numbers[done:].tolist()


@pytest.mark.parametrize("name", ["closed.mp4", "open.ts", "hevc.mp4"])
@pytest.mark.parametrize(("times", "most"), [(np.arange(20) / 4 + 0.125, 100), ([0.2, 4.5], 30)])
def test_most_of_the_other_frames_are_not_decoded(name, times, most, tmp_path, monkeypatch):
    path, only, decoded = write_drift(tmp_path / name, STEADY, *CASES[name]), video._decode_needed, []
    monkeypatch.setattr(
        video, "_decode_needed", lambda *given: (decoded.append(one) or one for one in only(*given))
    )
    monkeypatch.delattr(video, "_read_densely")
    assert len(list(frames_at(path, times))) == len(times) <= len(decoded) <= most
