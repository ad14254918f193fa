"""`mgca train` and `mgca info`, on videos of coloured flashes and with a toy encoder."""

import json
import re
import shutil
from dataclasses import replace

import av
import numpy as np
import pandas as pd
import pytest
import yaml
from builders import raw_params, segments

import mgca
from mgca.cli.main import main
from mgca.detect.model_file import ModelFile
from mgca.scoring.scorecard import best_threshold, compute_figures, scorecard_notes
from mgca.training import checkpoint, trainer

COLOURS = {"red <b>": (250, 20, 20), "green": (20, 250, 20)}
SMALL = {
    "datasets.custom.features": {
        "image": {"use": "toy_parts.ColourAndText", "fps": 4},
        "video": {"use": "toy_parts.ColourAndText", "fps": 4},
    },
    "datasets.custom.network": {
        "width": 16,
        "heads": 2,
        "levels": 3,
        "window": 5,
        "channel_dropout": 0,
        "bf16": False,
    },
    "datasets.custom.schedule": {"epochs": 20, "batch_size": 4, "learning_rate": 0.01},
}


def write_flashes(path, instances, crf=18, seconds=16):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 4, {"crf": str(crf)}, width=16, height=16, pix_fmt="yuv420p")
        for time in np.arange(4 * seconds) / 4:
            shown = [COLOURS[label] for label, start, end in instances if start <= time < end]
            pixels = np.full((16, 16, 3), [*shown, (90, 90, 120)][0], np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        container.mux(stream.encode())


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Eight training videos and three test videos, of which `copy` is `v0` encoded again."""
    home, rows = tmp_path_factory.mktemp("home"), ["video,subset,label,start,end"]
    (home / "mine/videos").mkdir(parents=True)
    starts = [(1, 8), (9, 2), (3, 12), (12, 5), (5, 10), (7, 1), (2, 5), (10, 13), (13, 8), (6, 13), (1, 8)]
    for number, own in enumerate(starts):
        name, instances = (
            "copy" if number == 10 else f"v{number}",
            [(*pair, pair[1] + 2) for pair in zip(COLOURS, own, strict=True)],
        )
        write_flashes(home / f"mine/videos/{name}.mp4", instances, 40 if name == "copy" else 18)
        rows += [f"{name},{'train' if number < 8 else 'test'},{label},{a},{b}" for label, a, b in instances]
    (home / "mine/annotations.csv").write_text("\n".join(rows))
    (home / "small.yaml").write_text(yaml.safe_dump(raw_params(SMALL)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MGCA_CACHE", str(home / "cache"))
        patch.chdir(home)
        yield home


@pytest.fixture(scope="module")
def model(home):
    return mgca.train("mine", "model.safetensors", "small.yaml", "cpu")


def test_it_learns_and_stores_its_threshold_and_scores_without_the_copied_video(model):
    scorecard = model.card.scorecard
    assert (scorecard.videos, scorecard.instances) == (2, {"green": (8, 2), "red <b>": (8, 2)})
    assert scorecard.trained.mAP > 90
    assert model.min_score == scorecard.trained.cut != scorecard.untrained.cut
    found = model.detect("mine/videos/v8.mp4")
    assert list(found.label) == ["green", "red <b>"]
    np.testing.assert_allclose(found[["start", "end"]], [[8, 10], [13, 15]], atol=0.4)


def test_info_and_the_page_give_the_same_figures_and_names_stay_text(model, home, capsys):
    main(["info", "model.safetensors"])
    printed, page = capsys.readouterr().out, (home / "model.html").read_text()
    assert f"{model.card.scorecard.trained.mAP:.1f}" in printed.split("mAP")[1].split()
    assert "label 10 or more of each: green (8), red <b> (8)" in printed
    assert ("red &lt;b&gt;" in page, "<b>" in page, 'data-link="./mine/videos/v8.mp4"' in page) == (
        True,
        False,
        True,
    )


def test_a_second_training_encodes_only_new_videos_and_resumes_after_an_interruption(
    model, home, capsys, monkeypatch
):
    shutil.copytree("mine", "more")
    write_flashes(home / "more/videos/new.mp4", [])
    with (home / "more/annotations.csv").open("a") as file:
        file.write("\nnew,train,,,")
    steps, step = [], trainer.Trainer.step

    def counted(*arguments):
        steps.append(step(*arguments))
        if len(steps) == 15:
            raise KeyboardInterrupt

    monkeypatch.setattr(checkpoint, "SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(trainer.Trainer, "step", counted)
    command = ["train", "more", "-o", "more.safetensors", "--params", "small.yaml"]
    with pytest.raises(SystemExit):
        main(command)
    assert "features: 1 to encode" in capsys.readouterr().out
    main(command)
    printed = capsys.readouterr()
    assert "copy.mp4: this test video is a copy of the training video more/videos/v0.mp4" in printed.err
    # Batches in the detectors and projections of the two models, and one step of an unfinished epoch.
    assert len(steps) == 20 * (2 + 2 + 3 + 2) + 1


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["train", "mine", "-o", "mine/annotations.csv"], "would replace a file that is not a model"),
        (["train", "mine", "-o", "notes.safetensors"], r"notes\.html would be replaced"),
        (["train", "mine", "-o", "notes.html/new.safetensors"], "cannot be written"),
        (["train", "nowhere", "-o", "new.safetensors"], "nowhere is not a folder"),
        (["train", "mine", "-o", "new", "--params", "small.yaml", "--encoder", "clip"], "--encoder needs"),
        (
            ["detect", "mine/videos/v0.mp4", "--model", "model.safetensors", "--encoder", "clip"],
            "A model keeps",
        ),
        (["info", "small.yaml"], "is damaged, or is not an mgca file"),
        (["detect", "mine/videos/v0.mp4"], "Say what to look for"),
    ],
)
def test_bad_input_is_refused_before_any_work(command, message, home, model):
    (home / "notes.html").write_text("mine")
    with pytest.raises(SystemExit, match=message):
        main(command)


def test_check_and_train_name_a_class_that_is_too_short_for_its_videos(home, capsys):
    shutil.copytree("mine", "quick")
    with (home / "quick/annotations.csv").open("a") as file:
        file.write("\nv0,train,blink,5,5.5")
    for command in (
        ["check", "quick"],
        ["train", "quick", "-o", "quick.safetensors", "--params", "small.yaml"],
    ):
        main(command)
        assert "blink usually lasts 0.50 s, which is under 4 frames at 4 a second" in "".join(
            capsys.readouterr()
        )


def test_one_recording_is_a_dataset(home, capsys):
    instances = [(list(COLOURS)[at % 2], 10 * at + 3 + at % 3, 10 * at + 6 + at % 2) for at in range(30)]
    (home / "one/videos").mkdir(parents=True)
    write_flashes(home / "one/videos/day.mp4", instances, seconds=300)
    rows = [f"day,{label},{start},{end}" for label, start, end in instances]
    (home / "one/annotations.csv").write_text("\n".join(["video,label,start,end", *rows]))
    small = SMALL | {"datasets.custom.schedule": {"epochs": "auto", "batch_size": 2, "learning_rate": 0.01}}
    (home / "auto.yaml").write_text(yaml.safe_dump(raw_params(small)))
    main(["check", "one"])
    card = mgca.train("one", "one.safetensors", "auto.yaml").card.scorecard
    assert "too few training videos" not in capsys.readouterr().err
    assert card.videos == card.stretches
    train, test = map(sum, zip(*card.instances.values(), strict=True))
    assert (train + test, test) == (30, pytest.approx(9, abs=1))
    assert card.trained.mAP > 90
    # The page plays each held-out instance at its time in the recording.
    played = re.findall(
        r'class="true" data-video="\d" data-start="([\d.]+)"', (home / "one.html").read_text()
    )
    assert len(played) > 6
    assert {round(float(start), 6) for start in played} < {start for _, start, _ in instances}


def test_the_scorecard_is_that_of_detect_even_for_a_class_with_no_training_instance(home, capsys):
    shutil.copytree("mine", "unseen")
    with (home / "unseen/annotations.csv").open("a") as file:
        file.write("\nv8,test,blue,0,3\nv9,test,blue,0,3.5")
    model = mgca.train("unseen", "unseen.safetensors", "small.yaml")
    (home / "unseen.csv").write_text(re.sub(r"\ncopy,.*", "", (home / "unseen/annotations.csv").read_text()))
    detect = [
        "detect",
        "mine/videos/v8.mp4",
        "mine/videos/v9.mp4",
        "--model",
        "unseen.safetensors",
        "--trust",
    ]
    main([*detect, "--min-score", "0", "-o", "all.json"])
    capsys.readouterr()
    main(["score", "unseen.csv", "all.json", "--json"])
    figures = model.card.scorecard.trained
    assert json.loads(capsys.readouterr().out)["mAP"] == pytest.approx(figures.mAP, abs=0.01)
    assert model.min_score != 0.5
    # The page gives the best score at each missed instance, and that of each false alarm.
    found = pd.concat(model.detect(f"mine/videos/v{number}.mp4", min_score=1e-9) for number in (8, 9))
    page = (home / "unseen.html").read_text()
    shown = set(re.findall(r"<td>blue</td><td>v\d</td>\s*<td>[^<]*</td><td>([\d.]+)</td>", page)) - {"0.00"}
    assert shown
    assert shown <= {f"{score:.2f}" for score in found[found.label == "blue"].score}


def test_a_model_that_is_worse_than_no_training_says_so(model):
    card = model.card.scorecard
    assert "worse" not in " ".join(scorecard_notes(card))
    swapped = card.model_copy(update={"trained": card.untrained, "untrained": card.trained})
    assert f"worse than no training ({card.untrained.mAP:.1f} mAP against" in scorecard_notes(swapped)[-1]
    perfect = {name: one.model_copy(update={"ap": 100}) for name, one in card.trained.by_class.items()}
    by_class = perfect | {"green": card.trained.by_class["green"].model_copy(update={"ap": 0})}
    one_class = swapped.model_copy(update={"trained": card.trained.model_copy(update={"by_class": by_class})})
    assert "found worse than with no training: green." in scorecard_notes(one_class)[-1]


def test_the_threshold_and_the_figures_by_hand():
    truth = segments((0, 0, 0, 2), (0, 0, 4, 6), (0, 1, 0, 2))
    found = segments(
        (0, 0, 0, 2, 0.9), (0, 0, 8, 9, 0.8), (0, 0, 4, 6, 0.6), (0, 0, 7, 8, 0.4), (0, 1, 5, 6, 0.2)
    )
    assert best_threshold(truth, found) == pytest.approx(
        0.5
    )  # F1 is 2/4, 2/5, 4/6, 4/7 and 4/8 down the list
    assert best_threshold(truth, found[3:]) is None
    figures = compute_figures(np.array([[80.0], [0], [np.nan]]), truth, found, 0.7, "abc")
    assert figures.mAP == 40
    assert [tuple(dict(one).values()) for one in figures.by_class.values()] == [
        (80, 50, 50),
        (0, None, 0),
        (None,) * 3,
    ]


def test_a_new_name_passes_the_model_threshold_exactly_where_it_would_pass_the_default(model, home):
    file = ModelFile.load(home / "model.safetensors")
    replace(file, card=file.card.model_copy(update={"scorecard": None})).save(home / "plain.safetensors")
    plain, own = (
        one.detect("mine/videos/v8.mp4", "blue", 0)
        for one in (mgca.load("plain.safetensors", trust=True), model)
    )
    assert len(plain)
    odds = own.score / (1 - own.score) * (1 - model.min_score) / model.min_score
    np.testing.assert_allclose(odds, plain.score / (1 - plain.score), rtol=1e-4)
