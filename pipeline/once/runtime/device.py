"""Where to compute, and in which dtype. Both belong to the machine, so they are not params."""

import logging
import os
import shutil
import subprocess
import time
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from torch import Tensor

from once.arrays.ragged import Array
from once.errors import OnceError
from once.runtime import environment

logger = logging.getLogger(__name__)

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16}


@dataclass(frozen=True)
class Compute:
    """The device that tensors are computed on, and the dtype of a language model's layers there."""

    device: torch.device
    dtype: torch.dtype

    @staticmethod
    def choose(*, exact: bool = False) -> "Compute":
        """CUDA or else the CPU, unless ONCE_DEVICE or ONCE_DTYPE says otherwise. `exact` forces float32."""
        name = environment.DEVICE.text() or _default_device()
        try:
            device = torch.empty(0, device=name).device
        except (RuntimeError, AssertionError, ImportError) as error:
            raise OnceError(f"ONCE_DEVICE={name} cannot be used here: {error}") from error
        dtype = environment.DTYPE.text() or ("bfloat16" if _has_bfloat16(device) else "float32")
        if dtype not in DTYPES:
            raise OnceError(f"ONCE_DTYPE={dtype} is not one of: {', '.join(DTYPES)}.")
        # cuDNN's attention makes a plan for each new shape, and packed batches seldom repeat one.
        torch.backends.cuda.enable_cudnn_sdp(False)
        compute = Compute(device, torch.float32 if exact else DTYPES[dtype])
        _log_once(logging.DEBUG, f"Computing on {compute.device_name}.")  # stages show this level
        return compute

    @property
    def device_name(self) -> str:
        if self.device.type == "cuda":
            return f"{self.device} ({torch.cuda.get_device_name(self.device)})"
        if self.device.type == "cpu":
            return f"the CPU (threads: {torch.get_num_threads()})"
        return str(self.device)

    @property
    def dtype_name(self) -> str:
        return str(self.dtype).removeprefix("torch.")

    def chunk_tokens(self, width: int) -> int:
        """Tokens in one pass through a layer: enough to fill a GPU, or few enough for a CPU's cache."""
        return 32768 if self.device.type == "cuda" else max(1024, 3_000_000 // width)

    def free_bytes(self) -> int:
        """The spare memory of a CUDA device. Other devices share the host's memory, and report 0."""
        if self.device.type != "cuda":
            return 0
        cached = torch.cuda.memory_reserved(self.device) - torch.cuda.memory_allocated(self.device)
        return torch.cuda.mem_get_info(self.device)[0] + cached

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.dtype == torch.bfloat16)

    def matmul_peak(self) -> float:
        """Floating-point operations a second, measured in a moment."""
        size = 1536 if self.device.type == "cpu" else 8192
        matrix = torch.randn(size, size, dtype=self.dtype, device=self.device)
        times = []
        for _ in range(12):
            start = time.perf_counter()
            (matrix @ matrix)[0, 0].item()
            times.append(time.perf_counter() - start)
        return 2 * size**3 / min(times)


def staging(shape: tuple[int, ...], dtype: torch.dtype, device: torch.device) -> Tensor:
    """Host memory to fill and then `send`. For a GPU it is pinned."""
    return torch.empty(shape, dtype=dtype, pin_memory=device.type == "cuda")


def send(staged: Tensor, device: torch.device) -> Tensor:
    """Copy a staged tensor to the device without waiting, so the host prepares the next one meanwhile."""
    return staged.to(device, non_blocking=device.type == "cuda")


def to_device(array: Array, device: torch.device) -> Tensor:
    """An array as a tensor on the device. Integers become int64, and floats float32."""
    dtype = {"b": torch.bool, "f": torch.float32}.get(array.dtype.kind, torch.int64)
    staged = staging(array.shape, dtype, device)
    np.copyto(staged.numpy(), array)
    return send(staged, device)


def _default_device() -> str:
    """MPS is never the default: it keeps a compiled graph for each shape, and each batch has a new one."""
    if torch.cuda.is_available():
        return "cuda"
    if _has_nvidia_gpu():
        cause = (
            f"this torch needs a driver for CUDA {torch.version.cuda}. Update the driver, or install"
            if torch.version.cuda
            else "this torch was built without CUDA. Install"
        )
        _log_once(
            logging.WARNING,
            f"This machine has an NVIDIA GPU that torch cannot use, so the CPU computes: {cause} a torch "
            "for the CUDA version that nvidia-smi shows. ONCE_DEVICE=cpu hides this message.",
        )
    elif torch.backends.mps.is_available():
        _log_once(logging.DEBUG, "This machine's Apple GPU is not used. ONCE_DEVICE=mps tries it, untested.")
    return "cpu"


@cache
def _has_nvidia_gpu() -> bool:
    """Whether the driver lists a GPU that the user has not hidden."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return False
    if torch.cuda.device_count():
        return True
    if not shutil.which("nvidia-smi"):
        return False
    return b"GPU 0" in subprocess.run(["nvidia-smi", "-L"], capture_output=True, check=False).stdout


@cache
def _log_once(level: int, message: str) -> None:
    logger.log(level, message)


def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
