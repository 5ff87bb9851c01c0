"""A hub id keeps its first commit until the user asks for another."""

from functools import partial

import huggingface_hub
import pytest

from fake_hub import FakeHub
from once.errors import OnceError

FIRST = "a" * 40
SECOND = "b" * 40


@pytest.fixture
def hub(llama, tmp_path, monkeypatch):
    """The hub's own client, pointed at loopback."""
    with FakeHub((llama / "config.json").read_bytes()) as fake:
        download = partial(huggingface_hub.hf_hub_download, endpoint=fake.url, cache_dir=tmp_path / "hub")
        monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
        yield fake


def commits(workspace):
    workspace.run("plan")
    encoder, task = (
        workspace.json(f"data/plan/{stage}.json")["settings"] for stage in ("cache", "summarize")
    )
    return encoder["revision"], task["llm"]["revision"]


def with_hub_models(workspace):
    workspace.set(encoder="owner/encoder", llm="local", augment="cs")
    return workspace.override(llm={"model": "owner/writer", "revision": "stable"})


def test_a_pin_holds_until_the_user_asks_for_another(workspace, hub):
    assert commits(with_hub_models(workspace)) == (FIRST, FIRST)
    hub.main = SECOND
    hub.requests = 0
    assert commits(workspace) == (FIRST, FIRST)
    assert hub.requests == 0

    assert commits(workspace.override(encoder={"revision": SECOND})) == (SECOND, FIRST)
    lock = workspace.root / "hub.lock"
    lock.write_text(lock.read_text().replace(f"owner/writer@stable: {FIRST}\n", ""))
    assert commits(workspace.override(encoder={"revision": None})) == (FIRST, SECOND)


def test_experiments_and_teammates_share_the_pins(workspace, hub, monkeypatch):
    with_hub_models(workspace).commit()
    with monkeypatch.context() as experiment:
        experiment.setenv("DVC_ROOT", str(workspace.root))
        for name in ("first copy", "second copy"):
            copy = workspace.clone(name)
            experiment.chdir(copy.root)
            assert commits(copy) == (FIRST, FIRST)
            hub.main = SECOND
    workspace.commit()
    theirs = workspace.clone("theirs")
    monkeypatch.chdir(theirs.root)
    assert commits(theirs) == (FIRST, FIRST)


@pytest.mark.parametrize("text", ["<<<<<<< HEAD\nowner/encoder: a\n=======\n", "owner/encoder: main\n"])
def test_a_damaged_lock_is_named(workspace, hub, text):
    (workspace.root / "hub.lock").write_text(text)
    with pytest.raises(OnceError, match=r"hub\.lock is damaged"):
        with_hub_models(workspace).run("plan")
