"""The exported folder. docs/serving.md describes its files."""

import shutil
import sys
import tempfile
from collections.abc import Mapping
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import torch

from once.arrays.ragged import Ragged
from once.config.fingerprint import targets_in
from once.config.model import ModelConfig
from once.dire.architecture import Architecture
from once.dire.concator import load_tokenizer
from once.errors import OnceError
from once.models.index import ItemVectors
from once.serving.bundle import Bundle, KnownUsers
from once.serving.card import model_card
from once.serving.migration import Contents, migrate
from once.storage import hub
from once.storage.disk import read_json, write_json, write_text
from once.storage.formats import require_version
from once.storage.hashing import digest, file_digest
from once.storage.weights import read_weights, write_weights

VERSION = 2
MANIFEST = "once.json"
TUNED = "content.hidden_states.top.layers."
OWN_PARTS = ("once.encoders.", "once.models.")
REMEDY = "Copy or export the model again."


def write_export(bundle: Bundle, folder: Path) -> None:
    """`folder` appears only once it is whole."""
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise OnceError(f"{folder} exists and is not empty. Choose another folder, or delete it.")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=folder.parent) as scratch:
        write_text(Path(scratch, ".gitignore"), "*\n")  # in case a crash leaves this folder behind
        (work := Path(scratch, "model")).mkdir()
        write_weights(work / "model.safetensors", bundle.weights)
        write_text(work / "tokenizer.json", bundle.tokenizer.to_str())
        _write_items(bundle, work)
        counted = bundle.users.builder.log.events.with_values(bundle.counted).to_arrow()
        pq.write_table(bundle.users.to_table().append_column("counted", counted), work / "users.parquet")
        for name, source in bundle.plugins.items():
            (work / "code" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, work / "code" / name)
        files = _hashes(work)
        if bundle.config.cache.revision:
            _write_base(bundle, work)
        manifest = {
            "format": "once model",
            "version": VERSION,
            "seed": bundle.seed,
            "config": bundle.config.model_dump(mode="json"),
            "metrics": bundle.metrics,
            "final_fit": bundle.final_fit,
            "files": files,
            "base_files": _hashes(work / "base"),
        }
        write_json(work / MANIFEST, manifest)
        write_text(work / "README.md", model_card(bundle))
        write_text(
            work / ".gitignore", "# This folder holds personal data, so git is told to leave it out.\n*\n"
        )
        work.replace(folder)


def read_export(folder: Path, *, trusted: bool = False) -> Bundle:
    if not (folder / MANIFEST).is_file():
        raise OnceError(f"{folder} holds no {MANIFEST}, so it is not a model that `once export` wrote.")
    manifest = read_json(folder / MANIFEST)
    require_version(manifest["version"], VERSION, folder)
    _verify(folder, manifest["files"])
    items, generated, users = (
        pq.read_table(folder / f"{name}.parquet") for name in ("items", "synthetic", "users")
    )
    weights = read_weights(folder / "model.safetensors", remedy=REMEDY)[0]
    contents = migrate(Contents(manifest, weights, items, users))
    config = ModelConfig.model_validate(contents.manifest["config"])
    plugins = {
        name.removeprefix("code/"): folder / name for name in manifest["files"] if name.startswith("code/")
    }
    _admit_parts(folder, config, plugins, trusted=trusted)
    numbers = pa.concat_tables([items.select(generated.column_names), generated])
    table = torch.tensor(pc.list_flatten(numbers["vector"]).to_numpy()).view(len(numbers), -1)
    base = folder.resolve() / "base"
    return Bundle(
        config=config,
        seed=manifest["seed"],
        weights=contents.weights,
        items=contents.items.drop_columns(generated.column_names),
        vectors=ItemVectors(table, torch.tensor(np.asarray(numbers["category_number"]))),
        users=KnownUsers.from_table(contents.users, config),
        counted=Ragged.from_arrow(contents.users["counted"]).values,
        tokenizer=load_tokenizer(folder),
        base=cache(lambda: _verified_base(base, manifest, config.cache.revision)),
        plugins=plugins,
        metrics=contents.manifest["metrics"],
        final_fit=contents.manifest["final_fit"],
    )


