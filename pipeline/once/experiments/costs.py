"""What one run, or many that share their work, will cost. Nothing here spends."""

from dataclasses import astuple, dataclass, field
from pathlib import Path

import polars as pl

from once.arrays.ragged import Ragged
from once.config.llm import TaskPlan
from once.config.params import load_settings
from once.config.settings import Settings
from once.config.training import TrainPlan
from once.dire.architecture import Architecture
from once.dire.concator import load_tokenizer
from once.dire.trie import Trie
from once.encoders.tokenizing import tokenize
from once.errors import OnceError
from once.genre.budget import CAP, DEFAULT_CAP
from once.genre.estimate import TaskEstimate, estimate_tasks
from once.genre.journal.database import open_journal
from once.genre.journal.exports import read_replies
from once.genre.journal.shared import import_missing
from once.runtime.environment import setting
from once.runtime.text_tables import terminal
from once.steps.durations import caching_seconds, duration, local_seconds, tuning_seconds
from once.steps.planning import make_plans
from once.storage import hub
from once.storage.hashing import digest
from once.storage.locations import locate_model
from once.workspace import repository
from once.workspace.paths import INGEST, REPLIES, TASKS

DESCRIPTION_TOKENS = 30  # that the summarizer typically adds to an item


def estimate() -> "CostEstimate":
    repository.require_workspace()
    if repository.dvc("repro", "--quiet", "ingest").returncode:
        raise OnceError("There is no estimate, since `dvc repro ingest` failed.")
    bill = CostEstimate()
    bill.add(load_settings(), INGEST)
    return bill


@dataclass
class CostEstimate:
    """A request or a cache that several runs need counts once."""

    tasks: dict[str, TaskEstimate] = field(default_factory=dict)
    batch: bool = False
    generating: float = 0.0  # seconds
    cache_bytes: int = 0
    caching: float = 0.0
    first_epochs: float = 0.0
    all_epochs: float = 0.0
    _nodes: dict[str, int] = field(default_factory=dict)  # of each cache
    _counted: set[str] = field(default_factory=set)  # requests, and whole sets of them

    @property
    def total(self) -> TaskEstimate:
        return sum(self.tasks.values(), TaskEstimate())

    def add(self, settings: Settings, ingest: Path) -> None:
        plans = make_plans(settings)
        tasks = {name: plan for name in TASKS if isinstance(plan := plans[name], TaskPlan)}
        if settings.llm.backend != "release" and settings.augment.tasks:
            self._add_requests(settings, tasks, ingest, plans["ingest"].model_dump_json())
        if settings.encoder.model and isinstance(train := plans["train"], TrainPlan):
            cache = digest(
                [plans[name].model_dump_json() for name in ("ingest", "summarize", "tokenize", "cache")]
            )
            self._add_encoder(settings, train, ingest, cache)

    def __str__(self) -> str:
        lines, total = ["GENRE: no requests, $0."], self.total
        if self.tasks:
            rows = [
                [name, *(f"{count:,}" for count in astuple(task)[:4]), f"{task.usd:,.4f}"]
                for name, task in (self.tasks | {"total": total}).items()
            ]
            cap = setting(CAP, DEFAULT_CAP, least=0)
            lines = [
                terminal(["stage", "rows", "requests", "input tokens", "output tokens", "dollars"], rows),
                "Requests leave out repeats, and the replies that are kept already.",
                f"GENRE: {'above' if total.usd > cap else 'within'} the cap of ${cap:g}, which {CAP} sets.",
            ]
        if self.generating:
            lines.append(f"GENRE: about {duration(self.generating)} with the local model on this machine.")
        if not self._nodes:
            return "\n".join([*lines, "DIRE: off, so there is no cache."])
        several = f" in {len(self._nodes)} caches" * (len(self._nodes) > 1)
        lines.append(
            f"cache: {sum(self._nodes.values()):,} tokens{several}, {self.cache_bytes / 1e9:.3f} GB on disk, "
            f"about {duration(self.caching)} from scratch."
        )
        if self.all_epochs:
            lines.append(
                f"train: the tuned layers take about {duration(self.first_epochs)} an epoch, and "
                f"{duration(self.all_epochs)} if no seed stops early."
            )
        return "\n".join(lines)

    def _add_requests(self, settings: Settings, plans: dict[str, TaskPlan], ingest: Path, data: str) -> None:
        llm, key = settings.llm, digest(data, [plan.model_dump_json() for plan in plans.values()])
        if key in self._counted or llm.backend == "release":
            return
        items, users = (pl.read_parquet(ingest / f"{name}.parquet") for name in ("items", "users"))
        with open_journal() as journal:
            if not self._counted:
                journal.add(read_replies(REPLIES).values())
                import_missing(journal)
            estimates = estimate_tasks(plans, llm, journal, items, users, self._counted)
        self._counted.add(key)
        for name, task in estimates.items():
            self.tasks[name] = self.tasks.get(name, TaskEstimate()) + task
        if llm.backend == "local":
            self.generating += local_seconds(llm, sum(estimates.values(), TaskEstimate()))
        else:
            self.batch |= llm.batch

    def _add_encoder(self, settings: Settings, plan: TrainPlan, ingest: Path, cache: str) -> None:
        folder = hub.fetch(locate_model(str(settings.encoder.model)), plan.revision, hub.TEXT_FILES)
        model, items = Architecture.read(folder), pl.read_parquet(ingest / "items.parquet")
        if cache not in self._nodes:
            tokens = tokenize(items, load_tokenizer(folder), plan.text).to_arrow()["tokens"]
            nodes = len(Trie.build(Ragged.from_arrow(tokens), causal=model.family.causal).tokens)
            if "cs" in settings.augment.tasks and settings.summary_field == "description":
                nodes += items.height * min(DESCRIPTION_TOKENS, settings.fields["description"])
            self._nodes[cache] = nodes
            self.cache_bytes += nodes * model.width * (4 if plan.cache.exact else 2)
            self.caching += caching_seconds(nodes, plan.cache.frozen_layers, model)
        if plan.tuned_layers:
            # Reading an item for validation costs under half as much as learning from it.
            encoded = (_items_in_an_epoch(plan, ingest) / items.height + 0.4) * self._nodes[cache]
            epoch = tuning_seconds(round(encoded), plan.tuned_layers, model, lora=plan.lora)
            self.first_epochs += epoch
            self.all_epochs += epoch * plan.epochs * len(plan.seeds)


def _items_in_an_epoch(plan: TrainPlan, ingest: Path) -> int:
    """The distinct items that one batch takes through the tuned layers, times the number of batches."""
    train = pl.scan_parquet(ingest / "impressions.parquet").filter(split="train").collect()
    clicks, recipe = int(train["labels"].list.sum().sum()), plan.recipe
    batch = train.sample(min(recipe.batch_size, train.height), seed=0)
    history = (
        batch["history"].list.tail(int(recipe.prefixes)) if recipe.fusion == "mean" else batch["history"]
    )
    seen = pl.concat([history, batch["candidates"].list.head(1 + recipe.negatives)])
    return seen.explode().n_unique() * -(-clicks // recipe.batch_size)
