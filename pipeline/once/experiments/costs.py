"""What one run, or many that share their work, will cost. Nothing here spends."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from once.arrays.numbering import distinct
from once.arrays.ragged import Ragged
from once.config.learner import Recipe
from once.config.llm import Asked, TaskPlan
from once.config.settings import Settings
from once.config.training import TrainPlan
from once.data.ingested import Ingested
from once.dire.architecture import Architecture, Shape, why_not_split
from once.dire.concator import load_tokenizer
from once.dire.trie import Trie
from once.encoders.tokenizing import tokenize
from once.experiments.current_tables import ingested
from once.genre.budget import CAP, cap_usd
from once.genre.estimate import TaskEstimate, estimate_tasks
from once.genre.journal.database import open_journal
from once.genre.journal.exports import read_replies
from once.genre.journal.shared import import_missing
from once.runtime.device import Compute
from once.runtime.text_tables import terminal
from once.steps.durations import caching_seconds, duration, local_seconds, tuning_seconds
from once.steps.plan import read_settings
from once.steps.planning import make_plans
from once.storage import hub
from once.storage.hashing import digest
from once.storage.locations import locate_model
from once.training.shown_items import ShownItems
from once.workspace.paths import TASKS, Workspace
from once.workspace.repository import require_workspace

WRITTEN_TOKENS = 30  # in a typical summary, or another field that a task adds to an item
READING = 0.4  # the cost of encoding an item, beside that of learning from it


def estimate(workspace: Workspace) -> "CostEstimate":
    """What the workspace's params.yaml will cost. Nothing in the workspace changes."""
    require_workspace()
    settings = read_settings(workspace)
    costs = CostEstimate(workspace)
    with ingested(workspace, settings) as folder:
        costs.add(settings, folder)
    return costs


