"""The terms of users' profiles, from a table with `user`, and lists of `topics` and `regions`."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from once.arrays.ragged import Array, Ragged


def owners_and_terms(profiles: pa.Table, *columns: str) -> tuple[Array, pa.ChunkedArray]:
    """A user and a term for each entry of these columns, or of both."""
    lists = [profiles[name] for name in columns or ("topics", "regions")]
    owners = [np.repeat(profiles["user"].to_numpy(), pc.list_value_length(each).to_numpy()) for each in lists]
    chunks = [chunk for each in lists for chunk in pc.list_flatten(each).chunks]
    return np.concatenate(owners), pa.chunked_array(chunks, lists[0].type.value_type)


def distinct_terms(profiles: pa.Table) -> pa.Array:
    """Each term once, however many users have it. The content encoder reads them in this order."""
    return pc.unique(owners_and_terms(profiles)[1]).sort()


def terms_by_user(profiles: pa.Table, users: int) -> Ragged:
    """Each user's terms, as places in `distinct_terms`."""
    owners, terms = owners_and_terms(profiles)
    return Ragged.by_row(owners, pc.index_in(terms, distinct_terms(profiles)).to_numpy(), users)
