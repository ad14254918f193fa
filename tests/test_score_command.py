import json

import pytest
from pytest import approx

from mgca.cli.main import main

TRUTH = "video,label,start,end\nv1,High Jump,0,10\nv1,High Jump,20,30.5\nv2,Golf,5,65\n"
PREDICTIONS = (
    "video,label,start,end,score\nv1,High Jump,0,10,0.9\nv1,High Jump,20,24.2,0.8\nv2,Golf,5,65,0.7\n"
)
EXPECTED = (100 + (100 + 50) / 2) / 2  # the second jump has a tIoU of 0.4


@pytest.fixture
def score(tmp_path, capsys):
    def run(truth=TRUTH, predictions=PREDICTIONS, *options):
        paths = []
        for name, content in (("truth", truth), ("predictions", predictions)):
            paths.append(tmp_path / f"{name}.{'json' if isinstance(content, dict) else 'csv'}")
            paths[-1].write_bytes((json.dumps(content) if isinstance(content, dict) else content).encode())
        main(["score", *map(str, paths), "--tiou", "0.3", "0.5", "--json", *options])
        output, run.notes = capsys.readouterr()
        return json.loads(output)["mAP"]

    return run


@pytest.mark.parametrize(
    "truth",
    [
        TRUTH,
        "\ufeff" + TRUTH.replace("\n", "\r\n"),
        TRUTH.replace(",", ";").replace(".", ","),
        TRUTH.replace(",", "\t"),
        TRUTH.replace(",", ", "),
        TRUTH.upper(),
        TRUTH.replace("v1,High Jump,0", "V1.mp4,High Jump,0"),
        TRUTH.replace("video,", "video,subset,").replace("v1,", "v1,test,").replace("v2,", "v2,Testing,"),
        "My annotations\n\n" + TRUTH.replace("\n", "\n,,,\n"),
        TRUTH.replace("65", "1:05").replace("30.5", "00:00:30.5"),
        TRUTH.replace("High Jump,0", "high  jump ,0") + "v2,Golf,5,65\n",
    ],
)
def test_common_variants_of_a_csv_file_score_the_same(truth, score):
    assert score(truth) == approx(EXPECTED)


@pytest.mark.parametrize(
    ("truth", "message"),
    [
        (
            TRUTH.replace("video,", "video,subset,").replace("v1,", "v1,test,").replace("v2,", "v2,,"),
            "but not v2",
        ),
        ("video;label;start;end\nv1;Golf;10;20\nv1;Golf;1.200;1.260\n", "Write 1200 or 1.2000"),
    ],
)
def test_an_ambiguous_truth_is_refused(truth, message, score):
    with pytest.raises(SystemExit, match=message):
        score(truth)


def test_activitynet_json_scores_its_own_subset(score):
    def listed(*rows):
        return [{"label": label, "segment": [start, end], "score": 1} for label, start, end in rows]

    database = {
        "a": {"subset": "validation", "annotations": listed(("x", 0, 1), ("x", 2, 3))},
        "b": {"subset": "training", "annotations": listed(("x", 0, 1))},
    }
    assert score({"database": database}, {"results": {"a": listed(("x", 0, 1))}}) == approx(50)


def test_a_class_with_no_prediction_scores_zero_unless_left_out(score):
    jumps = PREDICTIONS.replace("v2,Golf,5,65,0.7\n", "")
    assert score(TRUTH, jumps) == approx(75 / 2)
    assert score(TRUTH, jumps, "--classes", "high jump") == approx(75)


@pytest.mark.parametrize(
    ("predictions", "message"),
    [
        (TRUTH, "predictions.csv has no score column"),
        (PREDICTIONS.replace("0.8", "nan"), "predictions.csv, line 3: score is 'nan'"),
        (PREDICTIONS.replace("5,65", "65,5"), "predictions.csv, line 4: end (5) is before start (65)"),
        (PREDICTIONS.replace("5,65", '5,"1,065"'), "could mark decimals or thousands"),
        (PREDICTIONS.replace("v1", "x1").replace("v2", "x2"), "no predicted video is in the truth"),
        ({"database": {}}, "predictions.json is not in ActivityNet's layout"),
    ],
)
def test_bad_input_names_its_cause(predictions, message, score):
    with pytest.raises(SystemExit) as stop:
        score(TRUTH, predictions)
    assert message in stop.value.code


@pytest.mark.parametrize("case", ["thumos_75_0", "thumos_50_3"])
def test_equals_the_actionformer_evaluator_on_real_predictions(case, real_data, capsys):
    folder = real_data / "scoring"
    expected = json.loads((folder / "expected.json").read_text())[case]
    main(["score", str(folder / f"{case}_truth.csv"), str(folder / f"{case}_predictions.csv"), "--json"])
    result = json.loads(capsys.readouterr().out)
    assert result["mAP"] == approx(expected["mAP"], abs=1e-6)
    assert result["AP"] == {name: approx(values, abs=1e-6) for name, values in expected["AP"].items()}


