import copy

import numpy as np
import pytest
import torch
from builders import SYNTHETIC, params, small_model, synthetic_dataset, synthetic_store, video
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from torch import nn

from mgca.data.dataset import Dataset, Instance
from mgca.data.splits import Split, make_split
from mgca.decoding.paper import project
from mgca.errors import InputError
from mgca.features.streams import Stream
from mgca.io.clock import Clock
from mgca.io.storage import PROJECTION
from mgca.model import mgca_net
from mgca.model.files import load_detector
from mgca.model.mgca_net import MGCANet, Projection
from mgca.run.job import Worker
from mgca.segments import tiou
from mgca.training import batches
from mgca.training.batches import Sample, Samples
from mgca.training.checkpoint import Checkpoint
from mgca.training.detector import DetectorTraining
from mgca.training.inference import propose
from mgca.training.projection import ProjectionTraining
from mgca.training.sizing import resolve_auto
from mgca.training.trainer import Trainer, ema_decay, fit, learning_rate_factor
from mgca.training.training_set import TrainingSet, make_training_set

DATASET = synthetic_dataset()
SPLIT = Split(ratio=50, number=0, base=("a", "c"), novel=("b", "d"))
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return synthetic_store(tmp_path_factory.mktemp("store") / "index.json", DATASET)


def trained_bytes(dataset, store, folder, **overrides):
    """The detector's file and the projection's."""
    model, training_set = small_model(**overrides), make_training_set(dataset, SPLIT, store)
    files = []
    for recipe in (
        DetectorTraining(model, training_set),
        ProjectionTraining(model, training_set, np.eye(8, dtype="f4")[:2]),
    ):
        recipe.make(folder / "out", Worker())
        files.append((folder / "out").read_bytes())
    return files


def edited(labels, **changes):
    def edit(one):
        return Instance(**dict(one) | changes) if one.label in labels else one

    videos = [one.model_copy(update={"instances": tuple(map(edit, one.instances))}) for one in DATASET.videos]
    return DATASET.model_copy(update={"videos": tuple(videos)})


@pytest.mark.parametrize("changes", [{}, {"start": 0.5, "end": 29}, {"label": "d"}])
def test_novel_annotations_change_no_weight(changes, store, tmp_path):
    assert trained_bytes(edited(SPLIT.novel, **changes), store, tmp_path) == trained_bytes(
        DATASET, store, tmp_path
    )


def test_base_annotations_and_the_seed_change_both_models(store, tmp_path):
    plain = trained_bytes(DATASET, store, tmp_path)
    for other in (
        trained_bytes(edited("a", start=0.5), store, tmp_path),
        trained_bytes(DATASET, store, tmp_path, seed=1),
    ):
        assert other[0] != plain[0]
        assert other[1] != plain[1]


def test_reading_videos_as_they_are_used_changes_no_weight(store, tmp_path, monkeypatch):
    in_memory = trained_bytes(DATASET, store, tmp_path)
    monkeypatch.setattr(batches, "CPU_CACHE_BYTES", 2000)
    assert trained_bytes(DATASET, store, tmp_path) == in_memory


@pytest.mark.parametrize(("free", "share", "room"), [(80, 0.1, 2), (30, 0.1, 2), (12, 1, 3)])
def test_a_late_worker_keeps_as_many_features_on_a_gpu_as_the_first(free, share, room, monkeypatch):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (free, 80))
    assert batches.cache_bytes("cuda:0", share) == room


def test_very_short_instances_can_be_left_out(store):
    short = (
        video("train0", "train", 30, ("a", 0, 0.3), ("c", 1, 2)),
        video("train1", "train", 30, ("a", 0, 0.3)),
    )
    samples = Samples(TrainingSet(("a", "c"), list(short), store, (0, 0)), small_model().network, 0.01)
    assert (len(samples), samples[0].labels.tolist()) == (1, [1])


def test_training_sees_only_training_videos_with_a_base_instance(store):
    split = Split(ratio=25, number=0, base=("a",), novel=("b", "c", "d"))
    assert [one.name for one in make_training_set(DATASET, split, store).videos] == [
        "train0",
        "train3",
        "train4",
        "train7",
    ]


