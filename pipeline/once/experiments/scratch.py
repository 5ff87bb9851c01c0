"""Run the pipeline's stages in this process, in a temporary workspace that needs neither git nor DVC."""

import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
import yaml
from huggingface_hub.utils.tqdm import are_progress_bars_disabled, enable_progress_bars

from once.config.fingerprint import SourceCode, targets_in
from once.config.params import resolve
from once.genre.ledger import start_run
from once.steps.plan import write_plans
from once.storage.disk import read_json, write_text
from once.storage.home import home
from once.workspace import graph
from once.workspace.paths import Workspace


class Scratch:
    """A temporary workspace, with the presets and plug-ins of the user's folder `root`.

    Like DVC, it runs a stage again only if its plan has changed, or that of a stage before it.
    """

    def __init__(self, workspace: Workspace, root: Path) -> None:
        self.workspace = workspace
        self._root = root
        self._made: dict[str, list[Any]] = {}  # for each stage's output, the plans that led to it

    def make(self, stage: str, params: Mapping[str, Any], *, again: bool = False) -> None:
        """Bring a stage's output up to date with `params`. With `again`, that stage runs in any case."""
        self.make_inputs(stage, params)
        if again:
            self._made.pop(stage, None)
        self.run(stage)

    def make_inputs(self, stage: str, params: Mapping[str, Any]) -> None:
        """Bring all that a stage reads up to date with `params`."""
        self._plan(params)
        for name in graph.lineage(stage)[:-1]:
            self.run(name)

    def plans(self, stage: str) -> list[Any]:
        """All that shapes a stage's output, under the latest params: its plan, and those before it."""
        return [read_json(self.workspace.plan_file(name)) for name in graph.lineage(stage)]

    def run(self, stage: str) -> None:
        """Run one stage under the latest params, unless its output is up to date. Its inputs must be."""
        if self._made.get(stage) != (plans := self.plans(stage)):
            import_module(f"once_stages.{stage}").main(self.workspace)
            self._made[stage] = plans

    def _plan(self, params: Mapping[str, Any]) -> None:
        settings = resolve(params, self._root)
        presets = [path.relative_to(self._root) for path in self._root.glob("presets/*/*.yaml")]
        for path in presets + SourceCode(self._root).own_files(targets_in(settings.model_dump(mode="json"))):
            (self.workspace.root / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(self._root / path, self.workspace.root / path)
        write_text(self.workspace.params, yaml.safe_dump(dict(params), sort_keys=False))
        write_plans(self.workspace, settings)


@contextmanager
def scratch_workspace(root: Path = Path()) -> Iterator[Scratch]:
    """All its runs share one spending cap. It lies in ONCE_HOME, so stored states are linked, not copied."""
    with _as_in_a_stage(), TemporaryDirectory(dir=home("scratch"), ignore_cleanup_errors=True) as folder:
        workspace = Workspace(Path(folder))
        try:
            yield Scratch(workspace, root)
        finally:
            start_run(workspace)  # which removes its ledger


@contextmanager
def _as_in_a_stage() -> Iterator[None]:
    """Set torch up as a stage's own process has it, and afterwards put back all that a stage changes."""
    with ExitStack() as stack:
        stack.callback(sys.path.__setitem__, slice(None), sys.path.copy())
        stack.callback(torch.set_default_dtype, torch.get_default_dtype())
        stack.callback(torch.backends.cuda.enable_cudnn_sdp, torch.backends.cuda.cudnn_sdp_enabled())
        stack.callback(
            torch.use_deterministic_algorithms,
            torch.are_deterministic_algorithms_enabled(),
            warn_only=torch.is_deterministic_algorithms_warn_only_enabled(),
        )
        if not are_progress_bars_disabled():
            stack.callback(_show_progress_bars)
        gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
        stack.enter_context(torch.random.fork_rng(range(gpus)))
        if torch.get_default_device().type != "cpu":
            stack.enter_context(torch.device("cpu"))
        stack.enter_context(torch.inference_mode(False))  # which also turns gradients on
        torch.set_default_dtype(torch.float32)
        yield


def _show_progress_bars() -> None:
    """Those of the hub, and those of transformers, which is too slow to import just for this."""
    enable_progress_bars()
    if transformers := sys.modules.get("transformers"):
        transformers.logging.enable_progress_bar()
