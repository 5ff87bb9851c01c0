"""The generated items' tokens → the frozen layers' states."""

from once_stages import cache


def main() -> None:
    cache.main("cache_synthetic", "tokenize_synthetic")
