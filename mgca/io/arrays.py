"""Read one video's precomputed features from a NumPy, PyTorch, safetensors or HDF5 file.

Only plain arrays are loaded, so a file cannot run code.
"""

import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mgca.errors import InputError
from mgca.io.storage import read_metadata, read_safetensors
from mgca.resources import PARSER_LOCK

SUFFIXES = (".npy", ".npz", ".pt", ".pth", ".safetensors", ".h5", ".hdf5")


def hdf5_members(path: Path) -> list[str]:
    import h5py

    if not h5py.is_hdf5(path):
        raise InputError(f"{path} is neither a folder nor an HDF5 file. Correct `path` in params.yaml.")
    try:
        with h5py.File(path, "r") as file:
            return list(file)
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error}). Replace the file.") from None


def _select_entry(content: Any, key: str | None, source: object) -> Any:
    """If a file holds several arrays, return the one named `key`, or else the only one with several axes."""
    if not isinstance(content, Mapping):
        return content
    if key is None:
        names = [name for name in content if name != "tiles" and getattr(content[name], "ndim", 0) > 1]
    else:
        names = [name for name in content if name == key]
    if len(names) != 1:
        raise InputError(
            f"{source} holds the entries {list(content)}. Name the features' entry as `key` in params.yaml."
        )
    return content[names[0]]


def _load_with_torch(path: Path, key: str | None) -> np.ndarray:
    import torch  # This import takes seconds, and the other formats do not need it.
    from safetensors.torch import load_file

    try:
        if path.suffix.lower() == ".safetensors":
            content = load_file(path)
        else:
            content = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise InputError(
            f"{path} is damaged, or holds more than tensors and could run code. Save the tensor alone."
        ) from None
    tensor = _select_entry(content, key, path)
    if not isinstance(tensor, torch.Tensor):
        raise InputError(f"{path} holds a {type(tensor).__name__}. Save a tensor of steps × channels.")
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).detach().numpy()


def _load(path: Path, member: str, key: str | None, source: object) -> np.ndarray:
    suffix = path.suffix.lower()
    if suffix in (".npy", ".npz"):
        with PARSER_LOCK, path.open("rb") as file:  # NumPy parses the header as Python source.
            return np.asarray(_select_entry(np.load(file, allow_pickle=False), key, source))
    if suffix == ".safetensors" and "checksum" in read_metadata(path):  # mgca wrote this file.
        return _select_entry(read_safetensors(path)[0], key, source)
    if suffix in (".pt", ".pth", ".safetensors"):  # These may hold bfloat16, which NumPy lacks.
        return _load_with_torch(path, key)
    import h5py

    with h5py.File(path, "r") as container:
        return np.asarray(_select_entry(container[member or "/"], key, source))


def read_array(path: Path, member: str = "", key: str | None = None) -> np.ndarray:
    """Return finite features of shape [steps, channels]. Every type but float16 becomes float32.

    `member` names the video in an HDF5 file of many videos, and `key` names one of a video's arrays.
    """
    source = f"{path}, {member}" if member else path
    try:
        values = _load(path, member, key, source)
    except InputError:
        raise
    except Exception as error:  # These libraries raise many kinds of error on a damaged file.
        raise InputError(f"{source} cannot be read as an array ({error}). Replace the file.") from None
    if values.ndim != 2 or not values.size or values.dtype.kind not in "fiu":
        raise InputError(
            f"{source} holds {values.dtype} of shape {values.shape}. Save numbers as steps × channels."
        )
    with np.errstate(over="ignore"):
        values = np.ascontiguousarray(values, np.float16 if values.dtype == np.float16 else np.float32)
    if not np.isfinite(values).all():
        raise InputError(f"{source} holds NaN or infinite values. Extract these features again.")
    return values