@pytest.mark.parametrize("device", DEVICES)
def test_a_detector_learns_where_and_what(device, store, tmp_path):
    everything = Split(ratio=99, number=0, base=DATASET.classes, novel=())
    model = small_model(epochs=60, width=32, channel_dropout=0, change_gain=0)
    DetectorTraining(model, make_training_set(DATASET, everything, store)).make(
        tmp_path / "model", Worker(device)
    )
    detector = load_detector(tmp_path / "model", SYNTHETIC, device)
    right = []
    for one in DATASET.subset("test"):
        found = propose(detector, store.stream(one, "video"), one.duration, 0)
        best = np.argmax(found.base_probability[:, 0] * found.aps)
        label = DATASET.classes[found.base_class[best, 0]]
        overlaps = [
            tiou(found.start[best], found.end[best], i.start, i.end)
            for i in one.instances
            if i.label == label
        ]
        right.append(max(overlaps, default=0) > 0.7)
    assert sum(right) >= 7


@pytest.mark.parametrize("device", DEVICES)
def test_the_projection_learns_and_is_the_same_in_numpy(device, store, tmp_path):
    texts = np.eye(8, dtype="f4")[[4, 5]]  # directions that the features do not have
    ProjectionTraining(small_model(epochs=30), make_training_set(DATASET, SPLIT, store), texts).make(
        tmp_path / "p", Worker(device)
    )
    weights, about = PROJECTION.load(tmp_path / "p")
    assert about["losses"][-1]["contrastive"] < about["losses"][0]["contrastive"] - 0.1
    module, pooled = Projection(8), torch.randn(5, 8)
    module.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})
    np.testing.assert_allclose(project(weights, pooled.numpy()), module(pooled).detach(), atol=1e-6)


def test_there_are_as_many_negatives_as_other_classes(store, tmp_path):
    assert trained_bytes(DATASET, store, tmp_path, n_neg=9) == trained_bytes(
        DATASET, store, tmp_path, n_neg=1
    )


def test_a_single_class_trains_and_leaves_the_projection_as_the_identity(store, tmp_path):
    training_set = make_training_set(
        DATASET, Split(ratio=25, number=0, base=("a",), novel=("b", "c", "d")), store
    )
    DetectorTraining(small_model(epochs=1), training_set).make(tmp_path / "detector", Worker())
    ProjectionTraining(small_model(), training_set, np.eye(1, 8, dtype="f4")).make(tmp_path / "p", Worker())
    np.testing.assert_allclose(project(PROJECTION.load(tmp_path / "p")[0], np.eye(8)), np.eye(8))


def test_warm_up_then_cosine():
    assert [learning_rate_factor(step, 2, 6) for step in range(6)] == approx(
        [0.5, 1, 1, 0.85355, 0.5, 0.14645], abs=1e-5
    )


def test_the_average_warms_up_to_its_limit():
    assert [ema_decay(step, 0.9) for step in (0, 8, 80, 500)] == approx([0.1, 0.5, 0.9, 0.9])


@pytest.mark.parametrize("size", [1e-4, 10])
def test_gradients_are_clipped_and_only_matrices_and_kernels_decay(size):
    model = small_model(weight_decay=5, warmup_epochs=2, epochs=4)
    ours = nn.ModuleList([MGCANet(model.network, 4, ["a"]), nn.Linear(2, 2)])
    ours.unused = nn.Parameter(torch.ones(2, 2))
    theirs = copy.deepcopy(ours)
    matrices = {one.weight for one in theirs.modules() if isinstance(one, nn.Linear | nn.Conv1d)}
    groups = [
        {
            "params": [one for one in theirs.parameters() if (one in matrices) == decays],
            "weight_decay": 5 * decays,
        }
        for decays in (True, False)
    ]
    trainer, optimizer = Trainer(ours, model.schedule, 1), torch.optim.AdamW(groups)

    def loss(module, step):
        return size * sum(
            (one + 3 + step).square().sum() * (-1) ** step for one in list(module.parameters())[1:]
        )

    for step in range(3):
        trainer.step(loss(ours, step))
        optimizer.zero_grad()
        loss(theirs, step).backward()
        nn.utils.clip_grad_norm_(theirs.parameters(), 1)
        for group in optimizer.param_groups:
            group["lr"] = 0.003 * learning_rate_factor(step, 2, 4)
        optimizer.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def fitted(module, compute_losses, schedule, folder):
    rng = np.random.default_rng(0)
    return fit(module, [0], compute_losses, schedule, rng, list, Checkpoint(folder / "none", rng, "cpu"))


