"""What each release stored must open in every later one. The files under `stored` are never rewritten."""

import json
import shutil
import sqlite3
from contextlib import closing
from dataclasses import asdict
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
EXPORTS = sorted(STORED.glob("*/exports/*"))
REPLY = Reply("key", '{"title": "Amélie\u2028"}', "stop", 12, 3, 0.25)


@pytest.fixture(params=sorted(path.parent.name for path in STORED.glob("*/journal.sqlite")))
def stored(request, tmp_path):
    """A copy of one version's files."""
    folder = shutil.copytree(
        STORED / request.param, tmp_path / "stored", ignore=shutil.ignore_patterns("exports")
    )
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


@pytest.mark.parametrize("export", EXPORTS, ids=lambda path: path.name)
def test_a_released_export_gives_the_releases_results(export, tmp_path):
    model = once.load(shutil.copytree(export / "model", tmp_path / "model"))
    for line in (export / "expected.jsonl").read_text("utf-8").splitlines():
        pinned = json.loads(line)
        got = getattr(model, pinned["call"])(**pinned["arguments"])
        wanted = pinned["result"]
        asked = f"{pinned['call']}({pinned['arguments']})"
        if pinned["call"] == "history":
            assert got == wanted, asked
        elif pinned["call"] in ("score", "encode"):
            np.testing.assert_allclose(got, wanted, atol=2e-4, err_msg=asked)
        else:
            assert [asdict(item) for item in got] == [pytest.approx(item, abs=2e-4) for item in wanted], asked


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
