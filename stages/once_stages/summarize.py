"""CS: a better title for each news item, or a description for any other."""

from once_stages.augment import run


def main() -> None:
    run("summarize")
