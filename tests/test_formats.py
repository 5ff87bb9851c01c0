"""What each release stored must open in every later one. The files under `stored` are never rewritten."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import torch

import once
from once.dire.states import States
from once.genre.journal.database import OpenBatch, open_journal
from once.genre.journal.exports import PATTERN, read_replies
from once.genre.questions import Reply
from once.storage.formats import write_named
from once.storage.home import home

STORED = Path(__file__).with_name("stored")
REPLY = Reply("key", '{"title": "Amélie\u2028"}', "stop", 12, 3, 0.25)


@pytest.fixture(params=sorted(path.name for path in STORED.iterdir()))
def stored(request, tmp_path):
    """A copy of one version's files."""
    folder = shutil.copytree(STORED / request.param, tmp_path / "stored")
    shutil.copy(folder / "journal.sqlite", home("replies"))
    return folder


def expected(folder):
    return json.loads((folder / "expected.json").read_text())


def test_replies_open(stored):
    assert read_replies(stored / "replies") == {"key": REPLY}
    with open_journal() as journal:
        assert journal.get(["key"]) == {"key": REPLY}
        assert journal.batches("openai") == [OpenBatch("tag", "openai", ["waiting"], 1.0, "batch_1")]


def test_a_cache_opens(stored):
    states = States([stored / "cache"])
    items = [
        states.gather(states.paths[n], torch.device("cpu")).float().tolist() for n in range(len(states.paths))
    ]
    assert items == expected(stored)["states"]


def test_an_exported_model_opens(stored):
    model = once.load(stored / "model")
    np.testing.assert_allclose(model.score("U1", model.item_ids[:5]), expected(stored)["scores"], atol=1e-4)
    np.testing.assert_allclose(model.encode(["An unseen title"]), expected(stored)["unseen"], atol=1e-3)


def test_each_format_of_a_newer_release_is_refused(stored):
    for manifest in (stored / "cache/manifest.json", stored / "model/once.json"):
        manifest.write_text(json.dumps({"version": 99}))
    write_named(stored / "replies", PATTERN, b'{"version": 99}\nwhatever it may hold\n')
    with closing(sqlite3.connect(home("replies") / "journal.sqlite")) as journal:
        journal.execute("PRAGMA user_version = 99")
    for read in (
        lambda: States([stored / "cache"]),
        lambda: once.load(stored / "model"),
        lambda: read_replies(stored / "replies"),
        open_journal().__enter__,
    ):
        with pytest.raises(once.OnceError, match=r"newer release of once \(format 99"):
            read()


def test_a_damaged_journal_is_named_and_left_alone(stored):
    path = home("replies") / "journal.sqlite"
    path.write_bytes(damaged := path.read_bytes()[:5000])
    with pytest.raises(once.OnceError, match=r"journal\.sqlite cannot be used"), open_journal() as journal:
        journal.get(["key"])
    assert path.read_bytes() == damaged
