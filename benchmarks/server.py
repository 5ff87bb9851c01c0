"""`once serve` under load, over HTTP on loopback. The load generator shares the machine.

python -m benchmarks.server MODEL

`python -m benchmarks.exports` makes a MODEL of any size.
"""

import asyncio
import gc
import random
import re
import subprocess
import sys
import tempfile
import time
from argparse import ArgumentParser
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from shutil import copytree
from typing import Any

import aiohttp
import numpy as np
import pyarrow.parquet as pq

CLIENTS = 64
Ask = Callable[[], Awaitable[None]]
Body = Callable[[], dict[str, Any]]


def bodies(model: Path) -> dict[str, Body]:
    """Each kind of request, for a user drawn anew each time."""
    rng = random.Random(0)
    users = pq.read_table(model / "users.parquet", columns=["user_id"])[0].to_pylist()
    items = pq.read_table(model / "items.parquet", columns=["item_id", "title", "category"])
    ids, titles, categories = (column.to_pylist() for column in items.columns)

    def unseen_title() -> str:
        return " ".join(rng.choice(title.split()) for title in rng.sample(titles, 6))

    extras: dict[str, Body] = {
        "known user": dict,
        "+ 3 clicks": lambda: {"history": rng.sample(ids, 3)},
        "+ a category": lambda: {"categories": [rng.choice(categories)]},
        "+ 100 excluded": lambda: {"exclude": rng.sample(ids, 100)},
        "+ 1,000 allowed": lambda: {"candidates": rng.sample(ids, 1000)},
        "+ an unseen title": lambda: {"history": [unseen_title()]},
    }
    return {name: lambda more=more: {"user": rng.choice(users)} | more() for name, more in extras.items()}


@contextmanager
def serving(model: Path) -> Iterator[str]:
    command = [sys.executable, "-m", "once", "serve", model, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield re.search(r"http://[\d.:]+\d", server.stdout.readline())[0]
        finally:
            server.terminate()


async def closed_loop(ask: Ask, clients: int, seconds: float) -> list[float]:
    """Each client asks again as soon as it has an answer."""
    end = time.perf_counter() + seconds
    latencies = []

    async def client() -> None:
        while (start := time.perf_counter()) < end:
            await ask()
            latencies.append(time.perf_counter() - start)

    await asyncio.gather(*(client() for _ in range(clients)))
    return latencies


async def open_loop(ask: Ask, rate: float, seconds: float) -> list[float]:
    """Poisson arrivals that wait for no answer. A latency counts from when its request was due."""

    async def timed(due: float) -> float:
        await ask()
        return time.perf_counter() - due

    gaps = np.random.default_rng(0).exponential(1 / rate, int(rate * seconds))
    tasks = []
    for due in time.perf_counter() + gaps.cumsum():
        await asyncio.sleep(due - time.perf_counter())
        tasks.append(asyncio.create_task(timed(due)))
    return await asyncio.gather(*tasks)


async def measure(url: str, link: Path, following: Path, rate: int, seconds: float) -> None:
    async with aiohttp.ClientSession(url, raise_for_status=True) as session:

        async def row(name: str, body: Body, load: Callable[..., Awaitable[list[float]]], size: int) -> None:
            async def ask() -> None:
                async with session.post("/recommend", json=body()) as response:
                    assert await response.json()

            start = time.perf_counter()
            latencies = await load(ask, size, seconds / 5 if size == 1 else seconds)
            answered = len(latencies) / (time.perf_counter() - start)
            median, tail = 1000 * np.percentile(latencies, [50, 99])
            print(f"{name:44}{answered:11,.0f}{median:11.1f}{tail:11.1f}", flush=True)

        async def loaded_at() -> str:
            async with session.get("/health") as response:
                return (await response.json())["loaded_at"]

        kinds = bodies(link)
        plain = kinds["known user"]
        gc.freeze()  # or the load generator's own pauses would count
        first = await loaded_at()
        print(f"{'':44}{'requests/s':>11}{'median ms':>11}{'p99 ms':>11}")
        for name, body in kinds.items():
            await row(f"1 client: {name}", body, closed_loop, 1)
        await row(f"{CLIENTS} clients: known user", plain, closed_loop, CLIENTS)
        await row(f"{rate} a second: known user", plain, open_loop, rate)
        link.with_name("next").symlink_to(following)
        link.with_name("next").replace(link)
        while await loaded_at() == first:
            await row(f"{rate} a second, while a new export loads", plain, open_loop, rate)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--rate", type=int, default=250, help="requests a second, for the steady load")
    parser.add_argument("--seconds", type=float, default=10, help="for each load")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        following = copytree(given.model, Path(scratch, "following"))
        (link := Path(scratch, "current")).symlink_to(given.model.resolve())
        with serving(link) as url:
            asyncio.run(measure(url, link, following, given.rate, given.seconds))


if __name__ == "__main__":
    main()
