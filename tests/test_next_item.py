"""SASRec, the softmax over a catalogue and its optimizer, against plain computations."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file

from once.arrays.ragged import Ragged
from once.assembly import build_objective, build_optimizer
from once.config.params import resolve
from once.data.examples import Cases
from once.dire.hidden_states import HiddenStates
from once.errors import OnceError
from once.models.bags import Bags
from once.models.index import ItemIndex
from once.models.sasrec import BIAS_SCALE, CausalTransformer
from once.steps import trained
from once.training import loop, softmax
from once.training.catalogue import CatalogueSoftmax
from once.training.listeners import listening
from once.training.network import Network
from once.training.optimizer import orthogonalized
from once.training.softmax import NegativeSampler, softmax_loss
from test_objectives import restarted
from test_top_k import builder_of

SMALL = {"width": 16}


def test_auto_is_sasrec_on_a_log_and_naml_on_impressions():
    params = {"dataset": "tables", "source": "."}
    for kind, name in (("log", "sasrec"), ("impressions", "naml")):
        assert resolve(params).learners[kind] == resolve(params | {"model": name}).learners[kind]
    assert resolve(params | {"overrides": {"recipe": {"evidence": None}}}).recipe.evidence is None


@given(st.lists(st.integers(1, 7), min_size=1, max_size=6))
def test_packed_attention_is_each_history_alone_and_sees_no_later_item(lengths):
    torch.manual_seed(0)
    encoder = CausalTransformer(width=8, dropout=0.0, heads=2)
    table = torch.randn(sum(lengths), 8)
    bags = Bags.of(Ragged.from_lengths(np.arange(len(table)), np.array(lengths)), table.device)
    wanted = []
    for states in table.split(lengths):
        distance = torch.arange(len(states))[:, None] - torch.arange(len(states))
        for block in encoder.blocks:
            bias = (BIAS_SCALE * block.distance_bias[:, distance]).masked_fill(distance < 0, -torch.inf)
            heads = block.projections(states).view(-1, 3, 2, 4).permute(1, 2, 0, 3)
            mixed = torch.nn.functional.scaled_dot_product_attention(*heads, attn_mask=bias)
            states = states + block.output(mixed.transpose(0, 1).flatten(1))
            states = states + block.mlp(states)
        wanted.append(encoder.output(encoder.norm(states)))
    torch.testing.assert_close(encoder.at_slots(table, bags, bags.index), torch.cat(wanted))
    newest = encoder.eval().at_slots(table, bags, bags.offsets[1:] - 1)
    torch.testing.assert_close(newest, torch.stack([states[-1] for states in wanted]))


def test_the_chunked_loss_has_the_plain_ones_value_and_gradients(monkeypatch):
    monkeypatch.setattr(softmax, "CPU_LOGITS", 1)
    rng = np.random.default_rng(0)
    parts = [torch.tensor(rng.normal(size=(rows, 4)), dtype=torch.float32) for rows in (150, 150, 9)]
    queries, targets, negatives = (part.requires_grad_() for part in parts)
    weights = rng.random(9)
    mask = rng.random((150, 9)) < 0.3
    loss = softmax_loss(*parts, weights, Ragged.from_lists([np.flatnonzero(row) for row in mask]))
    others = (queries @ negatives.T + torch.tensor(weights).float()).masked_fill(
        torch.tensor(mask), -torch.inf
    )
    logits = torch.column_stack([(queries * targets).sum(dim=1), others])
    plain = -logits.log_softmax(dim=1)[:, 0].sum()
    torch.testing.assert_close(loss, plain)
    torch.testing.assert_close(torch.autograd.grad(2 * loss, parts), torch.autograd.grad(2 * plain, parts))


def test_weighted_samples_count_each_item_of_training_once():
    frequency = np.array([0, *range(1, 400, 8)])
    sampler = NegativeSampler(np.repeat(np.arange(len(frequency)), frequency), 20)
    rng = np.random.default_rng(0)
    totals = np.zeros(len(frequency))
    for _ in range(4000):
        drawn = sampler.draw(rng)
        totals[drawn.items] += np.exp(drawn.log_weights) / 4000
    np.testing.assert_allclose(totals, frequency > 0, rtol=0.25)
    assert totals.sum() == pytest.approx(50, rel=0.01)


def log_cases(sequences, **options):
    return Cases.of_positives(builder_of([[(item, True) for item in row] for row in sequences], **options))


@given(st.lists(st.lists(st.integers(0, 20), min_size=1, max_size=14), min_size=1, max_size=9), st.booleans())
def test_an_epoch_has_every_positive_after_its_own_past_and_masks_that_past(sequences, repeats):
    cases = log_cases(sequences, history=4, repeats=repeats)
    objective = CatalogueSoftmax(cases=cases, batch_size=8, negatives=1, seed=0)
    negatives = objective.sampler.draw(None)
    pasts = [row[:n] for row in sequences for n in range(len(row))]
    learnt = set()
    for step in range(objective.steps):
        windows = objective.windows(0, step, causal=True)
        histories = objective.users(windows).history
        masked = objective.masked(windows, negatives)
        for slot, case in enumerate(windows.values):
            window = windows.rows[slot]
            later = windows.offsets[window + 1] - 1 - slot
            read = histories[window][: histories.lengths[window] - later].tolist()
            assert read == pasts[case][-max(1, len(read)) :]
            wanted = {*([] if repeats else pasts[case]), *cases.targets[case]}
            assert set(negatives.items[masked[slot]]) == wanted
            learnt.add(case)
    assert learnt == set(range(len(cases)))


def test_a_sparse_log_gets_fewer_epochs_than_a_dense_one():
    def epochs(items):
        cases = log_cases(np.arange(3000).reshape(-1, 10) % items)
        return CatalogueSoftmax(cases=cases, batch_size=8, negatives=1, seed=0).epochs(10)

    assert (epochs(1000), epochs(20)) == (4, 10)


@pytest.mark.parametrize("model", ["sasrec", "nrms"])
def test_the_loss_is_the_cross_entropy_of_the_scores_that_are_served(workspace, server, model):
    """With profiles and generated items, which a window must not carry to the wrong position."""
    workspace.with_own_tables().set(model=model, augment="up+cg")
    workspace.with_own_tables().set(model=model, augment="up+cg")
    workspace.override(recipe=SMALL | {"text_evidence": False, "objective": {"id_dropout": 0}})
    network, data, recipe = restarted(workspace)
    cases = data.cases("train")
    objective = build_objective(recipe, cases, 0)
    items = network.encode(np.arange(len(data.categories)))
    for step in range(4):
        losses = []
        for row in objective.windows(0, step, causal=model == "sasrec").values:
            case = cases.take(np.array([row]))
            scores = ItemIndex(network.recommender, items).scores(case.users, items)[0]
            rivals = set(cases.targets.values) - set(case.users.history.values)
            losses.append(scores[list(rivals)].logsumexp(0) - scores[case.targets.values[0]])
        assert objective.loss(network, 0, step).item() == pytest.approx(np.mean(losses), rel=1e-4)


def test_a_sampled_step_changes_only_the_rows_that_it_reads(workspace):
    workspace.with_own_tables().override(recipe=SMALL | {"batch_size": 4, "objective": {"samples": 5}})
    network, data, recipe = restarted(workspace)
    optimizer = build_optimizer(recipe, network)
    before = network.recommender.item_embedding.detach().clone()
    build_objective(recipe, data.cases("train"), 0).loss(network, 0, 0).backward()
    assert network.recommender.item_embedding.grad.is_sparse
    optimizer.step()
    assert 3 <= (network.recommender.item_embedding != before).any(dim=1).sum() < 30

    with pytest.raises(OnceError, match="for a log"):
        build_objective(recipe, data.cases("test"), 0)


def test_a_dropped_item_goes_without_its_own_vector_for_that_step(workspace):
    network, data, _ = restarted(workspace.with_own_tables().override(recipe=SMALL))
    options = {"cases": data.cases("train"), "batch_size": 64, "negatives": 1, "seed": 0}
    moved = []
    for share in (0, 0.5):
        network.zero_grad()
        CatalogueSoftmax(**options, id_dropout=share).loss(network, 0, 0).backward()
        moved.append(int(network.recommender.item_embedding.grad.any(dim=1).sum()))
    assert 0.3 < moved[1] / moved[0] < 0.7
    with pytest.raises(OnceError, match="below 1"):
        CatalogueSoftmax(**options, id_dropout=1)


@pytest.mark.parametrize("shape", [(6, 20), (20, 6)])
def test_muon_keeps_a_gradients_singular_vectors_and_levels_its_values(shape):
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    values = left.T @ orthogonalized(left @ torch.diag(torch.logspace(0, 2, 6)) @ right) @ right.T
    torch.testing.assert_close(values, torch.diag(values.diagonal()), atol=1e-3, rtol=0)
    assert values.diagonal().min() > 0.6 and values.diagonal().max() < 1.25


def test_tuned_layers_read_each_item_once_a_pass_and_any_phase_resumes(workspace, llama, monkeypatch):
    workspace.with_own_tables().set(encoder=llama).override(recipe=SMALL)
    read = []
    forward = HiddenStates.forward

    def counting(states, items, pool):
        read.extend(items if torch.is_grad_enabled() else [])
        return forward(states, items, pool)

    monkeypatch.setattr(HiddenStates, "forward", counting)
    workspace.run(*workspace.stages_before("baselines"))
    assert sorted(read) == list(range(70))

    tuned = load_file("data/train/seed-0.safetensors")
    assert sum(bool(weight.any()) for name, weight in tuned.items() if "lora_B" in name) == 2 * 7
    unbroken = {name: tensor.clone() for name, tensor in load_file("data/train/final-0.safetensors").items()}
    steps = []
    step = Network.forward

    def crashing(network, loss):
        steps.append(1)
        if len(steps) in (2, 8, 24):
            raise KeyboardInterrupt
        return step(network, loss)

    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(loop, "SAVING_SHARE", np.inf)
    monkeypatch.setattr(Network, "forward", crashing)
    for _ in range(3):
        with pytest.raises(KeyboardInterrupt):
            workspace.run("train")
    resumed = load_file(workspace.run("train").root / "data/train/final-0.safetensors")
    torch.testing.assert_close(resumed, unbroken, atol=1e-3, rtol=0)


def test_tuning_moves_only_new_items_and_towards_those_who_choose_their_like(workspace, llama):
    """The items of training keep their vectors. The loss falls, so the text has learnt about their users."""
    workspace.with_own_tables().set(encoder=llama).override(dataset={"split": "cold-items"})
    workspace.set(train={"epochs": 3, "seeds": [0]})
    tables = []
    losses = []
    for rate in (1e-12, 2e-4):
        workspace.override(recipe=SMALL | {"lora_lr": rate, "tuning_passes": 3, "final_epochs": 0})
        figures = []
        with listening(figures.append):
            workspace.run(*workspace.stages_before("baselines"))
        tables.append(trained.read_seed(workspace.paths, 0)["items"])
        losses.append([each["loss"] for each in figures if each["phase"] == "tune"][-1])
    data = trained.read_data(workspace.paths, trained.read_manifest(workspace.paths))
    moved = np.flatnonzero((tables[0] - tables[1]).abs().amax(dim=1) > 1e-3)
    assert set(moved) == set(range(len(data.items))) - set(data.training_items()) != set()
    assert losses[1] < losses[0] and data.new_share == 1
