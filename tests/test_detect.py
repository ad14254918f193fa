"""`mgca detect` and `mgca.load`, with real CLIP, on a rendered video."""

import json
import shutil
import subprocess
import sys

import av
import numpy as np
import pytest
import torch
from builders import ROOT, params, small_model

import mgca
from mgca.cli.main import main
from mgca.config.sources import ClipEncoder, FeatureFiles, XClipEncoder
from mgca.data.demo import Appearance, Rendering, Script
from mgca.detect.model_file import Card, ModelFile
from mgca.errors import InputError
from mgca.features import encoding
from mgca.features.prompts import DEFAULT_TEMPLATES
from mgca.io.video import frames_at
from mgca.model.files import numpy_weights
from mgca.model.mgca_net import MGCANet
from mgca.run.job import Worker


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    """12 seconds, with a cyclist from 2 to 6 and a dog from 8 to 11."""
    folder = tmp_path_factory.mktemp("videos")
    script = Script(
        "", "", 96, [Appearance("🚴", 16, 48, "cycling"), Appearance("🐕", 64, 88, None)], ["🌳"], 0
    )
    Rendering(script).make(folder / "my ride.mp4", Worker())
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MGCA_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield folder / "my ride.mp4"


def test_clip_alone_finds_what_is_there_and_nothing_else(video, monkeypatch):
    finder = mgca.load()
    found = finder.detect(video, ["cycling", "ironing"])
    assert list(found.columns) == ["start", "end", "label", "score"]
    assert list(found.label) == ["cycling"]
    np.testing.assert_allclose(found[["start", "end"]], [[2, 6]], atol=0.8)

    monkeypatch.setattr(encoding, "read_frames", None)  # a new question decodes nothing
    assert finder.detect(video, "archery").empty
    monkeypatch.setattr("mgca.detect.cache.load_encoder", None)  # and an old one needs no encoder
    assert mgca.load().detect(video, ["cycling", "ironing"]).equals(found)


def test_clip_alone_uses_the_pipeline_templates():
    assert params().declared.templates == DEFAULT_TEMPLATES


def test_an_unrelated_name_barely_changes_the_other_detections(video):
    finder, others = (
        mgca.load(),
        ["ironing", "playing chess", "a person opens the fridge, and takes something out"],
    )
    alone, together = finder.detect(video, "cycling"), finder.detect(video, [*others, "cycling"])
    assert list(together.label) == ["cycling"]
    columns = ["start", "end", "score"]
    np.testing.assert_allclose(together[columns], alone[columns], atol=0.01)


def test_when_nothing_passes_the_best_guesses_are_printed_and_not_written(video, tmp_path, capsys):
    main(["detect", str(video), "--classes", "archery", "-o", str(tmp_path / "out.json")])
    assert capsys.readouterr().out.count("below the threshold") in (1, 2, 3)
    assert json.loads((tmp_path / "out.json").read_text())["results"] == {"my ride": []}


def write_pictures(path, pictures):
    """Write a video at four frames per second."""
    with av.open(str(path), "w") as file:
        stream = file.add_stream("libx264", 4, height=pictures[0].shape[0], width=pictures[0].shape[1])
        for picture in [*(av.VideoFrame.from_ndarray(one, "rgb24") for one in pictures), None]:
            file.mux(stream.encode(picture))
    return path


@pytest.fixture(scope="module")
def squares(video):
    """Return three seconds of the cyclist as square pictures, and a grey picture."""
    pictures = [
        np.array(one.resize((224, 224))) for one in frames_at(video, np.arange(2.5, 5.5, 0.25).tolist())
    ]
    return pictures, np.full_like(pictures[0], 128)


def test_an_action_at_one_end_of_a_wide_frame_keeps_most_of_its_score(squares, tmp_path):
    action, grey = squares
    pictures = [grey] * 8 + action + [grey] * 8
    wide = [np.hstack([one, grey, grey]) for one in pictures]
    alone, aside = (
        mgca.load().detect(write_pictures(tmp_path / name, shown), "cycling")
        for name, shown in (("square.mp4", pictures), ("wide.mp4", wide))
    )
    np.testing.assert_allclose(aside[["start", "end"]], [[2, 5]], atol=0.5)
    assert aside.score[0] > alone.score[0] / 2


def test_two_instances_with_a_short_gap_stay_two(squares, tmp_path):
    action, grey = squares
    found = mgca.load().detect(
        write_pictures(tmp_path / "two.mp4", [grey] * 8 + action + [grey] * 4 + action), "cycling"
    )
    np.testing.assert_allclose(found[["start", "end"]], [[2, 5], [6, 9]], atol=0.5)


def test_on_real_video_the_right_one_of_two_similar_names_scores_higher(real_data, video):
    path = next((real_data / "falls" / "videos").glob("Coffee_room_01_video_02.*"))  # walking until 4.3 s
    found = mgca.load().detect(path, ["standing", "walking"], min_score=0, top=0)
    best = found[found.start < 3].groupby("label").score.max()
    assert best["walking"] > best["standing"]


