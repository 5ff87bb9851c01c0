import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from once.config.params import load_settings, resolve
from once.data.sets.sample import write_sample
from once.errors import OnceError
from once.steps.planning import make_plans
from once.workspace import repository as template

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"modle": "naml"}, "modle is not one of: dataset, source"),
        ({"model": "nalm"}, "nalm is not one of: .*naml"),
        ({"encoder": "smol"}, "words, a hub id"),
        ({"augment": "cs+pu"}, "'pu' is not one of: cs, up, cg, up_cg, none, all"),
        ({"tune": {"layer": 1}}, "tune.layer is not one of: layers, lora"),
        ({"tune": {"layers": -1}}, "tune.layers is -1"),
        ({"tune": {"layers": 31}}, "Choose from 0 to 30, or all"),
        ({"train": {"epochs": 0}}, "train.epochs is 0"),
        ({"train": {"seeds": [1, 1]}}, "listed twice"),
        ({"overrides": {"recipe": {"rl": 1}}}, "overrides.recipe.rl is not one of: .*, lr"),
        ({"overrides": {"recipe": {"lr": "fast"}}}, "recipe.lr is 'fast'"),
        ({"overrides": {"recipe": 3}}, "recipe is 3"),
        ({"overrides": {"dataset": [1]}}, r"overrides.dataset is \[1\], but takes keys among"),
        (
            {"overrides": {"model.history_encoder.heads": 4, "model.history_encoder": "fastformer"}},
            "overrides.model.history_encoder is given as one value",
        ),
        ({"overrides": {"llm": {"provider": "vllm"}}}, "overrides.llm.provider is not one of: model"),
        ({"overrides": {"dataset": {"protocol": "mine"}}}, "'standard'"),
        ({"overrides": {"dataset": {"fields": ["titel"]}}}, "titel is not one of: title, category"),
        ({"overrides": {"augment": {"prompts": {"sc": "a.yaml"}}}}, "prompts.sc is not one of: cs, up"),
        ({"overrides": {"concator": {"opening": "{title}"}}}, "no placeholder but {noun}"),
        ({"source": "somewhere"}, "sample reads no source"),
        ({"dataset": "mind", "source": "nowhere"}, "nowhere is not a folder"),
        ({"llm": "openai", "overrides": {"llm": {"provider": "vllm", "batch": True}}}, "no Batch API"),
        ({"llm": "release", "domain": "book"}, "never released for Goodreads"),
        ({"llm": "release", "domain": "film"}, "news and book, not film"),
        ({"llm": "release", "overrides": {"augment": {"generated": 3}}}, "the release has 2"),
        ({"overrides": {"dataset": {"protocol": "paper"}}}, "paper's data sets, mind and goodreads"),
        ({"dataset": "tables"}, "tables needs a source"),
        (["a list"], "the file is"),
    ],
)
def test_a_mistake_is_named_with_its_choices(params, message):
    with pytest.raises(OnceError, match=message):
        make_plans(resolve(params))


def test_params_as_people_type_them(tmp_path):
    text = "\ufeffaugment: up + cs\r\noverrides:\r\n  recipe.lr: 1e-4\r\n"
    text += "  dataset: {fields: [title, abstract]}\r\n"
    (tmp_path / "params.yaml").write_bytes(text.encode())
    settings = load_settings(tmp_path / "params.yaml")
    assert (settings.recipe.lr, settings.augment.tasks) == (1e-4, ["cs", "up"])
    assert list(settings.dataset.fields.items()) == [("title", 20), ("abstract", 50)]


@pytest.mark.parametrize("text", ["model: [naml", "model: naml\nmodel: naml"])
def test_broken_yaml_names_its_line(tmp_path, text):
    (tmp_path / "params.yaml").write_text(text)
    with pytest.raises(OnceError, match=r"line \d"):
        load_settings(tmp_path / "params.yaml")


def test_another_model_does_not_inherit_the_presets_revision():
    assert resolve({}).llm.revision
    assert resolve({"overrides": {"llm": {"model": "owner/other"}}}).llm.revision is None
    assert resolve({"overrides": {"llm": {"revision": "v2", "model": "owner/other"}}}).llm.revision == "v2"
    assert resolve({"overrides": {"llm.revision": "v2", "llm.model": "owner/other"}}).llm.revision == "v2"


def test_dotted_keys_add_up():
    overrides = {
        "dataset.fields.title": 9,
        "dataset.fields.abstract": 5,
        "llm.price.input": 1,
        "llm.price.output": 2,
    }
    settings = resolve({"llm": "openai", "overrides": overrides})
    assert (settings.dataset.fields, settings.llm.price.output) == ({"title": 9, "abstract": 5}, 2)


