"""`once.fit`. tests/test_tune.py holds it to the top ten of `dvc repro`."""

import logging
import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch

import once
from once.data.files.frames import to_polars
from once.testing import planted
from workspace import LOOPBACK

QUICK = {"encoder": "words", "train": {"epochs": 2}, "overrides": {"recipe.width": 16}}


@pytest.fixture
def tables(tmp_path, monkeypatch):
    planted.write_log(tmp_path / "raw")
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    return Path("../raw/items.csv"), Path("../raw/interactions.csv")


def process_state():
    return [
        torch.get_rng_state().tolist(),
        np.random.get_state()[1].tolist(),
        (torch.get_default_dtype(), torch.is_grad_enabled(), torch.get_num_threads()),
        (torch.backends.cuda.cudnn_sdp_enabled(), torch.are_deterministic_algorithms_enabled()),
        [(logger.level, list(logger.handlers)) for logger in (logging.root, logging.getLogger("once"))],
        (list(sys.path), dict(os.environ), Path.cwd()),
    ]


def test_frames_give_the_model_that_files_do_whatever_the_callers_process_is_like(tables, monkeypatch):
    monkeypatch.setenv("PATH", "")  # so there is no git
    epochs = []
    from_files = once.fit(*tables, callback=epochs.append, **QUICK)
    assert [(epoch["phase"], epoch["epoch"]) for epoch in epochs][-3:] == [
        ("train", 1),
        ("train", 2),
        ("final_fit", 1),
    ]
    assert {"loss", "validation_ndcg", "validation_auc_among_drawn_negatives"} < set(epochs[-2])

    items, interactions = pd.read_csv(tables[0], index_col="item_id"), pl.read_csv(tables[1])
    torch.backends.cuda.enable_cudnn_sdp(True)
    torch.use_deterministic_algorithms(False)
    torch.set_default_dtype(torch.float64)
    try:
        with torch.no_grad():
            before = process_state()
            from_frames = once.fit(
                items,
                interactions,
                callback=lambda _: torch.use_deterministic_algorithms(True),  # as `evaluate` does on CUDA
                **QUICK | {"train": {"epochs": np.int64(2)}},
            )
            assert process_state() == before
    finally:
        torch.set_default_dtype(torch.float32)
    assert from_frames.recommend(user="u1") == from_files.recommend(user="u1")
    assert from_frames.metrics == from_files.metrics
    assert from_files.metrics["top_k"]["test"]["cases"] > 0
    assert not [*Path().iterdir(), *Path("../home/scratch").iterdir()]


def test_the_model_outlives_its_workspace_and_a_second_fit_pays_and_encodes_nothing(
    tables, llama, server, monkeypatch, caplog
):
    monkeypatch.setenv("PATH", "")
    overrides = {"llm": LOOPBACK, "recipe.evidence": None, "recipe.width": 16}
    params = {**QUICK, "encoder": llama, "tune": {"layers": 0}, "overrides": overrides}
    params |= {"augment": "cs", "llm": "openai"}
    monkeypatch.setenv("ONCE_BUDGET_USD", "0")
    with pytest.raises(once.OnceError, match=r'cap of \$0\b.*os.environ\["ONCE_BUDGET_USD"\]'):
        once.fit(*tables, **params)
    assert not server.billed

    monkeypatch.delenv("ONCE_BUDGET_USD")
    model = once.fit(*tables, **params)
    assert len(server.billed) == len(planted.ITEMS)
    model.save("model")
    history = ["a title that the catalogue lacks"]
    assert once.load("model").recommend(history=history) == model.recommend(history=history)

    with caplog.at_level(logging.INFO, "once"):
        once.fit(*tables, **params)
    assert len(server.billed) == len(planted.ITEMS)
    assert "computed 0 of 40 items" in caplog.text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"interactions": None}, "needs the interactions"),
        ({"items": "nowhere.csv"}, "not at nowhere.csv"),
        ({"items": 3}, "items cannot be read as a table"),
        ({"interactions": {"user_id": ["a"], "item_id": ["unknown"]}}, "the interactions table"),
        ({"epochs": 3}, "^epochs is not one of"),
        ({"overrides": {"model.history_encoder": torch.nn.GRU}}, "_target_"),
    ],
)
def test_a_mistake_is_named_in_the_callers_terms(tables, arguments, message):
    with pytest.raises(once.OnceError, match=message) as raised:
        once.fit(**{"items": tables[0], "interactions": tables[1], **QUICK} | arguments)
    assert "scratch" not in str(raised.value) and "params.yaml" not in str(raised.value)


def test_a_pandas_frame_keeps_its_named_index_and_its_mixed_columns():
    frame = pd.DataFrame({"id": [7, 8, 9], "title": ["Emma", 1984, None], 0: pd.Categorical(["a"] * 3)})
    expected = {"id": [9, 8, 7], "title": [None, "1984", "Emma"], "0": ["a"] * 3}
    for shaped in (frame[::-1], frame.set_index("id")[::-1], frame.set_index("id", drop=False)[::-1]):
        assert to_polars(shaped, "items").to_dict(as_series=False) == expected
