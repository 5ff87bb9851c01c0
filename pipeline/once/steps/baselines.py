"""The `baselines` stage: how recommenders that need no gradient do on the test split."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from once.arrays.ragged import Array
from once.assembly import untuned_layers
from once.config.training import BaselinesPlan
from once.data.ingested import Ingested
from once.dire.hidden_states import HiddenStates
from once.dire.states import States
from once.encoders.given import given_states
from once.evaluation.baselines.catalogue import catalogue_baselines
from once.evaluation.baselines.features import Features, state_features, word_features
from once.evaluation.baselines.shown import shown_baselines
from once.evaluation.top_k import rank_targets
from once.runtime.device import Compute
from once.steps.encoder_files import encoder_folder
from once.workspace.paths import Workspace

AMONG_SHOWN = ("random", "popularity", "item_knn", "text_similarity")


def baselines(workspace: Workspace) -> None:
    plan = workspace.read_plan("baselines", BaselinesPlan)
    data = Ingested(workspace.folder("ingest"), plan.history)
    test = data.cases("test")
    items = len(data.items)
    text = _text_features(workspace, plan, np.arange(items) if data.is_log else test.items())
    scores = {} if data.is_log else shown_baselines(data, test, text)
    ranks = {}
    for name, ranker in catalogue_baselines(data, text) if data.is_log else ():
        ranked, scores[name] = rank_targets(ranker, test, items, data.catalogue("test"))
        ranks[name] = pa.StructArray.from_arrays([ranked.above, ranked.last], ["above", "last"])
    with workspace.output("baselines") as folder:
        shown = {name: scores[name].astype(np.float32) for name in AMONG_SHOWN}
        pq.write_table(pa.table(shown), folder / "scores.parquet")
        if ranks:
            pq.write_table(pa.table(ranks), folder / "ranks.parquet")


def _text_features(workspace: Workspace, plan: BaselinesPlan, items: Array) -> Features:
    tokens = pq.read_table(workspace.data / "tokenize/tokens.parquet")
    given = "vector" in tokens.column_names
    if not (given or plan.cache.revision):
        return word_features(tokens)
    states = given_states(tokens) if given else States([workspace.folder("cache")])
    compute = Compute.choose(exact=plan.cache.exact)
    model = encoder_folder(workspace, str(plan.cache.revision)) if plan.tuned_layers else None
    top = untuned_layers(model, states, compute)
    hidden_states = HiddenStates(states=states, top=top, skipped=states.skipped(tokens), compute=compute)
    return state_features(hidden_states, items)
