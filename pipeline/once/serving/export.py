"""The exported folder. docs/serving.md describes its files."""

import shutil
import sys
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import torch

from once.arrays.ragged import Ragged
from once.config.fingerprint import targets_in
from once.config.model import ModelConfig
from once.dire.concator import load_tokenizer
from once.errors import OnceError
from once.models.index import ItemVectors
from once.serving.base_files import ExportedBase, write_base
from once.serving.bundle import Bundle, KnownUsers
from once.serving.card import model_card
from once.serving.export_format import MANIFEST, REMEDY, SUBFOLDERS, VERSION
from once.serving.migration import Contents, migrate
from once.serving.provenance import Provenance
from once.storage.disk import read_json, write_json, write_text
from once.storage.folders import new_folder, read_whole, replaced_folder
from once.storage.formats import require_version
from once.storage.hashing import file_digest
from once.storage.weights import read_weights, write_weights

OWN_PARTS = ("once.encoders.", "once.models.")


def write_export(bundle: Bundle, folder: Path, *, replace: bool = False) -> None:
    """Write a new export or, with `replace`, one over an older. Neither is ever seen half written."""
    occupied = check_destination(folder, replace=replace)
    with replaced_folder(folder, SUBFOLDERS) if occupied else new_folder(folder) as work:
        _write_files(bundle, work)


def check_destination(folder: Path, *, replace: bool) -> bool:
    """Stop if `write_export` would refuse this folder. True if it holds an export to replace."""
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return False
    if not (folder / MANIFEST).is_file():
        raise OnceError(f"{folder} exists and is not empty. Choose another folder, or delete it.")
    if not replace:
        raise OnceError(
            f"{folder} exists and is not empty. To replace the model in it, pass --replace or replace=True."
        )
    return True


def read_export(folder: Path, *, trusted: bool = False) -> Bundle:
    """The model in a folder. If another process is replacing it, that is the old or the new one, whole."""
    return read_whole(folder, MANIFEST, lambda files: _read_files(files, folder.resolve(), trusted=trusted))


def _write_files(bundle: Bundle, folder: Path) -> None:
    write_weights(folder / "model.safetensors", bundle.weights)
    write_text(folder / "tokenizer.json", bundle.tokenizer.to_str())
    _write_items(bundle, folder)
    pq.write_table(bundle.users_table(), folder / "users.parquet")
    for name, source in bundle.plugins.items():
        (folder / "code" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, folder / "code" / name)
    files = _hashes(folder)
    manifest = {
        "format": "once model",
        "version": VERSION,
        "seed": bundle.seed,
        "config": bundle.config.model_dump(mode="json"),
        "metrics": bundle.metrics,
        "final_fit": bundle.final_fit,
        "provenance": bundle.provenance.model_dump(mode="json"),
        "files": files,
        "base_files": write_base(bundle, folder),
    }
    write_json(folder / MANIFEST, manifest)
    write_text(folder / "README.md", model_card(bundle))
    write_text(
        folder / ".gitignore", "# A model may hold personal data, so git is told to leave it out.\n*\n"
    )


def _read_files(folder: Path, export: Path, *, trusted: bool) -> Bundle:
    """`folder` has the files now, and `export` is where they stay."""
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
    return Bundle(
        config=config,
        seed=manifest["seed"],
        weights=contents.weights,
        items=contents.items.drop_columns(generated.column_names),
        vectors=ItemVectors(table, torch.tensor(np.asarray(numbers["category_number"]))),
        users=KnownUsers.from_table(contents.users, config),
        counted=Ragged.from_arrow(contents.users["counted"]).values,
        tokenizer=load_tokenizer(folder),
        base=ExportedBase(export, manifest.get("base_files"), config.cache.revision),
        plugins=plugins,
        metrics=contents.manifest["metrics"],
        final_fit=contents.manifest["final_fit"],
        provenance=Provenance.model_validate(manifest.get("provenance", {})),
    )


def _hashes(folder: Path) -> dict[str, str]:
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): file_digest(path) for path in files}


def _verify(folder: Path, hashes: Mapping[str, str]) -> None:
    for name, expected in hashes.items():
        if not (folder / name).is_file() or file_digest(folder / name) != expected:
            raise OnceError(f"{folder / name} is damaged or missing. {REMEDY}")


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
