import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings

import tiny
from fake_openai import FakeOpenAI
from fake_site import FakeSite
from once.runtime.environment import collect_garbage_seldom
from workspace import Workspace

collect_garbage_seldom()
settings.register_profile("quick", max_examples=60, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
torch.set_num_threads(1)  # the suite's processes share the cores
# Each file runs whole in one process. These go first, so that no core is left waiting at the end.
SLOWEST = ["install", "models", "openai", "never_pay_twice", "crashes", "dvc", "serving", "ablate", "local"]


def pytest_collection_modifyitems(items):
    places = {f"test_{name}": place for place, name in enumerate(SLOWEST)}
    items.sort(key=lambda item: places.get(item.path.stem, len(places)))


@pytest.fixture(autouse=True, scope="module")
def isolated_module(tmp_path_factory):
    """For the fixtures that a module's tests share."""
    with pytest.MonkeyPatch.context() as patch:
        isolate(tmp_path_factory.mktemp("module"), patch)
        yield


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    isolate(tmp_path, monkeypatch)


def isolate(folder, monkeypatch):
    """No test sees the developer's journal, key or endpoint, and all compute in float32 on the CPU."""
    for name in list(os.environ):
        if name.startswith(("ONCE_", "OPENAI_", "DVC_")) and name != "ONCE_TEST_DATA":
            monkeypatch.delenv(name)
    machine = {
        "ONCE_HOME": folder / "home",
        "ONCE_DEVICE": "cpu",
        "ONCE_DTYPE": "float32",
        "OMP_NUM_THREADS": 1,
        "OPENAI_BASE_URL": "http://127.0.0.1:9/v1",
        "DVC_SITE_CACHE_DIR": folder / "dvc-site",
        **{f"GIT_{role}_NAME": "test" for role in ("AUTHOR", "COMMITTER")},
        **{f"GIT_{role}_EMAIL": "test@localhost" for role in ("AUTHOR", "COMMITTER")},
    }
    for name, value in machine.items():
        monkeypatch.setenv(name, str(value))


@pytest.fixture(scope="session")
def llama(tmp_path_factory):
    return tiny.save_model(tmp_path_factory.mktemp("llama"), "llama")


@pytest.fixture
def real_data():
    if not os.environ.get("ONCE_TEST_DATA"):
        pytest.skip("ONCE_TEST_DATA is not set")
    return Path(os.environ["ONCE_TEST_DATA"])


@pytest.fixture
def server(monkeypatch):
    with FakeOpenAI() as fake:
        monkeypatch.setenv("OPENAI_BASE_URL", fake.url)
        monkeypatch.setenv("OPENAI_API_KEY", fake.key)
        yield fake


@pytest.fixture
def site():
    with FakeSite() as fake:
        yield fake


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    """The sample with the word-level encoder and no augmentation: the quickest whole pipeline."""
    space = Workspace.create(tmp_path / "work space")
    monkeypatch.chdir(space.root)
    return space
