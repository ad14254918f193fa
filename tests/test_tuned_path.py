"""The tuned path against the plain one in benchmarks/, on the CPU and on a GPU where there is one."""

import copy

import numpy as np
import pytest
import torch
from builders import rows_of, small_model
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from benchmarks import plain, workloads
from mgca.features.streams import Stream
from mgca.io.clock import Clock
from mgca.model import kernels, packing
from mgca.model.mgca_net import Loss, MGCANet
from mgca.precision import has_native_bf16
from mgca.scoring.average_precision import average_precision
from mgca.training import inference
from mgca.training.batches import Sample, collate
from mgca.training.trainer import Trainer

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]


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


def batch_on(device, longest=64):
    torch.manual_seed(1)
    bounds = {1: [[-0.4, 0.4]], 37: [[3.2, 9.7], [10, 35]], longest: [[50.5, 63.5]], 2: [[0.3, 1.4]]}
    return collate(
        [Sample(torch.randn(n, 6), np.arange(len(b)), np.array(b)) for n, b in bounds.items()], device
    )


def outputs_and_gradients(net, model, batch):
    """The gradients are by the names that the weights have in a file."""
    out = net(batch[0])
    sum(Loss(model.supervision, model.network.levels, 3)(out, batch[1]).values()).backward()
    columns = torch.column_stack(
        [out.positions.step, out.distances, out.actionness, out.classes, out.presence]
    )
    if isinstance(net, plain.PlainNet):
        return columns[out.positions.video >= 0], {name: one.grad for name, one in net.weights.items()}
    holder = copy.deepcopy(net)
    for place, parameter in zip(holder.parameters(), net.parameters(), strict=True):
        place.data = parameter.grad
    return columns[out.positions.video >= 0], dict(holder.state_dict())


def both_paths(device, longest, **overrides):
    model, detector = scrambled(device, **overrides)
    nets, batch = (detector, plain.PlainNet(detector)), batch_on(device, longest)
    return detector, *(outputs_and_gradients(net, model, batch) for net in nets)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("longest", [64, 300])
@pytest.mark.parametrize(
    "overrides", [{}, {"global_last_level": True, "position_encoding": True}, {"width": 136}], ids=str
)
def test_outputs_and_gradients_match_in_float32(overrides, longest, device):
    torch.testing.assert_close(*both_paths(device, longest, **overrides)[1:], atol=2e-5, rtol=1e-3)


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    """The CPU takes the row counts and the operations that a GPU would."""
    row_counts = packing.row_counts
    monkeypatch.setattr(packing, "row_counts", lambda *sizes: row_counts(*sizes[:2], torch.device("cuda")))
    monkeypatch.setattr(kernels, "_LARGE", np.inf)


@pytest.mark.parametrize("longest", [64, 472, 473])
def test_the_path_of_a_gpu_matches_too(longest, as_on_a_gpu):
    torch.testing.assert_close(*both_paths("cpu", longest)[1:], atol=2e-5, rtol=1e-3)


@given(st.lists(st.integers(1, 2304), min_size=1, max_size=40))
def test_a_gpu_s_rows_hold_any_batch(lengths):
    needed = [sum(-(-steps // 2**depth) + 1 for steps in lengths) for depth in range(8)]
    counts = packing.row_counts(needed, len(lengths), torch.device("cuda"))
    assert all(count >= rows for count, rows in zip(counts, needed, strict=True))


def test_a_gpu_meets_few_shapes():
    cuda = torch.device("cuda")
    shapes = {tuple(packing.row_counts([steps + 2] + [0] * 5, 2, cuda)) for steps in range(2, 2 * 2304 + 1)}
    assert len(shapes) == 8


@pytest.mark.parametrize("device", DEVICES)
def test_bfloat16_is_close_to_float32(device):
    if not has_native_bf16(torch.device(device)):
        pytest.skip("this device has no bfloat16")
    detector, (outputs, gradients), (exact, exact_gradients) = both_paths(device, 2000, bf16=True, width=64)
    assert 1e-4 < (outputs - exact).abs().max() < 0.08
    flat = (torch.cat([each[name].flatten() for name in gradients]) for each in (gradients, exact_gradients))
    assert torch.cosine_similarity(*flat, dim=0) > 0.99
    name = "classifier.tower.norms.1.bias"  # a sum over thousands of rows
    assert (gradients[name] - exact_gradients[name]).norm() < 0.05 * exact_gradients[name].norm()
    frozen = detector.frozen()(batch_on(device, 2000)[0])
    torch.testing.assert_close(frozen.actionness[frozen.positions.video >= 0], outputs[:, 3])


def test_the_losses_and_their_gradients_never_read_a_value_back():
    model = small_model()
    detector = MGCANet(model.network, 6, "abc").to("meta")  # has shapes and no values
    videos, instances = batch_on("meta")
    sum(Loss(model.supervision, 3, 3)(detector(videos), instances).values()).backward()
    assert all(parameter.grad.shape == parameter.shape for parameter in detector.parameters())


@pytest.mark.cuda
def test_a_step_never_waits_for_the_gpu():
    model, detector = scrambled("cuda", bf16=True)
    loss, trainer = Loss(model.supervision, 3, 3), Trainer(detector, model.schedule, 10, detector.precision)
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
        found = inference.propose(detector, stream, 1001, 0)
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


def test_a_training_may_follow_inference_on_the_same_shapes():
    detector, video = scrambled("cpu", window=7)[1], torch.randn(333, 6)
    with torch.inference_mode():
        detector([video])
    detector([video]).actionness.sum().backward()
    assert detector.backbone.embedding.convs[0].weight.grad.any()
