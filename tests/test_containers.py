"""Every container that holds its own pictures, on one unbroken clock; and no other."""

import re
from fractions import Fraction

import av
import numpy as np
import pytest
from builders import frame_number, measure_video, write_video
from pytest import approx

from mgca.data.file_index import Item
from mgca.data.probes import Probes
from mgca.data.video_index import VideoIndex
from mgca.detect.cutting import cut
from mgca.detect.footage import Footage
from mgca.errors import InputError
from mgca.io.timeline import timeline_of
from mgca.io.video import decode_all, frames_at

LAYOUTS = {"gif": "rgb8", "mjpeg": "yuvj420p"}
CONTAINERS = [
    ("mpegts", "libx264"),
    ("mpegts", "mpeg2video"),
    ("mpeg", "mpeg2video"),
    ("vob", "mpeg2video"),
    ("vob", "libx264"),
    ("asf", "wmv2"),
    ("flv", "flv"),
    ("flv", "libx264"),
    ("mxf", "mpeg2video"),
    ("gif", "gif"),
    ("nut", "ffv1"),
    ("h264", "libx264"),
    ("mpeg2video", "mpeg2video"),
]


def write(path, container, codec, numbers=range(50), stamps=None, tone=None, sound=None, lost=0, **coding):
    """Frames that show `numbers`, at `stamps` in 25ths of a second. A `tone` lasts `sound` seconds.

    The first `lost` packets of pictures are left out.
    """
    stamps = range(len(numbers)) if stamps is None else stamps
    options = {"g": "10", **({"bf": "2"} if codec in ("libx264", "mpeg2video") else {}), **coding}
    with av.open(str(path), "w", container) as output:
        stream = output.add_stream(
            codec, 25, options, width=64, height=48, pix_fmt=LAYOUTS.get(codec, "yuv420p")
        )
        stream.thread_count, packets = 1, []
        if tone:
            audio, seconds = output.add_stream("mp2", 48000, layout="mono"), sound or len(numbers) / 25
            wave = 9000 * np.sin(2 * np.pi * tone * np.arange(round(seconds * 48000)) / 48000)
            frame = av.AudioFrame.from_ndarray(wave.astype(np.int16)[None], "s16", "mono")
            frame.sample_rate, frame.time_base, frame.pts = 48000, Fraction(1, 48000), stamps[0] * 1920
            packets += [*audio.encode(frame), *audio.encode()]
        for number, stamp in zip(numbers, stamps, strict=True):
            stripes = np.repeat(np.unpackbits(np.uint8(number)) * 255, 8)
            frame = av.VideoFrame.from_ndarray(np.tile(stripes[None, :, None], (48, 1, 3)), "rgb24")
            frame.pts, frame.time_base = stamp, Fraction(1, 25)
            packets += stream.encode(frame)
        packets += stream.encode()
        gone = [one for one in packets if one.stream is stream][:lost]
        kept = [one for one in packets if one not in gone]
        output.mux(sorted(kept, key=lambda one: one.dts * one.time_base))
    return path


def shown(path, count, **rate):
    """The number on screen in the middle of each 25th of a second."""
    return list(map(frame_number, frames_at(path, (np.arange(count) + 0.5) / 25, **rate)))


def joined(path, *parts):
    path.write_bytes(b"".join(part.read_bytes() for part in parts))
    return path


@pytest.mark.parametrize(("container", "codec"), CONTAINERS)
def test_a_container_is_found_read_and_cut_under_any_suffix(container, codec, tmp_path):
    path = write(tmp_path / "take %d.bin", container, codec)
    assert VideoIndex(tmp_path).find("take %d") == Item(path)
    assert measure_video(path) == (approx(2), 50)
    assert shown(path, 50) == list(range(50))
    cut(path, 2, 1.6, 1.8, tmp_path / "clip.mp4")
    assert shown(tmp_path / "clip.mp4", 5) == [40, 41, 42, 43, 44]


@pytest.mark.parametrize(("container", "codec"), [("mpegts", "libx264"), ("vob", "mpeg2video")])
@pytest.mark.parametrize("starts", [(10, 10, 10), (9000, 10, 300), (10, 140, 2_300_000)])
def test_joined_recordings_run_on_with_their_sound(container, codec, starts, tmp_path):
    parts = [
        write(
            tmp_path / str(n), container, codec, range(50 * n, 50 * n + 50), range(at, at + 50), 400 * (n + 1)
        )
        for n, at in enumerate(starts)
    ]
    path = joined(tmp_path / "all", *parts)
    assert measure_video(path) == (approx(6), 150)
    assert shown(path, 150) == list(range(150))
    cut(path, 6, 3, 5, clip := tmp_path / "clip.mp4")
    assert shown(clip, 50) == list(range(75, 125))
    with av.open(str(clip)) as opened:
        sound = np.concatenate([frame.to_ndarray()[0] for frame in opened.decode(audio=0)])
    halves = sound[12_000:36_000], sound[60_000:84_000]
    assert [2 * np.abs(np.fft.rfft(half)).argmax() for half in halves] == [800, 1200]


