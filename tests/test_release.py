"""`llm: release`, on logs written for these tests in the authors' formats, and on their real ones."""

import json
import os

import numpy as np
import pytest

from once.errors import OnceError


def write_release(folder, workspace, domain, *, extra=()):
    """Replies for every item and user of the ingested data. The first user's history gains `extra`."""
    items, users = workspace.table("ingest/items")["item_id"].to_list(), workspace.table("ingest/users")
    (folder / "user").mkdir(parents=True)
    (folder / "user/tok.uid.dat").write_text("\n".join(users["user_id"]))
    (folder / f"user/tok.{domain[0]}id.dat").write_text("\n".join(items))
    histories = users["history"].to_list()
    histories[0] = [*histories[0][::-1], *extra]
    np.save(
        folder / "user/data.npy", {"uid": np.arange(users.height), "history": np.array(histories, object)}
    )

    def log(name, lines):
        (folder / f"{name}.log").write_text("".join(f"{line}\n" for line in lines))

    tag = "[newtitle]" if domain == "news" else "[description]"
    retries = [
        f"N0\t{tag} The retry",
        f"N1\t{tag} Sorry, I cannot describe this title.",
        "a stray line",
        f"gone\t{tag} x",
    ]
    log(f"{domain}_summarizer", [f"{item}\t{tag} About {item}" for item in items] + retries)
    interest = (
        "[topics]\n- Golf\n- food and drink\n\n[region]\n- Ohio" if domain == "news" else ["Dark", "funny"]
    )
    log("user_profiler", (json.dumps({"uid": n, "interest": interest}) for n in range(users.height)))
    for name in ("generator_v1", "generator_v2", "chain_v5", "chain_v6"):
        made = {
            "title": name,
            "abstract": "It happened.",
            "description": "It happens.",
            "category": "Politics",
        }
        log(name, (json.dumps({"uid": n, domain: json.dumps(made, indent=2)}) for n in range(users.height)))
    return folder


@pytest.fixture
def released(workspace, tmp_path):
    def prepare(domain, augment, **options):
        write_release(
            tmp_path / "data" / {"news": "mind", "book": "goodreads"}[domain],
            workspace.run("plan", "ingest"),
            domain,
            **options,
        )
        return workspace.set(llm="release", domain=domain, augment=augment).override(
            llm={"source": tmp_path / "data"}
        )

    return prepare


def test_minds_logs_become_the_same_tables(released):
    workspace = released("news", "all+up+cg").run()
    titles = dict(workspace.table("summarize/summaries").iter_rows())
    assert (titles["N0"], titles["N1"], titles["N2"]) == ("The retry", "About N1", "About N2")
    lines = workspace.json("data/summarize/audit.json")["lines"]
    assert lines == {"used": 96, "superseded": 1, "refused": 1, "unreadable": 1, "not_in_this_data": 1}
    assert workspace.table("profile/profiles").row(0)[2:] == (["golf", "food and drink"], ["ohio"])
    chain = workspace.table("chain/items").select("title", "category", "abstract")
    assert chain.rows()[:2] == [(name, "politics", "It happened.") for name in ("chain_v5", "chain_v6")]
    assert workspace.json("data/generate/audit.json")["most_repeated"] == {
        "generator_v1": 12,
        "generator_v2": 12,
    }


def test_released_summaries_can_be_read_at_greater_length_but_not_reworded(released):
    workspace = released("book", "cs").override(augment={"prompts": {"cs": "mine.yaml"}})
    (workspace.root / "mine.yaml").write_text("field_tokens: 80")
    assert workspace.run("plan").json("data/plan/tokenize.json")["settings"]["fields"]["summary"] == 80
    (workspace.root / "mine.yaml").write_text("prompt: Describe it in French.")
    with pytest.raises(OnceError, match="only to the paper's own prompts, and cs has one of yours"):
        workspace.run("plan")


def test_a_history_beyond_the_benchmarks_is_a_leak_but_a_repeat_is_not(workspace, released, tmp_path):
    history = workspace.run("plan", "ingest").table("ingest/users")["history"][0].to_list()
    beyond = min(set(range(96)) - set(history))
    workspace = released("book", "up", extra=[history[0], beyond])
    name = workspace.table("ingest/items")["item_id"][beyond]
    with pytest.raises(OnceError, match=rf"would leak: for 1 of 96 users.*user U0: {name}\)"):
        workspace.run("plan", "profile")

    write_release(tmp_path / "repeat", workspace, "book", extra=[history[0]])
    workspace.override(llm={"source": tmp_path / "repeat"}).run("plan", "profile")
    assert workspace.table("profile/profiles")["topics"][0].to_list() == ["dark", "funny"]


def test_the_pickle_may_hold_nothing_but_arrays(released, tmp_path):
    workspace = released("book", "up")
    np.save(tmp_path / "data/goodreads/user/data.npy", {"uid": os.getcwd})
    with pytest.raises(OnceError, match="getcwd, which is not a NumPy array class"):
        workspace.run("plan", "profile")


def test_the_release_is_downloaded(released, site, tmp_path):
    workspace = released("book", "up")
    files = [path for path in (tmp_path / "data").rglob("*") if path.is_file()]
    site.files = {path.relative_to(tmp_path).as_posix(): path.read_bytes() for path in files}
    workspace.override(llm={"source": f"{site.url}/data"}).run("plan", "profile")
    assert workspace.table("profile/profiles").height == 96


def test_the_real_goodreads_logs(workspace, real_data):
    source = real_data / "once-release/goodreads"
    workspace.set(dataset="mind", source=real_data / "books", domain="book", llm="release", augment="cs")
    audit = (
        workspace.override(llm={"source": source})
        .run("plan", "ingest", "summarize")
        .json("data/summarize/audit.json")
    )
    assert sum(audit["lines"].values()) == len((source / "book_summarizer.log").read_bytes().splitlines())
    assert audit["coverage"] > 0.95
    for augment, stage in (("up", "profile"), ("cg", "generate")):
        with pytest.raises(OnceError, match="would leak"):
            workspace.set(augment=augment).run("plan", stage)
