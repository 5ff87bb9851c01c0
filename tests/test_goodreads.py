"""The Goodreads reader and recipe, on a generated dump in the real format."""

import gzip
import json
from collections import Counter
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import polars as pl
import pytest

import once
from once.config.params import resolve
from once.data.sets.goodreads_files import read_interactions, read_titles
from once.errors import OnceError
from once.serving.export import write_export
from once.serving.model import Model
from once.steps.ingest import read_dataset
from once.steps.trained import read_bundle
from plain_log import cases_of, written_cases

LOG = "goodreads_interactions_dedup.json"
WORKS = [{"best_book_id": str(n), "original_title": "" if n % 10 == 9 else f"Book {n}"} for n in range(110)]


def make_log(seed=0):
    """Unsorted, in mixed time zones, with repeats, light users and rare books."""
    rng, rows = np.random.default_rng(seed), []
    for user in range(70):
        for book in (120 * rng.random(rng.integers(5, 90)) ** 1.5).astype(int):
            added = datetime(2016, 1, 1, tzinfo=UTC) + timedelta(seconds=int(rng.integers(10**6)))
            added = added.astimezone(timezone(timedelta(hours=int(rng.choice([-7, -8])))))
            rating = int(rng.choice([0, 2, 3, 4, 5, 5]))
            rows.append(
                {
                    "user_id": f"{user:032x}",
                    "book_id": str(book),
                    "is_read": False,
                    "rating": rating,
                    "date_added": f"{added:%a %b %d %H:%M:%S %z %Y}",
                    "read_at": "",
                }
            )
    return [rows[n] for n in rng.permutation(len(rows))]


