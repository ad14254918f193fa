import math

import pytest
import torch
from builders import small_model
from pytest import approx

from mgca.model.mgca_net import (
    Loss,
    Outputs,
    aps_targets,
    contrastive_loss,
    diou_loss,
    draw_candidates,
    focal_loss,
)
from mgca.model.packing import Positions, pack
from mgca.model.targets import Instances, assign


def instances(*rows):
    """From (video, label, start, end)."""
    video, label, start, end = torch.tensor(rows, dtype=torch.float32).T
    return Instances(video.long(), label.long(), start, end)


def four_levels(*lengths):
    return Positions.of(pack([torch.zeros(length, 1) for length in lengths], 4), 4)


def positives(*rows):
    """{(level, step): (distance to start, distance to end, *labels)} on a pyramid of four levels."""
    positions = four_levels(200)
    targets = assign(positions, instances(*rows), 4, 3)
    return {
        (int(positions.level[row]), int(positions.step[row])): (
            *targets.distances[row].tolist(),
            *targets.classes[row].nonzero().flatten().tolist(),
        )
        for row in targets.positive.nonzero().flatten()
    }


def test_a_short_instance_is_positive_near_its_centre():
    # The centre is 12.5: on level 0, steps 11 and 14 are a whole 1.5 strides away. Step 14 reaches level 1.
    assert positives((0, 1, 10, 15)) == {(0, 12): (2, 3, 1), (0, 13): (3, 2, 1), (1, 14): (2, 0.5, 1)}


def test_a_distance_on_the_border_of_two_levels_belongs_to_both():
    assert positives((0, 0, 8, 16)) == {
        (0, 12): (4, 4, 0),
        (1, 10): (1, 3, 0),
        (1, 12): (2, 2, 0),
        (1, 14): (3, 1, 0),
    }


def test_the_last_level_has_no_upper_limit():
    assert set(positives((0, 0, 0, 192))) == {(3, 88), (3, 96), (3, 104)}


def test_the_shortest_instance_wins_and_equal_segments_share():
    assert positives((0, 0, 9, 15), (0, 1, 10, 15), (0, 2, 10, 15))[0, 12] == (2, 3, 1, 2)


def test_an_instance_marks_its_own_video_alone():
    positions = four_levels(30, 30)
    marked = assign(positions, instances((1, 0, 10, 15)), 4, 3).positive > 0
    assert positions.video[marked].tolist() == [1, 1, 1]


def test_diou_loss_by_hand():
    # [-1, 3] against [-3, 1]: overlap 2, span 6, centres 2 apart.
    loss = diou_loss(torch.tensor([[1.0, 3], [2, 2]]), torch.tensor([[3.0, 1], [2, 2]]))
    assert loss.tolist() == approx([1 - 2 / 6 + (2 / 6) ** 2, 0])


def test_the_focal_loss_equals_torchvision():
    from torchvision.ops import sigmoid_focal_loss

    torch.manual_seed(0)
    logits, labels, mask = (
        (8 * torch.randn(50, 3)).requires_grad_(),
        torch.rand(50, 3),
        torch.rand(50) > 0.3,
    )
    losses = (
        focal_loss(logits, labels, mask, 0.25, 2),
        sigmoid_focal_loss(logits, labels, 0.25, 2)[mask].sum(),
    )
    torch.testing.assert_close(*((loss, torch.autograd.grad(loss, logits)) for loss in losses))


def three_positions():
    """Steps 2, 5 and 20 propose [1, 3], [2, 6] and [19, 21]. A fourth row is padding. Every score is 0.5."""
    positions = Positions(
        torch.tensor([0, 0, 0, -1]), torch.tensor([2.0, 5, 20, 2]), torch.zeros(4, dtype=int)
    )
    distances = torch.tensor([[1.0, 1], [3, 1], [1, 1], [1, 1]])
    return Outputs(positions, distances, torch.zeros(4), torch.zeros(4, 2), torch.zeros(4))


@pytest.mark.parametrize(
    ("kind", "expected"), [("tiou", [0.25, 1]), ("classification", [0.5, 0.5]), ("mean", [0.375, 0.75])]
)
def test_aps_targets_by_hand(kind, expected):
    # Step 2 is inside [0, 8] alone. Step 5 is also inside [2.000001, 6], which it matches better.
    target, inside = aps_targets(three_positions(), instances((0, 0, 0, 8), (0, 1, 2.000001, 6)), kind)
    assert inside.tolist() == [1, 1, 0, 0]
    assert target[:2].tolist() == approx(expected, abs=1e-5)


def test_every_loss_by_hand():
    loss = Loss(small_model(initial_positives=11, diou_weight=2).supervision, levels=1, classes=2)
    losses = loss(three_positions(), instances((0, 1, 0, 4)))
    divisor = 0.9 * 11 + 0.1 * 1
    hit, rest = 0.25 * 0.25 * math.log(2), 0.75 * 0.25 * math.log(2)
    assert {name: float(value) for name, value in losses.items()} == approx(
        {
            "localizer": 2 * 0.5 / divisor,
            "actionness": (hit + 2 * rest) / divisor,
            "classifier": (hit + 5 * rest) / divisor,
            "predictor": 0,  # tIoU 0.5 at the one position inside
        }
    )


def test_label_smoothing_by_hand():
    loss = Loss(small_model(initial_positives=1, label_smoothing=0.3).supervision, levels=1, classes=2)
    smoothed = torch.tensor([0.1, 0.8, 0.1, 0.1, 0.1, 0.1])
    expected = ((0.25 * smoothed + 0.75 * (1 - smoothed)) * 0.5**2 * math.log(2)).sum()
    assert float(loss(three_positions(), instances((0, 1, 0, 4)))["classifier"]) == approx(float(expected))


def test_negatives_are_distinct_and_never_the_true_class():
    torch.manual_seed(0)
    candidates = draw_candidates(torch.full((300,), 2), 6, 3)
    assert (candidates[:, 0] == 2).all()
    assert all(len(set(row)) == 4 for row in candidates.tolist())
    assert set(candidates[:, 1:].flatten().tolist()) == {0, 1, 3, 4, 5}


def test_contrastive_loss_has_no_temperature():
    loss = contrastive_loss(torch.tensor([[0.6, 0.8, 0]]), torch.eye(3), torch.tensor([[1, 0]]))
    assert float(loss) == approx(math.log(1 + math.exp(0.6 - 0.8)))