def test_the_result_is_the_average_of_the_weights(tmp_path):
    # Adam moves a weight with a constant gradient by the learning rate: to -1, then -2.
    module = nn.ParameterList([torch.zeros(1)])
    schedule = small_model(learning_rate=1, epochs=2, warmup_epochs=1).schedule
    history = fitted(module, lambda _: {"loss": 5 * module[0].sum()}, schedule, tmp_path)
    assert module[0].item() == approx(2 / 11 * (0.9 * -1) + 9 / 11 * -2, abs=1e-5)
    assert [epoch["loss"] for epoch in history] == approx([0, -5], abs=1e-4)


def test_a_loss_that_turns_nan_stops_the_run(tmp_path):
    module = nn.ParameterList([torch.zeros(1)])
    with pytest.raises(InputError, match="not finite in epoch 1"):
        fitted(module, lambda _: {"loss": module[0].sum() / 0}, small_model().schedule, tmp_path)


def test_outputs_that_are_not_finite_are_refused_and_not_scored_as_misses():
    detector = MGCANet(small_model().network, 4, ["a"]).eval()
    with pytest.raises(InputError, match="outputs for huge are not finite"):
        propose(detector, Stream(np.full((20, 4), 3e38, "f4"), Clock(0.5, 1)), 20, 0, "huge")


def test_a_crop_keeps_the_instances_that_are_half_inside():
    one = video("v", "train", 40, ("a", 6, 14), ("b", 5, 14), ("a", 16, 18), ("b", 19, 30))
    stream = Stream(np.arange(40, dtype="f4")[:, None], Clock(0.5, 1))
    cropped = Sample.of(one.instances, stream, "ab").window(10, 10)  # seconds 10 to 20
    assert cropped.features.flatten().tolist() == list(range(10, 20))
    assert cropped.bounds.tolist() == [[-0.5, 3.5], [5.5, 7.5]]
    assert cropped.labels.tolist() == [0, 0]


def test_a_crop_keeps_a_long_instance_that_fills_half_of_it():
    one = video("v", "train", 400, ("a", 15, 300), ("b", 20, 21))
    sample = Sample.of(one.instances, Stream(np.zeros((400, 1), "f4"), Clock(0.5, 1)), "ab")
    assert sample.window(10, 12).bounds.tolist() == [[4.5, 11.5], [9.5, 10.5]]
    assert sample.window(100, 12).bounds.tolist() == [[-0.5, 11.5]]


@given(st.integers(1, 400), st.integers(1, 60), st.floats(0, 0.99), st.floats(0.001, 1), st.integers(0, 99))
def test_a_crop_always_fits_and_holds_an_instance(steps, limit, start, share, seed):
    bounds = np.array([[start, start + (1 - start) * share]]) * steps - 0.5
    cropped = Sample(torch.zeros(steps, 1), np.array([0]), bounds).crop(limit, np.random.default_rng(seed))
    assert min(limit, 0.9 * steps) <= len(cropped.features) <= limit
    [(first, last)] = cropped.bounds
    assert -0.5 <= first < last <= len(cropped.features) - 0.5


def test_an_output_that_is_constant_with_no_gradient_stops_the_training(store, tmp_path, monkeypatch):
    monkeypatch.setattr(mgca_net, "DISTANCE_BIAS", -100.0)
    with pytest.raises(InputError, match="An output of the localizer died"):
        trained_bytes(DATASET, store, tmp_path)
    assert not (tmp_path / "out").exists()


def long_and_short(count):
    """Videos of 10 minutes, each with an action of 5 minutes and several of a second."""
    rng, videos = np.random.default_rng(0), []
    for number in range(count):
        start = int(rng.integers(20, 280))
        seconds = [int(at) for at in np.arange(5, 595, 25) + rng.integers(10) if not -3 < at - start < 303]
        instances = [("a", start, start + 300), *(("b", at, at + 1) for at in seconds)]
        videos.append(video(f"v{number}", "test" if number < 2 else "train", 600, *instances))
    return Dataset(classes=("a", "b"), videos=tuple(videos))


