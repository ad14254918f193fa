"""Saving and loading a trained detector. Its file also holds its settings, classes and kind of features."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import nn

from mgca.config.settings import Network
from mgca.config.sources import Signature
from mgca.errors import InputError
from mgca.io.storage import DETECTOR, Arrays
from mgca.model.mgca_net import MGCANet


def numpy_weights(module: nn.Module) -> Arrays:
    return {name: tensor.cpu().numpy() for name, tensor in module.state_dict().items()}


def save_detector(path: Path, detector: MGCANet, features: Signature, losses: list[dict[str, float]]) -> None:
    """Save the detector, with each epoch's mean `losses`."""
    device = detector.device
    DETECTOR.save(
        path,
        numpy_weights(detector),
        network=detector.network,
        inputs=detector.inputs,
        classes=detector.classes,
        features=features,
        losses=losses,
        trained_on=torch.cuda.get_device_name(device) if device.type == "cuda" else device.type.upper(),
    )


def rebuild_detector(
    network: Network, inputs: int, classes: Sequence[str], weights: Arrays, device: str
) -> MGCANet:
    """Return a detector with these weights, ready for inference."""
    detector = MGCANet(network, inputs, classes)
    try:
        detector.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})
    except RuntimeError:
        raise InputError(
            "The model's weights do not fit its own settings. Train or export it again."
        ) from None
    return detector.to(device).eval()


def load_detector(path: Path, features: Signature, device: str) -> MGCANet:
    """Load a detector for use on `features`, which must be the kind that it was trained on."""
    weights, metadata = DETECTOR.load(path)
    trained_on = Signature(**metadata["features"])
    if trained_on != features:
        raise InputError(
            f"{path} was trained on {trained_on}, not on {features}. Run `dvc repro` to train it again."
        )
    network = Network(**metadata["network"])
    return rebuild_detector(network, metadata["inputs"], metadata["classes"], weights, device)
