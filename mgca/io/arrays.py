"""Features that were computed elsewhere: one video's array, from a file that cannot run code."""

import pickle
from collections.abc import Mapping
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np

from mgca.errors import InputError
from mgca.io.storage import about_file, read_file

SUFFIXES = (".npy", ".npz", ".pt", ".pth", ".safetensors", ".h5", ".hdf5")
_parsing = Lock()  # NumPy parses its header as Python, which Python 3.11 cannot do on two threads at once.


def hdf5_members(path: Path) -> list[str]:
    import h5py

    if not h5py.is_hdf5(path):
        raise InputError(f"{path} is neither a folder nor an HDF5 file. Correct `path` in params.yaml.")
    try:
        with h5py.File(path, "r") as file:
            return list(file)
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error}). Replace the file.") from None


def _chosen(content: Any, key: str | None) -> Any:
    """The content itself, or from several arrays the one named `key`, or the only one with two axes."""
    if not isinstance(content, Mapping):
        return content
    names = [
        name
        for name in content
        if name == key or (key is None and name != "tiles" and getattr(content[name], "ndim", 0) > 1)
    ]
    if len(names) != 1:
        raise InputError(
            f"holds the entries {list(content)}. Name the features' entry as `key` in params.yaml."
        )
    return content[names[0]]


def _from_torch(path: Path, key: str | None) -> np.ndarray:
    import torch  # takes seconds, which the other formats are spared

    try:
        if path.suffix.lower() == ".safetensors":  # by way of torch, since numpy has no bfloat16
            from safetensors.torch import load_file

            content = load_file(path)
        else:
            content = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise InputError(
            "is damaged, or holds more than tensors and could run code. Save the tensor alone."
        ) from None
    if not isinstance(tensor := _chosen(content, key), torch.Tensor):
        raise InputError(f"holds a {type(tensor).__name__}. Save a tensor of steps × channels.")
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).detach().numpy()


def _read(path: Path, member: str, key: str | None) -> np.ndarray:
    if path.suffix.lower() in (".npy", ".npz"):
        with _parsing, path.open("rb") as file:
            return np.asarray(_chosen(np.load(file, allow_pickle=False), key))
    if path.suffix.lower() in (".pt", ".pth", ".safetensors"):
        return _from_torch(path, key)
    import h5py

    with h5py.File(path, "r") as container:
        return np.asarray(_chosen(container[member or "/"], key))


def read_array(path: Path, member: str = "", key: str | None = None) -> np.ndarray:
    """[steps, channels], finite. Half precision stays so, and anything else becomes float32."""
    place = f"{path}, {member}" if member else path
    if path.suffix.lower() == ".safetensors" and "checksum" in about_file(path):
        read_file(path)  # It is one of mgca's own, and is refused if it is damaged.
    try:
        values = _read(path, member, key)
    except InputError as error:
        raise InputError(f"{place} {error}") from None
    except Exception as error:  # on a damaged file, these libraries raise all kinds
        raise InputError(f"{place} cannot be read as an array ({error}). Replace the file.") from None
    if values.ndim != 2 or not values.size or values.dtype.kind not in "fiu":
        raise InputError(
            f"{place} holds {values.dtype} of shape {values.shape}. Save numbers as steps × channels."
        )
    with np.errstate(over="ignore"):
        values = np.ascontiguousarray(values, np.float16 if values.dtype == np.float16 else np.float32)
    if not np.isfinite(values).all():
        raise InputError(f"{place} holds NaN or infinite values. Extract these features again.")
    return values