@dataclass
class CostEstimate:
    """The requests, dollars, disk and time that one or more runs will take; `str` gives them as a report.

    A request or a cache that several runs need counts once.
    """

    workspace: Workspace
    tasks: dict[str, TaskEstimate] = field(default_factory=dict)
    batch: bool = False
    llm: Asked | None = None  # the paid model with the lowest cap
    generating_seconds: float = 0.0
    cache_bytes: int = 0
    caching_seconds: float = 0.0
    epoch_seconds: float = 0.0  # one epoch of each run
    training_seconds: float = 0.0  # every epoch of every seed
    _cache_tokens: dict[str, int] = field(default_factory=dict)  # by each cache's key
    _counted: set[str] = field(default_factory=set)  # the keys of requests, and of whole sets of them

    @property
    def total(self) -> TaskEstimate:
        return sum(self.tasks.values(), TaskEstimate())

    def add(self, settings: Settings, ingest: Path) -> None:
        """Count one more run, whose data set's tables are in the folder `ingest`."""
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
        device = f"Device: {Compute.choose().device_name}."
        return "\n".join([device, *self._describe_requests(), *self._describe_encoder()])

    def _describe_requests(self) -> Iterator[str]:
        if not self.tasks:
            yield "GENRE: no requests, $0."
            return
        rows = []
        for name, task in (self.tasks | {"total": self.total}).items():
            counts = (task.rows, task.requests, task.input_tokens, task.output_tokens)
            rows.append([name, *(f"{count:,}" for count in counts), f"{task.usd:,.4f}"])
        yield terminal(["stage", "rows", "requests", "input tokens", "output tokens", "dollars"], rows)
        yield "Requests leave out repeats, and the replies that are kept already."
        cap = cap_usd(self.llm)
        verdict = "above" if self.total.usd > cap else "within"
        yield f"GENRE: {verdict} the cap of ${cap:g}, which {CAP} or overrides.llm.budget_usd sets."
        if self.generating_seconds:
            yield f"GENRE: about {duration(self.generating_seconds)} with the local model on this machine."

    def _describe_encoder(self) -> Iterator[str]:
        if not self._cache_tokens:
            yield "DIRE: off, so there is no cache."
            return
        several = f" in {len(self._cache_tokens)} caches" if len(self._cache_tokens) > 1 else ""
        yield (
            f"cache: {sum(self._cache_tokens.values()):,} tokens{several}, {self.cache_bytes / 1e9:.3f} GB "
            f"on disk, about {duration(self.caching_seconds)} from scratch."
        )
        if self.training_seconds:
            yield (
                f"train: the tuned layers take about {duration(self.epoch_seconds)} an epoch, and "
                f"{duration(self.training_seconds)} if no seed stops early."
            )

    def _add_requests(self, settings: Settings, plans: dict[str, TaskPlan], ingest: Path, data: str) -> None:
        llm = settings.llm
        key = digest(data, [plan.model_dump_json() for plan in plans.values()])
        if key in self._counted or llm.backend == "release":
            return
        items, users = (pl.read_parquet(ingest / f"{name}.parquet") for name in ("items", "users"))
        with open_journal() as journal:
            if not self._counted:
                journal.add(read_replies(self.workspace.folder("replies")).values())
                import_missing(journal, self.workspace)
            estimates = estimate_tasks(plans.values(), llm, journal, items, users, self._counted)
        self._counted.add(key)
        for name, task in estimates.items():
            self.tasks[name] = self.tasks.get(name, TaskEstimate()) + task
        if llm.backend == "local":
            self.generating_seconds += local_seconds(llm, sum(estimates.values(), TaskEstimate()))
        else:
            self.batch |= llm.batch
            self.llm = min(llm, self.llm or llm, key=cap_usd)

    def _add_encoder(self, settings: Settings, plan: TrainPlan, ingest: Path, cache: str) -> None:
        folder = hub.fetch(locate_model(str(settings.encoder.model)), plan.cache.revision, hub.TEXT_FILES)
        model = Shape.read(folder)
        causal = not why_not_split(folder) and Architecture.read(folder).family.causal
        items = pl.read_parquet(ingest / "items.parquet")
        if cache not in self._cache_tokens:
            tokens = tokenize(items, load_tokenizer(folder), plan.text).to_arrow()["tokens"]
            nodes = len(Trie.build(Ragged.from_arrow(tokens), causal=causal).tokens)
            for name, limit in settings.augment.written_fields(settings.dataset).items():
                nodes += 0 if name == "title" else items.height * min(WRITTEN_TOKENS, limit)
            self._cache_tokens[cache] = nodes
            rows = items.height if plan.cache.pooled else nodes
            self.cache_bytes += rows * model.width * (4 if plan.cache.exact or plan.cache.pooled else 2)
            self.caching_seconds += caching_seconds(nodes, plan.cache.frozen_layers, model)
        if plan.tuned_layers:
            data = Ingested(ingest, plan.history)
            recipe = plan.learner(data.kind).recipe
            if data.is_log and recipe.tuning_passes and recipe.fusion == "mean":
                epochs = min(recipe.tuning_passes, plan.epochs)
                reads = 1 + 2 * READING / epochs  # every item is read before the passes, and after them
            else:
                reads = _items_in_an_epoch(data, recipe) / items.height + READING  # and for validation
                epochs = plan.epochs + recipe.final_epochs if data.is_log else plan.epochs
            encoded = reads * self._cache_tokens[cache]
            epoch = tuning_seconds(round(encoded), plan.tuned_layers, model, lora=plan.lora)
            self.epoch_seconds += epoch
            self.training_seconds += epoch * epochs * len(plan.seeds)


def _items_in_an_epoch(data: Ingested, recipe: Recipe) -> int:
    """The distinct items that one batch takes through the tuned layers, times the number of batches."""
    train = data.cases("train")
    objective = ShownItems(cases=train, batch_size=recipe.batch_size, negatives=recipe.negatives, seed=0)
    batch = objective.batch(0, 0, objective.generator(0, 0))
    history = batch.users.history
    if recipe.fusion == "mean":
        history = history.where(history.columns < int(recipe.prefixes))
    return len(distinct(history.values, batch.candidates)) * objective.steps
