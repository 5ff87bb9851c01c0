"""CG: invented items for each new user's history."""

from once_stages.augment import run


def main() -> None:
    run("generate")
