"""UP: each user's topics and regions."""

from once_stages.augment import run


def main() -> None:
    run("profile")
