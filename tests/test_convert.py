"""Tests `mgca convert` on files laid out as each tool's source code writes them."""

import csv
import json
import zipfile
from datetime import time, timedelta
from pathlib import Path
from xml.etree.ElementTree import fromstring

import numpy as np
import openpyxl
import pympi
import pytest
from builders import write_video
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from mgca import limits
from mgca.cli.main import main
from mgca.data.annotations import read_truth
from mgca.data.findings import Findings
from mgca.detect.answers import Answer, Detection
from mgca.detect.examples import read_examples
from mgca.detect.question import distinct_names
from mgca.detect.writers import write
from mgca.errors import InputError

ROWS = [("a", "high jump", 1, 3), ("a", "long jump", 5.2, 8)]
TABLE = "video,label,start,end\na,high jump,1,3\na,long jump,5.2,8\n"


def rows_in(path):
    """Read a table with the standard library, independently of our reader."""
    with Path(path).open(encoding="utf-8", newline="") as file:
        return [
            (row["video"], row["label"], *(float(row[end]) for end in ("start", "end") if row[end]))
            for row in csv.DictReader(file)
        ]


def save(name, content):
    (path := Path(name)).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
    return name


@pytest.fixture
def convert(tmp_path, monkeypatch, capsys):
    def run(source, *options):
        main(["convert", str(source), "-o", "out.csv", "--force", *map(str, options)])
        run.output = "".join(capsys.readouterr())
        return rows_in("out.csv")

    monkeypatch.chdir(tmp_path)
    return run


@pytest.fixture
def score(capsys):
    def run(truth, predictions):
        main(["score", str(truth), str(predictions), "--json"])
        output, run.notes = capsys.readouterr()
        return json.loads(output)["mAP"]

    return run


@pytest.fixture
def cases(real_data):
    if not (folder := real_data.parent / "cases").is_dir():
        pytest.skip("there is no cases/ beside MGCA_TEST_DATA")
    return folder


@pytest.mark.parametrize(
    "source",
    [
        "elan",
        "elan/clip_a.eaf",
        "elan/clip_a.txt",
        "elan/columns/clip_a.txt",
        "label-studio/annotations.json --fps 25",
        "cvat/annotations.xml --videos {}/cvat/videos",
        "boris/aggregated_old.tsv",
        "boris/aggregated_new.csv",
        "via/annotations.csv",
        "thumos-txt/annotation",
        "thumos-txt/run.txt",
        "charades/annotations.csv",
        "mmaction2-anet/annotations.json",
        "thumos-ambiguous/truth.csv",
        "score-reversed-truth/truth.json",
        "actionformer-predictions/truth.json",
        "labels-are-codes/annotations.csv",
        "label-studio-rate-per-task/export.json",
        "cvat-starts-mid-gop/annotations.xml --videos {}/cvat-starts-mid-gop/videos",
        "cvat-subset-case/annotations.xml --fps 10",
        "boris-8.7/events.tsv",
    ],
)
def test_each_case_converts_to_its_right_reading(source, cases, convert):
    path, *options = source.split()
    found = convert(cases / path, *(option.format(cases) for option in options))
    assert found == rows_in(cases / Path(path).parts[0] / "expected.csv")


@pytest.mark.parametrize(
    "files",
    [
        *(
            f"{source} predictions.csv"
            for source in ("elan/clip_a.eaf", "elan/clip_a.txt", "via/annotations.csv")
        ),
        "boris/aggregated_old.tsv predictions.csv",
        "boris/aggregated_new.csv predictions.csv",
        "charades/annotations.csv predictions.csv",
        "mmaction2-anet/annotations.json predictions.csv",
        "thumos-txt/annotation predictions.csv",
        "thumos-txt/annotation run.txt",
        "thumos-txt/expected.csv run.txt",
        "thumos-ambiguous/truth.csv predictions.csv",
        "score-reversed-truth/truth.json predictions.csv",
        "score-reversed-truth/truth_other_subset.json predictions.csv",
        "actionformer-predictions/truth.json renamed.csv",
        "actionformer-predictions/truth.json dumped.csv",
    ],
)
def test_each_case_scores_100(files, cases, score):
    truth, predictions = files.split()
    assert score(cases / truth, (cases / truth).with_name(predictions)) == pytest.approx(100)
    assert ("end before they start" in score.notes) == (truth == "score-reversed-truth/truth.json")


def test_numbered_class_lists_and_coded_labels(cases, convert, capsys):
    assert distinct_names(cases / "class-list/names.txt", []) == ["BandMarching", "Archery"]
    main(["check", str(cases / "labels-are-codes")])
    assert "novel classes need words" in capsys.readouterr().out


