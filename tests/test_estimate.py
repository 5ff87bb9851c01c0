import re


def test_the_estimated_cache_is_the_real_one(workspace, llama):
    workspace.set(encoder=llama).run("plan", "ingest", "summarize", "tokenize", "cache")
    printed = workspace.shell("python", "-m", "once_stages", "estimate")
    tokens = int(re.search(r"cache: ([\d,]+) tokens", printed)[1].replace(",", ""))
    assert tokens == sum(workspace.json("data/cache/manifest.json")["shard_nodes"])
    assert "GENRE: no requests" in printed and "an epoch" in printed


def test_a_long_local_run_is_announced(workspace, monkeypatch, capsys):
    monkeypatch.setattr("once.estimate.matmul_peak", lambda: 1e7)
    workspace.set(augment="all", llm="local").run("plan", "ingest", "estimate")
    assert re.search(r"about [\d.]+ days with the local model", capsys.readouterr().out)