def test_predictions_in_milliseconds_never_score_zero_quietly(tmp_path, capsys):
    truth, found = tmp_path / "truth.csv", tmp_path / "found.csv"
    found.write_text("video,label,start,end,score\na,run,1000,2000,1\na,run,3000,4000,1\n")
    truth.write_text("video,label,start,end\na,run,1,2\n")
    main(["score", str(truth), str(found)])
    assert "not frames or milliseconds" in capsys.readouterr().err
    truth.write_text("video,label,start,end,duration\na,run,1,2,10\n")
    with pytest.raises(SystemExit, match=r"found\.csv: 2 of 2 segments are outside"):
        main(["score", str(truth), str(found)])


def database(*faulty, subset="validation", **fields):
    """Two classes in ActionFormer's layout, and a second video in `subset` with the `faulty` annotations."""
    sound = [
        {"label": "run", "label_id": 1, "segment": [1, 3]},
        {"label": "jump", "label_id": 0, "segment": [5, 8]},
    ]
    return {
        "database": {
            "a": {"subset": "validation", "duration": 10, "annotations": sound},
            "b": {"subset": subset, "duration": 10, "annotations": list(faulty), **fields},
        }
    }


PERFECT = "video,label,start,end,score\na,run,1,3,0.9\na,jump,5,8,0.9\n"
REVERSED = {"label": "run", "segment": [9, 8]}


@pytest.mark.parametrize(
    ("annotation", "note"),
    [
        ({"label": "Ambiguous", "segment": [1, 2]}, "Ambiguous is not a class"),
        (REVERSED, "1 of 3 true segments end before they start, and are left out"),
    ],
)
def test_ambiguous_and_reversed_instances_are_left_out_with_a_note(annotation, note, score):
    assert score(database(annotation), PERFECT) == 100
    assert note in score.notes


def test_a_truth_that_is_mostly_reversed_is_refused(score):
    with pytest.raises(SystemExit, match="3 of 5 true segments end before they start"):
        score(database(*[REVERSED] * 3), PERFECT)


@pytest.mark.parametrize(
    ("faulty", "fields"),
    [
        ([REVERSED] * 3, {}),
        ([{"label": "run", "segment": [1000, 2000]}] * 3, {}),
        ([{"label": "run", "segment": [1]}], {}),
        ([], {"duration": 0}),
    ],
)
def test_a_fault_matters_only_in_the_scored_subset(faulty, fields, score):
    assert score(database(*faulty, subset="training", **fields), PERFECT) == 100
    assert not score.notes
    with pytest.raises(SystemExit, match="video b"):
        score(database(*faulty, **fields), PERFECT)


def test_a_faulty_row_matters_only_in_the_scored_subset(score):
    truth = "video,subset,label,start,end\na,test,run,1,3\na,test,jump,5,8\nb,train,run,soon,2\n"
    assert score(truth, PERFECT) == 100
    with pytest.raises(SystemExit, match="line 4: start is 'soon'"):
        score(truth.replace("train", "test"), PERFECT)
    with pytest.raises(SystemExit, match="the subset of b is test here and train earlier"):
        score(truth + "b,test,run,1,2\n", PERFECT)


@pytest.mark.parametrize("header", ["video-id,t-start,t-end,label,score", "video,start,end,label,score"])
def test_actionformer_predictions_are_matched_by_label_id(header, score):
    predictions = f"{header}\na,1,3,1,0.9\na,5,8,0,0.9\na,5,8,7,0.9\n"
    assert score(database(), predictions) == 100
    with pytest.raises(SystemExit, match="label_id 1 stands for run, swim"):
        score(database({"label": "swim", "label_id": 1, "segment": [1, 2]}), predictions)


def test_numeric_labels_match_names_before_ids(score):
    truth = "video,label,label_id,start,end\na,1,0,1,3\na,0,1,5,8\n"
    assert score(truth, PERFECT.replace("run", "1").replace("jump", "0")) == 100


def runs(videos, score=""):
    """Return a CSV file with one instance in each video, each at a different time."""
    rows = (f"{name},run,{2 * at},{2 * at + 1}{score}\n" for at, name in enumerate(videos.split()))
    return f"video,label,start,end{score and ',score'}\n{''.join(rows)}"


@pytest.mark.parametrize(
    ("true", "predicted"),
    [
        ("day1/cam day2/cam a.b a x.dat", "ds/videos/day1/cam.mp4 ds/videos/day2/cam.mp4 a.b a x"),
        ("day1/a.mp4 x", "a x.dat"),
    ],
)
def test_a_video_matches_with_more_or_fewer_folders_and_any_suffix(true, predicted, score):
    assert score(runs(true), runs(predicted, ",1")) == 100
    assert "predicted videos are read by the truth's names" in score.notes


@pytest.mark.parametrize(
    ("true", "predicted", "message"),
    [
        ("day1/cam day2/cam a", "cam a", "whether cam is day1/cam or day2/cam"),
        ("cam a", "day1/cam day2/cam a", "whether day1/cam is cam"),
    ],
)
def test_a_name_that_fits_several_videos_is_refused(true, predicted, message, score):
    with pytest.raises(SystemExit, match=message):
        score(runs(true), runs(predicted, ",1"))


def test_a_video_that_matches_nothing_is_named_and_counts_as_false(score):
    assert score(runs("a"), runs("a", ",0.5") + "a.b,run,0,1,0.9\n") == 50
    assert "videos with no truth count as false: a.b" in score.notes
