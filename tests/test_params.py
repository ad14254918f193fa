import re
from pathlib import Path

import pytest
import yaml
from builders import paper_model, params, raw_params

from mgca.config.params import Params
from mgca.config.shipped import SHIPPED_PARAMS, load_folder_params
from mgca.errors import InputError

STORED = Path(__file__).parent / "stored"


def load(tmp_path, changes):
    (tmp_path / "params.yaml").write_text(yaml.safe_dump(raw_params(changes)))
    return Params.load(tmp_path / "params.yaml")


def test_the_defaults_are_the_paper_s():
    model, decoding = paper_model(), params().decoding
    assert (model.network.width, model.network.heads, model.network.levels, model.network.window) == (
        512,
        4,
        6,
        19,
    )
    assert (model.schedule.epochs, model.schedule.learning_rate, model.schedule.batch_size) == (35, 1e-4, 2)
    assert (decoding.lambda_base, decoding.lambda_retain, decoding.n_coarse, model.n_neg) == (0.5, 0.5, 2, 3)


def test_a_model_overrides_the_dataset_which_overrides_the_defaults():
    network = params({"dataset": "custom", "models.main.ov": {"levels": 2}}).models["main"]["ov"].network
    assert (network.heads, network.width, network.levels) == (4, 128, 2)


def test_a_row_overrides_the_top_level():
    rows = params({"lambda_base": 0.9, "n_coarse": 5}).tables["lambda_base"].rows
    assert [(row.name, row.setup.decoding.lambda_base, row.setup.decoding.n_coarse) for row in rows] == [
        ("0.4", 0.4, 5),
        ("0.5", 0.5, 5),
        ("0.6", 0.6, 5),
    ]


@pytest.mark.parametrize("changes", [{}, {"best.without": ["exclusion"]}])
def test_a_row_with_without_is_compared_with_the_complete_row_by_default(changes):
    rows = raw_params()["tables"]["improvements"]["rows"]
    for row in rows:
        row.pop("against", None)
    table = params({"tables.improvements.rows": rows[::-1]} | changes).tables["improvements"]
    assert {row.name: row.against for row in table.rows if row.against} == {
        row["name"]: "best" if row.get("best") else "untrained" for row in rows if "without" in row
    }


def test_against_may_be_a_number_and_is_no_part_of_a_row_s_name():
    table = params({"tables.n_coarse.rows": [{"n_coarse": 1, "against": 3}, {"n_coarse": 3}]}).tables[
        "n_coarse"
    ]
    assert [(row.name, row.against) for row in table.rows] == [("1", "3"), ("3", None)]


def test_a_row_keeps_the_value_that_it_is_named_for():
    changed = params(
        {"n_neg": 2, "defaults.supervision.aps_target": "mean", "defaults.decoding.text": "single"}
    )
    for name, value_of in (
        ("n_neg", lambda m: str(m.n_neg)),
        ("aps_target", lambda m: m.supervision.aps_target),
    ):
        rows = changed.tables[name].rows
        assert [value_of(changed.models[row.setup.group][row.setup.model]) for row in rows] == [
            r.name.lower() for r in rows
        ]
    assert [changed.is_default(row.setup) for row in changed.tables["n_neg"].rows] == [True, False, False]
    assert all(
        ("single" in row.name) == (row.setup.decoding.text == "single")
        for row in changed.tables["naming"].rows
    )


def test_the_best_rows_are_what_is_exported_and_may_override_it():
    shipped = params({"best.nms_sigma": 0.7})
    rows = {row.name: row.setup for row in shipped.tables["improvements"].rows}
    assert rows["best"] == shipped.best
    assert (rows["zs best"].model, rows["zs best"].decoding.nms_sigma) == ("ov", 0.7)
    assert rows["best by names"].decoding == shipped.best.decoding.model_copy(update={"text": "fused"})


@pytest.mark.parametrize(
    ("value", "expected"), [(None, [True, False]), (False, [False, False]), (True, [True, True])]
)
def test_stretches_are_held_out_by_default_unless_the_network_resizes_videos(value, expected):
    changes = [{"dataset": name, "defaults.layout.stretches": value} for name in ("custom", "activitynet")]
    assert [params(change).layout.stretches for change in changes] == expected