def eaf(name, media="file:///C:/study/a.mp4", origin=None, **tiers):
    document = pympi.Eaf()
    document.add_linked_file("file:///C:/study/sound.wav")
    document.add_linked_file(media, mimetype="video/mp4", time_origin=origin)
    for tier, annotations in tiers.items():
        document.add_tier(tier)
        for annotation in annotations:
            document.add_annotation(tier, *annotation)
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    document.to_file(name)
    return document


def test_elan_labels_are_values_or_else_tiers_and_count_from_the_media_s_origin(convert):
    acts = [(0, 2000, "high jump"), (2500, 2600, "")]
    document = eaf("x.eaf", origin=1000, acts=acts, run=[(4200, 7000, "")])
    document.add_linguistic_type("gloss", "Symbolic_Association", False)
    document.add_tier("hand", "gloss", parent="acts")
    document.add_ref_annotation("hand", "acts", 100, "left")
    document.to_file("x.eaf")
    assert convert("x.eaf") == [ROWS[0], ("a", "run", 5.2, 8)]
    assert "segments with no label (1 in all)" in convert.output and "the tier hand" in convert.output
    assert convert("x.eaf", "--tiers", "Hand") == [("a", "left", 1, 3)]
    with pytest.raises(SystemExit, match=r"no tier 'foot'. Its tiers are: .*acts"):
        convert("x.eaf", "--tiers", "foot")


def write_detections(name, video, *found):
    write(Path(name), {"a": Answer(Path(video), 10, list(found))}, False, 0, 0)
    return name


def save_in_elan(name):
    """ELAN gives a document a URN whenever it saves it."""
    urn = '<PROPERTY NAME="URN">urn:nl-mpi-tools-elan-eaf:1</PROPERTY>'
    return save(name, Path(name).read_text("utf-8").replace("</HEADER>", f"{urn}</HEADER>"))


def test_an_elan_reference_has_its_ancestor_s_times_and_a_part_has_none(convert):
    def tier(name, *references):
        text = "".join(
            f'<ANNOTATION><REF_ANNOTATION ANNOTATION_ID="{child}" ANNOTATION_REF="{parent}">'
            f"<ANNOTATION_VALUE>{child}</ANNOTATION_VALUE></REF_ANNOTATION></ANNOTATION>"
            for child, parent in references
        )
        return f'<TIER TIER_ID="{name}" PARENT_REF="acts">{text}</TIER>'

    [first] = eaf("x.eaf", origin=1000, acts=[(1000, 7000, "tea")]).tiers["acts"][0]
    tiers = tier("code", ("cooking", "chore")) + tier("kind", ("chore", first))
    tiers += tier("step", ("reach", first), ("pour", first)) + tier("hand", ("left", "pour"))
    tiers += tier("loop", ("hen", "egg"), ("egg", "hen"))
    save("x.eaf", Path("x.eaf").read_text().replace("</TIME_ORDER>", f"</TIME_ORDER>{tiers}"))
    assert convert("x.eaf", "--tiers", "code") == [("a", "cooking", 2, 8)]
    for name in ("step", "hand", "loop"):
        with pytest.raises(SystemExit, match=rf"x\.eaf, tier {name}, .* has no times of its own"):
            convert("x.eaf", "--tiers", name)


@pytest.mark.parametrize("found", [[], [Detection(1, 3, "x (2)", 0.7), Detection(2, 4, "x (2)", 0.6)]])
def test_detections_count_as_labels_only_after_review(found, convert, score, check):
    for name in "ab":
        write_detections(f"d/annotations/{name}.eaf", f"{name}.mp4", *found)
    save_in_elan("d/annotations/b.eaf")
    refusal = "a.eaf is as `mgca detect` wrote it"
    assert refusal in (output := check()) and output.startswith("failed") and "b.eaf is as" not in output
    with pytest.raises(SystemExit, match=f"{refusal}.*Review it in ELAN"):
        convert("d/annotations")
    with pytest.raises(SystemExit, match=refusal):
        score("d/annotations/a.eaf", save("found.csv", "video,label,start,end,score\na,x (2),1,3,0.7\n"))
    with pytest.raises(InputError, match=refusal):
        read_examples(Path("d"))
    expected = [("a", "x (2)", 1, 3), ("a", "x (2)", 2, 4)] if found else [("a", "")]
    assert convert(save_in_elan("d/annotations/a.eaf")) == expected


def test_videos_with_the_same_name_stay_apart(convert):
    for day in ("mon", "tue"):
        eaf(f"in/{day}.eaf", f"file:///D:/cam/{day}/GOPR%201.MP4", acts=[(0, 1000, day)])
    eaf("in/not yet.eaf", "file:///D:/cam/not yet.mov")
    save_in_elan(write_detections("in/quiet.eaf", "quiet.mov"))
    assert convert("in") == [("mon/GOPR 1", "mon", 0, 1), ("quiet", ""), ("tue/GOPR 1", "tue", 0, 1)]
    assert "told apart" in convert.output and "not yet.eaf: left out" in convert.output


