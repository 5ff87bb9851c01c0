"""A workspace to run the pipeline in: through real DVC, or stage by stage in this process."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import polars as pl
import yaml

import forkserver
from once.workspace import paths, repository

QUICK = {"augment": "none", "encoder": "words", "llm": "openai", "train": {"epochs": 1, "seeds": [0]}}
LOOPBACK = {"provider": "loopback"}


def on_a_new_machine(monkeypatch, folder):
    monkeypatch.setenv("ONCE_HOME", str(folder))


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def kill(process, how=signal.SIGKILL):
    """The process must lead a process group of its own."""
    os.killpg(process.pid, how)
    return process.communicate()[0]


@dataclass
class Workspace:
    root: Path

    @staticmethod
    def create(root):
        repository.create(root)
        made = Workspace(root)
        made.set(**QUICK, overrides={"llm": LOOPBACK})
        return made

    @property
    def paths(self):
        return paths.Workspace(self.root)

    @property
    def stages(self):
        return list(yaml.safe_load((self.root / "dvc.yaml").read_text())["stages"])

    def with_own_tables(self):
        """40 users, who each click 11 or 12 items."""
        clicks = [f"u{n % 40},i{(n % 40 * 7 + n // 40 * 3) % 70}" for n in range(460)]
        (self.root / "clicks.csv").write_text("\n".join(["user,item", *clicks]))
        (self.root / "items.csv").write_text("\n".join(["id,title", *(f"i{n},thing {n}" for n in range(70))]))
        return self.set(dataset="tables", source=".")

    def stages_before(self, stage):
        return self.stages[: self.stages.index(stage)]

    def set(self, **changes):
        path = self.root / "params.yaml"
        params = yaml.safe_load(path.read_text())
        changes = json.loads(json.dumps(changes, default=str))
        if changes.get("llm", "openai") != params["llm"] == "openai":
            params["overrides"].pop("llm", None)
        path.write_text(yaml.safe_dump(params | changes, sort_keys=False))
        return self

    def override(self, **sections):
        overrides = yaml.safe_load((self.root / "params.yaml").read_text())["overrides"]
        merged = {name: overrides.get(name, {}) | values for name, values in sections.items()}
        return self.set(overrides=overrides | merged)

    def run(self, *stages):
        """In this process, whose current directory must be the workspace. By default, all but the report."""
        for stage in stages or self.stages_before("report"):
            import_module(f"once_stages.{stage}").main(paths.Workspace(Path()))
        return self

    def start(self, *command, forked=True, **options):
        """If `forked`, the command's Python processes find their libraries loaded already."""
        first = [forkserver.commands()] if forked and command[0] in forkserver.COMMANDS else []
        path = os.pathsep.join(map(str, [*first, Path(sys.executable).parent, os.environ["PATH"]]))
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(command, cwd=self.root, env=os.environ | {"PATH": path}, **pipes, **options)

    def shell(self, *command, fails=False, **options):
        """The command's output."""
        process = self.start(*command, **options)
        output = process.communicate(timeout=600)[0]
        assert bool(process.returncode) == fails, output
        assert "Traceback" not in output, output
        return output

    def dvc(self, *arguments):
        """The stages that ran, other than `plan`, which always does."""
        return set(re.findall(r"Running stage '(\w+)'", self.shell("dvc", *arguments))) - {"plan"}

    def commit(self):
        self.shell("git", "add", "--all")
        self.shell("git", "commit", "--allow-empty", "--message", "results")

    def clone(self, name):
        self.shell("git", "clone", ".", f"../{name}")
        return Workspace(self.root.parent / name)

    def json(self, name):
        return json.loads((self.root / name).read_text("utf-8"))

    def table(self, name):
        return pl.read_parquet(self.root / "data" / f"{name}.parquet")

    def scores(self):
        return self.table("evaluate/predictions")["score"].to_numpy()
