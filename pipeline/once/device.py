"""Where to compute, and in which dtype. Both belong to the machine, so they are not params."""

import os
from dataclasses import dataclass

import torch

from once.errors import OnceError

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16}


@dataclass(frozen=True)
class Compute:
    device: torch.device
    dtype: torch.dtype

    @staticmethod
    def choose(*, exact: bool = False) -> "Compute":
        """The fastest choice, unless ONCE_DEVICE or ONCE_DTYPE makes another. `exact` forces float32."""
        name = os.environ.get("ONCE_DEVICE") or ("cuda" if torch.cuda.is_available() else "cpu")
        try:
            device = torch.empty(0, device=name).device
        except (RuntimeError, AssertionError) as error:
            raise OnceError(f"ONCE_DEVICE={name} cannot be used here: {error}") from error
        dtype = os.environ.get("ONCE_DTYPE") or ("bfloat16" if _has_bfloat16(device) else "float32")
        if dtype not in DTYPES:
            raise OnceError(f"ONCE_DTYPE={dtype} is not one of: {', '.join(DTYPES)}.")
        return Compute(device, torch.float32 if exact else DTYPES[dtype])

    @property
    def dtype_name(self) -> str:
        return str(self.dtype).removeprefix("torch.")

    @property
    def chunk_tokens(self) -> int:
        """Tokens in one pass through a layer: few enough for a CPU's cache, or enough to fill a GPU."""
        return 3072 if self.device.type == "cpu" else 32768

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.dtype == torch.bfloat16)


def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