@pytest.mark.parametrize(
    ("base", "keys", "sizes"),
    [
        ("b", {}, (128, 4)),
        ("ab", {}, (1024, 6)),
        ("ab", {"levels": 2}, (1024, 2)),
        ("ab", {"crop_steps": 200}, (200, 5)),
    ],
)
def test_custom_takes_its_crop_and_levels_from_the_base_instances_unless_they_are_set(
    base, keys, sizes, tmp_path
):
    dataset, split = long_and_short(3), Split(ratio=50, number=0, base=tuple(base), novel=())
    model = params({"dataset": "custom", "models.main.ov": keys}).models["main"]["ov"]
    model, _ = resolve_auto(
        model, make_training_set(dataset, split, synthetic_store(tmp_path / "index", dataset))
    )
    assert (model.supervision.crop_steps, model.network.levels) == sizes


def test_actions_of_a_second_and_of_five_minutes_are_both_learned(tmp_path):
    dataset = long_and_short(14)
    store = synthetic_store(tmp_path / "index", dataset, fps=4)
    training_set = make_training_set(dataset, make_split(dataset), store)
    small = {
        "width": 16,
        "batch_size": 2,
        "epochs": 30,
        "learning_rate": 0.005,
        "channel_dropout": 0,
        "bf16": False,
    }
    model, _ = resolve_auto(
        params({"dataset": "custom", "models.main.ov": small}).models["main"]["ov"], training_set
    )
    DetectorTraining(model, training_set).make(tmp_path / "model", Worker())
    detector = load_detector(tmp_path / "model", SYNTHETIC, "cpu")
    for one in dataset.subset("test"):
        found = propose(detector, store.stream(one, "video"), one.duration, 0)
        for label, name in enumerate("ab"):
            best = np.argmax(found.base_probability[:, 0] * (found.base_class[:, 0] == label))
            overlaps = [
                tiou(found.start[best], found.end[best], i.start, i.end)
                for i in one.instances
                if i.label == name
            ]
            assert max(overlaps) > 0.7


def test_a_video_that_is_listed_with_no_action_is_learned_as_background(tmp_path):
    lookalikes = [video(f"empty{number}", "train", 30, ("b", 5, 10), ("b", 20, 24)) for number in range(5)]
    seen = Dataset(classes=("a", "b"), videos=(*synthetic_dataset("a").videos, *lookalikes))
    store, model = synthetic_store(tmp_path / "index", seen), small_model(epochs=20, batch_size=1)

    def actionness(is_background):
        empty = [
            one.model_copy(update={"instances": (), "is_background": is_background}) for one in lookalikes[1:]
        ]
        dataset = seen.model_copy(update={"videos": (*seen.videos_with("train", "a"), *empty)})
        DetectorTraining(model, make_training_set(dataset, make_split(dataset), store)).make(
            tmp_path / "m", Worker()
        )
        detector = load_detector(tmp_path / "m", SYNTHETIC, "cpu")
        return propose(
            detector, store.stream(lookalikes[0], "video"), lookalikes[0].duration, 0
        ).actionness.max()

    assert actionness(True) < actionness(False) / 2


def test_a_restored_trainer_steps_like_the_first_whatever_the_layout_of_the_weights():
    def make():
        weights = [torch.arange(6.0).view(2, 3).T, torch.tensor(1.0), torch.ones(2)]  # The last is unused.
        module = nn.ParameterList(weights)
        return module, Trainer(module, small_model(learning_rate=0.1).schedule, 4)

    def take_steps(module, trainer):
        for _ in range(3):
            trainer.step((module[0] ** 3).sum() * module[1])

    first, second = make(), make()
    take_steps(*first)
    saved = {name: np.ascontiguousarray(tensor.detach().clone()) for name, tensor in first[1].state().items()}
    second[1].restore({name: torch.from_numpy(array) for name, array in saved.items()})
    take_steps(*first)
    take_steps(*second)
    torch.testing.assert_close(second[1].state(), first[1].state(), rtol=0, atol=0)
