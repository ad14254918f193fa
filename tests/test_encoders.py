"""The real pretrained encoders."""

import csv
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from builders import params
from test_feature_files import Trap
from transformers import AutoProcessor, XCLIPModel

from mgca.config.sources import ClipEncoder
from mgca.data.names import as_words
from mgca.errors import InputError
from mgca.features.clip import Clip
from mgca.features.encoding import Order, encode_videos
from mgca.features.text import unit
from mgca.features.video import frames_at
from mgca.features.xclip import XClip


def test_text_features_equal_the_authors_even_without_quickgelu_in_the_name(real_data):
    theirs = np.load(real_data / "thumos14" / "clip_text_features.npz")
    clip = Clip(ClipEncoder(model="ViT-B-16", pretrained="openai", fps=1), "cpu")
    ours = clip.encode_texts([f"The action of {name.lower()}." for name in theirs])
    assert (ours * unit(np.concatenate(list(theirs.values())).astype("f4"))).sum(axis=1).min() > 0.999


def test_a_text_that_would_be_cut_short_is_refused():
    clip = Clip(params().features.clip, "cpu")
    assert clip.encode_texts(["run " * 75]).shape == (1, 512)
    with pytest.raises(InputError, match="too long for the text encoder, which reads 77 tokens"):
        clip.encode_texts(["walk", "run " * 76])


def test_weights_cannot_run_code(tmp_path):
    torch.save(Trap(tmp_path / "sprung"), tmp_path / "weights.pt")
    with pytest.raises(InputError, match=r"weights\.pt are damaged, or hold more than tensors"):
        Clip(ClipEncoder(model="ViT-S-32", pretrained=str(tmp_path / "weights.pt"), fps=1), "cpu")
    assert not (tmp_path / "sprung").exists()


def test_weights_that_cannot_be_downloaded_get_a_message(tmp_path):
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path), "MGCA_CACHE": str(tmp_path)}
    command = [Path(sys.executable).with_name("mgca"), "detect", "any.mp4", "--classes", "run"]
    done = subprocess.run(command, env=os.environ | offline, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert done.stderr.startswith("error: CLIP ViT-B-32-quickgelu/openai cannot be loaded")
    assert "huggingface.co can be reached" in done.stderr
    assert "Traceback" not in done.stderr


def test_an_unknown_model_is_refused():
    with pytest.raises(InputError, match="CLIP ViT-Z-1/openai cannot be loaded"):
        Clip(ClipEncoder(model="ViT-Z-1", pretrained="openai", fps=1), "cpu")


def test_xclip_on_real_footage_equals_the_library_s_own_pipeline(real_data):
    with (real_data / "footage" / "annotations.csv").open() as file:
        row = next(csv.DictReader(file))
    [path] = (real_data / "footage" / "videos").glob(f"{row['video']}.*")
    settings = params().features.xclip
    [(_, _, ours)] = encode_videos([Order(path, 8, {settings: None})], {settings: XClip(settings, "cpu")})
    assert ours.shape == (15, 512)

    processor, model = (
        AutoProcessor.from_pretrained(settings.model),
        XCLIPModel.from_pretrained(settings.model),
    )
    frames = [np.array(picture) for picture in frames_at(path, ((np.arange(40, 48) + 0.5) / 8).tolist())]
    inputs = processor(text=[as_words(row["label"])], images=frames, return_tensors="pt")
    with torch.inference_mode():
        theirs = model(**inputs).video_embeds[0].numpy()
    cosines = ours.astype("f4") @ theirs
    assert cosines.argmax() == 10
    assert cosines[10] > 0.995
