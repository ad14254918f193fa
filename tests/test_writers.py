import csv
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pympi
import pytest
from builders import ROOT, write_video

from mgca.cli.main import main
from mgca.data.annotations import read_predictions
from mgca.data.findings import Findings
from mgca.detect.answers import Answer, Detection
from mgca.detect.api import ActionFinder
from mgca.detect.writers import SUFFIXES, write
from mgca.io.files import write_text
from mgca.segments import lanes

NASTY = '=1+1 </script><b> & "x" -->'
DETECTIONS = [
    Detection(2, 4.5, NASTY, 0.9),
    Detection(4, 6, NASTY, 0.6),
    Detection(7, 9, "run", 0.5),
    Detection(0, 1, "run", 0.2),
]


@pytest.fixture
def written(tmp_path):
    video = write_video(tmp_path / "in #1" / "é 50%.mp4", np.arange(50) / 5)

    def run(name, several=False):
        return write(
            tmp_path / "out" / name, {"a/é": Answer(video, 10, DETECTIONS)}, several, threshold=0.4, top=0
        )

    return run


def test_json_and_csv_can_be_scored_and_hold_no_formula(written):
    [json_file], [csv_file] = written("a.json"), written("a.CSV")
    expected = [("a/é", one.start, one.end, one.score) for one in DETECTIONS[:3]]
    for file in (json_file, csv_file):
        assert [(e.video, e.start, e.end, e.score) for e in read_predictions(file, Findings())] == expected
    assert read_predictions(json_file, Findings())[0].label == NASTY
    assert list(csv.reader(csv_file.read_text(encoding="utf-8").splitlines()))[1][1] == f"'{NASTY}"


def test_webvtt_by_hand(written):
    [file] = written("a.vtt")
    assert file.read_text().split("\n\n")[:2] == [
        "WEBVTT",
        '00:00:02.000 --> 00:00:04.500\n=1+1 &lt;/script&gt;&lt;b&gt; &amp; "x" --&gt; (0.90)',
    ]


def test_elan_output_reads_back_with_no_overlap_in_a_tier(written):
    [file] = written("a.eaf", several=True)
    assert file.name == "a.a%2Fé.eaf"
    document = pympi.Eaf(str(file))
    assert {tier: document.get_annotation_data_for_tier(tier) for tier in document.get_tier_names()} == {
        NASTY: [(2000, 4500, f"{NASTY} (0.90)")],
        f"{NASTY} (2)": [(4000, 6000, f"{NASTY} (0.60)")],
        "run": [(7000, 9000, "run (0.50)")],
    }


