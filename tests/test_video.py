"""Read frames by time from common video files. Each frame shows its own number, so it can be checked."""

import struct
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from builders import frame_number, measure_video, write_video
from pytest import approx

from mgca.config.sources import FeatureFiles, Layout
from mgca.data.findings import Findings
from mgca.data.ground_truth import Listing
from mgca.data.media import FeatureInputs, FileInfoCache, MediaReader
from mgca.data.video_files import MediaFile
from mgca.errors import InputError
from mgca.io.video import frames_at

STEADY = np.arange(75) / 25
CASES = {
    "25 fps.mp4": {"times": STEADY},
    "29.97 fps.mp4": {"times": np.arange(90) * 1001 / 30000},
    "variable.mp4": {"times": np.r_[np.arange(10) / 5, 2 + np.arange(30) / 30]},
    "variable.mkv": {"times": np.r_[np.arange(10) / 5, 2 + np.arange(30) / 30]},
    "late start.mkv": {"times": STEADY + 7.4},
    "late start.mp4": {"times": STEADY + 7.4},
    "old.avi": {"times": STEADY, "codec": "mpeg4"},
    "reordered frames.avi": {"times": STEADY},
    "web.webm": {"times": STEADY, "codec": "libvpx-vp9"},
    "vidéo v1.2 動画.MOV": {"times": STEADY},
    "portrait.mp4": {"times": STEADY, "size": (48, 96)},
    **{
        f"phone {angle}.mp4": {"times": STEADY, "size": (48, 96), "rotation": angle}
        for angle in (90, -90, 180)
    },
}


def assert_frames_match_times(path, times, size=(64, 48)):
    duration, frames = measure_video(path)
    assert (duration, frames) == (approx(3, abs=0.005), len(times))
    asked = np.arange(0.013, 3.2, 0.1)
    pictures = list(frames_at(path, asked.tolist()))
    expected = np.searchsorted(times - times[0], asked, side="right") - 1
    assert [frame_number(picture) for picture in pictures] == expected.tolist()
    assert {picture.size for picture in pictures} == {size}


@pytest.mark.parametrize("name", CASES)
def test_each_time_gets_the_frame_on_screen(name, tmp_path):
    case = CASES[name]
    assert_frames_match_times(write_video(tmp_path / name, **case), case["times"], case.get("size", (64, 48)))


def test_a_wrong_frame_count_in_the_header(tmp_path):
    path = write_video(tmp_path / "a.avi", STEADY, codec="mpeg4")
    content = bytearray(path.read_bytes())
    struct.pack_into("<I", content, content.index(b"avih") + 24, 9000)
    struct.pack_into("<I", content, content.index(b"strh") + 40, 9000)
    path.write_bytes(content)
    with av.open(str(path)) as container:
        assert container.streams.video[0].frames == 9000
    assert_frames_match_times(path, STEADY)


def test_an_undecodable_tag(tmp_path):
    path = write_video(tmp_path / "a.avi", STEADY, codec="mpeg4", title="MARK")
    path.write_bytes(path.read_bytes().replace(b"MARK", b"\xff\xfe\xe9\x80"))
    assert_frames_match_times(path, STEADY)


def test_a_damaged_packet_costs_only_the_frames_around_it(tmp_path):
    path = write_video(tmp_path / "a.mp4", STEADY)
    with av.open(str(path)) as container:
        packet = list(container.demux())[-3]
    content = bytearray(path.read_bytes())
    content[packet.pos : packet.pos + packet.size] = b"\xff" * packet.size
    path.write_bytes(content)
    first, last = map(frame_number, frames_at(path, [1, 3]))
    assert first == 25
    assert last >= 70


def test_a_file_that_is_not_a_video_is_refused_by_name(tmp_path):
    write_video(tmp_path / "other.mp4", STEADY)
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile other.mp4\n")
    (tmp_path / "stream.mp4").write_text(
        "#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\nother.mp4\n#EXT-X-ENDLIST\n"
    )
    (tmp_path / "empty.mp4").touch()
    with av.open(str(tmp_path / "sound.mkv"), "w") as container:
        stream = container.add_stream("pcm_s16le", 8000, layout="mono")
        frame = av.AudioFrame.from_ndarray(np.zeros((1, 800), dtype=np.int16), "s16", "mono")
        frame.sample_rate = 8000
        container.mux(stream.encode(frame))
    for name, message in [
        ("list.mp4", "cannot be read"),
        ("stream.mp4", "cannot be read"),
        ("empty.mp4", "cannot be read"),
        ("sound.mkv", "has no video"),
    ]:
        with pytest.raises(InputError, match=f"{name} {message}"):
            measure_video(tmp_path / name)