def test_our_eaf_reads_back_corrected_and_without_scores(convert):
    found = [
        Detection(1, 3, "high jump", 0.7),
        Detection(2, 4, "high jump", 0.6),
        Detection(8, 9, "x (2)", 1),
    ]
    write(Path("d.eaf"), {"a": Answer(Path("é 5%.mp4"), 10, found)}, False, 0, 0)
    document = pympi.Eaf("d.eaf")
    document.remove_annotation("high jump (2)", 3500)
    document.add_annotation("high jump (2)", 4000, 5000, "")
    document.add_annotation("high jump", 5200, 8000, "long jump (0.70)")
    document.to_file("d.eaf")
    expected = [("high jump", 1, 3), ("high jump", 4, 5), ("long jump", 5.2, 8), ("x (2)", 8, 9)]
    assert sorted(convert("d.eaf")) == [("é 5%", *row) for row in expected]


@pytest.mark.parametrize(
    "text",
    [
        "acts\t\t1.0\t3.0\thigh jump\nacts\t\t5.2\t8.0\tlong jump\n",
        "acts\tAnn\t1000\t3000\t2000\thigh jump\nacts\tAnn\t5200\t8000\t2800\tlong jump\n",
        "Study 1\n\nt;0:00:01,0;1;0:00:03,0;3;high jump\n;;\nt;0:00:05,2;5,2;0:00:08,0;8;long jump",
        "high jump\t\t1.0\t3.0\t2.0\t\nlong jump\t\t5.2\t8.0\t2.8\t\n",
        "high jump\t\t1.0\t3.0\t2.0\thigh jump (0.70)\nhigh jump\t\t5.2\t8.0\t2.8\tlong jump (0.60)\n",
        "acts,End Time - ss.msec,Begin Time - ss.msec\nhigh jump,3,1\nlong jump,8,5.2\n",
        "Début - msec\tFin - msec\tarms\tlegs\n1000\t3000\thigh jump\t\n5200\t8000\t\tlong jump\n",
    ],
)
def test_elan_s_text_in_any_choice_of_columns(text, convert):
    assert convert(save("a.txt", text)) == ROWS


def test_elan_s_text_of_several_files(convert):
    row = "acts\t\t1.0\t3.0\t2.0\trun"
    assert [row[0] for row in convert(save("x.txt", f"{row}\tb.eaf\t/s/b.eaf\n{row}\tc.eaf\t/s/c.eaf"))] == [
        "b",
        "c",
    ]
    linked = '"#file:///s/{}.mp4 -- offset: 0"\n"#file:///s/sound.wav -- offset: 0"\n' + row + "\n"
    assert [row[0] for row in convert(save("x.txt", linked.format("d") + linked.format("e")))] == ["d", "e"]


def region(label, start, end):
    return {
        "type": "timelinelabels",
        "value": {"ranges": [{"start": start, "end": end}], "timelinelabels": [label]},
    }


def task(video, *annotations):
    return {"data": {"note": "x", "video": video}, "annotations": list(annotations)}


def test_label_studio_s_json_and_json_min_exports(convert):
    right = {
        "result": [region("high jump", 26, 75), {"value": {"choices": ["dark"]}}],
        "updated_at": "2026-02",
    }
    sound = {"result": [{"type": "labels", "value": {"start": 5.2, "end": 8, "labels": ["long jump"]}}]}
    tasks = [
        task(
            "/data/upload/1/0a1b2c3d-my_a.mp4",
            right,
            {"result": [region("old", 1, 9)], "updated_at": "2026-01"},
        ),
        task("/data/local-files/?d=videos/b%20c.mp4", sound),
        task("https://bucket.example/quiet.mp4?Signature=x.y", {"result": []}),
        task("skipped.mp4", {"result": [], "was_cancelled": True}),
    ]
    save("videos/my a.mp4", "")
    found = convert(save("x.json", tasks), "--fps", 25, "--videos", "videos")
    assert found == [("b c", "long jump", 5.2, 8), ("my a", "high jump", 1, 3), ("quiet", "")]
    assert all(
        why in convert.output for why in ("never submitted (1 in", "its latest (1 in", "no range of time")
    )
    stored = [task(f"s3://b/take #{number}.mp4", sound) for number in (1, 2, 2)]
    assert [row[0] for row in convert(save("x.json", stored))] == ["take #1", "take #2"]
    assert "task 3: x.json, task 2 labels s3://b/take #2.mp4 too" in convert.output
    brief = [{"id": 7, "video": "a.mp4", "annotation_id": 1, "videoLabels": [region("run", 1, 30)["value"]]}]
    assert convert(save("x.json", brief), "--fps", "30000/1001") == [("a", "run", 0, 1.001)]


