"""Downloads, from a loopback server."""

import base64
import gzip

import pytest

from once.config.params import resolve
from once.data.files.download import Remote, obtain
from once.errors import OnceError
from test_goodreads import WORKS, dump, make_log
from test_mind import write, zipped

CONTENT = bytes(range(256)) * 400


@pytest.fixture(autouse=True)
def on_loopback(site, tmp_path, monkeypatch):
    """The hub is the loopback server, and the developer's logins are out of sight."""
    monkeypatch.setenv("HF_ENDPOINT", site.url)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setenv("HF_TOKEN", "hf_made_up")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))


def fetch(site, name="file.gz"):
    return Remote(f"{site.url}/{name}", "The terms.", "The remedy.").download()


@pytest.mark.parametrize("changed", [False, True])
def test_a_broken_download_resumes_unless_the_file_has_changed(site, changed):
    site.files, site.cut_after = {"file.gz": CONTENT}, 30_000
    with pytest.raises(OnceError, match="Run again to resume"):
        fetch(site)
    site.files["file.gz"] = content = CONTENT[::-1] if changed else CONTENT
    assert fetch(site).read_bytes() == fetch(site).read_bytes() == content
    assert site.sent == len(CONTENT) + 30_000 * changed


def test_a_damaged_download_is_deleted(site, tmp_path):
    site.files = {"file.zip": CONTENT}
    with pytest.raises(OnceError, match="arrived damaged"):
        fetch(site, "file.zip")
    site.files["file.zip"] = sound = zipped(write(tmp_path / "raw") / "dev")
    assert fetch(site, "file.zip").read_bytes() == sound


def test_a_login_comes_from_netrc_and_is_never_shown(site, tmp_path, caplog):
    site.files = {"file.gz": CONTENT}
    site.authorization = f"Basic {base64.b64encode(b'me:hunter2').decode()}"
    for entry, message in (
        ("machine elsewhere.invalid login me password hunter2", r"is gated.*~/\.netrc"),
        ("machine 127.0.0.1 login me password a hunter2", "netrc cannot be read near line 1"),
    ):
        (tmp_path / "netrc").write_text(entry)
        with pytest.raises(OnceError, match=message) as refusal:
            fetch(site)
        assert "hunter2" not in str(refusal.value)
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login me password hunter2")
    assert fetch(site).read_bytes() == CONTENT
    assert "Downloading" in caplog.text and "hunter2" not in caplog.text


@pytest.mark.parametrize(
    ("status", "cause"), [(401, "is gated"), (403, "is gated"), (404, "dead link"), (409, "dead link")]
)
def test_a_gated_or_dead_link_is_explained(site, status, cause):
    site.files = {"file.gz": status}
    with pytest.raises(OnceError, match=f"{cause}.*HTTP {status}.*The remedy"):
        fetch(site)


@pytest.mark.parametrize(("dataset", "size"), [("mind", "small"), ("mind-large", "large")])
def test_mind_comes_from_the_hub_once(workspace, site, tmp_path, caplog, dataset, size):
    raw = write(tmp_path / "raw")
    site.files = {f"/MIND{size}_{split}.zip": zipped(raw / split) for split in ("train", "dev")}
    workspace.set(dataset=dataset).run("plan")
    assert not site.paths
    assert workspace.run("ingest").table("ingest/users").height == 3
    assert all(path.startswith("/datasets/Recommenders/MIND/resolve/2115068f") for path in site.paths)
    assert "Microsoft Research License" in caplog.text

    site.paths.clear()
    workspace.run("ingest")
    assert not site.paths


def test_minds_gated_test_split_takes_the_hubs_login(site):
    params = {"dataset": "mind-large", "overrides": {"dataset": {"download_test": True}}}
    files = {"test": resolve(params).dataset.files()["test/news.tsv"]}
    for refusal, message in (
        ((403, {"X-Error-Code": "GatedRepo"}), "is gated"),
        ((404, {}), "not be fetched"),
    ):
        site.refusal = refusal
        with pytest.raises(OnceError, match=f"yjw1029/MIND .*{message}.*hf auth login"):
            obtain(files)
    site.refusal = None
    site.authorization = "Bearer hf_made_up"
    site.files = {"/datasets/yjw1029/MIND/resolve/main/MINDlarge_test.zip": CONTENT}
    assert obtain(files)["test"].read_bytes() == CONTENT


def test_a_goodreads_genre_is_downloaded(workspace, site, caplog):
    site.files = {
        "/byGenre/goodreads_interactions_poetry.json.gz": gzip.compress(dump(make_log())),
        "/goodreads_book_works.json.gz": gzip.compress(dump(WORKS)),
    }
    workspace.set(dataset="goodreads", source=site.url).override(dataset={"genre": "poetry"})
    assert workspace.run("plan", "ingest").table("ingest/users").height > 10
    assert "academic use" in caplog.text
