"""CLIP on ONNX Runtime, against open_clip."""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import av
import numpy as np
import open_clip
import pytest
import torch
from builders import write_video
from hypothesis import example, given
from hypothesis import strategies as st

from mgca.data.demo import Appearance, Script, paint_frames
from mgca.features.encoders import clip, onnx_clip
from mgca.features.encoders.clip import clip_images, clip_texts
from mgca.features.encoders.graph import Graph, Quantized
from mgca.features.encoders.tokens import clip_tokens
from mgca.features.encoders.torch_clip import TorchImages, TorchTexts, load_open_clip
from mgca.features.encoding import VideoTask, encode_videos
from mgca.features.prompts import DEFAULT_TEMPLATES, Prompts
from mgca.features.text import unit
from mgca.features.vocabulary import DEFAULT_CLIP, encode_unless_shipped
from mgca.io.storage import read_metadata
from mgca.io.video import frames_at

THEIR_TOKENS = open_clip.get_tokenizer("ViT-B-32")
SENTENCES = ["Run.", "A video of a person doing the long jump.", "Sit.", "a café, 12 dogs & it's raining 🌧"]


def with_keys(**keys):
    return DEFAULT_CLIP.model_copy(update=keys)


def pictures():
    script = Script("", "", 30, [Appearance("🚴", 5, 25, "cycling")], ["🌳", "🏠"], 0)
    sizes = [(256, 224), (321, 240), (100, 179), (224, 224)]
    return [one.resize(size) for one, size in zip(list(paint_frames(script))[::8], sizes, strict=True)]


def encoded(encoder):
    return encoder.encode(np.stack([encoder.prepare(one) for one in pictures()])[:, None])


@torch.inference_mode()
def by_open_clip(settings):
    model, prepare = load_open_clip(settings.model, settings.pretrained, "cpu")
    return unit(model.encode_image(torch.stack(list(map(prepare, pictures())))).numpy())


@given(st.text(st.characters(max_codepoint=0x4FF) | st.sampled_from("  '&;st跑步🚴"), max_size=25))
@example("It's  THE &amp;amp; dog’s 100m\trun!!")  # noqa: RUF001
def test_tokens_match_open_clip(text):
    [ours] = clip_tokens([text])
    assert ours + [0] * (77 - len(ours)) == THEIR_TOKENS([text])[0].tolist()


def test_unpadded_text_features_match_open_clip():
    with torch.inference_mode():
        model = load_open_clip(DEFAULT_CLIP.model, DEFAULT_CLIP.pretrained, "cpu")[0]
        theirs = unit(model.encode_text(THEIR_TOKENS(SENTENCES)).numpy())
    for encoder in (clip_texts(DEFAULT_CLIP, "cpu"), TorchTexts(DEFAULT_CLIP, "cpu")):
        np.testing.assert_allclose(encoder.encode_texts(SENTENCES), theirs, atol=1e-5)


def test_float32_image_features_match_open_clip():
    encoder = clip_images(with_keys(precision="float32"), "cpu")
    assert encoder.arithmetic == "float32"
    np.testing.assert_allclose(encoded(encoder), by_open_clip(DEFAULT_CLIP), atol=1e-4)


@pytest.mark.parametrize("model", [DEFAULT_CLIP.model, pytest.param("ViT-B-16", marks=pytest.mark.slow)])
def test_eight_bits_are_close_and_a_picture_does_not_depend_on_its_batch(model, request):
    if model != DEFAULT_CLIP.model:
        request.getfixturevalue("real_data")  # which stands for leave to download more
    encoder = clip_images(settings := with_keys(model=model, precision="int8"), "cpu")
    ours = encoded(encoder)
    assert encoder.arithmetic == "int8"
    least = {127: 0.997, 64: 0.993}[onnx_clip.max_int8_weight()]
    assert least < (ours * by_open_clip(settings)).sum(axis=1).min() < 0.99999
    np.testing.assert_allclose(
        encoder.encode(encoder.prepare(pictures()[2])[None, None])[0], ours[2], atol=1e-6
    )


def test_eight_bit_products_never_saturate_on_this_processor(tmp_path):
    graph = Graph(np.uint8, [None, 64], onnx_clip.max_int8_weight())
    graph.save(
        graph.linear(Quantized("input", 0, 1.0), np.ones((64, 1)) * [1, -1], np.zeros(2)), tmp_path / "g"
    )
    sums = onnx_clip._Session(tmp_path / "g")(np.full((16, 64), 255, np.uint8))
    np.testing.assert_allclose(sums, [[64 * 255, -64 * 255]] * 16, rtol=1e-5)


def test_other_weights_get_eight_bits_only_when_asked(monkeypatch):
    monkeypatch.setattr(clip, "OnnxImages", lambda settings, int8: int8)
    monkeypatch.setattr("mgca.features.encoders.torch_clip.has_native_bf16", lambda _: False)
    chosen = [
        {},
        {"model": "ViT-B-16"},
        {"pretrained": "laion2b_e16"},
        {"model": "ViT-B-16", "precision": "int8"},
    ]
    assert [clip_images(with_keys(**keys), "cpu") for keys in chosen] == [True, False, False, True]


def test_the_shipped_text_features_match_the_encoder():
    """If this fails, call `mgca.features.vocabulary.write_fixed_texts`."""
    sentences = Prompts.of({}, DEFAULT_TEMPLATES, {}).unique
    shipped = encode_unless_shipped(DEFAULT_CLIP, sentences, None)
    np.testing.assert_allclose(
        shipped[::50], clip_texts(DEFAULT_CLIP, "cpu").encode_texts(sentences[::50]), atol=5e-4
    )
    other = encode_unless_shipped(with_keys(model="ViT-B-16"), sentences, lambda own: np.ones((len(own), 1)))
    assert (other == 1).all()


