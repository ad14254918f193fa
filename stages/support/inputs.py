"""What each stage depends on besides data: the settings in force that it reads, and the meaning of its code.

`locate` writes a file of these for each stage, which is that stage's only dependency on params and code.
"""

from collections.abc import Iterable

from mgca.config.params import Params
from mgca.config.settings import Model
from mgca.config.tables import Table
from mgca.features.keys import text_inputs
from mgca.run.meaning import code_digest
from mgca.run.reuse import key_of


def settings_of_stages(params: Params) -> dict[str, object]:
    """In the order in which the stages run."""
    given, features, groups = params.declared, params.features, params.models.items()
    default, tiou, best = params.default["ov"], params.scoring.tiou, params.model_of(params.best)
    results = params.results.values()

    def of_tables(tables: Iterable[Table]) -> object:
        return (
            [(table, [params.is_default(row.setup) for row in table.rows]) for table in tables],
            params.default,
            tiou,
        )

    def of_projection(model: Model) -> object:
        crop = model.auto, model.supervision.crop_steps, model.network.resize_steps
        return model.schedule, model.n_neg, model.seed, crop if "epochs" in model.auto else None

    shown = given.model_dump(exclude={"device", "workers", "cluster", "datasets"})
    return {
        "prepare": (
            params.folder,
            params.block.source,
            params.block.benchmark,
            params.layout,
            features.files,
            given.split_seed,
        ),
        "splits": (params.folder, params.block.benchmark, given.splits, given.ratios, given.split_seed),
        "text": (given.templates, text_inputs(features.text)),
        "features": features.sources,
        "probe": (),
        **{
            f"project@{group}": {name: of_projection(one) for name, one in models.items()}
            for group, models in groups
        },
        **{
            f"train@{group}": {name: one.model_copy(update={"n_neg": 1}) for name, one in models.items()}
            for group, models in groups
        },
        **{f"infer@{group}": {name: one.network for name, one in models.items()} for group, models in groups},
        "evaluate": of_tables(results),
        **{f"table@{name}": of_tables([table]) for name, table in params.tables.items()},
        "sweep": (given.sweep, default, tiou),
        "diagnose": (default, tiou),
        "timelines": (params.timelines, given.timelines.videos),
        **{f"losses@{group}": list(models) for group, models in groups},
        "learn": best,
        "export": (params.best, given.templates, features),
        "report": (shown, params.block),
    }


def code_of(stage: str) -> str:
    name = stage.partition("@")[0]
    return f"stages.{name}.{name}"


def inputs_text(stage: str, settings: object) -> str:
    return f"settings {key_of(settings)}\ncode {code_digest(code_of(stage))[:32]}\n"