@pytest.mark.parametrize(
    ("container", "codec"),
    [("mpegts", "libx264"), ("mpegts", "mpeg2video"), ("matroska", "libx264")],
)
def test_a_recording_that_starts_between_key_frames_keeps_its_clock(container, codec, tmp_path):
    """Frames 10 to 249 are stored, and the first key frame is 200, which is 7.6 s in."""
    coding = {"g": "200", "bf": "0", "sc_threshold": "0" if codec == "libx264" else "1000000000"}
    path = write(tmp_path / "a.ts", container, codec, range(250), lost=10, **coding)
    line = timeline_of(path)
    assert (line.duration, line.fps, decode_all(path)) == (approx(9.6), approx(25), 50)
    assert line.shown.tolist() == [False] * 190 + [True] * 50
    assert shown(path, 240) == [200] * 190 + list(range(200, 250))
    assert list(VideoIndex(tmp_path).items) == [Item(path)]
    cut(path, line.duration, 7.52, 7.72, tmp_path / "clip.mp4")
    assert shown(tmp_path / "clip.mp4", 5) == [200, 200, 200, 201, 202]


def test_frames_that_refer_back_past_the_first_key_frame_are_not_shown(tmp_path):
    """The file opens with frame 12, and then 10 and 11, which also need frame 9."""
    path = write(tmp_path / "a.ts", "mpegts", "mpeg2video", lost=10, g="12", sc_threshold="1000000000")
    assert measure_video(path) == (approx(1.6), 38)
    assert shown(path, 40) == [12, 12, *range(12, 50)]


def test_the_clock_runs_on_where_33_bits_wrap(tmp_path):
    wrap = 2**33 // 3600
    path = write(tmp_path / "a.ts", "mpegts", "libx264", stamps=range(wrap - 25, wrap + 25))
    assert measure_video(path) == (approx(2), 50)
    assert shown(path, 50) == list(range(50))


@pytest.mark.parametrize(("container", "tone"), [("mp4", None), ("matroska", None), ("mpegts", 400)])
def test_a_real_gap_stays(container, tone, tmp_path):
    path = write(
        tmp_path / "a", container, "libx264", stamps=[*range(25), *range(325, 350)], tone=tone, sound=14
    )
    assert measure_video(path)[0] == approx(14, abs=0.1)
    assert list(map(frame_number, frames_at(path, [0.5, 7, 13.5]))) == [12, 24, 37]


