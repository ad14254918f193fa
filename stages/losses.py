"""Chart the training losses of one group's models by epoch, averaged over splits."""

from collections import defaultdict
from statistics import fmean

from mgca.config.params import Params
from mgca.data.splits import load_splits
from mgca.io.storage import read_metadata
from mgca.report.metrics import write_records
from mgca.run.workspace import Workspace


def losses(params: Params, work: Workspace, group: str) -> None:
    values = defaultdict(list)
    for split in load_splits(work.splits):
        for model in params.models[group]:
            for path in (work.detector, work.projection):
                for epoch, means in enumerate(read_metadata(path(group, model, split.name))["losses"], 1):
                    for name, value in means.items():
                        values[split.ratio, name, model, epoch].append(value)
    records = []
    for (ratio, name, model, epoch), by_split in sorted(values.items()):
        curve = {"ratio": f"{ratio}% base", "panel": name, "series": model}
        records.append(curve | {"epoch": epoch, "loss": round(fmean(by_split), 4)})
    write_records(work.chart(f"losses/{group}"), records)
