"""Read a user's dataset folder with `check_dataset` and with `mgca check`."""

import json
import shutil

import av
import numpy as np
import pytest
from builders import write_video

from mgca.cli.main import main
from mgca.config.sources import Layout
from mgca.data import media
from mgca.data.folder import DatasetSpec, check_dataset
from mgca.data.media import FileInfoCache
from mgca.data.subsets import draw_subsets
from mgca.errors import InputError
from mgca.io.files import require_unchanged

CSV = """video,subset,label,start,end
one,train,High Jump,1,2.5
one,train,Leap,1,2.5
take 2.1,train,High Jump,60.5,75
café,test,High Jump,0,3
café,test,Leap,4,5
quiet,test,,,
"""
EXPECTED = {
    "café": ("test", [("High Jump", 0, 3), ("Leap", 4, 5)]),
    "one": ("train", [("High Jump", 1, 2.5), ("Leap", 1, 2.5)]),
    "quiet": ("test", []),
    "take 2.1": ("train", [("High Jump", 60.5, 70)]),
}


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("videos")
    for name in ("one.mp4", "day 2/take 2.1.mp4", "cafe\u0301.MKV", "quiet.mov"):
        write_video(folder / name, np.arange(70.0), title=name)
    (folder / "._one.mp4").write_text("macOS leaves these")
    return folder


