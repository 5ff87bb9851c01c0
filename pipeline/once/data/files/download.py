"""Raw files that are here or must be downloaded: resumably, verified, and once, into ONCE_HOME."""

import sys
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from once.errors import OnceError
from once.runtime.progress import progress
from once.storage.hashing import digest, file_digest
from once.storage.home import exclusive, home, remembered_digest


@dataclass(frozen=True)
class Remote:
    url: str
    terms: str  # its licence, shown before the download
    remedy: str  # for a gated or dead link


Located = Mapping[str, Path | Remote]  # by role


def is_url(source: str) -> bool:
    return source.startswith(("http://", "https://"))


def identify(files: Located) -> dict[str, str]:
    """What stands for each file in a plan: its content, or for a download its address."""
    return {
        role: remembered_digest(file) if isinstance(file, Path) else digest(file.url)
        for role, file in files.items()
    }


def obtain(files: Located) -> dict[str, Path]:
    return {role: file if isinstance(file, Path) else download(file) for role, file in files.items()}


def download(remote: Remote) -> Path:
    """The file appears under its own name only once it is whole."""
    path = home(f"downloads/{digest(remote.url)[:16]}") / Path(urlsplit(remote.url).path).name
    part = path.with_name(f"{path.name}.part")
    with exclusive(digest(remote.url)):
        if not path.exists():
            print(f"Downloading {remote.url} to {path.parent}. {remote.terms}", file=sys.stderr)
            sha256 = _fetch(remote, part)
            if (sha256 and sha256 != file_digest(part)) or (path.suffix == ".zip" and not _sound_zip(part)):
                part.unlink()
                raise OnceError(f"{remote.url} arrived damaged, and was deleted. Run again. {remote.remedy}")
            part.replace(path)
    return path


def _fetch(remote: Remote, part: Path) -> str | None:
    """Complete `part`, and return the SHA-256 that the Hugging Face hub states for its large files."""
    import httpx2
    from huggingface_hub import constants, get_token

    have, version = part.stat().st_size if part.exists() else 0, part.with_suffix(".version")
    headers = {"Accept-Encoding": "identity"}
    if have and version.exists():  # a file that has changed since is sent whole
        headers |= {"Range": f"bytes={have}-", "If-Range": version.read_text()}
    if remote.url.startswith(f"{constants.ENDPOINT}/") and (token := get_token()):
        headers["Authorization"] = f"Bearer {token}"
    try:
        with httpx2.stream("GET", remote.url, headers=headers, follow_redirects=True, timeout=60) as response:
            if response.status_code == 416 and have:
                part.unlink()
                return _fetch(remote, part)
            if response.is_error or "text/html" in response.headers.get("Content-Type", ""):
                gated = response.status_code in (200, 401, 403)
                cause = (
                    "is gated: it asks for a login or for its terms to be accepted"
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
            stated = [
                hop.headers.get("X-Linked-ETag", "").strip('"') for hop in (*response.history, response)
            ]
            return next((value for value in stated if len(value) == 64), None)
    except httpx2.HTTPError as error:
        raise OnceError(
            f"{remote.url} could not be fetched ({error}). Run again to resume. {remote.remedy}"
        ) from error


def _sound_zip(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except (zipfile.BadZipFile, zlib.error, EOFError):
        return False
