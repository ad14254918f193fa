"""A training that is stopped and resumed."""

import numpy as np
import pytest
from builders import small_model, synthetic_dataset, synthetic_store
from test_training import DATASET, DEVICES, SPLIT, edited

from mgca.io.storage import DETECTOR
from mgca.run.job import Worker
from mgca.run.reuse import key_of_recipe
from mgca.training import checkpoint, trainer
from mgca.training.detector import DetectorTraining
from mgca.training.projection import ProjectionTraining
from mgca.training.training_set import make_training_set

EPOCHS, BATCHES = 5, 4


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return synthetic_store(tmp_path_factory.mktemp("store") / "index.json", synthetic_dataset())


@pytest.fixture
def steps(monkeypatch):
    """Gains an entry at each optimizer step. Every epoch ends in a checkpoint."""
    taken, step = [], trainer.Trainer.step
    monkeypatch.setattr(checkpoint, "SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(trainer.Trainer, "step", lambda *arguments: taken.append(step(*arguments)))
    return taken


def training(kind, store, dataset=DATASET, **overrides):
    model, training_set = (
        small_model(**{"epochs": EPOCHS} | overrides),
        make_training_set(dataset, SPLIT, store),
    )
    if kind == "detector":
        return DetectorTraining(model, training_set)
    return ProjectionTraining(model, training_set, np.eye(8, dtype="f4")[:2])


def stop(recipe, target, epochs, device="cpu"):
    ticks = iter(range(epochs - 1))
    with pytest.raises(StopIteration):
        recipe.make(target, Worker(device, lambda: next(ticks)))


@pytest.mark.parametrize("kind", ["detector", "projection"])
@pytest.mark.parametrize("stops", [[1], [2, 4], [EPOCHS]])
@pytest.mark.parametrize("bf16", [False, True])
def test_it_repeats_no_epoch_and_ends_in_the_same_file(kind, stops, bf16, store, steps, tmp_path):
    training(kind, store, bf16=bf16).make(tmp_path / "unbroken", Worker())
    steps.clear()
    for epochs in stops:
        stop(training(kind, store, bf16=bf16), tmp_path / "broken", epochs)
    training(kind, store, bf16=bf16).make(tmp_path / "broken", Worker())
    assert len(steps) == EPOCHS * BATCHES
    assert (tmp_path / "broken").read_bytes() == (tmp_path / "unbroken").read_bytes()
    assert {path.name for path in tmp_path.iterdir()} == {"broken", "unbroken"}


@pytest.mark.parametrize("device", DEVICES)
def test_it_resumes_from_the_cpu_on_any_device(device, store, steps, tmp_path):
    stop(training("detector", store), tmp_path / "model", 2)
    stop(training("detector", store), tmp_path / "model", 4, device)
    training("detector", store).make(tmp_path / "model", Worker(device))
    assert len(steps) == EPOCHS * BATCHES
    assert len(DETECTOR.metadata(tmp_path / "model")["losses"]) == EPOCHS


def test_a_damaged_checkpoint_is_ignored(store, steps, tmp_path):
    stop(training("detector", store), tmp_path / "model", 2)
    (tmp_path / "model.checkpoint").write_bytes((tmp_path / "model.checkpoint").read_bytes()[:-10])
    training("detector", store).make(tmp_path / "model", Worker())
    assert len(steps) == (2 + EPOCHS) * BATCHES


@pytest.mark.parametrize("change", ["params", "annotations", "features"])
def test_it_is_never_resumed_under_other_params_or_data(change, store, steps, tmp_path):
    first = training("detector", store)
    stop(first, tmp_path / key_of_recipe(first), 2)
    second = training(
        "detector",
        synthetic_store(tmp_path / "index.json", edited("b", start=0)) if change == "features" else store,
        edited("a", start=0.5) if change == "annotations" else DATASET,
        **({"weight_decay": 0} if change == "params" else {}),
    )
    second.make(tmp_path / key_of_recipe(second), Worker())
    assert len(steps) == (2 + EPOCHS) * BATCHES
