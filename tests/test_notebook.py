"""The example notebook, in a kernel of its own."""

from pathlib import Path

import nbformat
from nbclient import NotebookClient

NOTEBOOK = Path(__file__).parents[1] / "docs/examples/fit.ipynb"
CHECKS = """
import sys
assert same
assert top_k["test"]["ndcg@10"] > 1.5 * top_k["baselines"]["popularity"]["ndcg@10"], top_k
assert not {"dvc", "dvclive", "optuna"} & set(sys.modules)
"""


def test_the_notebook_learns_without_loading_dvc_and_leaves_nothing_behind(tmp_path, monkeypatch):
    for name in ("IPYTHONDIR", "JUPYTER_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path / name))
    (folder := tmp_path / "here").mkdir()
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    notebook.cells.append(nbformat.v4.new_code_cell(CHECKS))
    NotebookClient(notebook, startup_timeout=600).execute(cwd=folder)
    assert not list(folder.iterdir())
