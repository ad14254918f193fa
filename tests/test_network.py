import math
import pickle

import pytest
import torch
from builders import SYNTHETIC, paper_model, small_model
from torch import nn

from mgca.errors import InputError
from mgca.model import packing
from mgca.model.actionformer import sinusoids
from mgca.model.attention import Windows, local_attention
from mgca.model.files import load_detector, save_detector
from mgca.model.mgca_net import MGCANet, Projection
from mgca.model.packing import Layout


def scrambled(**overrides):
    """Fresh weights hide faults: residual branches start near zero, and biases at zero."""
    torch.manual_seed(0)
    detector = MGCANet(small_model(**overrides).network, 6, ["a", "b", "c"]).eval().requires_grad_(False)
    for parameter in detector.parameters():
        if parameter.ndim == 1:
            parameter.uniform_(0.2, 1)
    return detector


def outputs_for(detector, videos, which):
    out = detector(videos)
    columns = [out.positions.step, out.distances, out.actionness, out.classes, out.presence]
    return torch.column_stack(columns)[out.positions.video == which]


def dense_attention(query, key, value, allowed):
    scores = torch.einsum("qhd,khd->hqk", query, key) / math.sqrt(query.shape[-1])
    return torch.einsum("hqk,khd->qhd", scores.masked_fill(~allowed, -math.inf).softmax(dim=-1), value)


@pytest.mark.parametrize("longest", [70, 300])
@pytest.mark.parametrize("radius", [0, 1, 9, 40, 200])
def test_local_attention_equals_masked_dense_attention(radius, longest):
    torch.manual_seed(0)
    [level] = Layout.of([1, longest, 5, 33], 1, torch.device("cpu")).levels
    rows = torch.arange(len(level.video))
    streams = torch.randn(3, len(rows), 8, dtype=torch.float64, requires_grad=True)
    allowed = ((rows[:, None] - rows).abs() <= radius) & (level.video[:, None] == level.video)
    local = local_attention(streams, Windows.of(level, 2 * radius + 1, 2, torch.float64))
    dense = dense_attention(*streams.unflatten(2, (2, 4)), allowed).flatten(1)
    torch.testing.assert_close(local, dense)
    gradients = (torch.autograd.grad(out.square().sum(), streams) for out in (local, dense))
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("length", [1, 5, 2305, 13825])
@pytest.mark.parametrize("extras", [{}, {"position_encoding": True, "global_last_level": True}])
def test_output_is_the_same_alone_padded_or_batched(length, extras, monkeypatch):
    detector, video = scrambled(levels=6, window=19, **extras), torch.randn(length, 6)
    alone = outputs_for(detector, [video], 0)
    assert len(alone) == sum(math.ceil(length / 2**level) for level in range(6))

    batched = outputs_for(detector, [100 * torch.randn(77, 6), video, 100 * torch.randn(2400, 6)], 1)
    torch.testing.assert_close(batched, alone, atol=1e-4, rtol=1e-4)

    monkeypatch.setattr(packing, "ROW_MULTIPLE", 1024)
    torch.testing.assert_close(outputs_for(detector, [video], 0), alone, atol=1e-4, rtol=1e-4)


def test_the_zero_shot_model_is_the_size_of_the_authors():
    network = paper_model(classifier=False, predictor=False).network
    with torch.device("meta"):
        parts = nn.ModuleList([MGCANet(network, 2048, ["a"]), Projection(512)])
    assert round(sum(parameter.numel() for parameter in parts.parameters()) / 1e6, 1) == 29.5


def test_focal_outputs_start_at_their_prior():
    detector = MGCANet(small_model().network, 6, ["a", "b"])
    for head in ("actionness", "classifier"):
        bias = detector.state_dict()[f"{head}.out.bias"]
        torch.testing.assert_close(bias.sigmoid(), torch.full_like(bias, 0.01))


def test_position_encoding_by_hand():
    expected = torch.tensor([[0, 1, 0, 1], [math.sin(3), math.cos(3), math.sin(0.03), math.cos(0.03)]]) / 2
    torch.testing.assert_close(sinusoids(torch.tensor([0, 3]), 4), expected)


def test_a_saved_detector_loads_whole(tmp_path):
    detector, video = scrambled(), torch.randn(20, 6)
    save_detector(tmp_path / "model.safetensors", detector, SYNTHETIC, [])
    loaded = load_detector(tmp_path / "model.safetensors", SYNTHETIC, "cpu")
    assert loaded.classes == ("a", "b", "c")
    assert torch.equal(outputs_for(loaded, [video], 0), outputs_for(detector, [video], 0))


def test_a_detector_can_be_sent_to_another_process():
    detector = scrambled()
    torch.testing.assert_close(pickle.loads(pickle.dumps(detector)).state_dict(), detector.state_dict())


def test_a_detector_refuses_features_of_another_kind(tmp_path):
    save_detector(tmp_path / "model.safetensors", scrambled(), SYNTHETIC, [])
    with pytest.raises(InputError, match=r"was trained on synthetic .*, not on I3D"):
        load_detector(tmp_path / "model.safetensors", SYNTHETIC.model_copy(update={"encoder": "I3D"}), "cpu")