def test_a_label_studio_task_may_hold_its_own_rate(convert):
    def rated(video, **data):
        return {"id": video, "data": {"video": f"{video}.mp4"} | data, "annotations": [{"result": result}]}

    result = [region("run", 51, 100)]
    save("x.json", [rated("a", fps=25), rated("b", frameRate="10"), rated("c", frame_rate=0.02)])
    assert convert("x.json") == [("a", "run", 2, 4), ("b", "run", 5, 10), ("c", "run", 1, 2)]
    with pytest.raises(SystemExit, match='task b holds the rate 10 as "frameRate", and --fps is 25'):
        convert("x.json", "--fps", 25)
    with pytest.raises(SystemExit, match=r"task b .* --fps RATE"):
        convert(save("x.json", [rated("a", fps=25), rated("b", fps=None)]))
    assert convert("x.json", "--fps", 25) == [("a", "run", 2, 4), ("b", "run", 2, 4)]


def test_detections_go_to_label_studio_and_come_back(convert, capsys):
    save("my videos/day 1/a.mp4", "")
    save("found.csv", 'video,label,start,end,score\na,"<b> & ""c""",1.01,2.99,0.9\na,blink,5,5.001,0.4\n')
    options = "--to", "label-studio", "--fps", "25", "--videos", "my videos"
    main(["convert", "found.csv", "-o", "tasks.json", *options])
    config = fromstring(capsys.readouterr().out.partition("config:")[2])
    assert [label.get("value") for label in config.iter("Label")] == ['<b> & "c"', "blink"]
    assert config.find("Video").get("frameRate") == "25"
    [written] = json.loads(Path("tasks.json").read_text())
    assert written["data"] == {"video": "/data/local-files/?d=my%20videos/day%201/a.mp4"}
    first = written["predictions"][0]["result"][0]
    assert (first["value"]["ranges"], first["score"]) == ([{"start": 26, "end": 75}], 0.9)
    assert first["from_name"] == config.find("TimelineLabels").get("name")
    accepted = [written | {"annotations": written["predictions"]}]
    assert convert(save("x.json", accepted), "--fps", 25) == [
        ("a", '<b> & "c"', 1, 3),
        ("a", "blink", 5, 5.04),
    ]


def cvat(meta, *tracks):
    """Build an export. Each track is its XML attributes and its frames. A negative frame is outside."""
    text = "".join(
        f"<track {attributes}>"
        + "".join(f'<box frame="{abs(n)}" outside="{int(n < 0)}"/>' for n in frames)
        + "</track>"
        for attributes, *frames in tracks
    )
    return f"<annotations><version>1.1</version><meta>{meta}</meta>{text}</annotations>"


LONE_TASK = "<task><name>x</name></task><source>a.mp4</source>"


def test_cvat_s_frames_are_the_video_s_own_even_at_an_uneven_rate(convert):
    write_video(Path("videos/a.mp4"), [0, 0.1, 0.2, 1, 2, 3, 3.5, 4])
    text = cvat(LONE_TASK, ('label="run"', 1, 2, -3, 5, 6), ('label="dot"', 2, -3))
    with zipfile.ZipFile("task.zip", "w") as archive:
        archive.writestr("annotations.xml", text)
    assert convert("task.zip", "--videos", "videos", "--fps", 25) == [
        ("a", "run", 0.1, 1),
        ("a", "run", 3, 4),
    ]
    assert "--fps is not used" in convert.output and "single frame" in convert.output
    with pytest.raises(SystemExit, match=r"reaches frame 50, but videos/a\.mp4 has 8 frames"):
        convert(save("x.xml", cvat(LONE_TASK, ('label="run"', 1, -50))), "--videos", "videos")


def test_a_cvat_project_numbers_a_subset_s_frames_in_one_run(convert):
    tasks = "".join(
        f"<task><id>{name}</id><size>54</size><start_frame>2</start_frame><frame_filter>step=2</frame_filter>"
        f"<subset>{subset}</subset><source>{name}.mp4</source></task>"
        for name, subset in (("a", "Test"), ("b", "Test"), ("c", "test"), ("d", "Train"))
    )
    tracks = [
        (f'label="run" task_id="{name}"', at + 10, -at - 30)
        for name, at in zip("abcd", (0, 110, 0, 0), strict=True)
    ]
    save("x.xml", cvat(f"<project><tasks>{tasks}</tasks></project>", *tracks))
    assert convert("x.xml", "--fps", 10) == [(name, "run", 1, 3) for name in "abcd"]
    assert [video.subset for video in read_truth(Path("out.csv"), Findings()).videos.values()] == [
        "test",
        "test",
        "test",
        "train",
    ]
    save("x.xml", cvat(f"<project><tasks>{tasks}</tasks></project>", ('label="run" task_id="b"', 10, -30)))
    with pytest.raises(SystemExit, match="outside the frames of its task"):
        convert("x.xml", "--fps", 10)


def job(start, size, *tracks):
    meta = f"<job><start_frame>{start}</start_frame><size>{size}</size></job>"
    return save(f"jobs/{start}/a.xml", cvat(meta, *tracks))