def _hashes(folder: Path) -> dict[str, str]:
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): file_digest(path) for path in files}


def _verify(folder: Path, hashes: Mapping[str, str]) -> None:
    for name, expected in hashes.items():
        if not (folder / name).is_file() or file_digest(folder / name) != expected:
            raise OnceError(f"{folder / name} is damaged or missing. {REMEDY}")


def _verified_base(base: Path, manifest: Mapping[str, Any], revision: str | None) -> Path:
    """Checked when it is first needed, since hashing a large language model takes many seconds."""
    found = {name: file_digest(path) for name, path in hub.model_files(base).items()}
    if "base_files" in manifest:
        whole = found == manifest["base_files"]
    else:  # version 1 has a hash only of a model that came from a folder: its revision, unlike a hub's commit
        whole = bool(found) and (len(revision or "") != len(digest()) or digest(found) == revision)
    if not whole:
        raise OnceError(f"{base} is damaged or missing, and an unseen item needs it. {REMEDY}")
    return base


def _admit_parts(folder: Path, config: ModelConfig, plugins: Mapping[str, Path], *, trusted: bool) -> None:
    """A part that is not one of ours is code from whoever made the folder."""
    foreign = [target for target in targets_in(config.model_dump()) if not target.startswith(OWN_PARTS)]
    if foreign and not trusted:
        raise OnceError(
            f"{folder} needs {foreign[0]}, which is not part of once, and loading it would run that code. "
            "If you trust the folder, pass trusted=True to once.load, or --trust."
        )
    if not foreign or not plugins:
        return
    sys.path.append(str(folder.resolve() / "code"))
    for name, path in plugins.items():
        spec = find_spec(".".join(Path(name).with_suffix("").parts).removesuffix(".__init__"))
        if not spec or not spec.origin or file_digest(Path(spec.origin)) != file_digest(path):
            sys.path.pop()
            raise OnceError(
                f"{folder} needs its own {name}, but this process finds another module of that name."
            )


def _write_items(bundle: Bundle, folder: Path) -> None:
    table = bundle.vectors.table
    vectors = pa.FixedSizeListArray.from_arrays(table.numpy().ravel(), table.shape[1])
    numbers = pa.table({"category_number": bundle.vectors.categories.numpy(), "vector": vectors})
    items = bundle.items
    for name in numbers.column_names:
        items = items.append_column(name, numbers[name][: len(items)])
    pq.write_table(items, folder / "items.parquet")
    pq.write_table(numbers[len(items) :], folder / "synthetic.parquet")


def _write_base(bundle: Bundle, folder: Path) -> None:
    """The language model as it was published, and any LoRA weights also as an adapter that peft loads."""
    source = bundle.base()
    for name, path in hub.model_files(source).items():
        (folder / "base" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, folder / "base" / name)
    if (lora := bundle.config.lora) is None:
        return
    layers = Architecture.read(source).family.layers
    adapter = {}
    for name, tensor in bundle.weights.items():
        if name.startswith(TUNED):
            number, rest = name.removeprefix(TUNED).replace(".default.", ".").split(".", 1)
            adapter[f"base_model.model.{layers}.{bundle.config.cache.frozen_layers + int(number)}.{rest}"] = (
                tensor
            )
    write_weights(folder / "adapter/adapter_model.safetensors", adapter)
    config = {
        "peft_type": "LORA",
        "r": lora.rank,
        "lora_alpha": lora.alpha,
        "lora_dropout": lora.dropout,
        "target_modules": sorted(
            {name.removeprefix("base_model.model.").rsplit(".", 2)[0] for name in adapter}
        ),
    }
    write_json(folder / "adapter/adapter_config.json", config)
