"""One script for each stage of dvc.yaml: read the params, call mgca, write the outputs."""

from stages import guards
from stages.running import run

__all__ = ["guards", "run"]