def test_cvat_s_jobs_are_read_only_if_they_cover_their_video(convert):
    write_video(Path("videos/a.mp4"), np.arange(20))
    with pytest.raises(SystemExit, match=r"no task or job holds 0 to 4 s of a, .* background"):
        convert(job(4, 6, ('label="run"', 4, 5, 6, 7, 8, 9)), "--fps", 1)
    job(0, 6, ('label="run"', 2, 3, 4, 5), ('label="sit"', 0, 1, -2))
    with pytest.raises(SystemExit, match="holds 10 to 20 s"):
        convert("jobs", "--videos", "videos")
    job(15, 5)
    with pytest.raises(SystemExit, match="holds 10 to 15 s"):
        convert("jobs", "--videos", "videos")
    job(10, 5, ('label="run"', 10, -11), ('label="run"', 12, 13, -14), ('label="sit"', 10, 11, -12))
    found = sorted(convert("jobs", "--videos", "videos"))
    assert found == [("a", "run", 2, 11), ("a", "run", 12, 14), ("a", "sit", 0, 2), ("a", "sit", 10, 12)]


def test_a_cvat_attribute_may_hold_the_action(convert):
    def person(*actions, meta=""):
        boxes = "".join(
            f'<box frame="{n}" outside="0"><attribute name="action">{action}</attribute>'
            f'<attribute name="hurt">{str(action == "fall").lower()}</attribute></box>'
            for n, action in enumerate(actions)
        )
        track = f'<track label="person">{boxes}</track>'
        return save("x.xml", f"<annotations><meta>{LONE_TASK}{meta}</meta>{track}</annotations>")

    with pytest.raises(SystemExit, match=r"track-label, action, hurt\. Run: .* --tiers NAME"):
        convert(person("walk", "walk", "__undefined__", "fall", "fall"), "--fps", 2)
    assert convert("x.xml", "--fps", 2, "--tiers", "action") == [("a", "walk", 0, 1), ("a", "fall", 1.5, 2.5)]
    assert convert("x.xml", "--fps", 2, "--tiers", "hurt") == [("a", "hurt", 1.5, 2.5)]
    assert convert("x.xml", "--fps", 2, "--tiers", "track-label") == [("a", "person", 0, 2.5)]
    assert convert(person("walk", "walk"), "--fps", 2) == [("a", "person", 0, 1)]
    number = "<labels><attribute><name>action</name><input_type>number</input_type></attribute></labels>"
    assert convert(person(1, 2, meta=number), "--fps", 2) == [("a", "person", 0, 1)]


BORIS = "Observation id,Source,Time offset (s),Media duration (s),Behavior,Behavior type,Start (s),Stop (s)\n"
OLD_BORIS = "Observation id\tMedia file\tTotal length\tBehavior\tStart (s)\tStop (s)\n"


def test_boris_s_times_run_on_across_files_after_an_offset(convert):
    both = "o,player #1:C:\\s\\a.mp4;C:\\s\\b.mp4|player #2:c.mp4,100,10.000;8.000|18.000"
    events = f"{both},run,STATE,109,112\n{both},beep,POINT,103,103\nlive,NA,0,NA,run,STATE,1,2\n"
    assert convert(save("x.csv", BORIS + events)) == [("a", "run", 9, 10), ("b", "run", 0, 2)]
    assert "point events" in convert.output and "live" in convert.output


def test_an_older_boris_export_needs_the_lengths_of_several_files(convert):
    for name in "ab":
        write_video(Path(f"videos/{name}.mp4"), np.arange(10))
    first, second = "o\ta.mp4\t20\trun\t1\t3\n", "o\tb.mp4\t20\trun\t12\t14\n"
    assert convert(save("x.tsv", OLD_BORIS + second + first), "--videos", "videos")[1] == ("b", "run", 2, 4)
    with pytest.raises(SystemExit, match="--videos DIR"):
        convert("x.tsv")
    with pytest.raises(SystemExit, match="lasts 20 s, and the files that it names 10 s"):
        convert(save("x.tsv", OLD_BORIS + second), "--videos", "videos")
    with pytest.raises(SystemExit, match=r"may include a media file before b\.mp4.* --videos DIR"):
        convert("x.tsv")
    assert convert(save("x.tsv", OLD_BORIS + first)) == [("a", "run", 1, 3)]
    alone = save("x.tsv", OLD_BORIS + "o\tb.mp4\t10\trun\t6\t8\n")
    assert convert(alone, "--videos", "videos") == [("b", "run", 6, 8)]


