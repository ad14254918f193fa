"""`--examples`, on made-up features of tiny videos."""

import json
import zlib
from itertools import count

import av
import numpy as np
import pytest
import torch
from builders import params, small_model

import mgca
from mgca.cli.main import main
from mgca.detect.cache import FeatureCache
from mgca.detect.examples import read_examples
from mgca.detect.model_file import Card, ModelFile
from mgca.errors import InputError
from mgca.features.streams import Stream
from mgca.features.text import unit
from mgca.io.clock import Clock
from mgca.model.files import numpy_weights
from mgca.model.mgca_net import MGCANet

WIDTH, CLOCK = 32, Clock(0.125, 0.25)
ROOM, RED, BLUE = np.eye(3, WIDTH)


def still(look, seconds):
    return np.tile(look, (4 * seconds, 1))


def ramp(first, last):
    """Two seconds."""
    return np.linspace(first, last, 10)[1:-1]


def in_room(*looks):
    """Four seconds of the room, then each look for two seconds and the room for four."""
    return [still(ROOM, 4), *(part for look in looks for part in (still(look, 2), still(ROOM, 4)))]


@pytest.fixture
def make_video(tmp_path, monkeypatch):
    """Return a function that writes a black video with the given features. Text features are random."""
    features, seeds = {}, count()

    def of_sentences(self, encoder, sentences):
        return (
            np.float32(
                [np.random.default_rng(zlib.crc32(text.encode())).normal(size=WIDTH) for text in sentences]
            )
            * np.float32(0.02)
            + np.eye(WIDTH, dtype=np.float32)[-1]
        )

    def make(name, *parts):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        rows = np.concatenate(parts)
        noise = np.random.default_rng(next(seeds)).normal(0, 0.005, rows.shape)
        no_motion = Stream(np.zeros((len(rows), 3), np.float16), CLOCK)
        features[path] = Stream(unit(rows + noise).astype(np.float32), CLOCK, motion=no_motion)
        with av.open(str(path), "w") as file:
            stream = file.add_stream("libx264", 4, height=16, width=16)
            for _ in rows:
                file.mux(stream.encode(av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8), "rgb24")))
            file.mux(stream.encode(None))
        return path

    monkeypatch.setenv("MGCA_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(FeatureCache, "of_sentences", of_sentences)
    monkeypatch.setattr(
        FeatureCache, "of_video", lambda _, video, facts, made, motion: [features[video]] * len(made)
    )
    return make


def annotate(folder, *rows, header="video,label,start,end"):
    (folder / "annotations.csv").write_text("\n".join([header, *rows, ""]))
    return folder


@pytest.fixture
def shown(make_video, tmp_path):
    """c1 is red and c2 is blue. A second red stretch is not labelled."""
    make_video("shown/videos/a.mp4", *in_room(RED, BLUE, RED))
    return annotate(tmp_path / "shown", "a,c1,4,6", "a,c2,10,12", "reviewed and empty,,,")


@pytest.fixture
def video(make_video):
    return make_video("new.mp4", *in_room(BLUE, RED))


def assert_found(frame, *rows):
    assert list(frame.label) == [row[0] for row in rows]
    np.testing.assert_allclose(frame[["start", "end"]], [row[1:] for row in rows], atol=0.5)


def test_codes_are_found_at_the_default_threshold_and_nothing_where_they_are_absent(shown, video, make_video):
    finder = mgca.load()
    assert_found(finder.detect(video, examples=shown), ("c2", 4, 6), ("c1", 10, 12))
    assert finder.detect(make_video("empty.mp4", still(ROOM, 10)), examples=shown).empty


def test_unlabelled_time_is_not_background(shown):
    found = mgca.load().detect(shown / "videos/a.mp4", "C1", examples=shown)
    assert_found(found, ("C1", 4, 6), ("C1", 16, 18))


def test_two_changes_between_the_same_looks_are_told_apart_by_their_direction(make_video, tmp_path):
    there_and_back = [still(RED, 3), ramp(RED, BLUE), still(BLUE, 3), ramp(BLUE, RED), still(RED, 3)]
    make_video("shown/videos/a.mp4", *there_and_back)
    video = make_video("new.mp4", still(BLUE, 2), *there_and_back[2:], *there_and_back[1:3])
    found = mgca.load().detect(video, top=2, examples=annotate(tmp_path / "shown", "a,1,3,5", "a,2,8,10"))
    assert_found(found, ("2", 5, 7), ("1", 10, 12))


def test_clips_are_named_by_their_folders_with_escapes_decoded(make_video, video, tmp_path):
    make_video("clips/1%2F2/a.mp4", still(RED, 2))
    make_video("clips/loose.mp4", still(BLUE, 2))
    assert_found(mgca.load().detect(video, examples=tmp_path / "clips"), ("1/2", 10, 12))
    assert "loose.mp4 is in no class's subfolder" in read_examples(tmp_path / "clips").warnings[0]


@pytest.mark.parametrize("other", ["test", "validation"])
def test_held_out_rows_are_no_examples_and_need_no_video(shown, other):
    annotate(shown, "a,c1,4,6,train", f"absent,c2,1,2,{other}", header="video,label,start,end,subset")
    assert read_examples(shown).instances == [(shown / "videos/a.mp4", "c1", 4, 6)]


def test_a_description_replaces_a_code(shown):
    (shown / "classes.csv").write_text("label,description\nC1,blushing\nc3,unseen\n")
    assert read_examples(shown).described == {"C1": "blushing", "c2": ""}


def test_a_changed_folder_is_read_again(shown, video):
    finder = mgca.load()
    finder.detect(video, examples=shown)
    assert_found(finder.detect(video, top=1, examples=annotate(shown, "a,c7,10,12")), ("c7", 4, 6))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (["a,c1,4,6,test"], "holds no example"),
        (["a,c1,4,6,train", "a.mp4,c2,10,12,test"], "also listed outside the training subset"),
        (["a,c1,400,600,train"], r"line 2: .*give times in seconds"),
        (["b,c1,4,6,train"], r"line 2: b is not in"),
    ],
)
def test_bad_annotations_are_refused(shown, rows, message):
    with pytest.raises(InputError, match=message):
        read_examples(annotate(shown, *rows, header="video,label,start,end,subset"))


