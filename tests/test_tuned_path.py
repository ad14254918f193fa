"""The tuned path against the plain one in benchmarks/, on the CPU and on a GPU where there is one."""

import numpy as np
import pytest
import torch
from builders import rows_of, small_model
from pytest import approx

from benchmarks import plain, workloads
from mgca.features.streams import Stream
from mgca.io.clock import Clock
from mgca.model.mgca_net import Loss, MGCANet
from mgca.precision import has_native_bf16
from mgca.scoring.average_precision import average_precision
from mgca.training import inference
from mgca.training.batches import Sample, collate
from mgca.training.trainer import Trainer

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=needs_gpu)]


@pytest.fixture(autouse=True)
def exact_and_short(monkeypatch):
    monkeypatch.setattr(plain, "PADDED_STEPS", 96)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)


def scrambled(device, **overrides):
    torch.manual_seed(0)
    model = small_model(channel_dropout=0, drop_path=0, **overrides)
    detector = MGCANet(model.network, 6, "abc")
    for parameter in detector.parameters():
        if parameter.ndim == 1:
            parameter.data.uniform_(0.2, 1)
    return model, detector.to(device)


def batch_on(device):
    torch.manual_seed(1)
    bounds = {1: [[-0.4, 0.4]], 37: [[3.2, 9.7], [10, 35]], 64: [[50.5, 63.5]], 2: [[0.3, 1.4]]}
    return collate(
        [Sample(torch.randn(n, 6), np.arange(len(b)), np.array(b)) for n, b in bounds.items()], device
    )


def outputs_and_gradients(forward, model, detector, device):
    videos, instances = batch_on(device)
    out = forward(videos)
    loss = sum(Loss(model.supervision, model.network.levels, 3)(out, instances).values())
    columns = torch.column_stack(
        [out.positions.step, out.distances, out.actionness, out.classes, out.presence]
    )
    return columns[out.positions.video >= 0], torch.autograd.grad(loss, list(detector.parameters()))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    "overrides", [{}, {"global_last_level": True, "position_encoding": True}, {"width": 272}], ids=str
)
def test_outputs_and_gradients_match_in_float32(overrides, device):
    model, detector = scrambled(device, **overrides)
    tuned = outputs_and_gradients(detector, model, detector, device)
    baseline = outputs_and_gradients(lambda videos: plain.forward(detector, videos), model, detector, device)
    torch.testing.assert_close(tuned, baseline, atol=2e-5, rtol=1e-3)


@pytest.mark.parametrize("device", DEVICES)
def test_bfloat16_is_close_to_float32(device):
    if not has_native_bf16(torch.device(device)):
        pytest.skip("this device has no bfloat16")
    model, detector = scrambled(device, bf16=True, width=64)
    outputs, gradients = outputs_and_gradients(detector, model, detector, device)
    exact, exact_gradients = outputs_and_gradients(
        lambda x: plain.forward(detector, x), model, detector, device
    )
    assert 1e-4 < (outputs - exact).abs().max() < 0.05
    flat = (torch.cat([one.flatten() for one in each]) for each in (gradients, exact_gradients))
    assert torch.cosine_similarity(*flat, dim=0) > 0.99
    frozen = detector.frozen()(batch_on(device)[0])
    torch.testing.assert_close(frozen.actionness[frozen.positions.video >= 0], outputs[:, 3])


def test_the_losses_and_their_gradients_never_read_a_value_back():
    model = small_model()
    detector = MGCANet(model.network, 6, "abc").to("meta")  # has shapes and no values
    videos, instances = batch_on("meta")
    sum(Loss(model.supervision, 3, 3)(detector(videos), instances).values()).backward()
    assert all(parameter.grad.shape == parameter.shape for parameter in detector.parameters())


@needs_gpu
def test_a_step_never_waits_for_the_gpu():
    model, detector = scrambled("cuda", bf16=True)
    loss, trainer = Loss(model.supervision, 3, 3), Trainer(detector, model.schedule, 10)
    before = detector.level_scales.clone()
    try:
        for mode in ("default", "error"):
            torch.cuda.set_sync_debug_mode(mode)
            videos, instances = batch_on("cuda")
            trainer.step(sum(loss(detector(videos), instances).values()))
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert not torch.equal(detector.level_scales, before)


@pytest.mark.parametrize(
    "overrides", [{"levels": 1}, {"levels": 4, "window": 9, "position_encoding": True}], ids=str
)
def test_a_long_video_in_stretches_gives_the_same_proposals(overrides, monkeypatch):
    detector = scrambled("cpu", **overrides)[1].double().eval()
    stream = Stream(np.random.default_rng(0).normal(size=(1001, 6)), Clock(0.5, 1))

    def proposals():
        found = inference.propose(detector, stream, 0)
        return np.column_stack([found.start, found.end, found.actionness])[np.argsort(found.actionness)]

    whole = proposals()
    monkeypatch.setattr(inference, "_STRETCH", 256)
    np.testing.assert_allclose(proposals(), whole, atol=1e-10, rtol=0)


@pytest.mark.parametrize("device", DEVICES)
def test_detections_match(device):
    [tuned], [baseline] = (workloads.detection(device, False, path, [90])() for path in (True, False))
    inside = (rows_of(found[(found.start > 0) & (found.end < 12)])[:20] for found in (tuned, baseline))
    np.testing.assert_allclose(*inside, atol=1e-4)
    assert len(tuned) > 20


def test_mean_ap_matches():
    truth, found = workloads.scoring_inputs(2000)
    assert average_precision(truth, found, 5, [0.3, 0.7]).mean() == approx(
        plain.mean_ap(truth, found, [0.3, 0.7])
    )