def test_early_boris_8_ends_each_file_s_name_with_a_semicolon(convert):
    header = "Observation id,Source,Total length,Behavior,Start (s),Stop (s)\n"
    row = "o,player #1: D:/a.mp4; player #2: D:/c.mp4; ,10,run,4,6\n"
    assert convert(save("x.csv", header + row)) == [("a", "run", 4, 6)]
    for name in "ab":
        write_video(Path(f"videos/{name}.mp4"), np.arange(10))
    with pytest.raises(SystemExit, match="--videos DIR"):
        convert(save("x.csv", header + "o,player #1: D:/a.mp4; D:/b.mp4; ,20,run,12,14\n"))
    assert convert("x.csv", "--videos", "videos") == [("b", "run", 2, 4)]


@pytest.mark.parametrize("event", ["NA,-1,2", "NA,9,12", "50,5,6"])
def test_a_boris_offset_that_is_not_stated_is_refused_where_it_shows(event, convert):
    header = "Observation id,Source,Media duration (s),FPS (frame/s),Behavior,Image index start,Start (s),"
    text = header + "Stop (s)\no,player #1:a.mp4,10.0,25.0,run,"
    assert convert(save("x.csv", text + "50,2,3")) == [("a", "run", 2, 3)]
    with pytest.raises(SystemExit, match=r"x\.csv, line 2: .* time offset that is not stated"):
        convert(save("x.csv", text + event))


def test_boris_s_dates_are_refused_with_the_options_that_read_its_frames(convert):
    header = BORIS.replace("\n", ",Media file name,Image index start,Image index stop\n")
    save("x.csv", header + "o,player #1:a.mp4;b.mp4,0,9;9,dig,STATE,1746000002,1746000004.5,b,60,135\n")
    with pytest.raises(SystemExit, match=r"line 2: .*media creation date as offset") as refusal:
        convert("x.csv")
    assert convert("x.csv", "--fps", 30, "--columns", str(refusal.value).split("'")[1]) == [
        ("b", "dig", 2, 4.5)
    ]


def test_via_s_options_are_read_as_words_and_its_attribute_is_never_guessed(convert):
    attributes = {
        "1": {"aname": "Act", "type": 4, "options": {"0": "high jump", "1": "long jump"}},
        "2": {"aname": "Who"},
    }
    segments = [([1, 3], {"1": "0", "2": "_DEFAULT"}), ([5.2, 8], {"1": "1"}), ([4], {"1": "0"})]
    with Path("x.csv").open("w", newline="") as file:
        file.write(f"# ATTRIBUTE = {json.dumps(attributes)}\n")
        file.write(
            "# CSV_HEADER = metadata_id,file_list,flags,temporal_coordinates,spatial_coordinates,metadata\n"
        )
        csv.writer(file).writerows(["m", '["a.mp4"]', 0, z, [], json.dumps(av)] for z, av in segments)
    assert convert("x.csv") == ROWS and "point events" in convert.output
    segments[1][1]["2"] = "Ann"
    project = {"attribute": attributes, "file": {"1": {"fname": "a.mp4"}}, "view": {"1": {"fid_list": [1]}}}
    save("x.json", project | {"metadata": {str(z): {"vid": "1", "z": z, "av": av} for z, av in segments}})
    with pytest.raises(SystemExit, match=r"Act, Who\. Run: mgca convert x\.json .* --tiers NAME"):
        convert("x.json")
    assert convert("x.json", "--tiers", "act") == ROWS


def test_thumos_s_subsets_and_runs(convert, score):
    save("t/High_Jump_val.txt", "v1  1.0 3.0\n")
    save("t/High_Jump_test.txt", "High jumps\n\nv2\t2,5\t4\n")
    save("t/Ambiguous_test.txt", "v3 1 2\n")
    save("t/detclasslist.txt", "40 High_Jump\n")
    assert convert("t") == [("v1", "High_Jump", 1, 3), ("v2", "High_Jump", 2.5, 4)]  # v3 is left out.
    assert score("out.csv", save("r/run.txt", "v2.mp4 2.5 4 40 0.9\n")) == 100


def test_charades_is_cut_to_its_videos_and_named_from_its_list(convert):
    save("c/Charades_v1_test.csv", "id,actions,length\na,c000 1 3;c001 5.2 9.1;c000 7 6,8\nb,,5\n")
    save("names.txt", "c000 high jump\nc001 long jump\n")
    assert convert("c", "--classes", "names.txt") == [*ROWS, ("b", "")]
    assert "reversed" in convert.output and "pass their video's end" in convert.output


COLUMNS = "video=clip,label=behaviour,start=from,end=to"


def test_any_table_by_its_columns(convert):
    text = "Notes\nClip;label;Behaviour;From;To;Duration\na;x;high jump;0:01;3;2\na;y;long jump;5,2;8;2,8\n"
    assert convert(save("x.csv", text), "--columns", COLUMNS) == ROWS
    assert Path("out.csv").read_text() == TABLE
    frames = save("x.csv", "clip,behaviour,from,to\na,high jump,25,75\na,long jump,130,200\n")
    assert convert(frames, "--columns", COLUMNS, "--fps", 25) == ROWS