@pytest.fixture
def root(videos, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(videos, tmp_path / "videos")
    return tmp_path


def read(root, text=CSV, name="annotations.csv", **layout):
    (root / name).write_bytes(text.encode())
    return check_dataset(root, DatasetSpec(Layout(**layout)), FileInfoCache())


def content(dataset):
    return {v.name: (v.subset, [(i.label, i.start, i.end) for i in v.instances]) for v in dataset.videos}


@pytest.mark.parametrize(
    "text",
    [
        CSV,
        "\ufeffsep=;\r\n"
        + CSV.replace(",", ";").replace("2.5", "2,5").replace("60.5", "60,5").replace("\n", "\r\n"),
        "Week 3,,,,\n\n" + CSV.replace("video,subset,label", " Video, SUBSET, Label").replace("\n", ",\n\n"),
        CSV.replace("60.5,75", "01:00.5,1:15").replace("train", "Training"),
        CSV.replace("one,train,Leap", "ONE.mp4,,Leap").replace(
            "café,test,High Jump", "café,test, high  jump"
        ),
        CSV.replace("test", "validation"),
        CSV.replace("train", "Validation"),
        CSV + "one,train,Leap,1,2.5\n",
    ],
)
def test_variants_of_a_csv_give_the_same_dataset(text, root):
    dataset, findings = read(root, text)
    assert findings.errors == []
    assert (dataset.classes, content(dataset)) == (("High Jump", "Leap"), EXPECTED)


@pytest.mark.parametrize(
    ("names", "rate"),
    [
        ({"train": "Validation", "test": "Test"}, {"fps": 1}),
        ({"train": "training", "test": "validation"}, {"frame": 70}),
    ],
    ids=["ActionFormer", "OpenTAD"],
)
def test_both_json_dialects(names, rate, root):
    database = {
        name: {"subset": names[subset], "duration": 70, **rate}
        | {"annotations": [{"label": label, "segment": bounds} for label, *bounds in instances]}
        for name, (subset, instances) in EXPECTED.items()
    }
    dataset, findings = read(root, json.dumps({"database": database}), "annotations.json")
    assert (content(dataset), findings.errors) == (EXPECTED, [])


def test_validation_is_unused_beside_train_and_test(root):
    dataset, findings = read(root, CSV.replace("take 2.1,train", "take 2.1,val"))
    assert "take 2.1" not in content(dataset)
    assert any("line 4: the 1 videos of the subset val are used neither" in one for one in findings.warnings)


def test_without_subsets_the_videos_are_divided(root):
    dataset, findings = read(root, CSV.replace("subset,", "").replace("train,", "").replace("test,", ""))
    assert findings.errors == []
    assert {content(dataset)[name][0] for name in ("one", "café")} == {"train", "test"}


def test_a_validation_run_sees_no_test_video(root):
    text = CSV.replace("take 2.1,train,High Jump", "take 2.1,train,Leap").replace(
        "one,train,High Jump,1,2.5\n", ""
    )
    dataset, findings = read(root, text, validation_share=0.5)
    assert not findings.errors
    assert {video.name for video in dataset.videos} == {"one", "take 2.1"}
    assert {video.subset for video in dataset.videos} == {"train", "test"}


def test_subsets_under_another_heading_are_not_replaced_by_drawn_ones(root):
    [error] = read(root, CSV.replace("subset", "Split"))[1].errors
    assert "the column 'split' holds subsets" in error


def test_drawn_subsets_are_seeded_and_both_hold_each_class():
    labels = {
        f"{label}{number}": {label} for label, count in (("a", 20), ("b", 2)) for number in range(count)
    }
    drawn = draw_subsets(labels, 0.3, 0)
    assert sorted(name[0] for name in drawn if drawn[name] == "test") == [*"aaaaaa", "b"]
    assert drawn == draw_subsets(dict(reversed(labels.items())), 0.3, 0) != draw_subsets(labels, 0.3, 1)


def test_classes_may_be_described_and_added(root):
    (root / "Classes.CSV").write_text("Label;Description\nhigh jump;jumping over a bar\nSwim;\n")
    dataset, findings = read(root)
    assert (dataset.classes, dataset.descriptions) == (
        ("high jump", "Leap", "Swim"),
        {"high jump": "jumping over a bar"},
    )
    assert any("novel in every split: Swim" in warning for warning in findings.warnings)


def test_the_layout_can_skip_videos_labels_and_bad_instances(root):
    text = CSV + "gone,test,Leap,1,2\none,train,Ambiguous,1,2\n"
    text += "one,train,Leap,80,90\none,train,Leap,3,3\none,train,Leap,4,3\n"
    dataset, findings = read(
        root, text, skip_videos=["gone"], skip_labels=["ambiguous"], drop_bad_instances=True
    )
    assert (content(dataset), findings.errors) == (EXPECTED, [])


@pytest.mark.parametrize("factor", [30, 1000])
@pytest.mark.parametrize("drop", [False, True])
def test_times_in_another_unit_get_one_message_and_are_never_dropped_quietly(factor, drop, root):
    rows = [
        f"{name},{subset},Leap,{factor * at},{factor * (at + 1)}"
        for name, subset in (("one", "train"), ("quiet", "test"))
        for at in (0, 5, 9, 20)
    ]
    [error] = read(root, "\n".join(["video,subset,label,start,end", *rows]), drop_bad_instances=drop)[
        1
    ].errors
    assert "annotations.csv" in error
    assert "Give times in seconds, not frames or milliseconds" in error


def test_a_column_of_people_s_names_is_not_taken_for_subsets(root):
    assert not read(root, "video,label,start,end,annotator\none,Leap,1,2,Valerie\nquiet,Leap,1,2,Tester\n")[
        1
    ].errors


def test_an_edit_while_the_folder_is_read_is_noticed(root):
    with pytest.raises(InputError, match="changed during this run"), require_unchanged(root):
        (root / "videos/one.mp4").write_text("another")


def test_json_cannot_put_a_video_in_both_subsets(root):
    text = '{"database": {"one": {"subset": "train"}, "one": {"subset": "test"}}}'
    [error] = read(root, text, "annotations.json")[1].errors
    assert "annotations.json lists 'one' twice" in error


def test_a_copy_of_a_training_video_is_named_and_left_out_of_the_test_set(root):
    shutil.copy(root / "videos/one.mp4", root / "videos/quiet.mov")
    dataset, findings = read(root)
    assert content(dataset) == {name: one for name, one in EXPECTED.items() if name != "quiet"}
    [warning] = [one for one in findings.warnings if "is a copy of the training video" in one]
    assert "quiet.mov" in warning
    assert "one.mp4" in warning


def test_ambiguous_is_not_a_class(root):
    (root / "classes.csv").write_text("label\nAmbiguous\n")
    dataset, findings = read(root, CSV + "one,train,Ambiguous,1,2\n")
    assert (dataset.classes, content(dataset)) == (("High Jump", "Leap"), EXPECTED)
    assert any("Ambiguous is not a class" in one for one in findings.warnings)


@pytest.mark.parametrize(
    ("label", "is_code"),
    [
        *((code, True) for code in ("0", "c092", "class_3", "HJ")),
        *((w, False) for w in ("go", "run 2", "跑")),
    ],
)
def test_labels_that_are_codes_need_words(label, is_code, root):
    def asks_for_words():
        return any(
            "novel classes need words" in one for one in read(root, CSV.replace("Leap", label))[1].warnings
        )

    assert asks_for_words() == is_code
    (root / "classes.csv").write_text(f"label,description\n{label},a leap\n", encoding="utf-8")
    assert not asks_for_words()


def test_files_of_other_suffixes_are_named(root):
    for name in ["day 2/camera.xmp", *(f"{number}.jpg" for number in range(50))]:
        (root / "videos" / name).touch()
    [warning] = [one for one in read(root)[1].warnings if "skipped files" in one]
    assert "19.jpg and 30 more; day 2/camera.xmp." in warning


def test_a_video_that_is_damaged_in_its_middle_fails_check_or_is_left_out(root, capsys):
    path = write_video(root / "videos/quiet.mov", np.arange(250) / 25)
    content = bytearray(path.read_bytes())
    with av.open(str(path)) as container:
        for packet in list(container.demux())[100:200]:
            content[packet.pos : packet.pos + packet.size] = b"\xff" * packet.size
    path.write_bytes(content)
    dataset, findings = read(root, max_unusable_share=0.3)
    assert (len(dataset.videos), findings.errors) == (3, [])
    with pytest.raises(SystemExit):
        main(["check", "."])
    assert "quiet.mov cannot be read as video" in capsys.readouterr().out


def test_a_video_id_cannot_reach_outside_the_folder(root):
    shutil.copy(root / "videos/one.mp4", root / "secret.mp4")
    [error] = read(root, CSV + "../secret,train,Leap,1,2")[1].errors
    assert "../secret is not in" in error


def test_a_loop_of_links_is_not_followed(root):
    (root / "videos/day 2/again").symlink_to(root / "videos")
    assert content(read(root)[0]) == EXPECTED


def test_too_many_classes_are_refused_before_any_video_is_read(root, monkeypatch):
    monkeypatch.setattr(media, "read_timeline", None)
    [error] = read(root, CSV + "".join(f"one,train,class {number},1,2\n" for number in range(4999)))[1].errors
    assert "5001 classes, and the limit is 5000" in error


def test_too_large_an_annotation_file_is_refused_unread(root):
    with (root / "annotations.csv").open("wb") as file:
        file.truncate(10**10)
    [error] = check_dataset(root, DatasetSpec(), FileInfoCache())[1].errors
    assert "annotations.csv holds 10000 MB, and the limit is 500 MB" in error


def test_check_finds_a_name_that_the_text_encoder_would_cut_short(root, capsys):
    (root / "annotations.csv").write_text(CSV.replace("Leap", "leap " * 80), encoding="utf-8")
    with pytest.raises(SystemExit):
        main(["check", "."])
    [error] = [line for line in capsys.readouterr().out.splitlines() if line.startswith("error: ")]
    assert "in the annotations or classes.csv: 'The action of leap leap" in error
    assert "77 tokens" in error


def test_a_file_is_read_again_only_once_it_changes(root, monkeypatch):
    measured, measure = [], media.read_timeline
    monkeypatch.setattr(media, "read_timeline", lambda path, fps: measured.append(path.name) or measure(path))
    (root / "annotations.csv").write_text(CSV, encoding="utf-8")
    check_dataset(root, DatasetSpec(), FileInfoCache(root / "memory.json"))
    measured.clear()
    write_video(root / "videos" / "one.mp4", np.arange(9.0))
    dataset, _ = check_dataset(root, DatasetSpec(), FileInfoCache(root / "memory.json"))
    assert (measured, dataset.videos[1].duration) == (["one.mp4"], 9)


def test_check_summarizes_a_valid_dataset_and_warns_of_few_splits(root, capsys):
    (root / "annotations.csv").write_text(CSV, encoding="utf-8")
    main(["check", "."])
    output = capsys.readouterr().out
    assert "High Jump      2      1  1.5 / 3.0 / 9.5" in output
    assert "line 4: ends at 75 s; clipped to the video's 70 s" in output
    assert "at 75% base it has 2 of the 10 splits asked for" in output


def test_check_reports_every_problem_in_one_pass(root, capsys):
    faults = {
        "one,train,Leap,5,4": "line 8: end (4) is before start (5)",
        "one,test,Leap,1,2": "line 9: the subset of one is test here and train earlier",
        "gone,train,Leap,1,2": "line 10: gone is not in videos",
        "one,train,Leap,1500,2500": "line 11: 1500 to 2500 s is not in one",
        "one,train,,1,2": "line 12: label is empty",
        "one,train,Leap,soon,2": "line 13: start is 'soon'",
        "one,train,Leap, high,1,2": "line 14: more cells than the header has",
        "broken,tset,Leap,1,2": "line 15: broken has the subset 'tset'",
        "broken,tset,Leap,-1,2": "line 16: start must be 0 or more",
    }
    (root / "annotations.csv").write_text(CSV + "\n".join(faults), encoding="utf-8")
    (root / "videos" / "broken.mp4").write_text("no video")
    (root / "Split50").mkdir()
    for number, listed in enumerate(["leap\nFly\n", "", *["Leap"] * 7]):
        (root / "Split50" / f"category_idx_{number}_test.txt").write_text(listed)
    with pytest.raises(SystemExit) as stop:
        main(["check", "."])
    errors = [line for line in capsys.readouterr().out.splitlines() if line.startswith("error: ")]
    others = [
        "line 15: videos/broken.mp4 cannot be read as video",
        "category_idx_0_test.txt, line 2: 'Fly' is not",
    ]
    others += ["category_idx_1_test.txt leaves the base or the novel"]
    assert stop.value.code == 1
    assert len(errors) == len(faults) + len(others)
    for message in (*faults.values(), *others):
        assert any(message in error for error in errors), message


def test_only_a_video_that_is_listed_with_no_segment_at_all_is_background(root):
    text = CSV.replace("take 2.1,train,High Jump", "take 2.1,train,Ambiguous")
    dataset, _ = read(root, text)
    assert [video.name for video in dataset.videos if video.is_background] == ["quiet"]