def test_telemetry_is_also_turned_off_where_the_variable_does_nothing(monkeypatch):
    calls = []
    monkeypatch.setattr(onnx_clip.import_runtime(), "disable_telemetry_events", lambda: calls.append("off"))
    onnx_clip.import_runtime()
    assert calls == ["off"]


@pytest.fixture
def hub():
    """A local stand-in for the model hub, which records its requests."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

        do_HEAD = do_GET

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}"}, asked
        server.shutdown()


def test_once_cached_detect_needs_no_torch_and_no_network_and_records_its_arithmetic(hub, tmp_path):
    arithmetic, _ = clip_images(DEFAULT_CLIP, "cpu").arithmetic, clip_texts(DEFAULT_CLIP, "cpu")
    video = write_video(tmp_path / "a.mp4", np.arange(10) / 10)
    program = (
        "import json, os, sys; from mgca.cli.main import main; "
        f"main(['detect', {str(video)!r}, '--classes', 'rowing', '--device', 'cpu']); "
        "print(json.dumps([sorted(sys.modules), os.environ['ORT_DISABLE_TELEMETRY']]))"
    )
    variables = os.environ | hub[0] | {"MGCA_CACHE": str(tmp_path)}
    variables.pop("ORT_DISABLE_TELEMETRY")
    done = subprocess.run([sys.executable, "-c", program], env=variables, capture_output=True, check=True)
    modules, is_quiet = json.loads(done.stdout.splitlines()[-1])
    assert not {"torch", "open_clip", "onnx", "pandas"} & set(modules)
    assert (hub[1], is_quiet) == ([], "1")
    stored = map(read_metadata, tmp_path.glob("*.safetensors"))
    assert {one["arithmetic"] for one in stored if one["kind"] == "features"} == {arithmetic, None}


@pytest.mark.slow
def test_open_clip_does_not_ask_the_hub_about_weights_that_it_has(hub):
    load_open_clip(DEFAULT_CLIP.model, "openai", "cpu")
    program = "from mgca.features.encoders.torch_clip import *; load_open_clip('ViT-B-32', 'openai', 'cpu')"
    subprocess.run([sys.executable, "-c", program], env=os.environ | hub[0], check=True)
    assert hub[1] == []


@pytest.mark.parametrize(("size", "kept"), [((320, 240), (320, 240)), ((1280, 720), (398, 224))])
def test_only_a_large_frame_is_shrunk_during_colour_conversion(size, kept, tmp_path):
    with av.open(str(tmp_path / "a.mp4"), "w") as file:
        stream = file.add_stream("libx264", 10, width=size[0], height=size[1])
        file.mux([*stream.encode(av.VideoFrame.from_image(pictures()[1].resize(size))), *stream.encode()])
    [ours] = frames_at(tmp_path / "a.mp4", [0], 224)
    with av.open(str(tmp_path / "a.mp4")) as file:
        plain = next(file.decode(video=0)).to_image().resize(kept)
    assert ours.size == kept
    assert np.abs(np.int16(ours) - np.int16(plain)).mean() <= (0 if size == kept else 2)


def test_a_graph_is_rewritten_if_damaged_and_kept_in_our_cache_if_the_hub_cache_is_read_only(
    tmp_path, monkeypatch
):
    def converted():
        assert onnx_clip._load_graph("write_sum_graph")(np.ones((1, 64), np.uint8))[0, 0] == pytest.approx(64)
        return [path.relative_to(tmp_path).parts[:-1] for path in sorted(tmp_path.rglob("*.onnx"))]

    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", tmp_path / "hub")
    monkeypatch.setenv("MGCA_CACHE", str(tmp_path / "own"))
    with monkeypatch.context() as patch:
        patch.setattr(os, "access", lambda *_: False)
        assert converted() == [("own", "encoders")]
    assert converted() == [("hub", "mgca"), ("own", "encoders")]
    next(tmp_path.glob("hub/mgca/*.onnx")).write_bytes(b"damaged")
    assert len(converted()) == 2


@pytest.mark.cuda
def test_gpu_features_are_close_to_cpu_features(tmp_path):
    task = VideoTask(write_video(tmp_path / "a.mp4", np.arange(20) / 10), 2, {DEFAULT_CLIP: None})
    gpu, cpu = (
        next(encode_videos([task], {DEFAULT_CLIP: clip_images(settings, device)}))[2].astype("f4")
        for settings, device in ((DEFAULT_CLIP, "cuda:0"), (with_keys(precision="float32"), "cpu"))
    )
    assert (gpu * cpu).sum(axis=2).min() > 0.995
    texts = [clip_texts(DEFAULT_CLIP, device).encode_texts(SENTENCES) for device in ("cuda:0", "cpu")]
    np.testing.assert_allclose(*texts, atol=1e-3)


def test_the_torch_encoder_avoids_cudnn_attention_and_gives_the_same_features():
    encoder, seen = TorchImages(DEFAULT_CLIP, "cpu"), []
    hook = encoder._model.visual.register_forward_pre_hook(
        lambda *_: seen.append(torch.backends.cuda.cudnn_sdp_enabled())
    )
    rows = encoder.encode(torch.stack([encoder.prepare(one) for one in pictures()])[:, None])
    hook.remove()
    assert seen == [False]
    assert (rows * by_open_clip(DEFAULT_CLIP)).sum(axis=1).min() > 0.997