def test_a_workbook_s_times_are_read_as_they_are_shown(convert, score):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("Labels")
    for row in (["Study"], [], ["Video", "Label", "Start", "End"], [7, "run", 1.234, time(0, 0, 3, 500000)]):
        sheet.append(row)
    sheet.append([7, "=x", time(1, 5), timedelta(minutes=2)])
    sheet["B5"].data_type, sheet["C5"].number_format = "s", "h:mm"
    sheet.append([7, "late", timedelta(hours=1, minutes=2), timedelta(hours=75, minutes=10)])  # 75:10
    book.save("x.xlsx")
    assert convert("x.xlsx") == [("7", "run", 1.234, 3.5), ("7", "'=x", 65, 120), ("7", "late", 3720, 4510)]
    sheet["D5"] = "soon"
    book.save("x.xlsx")
    with pytest.raises(SystemExit, match=r"x\.xlsx, sheet Labels, line 5: end is 'soon'"):
        convert("x.xlsx")


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text("'=+@-\",;|\t é1", min_size=1, max_size=6).filter(lambda name: name == name.strip()))
def test_names_stay_text_and_read_back_the_same(convert, name):
    save("x.json", {"database": {name: {"annotations": [{"label": name, "segment": [1.234, 2]}]}}})
    [(video, label, *_)] = convert("x.json")
    assert video[0] not in "=+@-" and label[0] not in "=+@-"
    [entry] = read_truth(Path("out.csv"), Findings()).entries
    assert (entry.video, entry.label, entry.start) == (name, name, 1.234)


def test_overwriting_needs_force_and_never_replaces_the_input(convert):
    save("out.csv", "mine")
    with pytest.raises(SystemExit, match="--force"):
        main(["convert", save("x.csv", TABLE), "-o", "out.csv"])
    with pytest.raises(SystemExit, match="line 4"):
        convert(save("x.csv", TABLE + "a,run,1,\n"))
    assert Path("out.csv").read_text() == "mine"
    with pytest.raises(SystemExit, match="is the input"):
        convert(save("out.csv", TABLE.replace(",", ";")))
    with pytest.raises(SystemExit, match="is the input"):
        convert(Path(save("x.csv", TABLE)).parent)
    assert ";" in Path("out.csv").read_text()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("x.eaf", '<!DOCTYPE a [<!ENTITY b "c">]><ANNOTATION_DOCUMENT>&b;</ANNOTATION_DOCUMENT>', "DOCTYPE"),
        ("x.xml", '<!DOCTYPE a [<!ENTITY b SYSTEM "x.xml">]><annotations>&b;</annotations>', "DOCTYPE"),
        ("x.eaf", "<ANNOTATION_DOCUMENT>\n<TIER>", "is not XML .*line 2"),
        (
            "x.xml",
            cvat(LONE_TASK, ('label="run"', 1, -5)),
            "CVAT.*mgca convert x.xml -o annotations.csv --videos",
        ),
        ("x.xml", "<annotations><meta/><image/></annotations>", "CVAT for video"),
        (
            "x.json",
            [task("a.mp4", {"result": [region("run", 1, 5)]})],
            "Label Studio.*mgca convert .* --fps RATE",
        ),
        ("x.json", [task("a.mp4", {"result": [region("run", "x", 5)]})], "task 1 .*ranges.0.start"),
        ("x.csv", "clip,act,from,to\na,run,1,2\n", "mgca convert x.csv .* --columns video=COLUMN"),
        (
            "x.csv",
            "Observation id,Behavior,Behavior type,Time\no,run,START,1\n",
            "Export the aggregated events",
        ),
        ("x.csv", BORIS + "o,player #1:a.mp4,0,9,run,STATE,1,NA\n", "line 2: Stop .s. is 'NA'"),
        ("x.csv", "id,actions\na,c001 2\n", "line 2: the action 'c001 2'"),
        ("x.txt", "a 1 2\nb 1 2\nc 1\n", "line 3: write video start end"),
        ("x.txt", "acts\t\t1\t3\t2\trun\n", "seconds or milliseconds"),
        ("x.txt", "a\t1.0\t3.0\trun\n", "no other known format"),
        ("x.txt", 'a\t\t1.0\t3.0\t2.0\t"run\na\t\t4.0\t5.0\t1.0\tsit', "line 1: a quote swallows"),
        ("x.csv", "a,run,1.5,3.5,2\nb,sit,4,5.5,1.5\n", "has no header"),
        ("x.csv", "a,1.5,3.5,2,run\n", "has no header"),
        ("x.tsv", "a\trun\t1.5\t3.5\t2\n", "has no header"),
        ("x.json", {"database": {"a\ud800": {}}}, "is not Unicode text"),
        ("x.boris", {"project_date": "2026", "observations": {}}, "a BORIS project"),
        ("x.xlsx", "text", "cannot be read"),
    ],
)
def test_an_error_names_the_file_the_place_and_the_fix(name, content, message, convert):
    with pytest.raises(SystemExit, match=f"{name}.*{message}"):
        main(["score", save(name, content), save("found.csv", "video,label,start,end,score\n")])


