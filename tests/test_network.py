"""The network and its training step, on the CPU and on a GPU where there is one."""

import math

import numpy as np
import pytest
import torch
from builders import SYNTHETIC, paper_model, small_model
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch._dynamo.testing import CompileCounterWithBackend
from torch._subclasses import FakeTensorMode

from mgca.errors import InputError
from mgca.features.streams import Stream
from mgca.io.clock import Clock
from mgca.model import packing
from mgca.model.actionformer import ResidualBranch, TemporalConv, local_attention, sinusoids
from mgca.model.files import load_detector, save_detector
from mgca.model.mgca_net import FOCAL_BIAS, Head, Loss, MGCANet, Projection
from mgca.model.packing import pack, padded_length
from mgca.precision import has_native_bf16
from mgca.training import inference
from mgca.training.batches import Sample, collate
from mgca.training.detector import TrainingStep
from mgca.training.trainer import Trainer

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]
GPU = torch.device("cuda")


def scrambled(**overrides):
    """Fresh weights hide faults: residual branches start near zero, and biases at zero."""
    torch.manual_seed(0)
    detector = MGCANet(small_model(**overrides).network, 6, ["a", "b", "c"]).eval()
    for parameter in detector.parameters():
        if parameter.ndim == 1:
            parameter.data.uniform_(0.2, 1)
    return detector


@torch.no_grad()
def outputs_for(detector, videos, which):
    out = detector(pack(videos, detector.network.levels))
    columns = [out.positions.step, out.distances, out.actionness, out.classes, out.presence]
    return torch.column_stack(columns)[out.positions.video == which]


def training_step(detector):
    return TrainingStep(
        detector, Loss(small_model(initial_positives=8).supervision, 3, 3).to(detector.device)
    )


def training_batch(device="cpu", lengths=(37, 64, 2)):
    torch.manual_seed(1)
    bounds = np.array([[0.1, 0.3], [0.3, 0.9]])
    samples = [Sample(torch.randn(length, 6), np.arange(2), bounds * length) for length in lengths]
    return collate(samples, 3, device)


def losses_and_gradients(step, batch):
    step.zero_grad()
    losses = step(*batch)
    sum(losses.values()).backward()
    return torch.stack(list(losses.values())).cpu(), [weight.grad.cpu() for weight in step.parameters()]


@pytest.mark.parametrize("longest", [1, 70, 300])
@pytest.mark.parametrize("radius", [0, 1, 9, 40, 200])
def test_local_attention_equals_masked_dense_attention(radius, longest):
    torch.manual_seed(0)
    video = pack([torch.zeros(length, 1) for length in (1, longest, 5, 3)], 1).video[:-3]
    steps, is_real = torch.arange(len(video)), video >= 0
    inputs = torch.randn(3, len(steps), 2, 4, dtype=torch.float64, requires_grad=True)
    allowed = ((steps[:, None] - steps).abs() <= radius) & (video[:, None] == video)
    local = local_attention(*inputs, video, radius)[is_real]
    dense = nn.functional.scaled_dot_product_attention(*inputs.transpose(1, 2), allowed).transpose(0, 1)[
        is_real
    ]
    torch.testing.assert_close(local, dense)
    torch.testing.assert_close(*(torch.autograd.grad(out.square().sum(), inputs) for out in (local, dense)))


@pytest.mark.parametrize(
    "options", [{"padding": "same"}, {"stride": 2, "groups": 2}, {"padding": 4, "dilation": 2}]
)
def test_the_temporal_convolution_equals_conv1d(options):
    conv, x = TemporalConv(4, 6, 5, **options), torch.randn(21, 4)
    torch.testing.assert_close(conv(x), nn.Conv1d.forward(conv, x.T).T)


