"""Each baseline against a plain computation of it."""

import numpy as np
import polars as pl
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics.pairwise import cosine_similarity

from once.evaluation.baselines import shown as baselines


def impressions_of(workspace):
    items = workspace.table("ingest/interactions")["item"].to_list()
    cases = workspace.table("ingest/cases").rename({"shown": "candidates"})
    return cases.with_columns(
        history=pl.Series([items[start:end] for start, end in cases["start", "end"].rows()])
    )


def mean_cosines(workspace, features):
    cosines, test = cosine_similarity(features), impressions_of(workspace).filter(split="test")
    return [
        cosines[item, history].mean() if history else 0
        for history, candidates in test.select("history", "candidates").rows()
        for item in candidates
    ]


@pytest.mark.parametrize("block", [50, 1 << 23])
def test_the_baselines_are_what_their_names_say(workspace, monkeypatch, block):
    monkeypatch.setattr(baselines, "PAIRS_PER_BLOCK", block)
    scores = workspace.run(*workspace.stages_before("train"), "baselines").table("baselines/scores")
    impressions, read, clicks = impressions_of(workspace), np.zeros((96, 100)), np.zeros(96)
    for row in impressions.filter(split="train").iter_rows(named=True):
        clicked = np.array(row["candidates"])[np.array(row["labels"]) == 1]
        read[[*row["history"], *clicked], row["user"]] = 1
        clicks[clicked] += 1
    words = [category + title for category, title in workspace.table("tokenize/tokens").rows()]

    shown = impressions.filter(split="test")["candidates"].explode().to_numpy()
    np.testing.assert_array_equal(scores["popularity"], clicks[shown])
    np.testing.assert_allclose(scores["item_knn"], mean_cosines(workspace, read), atol=1e-6)
    expected = mean_cosines(workspace, TfidfVectorizer(analyzer=list).fit_transform(words))
    np.testing.assert_allclose(scores["text_similarity"], expected, atol=1e-6)


def test_text_similarity_is_the_whole_untuned_models_however_many_layers_are_tuned(workspace, llama):
    workspace.set(encoder=llama).override(encoder={"cache_dtype": "float32", "pooling": "tokens"})
    stages = [*workspace.stages_before("train"), "baselines"]
    frozen, *others = (
        workspace.set(tune={"layers": layers}).run(*stages).table("baselines/scores")["text_similarity"]
        for layers in (0, 2, "all")
    )
    np.testing.assert_allclose(others, [frozen] * 2, atol=1e-4)


def test_a_model_that_loses_to_a_baseline_says_so(workspace, caplog):
    caplog.set_level("INFO", "once")
    metrics = workspace.set(recipe="paper").override(recipe={"lr": 1e-9}).run().json("metrics.json")
    assert metrics["baselines"]["text_similarity"]["auc"] > metrics["test"]["auc"]
    assert metrics["beats"]["text_similarity"] is False
    assert "does not beat the text_similarity baseline" in caplog.text