@pytest.mark.parametrize(
    ("clip", "message"),
    [
        ("elsewhere/a.mp4", "is not a folder"),
        ("clips/a.mp4", "holds no example"),
        ("clips/videos/a.mp4", "no annotations.csv"),
        ("clips/test/run/a.mp4", "lies too deep"),
        ("clips/%00/a.mp4", "does not name a class"),
    ],
)
def test_bad_folders_are_refused(make_video, tmp_path, clip, message):
    make_video(clip, still(RED, 1))
    with pytest.raises(InputError, match=message):
        read_examples(tmp_path / "clips")


def test_the_command_mixes_names_with_examples(shown, video, tmp_path, capsys):
    output = tmp_path / "out.json"
    main(["detect", str(video), "--examples", str(shown), "--classes", "rowing", "c2", "-o", str(output)])
    assert "Looking for: rowing; c2 (by example)" in capsys.readouterr().err
    labels = {one["label"] for one in json.loads(output.read_text())["results"]["new"]}
    assert labels - {"rowing"} == {"c2"}


def test_a_model_detects_its_own_classes_and_the_examples_detect_the_rest(shown, video, tmp_path):
    torch.manual_seed(0)
    network, shipped = small_model(predictor=False).network, params()
    card = Card(
        dataset="toy",
        classes=("C2", "run"),
        descriptions={},
        network=network,
        inputs=WIDTH,
        clip=shipped.features.clip,
        video=shipped.features.clip,
        motion=None,
        templates=shipped.declared.templates,
        decoding=shipped.decoding,
        open_decoding=shipped.decoding.for_open_set(),
    )
    ModelFile(card, numpy_weights(MGCANet(network, WIDTH, card.classes)), {}).save(path := tmp_path / "model")
    finder = mgca.load(path)
    assert finder.names(None, finder.examples(shown)) == ["C2", "run", "c1"]
    assert "examples are ignored: C2" in finder.examples(shown).warnings(["C2", "c1"])[0]
    assert finder.ask(video, "c2", examples=shown) == finder.ask(video, "c2")
    found = finder.detect(video, top=0, examples=shown)
    assert_found(found[found.label == "c1"], ("c1", 10, 12))
    with pytest.raises(InputError, match="reads no examples"):
        finder.detect(video, closed_set=True, examples=shown)


def test_no_output_replaces_an_example_file(shown, video, make_video, tmp_path, capsys):
    def refused(folder, *options):
        with pytest.raises(SystemExit) as stop:
            main(["detect", str(video), "--examples", str(folder), *map(str, options)])
        return "is the input" in f"{stop.value} {capsys.readouterr().err}"

    assert refused(shown, "--force", "-o", shown / "annotations.csv")
    clip = make_video("clips/c1/a.mp4", still(RED, 2))
    [one] = mgca.load().detect(video, examples=tmp_path / "clips").itertuples()
    clip.unlink()
    clip = make_video(f"clips/c1/new_{one.start:.2f}-{one.end:.2f}.mp4", still(RED, 2))
    before = clip.read_bytes()
    assert refused(tmp_path / "clips", "--clips", tmp_path / "clips")
    assert clip.read_bytes() == before
