"""Profiles and generated items as text evidence, where only the prompted model knows a user's topic."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn.functional import normalize

import once
from once.arrays.ragged import Ragged
from once.assembly import load_recommender
from once.data.users import UserBatch
from once.evaluation.text_evidence import paired_gain
from once.models.history import AdditiveHistory
from once.models.index import ItemIndex, ItemVectors, score_pairs
from once.models.interaction import Deep, Dot
from once.models.interests import TextInterests
from once.models.query import UserTensors
from once.models.residual import ResidualRecommender
from once.serving.export import write_export
from once.steps import trained

TOPICS = ("sports", "health", "travel", "music", "money", "space")
STORIES = 5  # of each topic
USERS = 120
RNG = np.random.default_rng(0)
TRUE_TOPICS, FALSE_TOPICS = RNG.integers(len(TOPICS), size=(2, USERS))
CHOSEN = TRUE_TOPICS * STORIES + RNG.integers(STORIES, size=USERS)
ITEMS = [
    *((f"s{n}", f"{TOPICS[n // STORIES]} story") for n in range(len(TOPICS) * STORIES)),
    *((f"v{user}", f"volume {user}") for user in range(USERS)),
]


def plant(workspace, kind, *, telling=False):
    """Users come one after the other. Each reads a volume that nobody else does, and then a story.

    With `telling`, the volume's title gives its topic away.
    """
    rows = ["user_id,item_id,time,clicked"]
    for user, story in enumerate(CHOSEN):
        rows += [f"u{user},v{user},{2 * user},1", f"u{user},s{story},{2 * user + 1},1"]
        if kind == "impressions":
            others = (story + STORIES * np.arange(1, 4)) % (len(TOPICS) * STORIES)
            rows += [f"u{user},s{other},{2 * user + 1},0" for other in others]
    rows = rows if kind == "impressions" else [row.rsplit(",", 1)[0] for row in rows]
    (workspace.root / "interactions.csv").write_text("\n".join(rows))
    hints = {f"v{user}": f" {TOPICS[topic]}" for user, topic in enumerate(TRUE_TOPICS) if telling}
    items = [f"{name},{title}{hints.get(name, '')}" for name, title in ITEMS]
    (workspace.root / "items.csv").write_text("\n".join(["item_id,title", *items]))
    workspace.set(dataset="tables", source=".", domain="book")
    return workspace.override(recipe={"width": 32}, dataset={"cuts": [0.3, 0.65]}, augment={"generated": 1})


def knowing(topics):
    """Replies with the topic that `topics` gives the prompt's volume."""

    def edit(body, choice):
        volume = int(re.search(r"volume (\d+)", body["messages"][-1]["content"])[1])
        topic = TOPICS[topics[volume]]
        is_profile = "topics" in json.loads(choice["message"]["content"])
        reply = (
            {"topics": [topic]} if is_profile else {"title": f"{topic} story", "description": "A good read."}
        )
        choice["message"]["content"] = json.dumps(reply)

    return edit


def figure(workspace):
    metrics = workspace.json("metrics.json")
    return metrics["top_k"]["test"]["ndcg@10"] if "top_k" in metrics else metrics["test"]["auc"]


@pytest.mark.parametrize(("kind", "augment"), [("log", "up"), ("log", "cg"), ("impressions", "up")])
def test_informative_text_raises_the_score_of_late_users_and_is_served(workspace, server, kind, augment):
    before = figure(plant(workspace, kind).run())
    server.edit = knowing(TRUE_TOPICS)
    assert figure(workspace.set(augment=augment).run()) > before + 0.12

    write_export(trained.read_bundle(workspace.paths), workspace.root / "model")
    model = once.load(workspace.root / "model")
    stories = [name for name, _ in ITEMS[: len(TOPICS) * STORIES]]
    late = range(USERS - 20, USERS)
    best = [np.argmax(model.score(f"u{user}", stories)) // STORIES for user in late]
    assert np.mean(best == TRUE_TOPICS[late]) >= 0.4  # chance is a sixth

    # No case that a snapshot gives away is scored with it.
    manifest = trained.read_manifest(workspace.paths)
    cases = trained.read_data(workspace.paths, manifest).cases("test")
    interests = load_recommender(manifest.config, trained.read_seed(workspace.paths, 0)).text_interests
    users = UserTensors.of(cases.users, np.arange(len(ITEMS)), torch.device("cpu"))
    assert np.array_equal(interests(users).any(dim=1), cases.users.history.lengths > 0)


@pytest.mark.parametrize("kind", ["log", "impressions"])
def test_useless_text_changes_no_score(workspace, server, kind):
    before = plant(workspace, kind, telling=True).run().scores()
    server.edit = knowing(FALSE_TOPICS)
    assert np.array_equal(workspace.set(augment="up+cg").run().scores(), before)
    assert len(server.billed) == 2 * USERS


@pytest.mark.parametrize("interaction", [Dot(), Deep(vectors=1, width=8)], ids=["dot", "deep"])
def test_every_way_of_scoring_adds_the_same_text(interaction):
    torch.manual_seed(0)
    parts = {"history_encoder": AdditiveHistory(width=8), "interaction": interaction, "interests": None}
    recommender = ResidualRecommender(**parts, embedded_items=0, width=8, temperature=0.2).eval()
    recommender.gate.data.fill_(0.1)
    items = ItemVectors(torch.randn(200, 8), torch.zeros(200, dtype=torch.long))
    index = ItemIndex(recommender, items)
    users = UserBatch.without_profiles(np.arange(2), Ragged.from_lists([[0, 1], [2]]))
    plain = index.scores(users, items)

    recommender.text_interests = TextInterests(users=2, width=8)
    recommender.text_interests.vectors.normal_(std=5)
    users = replace(users, after_snapshot=np.array([True, False]))
    plain[0] += normalize(items.table) @ recommender.text_interests.vectors[0].float()
    everything = Ragged.from_lists([range(200)] * 2)
    torch.testing.assert_close(index.scores(users, items), plain)
    torch.testing.assert_close(score_pairs(recommender, items, users, everything).scores.view(2, -1), plain)
    assert torch.equal(index.top_scores(users, items, np.array([3, 3])).topk(3)[1], plain.topk(3)[1])


def test_a_users_many_cases_count_as_one():
    differences = np.array([0.3, -0.1, 0.2, 0.0])
    expected = (differences.mean(), differences.std(ddof=1) / 2)
    assert paired_gain(differences, np.arange(4)) == pytest.approx(expected)
    assert paired_gain(np.repeat(differences, 50), np.repeat(np.arange(4), 50)) == pytest.approx(expected)
    assert paired_gain(np.array([0.5, 0.5, np.nan]), np.array([7, 7, 8])) == (0, 0)
