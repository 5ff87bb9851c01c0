"""What is in a stage's key, and what is not."""

import ast
import shutil
import sys
from pathlib import Path

import pytest
from pydantic import create_model

from once.config import fingerprint
from once.config.base import Section
from once.config.fingerprint import SourceCode
from once.config.params import resolve
from once.config.syntax import tree_digest
from once.errors import OnceError
from once.steps.keys import stage_keys
from once.steps.planning import make_plans

ROOT = Path(__file__).parents[1]
PROGRAM = """
class Scale(Base, flag=True):
    async def apply(self, x, /, *rest, by=2.0, **named) -> "Scale":
        with open(x) as file, lock:
            match [y async for y in file if y][1:]:
                case [None, *_] | {"é": 1}:
                    return f"{x!r:>{by}} of {by:.1%}" "\\U0001fae8", b"", ..., lambda: -1
"""


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    """A copy of the code, which the keys are taken from."""
    for name in ("pipeline/once", "stages/once_stages"):
        shutil.copytree(ROOT / name, tmp_path / Path(name).name, ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(SourceCode, "_folder_of", lambda *_: tmp_path)
    return tmp_path


def append(path, text):
    path.write_text(path.read_text("utf-8") + text, "utf-8")


def test_comments_docstrings_and_formatting_change_no_key_but_code_does(checkout):
    plans = make_plans(resolve({}))
    before = stage_keys(plans, checkout)

    def changed():
        return {stage for stage, key in stage_keys(plans, checkout).items() if key != before[stage]}

    for path in checkout.glob("once*/**/*.py"):
        tree = ast.parse(path.read_bytes())
        for node in ast.walk(tree):
            if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
                node.body.insert(0, ast.Expr(ast.Constant("A new docstring.")))
        path.write_text(ast.unparse(tree) + "\n# A comment.\n", "utf-8")
    assert changed() == set()

    append(checkout / "once/dire/packing.py", "EDITED = True\n")
    assert "train" in changed()
    assert not changed() & {"ingest", "tokenize", "cache"}

    append(checkout / "once/config/base.py", "EDITED = True\n")
    assert {"ingest", "tokenize"} <= changed()
    assert not changed() & {"cache", "cache_synthetic"}


def test_the_caches_key_has_its_version(tmp_path, monkeypatch):
    plans = {"cache": make_plans(resolve({}))["cache"]}
    before = stage_keys(plans, tmp_path)
    monkeypatch.setattr("once.steps.keys.STATES_VERSION", 99)
    assert stage_keys(plans, tmp_path) != before


def test_a_syntax_trees_hash_is_the_same_on_every_python():
    assert tree_digest(ast.parse(PROGRAM))[:16] == "470674c3a4912e0e"


@pytest.mark.parametrize(
    ("old", "new"),
    [("2.0", "2"), ("None", "False"), ('b""', '""'), ("!r", "!s"), ("[1:]", "[:1]"), (", /", ""), ("é", "e")],
)
def test_each_change_of_meaning_changes_the_hash(old, new):
    assert tree_digest(ast.parse(PROGRAM.replace(old, new))) != tree_digest(ast.parse(PROGRAM))


def test_a_plug_in_and_what_it_imports_are_in_the_key_and_never_run(tmp_path):
    files = {
        "mine/__init__.py": "",
        "mine/encoder.py": "import torch\nfrom . import sizes\ndef late():\n    import helpers.maths\n",
        "mine/sizes.py": "raise SystemExit\n",
        "helpers/maths.py": "from once.arrays.ragged import Ragged\n",
        "unused.py": "",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    plan = create_model("Plan", __base__=Section, parts=list)(parts=[{"_target_": "mine.encoder.Encoder"}])

    needed = sorted(Path(name) for name in files if name != "unused.py")
    assert SourceCode(tmp_path).own_files(["mine.encoder.Encoder"]) == needed
    for name in files:
        before = stage_keys({"replies": plan}, tmp_path)
        append(tmp_path / name, "EDITED = True\n")
        assert (stage_keys({"replies": plan}, tmp_path) != before) == (Path(name) in needed)
    assert "mine" not in sys.modules

    append(tmp_path / "mine/sizes.py", "def broken(:\n")
    with pytest.raises(OnceError, match=r"sizes\.py, line 3, is not valid Python"):
        stage_keys({"replies": plan}, tmp_path)


def test_an_installed_plug_in_is_in_the_key_but_is_no_file_of_the_workspace(tmp_path, monkeypatch):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/installed_part.py").write_text("class Part: ...\n")
    monkeypatch.syspath_prepend(tmp_path / "site")
    assert list(SourceCode(tmp_path).files(["installed_part.Part"])) == ["installed_part"]
    assert SourceCode(tmp_path).own_files(["installed_part.Part"]) == []


def test_a_file_is_parsed_once_on_a_machine(tmp_path, monkeypatch):
    first = SourceCode(tmp_path).fingerprint(["once_stages.train"])
    monkeypatch.setattr(fingerprint, "parse_source", None)
    assert SourceCode(tmp_path).fingerprint(["once_stages.train"]) == first