def dump(rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def read(folder, files=None, **overrides):
    folder.mkdir(exist_ok=True)
    for name, content in (
        {LOG: dump(make_log()), "goodreads_book_works.json": dump(WORKS)} | (files or {})
    ).items():
        if content is not None:
            (folder / name).write_bytes(content)
    dataset = resolve(
        {"dataset": "goodreads", "source": str(folder), "overrides": {"dataset": overrides}}
    ).dataset
    return read_dataset(dataset)


def best_ratings(log):
    """(user, book) → its highest rating, and when that was first added."""
    best = {}
    for row in log:
        added = datetime.strptime(row["date_added"], "%a %b %d %H:%M:%S %z %Y").timestamp()
        pair = row["user_id"], row["book_id"]
        best[pair] = max(best.get(pair, (-1, 0)), (row["rating"], -added))
    return {pair: (rating, -added) for pair, (rating, added) in best.items()}


def by_user(items, cases):
    """For each user: the history, and each split's positives and negatives, as ids."""
    ids = items["item_id"].to_list()
    users = {}
    for row in cases.iter_rows(named=True):
        user = users.setdefault(row["case_id"], {"history": [ids[n] for n in row["history"]], 0: {}, 1: {}})
        for label in (0, 1):
            user[label][row["split"]] = [
                ids[n] for n, y in zip(row["shown"], row["labels"], strict=True) if y == label
            ]
    return users


@pytest.mark.parametrize("seed", range(4))
def test_the_recipe(tmp_path, seed):
    log = make_log(seed)
    tables, notes = read(tmp_path, {LOG: dump(log)}, seed=seed)
    best = best_ratings(log)
    books = set(tables.items["item_id"])
    users = by_user(tables.items, cases_of(tables))
    kept = {pair: value for pair, value in best.items() if pair[0] in users and pair[1] in books}
    assert len(users) > 10 and not any(book.endswith("9") for book in books)
    assert min(Counter(book for (_, book), (rating, _) in kept.items() if rating != 3).values()) >= 10
    assert len(kept) + sum(
        notes[k] for k in ("of_other_books", "outside_the_core", "thinned_out", "repeated")
    ) == len(log)

    for name, user in users.items():
        liked = sorted(
            (added, book) for (who, book), (rating, added) in kept.items() if who == name and rating >= 4
        )
        targets = [book for split in ("train", "validation", "test") for book in user[1].get(split, [])]
        assert len(liked) >= 10 and 1 <= len(user["history"]) <= 9
        assert user["history"] + targets == [book for _, book in liked]
        assert len(user[1].get("train", [])) == len(targets) * 8 // 10
        negatives = [book for part in user[0].values() for book in part]
        assert len(set(negatives)) == len(negatives)  # so none that is held out reaches training
        assert all(best.get((name, book), (0,))[0] <= 2 for book in negatives)
        if len(user[0]) == 3:
            assert sum((name, book) not in best for book in negatives) == 10


def test_the_seed_alone_decides_the_benchmark(tmp_path):
    first = read(tmp_path / "a", users=45)[0]
    genre = {
        LOG: None,
        "goodreads_interactions_poetry.json.gz": gzip.compress(
            b"\xef\xbb\xbf" + dump(make_log()[::-1]).replace(b"\n", b"\r\n\r\n")
        ),
    }
    assert first.users.height <= 45 and first.cases.equals(read(tmp_path / "b", genre, users=45)[0].cases)
    assert not first.cases.equals(read(tmp_path / "c", users=45, seed=1)[0].cases)


def test_a_missing_original_title_comes_from_the_books_file(tmp_path):
    books = dump({"book_id": str(n), "title": f"Edition {n}"} for n in range(120))
    titles = dict(
        read(tmp_path, {"goodreads_books.json": books})[0].items.select("item_id", "title").iter_rows()
    )
    assert (titles["8"], titles["9"]) == ("Book 8", "Edition 9")


def test_the_papers_protocol_lets_every_released_reply_apply(workspace, tmp_path):
    log, release = make_log(), tmp_path / "release/goodreads"
    read(tmp_path / "raw")
    best, books, names = (
        best_ratings(log),
        [str(n) for n in range(100)],
        [f"{user:032x}" for user in range(40)],
    )
    liked = {
        name: sorted(
            (added, b)
            for (who, b), (rating, added) in best.items()
            if who == name and rating >= 4 and b in books
        )
        for name in names
    }
    histories = {
        name: [book for _, book in liked[name][1:4]] for name in names
    }  # the authors thinned one away
    (release / "user").mkdir(parents=True)
    (release / "user/tok.uid.dat").write_text("\n".join(names))
    (release / "user/tok.bid.dat").write_text("\n".join(books))
    np.save(
        release / "user/data.npy",
        {"uid": list(range(40)), "history": [[int(b) for b in histories[n]] for n in names]},
    )
    (release / "book.csv").write_text("bid\ttitle\n" + "".join(f'{b}\t"Book ""{b}"""\n' for b in books))
    (release / "user_profiler.log").write_bytes(dump({"uid": n, "interest": ["dark"]} for n in range(40)))

    workspace.set(dataset="goodreads", source=tmp_path / "raw", llm="release", augment="up")
    workspace.override(dataset={"protocol": "paper"}, llm={"source": release.parent}).run()
    assert workspace.json("metrics.json")["protocol"] == "paper"
    assert workspace.json("data/profile/audit.json")["coverage"] == 1
    items = workspace.table("ingest/items")
    assert items["title"].to_list() == [f'Book "{book}"' for book in sorted(books)]
    for name, user in by_user(items, written_cases(workspace)).items():
        assert user["history"] == histories[name]
        assert [book for part in user[1].values() for book in part] == [book for _, book in liked[name][4:]]


def changed(line, **values):
    log = make_log()
    log[line - 1] |= {"book_id": "1"} | values
    return dump(log)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({LOG: None, f"{LOG}.gz": gzip.compress(dump(make_log()))[:-99]}, r"json\.gz is cut off"),
        ({LOG: dump(make_log()[:30])[:-20]}, "line 30: it is not one JSON object"),
        ({LOG: dump(WORKS)}, "line 1: it has no usable user_id. Is this the right file"),
        ({LOG: b"\n" + changed(5, rating=9)}, "line 6: the rating 9"),
        ({LOG: changed(5, rating="many")}, "line 5: .*rating"),
        ({LOG: changed(7, rating=5, date_added="")}, "line 7: '' is not a date"),
        ({LOG: dump(make_log()[:30])}, "no user is left"),
        ({LOG: b""}, "is empty"),
        ({"goodreads_book_works.json": None}, "has no goodreads_book_works"),
        (
            {LOG: None, "goodreads_interactions_a.json": b"", "goodreads_interactions_b.json": b""},
            "dataset.genre",
        ),
    ],
)
def test_a_broken_dump_is_named(tmp_path, files, message):
    with pytest.raises(OnceError, match=message):
        read(tmp_path, files)


def test_real_lines_parse_exactly(real_data):
    folder = real_data / "goodreads-formats"
    for role, name, key, title in (
        ("works", "book_works", "best_book_id", "original_title"),
        ("books", "books", "book_id", "title"),
    ):
        rows = map(json.loads, (path := folder / f"goodreads_{name}.json").read_bytes().splitlines())
        assert dict(read_titles({role: path}).iter_rows()) == {
            row[key]: row[title].strip() for row in rows if row[title]
        }
    row, users = json.loads((path := folder / "goodreads_interactions_1record.json").read_bytes()), {}
    log, _ = read_interactions(path, pl.Series(["0", row["book_id"]]), users, more_users=True)
    assert (users, log.select("user", "item", "rating").rows()) == (
        {row["user_id"]: 0},
        [(0, 1, row["rating"])],
    )


def test_a_book_that_the_user_rated_low_is_never_recommended(workspace, tmp_path):
    read(tmp_path / "raw")
    workspace.set(dataset="goodreads", source=tmp_path / "raw").run(*workspace.stages_before("baselines"))
    write_export(read_bundle(workspace.paths), tmp_path / "model")
    rated = best_ratings(make_log())
    for model in (once.load(tmp_path / "model"), Model(read_bundle(workspace.paths))):
        for user in model.user_ids[:5]:
            assert any(rated.get((user, book), (5,))[0] <= 2 for book in model.item_ids)
            found = {item.item_id for item in model.recommend(user=user, k=1000)}
            assert found == {book for book in model.item_ids if (user, book) not in rated}