@pytest.mark.parametrize("length", [1, 5, 32, 2305])
@pytest.mark.parametrize("extras", [{}, {"position_encoding": True, "global_last_level": True}])
def test_output_is_the_same_alone_padded_or_batched(length, extras, monkeypatch):
    detector, video = scrambled(levels=6, window=19, **extras), torch.randn(length, 6)
    alone = outputs_for(detector, [video], 0)
    assert len(alone) == sum(math.ceil(length / 2**level) for level in range(6))

    batched = outputs_for(detector, [100 * torch.randn(64, 6), video, 100 * torch.randn(2400, 6)], 1)
    torch.testing.assert_close(batched, alone, atol=1e-4, rtol=1e-4)

    monkeypatch.setattr(packing, "padded_length", lambda steps, _: padded_length(steps, GPU))
    torch.testing.assert_close(outputs_for(detector, [video], 0), alone, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("overrides", [{"levels": 1}, {"levels": 4, "window": 9, "position_encoding": True}])
def test_a_long_video_in_chunks_gives_the_same_proposals(overrides, monkeypatch):
    detector = scrambled(change_gain=2, **overrides).double()
    stream = Stream(np.random.default_rng(0).normal(size=(1001, 3)), Clock(0.5, 1))

    def proposals():
        found = inference.propose(detector, stream, 1001, 0)
        return np.column_stack([found.start, found.end, found.actionness])[np.argsort(found.actionness)]

    whole = proposals()
    monkeypatch.setattr(inference, "CHUNK_STEPS", 256)
    np.testing.assert_allclose(proposals(), whole, atol=1e-10, rtol=0)


def test_drop_path_drops_a_branch_for_whole_videos():
    torch.manual_seed(0)
    video = torch.arange(200).repeat_interleave(3)
    factors = (ResidualBranch(2, 0.25)(torch.ones(600, 2), video) / 1e-4).view(200, 6)
    assert (factors == factors[:, :1]).all()
    assert factors.unique().tolist() == pytest.approx([0, 4 / 3])
    assert factors.mean().item() == pytest.approx(1, abs=0.15)


def test_channel_dropout_drops_other_channels_in_each_video():
    detector, seen = scrambled(channel_dropout=0.5).train(), []
    detector.backbone.embedding.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    batch = pack([torch.ones(3, 6)] * 20, 3)
    detector(batch)
    inputs = seen[0][batch.video >= 0].view(20, 3, 6)
    assert (inputs == inputs[:, :1]).all()
    assert inputs.unique().tolist() == [0, 2]
    assert len(inputs.unique(dim=0)) > 10


@pytest.mark.parametrize("bf16", [False, True])
def test_a_swapped_layer_and_a_deeper_head_train(bf16):
    detector = MGCANet(small_model(bf16=bf16).network, 6, "abc")
    detector.backbone.stem[0].mlp_norm = nn.RMSNorm(16)
    detector.backbone.stem[0].mlp[1] = nn.PReLU()
    detector.classifier = Head(16, 3, FOCAL_BIAS, depth=4)

    step, batch = training_step(detector), training_batch()
    before = [weight.clone() for weight in step.parameters()]
    trainer = Trainer(step, small_model(weight_decay=0, learning_rate=0.01).schedule, 15)
    first = step(*batch)["classifier"].item()
    for _ in range(30):
        trainer.step(sum(step(*batch).values()))
    assert step(*batch)["classifier"].item() < first / 2
    assert not any(torch.equal(old, new) for old, new in zip(before, step.parameters(), strict=True))
    assert [len(head.tower.convs) for head in (detector.classifier, detector.localizer)] == [4, 2]


@pytest.mark.parametrize("device", DEVICES)
def test_bfloat16_is_close_to_float32(device):
    if not has_native_bf16(torch.device(device)):
        pytest.skip("this device has no bfloat16")
    batch = training_batch(device, (37, 2000))  # A bias's gradient is then a sum over thousands of steps.
    steps = [training_step(scrambled(width=64, bf16=bf16).to(device)) for bf16 in (True, False)]
    (losses, gradients), (exact_losses, exact_gradients) = (
        losses_and_gradients(step, batch) for step in steps
    )
    assert not torch.equal(losses, exact_losses)
    torch.testing.assert_close(losses, exact_losses, rtol=0.02, atol=0)
    names = [name for name, _ in steps[0].named_parameters()]
    for name, gradient, exact in zip(names, gradients, exact_gradients, strict=True):
        if "classifier" in name or "embedding" in name or "value.norm" in name:
            assert (gradient - exact).norm() < 0.1 * exact.norm(), name


@pytest.mark.cuda
def test_a_gpu_gives_the_losses_and_gradients_of_the_cpu(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    results = [
        losses_and_gradients(training_step(scrambled().to(device)), training_batch(device))
        for device in ("cpu", "cuda")
    ]
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-3)


@pytest.mark.cuda
def test_a_step_never_waits_for_the_gpu():
    step = training_step(scrambled(bf16=True).cuda().train())
    trainer, before = Trainer(step, small_model().schedule, 10), step.detector.level_scales.clone()
    try:
        for mode in ("default", "error"):
            torch.cuda.set_sync_debug_mode(mode)
            trainer.step(sum(step(*training_batch("cuda")).values()))
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert not torch.equal(step.detector.level_scales, before)


def test_a_step_never_reads_a_value_back():
    with FakeTensorMode():  # These tensors have shapes and no values, so reading one raises an error.
        step = training_step(MGCANet(small_model().network, 6, "abc"))
        sum(step(*training_batch()).values()).backward()
    assert all(weight.grad.shape == weight.shape for weight in step.parameters())


def test_a_step_compiles_whole_and_once_for_batches_of_one_padded_length(monkeypatch):
    monkeypatch.setattr(packing, "padded_length", lambda steps, _: padded_length(steps, GPU))
    eager, step = (training_step(scrambled(position_encoding=True, bf16=True).train()) for _ in range(2))
    backend = CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(step, fullgraph=True, dynamic=False, backend=backend)
    for lengths in [(37, 64, 2), (300, 9), (11,) * 7]:
        torch.testing.assert_close(
            losses_and_gradients(compiled, training_batch(lengths=lengths)),
            losses_and_gradients(eager, training_batch(lengths=lengths)),
        )
    assert backend.frame_count == 1


@given(st.integers(1, 10**6), st.sampled_from(["cpu", "cuda"]))
def test_padding_adds_at_most_half(steps, device):
    assert steps <= padded_length(steps, torch.device(device)) <= max(512, 1.5 * steps)


def test_a_gpu_sees_few_lengths_at_the_size_of_the_paper():
    lengths = {padded_length(steps, GPU) for steps in range(1, 2 * (2304 + 32) + 1)}
    assert sorted(lengths) == [512, 768, 1024, 1536, 2048, 3072, 4096, 6144]


def test_the_zero_shot_model_is_the_size_of_the_authors():
    network = paper_model(classifier=False, predictor=False).network
    with torch.device("meta"):
        parts = nn.ModuleList([MGCANet(network, 2048, ["a"]), Projection(512)])
    assert round(sum(parameter.numel() for parameter in parts.parameters()) / 1e6, 1) == 29.5


def test_focal_outputs_start_at_their_prior():
    detector = MGCANet(small_model().network, 6, ["a", "b"])
    for head in (detector.actionness, detector.classifier):
        torch.testing.assert_close(head.out.bias.sigmoid(), torch.full_like(head.out.bias, 0.01))


def test_position_encoding_by_hand():
    expected = torch.tensor([[0, 1, 0, 1], [math.sin(3), math.cos(3), math.sin(0.03), math.cos(0.03)]]) / 2
    torch.testing.assert_close(sinusoids(torch.tensor([0, 3]), 4), expected)


def test_a_saved_detector_loads_whole(tmp_path):
    detector, video = scrambled(), torch.randn(20, 6)
    save_detector(tmp_path / "model.safetensors", detector, SYNTHETIC, [])
    loaded = load_detector(tmp_path / "model.safetensors", SYNTHETIC, "cpu")
    assert loaded.classes == ("a", "b", "c")
    assert torch.equal(outputs_for(loaded, [video], 0), outputs_for(detector, [video], 0))


def test_a_detector_refuses_features_of_another_kind(tmp_path):
    save_detector(tmp_path / "model.safetensors", scrambled(), SYNTHETIC, [])
    with pytest.raises(InputError, match=r"was trained on synthetic .*, not on I3D"):
        load_detector(tmp_path / "model.safetensors", SYNTHETIC.model_copy(update={"encoder": "I3D"}), "cpu")
