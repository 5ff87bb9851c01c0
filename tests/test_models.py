"""One contract for every model, with the stages run in this process."""

import numpy as np
import polars as pl
import pytest
import torch
from safetensors.torch import load_file
from torch.utils._python_dispatch import TorchDispatchMode

from once.arrays.ragged import Ragged
from once.config.params import choices
from once.models import index
from once.models.bags import Bags
from once.models.dropout import Dropout
from once.models.history import LongAndShortTerm, PolyAttention
from once.models.query import Query
from once.models.sequences import Convolution
from once.testing import check_model
from once.training.network import Network
from workspace import on_a_new_machine

MODELS = [name for name in choices("model") if name != "auto"]


@pytest.fixture
def replies(server, tmp_path_factory, monkeypatch):
    """One journal for all the models, so that only the first asks."""
    on_a_new_machine(monkeypatch, tmp_path_factory.getbasetemp() / "models' home")


def prepare(workspace, model, llama, **params):
    workspace.set(model=model, encoder=llama if model == "plmnr" else "words", tune={"layers": 0}, **params)
    return workspace.override(recipe={"width": 32, "batch_size": 64, "lr": 3e-3, "patience": 9})


@pytest.mark.parametrize("recipe", ["paper", "best"])
@pytest.mark.parametrize("model", MODELS)
def test_it_keeps_the_shipped_contract(llama, model, recipe):
    params = {"model": model, "recipe": recipe, "encoder": str(llama) if model == "plmnr" else "words"}
    if (model, recipe) == ("din", "paper"):  # it takes some epochs to leave chance
        params["train"] = {"epochs": 14, "seeds": [0]}
    check_model(
        params,
        kinds=["impressions", "log"] if model in ("naml", "miner", "din", "sasrec") else ["impressions"],
    )


@pytest.mark.parametrize("recipe", ["paper", "best"])
@pytest.mark.parametrize("model", MODELS)
def test_it_scores_any_user_and_item(workspace, replies, llama, monkeypatch, model, recipe):
    """With every augmentation, users with no history, and users and items that training never saw."""
    prepare(workspace, model, llama, augment="all+up+cg", recipe=recipe)
    workspace.override(augment={"generated": 1}, recipe={"text_evidence": False})  # or it adds to the curve
    cases = workspace.run("plan", "ingest").table("ingest/cases")
    unseen = pl.col("shown").list.contains(0) | (pl.col("user") < 9)
    few = (pl.col("user") < 25) | (pl.col("start") == pl.col("end"))  # each is scored alone below
    kept = pl.when(pl.col("split") == "train").then(~unseen).otherwise(few)
    cases.filter(kept).write_parquet("data/ingest/cases.parquet")
    scores = workspace.run(*workspace.stages_before("report")[2:]).scores()

    # No impression is a tie, and the saved model is the one that was validated.
    validated = pl.read_csv("data/train/validation_auc/seed-0.csv")
    curve, untrained = (
        validated["validation_auc"],
        validated["epoch"][validated["validation_auc"].arg_max()] == 0,
    )
    spreads = workspace.table("evaluate/predictions").group_by("impression_id").agg(pl.col("score").std())
    assert (spreads["score"] == 0).sum() == (12 if untrained else 0)  # those with no history
    assert workspace.json("metrics.json")["validation"]["auc"] == pytest.approx(curve.max(), abs=1e-3)

    monkeypatch.setattr(index, "VALUES_PER_CALL", 1)  # alone, an impression has no padding
    np.testing.assert_allclose(workspace.run("evaluate").scores(), scores, atol=1e-4)


@pytest.mark.parametrize("model", ["naml", "nrms", "fastformer", "lstur", "miner"])
def test_padding_changes_no_items_vector(workspace, llama, monkeypatch, model):
    prepare(workspace, model, llama).override(dataset={"fields": ["category", "title", "description"]}).run()
    together = load_file("data/train/seed-0.safetensors")["items"]
    monkeypatch.setattr("once.training.network.ITEMS_PER_CALL", 1)
    torch.testing.assert_close(
        load_file(workspace.run("train").root / "data/train/seed-0.safetensors")["items"], together
    )


@pytest.mark.parametrize("model", MODELS)
def test_it_tunes_a_language_model_with_no_host_synchronisation(
    workspace, replies, llama, monkeypatch, model
):
    """On a GPU, each of these operations would make the host wait for the device."""
    waiting, used = {"_local_scalar_dense", "nonzero", "masked_select", "_unique2", "is_nonzero"}, set()

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            used.add(operation.overloadpacket.__name__)
            return operation(*args, **kwargs or {})

    def recorded(network, batch):
        with Recorder():
            forward(network, batch).backward()
        return forward(network, batch)

    forward = Network.forward
    monkeypatch.setattr(Network, "forward", recorded)
    workspace.set(model=model, encoder=llama, augment="up").override(recipe={"width": 32})
    workspace.run(*workspace.stages_before("baselines"))
    assert "mm" in used and not used & waiting


def test_the_convolution_is_torchs_on_each_bag_alone():
    torch.manual_seed(0)
    rows, table, convolution = [[0, 1, 1, 2], [], [3], [2, 0]], torch.randn(4, 8), Convolution(width=8)
    torch.nn.init.normal_(convolution.bias)
    kernel = convolution.window.weight.view(3, 8, 8).permute(1, 2, 0)
    expected = [
        torch.conv1d(table[row].T, kernel, convolution.bias, padding=1).T.relu() for row in rows if row
    ]
    got = convolution(table, Bags.of(Ragged.from_lists(rows), torch.device("cpu")))
    torch.testing.assert_close(got, torch.cat(expected))


def test_dropout_keeps_its_share_and_the_mean():
    torch.manual_seed(0)
    dropped = Dropout(0.3)(torch.ones(1001, 99))
    assert (dropped == 0).float().mean().item() == pytest.approx(0.3, abs=0.005)
    assert dropped.max().item() == pytest.approx(1 / 0.7)


def query(categories, users=(0,)):
    history, candidates = (
        Bags.of(Ragged.from_lists([rows] * len(users)), torch.device("cpu")) for rows in ([0, 1], [2])
    )
    return Query(torch.eye(8)[:3], torch.tensor(categories), torch.tensor(users), history, candidates)


def test_miner_favours_the_candidates_category_and_penalises_agreement():
    torch.manual_seed(0)
    encoder = PolyAttention(categories=3, interests=4, width=8)
    first, second = (encoder(query([1, 2, kind]))[0] for kind in (1, 2))
    assert (first[:, 0] > second[:, 0]).all()
    same, apart = torch.ones(1, 8, 8), torch.eye(8)[None]
    assert (encoder.penalty(same).item(), encoder.penalty(apart).item()) == pytest.approx((0.8, 0.1))


def test_lsturs_long_term_vector_tells_users_apart():
    encoder = LongAndShortTerm(users=3, width=8).eval()
    encoder.long_term.data[2] = 1
    vectors = encoder(query([0, 0, 0], users=(0, 1, 2)))
    assert torch.allclose(vectors[0], vectors[1]) and not torch.allclose(vectors[0], vectors[2])