def test_times_that_no_video_reaches_are_refused(convert):
    with pytest.raises(SystemExit, match=r"x\.csv, line 2: it ends at 1700000009 s"):
        convert(save("x.csv", "video,label,start,end\na,run,1700000001,1700000009\n"))


def test_a_camcorder_s_suffix_is_dropped_from_the_name(convert):
    assert convert(save("x.csv", BORIS + "o,player #1:D:/MOV001.MOD,0,10,run,STATE,1,2\n"))[0][0] == "MOV001"


def test_the_size_limit_holds_for_what_is_unzipped(convert, monkeypatch):
    book = openpyxl.Workbook()
    for _ in range(200):
        book.active.append(["x" * 1000])
    book.save("x.xlsx")
    with zipfile.ZipFile("x.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("annotations.xml", " " * 200_000)
    for name in "ab":
        save(f"folder/{name}.txt", "a 1 2\n" * 10_000)
    monkeypatch.setattr(limits, "MAX_TEXT_BYTES", 100_000)
    for name in ("x.xlsx", "x.zip", "folder"):
        assert Path(name).stat().st_size < limits.MAX_TEXT_BYTES
        with pytest.raises(SystemExit, match="the limit is"):
            convert(name)


@pytest.fixture
def check(convert, capsys):
    def run():
        try:
            main(["check", "d"])
        except SystemExit:
            return "failed: " + capsys.readouterr().out
        return capsys.readouterr().out

    for count, name in enumerate("ab"):
        write_video(Path(f"d/videos/{name}.mp4"), np.arange(10 + count))
    return run


def test_a_dataset_is_read_in_a_tool_s_format(check):
    for name in "ab":
        save(
            f"d/annotations/{name}.xml", cvat(LONE_TASK.replace("a.mp4", f"{name}.mp4"), ('label="7"', 1, -4))
        )
    save("d/classes.txt", "Index Name\n7 High Jump\n")
    assert "High Jump      1      1  3.0 / 3.0 / 3.0" in check()
    assert [instance[1:] for instance in read_examples(Path("d")).instances] == [("High Jump", 1, 4)] * 2
    save("d/classes.csv", "label,description\n7,a leap\n")
    assert "\n7 " in check()


def test_a_dataset_in_which_nothing_was_detected_says_so(check):
    for name in "ab":
        save_in_elan(write_detections(f"d/annotations/{name}.eaf", f"{name}.mp4"))
    assert "no train video has an instance" in check()


def test_a_plain_list_of_names_in_a_dataset_is_accepted(check):
    save("d/annotations.csv", "video,label,start,end\na,layup,1,2\nb,layup,1,2\n")
    save("d/classes.txt", "2 point shot\n3 point shot\nlayup\n")
    assert "errors: 0" in check()


def test_a_dataset_that_needs_an_option_gives_the_command_that_converts_it(check):
    tasks = [task(f"{name}.mp4", {"result": [region("run", 1, 50)]}) for name in "ab"]
    save("d/project-1.json", tasks)
    assert "project-1.json is Label Studio's export. Run: mgca convert d/project-1.json" in check()
    Path("d/project-1.json").rename("d/annotations.json")
    with pytest.raises(InputError, match="Label Studio"):
        read_examples(Path("d"))
    main(check().partition("Run: mgca ")[2].splitlines()[0].replace("RATE", "25").split())
    assert "run        1      1  2.0" in (output := check()) and "and not d/annotations.json" in output


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("7 BandMarching\r\n\r\n12\tArchery\r\n", ["BandMarching", "Archery"]),
        ("c000 Holding a cup\nc001 Lying, then rising\n", ["Holding a cup", "Lying, then rising"]),
        ('1. run\n2. "a man runs, then jumps"\n', ["run", "a man runs, then jumps"]),
        ("2 point shot\n3 point shot\n", ["2 point shot", "3 point shot"]),
        ("100 metres sprint\njump\n", ["100 metres sprint", "jump"]),
        ("3 point shot\n", ["3 point shot"]),
    ],
)
def test_a_class_list_keeps_numbers_that_belong_to_the_names(text, names, convert):
    assert distinct_names(save("names.txt", text), []) == names


def test_a_title_above_a_numbered_list_is_not_taken_for_a_class(convert):
    with pytest.raises(InputError, match="line 1 has no number"):
        distinct_names(save("names.txt", "Index Name\n7 BandMarching\n12 Archery\n"), [])
    assert distinct_names(save("names.txt", 'jump\n"4 square"\n"100 metres"'), [])[1] == "4 square"
