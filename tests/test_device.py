"""Which device is chosen, and what the user is told about it. GPUs are simulated."""

import os

import pytest
import torch

from once.runtime import device
from once.runtime.device import Compute


@pytest.fixture
def no_cuda(monkeypatch):
    monkeypatch.delenv("ONCE_DEVICE")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    device._has_nvidia_gpu.cache_clear()
    device._log_once.cache_clear()
    yield
    device._has_nvidia_gpu.cache_clear()


@pytest.mark.usefixtures("no_cuda")
def test_mps_is_not_chosen_unasked(monkeypatch):
    asked = []
    empty = torch.empty
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", lambda *_, device, **__: pytest.fail(f"{device} was probed"))
    monkeypatch.setattr(torch, "empty", lambda size, device: asked.append(device) or empty(size))
    Compute.choose()
    monkeypatch.setenv("ONCE_DEVICE", "mps")
    Compute.choose()
    assert asked == ["cpu", "mps"]


@pytest.mark.usefixtures("no_cuda")
@pytest.mark.parametrize(
    ("build", "cause"), [("13.0", "a driver for CUDA 13.0"), (None, "built without CUDA")]
)
def test_a_gpu_that_torch_cannot_use_is_named_once(tmp_path, monkeypatch, caplog, build, cause):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'GPU 0: A card'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(torch.version, "cuda", build)
    assert Compute.choose().device.type == Compute.choose().device.type == "cpu"
    assert caplog.text.count("GPU that torch cannot use") == 1 and cause in caplog.text


def test_a_stage_names_its_device(workspace):
    workspace.run(*workspace.stages_before("train"))
    assert workspace.shell("python", "-m", "once_stages", "train").count("Computing on the CPU") == 1
