"""The jobs that train one model on every class of a dataset, as `mgca train` and the stage `export` need."""

from pathlib import Path

from mgca.config.settings import Model
from mgca.data.dataset import Dataset
from mgca.data.splits import make_split
from mgca.features.store import FeatureStore, require_same_space
from mgca.features.text import ClassTexts
from mgca.run.reuse import Recipe
from mgca.run.workspace import Workspace
from mgca.training.detector import DetectorTraining
from mgca.training.probe import ProbeFitting
from mgca.training.projection import ProjectionTraining
from mgca.training.sizing import print_sizes, resolve_auto
from mgca.training.training_set import make_training_set


def training_jobs(model: Model, work: Workspace) -> dict[Path, Recipe]:
    """Return the job that makes each of the model's three files."""
    detector, projection, probe = work.all_classes_files
    dataset, texts = Dataset.load(work.dataset), ClassTexts.load(work.text)
    store = FeatureStore(work.feature_index)
    require_same_space(store, texts)
    training_set = make_training_set(dataset, make_split(dataset), store)
    training = resolve_auto(model, training_set)
    if model.auto:
        print_sizes([training])
    return {
        detector: DetectorTraining(*training),
        probe: ProbeFitting(training_set),
        projection: ProjectionTraining(*training, texts.fused[texts.indices(training_set.classes)]),
    }