def write_fields(path, count):
    """Bare H.264 of 25 frames a second, each as two uncompressed fields, since x264 codes no field apart."""

    def golomb(*numbers):
        return "".join(f"{one + 1:b}".zfill(2 * (one + 1).bit_length() - 1) for one in numbers)

    def packed(bits):
        return int(bits + "0" * (-len(bits) % 8), 2).to_bytes((len(bits) + 7) // 8)

    timing = f"100001{1:032b}{50:032b}10000"
    units = [b"\x67\x4d\x00\x1e" + packed(golomb(0, 4, 2, 2) + "0" + golomb(3, 1) + "0010" + timing + "1")]
    units.append(b"\x68" + packed("11001110001110001"))
    for number in range(count):
        luma = np.repeat(np.unpackbits(np.uint8(number)) * 219 + 16, 8).reshape(4, 16)
        blocks = [luma[block % 4].tobytes() * 16 + b"\x80" * 128 for block in range(8)]
        for kind, rest in ((b"\x65", "10" + golomb(number % 2) + "00"), (b"\x61", "110")):
            head = packed(golomb(0, 7, 0) + "0" * 8 + rest + golomb(0, 25))
            units.append(kind + head + packed(golomb(25)).join(blocks) + b"\x80")
    path.write_bytes(b"".join(b"\0\0\0\1" + re.sub(b"\0\0(?=[\0-\3])", b"\0\0\3", one) for one in units))
    return path


def test_fields_in_packets_of_their_own_are_half_a_frame_each(tmp_path):
    bare, wrapped = write_fields(tmp_path / "a.h264", 50), tmp_path / "a.mts"
    with av.open(str(bare)) as source, av.open(str(wrapped), "w", "mpegts") as output:
        stream = output.add_stream_from_template(source.streams.video[0])
        for number, packet in enumerate(list(source.demux())[:-1]):
            packet.stream, packet.time_base = stream, Fraction(1, 50)
            packet.pts, packet.dts, packet.duration = number, number, 1
            output.mux(packet)
    assert number == 99
    for path in (bare, wrapped):
        assert measure_video(path) == (approx(2), 50)
        assert shown(path, 50) == list(range(50))
        cut(path, 2, 1.6, 1.8, tmp_path / "clip.mp4")
        assert shown(tmp_path / "clip.mp4", 5) == [40, 41, 42, 43, 44]


def test_a_bare_stream_that_states_no_rate_is_given_none(tmp_path):
    path = write(tmp_path / "a.mjpg", "mjpeg", "mjpeg")
    with pytest.raises(InputError, match="State their rate"):
        Probes().video(Item(path))
    assert Probes().video(Item(path), fps=10)["duration"] == 5
    assert list(map(frame_number, frames_at(path, [0.05, 2.55], duration=5))) == [0, 25]
    assert Probes().video(Item(write(tmp_path / "b", "h264", "libx264")), fps=10)["duration"] == approx(2)


@pytest.mark.parametrize(("container", "codec"), [("asf", "wmv2"), ("flv", "flv"), ("mxf", "mpeg2video")])
def test_a_truncated_file_that_states_its_length_is_refused(container, codec, tmp_path):
    content = write(path := tmp_path / "a", container, codec).read_bytes()
    path.write_bytes(content[: len(content) * 3 // 4 + 7])
    with pytest.raises(InputError, match="is cut short"):
        measure_video(path)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.ffconcat", "ffconcat version 1.0\nfile {}\n"),
        ("a.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{}\n#EXT-X-ENDLIST\n"),
    ],
)
def test_a_playlist_that_ffmpeg_follows_is_refused(name, text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).write_text(text.format(write(tmp_path / "part.ts", "mpegts", "libx264").name))
    with av.open(name) as followed:
        assert len(list(followed.decode(video=0))) == 50
    with pytest.raises(InputError, match="if it is a playlist"):
        measure_video(tmp_path / name)
    assert list(VideoIndex(tmp_path).items) == [Item(tmp_path / "part.ts")]


def test_notes_and_pictures_are_no_videos_and_a_name_means_the_usual_file(tmp_path):
    video = write_video(tmp_path / "a.mp4", [0, 1])
    write(tmp_path / "a.MTS", "mpegts", "libx264")
    write(tmp_path / "logo.gif", "gif", "gif", [0])
    for name in ("IMG_1.jpg", "IMG_2.jpg", "a.THM"):
        write(tmp_path / name, "mjpeg", "mjpeg", [0])
    for name in ("notes.txt", "README", "player.ts", "disc.nfo"):
        (tmp_path / name).write_text("Filmed on Monday.\n" * 500)
    index = VideoIndex(tmp_path)
    assert sorted(item.path.name for item in index.items) == ["a.MTS", "a.mp4"]
    assert (index.find("a").path, index.find("a.MTS").path.name) == (video, "a.MTS")
    assert "logo.gif" in index.passed_over()[0]
    with pytest.raises(InputError, match="is a single picture"):
        measure_video(tmp_path / "IMG_1.jpg")


def test_a_page_plays_a_copy_of_what_no_browser_opens(tmp_path):
    path, page = write(tmp_path / "a.MTS", "mpegts", "libx264", stamps=range(500, 550)), tmp_path / "a.html"
    footage = Footage.of(path, 2, page)
    assert (footage.file.parent, footage.origin) == (tmp_path / "a.previews", 0)
    assert shown(footage.file, 50) == list(range(50))
    assert Footage.of(footage.file, 2, page) == footage
    assert list(VideoIndex(tmp_path).items) == [Item(path)]


@pytest.mark.parametrize("name", ["other-containers", "skipped-in-folder"])
def test_the_shared_cases_are_all_read(name, real_data):
    folder = real_data.parent / "cases" / name / "videos"
    assert VideoIndex(folder).unasked(None) == (sorted(folder.iterdir()), [])
    for path in folder.iterdir():
        assert measure_video(path)[0] == approx({"clip_b": 8, "anim": 2.25}.get(path.stem, 2))
