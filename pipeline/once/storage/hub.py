"""Pretrained models, by hub id or folder, pinned by content."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from once.errors import OnceError
from once.storage import pins
from once.storage.hashing import digest
from once.storage.home import remembered_digest

# Data only: no pickle and no code is ever fetched from a model repository.
SETTINGS = ["config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "*.jinja"]
WEIGHTS = ["model*.safetensors", "model.safetensors.index.json"]
VOCABULARIES = [
    "vocab.txt",
    "vocab.json",
    "merges.txt",
    "spiece.model",
    "spm.model",
    "sentencepiece.bpe.model",
]
MODULES = "modules.json"  # marks a sentence-transformers model, whose pooling and prompts are in these files:
POOLING_FILES = [
    MODULES,
    "config_sentence_transformers.json",
    "sentence_*_config.json",
    "router_config.json",
    "*[0-9]_*/*.json",
    "*[0-9]_*/model.safetensors",
]
TEXT_FILES = [*SETTINGS, *VOCABULARIES]
ALL_FILES = [*TEXT_FILES, *WEIGHTS, *POOLING_FILES]


def model_files(folder: Path, patterns: list[str] = ALL_FILES) -> dict[str, Path]:
    """The files that a model is made of, by their names within its folder."""
    paths = sorted(path for pattern in patterns for path in folder.glob(pattern))
    return {path.relative_to(folder).as_posix(): path for path in paths}


def files_digest(folder: Path, patterns: list[str]) -> str:
    return digest({name: remembered_digest(path) for name, path in model_files(folder, patterns).items()})


def pin(name: str, revision: str | None) -> tuple[str, Path]:
    """What identifies the model (a hub commit, or the hash of a folder's files), and where its config is.

    The hub is asked only about a model that the workspace's hub.lock does not hold. Nothing is recorded.
    """
    if Path(name).is_dir():
        vocabularies = [] if Path(name, "tokenizer.json").is_file() else VOCABULARIES
        return files_digest(Path(name), [*SETTINGS, *WEIGHTS, *vocabularies]), Path(name)
    from huggingface_hub import hf_hub_download

    commit = pins.lookup(name, revision)
    with _hub_errors(name):
        folder = Path(hf_hub_download(name, "config.json", revision=commit or revision)).parent
    return folder.name, folder


def lock(name: str, revision: str | None) -> None:
    """Hold a hub model, or its branch or tag, to its present commit in all of the workspace's later runs."""
    if not Path(name).is_dir() and not pins.is_commit(revision):
        pins.record(name, revision, pins.lookup(name, revision) or pin(name, revision)[0])


def fetch(name: str, pinned: str | None, files: list[str] = ALL_FILES) -> Path:
    """The folder that holds the model, downloaded if need be."""
    if Path(name).is_dir():
        return Path(name)
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    if not sys.stderr.isatty():
        disable_progress_bars()
    with _hub_errors(name):
        return Path(
            snapshot_download(
                name, revision=pinned, allow_patterns=files, ignore_patterns=["onnx/*", "openvino/*"]
            )
        )


@contextmanager
def _hub_errors(name: str) -> Iterator[None]:
    from huggingface_hub import errors

    try:
        yield
    except errors.GatedRepoError as error:
        raise OnceError(f"{name} is gated. Accept its terms on the hub, then run `hf auth login`.") from error
    except (errors.HfHubHTTPError, errors.EntryNotFoundError, errors.HFValidationError) as error:
        raise OnceError(
            f"{name} is not a folder, and the Hugging Face hub did not serve it ({type(error).__name__}). "
            "Check the name and the network, or name a folder that holds the model."
        ) from error
