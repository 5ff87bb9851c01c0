"""The reader of MIND's layout, on fixtures written for these tests."""

import io
import json
import re
import shutil
import zipfile

import pytest
from sklearn.metrics import roc_auc_score

from once.data.sets.mind import mind_folder
from once.data.sets.mind_reader import read_mind
from once.data.sets.sample import write_sample
from once.data.statistics import statistics
from once.errors import OnceError
from plain_log import cases_of, written_cases

NEWS = [
    'N1\tsports\tgolf\t"An unbalanced quote\t\thttp://x\t[]\t[]',
    "N2\tnews\t\tNA\tAn abstract.\t\t[]\t[]",
    "007\tnews\t\tnull\t\t\t[]\t[]",
    "7\tfood\t\tCafé crème\t\t\t[]\t[]",
    "a-1\tfood\t\tAn id that looks labelled\t\t\t[]\t[]",
]
TRAIN = [
    "1\tU1\t11/9/2019 6:42:51 PM\tN1 N2 N1 007\t7-1 a-1-0",
    "2\tU2\t11/10/2019 12:00:00 AM\t\tN1-0 N2-1",
]
DEV = [
    "1\tU1\t11/15/2019 1:00:00 PM\tN1 N2 N1 007 7\tN2-0 a-1-1",
    "2\tU3\t11/15/2019 9:00:00 AM\tN2\tN1-1 7-0",
]


def write(folder, *, news=NEWS, train=TRAIN, dev=DEV, test=None, render="\n".join):
    for split, lines in {"train": train, "dev": dev, "test": test}.items():
        if lines is not None:
            (folder / split).mkdir(parents=True)
            (folder / split / "news.tsv").write_bytes(render(news).encode(errors="surrogateescape"))
            (folder / split / "behaviors.tsv").write_bytes(render(lines).encode())
    return folder


def read(folder, **files):
    return read_mind(mind_folder(write(folder, **files)))


def spelled(tables, table, column):
    return [[tables.items["item_id"][item] for item in row] for row in table[column].to_list()]


def test_text_and_ids_stay_as_written(tmp_path):
    items = read(tmp_path)[0].items
    titles = dict(items.select("item_id", "title").iter_rows())
    assert titles == {line.split("\t")[0]: line.split("\t")[3] for line in NEWS}


def test_histories_are_whole_and_users_with_none_stay(tmp_path):
    tables, _ = read(tmp_path)
    train = cases_of(tables).filter(split="train")
    assert spelled(tables, train, "history") == [["N1", "N2", "N1", "007"], []]
    assert spelled(tables, train, "targets") == [["7"], ["N2"]]
    assert spelled(tables, train, "shown") == [["7", "a-1"], ["N1", "N2"]]
    assert train["labels"].to_list() == [[1, 0], [0, 1]]


def test_a_stated_history_is_stored_once_and_clicks_follow(tmp_path):
    tables, _ = read(tmp_path, train=[*TRAIN, "3\tU1\t11/9/2019 1:00:00 PM\tN1 N2 N1 007\tN2-1 7-0"][::-1])
    rows = tables.interactions.collect().filter(user=0)
    names = tables.items["item_id"].gather(rows["item"]).to_list()
    assert names == ["N1", "N2", "N1", "007", "N1", "N2", "N1", "007", "7", "N2", "7", "a-1"]
    assert rows["impression"].to_list() == [*[None] * 9, "3", "1", "1"]
    assert rows["split"].to_list() == [*["train"] * 11, "test"]
    assert rows["time"].to_list()[8:10] == [None, 1_573_304_400_000_000]


def test_a_snapshot_precedes_all_of_its_users_targets(tmp_path):
    tables, _ = read(tmp_path)
    assert spelled(tables, tables.users.filter(user_id="U1"), "history") == [["N1", "N2", "N1", "007"]]


@pytest.mark.parametrize("test", [None, ["1\tU1\t11/20/2019 1:00:00 PM\tN1\tN2 007"]])
def test_dev_is_halved_by_time_unless_test_is_labelled(tmp_path, test):
    impressions = read(tmp_path, test=test)[0].cases
    assert impressions.filter(split="validation")["case_id"].to_list() == ["2"]
    assert impressions.filter(split="test")["case_id"].to_list() == ["1"]


def test_a_labelled_test_is_the_test_split(tmp_path):
    impressions = read(tmp_path, test=["9\tU9\t11/20/2019 1:00:00 PM\tN1\tN2-1 7-0"])[0].cases
    assert impressions["split"].to_list() == ["train", "train", "validation", "validation", "test"]