def test_a_name_that_looks_like_a_protocol_is_a_local_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / "other.mp4", STEADY)
    with pytest.raises(InputError, match="No such file"):
        measure_video(Path("concat:other.mp4"))
    write_video(tmp_path / "concat:other.mp4", STEADY[:25])
    assert measure_video(Path("concat:other.mp4")) == (approx(1), 25)


@pytest.mark.parametrize("kept", [0.6, 0.8, 0.99])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", {}),
        ("a.mp4", {"options": {"movflags": "faststart"}}),
        ("a.mkv", {}),
        ("a.webm", {"codec": "libvpx-vp9"}),
        ("a.avi", {"codec": "mpeg4"}),
    ],
)
def test_a_truncated_video_never_passes_for_a_shorter_one(name, options, kept, tmp_path):
    content = write_video(tmp_path / name, np.arange(250) / 25, **options).read_bytes()
    (tmp_path / name).write_bytes(content[: int(kept * len(content))])
    with pytest.raises(InputError, match=f"{name} (is cut short|cannot be read)"):
        measure_video(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", {}),
        ("a.mp4", {"movflags": "frag_keyframe+empty_moov"}),
        ("a.mkv", {}),
        ("a.mkv", {"live": "1"}),
    ],
)
def test_a_recording_of_unstated_length_or_with_trailing_data_is_accepted(name, options, tmp_path):
    path = write_video(tmp_path / name, STEADY, options=options)
    path.write_bytes(path.read_bytes() + b"a camera's own notes")
    assert measure_video(path)[1] == 75


@pytest.mark.parametrize("options", [{}, {"live": "1"}])
def test_a_video_over_the_duration_limit_is_refused(options, tmp_path):
    with pytest.raises(InputError, match=r"a\.mkv lasts 30\.0 hours, and the limit is 24"):
        measure_video(write_video(tmp_path / "a.mkv", np.arange(180) * 600.0, options=options))


@pytest.mark.parametrize(("name", "codec"), [("a.mkv", "libx264"), ("a.avi", "mpeg4")])
def test_an_unfinished_download_of_the_full_size_is_refused(name, codec, tmp_path):
    content = write_video(tmp_path / name, np.arange(250) / 25, codec=codec).read_bytes()
    (tmp_path / name).write_bytes(content[: len(content) // 2].ljust(len(content), b"\0"))
    with pytest.raises(InputError, match=f"{name} is cut short"):
        measure_video(tmp_path / name)


def test_frames_over_the_size_limit_are_refused(tmp_path):
    content = bytearray(write_video(tmp_path / "a.avi", STEADY, codec="rawvideo").read_bytes())
    struct.pack_into("<II", content, content.index(b"strf") + 12, 12000, 9000)
    (tmp_path / "a.avi").write_bytes(content)
    with pytest.raises(InputError, match="frames of 12000 × 9000, and the limit is"):
        measure_video(tmp_path / "a.avi")


def with_tracks(path, video, sound=None, cover=False, codec="aac"):
    """Copy `video`, and optionally add a one-frame cover track and 3 s of silence from `sound` on."""
    with av.open(str(path), "w") as container, av.open(str(video)) as source:
        if cover:
            still = container.add_stream("mjpeg", 25, width=32, height=32, pix_fmt="yuvj420p")
        picture = container.add_stream_from_template(source.streams.video[0])
        if sound is not None:
            audio = container.add_stream(codec, 48000, layout="mono")
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 3 * 48000), dtype=np.int16), "s16", "mono")
            silence.sample_rate, silence.time_base = 48000, Fraction(1, 48000)
            silence.pts = round(48000 * sound)
            container.mux([*audio.encode(silence), *audio.encode()])
        if cover:
            container.mux([*still.encode(av.VideoFrame(32, 32, "yuvj420p")), *still.encode()])
        for packet in source.demux():
            if packet.size:
                packet.stream = picture
                container.mux(packet)
    return path


@pytest.mark.parametrize("name", ["a.mp4", "a.mov", "a.mkv"])
@pytest.mark.parametrize(("sound", "picture"), [(0, 2), (5, 7), (0, 20)])
def test_zero_is_the_start_of_a_sound_that_precedes_the_picture(name, sound, picture, tmp_path):
    path = with_tracks(tmp_path / name, write_video(tmp_path / "in.mp4", STEADY + picture), sound)
    gap, facts = picture - sound, FileInfoCache().video(MediaFile(path))
    assert (facts["duration"], facts["fps"]) == (approx(gap + 3, abs=0.025), approx(25))
    assert list(map(frame_number, frames_at(path, [0, gap + 0.03, gap + 1.03, gap + 2.99]))) == [0, 0, 25, 74]


