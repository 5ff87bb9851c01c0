"""UP→CG: invented items for each new user's history, written with their profile in view."""

from once_stages.augment import run


def main() -> None:
    run("chain")