def test_a_bad_file_sets_the_exit_status_and_stops_nothing(video, tmp_path, capsys):
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "broken.mp4").write_text("no video")
    (tmp_path / "in" / "camera.MTS").write_text("another container")
    shutil.copy(video, tmp_path / "in" / "z.MP4")
    (tmp_path / "names.txt").write_bytes(b"\xef\xbb\xbfcycling\r\n\r\nCycling\xe2\x80\x8b \r\n")
    options = ["--classes", str(tmp_path / "names.txt"), "ironing", "-o", str(tmp_path / "out.json")]
    with pytest.raises(SystemExit, match=r"broken\.mp4, .*camera\.MTS, .*gone\.mp4$"):
        main(["detect", str(tmp_path / "in"), str(tmp_path / "gone.mp4"), *options])
    [(name, [found])] = json.loads((tmp_path / "out.json").read_text())["results"].items()
    assert (name, found["label"]) == ("z", "cycling")
    assert f"{found['segment'][0]:8.2f} {found['segment'][1]:8.2f}  cycling" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-o", "out.xlsx"], "the suffix chooses the format"),
        (["--model", "params.yaml"], "params.yaml is damaged, or is not an mgca file"),
        (["--model", "gone.safetensors"], "gone.safetensors cannot be read"),
        (["--classes", "a\x00b"], "control character"),
        (["--classes", "run,jump"], "looks like several names"),
        (["--classes", "run, jump"], "looks like several names"),
        (["--classes", "names.csv"], "names.csv is a file, not a name"),
        (["--classes", "run", "second.mp4"], "second.mp4 is a file, not a name"),
        (["--features", "."], "computes its own features"),
    ],
)
def test_bad_options_are_refused(options, message, video, monkeypatch):
    monkeypatch.chdir(ROOT)
    with pytest.raises(SystemExit, match=message):
        main(["detect", str(video), "--classes", "cycling", *options])


def model_file(path, **changes):
    """Save an untrained model for I3D-like features of width 6, at two steps per second."""
    torch.manual_seed(0)
    network, shipped = small_model(predictor=False).network, params()
    card = Card(
        dataset="toy",
        classes=("Run",),
        descriptions={},
        network=network,
        inputs=6,
        clip=shipped.features.clip.model_copy(update={"fps": 4}),
        video=FeatureFiles(path="i3d", encoder="I3D", clock="own", window=4, stride=4),
        motion=None,
        templates=shipped.declared.templates,
        decoding=shipped.decoding,
        open_decoding=shipped.decoding.for_open_set(),
    )
    ModelFile(card.model_copy(update=changes), numpy_weights(MGCANet(network, 6, ["Run"])), {}).save(path)
    return path


def test_a_model_of_precomputed_features_requires_and_reads_them(video, tmp_path):
    finder = mgca.load(model_file(tmp_path / "model.safetensors"))
    with pytest.raises(InputError, match=r"reads I3D \(each video's own fps, window 4, stride 4\) features"):
        finder.detect(video, ["run"])
    values = np.random.default_rng(0).normal(size=(24, 6))
    np.save(tmp_path / "my ride.npy", values)
    found = finder.detect(video, ["run"], min_score=0, features=tmp_path)
    assert set(found.label) == {"run"}
    assert found.equals(finder.detect(video, ["run"], min_score=0, features=tmp_path / "my ride.npy"))
    for wrong, message in ((values[:8], "the video lasts 12.0 s"), (values[:, :5], "have width 5")):
        np.save(tmp_path / "my ride.npy", wrong)
        with pytest.raises(InputError, match=message):
            finder.detect(video, ["run"], features=tmp_path)


def test_two_videos_of_one_name_never_share_features(video, tmp_path):
    model, other = model_file(tmp_path / "model.safetensors"), shutil.copy(video, tmp_path)
    with pytest.raises(SystemExit, match="2 videos are named my ride"):
        main(["detect", str(video), other, "--classes", "run", f"--model={model}", f"--features={tmp_path}"])


@pytest.mark.parametrize(
    "changes",
    [
        {"clip": ClipEncoder(model="hf-hub:someone/something", pretrained=None, fps=1)},
        {"clip": ClipEncoder(model="ViT-B-32", pretrained="some/weights.pt", fps=1)},
        {"video": XClipEncoder(model="someone/xclip", fps=1, window=8, stride=1)},
    ],
)
def test_a_model_file_cannot_load_unknown_weights_without_trust(changes, tmp_path):
    with pytest.raises(InputError, match=r"would load .*some"):
        mgca.load(model_file(tmp_path / "model.safetensors", **changes))


@pytest.mark.parametrize(
    "arguments",
    [
        {"classes": ["run", float("nan")]},
        {"classes": []},
        {"classes": map(str, range(5001))},
        {"classes": "run", "top": -1},
    ],
)
def test_bad_arguments_in_python_raise_input_error(arguments, video):
    with pytest.raises(InputError):
        mgca.load().detect(video, **arguments)


def test_importing_and_asking_for_help_load_nothing_heavy():
    code = "import sys, mgca, mgca.cli.main as m; m._parser().format_help(); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "mgca.cli.main" in loaded
    assert not {"torch", "numpy", "pandas", "pydantic", "av"} & set(loaded)
