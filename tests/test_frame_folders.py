"""A folder of numbered frames is a video, at the rate that is stated."""

from contextlib import nullcontext

import numpy as np
import pytest
from builders import frame_number, write_video
from PIL import Image

from mgca.config.sources import Layout
from mgca.data.folder import DatasetSpec, check_dataset
from mgca.data.media import FileInfoCache
from mgca.data.video_files import MediaFile
from mgca.detect.clips import cut
from mgca.detect.examples import read_examples
from mgca.detect.videos import find_videos
from mgca.errors import InputError
from mgca.io.video import frames_at


def write_frames(folder, numbers=range(1, 13), name="img_{}.png"):
    folder.mkdir(parents=True, exist_ok=True)
    for number in numbers:
        stripes = np.repeat(np.unpackbits(np.uint8(number)) * 255, 8)
        Image.fromarray(np.tile(stripes, (48, 1))).save(folder / name.format(number))
    return folder


@pytest.mark.parametrize("name", ["img_{}.png", "{:05}.JPG", "take2_{}_cam1.bmp", "{}.tif", "{}.webp"])
def test_frames_are_read_and_cut_in_the_order_of_their_numbers(name, tmp_path):
    folder = write_frames(tmp_path / "a", name=name)
    write_frames(folder, [99], "cover.png")
    write_frames(folder, range(100, 112), "flow_x_{}.jpg")
    (folder / "notes.txt").touch()
    facts = FileInfoCache().video(MediaFile(folder), fps=4)
    assert (facts["duration"], facts["fps"]) == (3, 4)
    assert list(map(frame_number, frames_at(folder, [0, 0.1, 0.25, 2.3, 9], duration=3))) == [1, 1, 2, 10, 12]
    cut(folder, 3, 2.1, 2.9, tmp_path / "clip.mp4")
    assert list(map(frame_number, frames_at(tmp_path / "clip.mp4", [0, 0.2, 0.7]))) == [9, 10, 12]


@pytest.mark.parametrize(
    ("numbers", "fps", "message"),
    [
        ([1, 2, 3], None, "State their rate"),
        ([1, 2, 4, 5], 4, "img_4.png follows img_2.png"),
        ([1], 4, "no numbered frames"),
        ([1, 2, 3], 1 / 36_000, "lasts 30.0 hours"),
    ],
)
def test_what_would_give_wrong_times_is_refused(numbers, fps, message, tmp_path):
    with pytest.raises(InputError, match=message):
        FileInfoCache().video(MediaFile(write_frames(tmp_path, numbers)), fps)


def test_two_series_a_broken_frame_and_a_huge_one_are_named(tmp_path):
    with pytest.raises(InputError, match="several series"):
        FileInfoCache().video(MediaFile(write_frames(write_frames(tmp_path / "a"), name="mask_{}.png")), 4)
    (write_frames(tmp_path / "b") / "img_7.png").write_text("lost")
    with pytest.raises(InputError, match=r"img_7\.png"):
        FileInfoCache().require_decodable(MediaFile(tmp_path / "b"))
    Image.new("1", (9000, 9000)).save(tmp_path / "b" / "img_1.png")
    with pytest.raises(InputError, match="limit"):
        FileInfoCache().video(MediaFile(tmp_path / "b"), 4)


def test_an_edited_frame_is_noticed(tmp_path):
    probes, folder = FileInfoCache(tmp_path / "memory"), write_frames(tmp_path / "a")
    before = probes.video(MediaFile(folder), 4)["digest"]
    write_frames(folder, [200], "img_5.png")
    assert probes.video(MediaFile(folder), 4)["digest"] != before


def test_a_dataset_states_the_rate_in_its_annotations_or_its_layout(tmp_path):
    write_frames(tmp_path / "videos/a.v2")
    write_frames(tmp_path / "videos/day 2/b", range(20, 32))
    rows = "video,subset,label,start,end,fps\na.v2,train,run,0,1,4\nb,test,run,0,1,\n"
    (tmp_path / "annotations.csv").write_text(rows)
    assert (
        "b holds frames with no times" in check_dataset(tmp_path, DatasetSpec(), FileInfoCache())[1].errors[0]
    )
    dataset, findings = check_dataset(tmp_path, DatasetSpec(Layout(fps=6)), FileInfoCache(thorough=True))
    assert ([video.duration for video in dataset.videos], findings.errors, findings.warnings) == (
        [3, 2],
        [],
        [],
    )
    assert [facts["duration"] for facts in read_examples(tmp_path).facts.values()] == [3]


def test_pictures_in_a_folder_of_videos_are_frames_only_at_a_stated_rate(tmp_path, capsys):
    frames, video = write_frames(tmp_path / "run/a.v2"), write_video(tmp_path / "run/b.mp4", [0, 1])
    write_frames(tmp_path / "photos", [3, 4, 9])
    assert find_videos([tmp_path], None, nullcontext) == {"b": video}
    assert "--fps: run/a.v2" in capsys.readouterr().err
    assert find_videos([tmp_path], 4, nullcontext) == {"a.v2": frames, "b": video}
    assert [one.end for one in read_examples(tmp_path, 4).instances] == [3, 2]
    write_frames(frames / "masks")
    assert find_videos([frames], 4, nullcontext) == {"a.v2": frames}
