"""The real pretrained encoders."""

import csv
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from builders import params
from open_clip import download_pretrained, get_pretrained_cfg
from safetensors.torch import load_file, save_file
from test_feature_files import Trap
from transformers import AutoProcessor, XCLIPModel

from mgca.config.sources import ClipEncoder
from mgca.data.class_names import as_words
from mgca.errors import InputError
from mgca.features.encoders import torch_clip
from mgca.features.encoders.clip import clip_texts
from mgca.features.encoders.torch_clip import _is_from_openai
from mgca.features.encoders.xclip import XClip
from mgca.features.encoding import VideoTask, encode_videos
from mgca.features.text import unit
from mgca.features.vocabulary import named_encoder
from mgca.io.video import frames_at


@pytest.mark.slow
def test_text_features_equal_the_authors_even_without_quickgelu_in_the_name(real_data):
    theirs = np.load(real_data / "thumos14" / "clip_text_features.npz")
    clip = clip_texts(ClipEncoder(model="ViT-B-16", pretrained="openai", fps=1), "cpu")
    ours = clip.encode_texts([f"The action of {name.lower()}." for name in theirs])
    assert (ours * unit(np.concatenate(list(theirs.values())).astype("f4"))).sum(axis=1).min() > 0.999


def test_a_text_that_would_be_truncated_is_refused():
    clip = clip_texts(params().features.clip, "cpu")
    assert clip.encode_texts(["run " * 75]).shape == (1, 512)
    with pytest.raises(InputError, match="too long for the text encoder, which reads 77 tokens"):
        clip.encode_texts(["walk", "run " * 76])


@pytest.mark.slow
def test_siglip2_s_tokenizer_pads_ignores_case_and_refuses_to_truncate(real_data):
    tokenize = torch_clip.load_tokenizer(named_encoder("siglip2").model)
    plain, shouted = tokenize(["a fall", "A FALL."]).tolist()
    assert (plain[2:], shouted) == ([1] + [0] * 61, plain)  # Token 1 ends the text.
    with pytest.raises(InputError, match="reads 64 tokens"):
        torch_clip.require_no_truncation(tokenize, ["run " * 64])


def test_encoding_pictures_needs_no_tokenizer(monkeypatch):
    monkeypatch.setattr(torch_clip, "load_tokenizer", None)
    monkeypatch.setattr("open_clip.get_tokenizer", None)
    encoder = torch_clip.TorchImages(named_encoder("clip"), "cpu")
    assert encoder.encode(torch.zeros(1, 1, 3, 224, 224)).shape == (1, 512)


def test_weights_cannot_run_code(tmp_path):
    torch.save(Trap(tmp_path / "sprung"), tmp_path / "weights.pt")
    with pytest.raises(InputError, match=r"weights\.pt are damaged, or hold more than tensors"):
        clip_texts(ClipEncoder(model="ViT-S-32", pretrained=str(tmp_path / "weights.pt"), fps=1), "cpu")
    assert not (tmp_path / "sprung").exists()


@pytest.mark.slow
def test_weights_that_cannot_be_downloaded_get_a_message(tmp_path):
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path), "MGCA_CACHE": str(tmp_path)}
    command = [Path(sys.executable).with_name("mgca"), "detect", "any.mp4", "--classes", "run"]
    done = subprocess.run(command, env=os.environ | offline, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert "error: CLIP ViT-B-32-quickgelu/openai cannot be loaded" in done.stderr
    assert "huggingface.co can be reached" in done.stderr
    assert "Traceback" not in done.stderr


def test_an_unknown_model_is_refused():
    with pytest.raises(InputError, match="CLIP ViT-Z-1/openai cannot be loaded"):
        clip_texts(ClipEncoder(model="ViT-Z-1", pretrained="openai", fps=1), "cpu")


@pytest.mark.slow
def test_xclip_on_real_footage_equals_the_transformers_pipeline(real_data):
    with (real_data / "footage" / "annotations.csv").open() as file:
        row = next(csv.DictReader(file))
    [path] = (real_data / "footage" / "videos").glob(f"{row['video']}.*")
    settings = params().features.xclip.model_copy(update={"frame": "centre"})
    [(_, _, ours)] = encode_videos([VideoTask(path, 8, {settings: None})], {settings: XClip(settings, "cpu")})
    assert ours.shape == (15, 1, 512)

    processor, model = (
        AutoProcessor.from_pretrained(settings.model),
        XCLIPModel.from_pretrained(settings.model),
    )
    frames = [np.array(picture) for picture in frames_at(path, ((np.arange(40, 48) + 0.5) / 8).tolist())]
    inputs = processor(text=[as_words(row["label"])], images=frames, return_tensors="pt")
    with torch.inference_mode():
        theirs = model(**inputs).video_embeds[0].numpy()
    cosines = ours[:, 0].astype("f4") @ theirs
    assert cosines.argmax() == 10
    assert cosines[10] > 0.995


@pytest.mark.slow
@pytest.mark.parametrize("given", ["ViT-B/32", "a file", "a file in half precision"])
def test_openai_weights_get_quickgelu_however_they_are_given(given, tmp_path):
    model, pretrained = "ViT-B/32", "openai"
    if "file" in given:
        model, pretrained = "ViT-B-32", download_pretrained(get_pretrained_cfg("ViT-B-32", "openai"))
    if "half" in given:
        weights = {name: tensor.half() for name, tensor in load_file(pretrained).items()}
        save_file(weights, pretrained := str(tmp_path / "half.safetensors"))
    right, ours = (
        clip_texts(settings, "cpu").encode_texts(["A video of archery."])[0]
        for settings in (params().features.clip, ClipEncoder(model=model, pretrained=pretrained, fps=1))
    )
    assert right @ ours > 0.9999


def test_other_weights_are_not_mistaken_for_openai_weights():
    weights = {
        "positional_embedding": torch.randn(4, 8),
        "transformer.resblocks.0.mlp.c_fc.weight": torch.randn(4, 4),
    }
    for cast in (torch.Tensor.float, torch.Tensor.half):
        assert not _is_from_openai(
            SimpleNamespace(state_dict=lambda cast=cast: {k: cast(v).float() for k, v in weights.items()})
        )
