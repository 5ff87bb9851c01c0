"""The report in a real browser, and text that stays text."""

import csv
import shutil

import pytest
from playwright.sync_api import sync_playwright

from once.data.sets.sample import write_sample
from once.runtime import text_tables

HOSTILE = '<img src=x onerror="console.error(1)"></table> {{ 7*7 }} & 100%'


def visit(path, width):
    """The page's text, and all that went wrong."""
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not on the PATH")
    faults = []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(
            viewport={"width": width, "height": 800}
        )
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", faults.append)
        page.on("request", lambda request: request.url == path.as_uri() or faults.append(request.url))
        page.goto(path.as_uri())
        page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
        if page.evaluate("document.documentElement.scrollWidth") > width or page.locator("img").count():
            faults.append("the page is too wide, or holds an image")
        return page.inner_text("body"), faults


def test_the_reports_of_a_run_and_a_grid_open_cleanly(workspace, server, tmp_path):
    write_sample(tmp_path / "raw")
    for path in tmp_path.glob("raw/*/news.tsv"):
        rows = [line.split("\t") for line in path.read_text().splitlines()]
        path.write_text(
            "".join("\t".join([*row[:3], f"{HOSTILE} {row[3]}", *row[4:]]) + "\n" for row in rows)
        )
    workspace.set(dataset="mind", source=tmp_path / "raw", augment="all").run(*workspace.stages)
    workspace.shell("once", "ablate", "augment=none,cs")
    for path in (workspace.root / "data/report/index.html", *workspace.root.glob("data/ablate/*/index.html")):
        for width in (1280, 375):
            text, faults = visit(path, width)
            assert not faults
            assert HOSTILE in text and "Item-kNN" in text and "Summarizer (CS)" in text
    assert "Gain for each dollar" in text


def test_a_cell_stays_text_in_every_table():
    cell = "=a|b\n\\input{x} 5% <i>_"
    assert "=a\\|b \\\\input{x} 5% \\<i\\>\\_" in text_tables.markdown(["h"], [[cell]])
    assert r"=a\textbar{}b \textbackslash{}input\{x\} 5\% \textless{}i\textgreater{}\_" in text_tables.latex(
        ["h"], [[cell]]
    )
    assert list(csv.reader(text_tables.as_csv(["h", "n"], [[cell, -1.5]]).splitlines(True)))[1] == [
        f"'{cell}",
        "-1.5",
    ]
    assert "007" in text_tables.terminal(["h"], [["007"]])