def test_a_number_that_pyyaml_takes_for_text_is_a_number(tmp_path):
    assert (
        load(tmp_path, {"models.main.ov": {"learning_rate": "1e-4"}})
        .models["main"]["ov"]
        .schedule.learning_rate
        == 1e-4
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"tables.n_coarse.rows": [{}, {"n_neg": 2}]}, "tables.n_coarse, row 2: n_neg is a training key"),
        ({"tables.n_coarse.rows": [{"width": 8}]}, "width is a training key"),
        ({"tables.n_coarse.rows": [{"n_corase": 2}]}, "n_corase is not a known key. Did you mean n_coarse?"),
        ({"tables.n_coarse.rows": [{"n_coarse": 0}]}, "row 1.n_coarse: Input should be greater than"),
        ({"tables.n_coarse.rows": [{"model": "nobody"}]}, "model nobody is not under `models`"),
        ({"tables.n_coarse.rows": [{"model": "aps_mean"}]}, "with `group: ablation`"),
        ({"tables.n_coarse.rows": [{"name": "a b"}, {"name": "A/b"}]}, "an earlier row is also named"),
        (
            {"tables.n_coarse.rows": [{"task": "ov", "decoder": "authors"}]},
            "Set it only in a row with `model: zs`",
        ),
        (
            {"tables.n_coarse.rows": [{"name": "a"}, {"name": "b", "against": "c"}]},
            "row 2: against names c, but no other row of this table has that name and the task zs. "
            "Use one of a",
        ),
        ({"tables.n_coarse.rows": [{"name": "a", "against": "a"}]}, "against names a, but no other row"),
        ({"tables.n_coarse.rows": [{"task": "ov"}, {"against": "ov"}]}, "the task zs. Remove it"),
        ({"tables.n_coarse.group": "other"}, "group must be one of"),
        ({"tables.zero_shot": {"group": "main", "task": "zs", "rows": [{}]}}, "the name zero_shot is taken"),
        ({"tables": {"../up": {"group": "main", "task": "zs", "rows": [{}]}}}, "use letters, digits"),
        ({"models.main.ov": {"lambda_base": 0.1}}, "models.main.ov: lambda_base is a decoding key"),
        ({"models.ablation.ov": {}}, "two models are named ov"),
        ({"models.main.ov": {"classifier": False, "aps_target": "mean"}}, "needs `classifier: true`"),
        ({"datasets.demo.network": {"widht": 8}}, "datasets.demo.network.widht: unknown key"),
        ({"datasets.demo.network": {"width": 30}}, "must be a multiple of heads"),
        ({"datasets.demo.decoding": {"lambda_base": 0.2}}, "Set it at the top level alone"),
        ({"datasets.demo.features": {"video": "files"}}, "`video: files` needs `video_files`"),
        ({"datasets.demo.features.clip.pretrained": None}, "or its weights are random"),
        ({"datasets.demo.layout": {"videos": "../videos"}}, "give a path inside the dataset's folder"),
        (
            {"dataset": "thumos14", "datasets.thumos14.features.video_files.fps": 30},
            "give `fps` with `clock: fixed`",
        ),
        (
            {
                "dataset": "thumos14",
                "datasets.thumos14.features.image": "files",
                "defaults.features.clip.model": "RN50",
            },
            "image_files are from ViT-B-16-quickgelu/openai, but class names are encoded by RN50/openai",
        ),
        ({"datasets.custom.network": {"widht": 8}}, "datasets.custom.network.widht: unknown key"),
        ({"tables.n_coarse.rows": [{"name": False}]}, "Put it in quotes"),
        ({"tables.n_coarse.rows": [{"decoder": "authors", "fine": False}]}, "always takes the fine step"),
        ({"best.model": "gone"}, "best: model gone is not under"),
        ({"best.epochs": 5}, "best: epochs is a training key"),
        ({"best.without": ["prob"]}, "without"),
        ({"tables.heads.rows": [{"best": "yes please"}]}, "best must be true or false"),
        ({"lambda_base": 1.5}, "lambda_base: Input should be less than or equal to 1, not 1.5"),
        ({"lambda_base": True}, "lambda_base: give a number"),
        ({"n_neg": 2.5}, "n_neg: Input should be a valid integer"),
        ({"defaults.schedule.epochs": "many"}, "defaults.schedule.epochs: Input should be a valid integer"),
        ({"datasets.demo.features.clip.fps": 1e9}, "fps: Input should be less than or equal to 1000"),
        ({"lamda_base": 0.5}, "lamda_base: unknown key"),
        ({"splits": [0, 0]}, "splits: list at least one value, and none twice"),
        ({"dataset": "other"}, "other has no block under `datasets`"),
        ({"templates.single": "An action."}, "a template needs {}"),
    ],
)
def test_a_mistake_is_refused_by_name(changes, message, tmp_path):
    with pytest.raises(InputError, match=f"params.yaml: .*{re.escape(message)}"):
        load(tmp_path, changes)


