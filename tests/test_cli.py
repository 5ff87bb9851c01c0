"""The command line, the terminal, and the files that commands leave in a workspace."""

import csv
import logging
import subprocess
import sys

import polars as pl
import pyarrow as pa
import pytest

from once.cli.main import main
from once.runtime.console import console
from once.storage.home import home
from once.storage.table_files import write_table


def untracked(workspace):
    return workspace.shell("git", "ls-files", "--others", "--exclude-standard").splitlines()


@pytest.mark.parametrize("module", ["once.cli.main", "once.runtime.environment"])
def test_help_and_the_variables_load_no_library(module):
    script = f"import sys; before = set(sys.modules); import {module}; print(*set(sys.modules) - before)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert {name.split(".")[0] for name in loaded.split()} - sys.stdlib_module_names == {"once"}


def test_information_goes_to_stdout_and_warnings_to_stderr(capsys):
    with console():
        logging.getLogger("once.anything").info("100% done")
        logging.getLogger("once.anything").warning("%s rows are left", 3)
    assert tuple(capsys.readouterr()) == ("100% done\n", "3 rows are left\n")


@pytest.mark.parametrize("name", [".once", "notes"])
def test_a_relative_home_is_in_the_users_workspace_and_out_of_git(workspace, tmp_path, monkeypatch, name):
    (workspace.root / "notes").mkdir()
    (workspace.root / "notes/mine.txt").touch()
    monkeypatch.setenv("ONCE_HOME", name)
    monkeypatch.setenv("DVC_ROOT", str(workspace.root))
    monkeypatch.chdir(tmp_path)  # as in the copy that an experiment runs in
    for folder in ("replies", "downloads"):
        assert home(folder) == workspace.root / name / folder
        (home(folder) / "personal").touch()
    assert untracked(workspace) == ["notes/mine.txt"]


def test_all_users_are_written_as_the_suffix_says_and_kept_out_of_git(workspace):
    workspace.run()
    before = untracked(workspace)
    readers = {
        "top.parquet": pl.read_parquet,
        "top [1].csv": pl.read_csv,
        "lists/top.TSV": lambda path, glob: pl.read_csv(path, separator="\t"),
        "top.jsonl": lambda path, glob: pl.read_ndjson(path),
    }
    tables = []
    for name, read in readers.items():
        main(["recommend", "--all", name, "-k", "2"])
        tables.append(read(name, glob=False).drop("score").rows())
    (workspace.root / ".4321.top.jsonl").touch()  # what a kill would have left
    assert tables[0] and all(table == tables[0] for table in tables)
    assert untracked(workspace) == before
    with pytest.raises(SystemExit, match=r"top\.xlsx names no format.*\.csv"):
        main(["recommend", "--all", "top.xlsx"])


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    titles = ["=1+1", " @cell", 'a, "b"\nc - d', "リーグ"]
    write_table(tmp_path / "top.csv", [pa.table({"title": [title], "score": [-1.5]}) for title in titles])
    expected = ["'=1+1", "' @cell", *titles[2:]]
    assert pl.read_csv(tmp_path / "top.csv").rows() == [(title, -1.5) for title in expected]


def test_ids_in_a_csv_still_join_and_no_cell_is_a_formula(tmp_path):
    texts = ["@ann", "-1042", "=1+1", "@SUM(1)"]
    write_table(tmp_path / "top.csv", [pa.table({"user_id": texts, "title": texts})])
    rows = list(csv.DictReader((tmp_path / "top.csv").read_text().splitlines()))
    assert [row["user_id"] for row in rows] == ["@ann", "-1042", "'=1+1", "'@SUM(1)"]
    assert all(row["title"].startswith("'") for row in rows)
