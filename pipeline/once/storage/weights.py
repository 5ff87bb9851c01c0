"""Tensors in safetensors files, with errors that name the file."""

from collections.abc import Mapping
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

from once.errors import OnceError
from once.storage.disk import atomic


def write_weights(path: Path, tensors: Mapping[str, Tensor], note: str = "") -> None:
    try:
        with atomic(path) as scratch:
            save_file(
                {name: tensor.contiguous() for name, tensor in tensors.items()}, scratch, {"note": note}
            )
    except SafetensorError as error:
        raise OnceError(f"{path} cannot be written: {error}") from error


def read_weights(path: Path, *, remedy: str) -> tuple[dict[str, Tensor], str]:
    try:
        return load_file(path), safe_open(path, "pt").metadata()["note"]
    except SafetensorError as error:
        raise OnceError(f"{path} is damaged ({error}). {remedy}") from error
