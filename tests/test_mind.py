"""The reader of MIND's layout, on fixtures written for these tests."""

import pytest

from once.data.mind import read_mind
from once.data.sources import mind_files
from once.errors import OnceError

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


def read(folder, history=3, **files):
    return read_mind(mind_files(write(folder, **files)), history=history)


def spelled(tables, table, column):
    return [[tables.items["item_id"][item] for item in row] for row in table[column].to_list()]


def test_text_and_ids_stay_as_written(tmp_path):
    items = read(tmp_path)[0].items
    titles = dict(items.select("item_id", "title").iter_rows())
    assert titles == {line.split("\t")[0]: line.split("\t")[3] for line in NEWS}


def test_the_newest_clicks_are_kept_and_users_with_none_stay(tmp_path):
    tables, _ = read(tmp_path)
    train = tables.impressions.filter(split="train")
    assert spelled(tables, train, "history") == [["N2", "N1", "007"], []]
    assert train["history_length"].to_list() == [4, 0]
    assert spelled(tables, train, "candidates") == [["7", "a-1"], ["N1", "N2"]]
    assert train["labels"].to_list() == [[1, 0], [0, 1]]


def test_a_snapshot_precedes_all_of_its_users_targets(tmp_path):
    tables, _ = read(tmp_path)
    assert spelled(tables, tables.users.filter(user_id="U1"), "history") == [["N1", "N2", "N1", "007"]]


@pytest.mark.parametrize("test", [None, ["1\tU1\t11/20/2019 1:00:00 PM\tN1\tN2 007"]])
def test_dev_is_halved_by_time_unless_test_is_labelled(tmp_path, test):
    impressions = read(tmp_path, test=test)[0].impressions
    assert impressions.filter(split="validation")["impression_id"].to_list() == ["2"]
    assert impressions.filter(split="test")["impression_id"].to_list() == ["1"]


def test_a_labelled_test_is_the_test_split(tmp_path):
    impressions = read(tmp_path, test=["9\tU9\t11/20/2019 1:00:00 PM\tN1\tN2-1 7-0"])[0].impressions
    assert impressions["split"].to_list() == ["train", "train", "validation", "validation", "test"]


def test_table_1(tmp_path):
    statistics = read(tmp_path)[0].statistics(history=50)
    del statistics["splits"]
    assert statistics == {
        "items": 5,
        "words_per_title": 2.4,
        "users": 3,
        "new_users": 2,
        "users_without_history": 1,
        "items_per_user": 1.67,
        "items_per_new_user": 2.5,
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
    assert all(getattr(saved, name).equals(table) for name, table in vars(clean).items())


def test_a_few_unknown_items_are_counted_and_labels_stay_aligned(tmp_path):
    line = f"3\tU4\t11/9/2019 1:00:00 PM\tgone {'N1 ' * 30}\tN1-0 gone-1 N2-1 {'7-0 ' * 30}"
    tables, dropped = read(tmp_path, train=[*TRAIN, line])
    assert (dropped["unknown_history_items"], dropped["unknown_candidates"]) == (1, 1)
    row = tables.impressions.filter(impression_id="3")
    assert (spelled(tables, row, "candidates")[0][:3], row["labels"][0].to_list()[:3]) == (
        ["N1", "N2", "7"],
        [0, 1, 0],
    )


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"train": [TRAIN[0], "", "2\tU2\tN1-0"]}, r"behaviors.tsv, line 3: has 3 tab-separated columns"),
        ({"train": [TRAIN[0].replace("11/9/2019", "soon")]}, "line 1: 'soon 6:42:51 PM' is not a time"),
        ({"train": [TRAIN[0], TRAIN[1].replace("N1-0", "N1")]}, "line 2: some of its candidates"),
        ({"train": ["1\tU1\t11/9/2019 6:42:51 PM\tN1\tN2 7"]}, "line 1: its candidates have no labels"),
        ({"train": [TRAIN[0], TRAIN[0]]}, "line 2: id 1 is used twice"),
        ({"train": [TRAIN[0].replace("7-1", "N99-1")]}, "1 of its 2 candidates are in no news.tsv"),
        ({"train": [TRAIN[0].replace("7-1", "7-0")]}, "train split has no impression with both"),
        ({"train": NEWS}, "line 1: has 8 tab-separated columns"),
        ({"train": []}, "behaviors.tsv is empty"),
        ({"news": TRAIN}, "line 1: this is a line of a behaviors.tsv"),
        (
            {"news": [*NEWS, NEWS[1].replace("NA", "{Other}")]},
            "line 6: N2 has the title '{Other}' here and 'NA'",
        ),
        ({"news": [*NEWS, "N9\ta\tb\tCaf\udce9\t"]}, "not UTF-8"),
        ({"dev": None}, "has no dev/news.tsv"),
    ],
)
def test_a_broken_file_is_named_with_its_line_and_cause(tmp_path, files, message):
    with pytest.raises(OnceError, match=message):
        read(tmp_path, **files)


def test_real_mind(real_data):
    tables, dropped = read_mind(mind_files(real_data / "mind"), history=50)
    assert tables.statistics(history=50)["splits"]["test"]["impressions"] == 968
    assert not any(dropped.values())
