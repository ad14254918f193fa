"""Benchmarks of speed and accuracy. Run `python -m benchmarks --help` in a checkout."""

import mgca  # noqa: F401 (It sets how threads wait, so it must be imported before NumPy and torch.)
