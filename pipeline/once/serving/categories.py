"""Which items are in a category, where one item's string may name several."""

import re
from collections import defaultdict
from collections.abc import Iterable
from difflib import get_close_matches

import numpy as np
import pyarrow as pa

from once.arrays.ragged import Array
from once.serving.titles import plain

SEPARATOR = re.compile(r"\||, ")


class CategoryIndex:
    """Finds the items of categories, in any letter case. `A|B` and `A, B` are both in A and in B."""

    def __init__(self, categories: pa.ChunkedArray) -> None:
        encoded = categories.fill_null("").combine_chunks().dictionary_encode()
        self._codes = encoded.indices.to_numpy()
        self._distinct = len(encoded.dictionary)
        codes = defaultdict(list)
        for code, text in enumerate(encoded.dictionary.to_pylist()):
            for name in names_in(text):
                codes[name].append(code)
        self._codes_by_name = {name: np.array(found) for name, found in codes.items()}

    def __contains__(self, category: str) -> bool:
        names = names_in(category)
        return bool(names) and names <= self._codes_by_name.keys()

    def members(self, categories: Iterable[str]) -> Array:
        """True for each item that is in any of these. One that names several needs all of them."""
        wanted = np.zeros(self._distinct, bool)
        for category in filter(self.__contains__, categories):
            codes = [self._codes_by_name[name] for name in names_in(category)]
            wanted |= np.bincount(np.concatenate(codes), minlength=self._distinct) == len(codes)
        return wanted.take(self._codes)

    def examples(self, category: str) -> list[str]:
        """A few names to offer in place of an unknown one."""
        names = list(self._codes_by_name)
        return get_close_matches(plain(category)[:100], names[:5000]) or names[:3]


def names_in(text: str) -> set[str]:
    return {plain(name) for name in SEPARATOR.split(text)} - {""}
