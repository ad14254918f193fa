"""Fit the linear probe of the base classes on every split. All models share it."""

from mgca.config.params import Params
from mgca.run.pools import pool_for
from mgca.run.reuse import build
from mgca.run.workspace import Workspace
from mgca.training.probe import ProbeFitting
from mgca.training.training_set import load_training_sets


def probe(params: Params, work: Workspace) -> None:
    outputs = {work.probe(split): ProbeFitting(data) for split, data in load_training_sets(work).items()}
    on_cpu = params.declared.model_copy(update={"device": "cpu"})  # The probe is fitted with NumPy.
    build(outputs, work.store, "probes", "split", pool_for(on_cpu))