@pytest.mark.parametrize("name", ["..", ".", "../up", "/root", "a\\..\\b"])
def test_a_row_s_name_is_a_plain_file_name(name, tmp_path):
    [row] = load(tmp_path, {"tables.n_coarse.rows": [{"name": name}]}).tables["n_coarse"].rows
    assert re.fullmatch(r"\w[\w.]*", row.slug)


def test_params_cannot_run_code(tmp_path):
    (tmp_path / "params.yaml").write_text(f"seed: !!python/object/apply:os.mkdir ['{tmp_path}/sprung']")
    with pytest.raises(InputError, match=r"params\.yaml"):
        Params.load(tmp_path / "params.yaml")
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize(
    ("table", "base", "novel", "misfits"),
    [
        ("n_neg", 4, 3, [None, None, "too few base classes (4)"]),
        ("n_coarse", 1, 2, [None, None, "too few novel classes (2)"]),
        ("naming", 1, 0, [None] * 3 + ["no novel class"] * 3),
    ],
)
def test_a_row_that_asks_for_more_classes_than_there_are_cannot_apply(table, base, novel, misfits):
    assert [row.why_not_applicable(base, novel) for row in params().tables[table].rows] == misfits


@pytest.mark.parametrize("version", [3, 4])
def test_the_params_of_an_earlier_release_skip_the_switches_rows_with_one_note(version, capsys):
    old = load_folder_params(STORED / f"version{version}/params.yaml")
    [note] = capsys.readouterr().err.splitlines()
    assert "base competes, soft routing, by proposal, no projection, CLIP for base, all switches" in note
    new = load_folder_params(SHIPPED_PARAMS)
    assert not capsys.readouterr().err
    old_rows, new_rows = ({row.name for row in one.tables["improvements"].rows} for one in (old, new))
    assert {"best", "no probe", "CLIP static"} < old_rows < new_rows
    assert Params(old.declared).tables == old.tables


def test_rows_after_the_skipped_ones_keep_their_numbers_in_messages(tmp_path):
    text = (STORED / "version3/params.yaml").read_text(encoding="utf-8")
    (tmp_path / "params.yaml").write_text(
        text.replace("name: zs by names,", "name: x, txet: fused,"), encoding="utf-8"
    )
    with pytest.raises(InputError, match="improvements, row 23: txet"):
        Params.load(tmp_path / "params.yaml")


def test_a_retired_setting_that_is_off_is_accepted_anywhere():
    changed = params(
        {
            "datasets.custom.decoding.logit_scale": 100.0,
            "best.projection": True,
            "models.main.ov.look_swap": 0,
            "timelines.rows": [{"soft_routing": False}],
        }
    )
    assert (changed.best, changed.models) == (params().best, params().models)


def test_a_part_may_have_a_key_with_the_name_of_a_switch():
    best = params({"best.decoder": {"use": "my.decoder", "logit_scale": 50}}).best
    assert best.decoding.decoder.keys == {"logit_scale": 50}


SOFT_ROUTING = {"name": "soft routing", "soft_routing": True}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"defaults.decoding.base_competes": True}, "defaults.decoding: .* base_competes.*decoder: fusion"),
        ({"datasets.thumos14.decoding.projection": False}, "datasets.thumos14.decoding: .* projection"),
        ({"defaults.supervision.look_swap": 0.25}, "defaults.supervision: .* look_swap. Delete"),
        ({"models.main.ov.look_swap": 0.25}, "models.main.ov: .* look_swap. Delete"),
        ({"best.logit_scale": 50, "best.clip_for_base": True}, "best: .* clip_for_base, logit_scale"),
        ({"tables.heads.rows": [{}, SOFT_ROUTING]}, "tables.heads, row 2: .* soft_routing"),
        ({"tables.improvements.rows": [{}, SOFT_ROUTING | {"n_coarse": 1}]}, "row 2: .* soft_routing"),
        ({"tables.improvements.rows": [SOFT_ROUTING]}, "tables.improvements: every row .* Delete the table"),
        ({"results.zero_shot.rows": [{"proposal_scores": True}]}, "zero_shot, row 1: .* proposal_scores"),
        ({"timelines.rows": [{"decoder": "open"}]}, "timelines, row 1: `decoder: open` .*decoder: fusion"),
    ],
)
def test_a_retired_setting_that_is_on_is_refused_with_the_upgrade_step(changes, message, tmp_path):
    with pytest.raises(InputError, match=message):
        load(tmp_path, changes)
