"""The motion encoder. It describes the optical flow between two frames, less the camera's own motion.

Flow is measured in frame sizes a second, so it does not depend on the video's resolution, shape or rate.
"""

import cv2
import numpy as np

from mgca.config.sources import FlowEncoder
from mgca.io.pictures import Frame

_SIZE, _CELLS = 128, 32  # Frames are squeezed to this many pixels a side, and flow is averaged in cells.
_SAMPLE = np.dtype([("grey", np.uint8, (_SIZE, _SIZE)), ("time", np.float64), ("aspect", np.float32)])
_POSITIONS = (np.arange(_CELLS, dtype=np.float32) + 0.5) / _CELLS  # The cells' centres run from 0 to 1.
_POINTS = np.dstack(np.meshgrid(_POSITIONS, _POSITIONS))  # [cells, cells, 2] holds each centre's x and y.
_NOISE = 0.02  # Flow that is slower than this is mostly noise.
_CAMERA_ERROR = 0.25  # Flow is unsure by this share of the camera's speed.
_MIN_CORRELATION = 0.7  # If flow cannot make two frames this alike, there is a shot cut between them.
_MAX_GAP = 8  # A video with few frames repeats each for up to this many steps.


def _to_cells(picture: np.ndarray) -> np.ndarray:
    return cv2.resize(picture, (_CELLS, _CELLS), interpolation=cv2.INTER_AREA)


