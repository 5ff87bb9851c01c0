"""Where to compute, and in which dtype. Both belong to the machine, so they are not params."""

import time
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from once.arrays.ragged import Array
from once.errors import OnceError
from once.runtime import environment

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16}


@dataclass(frozen=True)
class Compute:
    device: torch.device
    dtype: torch.dtype

    @staticmethod
    def choose(*, exact: bool = False) -> "Compute":
        """The fastest choice, unless ONCE_DEVICE or ONCE_DTYPE makes another. `exact` forces float32."""
        name = environment.DEVICE.text() or _fastest()
        try:
            device = torch.empty(0, device=name).device
        except (RuntimeError, AssertionError) as error:
            raise OnceError(f"ONCE_DEVICE={name} cannot be used here: {error}") from error
        dtype = environment.DTYPE.text() or ("bfloat16" if _has_bfloat16(device) else "float32")
        if dtype not in DTYPES:
            raise OnceError(f"ONCE_DTYPE={dtype} is not one of: {', '.join(DTYPES)}.")
        # cuDNN's attention makes a plan for each new shape, and packed batches seldom repeat one.
        torch.backends.cuda.enable_cudnn_sdp(False)
        return Compute(device, torch.float32 if exact else DTYPES[dtype])

    @property
    def dtype_name(self) -> str:
        return str(self.dtype).removeprefix("torch.")

    def chunk_tokens(self, width: int) -> int:
        """Tokens in one pass through a layer: enough to fill a GPU, or few enough for a CPU's cache."""
        return 32768 if self.device.type == "cuda" else max(1024, 3_000_000 // width)

    def free_bytes(self) -> int:
        """Of a GPU's own memory. Other devices share the host's, and report none."""
        if self.device.type != "cuda":
            return 0
        cached = torch.cuda.memory_reserved(self.device) - torch.cuda.memory_allocated(self.device)
        return torch.cuda.mem_get_info(self.device)[0] + cached

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.dtype == torch.bfloat16)

    def matmul_peak(self) -> float:
        """Floating-point operations a second, measured in a moment."""
        size = 1536 if self.device.type == "cpu" else 8192
        matrix, times = torch.randn(size, size, dtype=self.dtype, device=self.device), []
        for _ in range(12):
            start = time.perf_counter()
            (matrix @ matrix)[0, 0].item()
            times.append(time.perf_counter() - start)
        return 2 * size**3 / min(times)


def staging(shape: tuple[int, ...], dtype: torch.dtype, device: torch.device) -> Tensor:
    """Host memory to fill and then `send`. For a GPU it is pinned."""
    return torch.empty(shape, dtype=dtype, pin_memory=device.type == "cuda")


def send(staged: Tensor, device: torch.device) -> Tensor:
    """The host does not wait for a GPU, and so prepares the next chunk or step while the GPU computes."""
    return staged.to(device, non_blocking=device.type == "cuda")


def to_device(array: Array, device: torch.device) -> Tensor:
    """Integers become int64, and floats float32."""
    dtype = {"b": torch.bool, "f": torch.float32}.get(array.dtype.kind, torch.int64)
    staged = staging(array.shape, dtype, device)
    np.copyto(staged.numpy(), array)
    return send(staged, device)


def _fastest() -> str:
    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() and _trains("mps") else "cpu"


def _trains(device: str) -> bool:
    """Whether the device has the rarest operations that the models use."""
    try:
        weights = torch.ones(2, device=device, requires_grad=True)
        index = torch.arange(2, device=device)
        peak = weights.detach().scatter_reduce(0, index, weights.detach(), "amax")
        table = (weights * peak)[:, None]
        torch.nn.functional.embedding_bag(
            index, table, index, mode="sum", per_sample_weights=weights
        ).sum().backward()
    except RuntimeError:
        return False
    return True


def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
