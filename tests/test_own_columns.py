"""`dataset: tables`: which column plays which role, how ids join, and what text an item has."""

import random
import re
import shlex
from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars as pl
import pytest

from once.cli.main import main
from once.config.params import resolve
from once.data.files.text import clean_text
from once.data.sets.own_tables import users
from once.encoders.vocabulary import learn_vocabulary, split_words
from once.errors import OnceError
from own_tables import (
    EVENTS,
    IDS,
    ITEMS,
    NEITHER,
    STORY,
    ask,
    dataset,
    log,
    parquet,
    ratings,
    read,
    story,
    text,
)
from workspace import Workspace

TIMES = [time for *_, time in EVENTS]
LIKED = [liked for *_, liked in STORY]


def times(found):
    return [time for _, _, time, _ in story(found)]


@pytest.mark.parametrize(
    "columns",
    [
        {"t_dat": lambda n, _, time: time},
        {"event_ts": lambda n, _, time: int(time.replace(tzinfo=UTC).timestamp() * 1000)},
        {"time": lambda n, *_: n * 37 % 600, "viewed_at": lambda n, _, time: time},
        {"Datum": lambda n, _, time: f"{time:%d.%m.%Y}", "Uhrzeit": lambda n, _, time: f"{time:%H:%M}"},
        {"date": lambda n, _, time: time.date(), "seen": lambda n, _, time: time},
        {"Date": lambda n, _, time: (time - datetime(1899, 12, 30)) / timedelta(days=1)},
        {"created_at": lambda n, *_: f"2020-01-{10 + int(EVENTS[n][0][1:])}", "at": lambda n, _, time: time},
        {"order_id": lambda n, *_: 1_700_000_000 - n, "at": lambda n, _, time: time},
    ],
    ids="+".join,
)
def test_the_column_of_dates_is_the_time_whatever_its_name(tmp_path, columns):
    assert times(read(tmp_path, log(**columns))) == TIMES


def test_doubtful_times_are_questions(tmp_path):
    assert ask(tmp_path, log(time=lambda n, *_: n * 37 % 600))[1] == {"columns": {"time": None}}
    assert times(read(tmp_path, log(time=lambda n, *_: n))) == list(range(len(EVENTS)))
    two = log(added=lambda n, _, time: time, read=lambda n, *_: TIMES[-n])
    assert "has dates in added and read" in ask(tmp_path, two)[0]
    days = log(date=lambda n, *_: f"{1 + n // 10:02}/03/2024")
    assert ask(tmp_path, days)[1] == {"time_format": "%d/%m/%Y"}
    assert set(times(read(tmp_path, log()))) == {None}


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("is_recommended", "true", "false"),
        ("x", "like", "dislike"),
        ("y", "1", "0"),
        ("rating", "up", "down"),
    ],
)
def test_an_unused_column_of_booleans_or_words_is_a_question(tmp_path, name, good, bad):
    files = log(**{name: lambda n, *_: good if LIKED[n] else bad}, device=lambda n, *_: ["ios", "web"][n % 2])
    message, answers = ask(tmp_path, files)
    assert name in message and answers["events"] == {"positive": [good], "negative": [bad]}
    found = read(tmp_path, files, **answers)
    assert found.events["liked"].to_list() == LIKED and not found.labelled


def test_unknown_words_are_a_question_and_circumstances_are_not(tmp_path):
    assert "Urteil" in ask(tmp_path, log(Urteil=lambda n, *_: "gut" if LIKED[n] else "mies"))[0]
    files = log(
        device=lambda n, *_: ["ios", "web"][n % 2],
        quantity=lambda n, *_: 1 + n % 4,
        plan=lambda n, *_: "free" if EVENTS[n][0] < "u4" else "paid",
    )
    assert read(tmp_path, files).events["liked"].all()


