"""The model of all classes as one file, for `mgca detect`."""

from mgca.config.params import Params
from mgca.detect.bundle import Bundle
from mgca.workspace import Workspace
from stages import run


def export(params: Params, work: Workspace) -> None:
    Bundle.assemble(params, work, work.whole_detector, work.whole_projection, params.best.decoding).save(
        work.model
    )
    print(f"Wrote {work.model}")


if __name__ == "__main__":
    run(export)
