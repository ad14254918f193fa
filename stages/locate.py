"""The first stage, which reruns for any change to params.yaml, so that none goes unchecked.

It says what a dataset lacks if its folder is not there, where DVC would stop `prepare` with a bare file name.
"""

from mgca.config.params import Params
from mgca.data.inspection import Expectations, require_parts
from mgca.data.links import state_of
from mgca.files import write_text
from mgca.workspace import Workspace
from stages import run
from stages.watching import watch_links


def locate(params: Params, work: Workspace) -> None:
    if params.declared.device == "cuda" and not params.declared.cluster:
        from mgca.devices import find_devices  # torch takes seconds to load

        find_devices("cuda")
    if not params.folder.is_dir() and params.block.source == "folder":
        require_parts(params.folder, Expectations.of(params))
    links = watch_links(params.folder)
    write_text(work.location, f"{params.folder.as_posix()}\n" + (f"{state_of(links)}\n" if links else ""))


if __name__ == "__main__":
    run(locate)