def test_table_1(tmp_path):
    figures = statistics(read(tmp_path)[0], history=50)
    assert figures.pop("splits")["train"] == {
        "users": 2,
        "events": 2,
        "first": "2019-11-09 18:42:51",
        "last": "2019-11-10 00:00:00",
        "impressions": 2,
        "positives": 2,
        "negatives": 2,
        "tied": 0,
    }
    assert figures == {
        "items": 5,
        "words_per_title": 2.4,
        "users": 3,
        "new_users": 2,
        "users_without_history": 1,
        "items_per_user": 2,
        "items_per_new_user": 3,
        "positives": 4,
        "negatives": 4,
    }


@pytest.mark.parametrize(
    "render",
    [
        lambda lines: "\ufeff" + "\n".join(lines),
        lambda lines: "\r\n".join(lines) + "\r\n",
        lambda lines: "\n\n" + "\n \t\n".join(lines) + "\n\n",
        lambda lines: "\n".join(line.replace("\t", " \t ").replace("-1 ", "-1  ") for line in lines),
    ],
)
def test_files_as_people_save_them(tmp_path, render):
    clean, saved = read(tmp_path / "clean")[0], read(tmp_path / "saved as", render=render)[0]
    assert saved.items.equals(clean.items) and saved.users.equals(clean.users)
    assert cases_of(saved).equals(cases_of(clean))


def test_a_few_unknown_items_are_counted_and_labels_stay_aligned(tmp_path):
    line = f"3\tU4\t11/9/2019 1:00:00 PM\tgone {'N1 ' * 30}\tN1-0 gone-1 N2-1 {'7-0 ' * 30}"
    tables, dropped = read(tmp_path, train=[*TRAIN, line])
    assert (dropped["unknown_history_items"], dropped["unknown_candidates"]) == (1, 1)
    row = cases_of(tables).filter(case_id="3")
    assert (spelled(tables, row, "shown")[0][:3], row["labels"][0].to_list()[:3]) == (
        ["N1", "N2", "7"],
        [0, 1, 0],
    )


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"train": [TRAIN[0], "", "2\tU2\tN1-0"]}, r"behaviors.tsv, line 3: it has 3 tab-separated columns"),
        ({"train": [TRAIN[0].replace("11/9/2019", "soon")]}, "line 1: 'soon 6:42:51 PM' is not a time"),
        ({"train": [TRAIN[0], TRAIN[1].replace("N1-0", "N1")]}, "line 2: some of its candidates"),
        ({"train": ["1\tU1\t11/9/2019 6:42:51 PM\tN1\tN2 7"]}, "line 1: its candidates have no labels"),
        ({"train": [TRAIN[0], TRAIN[0]]}, "line 2: id 1 is used twice"),
        (
            {"train": [TRAIN[0].replace("7-1", "N99-1")]},
            "line 1: 1 of the file's 2 candidates are in no news.tsv",
        ),
        ({"train": [TRAIN[0].replace("7-1", "7-0")]}, "train split has no impression with both"),
        ({"train": NEWS}, "line 1: it has 8 tab-separated columns"),
        ({"train": ['"' + TRAIN[0].replace("\t", '"\t"') + '"']}, "line 1: its id is in quotes"),
        ({"train": []}, "behaviors.tsv is empty"),
        ({"news": TRAIN}, "line 1: this is a line of a behaviors.tsv"),
        (
            {"news": [*NEWS, NEWS[1].replace("NA", "{Other}")]},
            "line 6: N2 has the title '{Other}' here and 'NA'",
        ),
        ({"news": [*NEWS, "N9\ta\tb\tCaf\udce9\t"]}, "line 6: it is not UTF-8"),
        ({"dev": None}, "has no dev/, MINDsmall_dev/"),
    ],
)
def test_a_broken_file_is_named_with_its_line_and_cause(tmp_path, files, message):
    with pytest.raises(OnceError, match=message):
        read(tmp_path, **files)


def test_real_mind(real_data):
    tables, dropped = read_mind(mind_folder(real_data / "mind"))
    assert statistics(tables, history=50)["splits"]["test"]["impressions"] == 968
    assert not any(dropped.values())


def zipped(folder):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for path in sorted(folder.iterdir()):
            archive.write(path, f"inner/{path.name}")
    return file.getvalue()


