"""Resumable downloads into ONCE_HOME."""

from pathlib import Path
from urllib.parse import urlsplit

from once.errors import OnceError
from once.hashing import digest
from once.home import exclusive, home
from once.progress import progress


def is_url(source: str) -> bool:
    return source.startswith(("http://", "https://"))


def download(url: str, *, remedy: str, headers: dict[str, str] | None = None) -> Path:
    """The file at `url`, fetched once. It appears under its name only when it is whole."""
    path = home(f"downloads/{digest(url)[:16]}") / Path(urlsplit(url).path).name
    with exclusive(digest(url)):
        if not path.exists():
            _fetch(url, path.with_suffix(".part"), remedy, headers or {})
            path.with_suffix(".part").replace(path)
    return path


def _fetch(url: str, part: Path, remedy: str, headers: dict[str, str]) -> None:
    import httpx2

    have = part.stat().st_size if part.exists() else 0
    asked = headers | {"Accept-Encoding": "identity"} | ({"Range": f"bytes={have}-"} if have else {})
    try:
        with httpx2.stream("GET", url, headers=asked, follow_redirects=True, timeout=60) as response:
            if response.status_code == 416:
                part.unlink()
                return _fetch(url, part, remedy, headers)
            if response.is_error:
                kind = (
                    "needs a login or accepted terms"
                    if response.status_code in (401, 403)
                    else "is not served"
                )
                raise OnceError(f"{url} {kind} (HTTP {response.status_code}). {remedy}")
            have = have if response.status_code == 206 else 0
            total = have + int(response.headers.get("Content-Length", 0))
            with part.open("ab" if have else "wb") as file, progress(part.stem, total, "B", have) as bar:
                for chunk in response.iter_bytes():
                    bar.update(file.write(chunk))
    except httpx2.HTTPError as error:
        raise OnceError(f"{url} could not be fetched ({error}). Run again to resume. {remedy}") from error
