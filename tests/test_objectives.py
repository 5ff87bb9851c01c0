"""Each objective's examples, and its loss against its equation."""

import numpy as np
import pytest
import torch
from torch.nn.functional import logsigmoid, normalize

from once.arrays.ragged import Ragged
from once.assembly import build_objective, start_network
from once.models.index import score_pairs
from once.steps import inputs, trained
from once.training.in_batch import InBatchNegatives
from once.training.shown_items import ShownItems


def training_cases(workspace):
    workspace.run(*workspace.stages_before("train"))
    return inputs.read_data(workspace.paths, history=50, profiles=True).cases("train")


def restarted(workspace):
    """The trained network of a workspace, with its data and recipe."""
    manifest = trained.read_manifest(workspace.run(*workspace.stages_before("baselines")).paths)
    data = trained.read_data(workspace.paths, manifest)
    content = inputs.read_content(workspace.paths, None)
    network = start_network(
        manifest.config, content, categories=data.categories, trained=np.arange(9), seed=0
    )
    network.load_state_dict(trained.read_seed(workspace.paths, 0), strict=False)
    return network, data, manifest.learner.recipe


def test_an_epoch_has_each_click_once_with_its_own_negatives(workspace):
    train = training_cases(workspace)
    objective = ShownItems(cases=train, batch_size=64, negatives=4, seed=0)
    clicks = []
    for batch in (objective.batch(0, step, objective.generator(0, step)) for step in range(objective.steps)):
        for row, (click, *negatives) in zip(batch.rows, batch.candidates, strict=True):
            clicks.append((row, click))
            assert len(set(negatives) & set(train.shown[row][train.labels[row] == 0])) == 4
    assert sorted(clicks) == sorted(zip(train.targets.rows, train.targets.values, strict=True))


def test_a_logs_negatives_are_items_of_training_that_the_user_has_not_chosen(workspace):
    train = training_cases(workspace.with_own_tables())
    objective = ShownItems(cases=train, batch_size=200, negatives=4, seed=0)
    batch = objective.batch(0, 0, objective.generator(0, 0))
    for n, (click, *negatives) in enumerate(batch.candidates):
        assert set(negatives) <= set(train.targets.values) - {click, *batch.users.history[n]}


def test_prefixes_see_only_the_past_and_no_liked_item_is_a_negative(workspace, server):
    train = training_cases(workspace.set(augment="up+cg"))
    objective = InBatchNegatives(cases=train, batch_size=64, negatives=4, seed=0, prefixes=True)
    batch = objective.batch(0, 0, rng := objective.generator(0, 0))
    clicks, prefixes = objective.groups(batch, rng)
    histories = objective.histories(np.arange(len(train)))
    long = batch.rows[histories.lengths[batch.rows] > 1]
    assert len(clicks.users.topics.values) and not len(prefixes.users.topics.values)
    for n, row in enumerate(long):
        seen = [*prefixes.users.history[n], prefixes.targets[n]]
        assert seen == histories[row][: len(seen)].tolist()
    for group, rows in ((clicks, batch.rows), (prefixes, long)):
        for n, row in enumerate(rows):
            liked = np.isin(group.targets, [*histories[row], *train.targets[row]])
            assert np.array_equal(group.false_negative_mask[n], liked & (np.arange(len(liked)) != n))


@pytest.mark.parametrize(
    ("model", "recipe"), [("naml", "paper"), ("dcn", "paper"), ("miner", "paper"), ("naml", "best")]
)
def test_the_loss_is_its_equation(workspace, model, recipe):
    workspace.set(model=model, recipe=recipe).override(recipe={"width": 16, "batch_size": 12})
    network, data, settings = restarted(workspace)
    objective = build_objective(settings, data.cases("train"), 0)
    items = network.encode(np.arange(len(data.categories)))

    def scored(users, n, candidates):
        return score_pairs(
            network.recommender, items, users.take(np.array([n])), Ragged.from_lists([candidates])
        )

    batch = objective.batch(0, 1, rng := objective.generator(0, 1))
    losses = []
    for n, candidates in enumerate(batch.candidates):
        one = scored(batch.users, n, candidates)
        scores = one.scores
        if model == "dcn":  # the negative log-likelihood of each label
            losses.append(-(logsigmoid(scores[0]) + logsigmoid(-scores[1:]).sum()) / len(scores))
        else:  # that of the click, among its negatives
            losses.append(-(scores[0].exp() / scores.exp().sum()).log())
        if model == "miner":  # the mean cosine between each two interests
            interests = normalize(one.encoded, dim=2)
            losses[-1] += 0.8 * (interests @ interests.mT).mean()
    wanted = torch.stack(losses).mean()
    for group in objective.groups(batch, rng) if recipe == "best" else ():
        for n in range(len(group.targets)):
            logits = normalize(items.take(group.targets).table) @ scored(group.users, n, [0]).user_vectors[0]
            wanted += (logits[~group.false_negative_mask[n]].logsumexp(0) - logits[n]) / len(logits)
    assert objective.loss(network, 0, 1).item() == pytest.approx(wanted.item(), rel=1e-4)


def test_augmentations_never_reach_a_target_that_they_were_written_from(workspace, server):
    train = training_cases(workspace.with_own_tables().set(augment="up+cg"))
    snapshots = workspace.table("ingest/users")["history"].to_list()
    informed = (train.users.topics.lengths > 0) | (
        train.users.history.with_values(train.users.history.values >= 70).sums() > 0
    )
    inside = [
        target in snapshots[user] for user, target in zip(train.at.user, train.targets.values, strict=True)
    ]
    assert informed.any() and any(inside) and not (informed & inside).any()