def test_events_name_the_types_that_count(tmp_path):
    files = log(kind=lambda n, *_: ["VIEW", "LIKE", "HIDE", "BUY"][n % 4])
    found = read(tmp_path, files, events={"positive": ["like", "buy"], "negative": ["hide"]})
    assert found.events["liked"].to_list() == [True, False, True] * 30
    assert found.notes["other_event_types"] == "30 rows are left out (VIEW)"
    assert "never holds 'buys'" in ask(tmp_path, files, events={"positive": ["like", "buys"]})[0]
    assert read(tmp_path, files, events={"positive": ["like"], "negative": ["dislike"]}).events.height == 30
    assert ask(tmp_path, files, columns={"click": "kind"})[1]["events"]["negative"] == ["HIDE"]


@pytest.mark.parametrize(("scale", "lowest"), [(range(1, 6), 4), (range(11), 7), ((0, 1), 1), ((-1, 1), 1)])
def test_the_top_40_percent_of_the_scale_is_positive(tmp_path, scale, lowest):
    found = read(tmp_path, log(rating=lambda n, *_: scale[n % len(scale)]))
    assert found.notes["lowest_positive_rating"] == lowest


def test_clicks_bring_their_own_negatives(tmp_path):
    found = read(tmp_path, log(Clicked=lambda n, *_: LIKED[n], request_id=lambda n, *_: n // 3))
    assert found.labelled and found.events["liked"].to_list() == LIKED
    assert found.events["impression"].n_unique() == 40


@pytest.mark.parametrize("spell", [list, str, " ".join])
def test_lists_of_shown_and_clicked_items(tmp_path, spell):
    rows = [["user_id", "article_id", "ids_inview", "ids_clicked"]]
    rows += [
        [f"u{n % 5}", "127", spell(IDS[n : n + 4]), spell(IDS[n + 1 : n + 1 + n % 3])] for n in range(20)
    ]
    found = read(tmp_path, {"ratings.csv": None, "ratings.parquet": parquet(rows)})
    events = found.events.with_columns(item=found.items["item_id"].gather(found.events["item"]))
    assert found.labelled and events["impression"].n_unique() == 20
    assert read(tmp_path, {"ratings.csv": None}, columns={"item": "ids_inview"}).events.equals(found.events)
    assert events.select("item", "liked").rows() == [
        (IDS[n + k], 1 <= k <= n % 3) for n in range(20) for k in range(4)
    ]


def test_repeats_count_where_they_are_usual(tmp_path):
    plays = log(item=lambda n, *_: IDS[n % 3], at=lambda n, _, time: time)
    assert read(tmp_path, plays).repeats and not read(tmp_path, plays, repeats=False).repeats
    once = log(at=lambda n, _, time: time)
    assert not read(tmp_path, once).repeats and read(tmp_path, once, repeats=True).repeats


def test_placeholder_users_and_unknown_items_are_counted(tmp_path):
    extra = [[user, "7", "5", "2024-01-01"] for user in ("", "NULL", "nan", "\\N")]
    rows = [*ratings(), *extra, ["u1", "gone", "5", "2024-01-01"], ["Total", "", "400", ""]]
    found = read(tmp_path, {"ratings.csv": text(rows), "movies.csv": text([*ITEMS, ITEMS[3]])})
    assert story(found) == STORY
    assert [found.notes[key] for key in ("rows_without_user", "unknown_items", "repeated_item_rows")] == [
        4,
        2,
        1,
    ]


def test_a_user_with_more_items_than_a_person_has_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(users, "MAX_HISTORY", 3)
    with pytest.raises(OnceError, match="passes the limit of 3 history items"):
        read(tmp_path)


def numbered_tables(listed, written, **more):
    """Items 1 to 30, whose ids the items table spells as `listed` and the log as `written`."""
    items = [[listed(n), f"Title {n}", *(cell(n) for cell in more.values())] for n in range(1, 31)]
    files = log(item=lambda n, *_: written(1 + n % 30))
    return files | {"movies.csv": text([["id", "title", *more], *items])}


def titles(found):
    return [title for _, title, *_ in story(found)]


RIGHT_TITLES = [f"Title {1 + n % 30}" for n in range(len(EVENTS))]


@pytest.mark.parametrize(
    ("listed", "written"),
    [("{}", "{}.0"), ("{}.0", "{}"), ("{:05}", "{}"), ("{}", "{:05}"), ("{:05}", "{}.0"), ("b{}", " B{} ")],
)
def test_ids_join_across_lost_zeros_and_points(tmp_path, listed, written):
    assert titles(read(tmp_path, numbered_tables(listed.format, written.format))) == RIGHT_TITLES


def test_users_that_are_numbers_are_text_and_an_empty_one_is_nobody(tmp_path):
    found = read(tmp_path, log(user=lambda n, *_: 90 - n % 7 if n else ""))
    assert found.events["user_id"].to_list() == [str(90 - n % 7) for n in range(1, len(EVENTS))]
    assert found.notes["rows_without_user"] == 1


def test_a_leading_zero_is_not_dropped_on_a_guess(tmp_path):
    files = numbered_tables(str, lambda n: "007" if n == 7 else n)
    assert read(tmp_path, files).notes["unknown_items"] == 4
    files = numbered_tables(lambda n: f"{1 + n % 15:0{3 + n // 16}}", lambda n: 1 + n % 15)
    assert "without leading zeros" in ask(tmp_path, files)[0]


def test_the_id_column_that_joins_wins_over_its_namesake(tmp_path):
    files = numbered_tables(str, str, item=lambda n: 7 * n)
    assert titles(read(tmp_path, files)) == titles(read(tmp_path, files, max_unknown=0.9)) == RIGHT_TITLES
    message, answers = ask(tmp_path, files, columns={"id": "item"})
    assert answers == {"columns": {"id": "id"}} and "max_unknown" not in message
    assert "Which is the items' id" in ask(tmp_path, numbered_tables(str, str, old_id=lambda n: 31 - n))[0]


def test_another_column_of_the_log_may_be_the_one_that_joins(tmp_path):
    files = numbered_tables("p{}".format, str) | log(
        item=lambda n, *_: f"row{n}", ref=lambda n, *_: f"p{1 + n % 30}"
    )
    assert titles(read(tmp_path, files)) == RIGHT_TITLES


def test_a_row_number_that_joins_by_chance_is_not_offered(tmp_path):
    files = numbered_tables(lambda n: n + 9, str, position=lambda n: n + 4)
    assert ask(tmp_path, files)[1] == {"max_unknown": 0.31}


def test_a_fuller_user_column_is_a_question(tmp_path):
    files = log(user=lambda n, *_: n if n % 2 else "", username=lambda n, *_: EVENTS[n][0])
    assert ask(tmp_path, files)[1] == {"columns": {"user": "username"}}


def test_a_field_of_ones_own_leaves_its_column_its_role(tmp_path):
    assert read(tmp_path, fields=["title", "genres"]).items["category"][0] == "Drama|War"
    assert "has no brand column" in ask(tmp_path, fields=["title", "brand"])[0]


def test_max_unknown_is_offered_only_where_the_ids_belong_together(tmp_path):
    assert ask(tmp_path, numbered_tables(lambda n: 7 * n, str))[1] is None
    files = numbered_tables(str, lambda n: n + 6)
    assert read(tmp_path, files, **ask(tmp_path, files)[1]).notes["unknown_items"] == 24


def test_one_round_of_questions_shows_values_and_gives_params_that_work(tmp_path):
    files = {
        "movies.csv": text([["Nummer", "Bezeichnung", "Art"], *ITEMS[1:]]),
        "ratings.csv": text(ratings(header=("Leser", "Werk", "Note", "Wann"))),
    }
    message, answers = ask(tmp_path, files)
    assert re.search(r"Wann +time +'2024-01-03 09:00:00', ", message)
    assert answers == {
        "columns": {"title": "Bezeichnung", "item": "Werk", "id": "Nummer", "user": "Leser", "rating": "Note"}
    }
    assert story(read(tmp_path, files, **answers)) == STORY


def test_params_name_files_columns_and_fields(tmp_path):
    files = {
        "cat.csv": text([["code", "Caption", "Made by"], *ITEMS[1:]]),
        "who.csv": text(ratings(lambda time: f"{time:%H:%M %j %Y}", header=("who", "what", "mark", "when"))),
    }
    columns = {
        "user": "who",
        "item": "what",
        "rating": "mark",
        "time": "when",
        "id": "code",
        "title": "caption",
    }
    named = {"items": "cat.csv", "interactions": "who.csv", "columns": columns, "time_format": "%H:%M %j %Y"}
    found = read(tmp_path, files, fields=["title", "made by"], **named)
    assert found.items["made by"].unique().to_list() == ["Drama|War"]
    assert story(found) == STORY


SPELLINGS = ["%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M:%SZ", "%d/%m/%Y %H:%M", "%m/%d/%y %I:%M %p", "%d %b %Y, %H:%M"]
SPELLINGS += ["%Y%m%d%H%M", "%Hh%M on day %j of %Y", 1, 10**3, 10**9]
ID_SPELLINGS = [("{}", "{}"), ("{}", "{}.0"), ("{:07}", "{}"), ("p-{}", "p-{}"), ("{:x}f", "{:X}F")]


@pytest.mark.parametrize("seed", range(30))
def test_any_names_orders_and_spellings_give_the_same_tables_or_name_the_column(tmp_path, seed):
    rng = random.Random(seed)

    def name(*usual):
        return rng.choice([*usual, "".join(rng.choices("bfhjkmpqwxz", k=6))])

    def table(columns):
        names = rng.sample(list(columns), len(columns))
        return text(
            [names, *zip(*(columns[name] for name in names), strict=True)], delimiter=rng.choice(",;\t")
        )

    spelling = rng.choice(SPELLINGS)
    listed, written = rng.choice(ID_SPELLINGS)
    time_name = name("timestamp", "Date")
    items = {
        name("id", "Item ID"): [listed.format(n + 1) for n in range(len(IDS))],
        name("title", "NAME"): [row[1] for row in ITEMS[1:]],
    }
    events = {
        name("userId", "customer_id"): [user for user, *_ in EVENTS],
        name("item_id", "movieId"): [written.format(IDS.index(item) + 1) for _, item, *_ in EVENTS],
        name("rating", "Stars"): [rating for _, _, rating, _ in EVENTS],
        time_name: [
            time.strftime(spelling)
            if isinstance(spelling, str)
            else int(time.replace(tzinfo=UTC).timestamp()) * spelling
            for time in TIMES
        ],
    }
    files = {"movies.csv": table(items), "ratings.csv": table(events)}
    if spelling == "%Hh%M on day %j of %Y":
        assert re.search(f"is {time_name} its time column|in the column {time_name}", ask(tmp_path, files)[0])
        return
    try:
        found = read(tmp_path, files)
    except OnceError:
        found = read(tmp_path, files, **ask(tmp_path, files)[1])
    assert story(found) == STORY


@pytest.mark.parametrize(
    ("field", "cell", "clean"),
    [
        ("title", "Tom&#039;s &quot;Inn&quot; &amp;amp; Bar", 'Tom\'s "Inn" & Bar'),
        ("title", '<span class="a">Bold</span><br/>move<script>var a = 1</script>', "Bold move"),
        ("title", "R&D <Untitled> a<b and c>d [REC] A|B &copy", "R&D <Untitled> a<b and c>d [REC] A|B &copy"),
        ("description", '["<p>One.</p>", "", "Two &lt;b&gt;too&lt;/b&gt;."]', "One. Two too."),
        ("description", "[]", ""),
        ("category", "[['Toys', 'Cars'], ['Toys', \"Kids' Art\"]]", "Toys, Cars, Kids' Art"),
        ("category", "[{'id': 16, 'name': 'Animation'}]", "Animation"),
        ("category", "'Beauty', 'Hair Care'", "Beauty, Hair Care"),
        ("category", [["A", "B"], ["C"]], "A, B, C"),
        ("authors", {"avatar": "a.png", "name": "A. Writer"}, "A. Writer"),
    ],
)
def test_clean_text(field, cell, clean):
    assert clean_text(pl.Series([cell]), field).to_list() == [clean]


def test_bars_part_categories_yet_leave_the_text_that_prompts_read(tmp_path):
    genres = ["Drama|War|Sci|Musical|Crime|Horror|Western", "(no genres listed)"] * 15
    rows = [[name, "Thing", genre] for name, genre in zip(IDS, genres, strict=True)]
    items = read(tmp_path, {"movies.csv": text([ITEMS[0], *rows])}).items
    assert dict(items.select("item_id", "category").rows()) == dict(zip(IDS, genres, strict=True))
    tokenizer = learn_vocabulary(genres)
    words, _ = split_words(tokenizer, genres[:1], dataset(tmp_path).token_budget["category"])
    assert {tokenizer.id_to_token(word) for word in words[0]} - {"|"} == set(genres[0].lower().split("|"))


def test_descriptions_brands_and_authors_are_read_within_a_budget(tmp_path):
    rows = [
        [name, "Thing", "101", "A|B", "Acme", "Some One", "word " * (80 if name == "7" else 20)]
        for name in IDS
    ]
    files = {
        "movies.csv": text(
            [["id", "title", "category", "category_str", "brand", "author", "overview"], *rows]
        )
    }
    found = read(tmp_path, files)
    assert found.items.select("category", "brand", "authors").row(0) == ("A|B", "Acme", "Some One")
    assert found.notes["text_beyond_budget"] == [
        "description is cut at 50 tokens in at least 1 of 30 items, which leaves out 4.5% of its words "
        "(overrides.dataset.fields)"
    ]
    params = {"dataset": "tables", "source": str(tmp_path)}
    assert {"description", "brand", "authors"} < set(resolve(params).fields)
    listed = resolve(params | {"augment": "none", "overrides": {"dataset": {"fields": ["category"]}}})
    assert listed.fields["category"] == resolve(params).fields["category"] == 24


@pytest.mark.parametrize(("column", "domain"), [("colour", "item"), ("subtitle", "news")])
def test_articles_are_news_only_if_their_columns_say_so(tmp_path, column, domain):
    files = NEITHER | {"articles.csv": text([["id", "title", column], *ITEMS[1:]])}
    assert dataset(tmp_path, files).domain == domain


def test_the_whole_pipeline_with_a_field_of_ones_own(workspace, server, tmp_path):
    dataset(tmp_path / "raw", {"movies.csv": text([["movieId", "title", "keys"], *ITEMS[1:]])})
    workspace.set(dataset="tables", source=tmp_path / "raw", augment="up+cg")
    workspace.override(dataset={"fields": ["title", "keys"]})
    assert set(workspace.run().table("evaluate/predictions")["item_id"]) <= set(IDS)
    assert "Each title is a movie" in server.billed[0]["messages"][0]["content"]


def test_the_walk_through(tmp_path, monkeypatch, capsys):
    """The docs' own files, with more rows, and its commands. DVC's stages run in this process."""
    page = (Path(__file__).parents[1] / "docs/tables.md").read_text("utf-8").split("\n## ")[1]
    more = {
        "products.csv": "".join(f"K-{n},Thing {n},Forge,Kitchen,Useful.\n" for n in range(3, 60)),
        "orders.csv": "".join(f"2024-04-{1 + n // 15:02},c{n % 40},K-{3 + n % 57},1\n" for n in range(400)),
    }
    monkeypatch.chdir(tmp_path)
    for kind, block in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL):
        if kind == "csv":
            name = next(iter(more))
            assert f"`{name}`" in page
            Path("data/raw").mkdir(parents=True, exist_ok=True)
            Path("data/raw", name).write_text(block + more.pop(name))
        elif kind == "yaml":
            Path("params.yaml").write_text(block)
        else:
            for program, *arguments in map(shlex.split, block.splitlines()):
                capsys.readouterr()
                if program == "cd":
                    monkeypatch.chdir(*arguments)
                elif program == "dvc":
                    Workspace(Path.cwd()).run(*(["plan", *arguments[1:]] if arguments[1:] else []))
                else:
                    main(arguments)
    recommended = re.findall(r"K-\d+", capsys.readouterr().out)
    assert len(recommended) == 10 and not {"K-1", "K-2"} & set(recommended)
