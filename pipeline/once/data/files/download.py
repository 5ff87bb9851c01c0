"""Raw files that are here or must be downloaded, which happens once, into ONCE_HOME."""

import logging
import netrc
import os
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from once.errors import OnceError
from once.runtime.progress import progress
from once.storage.hashing import digest
from once.storage.home import exclusive, home, remembered_digest

if TYPE_CHECKING:
    import httpx2

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Remote:
    """A file to download from a URL. A login for its host comes from ~/.netrc, or the file in $NETRC."""

    url: str
    terms: str  # its licence, shown before the download
    remedy: str  # for a gated or dead link

    def identity(self) -> str:
        return digest(self.url)

    def download(self) -> Path:
        """A broken download resumes, and the file appears under its own name only once it is whole."""
        path = home(f"downloads/{self.identity()[:16]}") / Path(urlsplit(self.url).path).name
        part = path.with_name(f"{path.name}.part")
        with exclusive(self.identity()):
            if not path.exists():
                logger.warning("Downloading %s to %s. %s", self.url, path.parent, self.terms)
                _fetch(self, part)
                if path.suffix == ".zip" and not _sound_zip(part):
                    part.unlink()
                    raise OnceError(f"{self.url} arrived damaged, and was deleted. Run again. {self.remedy}")
                part.replace(path)
        return path


@dataclass(frozen=True)
class HubFile:
    """A file of a data set on the Hugging Face hub, which the hub's own client downloads."""

    repository: str
    revision: str
    name: str
    terms: str  # its licence, shown before the download
    remedy: str  # for a gated or missing file

    def identity(self) -> str:
        return digest(self.repository, self.revision, self.name)

    def download(self) -> Path:
        import httpx2
        from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

        cache = home("downloads/hub")
        described = f"{self.name} of the hub's data set {self.repository}"
        found = try_to_load_from_cache(self.repository, self.name, cache, self.revision, repo_type="dataset")
        if isinstance(found, str):
            return Path(found)
        logger.warning("Downloading %s to %s. %s", described, cache, self.terms)
        try:
            path = hf_hub_download(
                self.repository,
                self.name,
                repo_type="dataset",
                revision=self.revision,
                cache_dir=cache,
                endpoint=os.environ.get("HF_ENDPOINT", "").rstrip("/") or None,
            )
        except errors.GatedRepoError as error:
            raise OnceError(f"{described} is gated. {self.remedy}") from error
        except (errors.HfHubHTTPError, errors.EntryNotFoundError, httpx2.HTTPError) as error:
            raise OnceError(
                f"{described} could not be fetched ({type(error).__name__}). {self.remedy}"
            ) from error
        return Path(path)


Located = Mapping[str, Path | Remote | HubFile]  # by role


def is_url(source: str) -> bool:
    return source.startswith(("http://", "https://"))


def identify(files: Located) -> dict[str, str]:
    """What stands for each file in a plan: the hash of its content, or for a download of its address."""
    return {
        role: remembered_digest(file) if isinstance(file, Path) else file.identity()
        for role, file in files.items()
    }


def obtain(files: Located) -> dict[str, Path]:
    """Each file's path on this machine, after downloading those that are not here."""
    return {role: file if isinstance(file, Path) else file.download() for role, file in files.items()}


def _fetch(remote: Remote, part: Path) -> None:
    """Complete the partial download `part`."""
    import httpx2

    have = part.stat().st_size if part.exists() else 0
    version = part.with_suffix(".version")
    headers = {"Accept-Encoding": "identity"}
    if have and version.exists():  # a file that has changed since is sent whole
        headers |= {"Range": f"bytes={have}-", "If-Range": version.read_text()}
    try:
        with httpx2.stream(
            "GET", remote.url, headers=headers, auth=_logins(), follow_redirects=True, timeout=60
        ) as response:
            if response.status_code == 416 and have:
                part.unlink()
                _fetch(remote, part)
                return
            if response.is_error or "text/html" in response.headers.get("Content-Type", ""):
                gated = response.status_code in (200, 401, 403)
                cause = (
                    "is gated: it asks for its terms to be accepted, or for a login, which goes in ~/.netrc"
                    if gated
                    else "is a dead link"
                )
                raise OnceError(f"{remote.url} {cause} (HTTP {response.status_code}). {remote.remedy}")
            if validator := response.headers.get("ETag") or response.headers.get("Last-Modified"):
                version.write_text(validator)
            have = have if response.status_code == 206 else 0
            total = have + int(response.headers.get("Content-Length", 0))
            with part.open("ab" if have else "wb") as file, progress(part.stem, total, "B", have) as bar:
                for chunk in response.iter_bytes():
                    bar.update(file.write(chunk))
    except httpx2.HTTPError as error:
        raise OnceError(
            f"{remote.url} could not be fetched ({error}). Run again to resume. {remote.remedy}"
        ) from error


def _logins() -> "httpx2.Auth | None":
    import httpx2

    path = Path(os.environ.get("NETRC") or "~/.netrc").expanduser()
    try:
        return httpx2.NetRCAuth(str(path)) if path.is_file() else None
    except netrc.NetrcParseError as error:  # its message can quote a password
        raise OnceError(
            f"{path} cannot be read near line {error.lineno}. "
            "An entry is: machine HOST login USER password PASSWORD"
        ) from None


def _sound_zip(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except (zipfile.BadZipFile, zlib.error, EOFError):
        return False