def _is_cut(before: np.ndarray, after: np.ndarray, shift: np.ndarray) -> bool:
    x, y = cv2.split((_POINTS + shift) * _CELLS - 0.5)
    moved_back = cv2.remap(_to_cells(after), x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return cv2.matchTemplate(moved_back, _to_cells(before), cv2.TM_CCOEFF_NORMED).item() < _MIN_CORRELATION


def _less_camera(shift: np.ndarray) -> np.ndarray:
    """Subtract the pan, zoom and roll that most of the frame follows, and the errors that they cause."""
    before, after = (points[::2, ::2].reshape(-1, 2) * _SIZE for points in (_POINTS, _POINTS + shift))
    matrix, _ = cv2.estimateAffine2D(before, after, method=cv2.LMEDS)
    camera = _POINTS @ matrix[:, :2].T + matrix[:, 2] / _SIZE - _POINTS
    own = shift - camera
    error = _CAMERA_ERROR * np.sqrt(2 * np.mean(camera**2))
    return own * (1 - error / np.hypot(own[..., :1], own[..., 1:]).clip(min=error + 1e-9))


def _velocity(matcher: cv2.DISOpticalFlow, pair: np.ndarray) -> np.ndarray:
    """Return [cells, cells, 2]. It is NaN across a shot cut, and if both samples are the same frame."""
    (before, after), seconds = pair["grey"], pair["time"][1] - pair["time"][0]
    if seconds > 0:
        shift = _to_cells(matcher.calc(before, after, None)) / _SIZE  # type: ignore[call-overload]
        if not _is_cut(before, after, shift):
            return _less_camera(shift) * pair["aspect"][0] ** np.array([0.5, -0.5]) / seconds
    return np.full_like(_POINTS, np.nan)


def _by_sign(values: np.ndarray) -> np.ndarray:
    """Give positive and negative values their own channels, so that opposite motions do not cancel."""
    return np.maximum(np.concatenate([values, -values], axis=-1), 0)


def _bins(count: int, centre: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Return [N, count, cells]: the weights of overlapping bins that divide a range along one axis."""
    centres = centre[:, None] + size[:, None] * ((np.arange(count, dtype=np.float32) + 0.5) / count - 0.5)
    width = np.maximum(size / count, 1 / _CELLS)[:, None, None]
    weights = np.maximum(1 - np.abs(_POSITIONS - centres[..., None]) / width, 0)
    return weights / weights.sum(axis=2, keepdims=True).clip(min=1e-6)


def _histogram(values: np.ndarray, count: int, box: np.ndarray) -> np.ndarray:
    """Average [N, cells, cells, K] on a `count` × `count` grid over `box`, and take the square root."""
    rows, columns = _bins(count, box[:, 0], box[:, 2]), _bins(count, box[:, 1], box[:, 3])
    by_row = (rows @ values.reshape(len(values), _CELLS, -1)).reshape(len(values), count, _CELLS, -1)
    return np.sqrt(columns[:, None] @ by_row).reshape(len(values), -1)


def _moving_box(speed: np.ndarray) -> np.ndarray:
    """Return [N, 4]: the y, x, height and width of the region that moves."""
    weights = np.maximum(speed - _NOISE / 2, 0) ** 2 + 1e-9
    profiles = np.stack([weights.sum(axis=2), weights.sum(axis=1)], axis=1)
    profiles /= profiles.sum(axis=2, keepdims=True)
    centre = profiles @ _POSITIONS
    deviation = np.sqrt((profiles @ _POSITIONS**2 - centre**2).clip(min=0))
    return np.hstack([centre, 4 * deviation + 2.5 / _CELLS])


def _summary(flow: np.ndarray, speed: np.ndarray) -> np.ndarray:
    """Return [N, 3]: whether anything moves, from 0 to 1, and how much of that is rightward and downward."""
    energy = speed**2
    top_energy = np.sqrt((energy**2).mean(axis=(1, 2)))[:, None]  # The fastest cells dominate this.
    moving = top_energy / (top_energy + _NOISE**2)
    heading = np.einsum("nyxk,nyx->nk", flow, speed) / (energy.sum(axis=(1, 2))[:, None] + 1e-9)
    return np.hstack([moving, moving * heading])


def describe(flow: np.ndarray) -> np.ndarray:
    """Turn [N, cells, cells, 2] velocities into [N, 271] features. The last three are their summary."""
    speed = np.sqrt(flow[..., 0] ** 2 + flow[..., 1] ** 2)
    box, whole_frame = _moving_box(speed), np.array([[0.5, 0.5, 1, 1]], dtype=np.float32)
    damped = flow / np.sqrt(speed + _NOISE)[..., None]  # Fast motion must not drown slow motion.
    directions = _by_sign(damped)
    # The gradients of flow outline the moving parts (motion boundary histograms, Dalal et al., 2006).
    boundaries = _by_sign(np.concatenate(np.gradient(damped, axis=(2, 1)), axis=-1))
    parts = [
        _histogram(directions, 5, whole_frame),
        _histogram(directions, 3, box),
        2 * _histogram(boundaries, 4, whole_frame),
        box * np.array([1, 1, 0.5, 0.5], dtype=np.float32),
        _summary(flow, speed),
    ]
    return np.hstack(parts)


class Flow:
    """Uses OpenCV's DIS flow (Kroeger et al., 2016), on the CPU."""

    size = _SIZE
    is_thread_safe = True

    def __init__(self, settings: FlowEncoder, device: str) -> None:
        cv2.setNumThreads(1)  # The frames are too small to divide, so batches run in parallel instead.

    def prepare_frame(self, frame: Frame) -> np.ndarray:
        grey, aspect = frame.grey_square(_SIZE)
        return np.array((grey, frame.time, aspect), dtype=_SAMPLE)

    def encode(self, pairs: np.ndarray) -> np.ndarray:
        """Turn [N, 2] samples into [N, D] features, which are NaN where the flow is unknown."""
        matcher = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
        matcher.setFinestScale(1)
        return describe(np.array([_velocity(matcher, pair) for pair in pairs], dtype=np.float32))

    def finish(self, values: np.ndarray) -> np.ndarray:
        """Give an unknown step the features of the next known one, if that is near. Else nothing moves."""
        is_unknown = np.isnan(values[:, 0, 0])
        known, unknown = np.flatnonzero(~is_unknown), np.flatnonzero(is_unknown)
        following = np.append(known, len(values) + _MAX_GAP)[np.searchsorted(known, unknown)]
        is_near = following - unknown <= _MAX_GAP
        values[unknown[is_near]] = values[following[is_near]]
        values[unknown[~is_near]] = describe(np.zeros_like(_POINTS)[None])
        return values
