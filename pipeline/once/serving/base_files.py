"""The language model inside an export: `base`, and any LoRA weights as `adapter`."""

import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from once.dire.architecture import Architecture
from once.errors import OnceError
from once.serving.bundle import Bundle
from once.serving.export_format import MANIFEST, REMEDY
from once.storage import hub
from once.storage.disk import link, read_json, write_json
from once.storage.folders import current
from once.storage.hashing import digest, file_digest
from once.storage.weights import write_weights

TUNED = "content.hidden_states.top.layers."


@dataclass(frozen=True)
class ExportedBase:
    """Gives an export's `base`, which is checked when it is first needed: a large one takes many seconds."""

    export: Path
    hashes: dict[str, str] | None  # version 1 has none
    revision: str | None

    def __call__(self) -> Path:
        return self._verified

    @cached_property
    def _verified(self) -> Path:
        base = self.export / "base"
        found = _hashes(base)
        if self.hashes is not None:
            whole = found == self.hashes
        else:  # only a model that came from a folder has a hash: its revision, unlike a hub's commit
            hashed = len(self.revision or "") == len(digest())
            whole = bool(found) and (not hashed or digest(found) == self.revision)
        if not whole:
            raise OnceError(f"{base} is damaged or missing, and an unseen item needs it. {REMEDY}")
        return base


def write_base(bundle: Bundle, folder: Path) -> dict[str, str]:
    """Write the language model as it was published, and its adapter. Return the former's hashes.

    That of another export is linked to, so an update takes neither its time nor its room.
    """
    if not bundle.config.cache.revision:
        return {}
    if isinstance(bundle.base, ExportedBase) and (hashes := bundle.base.hashes):
        source = current(bundle.base.export) / "base"
        if set(hub.model_files(source)) != set(hashes):
            raise OnceError(f"{source} is damaged or missing. {REMEDY}")
        if read_json(source.with_name(MANIFEST)).get("base_files") != hashes:
            raise OnceError(f"{source} is no longer the language model that was loaded. Load it again.")
    else:
        source = bundle.base()
        hashes = None
    for name, path in hub.model_files(source).items():
        (folder / "base" / name).parent.mkdir(parents=True, exist_ok=True)
        (link if hashes else shutil.copyfile)(path, folder / "base" / name)
    _write_adapter(bundle, source, folder / "adapter")
    return hashes or _hashes(folder / "base")


def _hashes(folder: Path) -> dict[str, str]:
    return {name: file_digest(path) for name, path in hub.model_files(folder).items()}


def _write_adapter(bundle: Bundle, base: Path, folder: Path) -> None:
    """Any LoRA weights, in the form that peft loads."""
    if (lora := bundle.config.lora) is None:
        return
    layers = Architecture.read(base).family.layers
    adapter = {}
    for name, tensor in bundle.weights.items():
        if name.startswith(TUNED):
            number, rest = name.removeprefix(TUNED).replace(".default.", ".").split(".", 1)
            adapter[f"base_model.model.{layers}.{bundle.config.cache.frozen_layers + int(number)}.{rest}"] = (
                tensor
            )
    write_weights(folder / "adapter_model.safetensors", adapter)
    config = {
        "peft_type": "LORA",
        "r": lora.rank,
        "lora_alpha": lora.alpha,
        "lora_dropout": lora.dropout,
        "target_modules": sorted(
            {name.removeprefix("base_model.model.").rsplit(".", 2)[0] for name in adapter}
        ),
    }
    write_json(folder / "adapter_config.json", config)
