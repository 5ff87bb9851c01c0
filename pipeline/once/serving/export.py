"""The exported folder. docs/serving.md describes its files."""

import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import torch

from once.config.training import Trained
from once.dire.architecture import Architecture
from once.dire.concator import load_tokenizer
from once.errors import OnceError
from once.serving.bundle import Bundle
from once.serving.card import model_card
from once.storage import hub
from once.storage.disk import read_json, write_json, write_text
from once.storage.formats import require_version
from once.storage.hashing import file_digest
from once.storage.weights import read_weights, write_weights

VERSION = 1
MANIFEST = "once.json"
TUNED = "content.reader.top.layers."
REMEDY = "Copy or export the model again."


def write_export(bundle: Bundle, folder: Path, metrics: dict[str, Any] | None) -> None:
    """`folder` appears only once it is whole."""
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise OnceError(f"{folder} exists and is not empty. Choose another folder, or delete it.")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=folder.parent) as scratch:
        (work := Path(scratch, "model")).mkdir()
        write_weights(work / "model.safetensors", bundle.weights)
        write_text(work / "tokenizer.json", bundle.tokenizer.to_str())
        vectors = pa.FixedSizeListArray.from_arrays(bundle.vectors.numpy().ravel(), bundle.vectors.shape[1])
        numbers = pa.table({"category_number": bundle.categories.numpy(), "vector": vectors})
        real = len(bundle.items)
        items = dict(zip(bundle.items.column_names, bundle.items.columns, strict=True))
        pq.write_table(
            pa.table(items | {name: numbers[name][:real] for name in numbers.column_names}),
            work / "items.parquet",
        )
        pq.write_table(numbers[real:], work / "synthetic.parquet")
        pq.write_table(bundle.users, work / "users.parquet")
        manifest = {
            "format": "once model",
            "version": VERSION,
            "seed": bundle.seed,
            "trained": bundle.manifest.model_dump(mode="json"),
            "files": {path.name: file_digest(path) for path in sorted(work.iterdir())},
        }
        write_json(work / MANIFEST, manifest)
        write_text(work / "README.md", model_card(bundle, metrics))
        if bundle.manifest.plan.revision:
            _write_base(bundle, work)
        work.replace(folder)


def read_export(folder: Path) -> Bundle:
    if not (folder / MANIFEST).is_file():
        raise OnceError(f"{folder} holds no {MANIFEST}, so it is not a model that `once export` wrote.")
    manifest = read_json(folder / MANIFEST)
    require_version(manifest["version"], VERSION, folder)
    for name, expected in manifest["files"].items():
        if not (folder / name).is_file() or file_digest(folder / name) != expected:
            raise OnceError(f"{folder / name} is damaged or missing. {REMEDY}")
    items, synthetic, users = (
        pq.read_table(folder / f"{name}.parquet") for name in ("items", "synthetic", "users")
    )
    numbers = pa.concat_tables([items.select(synthetic.column_names), synthetic])
    base = folder.resolve() / "base"
    return Bundle(
        manifest=Trained.model_validate(manifest["trained"]),
        seed=manifest["seed"],
        weights=read_weights(folder / "model.safetensors", remedy=REMEDY)[0],
        items=items.drop_columns(synthetic.column_names),
        vectors=torch.tensor(pc.list_flatten(numbers["vector"]).to_numpy()).view(len(numbers), -1),
        categories=torch.tensor(np.asarray(numbers["category_number"])),
        users=users,
        tokenizer=load_tokenizer(folder),
        base=lambda: base,
    )


def _write_base(bundle: Bundle, folder: Path) -> None:
    """The language model as it was published, and any LoRA weights also as an adapter that peft loads."""
    source, plan = bundle.base(), bundle.manifest.plan
    (folder / "base").mkdir()
    for path in (path for pattern in hub.ALL_FILES for path in source.glob(pattern)):
        shutil.copyfile(path, folder / "base" / path.name)
    if not plan.lora:
        return
    family, frozen, adapter = Architecture.read(source).family, plan.cache.frozen_layers, {}
    for name, tensor in bundle.weights.items():
        if name.startswith(TUNED):
            number, rest = name.removeprefix(TUNED).replace(".default.", ".").split(".", 1)
            adapter[f"base_model.model.{family.layers}.{frozen + int(number)}.{rest}"] = tensor
    write_weights(folder / "adapter/adapter_model.safetensors", adapter)
    config = {
        "peft_type": "LORA",
        "r": plan.recipe.lora.rank,
        "lora_alpha": plan.recipe.lora.alpha,
        "lora_dropout": plan.recipe.lora.dropout,
        "target_modules": sorted(
            {name.removeprefix("base_model.model.").rsplit(".", 2)[0] for name in adapter}
        ),
    }
    write_json(folder / "adapter/adapter_config.json", config)