def test_keys_may_be_dotted_at_any_depth_and_a_blank_section_changes_nothing():
    settings = resolve({"overrides": {"recipe": {"lora.rank": 8}, "dataset": {"fields.title": 9}}})
    assert (settings.recipe.lora.rank, settings.dataset.fields) == (8, {"title": 9})
    assert resolve({"overrides": {"recipe": {"lora": None}, "encoder": None}}) == resolve({})


@pytest.mark.parametrize("dotted", [["abstract", "title"], {"abstract": 50, "title": 9}])
@pytest.mark.parametrize("nested", [["category", "title"], {"category": 6, "title": 20}])
def test_nested_fields_take_the_place_of_dotted_ones(dotted, nested):
    """This is what a grid or `dvc exp run -S` lays over a params.yaml with dotted keys."""
    settings = resolve({"overrides": {"dataset": {"fields": nested}, "dataset.fields": dotted}})
    assert list(settings.dataset.fields.items()) == [("category", 6), ("title", 20)]


def test_overridden_fields_take_the_place_of_a_presets(tmp_path):
    (tmp_path / "presets/dataset").mkdir(parents=True)
    (tmp_path / "presets/dataset/mine.yaml").write_text("defaults: [sample, _self_]\nfields: {title: 9}")
    params = {"dataset": "mine", "overrides": {"dataset.fields": {"category": 6, "title": 20}}}
    assert list(resolve(params, tmp_path).dataset.fields.items()) == [("category", 6), ("title", 20)]


def test_a_presets_own_value_wins_over_the_conditional_one_that_it_inherits(tmp_path):
    (folder := tmp_path / "presets/recipe").mkdir(parents=True)
    (folder / "quick.yaml").write_text("defaults: [paper, _self_]\nlr: 0.5")
    (folder / "wide.yaml").write_text("defaults: [quick, _self_]\nwidth: 8\nwhen: {goodreads: {width: 16}}")
    (folder / "plain.yaml").write_text("defaults: [paper, _self_]\nwidth: 8")
    for name, expected in {"quick": (0.5, 64), "wide": (0.5, 16), "plain": (1e-4, 8)}.items():
        recipe = resolve({"dataset": "goodreads", "recipe": name}, tmp_path).recipe
        assert (recipe.lr, recipe.width) == expected


def test_a_run_keeps_to_its_plan(workspace, tmp_path):
    write_sample(tmp_path / "raw")
    workspace.set(dataset="mind", source=tmp_path / "raw").run("plan")
    workspace.override(dataset={"history": 1}).run("ingest")
    assert workspace.json("data/ingest/statistics.json")["items_per_user"] > 1
    (tmp_path / "raw/dev/news.tsv").write_text("edited")
    with pytest.raises(OnceError, match="plan of ingest is out of date"):
        workspace.run("ingest")


def test_only_the_chain_profiles_only_new_users():
    def profile(augment):
        return make_plans(resolve({"augment": augment, "llm": "openai", "encoder": "words"}))["profile"]

    assert profile("cg").llm is None
    assert profile("all").new_users_only
    assert not profile("up+up_cg").new_users_only


def test_the_papers_recipe_has_the_papers_learning_rate_on_each_data_set():
    rates = [resolve({"dataset": name, "recipe": "paper"}).recipe.lr for name in ("mind", "goodreads")]
    assert rates == [1e-3, 1e-4]
    assert (
        resolve({"dataset": "goodreads", "recipe": "paper", "overrides": {"recipe.lr": 0.5}}).recipe.lr == 0.5
    )


def test_plan_imports_no_heavy_library(workspace):
    workspace.set(augment="all", llm="local", encoder="smollm2-135m")
    code = (
        "import sys, once_stages.plan as p, pathlib; p.main(p.Workspace(pathlib.Path())); print(*sys.modules)"
    )
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "hydra" in loaded and not {"torch", "transformers", "polars", "openai"} & set(loaded)


def test_the_checkout_is_a_workspace_like_any_other():
    for source, name in template.FILES.items():
        ours, theirs = (ROOT / name).read_text(), (template.TEMPLATE / source).read_text()
        if name == "params.yaml":  # users edit it
            assert yaml.safe_load(ours).keys() == yaml.safe_load(theirs).keys()
        elif name != ".dvc/config":  # users add remotes to it
            assert ours == theirs


def test_dvc_finds_no_second_pipeline_in_the_checkout():
    assert not [path for root in ("pipeline", "stages", "tests") for path in (ROOT / root).rglob("dvc.yaml")]
