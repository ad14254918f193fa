"""Write the model trained on all classes as one file, for `mgca detect`."""

from mgca.config.params import Params
from mgca.detect.model_file import ModelFile
from mgca.run.workspace import Workspace


def export(params: Params, work: Workspace) -> None:
    ModelFile.assemble(params, work, work.all_classes_files, params.best.decoding).save(work.exported_model)
    print(f"Wrote {work.exported_model}")
