"""Word vectors in GloVe's text format: on each line a word and its numbers, with spaces between."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from once.arrays.ragged import Array
from once.data.files.lines import TextFile
from once.errors import OnceError


def read_glove(path: Path, vocabulary: Mapping[str, int]) -> Array:
    """A row for each word, NaN where the file has none. `Paris` serves only if there is no `paris`."""
    file = TextFile(path)
    width = 0
    found: dict[int, Array] = {}
    for number, line in file.lines():
        if not width:
            cells = line.split()
            # A blank line, or the two counts that word2vec's and fastText's files start with.
            if len(cells) <= 2 and all(map(str.isdigit, cells)):
                continue
            width = len(cells) - 1
        word = (line.split(maxsplit=1) or [""])[0]
        row = vocabulary.get(word.lower())
        if row is None or (row in found and word != word.lower()):
            continue
        cells = line.split()[1:]
        if len(cells) > width and not _are_numbers(cells[:1]):
            continue  # a phrase, such as the ". . ." of glove.840B
        if len(cells) != width or not cells or not _are_numbers(cells):
            raise file.error(
                number, f"{word!r} is not followed by {width or 'some'} numbers with spaces between"
            )
        found[row] = np.array(cells, np.float32)
    if not found:
        raise OnceError(
            f"{path} has none of the items' words. It must hold a word and its numbers on each line."
        )
    vectors = np.full((len(vocabulary), width), np.nan, np.float32)
    vectors[list(found)] = list(found.values())
    return vectors


def _are_numbers(cells: list[str]) -> bool:
    try:
        return bool(np.isfinite(np.array(cells, np.float32)).all())
    except ValueError:
        return False
