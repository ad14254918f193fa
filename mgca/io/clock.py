"""Convert between seconds and the steps of a feature sequence. No other module does this."""

from dataclasses import dataclass

import numpy as np


def step_count(duration: float, fps: float, window: int, stride: int) -> int:
    """Return the number of whole windows that fit in a video, or 1 if the video is shorter than a window."""
    return max(0, round(duration * fps) - window) // stride + 1


@dataclass(frozen=True)
class Clock:
    """Step i of a feature sequence is centred at `offset + i * period` seconds."""

    offset: float
    period: float

    @classmethod
    def spread(cls, duration: float, steps: int) -> "Clock":
        """Divide `duration` into equal parts, with one step in the middle of each."""
        return cls(duration / steps / 2, duration / steps)

    @classmethod
    def windowed(cls, fps: float, window: int, stride: int) -> "Clock":
        """Put each step in the middle of a window of `window` frames, which moves by `stride` frames."""
        return cls(window / 2 / fps, stride / fps)

    def span(self, steps: int) -> float:
        """Return the seconds from the start of the first window to the end of the last."""
        return 2 * self.offset + (steps - 1) * self.period

    def seconds(self, steps: np.ndarray) -> np.ndarray:
        return self.offset + np.asarray(steps, dtype=np.float64) * self.period

    def steps(self, seconds: np.ndarray) -> np.ndarray:
        return (np.asarray(seconds, dtype=np.float64) - self.offset) / self.period
