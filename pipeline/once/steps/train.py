"""The `train` stage: for each seed, the learnt weights, every item's vector and the curves."""

from dataclasses import replace

import pyarrow.compute as pc

from once.assembly import Content, build_recommender, check_parts
from once.config.fingerprint import SourceCode, targets_in
from once.config.model import Sizes
from once.config.training import TrainManifest, TrainPlan
from once.data.ingested import Ingested
from once.dire.concator import load_tokenizer
from once.dire.states import MANIFEST
from once.runtime import distributed
from once.runtime.device import Compute
from once.steps import inputs
from once.steps.encoder_files import encoder_folder
from once.steps.seed_training import SeedTraining
from once.steps.together import resumable_output
from once.storage.disk import write_json
from once.storage.hashing import digest, file_digest
from once.workspace.paths import Workspace


def train(workspace: Workspace) -> None:
    plan = workspace.read_plan("train", TrainPlan)
    data = inputs.read_data(workspace, history=plan.history, profiles=plan.profiles)
    model = encoder_folder(workspace, str(plan.cache.revision)) if plan.tuned_layers else None
    content = inputs.read_content(workspace, model)
    if not (plan.cache.revision or plan.text.vectors):
        plan, content = _without_empty_fields(plan, content, len(data.items))
    learner = plan.learner(data.kind)
    sizes = _sizes(workspace, plan, data, content)
    config = plan.model_config_for(data.kind, repeats=data.builder.repeats, sizes=sizes)
    config = config.model_copy(update={"rated": data.builder.dislikes and not data.is_log})
    check_parts(config, learner.recipe)
    recommender = build_recommender(config)
    if not recommender.matches:  # a shortlist needs a quick score for every item
        config = config.model_copy(update={"evidence": None})
    if (
        learner.recipe.text_evidence
        and recommender.has_user_vectors
        and len(content.tokens) > len(data.items)
    ):
        config = config.model_copy(update={"profiles": "text"})
        data = replace(data, as_text=True)
    plugins = SourceCode(workspace.root).own_files(targets_in(config.model_dump(mode="json")))
    manifest = TrainManifest(
        config=config,
        learner=learner,
        seeds=plan.seeds,
        compute_dtype=Compute.choose(exact=plan.cache.exact).dtype_name,
        tables=inputs.tables_digest(workspace),
        plugins={path.as_posix(): inputs.code_digest(workspace.root / path) for path in plugins},
    )
    files = [workspace.plan_file("train"), *(cache / MANIFEST for cache in inputs.caches(workspace))]
    key = digest(manifest.compute_dtype, manifest.tables, *map(file_digest, files))
    with resumable_output(workspace, "train", key) as folder:
        for seed in plan.seeds:
            SeedTraining(manifest, data, folder, seed, plan.epochs).run(content)
        if distributed.rank() == 0:
            write_json(folder / "manifest.json", manifest.model_dump(mode="json"))


def _without_empty_fields(plan: TrainPlan, content: Content, items: int) -> tuple[TrainPlan, Content]:
    """The word encoder learns a view for each field, and would learn nothing for one that no item has."""
    tokens = content.tokens
    fields = {
        name: limit for name, limit in plan.text.fields.items() if len(pc.list_flatten(tokens[name][:items]))
    }
    text = plan.text.model_copy(update={"fields": fields})
    return plan.model_copy(update={"text": text}), replace(content, tokens=tokens.select(list(fields)))


def _sizes(workspace: Workspace, plan: TrainPlan, data: Ingested, content: Content) -> Sizes:
    augmentations = data.builder.augmentations
    vectors = content.word_vectors
    return Sizes(
        items=len(data.items),
        users=len(data.user_ids),
        categories=int(data.categories.max()) + 1,
        topics=int(augmentations.topics.values.max(initial=0)) + 1,
        regions=int(augmentations.regions.values.max(initial=0)) + 1,
        words=0 if plan.cache.revision else load_tokenizer(workspace.folder("tokenize")).get_vocab_size(),
        word_width=plan.learner(data.kind).recipe.width if vectors is None else vectors.shape[1],
        vector_width=len(content.tokens["vector"][0]) if plan.text.vectors else 0,
    )
