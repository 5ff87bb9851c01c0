"""Task files: a workspace's own tasks, reworded ones, and where their results go."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest
import yaml

from once.config.llm import Summarizer
from once.config.params import load_settings, resolve
from once.data.schema import NEW_USER_CLICKS
from once.dire.concator import load_tokenizer
from once.errors import OnceError
from once.experiments.costs import estimate
from once.experiments.grids import make_grid
from once.steps.planning import make_plans
from once.steps.trained import planned_summarizer
from once.steps.written_fields import write_fields
from paid import ITEMS

EXAMPLE = Path(__file__).parents[1] / "docs/examples/audience.yaml"
MOOD = {
    "about": "items",
    "given": "title",
    "prompt": "Its mood?",
    "reply": {"mood": "text"},
    "into": "fields",
}


def write(workspace, name, **keys):
    (workspace.root / name).write_text(yaml.safe_dump(keys, allow_unicode=True, sort_keys=False), "utf-8")
    return name


def first_text(workspace, stage="tokenize"):
    """The text that the language model reads of the first item."""
    tokens = workspace.table(f"{stage}/tokens")["tokens"][0].to_list()
    return load_tokenizer(workspace.root / "data/tokenize").decode(tokens)


def given(body):
    return json.loads(body["messages"][-1]["content"])


@pytest.fixture
def shop(workspace):
    """Own tables whose items have a brand and a description."""
    workspace.with_own_tables().set(augment="cs")
    rows = [f"i{n},thing {n},Maker {n % 3},Our own words on {n}" for n in range(70)]
    (workspace.root / "items.csv").write_text("\n".join(["id,title,brand,description", *rows]))
    return workspace


def test_the_docs_example_is_priced_capped_asked_once_audited_and_read(workspace, server, llama):
    shutil.copy(EXAMPLE, workspace.root)
    assert EXAMPLE.read_text() in (EXAMPLE.parents[1] / "tasks.md").read_text()
    workspace.override(augment={"tasks": ["audience.yaml"]}, llm={"budget_usd": 0.0001})
    assert estimate(workspace.paths).tasks["audience"].requests == ITEMS
    with pytest.raises(OnceError, match="cap"):
        workspace.run("plan", "ingest", "summarize")
    assert not server.arrivals

    workspace.override(llm={"budget_usd": 1}).set(encoder=llama).run("plan", "summarize", "tokenize")
    system, example, _, _ = server.billed[0]["messages"]
    assert "enjoy this news" in system["content"] and "roast chicken" in example["content"]
    _, audience, tone = workspace.table("summarize/summaries").row(0)
    assert first_text(workspace).endswith(f"<audience> {audience} <tone> {tone}")
    audit = workspace.json("data/summarize/audit.json")["added"]["audience"]
    assert (audit["answered"], audit["usd"]) == (ITEMS, pytest.approx(server.usd))

    (workspace.root / "audience.yaml").rename("readers.yaml")
    workspace.override(augment={"tasks": "readers.yaml"}).run("plan", "summarize")
    assert len(server.billed) == ITEMS


def test_added_tasks_about_users_join_the_built_in_ones_and_change_none_of_their_prompts(workspace, server):
    stages = ("plan", "ingest", "profile", "generate", "chain")
    workspace.set(augment="up+up_cg").run(*stages)
    before = len(server.billed)
    topics = workspace.table("profile/profiles")["topics"]
    users = {"about": "users", "given": "history", "into": "profile", "most_alike": 1}
    files = [
        write(
            workspace, "âge.yaml", **users, prompt="Quel âge ?", reply={"âge": {"one_of": ["Jeune", "Âgé"]}}
        ),
        write(
            workspace,
            "suite.yaml",
            **users | {"about": "new_users", "into": "history"},
            prompt="Inventez la suite.",
            reply={"titre": "text"},
            rename={"titre": "title"},
        ),
    ]
    workspace.override(augment={"tasks": files}).run(*stages)
    prompts = {body["messages"][0]["content"] for body in server.billed[before:]}
    assert prompts == {"Quel âge ?", "Inventez la suite."}
    merged = workspace.table("profile/profiles")["topics"]
    assert [terms[:-1] for terms in merged.to_list()] == topics.to_list()
    assert set(merged.list.last()) == {"jeune", "âgé"}
    assert workspace.table("profile/profiles")["regions"].list.len().min() > 0
    generated = workspace.table("generate/items")
    new = workspace.table("ingest/users")["history"].list.len().is_between(1, NEW_USER_CLICKS).sum()
    assert generated.height == 2 * new and (generated["title"] != "").all()

    workspace.set(augment="none")
    assert make_plans(load_settings())["train"].profiles


def test_a_reworded_task_keeps_its_place_and_users_text_stays_text(shop, server):
    prompt = 'Décris ce {noun}, pour ${oc.env:HOME} à 100%s. JSON : {"résumé": "..."}'
    file = write(shop, "fr.yaml", prompt=prompt, reply={"résumé": "sentence"}, rename={"résumé": "summary"})
    items = shop.root / "items.csv"
    items.write_text(items.read_text().replace("thing 0,", "{noun} ${x} {{ 1 }},"))
    shop.set(domain="objet").override(augment={"prompts": {"cs": file}}).run("plan", "ingest", "summarize")
    assert {body["messages"][0]["content"] for body in server.billed} == {prompt.replace("{noun}", "objet")}
    assert "{noun} ${x} {{ 1 }}" in [given(body)["title"] for body in server.billed]
    assert shop.table("summarize/summaries").columns == ["item_id", "summary"]


def test_task_files_are_an_axis_and_only_their_stage_is_planned_anew(workspace):
    write(workspace, "a.yaml", prompt="Shorter.")
    write(workspace, "mood.yaml", **MOOD)
    words = ["augment=cs+up", "augment.prompts.up=null,a.yaml", "augment.tasks=null,mood.yaml"]
    cells = make_grid(words, {"llm": "openai"}, within=None, swaps={}).cells
    plain, added, reworded, _ = (make_plans(resolve(cell.params)) for cell in cells)

    def changed(plans):
        return {stage for stage in ("summarize", "profile", "tokenize") if plans[stage] != plain[stage]}

    assert (changed(added), changed(reworded)) == ({"summarize", "tokenize"}, {"profile"})
    assert resolve({"augment": "none", "overrides": {"augment.tasks": ["up", "cs"]}}).augment.tasks == [
        "cs",
        "up",
    ]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"prompt": "The mood of {title}?"}, "no placeholder but {noun}"),
        ({"promt": "?"}, "promt is not one of: about, given"),
        ({"reply": {"mood": "number"}}, "'number' is not one of: text, sentence"),
        ({"reply": {"title": "text"}}, "would overwrite each item's title"),
        ({"into": "profile"}, "into: profile needs about: users or new_users"),
        ({"about": "new_users", "into": "history"}, "a generated item has a title"),
        ({"examples": [{"given": "Emma", "reply": {"tone": "wry"}}]}, "an example replies with tone"),
        ({"when": {"book": {"max_tokens": 0}}}, "max_tokens"),
    ],
)
def test_a_mistake_in_a_task_file_is_named(tmp_path, keys, message):
    (tmp_path / "mood.yaml").write_text(yaml.safe_dump(MOOD | keys))
    with pytest.raises(OnceError, match=message):
        resolve({"overrides": {"augment": {"tasks": ["mood.yaml"]}}}, tmp_path)


def test_a_mistake_in_a_later_task_stops_the_run_before_anything_is_bought(shop, server):
    file = write(shop, "age.yaml", **MOOD | {"about": "users", "into": "profile", "given": "titel"})
    with pytest.raises(OnceError, match=r"age is given titel, which is not one of: .*brand"):
        shop.override(augment={"tasks": [file]}).run("plan", "ingest", "summarize")
    assert not server.arrivals


def test_a_summary_is_written_from_the_users_fields_and_stands_beside_them(shop, server, llama):
    shop.set(encoder=llama).run("plan", "ingest", "summarize", "tokenize")
    own = {"title": "thing 0", "description": "Our own words on 0", "brand": "Maker 0"}
    assert own in map(given, server.billed)
    summary = shop.table("summarize/summaries")["summary"][0]
    assert first_text(shop).endswith(f"<description> Our own words on 0 <summary> {summary}")


@pytest.mark.parametrize(
    ("params", "fields"),
    [
        ({"dataset": "mind", "recipe": "paper"}, ["category", "title"]),
        ({"dataset": "mind"}, ["category", "title", "summary"]),
        ({"dataset": "goodreads", "recipe": "paper"}, ["category", "title", "description"]),
        ({"overrides": {"augment.summary_field": "title"}}, ["category", "title"]),
    ],
)
def test_the_papers_summaries_go_where_the_paper_puts_them(params, fields):
    assert list(resolve(params).fields) == fields


def test_renaming_the_items_file_buys_nothing(shop, server):
    shop.run("plan", "ingest", "summarize")
    summaries = shop.table("summarize/summaries")
    for old, new in (("items", "products"), ("products", "news")):
        (shop.root / f"{old}.csv").rename(f"{new}.csv")
        assert shop.run("plan", "ingest", "summarize").table("summarize/summaries").equals(summaries)
    assert len(server.billed) == 70
    assert estimate(shop.paths).total.requests == 0
    shop.set(domain="product").run("plan", "summarize")
    assert len(server.billed) == 140


def test_summaries_that_were_bought_without_the_users_own_columns_are_kept(shop, server):
    file = write(shop, "plain.yaml", given=["category", "title", "abstract", "description"])
    shop.override(augment={"prompts": {"cs": file}}).run("plan", "ingest", "summarize")
    shop.override(augment={"prompts": {"cs": None}}).run("plan", "summarize")
    assert len(server.billed) == 70


def test_later_items_are_summarized_without_a_workspace(shop, server, monkeypatch, tmp_path):
    shop.override(augment={"tasks": [write(shop, "mood.yaml", **MOOD)]}).run("plan", "ingest", "summarize")
    summarizer = Summarizer.model_validate_json(planned_summarizer(shop.paths).model_dump_json())
    monkeypatch.chdir(tmp_path)
    new = pl.DataFrame({"item_id": ["new"], "title": ["A new thing"]})
    items = pl.concat([shop.table("ingest/items").head(1), new], how="diagonal").fill_null("")
    with monkeypatch.context() as capped, pytest.raises(OnceError, match="once update"):
        capped.setenv("ONCE_BUDGET_USD", "0")
        write_fields(summarizer, items)
    written = write_fields(summarizer, items).select("item_id", "summary", "mood")
    assert written.head(1).equals(shop.table("summarize/summaries").head(1)) and all(written.row(1))
    assert len(server.billed) == 2 * 70 + 2
