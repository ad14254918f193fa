"""Read many containers, joined recordings and broken timestamps onto one clock, and refuse playlists."""

import re
from fractions import Fraction

import av
import numpy as np
import pytest
from builders import frame_number, measure_video, write_video
from pytest import approx

from mgca.config.sources import Layout
from mgca.data.folder import DatasetSpec, check_dataset
from mgca.data.media import FileInfoCache
from mgca.data.video_files import MediaFile, VideoIndex
from mgca.detect.clips import cut
from mgca.detect.review.page import PlayableVideo
from mgca.errors import InputError
from mgca.io.timeline import read_timeline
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
    """Write frames that show `numbers`, at `stamps` in 25ths of a second. A `tone` lasts `sound` seconds.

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
    """Return the number on screen in the middle of each 25th of a second."""
    return list(map(frame_number, frames_at(path, (np.arange(count) + 0.5) / 25, **rate)))


def joined(path, *parts):
    path.write_bytes(b"".join(part.read_bytes() for part in parts))
    return path


@pytest.mark.parametrize(("container", "codec"), CONTAINERS)
def test_a_container_is_found_read_and_cut_under_any_suffix(container, codec, tmp_path):
    path = write(tmp_path / "take %d.bin", container, codec)
    assert VideoIndex(tmp_path).find("take %d") == MediaFile(path)
    assert measure_video(path) == (approx(2), 50)
    assert shown(path, 50) == list(range(50))
    cut(path, 2, 1.6, 1.8, tmp_path / "clip.mp4")
    assert shown(tmp_path / "clip.mp4", 5) == [40, 41, 42, 43, 44]


@pytest.mark.parametrize(("container", "codec"), [("mpegts", "libx264"), ("vob", "mpeg2video")])
@pytest.mark.parametrize("starts", [(10, 10, 10), (9000, 10, 300), (10, 140, 2_300_000)])
def test_joined_recordings_share_one_clock_with_their_audio(container, codec, starts, tmp_path):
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
    [("mpegts", "libx264"), ("mpegts", "mpeg2video"), ("matroska", "libx264"), ("h264", "libx264")],
)
def test_a_recording_that_starts_between_key_frames_keeps_its_clock(container, codec, tmp_path):
    """Frames 10 to 249 are stored, and the first key frame is 200, which is 7.6 s in."""
    coding = {"g": "200", "bf": "0", "sc_threshold": "0" if codec == "libx264" else "1000000000"}
    path = write(tmp_path / "a.ts", container, codec, range(250), lost=10, **coding)
    line = read_timeline(path)
    assert (line.duration, line.fps, decode_all(path)) == (approx(9.6), approx(25), 50)
    assert line.shown.tolist() == [False] * 190 + [True] * 50
    assert shown(path, 240) == [200] * 190 + list(range(200, 250))
    assert list(VideoIndex(tmp_path).items) == [MediaFile(path)]
    cut(path, line.duration, 7.52, 7.72, tmp_path / "clip.mp4")
    assert shown(tmp_path / "clip.mp4", 5) == [200, 200, 200, 201, 202]


def test_frames_that_refer_back_past_the_first_key_frame_are_not_shown(tmp_path):
    """The file opens with frame 12, and then 10 and 11, which also need frame 9."""
    path = write(tmp_path / "a.ts", "mpegts", "mpeg2video", lost=10, g="12", sc_threshold="1000000000")
    assert measure_video(path) == (approx(1.6), 38)
    assert shown(path, 40) == [12, 12, *range(12, 50)]


def test_the_clock_continues_where_33_bit_timestamps_wrap(tmp_path):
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


@pytest.mark.parametrize(("after", "duration"), [(25, 7), (30, 2)])
def test_a_silent_gap_is_a_join_only_before_a_key_frame(after, duration, tmp_path):
    """Five seconds pass before frame `after`, and every tenth frame is a key frame."""
    stamps = [*range(after), *range(after + 125, 175)]
    path = write(tmp_path / "a", "mpegts", "libx264", stamps=stamps, bf="0", sc_threshold="0")
    assert measure_video(path) == (approx(duration), 50)


def test_a_joined_recording_starts_where_the_sound_of_the_one_before_ends(tmp_path):
    first = write(tmp_path / "1", "mpegts", "libx264", stamps=range(10, 60), tone=400, sound=6)
    second = write(tmp_path / "2", "mpegts", "libx264", range(50, 100), range(10, 60), tone=400)
    path = joined(tmp_path / "all", first, second)
    assert measure_video(path) == (approx(8, abs=0.02), 100)
    assert list(map(frame_number, frames_at(path, [1.02, 5.9, 7.02]))) == [25, 49, 75]


def write_tracks(path, container, *tracks, **options):
    """Each track is (codec, start, end) in seconds. A picture shows its second, under noise."""
    random, packets = np.random.default_rng(0), []
    with av.open(str(path), "w", container, options={"max_interleave_delta": "0", **options}) as output:
        for codec, start, end in tracks:
            if av.Codec(codec, "w").type == "audio":
                stream = output.add_stream(codec, 44100, layout="mono")
                wave = 9000 * np.sin(2 * np.pi * 400 * np.arange((end - start) * 44100) / 44100)
                frames = [av.AudioFrame.from_ndarray(wave.astype(np.int16)[None], "s16", "mono")]
                frames[0].sample_rate, frames[0].time_base = 44100, Fraction(1, 44100)
                frames[0].pts = start * 44100
            else:
                stream, frames = (
                    output.add_stream(codec, 5, {"qmax": "2"}, width=64, height=48, pix_fmt="yuv420p"),
                    [],
                )
                for stamp in range(5 * start, 5 * end):
                    stripes = np.repeat(np.unpackbits(np.uint8(stamp // 5)) * 155, 8).astype(np.uint8)
                    pixels = stripes + random.integers(0, 100, (48, 64), np.uint8)
                    frames.append(av.VideoFrame.from_ndarray(pixels, "gray"))
                    frames[-1].pts, frames[-1].time_base = stamp, Fraction(1, 5)
            packets += [packet for frame in [*frames, None] for packet in stream.encode(frame)]
        output.mux(sorted(packets, key=lambda one: one.dts * one.time_base))
    return path


@pytest.mark.parametrize(
    ("container", "codec", "sound"), [("vob", "mpeg2video", "mp2"), ("flv", "flv", "mp3")]
)
def test_a_sound_that_starts_late_is_in_the_clips_and_the_preview(container, codec, sound, tmp_path):
    path = write_tracks(tmp_path / "a", container, (codec, 0, 200), (sound, 100, 102))
    with av.open(str(path)) as plain:
        assert not plain.streams.audio
    assert measure_video(path) == (approx(200, abs=0.05), 1000)
    assert len(read_timeline(path).pieces) == 1
    assert list(map(frame_number, frames_at(path, [0.5, 199.5]))) == [0, 199]
    cut(path, 200, 99, 101, clip := tmp_path / "clip.mp4")
    for copy, start in ((clip, 1), (PlayableVideo.of(path, 200, tmp_path / "a.html").file, 100)):
        with av.open(str(copy)) as opened:
            heard = np.concatenate([frame.to_ndarray()[0] for frame in opened.decode(audio=0)])
        assert np.argmax(np.abs(heard) > 0.1) / 48000 == approx(start, abs=0.05)


def test_pictures_that_start_late_are_found(tmp_path):
    path = write_tracks(tmp_path / "a", "vob", ("mp2", 0, 60), ("mpeg2video", 20, 30))
    with av.open(str(path)) as plain:
        assert not plain.streams.video
    assert measure_video(path) == (approx(60, abs=0.05), 50)
    assert list(map(frame_number, frames_at(path, [0, 25.5, 59]))) == [20, 25, 29]


@pytest.mark.parametrize("order", ["ab", "aba", "abab"])
@pytest.mark.parametrize(("codec", "number"), [("mpeg2video", "512"), ("libx264", "256")])
def test_joined_recordings_of_another_track_or_codec_are_refused(order, codec, number, tmp_path):
    write_tracks(tmp_path / "a", "mpegts", ("mpeg2video", 0, 60), mpegts_start_pid="256")
    write_tracks(tmp_path / "b", "mpegts", (codec, 0, 30), mpegts_start_pid=number)
    with pytest.raises(InputError, match="all changes its video track or codec"):
        measure_video(joined(tmp_path / "all", *(tmp_path / name for name in order)))


@pytest.mark.parametrize("container", ["mpegts", "matroska"])
def test_a_second_track_may_run_beside_the_first_but_not_after_it(container, tmp_path):
    beside = write_tracks(tmp_path / "a", container, ("mpeg2video", 0, 4), ("mpeg2video", 0, 6))
    assert measure_video(beside) == (approx(4), 20)
    with pytest.raises(InputError, match="b changes its video track"):
        measure_video(write_tracks(tmp_path / "b", container, ("mpeg2video", 0, 4), ("mpeg2video", 5, 10)))


def write_fields(path, count):
    """Write bare H.264 at 25 fps with each field in its own packet, which x264 cannot do."""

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
    assert read_timeline(bare, fps=10).duration == 5


def test_a_bare_stream_without_a_rate_needs_a_stated_one(tmp_path):
    path = write(tmp_path / "a.mjpg", "mjpeg", "mjpeg")
    with pytest.raises(InputError, match="State their rate"):
        FileInfoCache().video(MediaFile(path))
    assert FileInfoCache().video(MediaFile(path), fps=10)["duration"] == 5
    assert list(map(frame_number, frames_at(path, [0.05, 2.55], duration=5))) == [0, 25]


@pytest.mark.parametrize(("container", "codec"), CONTAINERS)
def test_a_stated_rate_times_a_bare_stream_and_no_container(container, codec, tmp_path):
    """Each holds 50 frames, and says 25 a second."""
    path = write(tmp_path / "a", container, codec)
    duration, at_one_second = (5, 10) if container in ("h264", "mpeg2video") else (2, 25)
    assert FileInfoCache().video(MediaFile(path), fps=10)["duration"] == approx(duration)
    assert list(map(frame_number, frames_at(path, [1.01], duration=5))) == [at_one_second]
    cut(path, 5, 1.01, 1.5, tmp_path / "clip.mp4")
    assert shown(tmp_path / "clip.mp4", 1) == [at_one_second]


@pytest.mark.parametrize(
    ("columns", "fps", "duration"), [(",", None, 2), ("2.4,", None, 2), (",", 10, 5), (",5", 10, 10)]
)
def test_a_dataset_s_rate_times_a_bare_stream_and_its_duration_does_not(columns, fps, duration, tmp_path):
    (tmp_path / "videos").mkdir()
    write(tmp_path / "videos/a.h264", "h264", "libx264")
    (tmp_path / "annotations.csv").write_text(f"video,label,start,end,duration,fps\na,jump,0,1,{columns}")
    dataset, _ = check_dataset(tmp_path, DatasetSpec(Layout(fps=fps)), FileInfoCache())
    assert dataset.videos[0].duration == approx(duration)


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
    assert list(VideoIndex(tmp_path).items) == [MediaFile(tmp_path / "part.ts")]


def test_notes_and_pictures_are_skipped_and_a_name_prefers_a_common_format(tmp_path):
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
    assert "logo.gif" in index.skipped_warnings()[0]
    with pytest.raises(InputError, match="is a single picture"):
        measure_video(tmp_path / "IMG_1.jpg")


def test_a_page_plays_a_copy_of_what_no_browser_opens(tmp_path):
    path, page = write(tmp_path / "a.MTS", "mpegts", "libx264", stamps=range(500, 550)), tmp_path / "a.html"
    footage = PlayableVideo.of(path, 2, page)
    assert (footage.file.parent, footage.origin) == (tmp_path / "a.previews", 0)
    assert shown(footage.file, 50) == list(range(50))
    assert PlayableVideo.of(footage.file, 2, page) == footage
    assert list(VideoIndex(tmp_path).items) == [MediaFile(path)]


@pytest.mark.parametrize("name", ["other-containers", "skipped-in-folder"])
def test_the_shared_cases_are_all_read(name, real_data):
    folder = real_data.parent / "cases" / name / "videos"
    assert VideoIndex(folder).all_videos(None) == (sorted(folder.iterdir()), [])
    for path in folder.iterdir():
        assert measure_video(path)[0] == approx({"clip_b": 8, "anim": 2.25}.get(path.stem, 2))
