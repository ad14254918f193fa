import csv
import os

import numpy as np
import pympi
import pytest
from builders import write_video

from mgca.cli.main import main
from mgca.data.annotations import read_predictions
from mgca.data.findings import Findings
from mgca.detect.api import ActionFinder, Answer, Detection
from mgca.detect.writers import SUFFIXES, write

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
        return write(tmp_path / "out" / name, {"a/é": Answer(video, 10, DETECTIONS)}, several, cut=0.4, top=0)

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


def test_elan_s_format_reads_back_with_no_overlap_in_a_tier(written):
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
        return Answer(video, 10, [*DETECTIONS, Detection(1, 2, "a, b", 1e-5)])

    def run(*options):
        main(["detect", "in", "--classes", "names.txt", "--min-score", "0", *options])

    run.asked = []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(ActionFinder, "ask", ask)
    monkeypatch.setattr(ActionFinder, "_vocabulary", lambda *_: None)
    (tmp_path / "names.txt").write_text("run")
    (tmp_path / "in").mkdir()
    for name in ("a.mp4", "b.mp4"):
        (tmp_path / "in" / name).touch()
    return run


def test_a_folder_s_other_files_are_named(detect, tmp_path, capsys):
    (tmp_path / "in" / "disc.IFO").touch()
    detect()
    assert "passed over, as they are no videos: disc.IFO" in capsys.readouterr().err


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
def test_labels_are_replaced_only_by_force(name, labels, detect, tmp_path):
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
def test_detections_that_a_person_saved_in_elan_are_labels(edit, detect):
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