@pytest.mark.parametrize(
    ("name", "video", "codec", "sound"),
    [
        ("a.mp4", "libx264", "aac", 0),
        ("a.mp4", "libx264", "aac", 0.8),
        ("a.mkv", "libx264", "aac", 0),
        ("a.webm", "libvpx-vp9", "libopus", 0),
        ("a.avi", "libx264", "mp3", 0),
    ],
)
def test_audio_priming_or_late_audio_shifts_no_frame(name, video, codec, sound, tmp_path):
    silent = write_video(tmp_path / "in" / name, STEADY, codec=video)
    assert_frames_match_times(with_tracks(tmp_path / name, silent, sound, codec=codec), STEADY)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "a.flv"])
def test_the_last_picture_is_held_while_the_sound_runs_on(name, tmp_path):
    """The pictures end at 3 s, and the sound lasts from 2.5 to 5.5 s."""
    path = with_tracks(tmp_path / name, write_video(tmp_path / "in" / name, STEADY), sound=2.5)
    facts = FileInfoCache().video(MediaFile(path))
    assert (facts["duration"], facts["held"], facts["fps"]) == approx((5.5, 2.5, 25), abs=0.1)
    assert list(map(frame_number, frames_at(path, [1.02, 2.98, 5.4]))) == [25, 74, 74]


def test_annotations_and_features_may_count_the_held_seconds_or_leave_them_out(tmp_path):
    """Three seconds of pictures, and sound from 4 to 7 s."""
    (tmp_path / "videos").mkdir()
    (tmp_path / "i3d").mkdir()
    with_tracks(tmp_path / "videos/a.mp4", write_video(tmp_path / "in.mp4", STEADY), sound=4)
    np.save(tmp_path / "i3d/a.npy", np.ones((12, 2), "f4"))

    def read(duration=None, **clock):
        files = {"video": FeatureFiles(path="i3d", encoder="I3D", **clock)} if clock else {}
        reader = MediaReader(tmp_path, Layout(), FeatureInputs(True, files), FileInfoCache())
        return reader.read_all({"a": Listing(place="row 2", duration=duration)}, Findings()).get("a")

    assert [read(stated).duration for stated in (None, 3, 7)] == approx([7, 3, 7], abs=0.03)
    assert read(10) is None
    assert read(clock="fixed", fps=4).duration == approx(7, abs=0.03)
    assert read(clock="spread").arrays["video"].clock.seconds(11) == approx(2.875)


@pytest.mark.parametrize("name", ["a.mkv", "a.mov"])
def test_a_cover_track_is_never_the_video(name, tmp_path):
    silent = write_video(tmp_path / "in.mp4", STEADY)
    assert_frames_match_times(with_tracks(tmp_path / name, silent, cover=True), STEADY)
    with av.open(str(tmp_path / "still.mkv"), "w") as container:
        stream = container.add_stream("mjpeg", 25, width=32, height=32, pix_fmt="yuvj420p")
        container.mux([*stream.encode(av.VideoFrame(32, 32, "yuvj420p")), *stream.encode()])
    assert measure_video(tmp_path / "still.mkv")[1] == 1
    with pytest.raises(InputError, match="only sound and a cover"):
        measure_video(with_tracks(tmp_path / name, tmp_path / "still.mkv", sound=0))


@pytest.mark.parametrize("across", [1, -1])
@pytest.mark.parametrize("down", [1, -1])
@pytest.mark.parametrize("transposed", [False, True])
def test_all_eight_orientations(across, down, transposed, tmp_path):
    """The matrix (a b, c d) shows the stored point (x, y) at (ax + cy, bx + dy)."""
    path = tmp_path / "a.mp4"
    stored = np.kron([[0, 80], [160, 240]], np.ones((16, 32))).astype(np.uint8)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 25, width=64, height=32, pix_fmt="yuv420p")
        container.mux([*stream.encode(av.VideoFrame.from_ndarray(stored, "gray")), *stream.encode()])
    a, b, c, d = (0, down, across, 0) if transposed else (across, 0, 0, down)
    content = bytearray(path.read_bytes())
    struct.pack_into(">5i", content, content.index(b"tkhd") + 44, *(2**16 * one for one in (a, b, 0, c, d)))
    path.write_bytes(content)
    [picture] = frames_at(path, [0])
    expected = (stored.T if transposed else stored)[::down, ::across]
    np.testing.assert_allclose(np.asarray(picture.convert("L")), expected, atol=20)