def test_zips_and_folders_under_their_usual_names(tmp_path):
    clean = read(tmp_path / "clean")[0]
    (tmp_path / "MINDlarge_train.zip").write_bytes(zipped(tmp_path / "clean/train"))
    (tmp_path / "clean/dev").rename(tmp_path / "Valid")
    assert read_mind(mind_folder(tmp_path, "large"))[0].cases.equals(clean.cases)
    with pytest.raises(OnceError, match=r"no train/.*It holds: MINDlarge_train\.zip"):
        mind_folder(tmp_path, "small")
    (tmp_path / "MINDlarge_train.zip").write_bytes(b"PK and no more")
    with pytest.raises(OnceError, match=r"MINDlarge_train\.zip \(news\.tsv\) is cut off"):
        read_mind(mind_folder(tmp_path, "large"))


def test_a_long_history_and_another_spelling_of_time(tmp_path):
    lines = [f"3\tU9\t2019-11-09 10:00:00\t{'N1 ' * 424}7\tN2-1 N1-0"]
    tables, _ = read(tmp_path, train=lines)
    assert spelled(tables, cases_of(tables), "history")[0] == ["N1"] * 424 + ["7"]


def test_the_papers_protocol(workspace, tmp_path):
    dev = [
        f"{n}\tU{n}\t11/15/2019 9:0{n}:00 AM\t{'' if n == 2 else 'N2 ' * 40}\tN1-1 7-0" for n in range(1, 7)
    ]
    source = write(tmp_path / "raw", dev=dev)
    (source / "mind_imp_list.json").write_text("[6, 1, 4, 2, 5, 3]")
    workspace.set(dataset="mind", source=source).override(dataset={"protocol": "paper"}).run()
    impressions = written_cases(workspace)
    kept = {split: rows["case_id"].to_list() for (split,), rows in impressions.group_by("split")}
    assert kept == {"train": ["1"], "validation": ["1", "4", "6"], "test": ["3", "5"]}
    assert workspace.json("data/ingest/statistics.json")["items_per_user"] == 30
    assert workspace.json("data/ingest/statistics.json")["reading"]["impressions_without_history"] == 2
    assert workspace.json("metrics.json")["protocol"] == "paper"

    (source / "mind_imp_list.json").write_text("[6, 1, 4, 2]")
    with pytest.raises(OnceError, match="line 3: impression 3 is not in the authors' list"):
        workspace.run("plan", "ingest")


def test_an_unlabelled_test_split_becomes_a_submission(workspace, tmp_path):
    """The same impressions with and without labels: ranks scored as MIND's scorer does give our AUC."""
    write_sample(source := tmp_path / "raw")
    lines = (source / "test/behaviors.tsv").read_text().splitlines()[::-1]
    shutil.rmtree(source / "dev")
    shutil.copytree(source / "test", source / "dev")
    (source / "test/behaviors.tsv").write_text(re.sub(r"-[01]\b", "", "\n".join(lines)))
    workspace.set(dataset="mind", source=source, recipe="paper").run(
        *workspace.stages
    )  # which has no ties for ranks to break

    with zipfile.ZipFile("data/evaluate/prediction.zip") as archive:
        assert archive.namelist() == ["prediction.txt"]
        submitted, aucs = archive.read("prediction.txt").decode().splitlines(), []
    for truth, line in zip(lines, submitted, strict=True):
        name, ranks = line.split()
        labels, ranks = [int(word[-1]) for word in truth.split("\t")[4].split()], json.loads(ranks)
        assert name == truth.split("\t")[0] and sorted(ranks) == list(range(1, len(labels) + 1))
        aucs.append(roc_auc_score(labels, [1 / rank for rank in ranks]))
    metrics = workspace.json("metrics.json")
    assert sum(aucs) / len(aucs) == pytest.approx((metrics["validation"]["auc"] + metrics["test"]["auc"]) / 2)


def test_real_lines_parse_exactly(real_data, tmp_path):
    news, log = (
        (real_data / f"mind-formats/{name}.tsv").read_text("utf-8").removesuffix("\n").split("\n")
        for name in ("news", "behaviors")
    )
    rows = [line.split("\t") for line in log]
    others = [
        f"{name}\ta\tb\tc\td" for name in {name for row in rows for name in f"{row[3]} {row[4]}".split()}
    ]
    tables, _ = read(tmp_path / "log", news=NEWS + others, test=log)
    got = cases_of(tables).filter(split="unlabelled")
    assert got["case_id"].to_list() == [row[0] for row in rows]
    for column, n in (("history", 3), ("shown", 4)):
        assert spelled(tables, got, column) == [row[n].split() for row in rows]

    real = [line for line in news if line.split("\t")[0] not in ("N1", "N2")]
    items = read(tmp_path / "news", news=NEWS + real)[0].items.select(
        "item_id", "category", "subcategory", "title", "abstract"
    )
    assert {tuple(cell.strip() for cell in line.split("\t")[:5]) for line in real} <= set(items.rows())
