"""Where each data set's raw files are. Light enough for `plan`, which hashes them."""

from pathlib import Path

from once.errors import OnceError

SAMPLE_NEWS = Path(__file__).with_name("sample_news.tsv")


def mind_files(source: Path) -> dict[str, Path]:
    """The files of MIND's layout, by role: `train/news.tsv`, `train/behaviors.tsv` and so on."""
    if not source.is_dir():
        raise OnceError(f"source: {source} is not a folder.")
    splits = ["train", "dev", "test"] if (source / "test").is_dir() else ["train", "dev"]
    roles = [f"{split}/{name}.tsv" for split in splits for name in ("news", "behaviors")]
    if missing := [role for role in roles if not (source / role).is_file()]:
        raise OnceError(
            f"source: {source} has no {', '.join(missing)}. MIND's layout is train/, dev/ and optionally "
            "test/, each with news.tsv and behaviors.tsv."
        )
    return {role: source / role for role in roles}
