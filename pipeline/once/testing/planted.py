"""Small data sets with a planted signal that popularity cannot find."""

from pathlib import Path

import numpy as np

TOPICS = ("sports", "health", "travel", "music")
ITEMS = np.arange(40)  # item n is of topic n % 4


def write_impressions(folder: Path) -> None:
    """In MIND's layout. The readers of a topic click its partner, and no user recurs."""
    rng = np.random.default_rng(0)
    for split, count in (("train", 800), ("dev", 200)):
        lines = []
        for n in range(count):
            history = " ".join(f"N{item}" for item in rng.choice(ITEMS[n % 4 :: 4], 3 + n % 3, replace=False))
            others = rng.choice(ITEMS[n % 4 // 2 != ITEMS % 4 // 2], 4, replace=False)
            shown = [f"N{rng.choice(ITEMS[n % 4 ^ 1 :: 4])}-1", *(f"N{item}-0" for item in others)]
            lines.append(f"{n}\t{split}{n}\t1/1/2020 1:00:00 PM\t{history}\t{' '.join(shown)}\n")
        (folder / split).mkdir(parents=True)
        (folder / split / "behaviors.tsv").write_text("".join(lines))
        news = (f"N{n}\t{TOPICS[n % 4]}\t\t{_title(n)}\t\t\t[]\t[]\n" for n in ITEMS)
        (folder / split / "news.tsv").write_text("".join(news))


def write_log(folder: Path) -> None:
    """As two tables. Each user chooses among the items of one topic."""
    rng = np.random.default_rng(0)
    events = [
        f"u{n},N{item}"
        for n in range(200)
        for item in rng.choice(ITEMS[n % 4 :: 4], 5 + n % 3, replace=False)
    ]
    items = [f"N{n},{_title(n)},{TOPICS[n % 4]}" for n in ITEMS]
    folder.mkdir(parents=True)
    (folder / "interactions.csv").write_text("\n".join(["user_id,item_id", *events]))
    (folder / "items.csv").write_text("\n".join(["item_id,title,category", *items]))


def _title(item: np.integer) -> str:
    return f"{TOPICS[item % 4]} story {item // 4}"
