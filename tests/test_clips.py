import json
import os
from fractions import Fraction

import av
import numpy as np
import pytest
from builders import frame_number, measure_video, write_video
from pytest import approx

from mgca.cli.main import main
from mgca.detect.answers import Answer, Detection
from mgca.detect.api import ActionFinder
from mgca.detect.clips import write_clips
from mgca.detect.terminal import totals_table
from mgca.errors import InputError
from mgca.io.video import frames_at

RATE = 16_000


def with_sound(path, codec="aac", sound_at=0, picture_at=0, sound_lasts=20):
    """20 s of numbered frames at 10 a second. A tone sounds from 12 to 13 s into the sound."""
    with av.open(str(path), "w") as container:
        picture = container.add_stream("libx264", 10, {"g": "15"}, width=64, height=48, pix_fmt="yuv420p")
        sound = container.add_stream(codec, RATE, layout="mono")
        for number in range(200):
            stripes = np.repeat(np.unpackbits(np.uint8(number)) * 255, 8)
            frame = av.VideoFrame.from_ndarray(np.tile(stripes[None, :, None], (48, 1, 3)), "rgb24")
            frame.pts = number + 10 * picture_at
            container.mux(picture.encode(frame))
            if number < 10 * sound_lasts:
                tone = np.sin(np.arange(RATE // 10) * np.pi / 8) * 0.5 * (120 <= number < 130)
                part = av.AudioFrame.from_ndarray(tone[None].astype(np.float32), "fltp", "mono")
                part.sample_rate, part.time_base = RATE, Fraction(1, RATE)
                part.pts = (number + 10 * sound_at) * RATE // 10
                container.mux(sound.encode(part))
        container.mux([*picture.encode(), *sound.encode()])
    return path


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("MGCA_CACHE", str(tmp_path_factory.mktemp("cache")))


def cut(video, start, end, label="run"):
    answer = Answer(video, 20, [Detection(start, end, label, 1)])
    return write_clips(video.parent / "clips", "a", answer, [])[0]


def numbers(video, times):
    return [frame_number(picture) for picture in frames_at(video, times)]


def loud(clip):
    with av.open(str(clip)) as container:
        frames = list(container.decode(audio=0))
    samples = np.concatenate([frame.to_ndarray()[0] for frame in frames])
    return frames[0].time + np.flatnonzero(abs(samples) > 0.2) / frames[0].sample_rate


@pytest.mark.parametrize(
    ("name", "codec", "sound_at", "picture_at"),
    [
        ("a.mp4", "aac", 0, 0),
        ("a.mov", "pcm_s16le", 0, 2),
        ("a.mkv", "flac", 5, 6),
        ("a.mkv", "libopus", 1, 0),
        ("a.avi", "pcm_s16le", 0, 0),
    ],
)
def test_a_clip_has_the_pictures_and_sound_of_its_bounds(name, codec, sound_at, picture_at, tmp_path):
    video = with_sound(tmp_path / name, codec, sound_at, picture_at)
    for start in (0.03, 11.53):
        clip, times = cut(video, start, start + 2.84), np.arange(0, 2.84, 0.05)
        assert numbers(clip, times) == numbers(video, start + times)
        assert measure_video(clip)[0] == approx(2.84, abs=0.001)
    tone = 12 + max(0, sound_at - picture_at) - start
    assert loud(clip)[[0, -1]] == approx([tone, tone + 1], abs=0.02)
    with av.open(str(clip)) as container:
        assert [one.codec_context.name for one in container.streams] == ["h264", "aac"]
        assert container.streams.video[0].format.name == "yuv420p"
        assert container.duration / av.time_base == approx(2.84, abs=0.002)


def test_a_clip_after_the_audio_ends_is_silent(tmp_path):
    assert not loud(cut(with_sound(tmp_path / "a.mp4", sound_lasts=3), 12, 13)).size


@pytest.mark.parametrize("rotation", [0, 90, 180])
def test_a_clip_is_upright_and_keeps_uneven_timing(rotation, tmp_path):
    video = write_video(tmp_path / "a.mp4", [0, 0.1, 2, 2.1, 2.2], rotation=rotation)
    clip = cut(video, 1, 2.15)
    assert numbers(clip, [0, 0.99, 1, 1.12]) == [1, 1, 2, 3]
    with av.open(str(clip)) as container:
        frame = next(container.decode(video=0))
        assert (frame.width, frame.height, frame.rotation, len(container.streams)) == (64, 48, 0, 1)


def test_a_clip_within_one_frame_of_odd_size(tmp_path):
    video = write_video(tmp_path / "a.webm", [0, 1, 2], size=(64, 47), codec="libvpx-vp9")
    clip = cut(video, 1.2, 1.3)
    assert (numbers(clip, [0]), measure_video(clip)) == ([1], (approx(0.1), 1))


def test_any_label_becomes_one_subfolder(tmp_path):
    video = write_video(tmp_path / "a.mp4", [0, 1])
    labels = ["..", "../up", f"{tmp_path}/root", "a\\b", "a%5Cb", "C:", "NUL", "é" * 300, "é" * 301, "-i x"]
    clips = {cut(video, 0, 1, label) for label in labels}
    assert len(clips) == len(labels)
    assert {clip.resolve().parent.parent for clip in clips} == {tmp_path.resolve() / "clips"}
    assert set(tmp_path.rglob("*.mp4")) == {video, *clips}


def test_a_class_folder_that_links_elsewhere_is_refused(tmp_path):
    video = write_video(tmp_path / "a.mp4", [0, 1])
    (tmp_path / "clips").mkdir()
    (tmp_path / "clips" / "run").symlink_to(tmp_path)
    with pytest.raises(InputError, match="is a link out of"):
        cut(video, 0, 1)


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_a_clip_replaces_an_earlier_one_but_no_input(link, tmp_path):
    video = write_video(tmp_path / "a.mp4", [0, 1])
    clip = cut(video, 0, 1)
    assert cut(video, 0, 1) == clip
    clip.unlink()
    link(video, clip)
    with pytest.raises(InputError, match="is the input"):
        cut(video, 0, 1)


def test_an_interrupted_clip_leaves_no_file(tmp_path, monkeypatch):
    def upright(frame, *_):
        if frame.pts > 150:
            assert list((tmp_path / "clips" / "run").iterdir())
            raise KeyboardInterrupt
        return frame.to_image()

    monkeypatch.setattr("mgca.detect.clips.upright_picture", upright)
    with pytest.raises(KeyboardInterrupt):
        cut(write_video(tmp_path / "a.mp4", np.arange(200) / 10), 0, 20)
    assert not list((tmp_path / "clips" / "run").iterdir())


def test_totals_count_shared_time_once(tmp_path):
    found = [(0, 10, "run"), (2, 4, "run"), (8, 70, "run"), (0, 1.26, "sit"), (80, 90, "sit")]
    answers = [
        Answer(tmp_path, 3600, [Detection(*one, 0.9) for one in found]),
        Answer(tmp_path, 30, [Detection(0, 2, "run", 0.9), Detection(0, 2, "fall", 0.1)]),
    ]
    assert totals_table(answers, ["fall", "sit", "run"], threshold=0.5, top=4).splitlines() == [
        "In 2 videos (1:00:30.0)",
        "label   count   total time  videos",
        "run         4    0:01:12.0       2",
        "sit         1    0:00:01.3       1",
        "fall        0    0:00:00.0       0",
        "--top leaves out 1 more; --top 0 counts all.",
    ]


@pytest.fixture
def detect(tmp_path, monkeypatch):
    found = [Detection(0.5, 1.5, "run", 0.9), Detection(0, 1, "run", 0.01)]
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(ActionFinder, "ask", lambda self, video, *_, **__: Answer(video, 2, found))
    monkeypatch.setattr(ActionFinder, "_vocabulary", lambda *_: None)
    for name in "bc":
        write_video(tmp_path / "in" / f"{name}.mp4", [0, 1])
    return lambda *options: main(["detect", *options, "--classes", "run"])


def test_the_command_cuts_what_it_reports_and_ends_with_totals(detect, tmp_path, capsys):
    (tmp_path / "in" / "a.mp4").write_text("damaged since it was encoded")
    with pytest.raises(SystemExit, match=r"these failed.*a\.mp4"):
        detect("in", "--clips", "out")
    assert sorted(one.name for one in tmp_path.glob("out/run/*")) == ["b_0.50-1.50.mp4", "c_0.50-1.50.mp4"]
    assert capsys.readouterr().out.splitlines()[-1].split() == ["run", "3", "0:00:03.0", "3"]
    detect("in/b.mp4")
    assert "total time" not in capsys.readouterr().out


def test_the_clips_folder_is_checked_first(detect, capsys):
    with pytest.raises(SystemExit, match="Give --clips a folder"):
        detect("in", "--clips", "in/b.mp4")
    assert not capsys.readouterr().out


@pytest.mark.parametrize("folder", ["in", "in/clips"])
def test_clips_are_searched_only_if_their_own_folder_is_given(folder, detect, tmp_path):
    def searched(place):
        detect(place, "-o", "out.json")
        return sorted(json.loads((tmp_path / "out.json").read_text())["results"])

    detect("in", "--clips", folder)
    write_video(tmp_path / "in" / "other" / "mine" / "d_1.00-2.00.mp4", [0, 1])
    assert searched("in") == ["b", "c", "d_1.00-2.00"]
    assert searched(f"{folder}/run") == ["b_0.50-1.50", "c_0.50-1.50"]


def test_an_edited_clip_is_replaced_only_by_force(detect, tmp_path):
    detect("in", "--clips", "out")
    (clip := tmp_path / "out" / "run" / "b_0.50-1.50.mp4").write_text("trimmed")
    with pytest.raises(SystemExit, match=r"above: in/b\.mp4$"):
        detect("in", "--clips", "out")
    assert clip.read_text() == "trimmed"
    detect("in", "--clips", "out", "--force")
    assert clip.read_bytes() != b"trimmed"
