"""The zip that MIND's leaderboard takes."""

import zipfile
from pathlib import Path

import numpy as np

from once.arrays.ragged import Array, split_by_cost
from once.data.examples import Cases

SLOTS_PER_WRITE = 1 << 20


def write_submission(path: Path, impressions: Cases, scores: Array) -> None:
    """One line for each impression, in the file's order: its id, then each candidate's rank, 1 the best."""
    entry = zipfile.ZipInfo("prediction.txt")  # with no time stamp, so that equal ranks give an equal hash
    entry.compress_type = zipfile.ZIP_DEFLATED
    scored = impressions.shown.with_values(scores)
    with zipfile.ZipFile(path, "w") as archive, archive.open(entry, "w") as file:
        for rows in split_by_cost(scored.lengths, SLOTS_PER_WRITE):
            part = scored.take(rows)
            ranks = part.with_values(np.empty(len(part.values), np.int64))
            ranks.values[np.lexsort((-part.values, part.rows))] = part.columns + 1
            names = impressions.ids.take(rows).to_pylist()
            lines = (f"{name} [{','.join(map(str, ranks[n].tolist()))}]\n" for n, name in enumerate(names))
            file.write("".join(lines).encode())