@pytest.fixture
def detect(tmp_path, monkeypatch):
    """`mgca detect` on the folder `in`, with fixed answers. `asked` holds the videos that it would encode."""

    def ask(self, video, *_):
        run.asked.append(video)
        run.meanwhile(video)
        return Answer(video, 10, run.found)

    def run(*options):
        main(["detect", "in", "--classes", "names.txt", "--min-score", "0", *options])

    run.asked, run.found, run.meanwhile = [], [*DETECTIONS, Detection(1, 2, "a, b", 1e-5)], lambda _: None
    monkeypatch.setenv("MGCA_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(ActionFinder, "ask", ask)
    monkeypatch.setattr(ActionFinder, "_vocabulary", lambda *_: None)
    (tmp_path / "names.txt").write_text("run")
    (tmp_path / "in").mkdir()
    for name in ("a.mp4", "b.mp4"):
        (tmp_path / "in" / name).touch()
    return run


def test_files_that_are_not_videos_are_listed(detect, tmp_path, capsys):
    (tmp_path / "in" / "disc.IFO").touch()
    detect()
    assert "skipped files that are not videos: disc.IFO" in capsys.readouterr().err


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_earlier_detections_are_replaced(suffix, detect):
    for options in (["--min-score", "1"], [], []):
        detect("-o", f"out{suffix}", *options)


@pytest.mark.parametrize(
    ("name", "labels"),
    [
        ("out.csv", b"video,label,start,end\na,run,1,2\n"),
        ("out.csv", b"video,label,start,end,score\na,run,1,2,\n"),
        ("out.csv", "video;label;start;end\na;café;1;2\n".encode("utf-16")),
        ("out.json", b'{"database": {}}'),
        ("out.json", b'[{"annotations": []}]'),
        ("out.b.vtt", b"WEBVTT\n\n00:00:01.000 --> 00:00:02.000\nrun\n"),
        ("out.b.eaf", b'<ANNOTATION_DOCUMENT AUTHOR=""/>'),
        ("out.html", b"<p>notes</p>"),
    ],
)
def test_annotations_are_replaced_only_by_force(name, labels, detect, tmp_path):
    (file := tmp_path / name).write_bytes(labels)
    with pytest.raises(SystemExit, match=f"{name} is not as `mgca detect` wrote it"):
        detect("-o", f"out{file.suffix}")
    assert (file.read_bytes(), detect.asked) == (labels, [])
    detect("-o", f"out{file.suffix}", "--force")
    assert file.read_bytes() != labels


@pytest.mark.parametrize(
    "edit",
    [
        lambda document: document.add_annotation("run", 3000, 4000, "run"),
        lambda document: document.add_property("lastUsedAnnotationId", "5"),
    ],
)
def test_detections_that_a_person_saved_in_elan_are_protected(edit, detect):
    detect("-o", "out.eaf")
    edit(document := pympi.Eaf("out.a.eaf"))
    document.to_file("out.a.eaf")
    with pytest.raises(SystemExit, match="--force"):
        detect("-o", "out.eaf")


@pytest.mark.parametrize("link", [os.symlink, os.link])
@pytest.mark.parametrize("target", ["in/a.mp4", "names.txt"])
def test_an_input_is_not_replaced_through_a_link(link, target, detect):
    link(target, "out.csv")
    with pytest.raises(SystemExit, match=f"out.csv is the input {target}"):
        detect("-o", "out.csv")


def test_each_segment_takes_the_first_free_lane():
    start, end = np.array([[4, 6], [0, 5], [6, 8], [2, 4], [3, 7], [5, 6], [0, 2], [0, 9]]).T
    assert lanes(start, end) == [0, 1, 0, 0, 2, 1, 0, 3]


MANY = [*(Detection(n / 10, n / 10 + 0.1, "walk", 0.9) for n in range(60)), Detection(8, 9, "fall", 0.6)]


def test_only_the_printed_list_is_shortened(detect, capsys):
    detect.found = MANY
    detect("-o", "out.csv", "-o", "out.vtt")
    assert Path("out.csv").read_text().count("\n") == 1 + 2 * 61
    assert Path("out.a.vtt").read_text().count("-->") == 61
    printed = capsys.readouterr().out
    assert printed.count("walk    0.90") == 2 * 50
    assert "the best 50 of 61" in printed and "Found: walk (60); fall (1)" in printed
    assert printed.splitlines()[-2].split() == ["fall", "2", "0:00:02.0", "2"]
    detect("--top", "0")
    assert capsys.readouterr().out.count("walk    0.90") == 2 * 60
    detect("-o", "out.csv", "--top", "3")
    assert Path("out.csv").read_text().count("\n") == 1 + 2 * 3
    assert len(ActionFinder(None).detect("in/a.mp4")) == 61


def test_the_page_and_the_clips_hold_all_that_passes(detect, monkeypatch):
    detect.found = [Detection(n / 100, n / 100 + 1, "walk", 0.9) for n in range(300)]
    monkeypatch.setattr("mgca.detect.clips.cut", lambda *given: write_text(given[-1], ""))
    detect("-o", "out.html", "--clips", "clips")
    assert Path("out.html").read_text().count('"label": "walk"') == 600
    assert len(list(Path("clips/walk").iterdir())) == 600


@pytest.mark.parametrize("name", ["out.csv", "out.json", "out.a.vtt", "out.a.eaf", "out.html"])
def test_one_changed_digit_protects_a_file(name, detect):
    detect("-o", output := f"out{Path(name).suffix}")
    Path(name).write_text(edited := Path(name).read_text().replace("0.9", "0.8", 1))
    with pytest.raises(SystemExit, match="--force"):
        detect("-o", output)
    assert Path(name).read_text() == edited


@pytest.mark.parametrize("options", [[], ["--force"]])
def test_a_file_that_is_edited_during_the_run_is_kept_and_the_output_goes_beside_it(options, detect, capsys):
    detect("-o", "out.csv")
    detections = Path("out.csv").read_text()
    Path("out.new1.csv").write_text("taken")
    detect.meanwhile = lambda _: Path("out.csv").write_text("edited")
    with pytest.raises(SystemExit, match=r"above: out\.csv$"):
        detect("-o", "out.csv", *options)
    texts = [Path(f"out{part}.csv").read_text() for part in ("", ".new1", ".new2")]
    assert texts == ["edited", "taken", detections]
    assert "The detections are in out.new2.csv" in capsys.readouterr().err


def test_a_cache_that_cannot_be_written_fails_no_run(detect, monkeypatch):
    monkeypatch.setenv("MGCA_CACHE", "names.txt/cache")
    detect("-o", "out.csv")
    assert Path("out.csv").read_text().count("\n") == 11


@pytest.mark.parametrize(
    "output", ["names.txt/out.csv", "x" * 300 + ".csv", "x" * 250 + ".vtt", "/proc/out.csv"]
)
def test_an_output_that_cannot_be_written_is_refused_before_any_work(output, detect):
    with pytest.raises(SystemExit, match=f"{re.escape(output[:-4])}.* cannot be written"):
        detect("-o", output, "--force")
    assert not detect.asked


@pytest.mark.parametrize("stderr", [subprocess.STDOUT, subprocess.DEVNULL])
def test_a_closed_pipe_loses_no_output(stderr, tmp_path):
    code = """
from mgca.cli.main import main
from mgca.detect.answers import Answer, Detection
from mgca.detect.api import ActionFinder
ActionFinder.ask = lambda self, video, *_: Answer(video, 2, [Detection(0, 1, "run", 0.9)])
ActionFinder._vocabulary = lambda *_: None
main("detect a.mp4 --classes run -o out.csv --clips clips".split())
"""
    write_video(tmp_path / "a.mp4", [0, 1])
    reader, writer = os.pipe()
    os.close(reader)
    environment = os.environ | {"PYTHONPATH": str(ROOT), "MGCA_CACHE": str(tmp_path / "cache")}
    command = [sys.executable, "-u", "-c", code]
    subprocess.run(command, cwd=tmp_path, env=environment, stdout=writer, stderr=stderr, check=True)
    os.close(writer)
    assert (tmp_path / "out.csv").read_text().splitlines()[1:] == ["a,run,0.0000,1.0000,0.9"]
    assert (tmp_path / "clips" / "run" / "a_0.00-1.00.mp4").exists()


def failing_on_a(error):
    def fail(video):
        if video.stem == "a":
            raise error

    return fail


@pytest.mark.parametrize(
    ("error", "said"),
    [(IndexError("no stream"), "IndexError: no stream"), (MemoryError(), "Out of memory")],
)
def test_an_error_in_one_video_does_not_stop_the_others(error, said, detect, capsys):
    detect.meanwhile = failing_on_a(error)
    with pytest.raises(SystemExit, match=r"above: in/a\.mp4$"):
        detect("-o", "out.json")
    assert list(json.loads(Path("out.json").read_text())["results"]) == ["b"]
    assert f"error: in/a.mp4: {said}" in capsys.readouterr().err


def test_an_error_in_probing_or_previewing_a_file_does_not_stop_the_others(detect, monkeypatch):
    def fail(*_, **__):
        raise IndexError

    Path("in/c.dat").touch()
    monkeypatch.setattr("mgca.data.video_files.holds_video", fail)
    monkeypatch.setattr("mgca.detect.review.page.read_timeline", fail)
    with pytest.raises(SystemExit, match=r"above: in/a\.mp4, in/b\.mp4, in/c\.dat$"):
        detect("-o", "out.html")
    assert Path("out.html").read_text().count('"label": "run"') == 6


def test_ctrl_c_stops_the_batch(detect):
    detect.meanwhile = failing_on_a(KeyboardInterrupt())
    with pytest.raises(SystemExit, match="130"):
        detect("-o", "out.json")
    assert detect.asked == [Path("in/a.mp4")]


@pytest.mark.parametrize(
    ("folder", "places", "names"),
    [
        (".", ["ds/videos"], ["a.b", "a", "day1/cam", "day2/cam", "x.dat"]),
        ("ds/videos/day2", [".."], ["a.b", "a", "day1/cam", "day2/cam", "x.dat"]),
        ("ds/videos/day1", ["cam.mp4", "../day1/cam.mp4"], ["day1/cam"]),
    ],
)
def test_videos_are_named_as_in_their_dataset(folder, places, names, detect, tmp_path, monkeypatch):
    for name in ("a.b.mp4", "a.mp4", "day1/cam.mp4", "day2/cam.mp4", "x.mp4"):
        video = write_video(tmp_path / "ds" / "videos" / name, [0, 1])
    video.rename(video.with_suffix(".dat"))
    (tmp_path / "ds" / "annotations.csv").touch()
    monkeypatch.chdir(folder)
    main(["detect", *places, "--classes", "run", "-o", str(tmp_path / "out.json")])
    assert list(json.loads((tmp_path / "out.json").read_text())["results"]) == names
