"""`once upgrade`, on workspaces laid out as the first release did."""

import json
import shutil
from copy import deepcopy

import pytest
import yaml

from once.cli.main import main
from once.errors import OnceError
from once.storage.hashing import digest, file_digest
from once.workspace.merging import merge_mappings
from once.workspace.repository import FILES, TEMPLATE
from once.workspace.upgrade import LAYOUTS

OWN_STAGE = """\
  # Our weekly list.
  top:
    cmd: once recommend --all data/top.csv
    deps: [data/train]
"""
OLD = {
    "train": {"cmd": "train", "deps": ["a", "b"], "outs": [{"model": {"persist": True}}]},
    "report": {"cmd": "report"},
    "retired": {"cmd": "retired"},
}
NEW = {
    "train": {"cmd": "fit", "deps": ["a", "c"], "outs": ["model", "curves"]},
    "report": {"cmd": "report", "deps": ["model"]},
    "refit": {"cmd": "refit"},
}


@pytest.fixture
def released(workspace):
    for source in (LAYOUTS / "1").iterdir():
        shutil.copyfile(source, workspace.root / FILES[source.name])
    workspace.commit()
    return workspace


def contents(workspace):
    return {name: (workspace.root / name).read_bytes() for name in FILES.values()}


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_the_stored_layout_is_the_releases():
    files = {path.name: file_digest(path) for path in sorted((LAYOUTS / "1").iterdir())}
    assert digest(files)[:16] == "a622d8fd58ea7bd0"


def test_plan_names_the_upgrade_which_gives_a_new_workspaces_files(released):
    with (released.root / ".dvc/config").open("a") as config:
        config.write("['remote \"team\"']\n    url = ../remote\n")
    before = contents(released)
    with pytest.raises(OnceError, match="Run `once upgrade`"):
        released.run("plan")
    main(["upgrade"])
    expected = {name: (TEMPLATE / source).read_bytes() for source, name in FILES.items()}
    assert contents(released) == expected | {name: before[name] for name in ("params.yaml", ".dvc/config")}
    assert (released.run("plan").root / "data/plan/train.json").exists()


def test_the_users_edits_are_kept_and_a_second_upgrade_changes_nothing(released, capsys):
    pipeline, ignored = (released.root / name for name in ("dvc.yaml", "data/.gitignore"))
    edit(pipeline, "\nplots:\n", f"\n{OWN_STAGE}plots:\n")
    edit(pipeline, "    - data/plan/train.json\n", "    - data/plan/train.json\n    - notes.txt\n")
    edit(pipeline, "    outs:\n    - data/cache\n", "    outs:\n    - data/cache:\n        push: false\n")
    edit(ignored, "!/.gitignore\n", "!/.gitignore\n!/README.md\n")
    main(["upgrade"])

    stages = yaml.safe_load(pipeline.read_text())["stages"]
    expected = yaml.safe_load((TEMPLATE / "stages.yaml").read_text())["stages"] | yaml.safe_load(OWN_STAGE)
    expected["train"]["deps"].append("notes.txt")
    expected["cache"]["outs"] = [{"data/cache": {"push": False}}]
    for stage in (*stages.values(), *expected.values()):
        stage["deps"] = sorted(stage.get("deps", []))
    assert stages == expected and "# Our weekly list." in pipeline.read_text()
    assert ignored.read_text() == (TEMPLATE / "data-gitignore").read_text() + "!/README.md\n"

    edit(pipeline, "once_stages train", "once_stages train  # an edit made after the upgrade")
    upgraded = contents(released)
    main(["upgrade"])
    assert contents(released) == upgraded and capsys.readouterr().out.endswith("is up to date.\n")


def test_a_conflict_is_named_and_nothing_is_changed(released):
    edit(released.root / "dvc.yaml", "    always_changed:", "    meta: mine\n    always_changed:")
    before = contents(released)
    with pytest.raises(SystemExit, match=r'stages\.plan\.meta is "mine", but must be \{"layout"'):
        main(["upgrade"])
    assert contents(released) == before


def test_a_newer_layout_is_refused(workspace):
    edit(workspace.root / "dvc.yaml", "layout: ", "layout: 9")
    with pytest.raises(OnceError, match="newer release"):
        workspace.run("plan")


def test_a_merge_takes_each_sides_changes():
    edited = deepcopy(OLD) | {"mine": {"cmd": "mine"}}
    edited["train"]["deps"] = ["b", "d"]
    edited["train"]["outs"][0]["model"]["push"] = False
    del edited["report"]
    assert merge_mappings(OLD, NEW, edited) == []
    assert edited == {
        "train": {"cmd": "fit", "deps": ["d", "c"], "outs": [{"model": {"push": False}}, "curves"]},
        "refit": {"cmd": "refit"},
        "mine": {"cmd": "mine"},
    }


def test_a_merge_names_what_both_sides_changed():
    edited = deepcopy(OLD) | {"refit": {"cmd": "my own"}, "retired": {"cmd": "still used"}}
    edited["train"]["cmd"] = "nice train"
    assert [conflict.split()[0] for conflict in merge_mappings(OLD, NEW, edited)] == [
        "train.cmd",
        "refit",
        "retired",
    ]


def test_hub_models_keep_the_commits_of_the_last_run(released):
    """The plans are those that the release wrote, less the keys that do not matter here."""
    asked = {"encoder": {"model": "owner/encoder", "revision": None}}
    asked["llm"] = {"model": "owner/writer", "revision": "stable"}
    plans = {task: {"llm": None} for task in ("summarize", "generate", "chain")}
    plans |= {"profile": {"llm": {"revision": "b" * 40}}, "tokenize": {"revision": "a" * 40}}
    (released.root / "data/plan").mkdir()
    for stage, plan in (plans | {"report": {"settings": asked}}).items():
        (released.root / f"data/plan/{stage}.json").write_text(json.dumps({"settings": plan}))
    released.shell("dvc", "commit", "--force", "plan")
    shutil.rmtree(released.root / "data/plan")  # as DVC does before `plan` runs
    main(["upgrade"])
    assert yaml.safe_load((released.root / "hub.lock").read_text()) == {
        "owner/encoder": "a" * 40,
        "owner/writer@stable": "b" * 40,
    }
