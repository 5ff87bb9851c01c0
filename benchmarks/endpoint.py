"""The `summarize` stage against a loopback server that takes a second to answer.

python -m benchmarks.endpoint [--requests 20000] [--limit REQUESTS_A_SECOND]
"""

import argparse
import tempfile
import time
from pathlib import Path

import polars as pl
from tests.fake_openai import FakeOpenAI, error

from benchmarks.workspaces import prepare, stage


class RateLimit:
    """A token bucket that holds one second's requests."""

    def __init__(self, rate: float) -> None:
        self.rate, self.tokens, self.filled = rate, rate, time.monotonic()

    def __call__(self, body: object) -> object:
        now = time.monotonic()
        self.tokens, self.filled = min(self.rate, self.tokens + (now - self.filled) * self.rate), now
        if self.tokens < 1:
            return error(429, "rate_limit_exceeded", headers={"Retry-After": "1"})
        self.tokens -= 1
        return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=20_000)
    parser.add_argument("--limit", type=float)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, FakeOpenAI(latency=1.0) as server:
        if arguments.limit:
            server.fault = RateLimit(arguments.limit)
        folder = prepare(
            Path(scratch),
            encoder="words",
            augment="cs",
            llm="openai",
            overrides={"llm": {"provider": "loopback"}},
        )
        stage(folder, "plan")
        stage(folder, "ingest")
        path = folder / "data/ingest/items.parquet"
        number = pl.int_range(pl.len()).cast(pl.String)
        items = pl.read_parquet(path).sample(arguments.requests, with_replacement=True, seed=0)
        items.with_columns(item_id=number, title=pl.col("title") + " " + number).write_parquet(path)
        seconds, peak = stage(folder, "summarize", OPENAI_BASE_URL=server.url, OPENAI_API_KEY=server.key)
    rate = len(server.billed) / seconds
    print(f"{len(server.billed):,} requests in {seconds:.1f} s at {peak:.2f} GiB: {rate:.0f} a second")
    if arguments.limit:
        refused = len(server.arrivals) / len(server.billed) - 1
        print(f"{rate / arguments.limit:.1%} of the limit, with {refused:.1%} more requests refused")


if __name__ == "__main__":
    main()
