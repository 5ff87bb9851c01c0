"""Downloads, from a loopback server."""

import gzip
import hashlib

import pytest

from once.data.files.download import Remote, download
from once.errors import OnceError
from test_goodreads import WORKS, dump, make_log
from test_mind import write, zipped

CONTENT = bytes(range(256)) * 400


def fetch(site, name="file.gz"):
    return download(Remote(f"{site.url}/{name}", "The terms.", "The remedy."))


@pytest.mark.parametrize("changed", [False, True])
def test_a_broken_download_resumes_unless_the_file_has_changed(site, changed):
    site.files, site.cut_after = {"file.gz": CONTENT}, 30_000
    with pytest.raises(OnceError, match="Run again to resume"):
        fetch(site)
    site.files["file.gz"] = content = CONTENT[::-1] if changed else CONTENT
    assert fetch(site).read_bytes() == fetch(site).read_bytes() == content
    assert site.sent == len(CONTENT) + 30_000 * changed


def test_a_damaged_download_is_deleted(site):
    site.files = {"file.gz": CONTENT[::-1], "file.zip": CONTENT}
    with pytest.raises(OnceError, match="arrived damaged"):
        fetch(site, "file.zip")
    site.extra_headers = {"X-Linked-ETag": f'"{hashlib.sha256(CONTENT).hexdigest()}"'}
    with pytest.raises(OnceError, match="arrived damaged"):
        fetch(site)
    site.files["file.gz"] = CONTENT
    assert fetch(site).read_bytes() == CONTENT


@pytest.mark.parametrize(
    ("status", "cause"), [(401, "is gated"), (403, "is gated"), (404, "dead link"), (409, "dead link")]
)
def test_a_gated_or_dead_link_is_explained(site, status, cause):
    site.files = {"file.gz": status}
    with pytest.raises(OnceError, match=f"{cause}.*HTTP {status}.*The remedy"):
        fetch(site)


@pytest.mark.parametrize(("dataset", "size"), [("mind", "small"), ("mind-large", "large")])
def test_mind_is_downloaded_when_source_is_null(
    workspace, site, tmp_path, monkeypatch, capsys, dataset, size
):
    monkeypatch.setenv("HF_ENDPOINT", site.url)
    raw = write(tmp_path / "raw")
    site.files = {f"/MIND{size}_{split}.zip": zipped(raw / split) for split in ("train", "dev")}
    assert workspace.set(dataset=dataset).run("plan", "ingest").table("ingest/impressions").height == 4
    assert "Microsoft Research License" in capsys.readouterr().err


def test_a_goodreads_genre_is_downloaded(workspace, site, capsys):
    site.files = {
        "/byGenre/goodreads_interactions_poetry.json.gz": gzip.compress(dump(make_log())),
        "/goodreads_book_works.json.gz": gzip.compress(dump(WORKS)),
    }
    workspace.set(dataset="goodreads", source=site.url).override(dataset={"genre": "poetry"}).run(
        "plan", "ingest"
    )
    printed = capsys.readouterr()
    assert "academic use" in printed.err and "Table 1" in printed.out and "16833" in printed.out
